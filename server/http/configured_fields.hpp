#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.hpp"
#include "server/http/fields.hpp"

namespace baton::http {

/// The request fields that a reply depended on (RFC 9110 §12.5.5).
struct Vary {
  bool accept_encoding = false;
  bool accept = false;
  bool fetch_destination = false;
  bool available_dictionary = false;

  auto operator<=>(const Vary&) const = default;
};

/// What every reply has, unless the config replaces or removes it.
std::vector<config::Header> default_headers();

/// The configured header fields for one media type, sorted by which replies carry them.
class ConfiguredFields {
 public:
  /// Each name comes once. An empty value stands for a field that the config has removed.
  explicit ConfiguredFields(const std::vector<config::Header>& headers, bool is_page = false);

  /// One Vary field with both baton's names and the config's.
  const FieldBlock& vary(Vary own) const;

  FieldBlock general;     // For every reply.
  FieldBlock guarded;     // For every reply to a client that has passed the guards.
  FieldBlock caching;     // Not for errors: a 404 must not be kept for a year.
  FieldBlock describing;  // Only for the file itself.
  std::optional<FieldBlock> retry_after;
  std::vector<std::string> removed;  // From the replies of a backend.
  bool sets_lifetime = false;        // Then files get no Cache-Control of baton's own.

 private:
  std::string configured_vary_;
  mutable std::map<Vary, FieldBlock> vary_blocks_;
};

}  // namespace baton::http
