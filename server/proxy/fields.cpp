#include "server/proxy/fields.hpp"

#include <algorithm>
#include <array>

#include "core/name_table.hpp"
#include "core/text.hpp"

namespace baton::proxy {
namespace {

constexpr char as_cgi_reads(char c) {
  return c == '_' ? '-' : to_lower(c);
}

constexpr auto special_fields = std::to_array<Named<FieldKind>>({
    {"connection", FieldKind::hop_by_hop},
    {"content-length", FieldKind::hop_by_hop},
    {"http2-settings", FieldKind::hop_by_hop},
    {"keep-alive", FieldKind::hop_by_hop},
    {"proxy-authenticate", FieldKind::hop_by_hop},
    {"proxy-authorization", FieldKind::hop_by_hop},
    {"proxy-connection", FieldKind::hop_by_hop},
    {"te", FieldKind::hop_by_hop},
    {"trailer", FieldKind::hop_by_hop},
    {"transfer-encoding", FieldKind::hop_by_hop},
    {"upgrade", FieldKind::hop_by_hop},

    {"expect", FieldKind::withheld},
    {"host", FieldKind::withheld},
    {"proxy", FieldKind::withheld},  // A backend could take it for the variable HTTP_PROXY.
    {"x-forwarded-for", FieldKind::withheld},
    {"x-forwarded-host", FieldKind::withheld},
    {"x-forwarded-proto", FieldKind::withheld},

    {"cf-connecting-ip", FieldKind::forwarding},
    {"client-ip", FieldKind::forwarding},
    {"fastly-client-ip", FieldKind::forwarding},
    {"forwarded", FieldKind::forwarding},
    {"true-client-ip", FieldKind::forwarding},
    {"x-client-ip", FieldKind::forwarding},
    {"x-cluster-client-ip", FieldKind::forwarding},
    {"x-original-url", FieldKind::forwarding},
    {"x-real-ip", FieldKind::forwarding},
    {"x-rewrite-url", FieldKind::forwarding},
});

constexpr NameTable kinds(special_fields);

FieldKind kind_of_plain_name(std::string_view name) {
  if (const FieldKind* kind = kinds.find(name)) return *kind;
  constexpr std::string_view prefix = "x-forwarded";
  return equals_ignoring_case(name.substr(0, prefix.size()), prefix) ? FieldKind::forwarding
                                                                     : FieldKind::end_to_end;
}

}  // namespace

FieldKind kind_of_field(std::string_view name) {
  if (!contains(name, '_')) return kind_of_plain_name(name);
  std::string plain(name);
  std::ranges::replace(plain, '_', '-');
  return kind_of_plain_name(plain);
}

ConnectionOptions::ConnectionOptions(std::string_view list) {
  while (!list.empty()) {
    const std::string_view name = trim(take_until(list, ','));
    if (kind_of_field(name) != FieldKind::hop_by_hop) names_.insert(lower_case(name));
  }
}

bool ConnectionOptions::has(std::string_view name) const {
  return !names_.empty() && names_.contains(lower_case(name));
}

bool is_same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && std::ranges::equal(a, b, {}, as_cgi_reads, as_cgi_reads);
}

}  // namespace baton::proxy
