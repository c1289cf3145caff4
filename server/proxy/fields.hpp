#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace baton::proxy {

/// What a header field is to a proxy.
enum class FieldKind : std::uint8_t {
  end_to_end,
  hop_by_hop,  // About one connection or its framing, so it goes no further (RFC 9110 §7.6.1).
  withheld,    // baton answers it or writes its own, so a client's never reaches a backend.
  forwarding,  // A backend believes it about the client, or about the path that was asked for.
};

FieldKind kind_of_field(std::string_view name);

/// The further fields that one message's Connection makes hop-by-hop. There are usually none, but a
/// head has room for thousands of both options and fields.
class ConnectionOptions {
 public:
  explicit ConnectionOptions(std::string_view list);

  bool has(std::string_view name) const;

 private:
  std::set<std::string> names_;  // In lower case.
};

/// CGI and its heirs read "X_Real_IP" as "X-Real-IP".
bool is_same_name(std::string_view a, std::string_view b);

}  // namespace baton::proxy
