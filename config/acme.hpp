#pragma once

#include "config/table.hpp"

namespace baton::config {

constexpr const char* lets_encrypt = "https://acme-v02.api.letsencrypt.org/directory";

/// Reads [acme], and points each host of a site with `certificate = "acme"` at its file in the
/// storage. `config` must have its sites.
void read_acme(Table& top, Config& config);

/// A name for a file or folder: `text` with "_" for all that is not usual in a host name.
std::string safe_file_name(std::string_view text);

/// Whether a folder of this name can have a certificate: it is a domain name in lower case.
bool is_tenant_name(std::string_view name);

/// `root` with `host` in place of each {host}.
std::string with_host(std::string_view root, std::string_view host);

/// `host` without the brackets of an IPv6 address.
inline std::string bare(const std::string& host) {
  return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
}

}  // namespace baton::config
