#pragma once

#include <llhttp.h>

#include <span>
#include <string_view>

#include "server/http/relay.hpp"
#include "server/proxy/reply_fields.hpp"

namespace baton::proxy {

/// Reads one reply of a backend, and skips the interim ones before it.
class ReplyParser : Pinned {
 public:
  ReplyParser(bool is_for_head, bool may_switch);

  struct Result {
    std::string_view body;
    std::string_view fault;  // What is wrong with the reply, or empty.
  };

  /// Moves the body's parts of `bytes` together, over the framing between them.
  Result read(std::span<char> bytes);
  /// For a connection that the backend has closed in good order, which may end the body.
  void end_input();

  bool has_begun() const { return has_begun_; }
  /// Null until it is complete.
  const http::Relay::Head* head() const { return has_head_ ? &head_ : nullptr; }
  bool has_ended() const { return has_ended_; }
  /// For a reply that has ended: whether its connection can take another request.
  bool keeps_connection() const { return keeps_connection_; }
  std::size_t memory_size() const { return fields_.memory_size(); }

 private:
  static llhttp_settings_t make_settings();
  int add_to_field(std::string_view piece);
  int end_name();
  int end_field();
  void add_to_body(const char* at, std::size_t size);
  int end_head();
  int end_message();
  int refuse(std::string_view fault);

  llhttp_t parser_{};
  http::Relay::Head head_;
  ReplyFields fields_;
  std::span<char> body_;       // Within the bytes of one read().
  std::size_t head_size_ = 0;  // With the interim ones.
  std::string_view fault_;
  bool is_for_head_;
  bool may_switch_;
  bool has_begun_ = false;
  bool has_head_ = false;
  bool has_ended_ = false;
  bool keeps_connection_ = false;
};

}  // namespace baton::proxy
