#pragma once

#include <string_view>

namespace baton::proxy {

/// Whether a field is only about one connection or its framing, and so goes no further
/// (RFC 9110 §7.6.1). `connection` is the value of that message's Connection.
bool is_hop_by_hop(std::string_view name, std::string_view connection);

/// CGI and its heirs read "X_Real_IP" as "X-Real-IP".
bool is_same_name(std::string_view a, std::string_view b);

}  // namespace baton::proxy
