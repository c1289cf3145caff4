#pragma once

#include "config/config.hpp"
#include "config/table.hpp"

namespace baton::config {

constexpr std::uint64_t largest_body = 1024ULL << 30;

Proxy as_proxy(Node& node);
Header as_proxy_header(Node& entry);

/// Reads `proxy` and its companions. Nothing if the table has none of them.
std::optional<Forwarding> read_forwarding(Table& table);

}  // namespace baton::config
