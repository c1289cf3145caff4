#include "server/proxy/fields.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace baton::proxy {

bool is_hop_by_hop(std::string_view name, std::string_view connection) {
  constexpr auto names = std::to_array<std::string_view>(
      {"connection", "content-length", "http2-settings", "keep-alive", "proxy-authenticate",
       "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"});
  return std::ranges::any_of(names, [&](auto each) { return is_same_name(name, each); }) ||
         lists(connection, name);
}

bool is_same_name(std::string_view a, std::string_view b) {
  const auto plain = [](char c) { return c == '_' ? '-' : to_lower(c); };
  return a.size() == b.size() && std::ranges::equal(a, b, {}, plain, plain);
}

}  // namespace baton::proxy
