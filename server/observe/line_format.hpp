#pragma once

#include <ctime>
#include <string>

#include "config/config.hpp"
#include "server/http/exchange.hpp"

namespace baton::observe {

/// A reply that has ended.
struct Entry {
  const http::Exchange& exchange;
  std::uint64_t bytes_sent;
  std::chrono::microseconds duration;
  std::string_view tls_version;  // Empty without TLS.
};

/// Words the lines of the access log.
class LineFormat {
 public:
  LineFormat() = default;
  explicit LineFormat(const config::Log& settings);

  /// Fields are cut so that the line has at most `max_size` bytes, which is 4,096 or more.
  void append(std::string& out, const Entry& entry, std::size_t max_size);

 private:
  void append_combined(std::string& out, const Entry& entry, std::size_t share) const;
  void append_json(std::string& out, const Entry& entry, std::size_t share) const;
  void append_custom(std::string& out, const Entry& entry, std::size_t max_size);
  std::string value_of(std::string_view name, const Entry& entry) const;

  config::LogFormat format_{};
  config::LogTemplate template_;
  std::uint64_t id_prefix_ = 0;  // Random, so that workers and reloads never repeat an ID.
  std::uint64_t line_count_ = 0;
  std::time_t second_ = -1;
  std::string time_text_;
};

}  // namespace baton::observe
