#pragma once

#include <span>
#include <string_view>

#include "core/cidr.hpp"

namespace baton::access {

/// Who is really asking: the last address in X-Forwarded-For that is not a trusted proxy's.
/// The field counts only if `peer` is one. If a proxy wrote no address there, the result is 0.0.0.0
/// rather than the proxy's own, which `allow` might let in.
IpAddress client_address(IpAddress peer, std::string_view forwarded_for,
                         std::span<const Cidr> trusted_proxies);

/// Whether `peer` is a trusted proxy whose X-Forwarded-Proto says that the client used HTTPS.
bool is_forwarded_https(const IpAddress& peer, std::string_view forwarded_proto,
                        std::span<const Cidr> trusted_proxies);

}  // namespace baton::access
