#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "server/http/relay.hpp"

namespace baton::proxy {

/// The header fields of a backend's reply, which may arrive in any number of pieces. It keeps only
/// those that go on to the client.
class ReplyFields : Pinned {
 public:
  /// Adds to the name or the value that is being read.
  void add(std::string_view piece);
  void end_name();
  void end_field();
  /// Forgets the fields of an interim reply.
  void clear();

  /// The result points into this.
  http::Relay::Fields list() const;
  /// What is wrong with any of them, or empty.
  std::string_view fault() const { return fault_; }
  bool upgrades_to_websocket() const { return upgrades_to_websocket_; }
  /// Fields that were dropped or cleared count too, so that a limit on this ends any head.
  std::size_t total_size() const { return total_size_; }
  std::size_t memory_size() const { return lines_.capacity() + connection_.capacity(); }

 private:
  std::string_view lines() const { return {lines_.data(), lines_.size()}; }
  void read_hop_by_hop(std::string_view name, std::string_view value);

  /// Each kept field as "name:value" and a line feed, and then the one that is being read. Those of
  /// most replies fit without an allocation.
  fmt::basic_memory_buffer<char, 384> lines_;
  std::size_t kept_count_ = 0;
  std::size_t kept_size_ = 0;
  std::size_t name_size_ = 0;
  std::size_t total_size_ = 0;
  std::string connection_;
  std::string_view fault_;
  bool upgrades_to_websocket_ = false;
};

}  // namespace baton::proxy
