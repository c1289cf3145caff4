#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "config/table.hpp"

namespace baton::config {

/// Empty if the key is missing.
std::vector<Listen> read_listen(Table& table, std::string_view key, Purpose purpose);

Site read_site(Table& table, const std::vector<std::string>& default_listen);

/// The addresses that expect a PROXY header. `config` must have its sites and trusted_proxies.
std::vector<SocketAddress> read_proxy_protocol(Table& top, const Config& config);

/// Reports listeners and sites that would compete for the same requests.
void check_claims(const Config& config, Diagnostics& diagnostics);

}  // namespace baton::config
