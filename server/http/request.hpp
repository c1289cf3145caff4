#pragma once

#include <cstdint>
#include <forward_list>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/fields.hpp"

namespace baton::http {

enum class Method : std::uint8_t { other, get, head, options };

/// The parts of a request that baton uses, whatever protocol carried it.
/// The views point into the protocol's buffer, which must outlive the request.
class Request {
 public:
  void set_method(std::string_view name);
  /// Whether it is one of HTTP and its common extensions, such as WebDAV.
  bool has_known_method() const;
  static bool uses_field(std::string_view name);
  /// Keeps a field that we use and ignores any other. Repeats are joined (RFC 9110 §5.3).
  void add_field(std::string_view name, std::string_view value);
  /// Any field, with its repeats joined. Empty if it was not sent. It is slower than the members.
  std::string field(std::string_view name) const;

  /// Calls `take(name, value)` for each field.
  void for_each_field(const std::function<void(std::string_view, std::string_view)>& take) const;
  bool asks_for_websocket() const;

  Method method = Method::other;
  std::string_view method_name;
  std::string_view target;
  std::string_view version;
  FieldFormat reply_format = FieldFormat::text;
  std::optional<std::uint64_t> body_size = 0;  // Nothing if only its end will tell.

  // A field that was not sent has a null data().
  std::string_view host;
  std::string_view accept;
  std::string_view accept_encoding;
  std::string_view authorization;
  std::string_view forwarded_for;
  std::string_view forwarded_proto;
  std::string_view fetch_destination;
  std::string_view connection;
  std::string_view upgrade;
  std::string_view range;
  std::string_view if_range;
  std::string_view if_match;
  std::string_view if_none_match;
  std::string_view if_modified_since;
  std::string_view if_unmodified_since;
  std::string_view referer;
  std::string_view user_agent;
  /// Lines of "name:value", for at least the fields that have no member.
  std::string_view field_lines;

 private:
  std::forward_list<std::string> joined_;
};

inline bool was_sent(std::string_view field) {
  return field.data() != nullptr;
}

}  // namespace baton::http
