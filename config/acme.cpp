#include "config/acme.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "config/values.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

constexpr std::string_view https = "https://";

std::string default_storage() {
  if (::geteuid() == 0) return "/var/lib/baton";
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && *state == '/') return std::string(state) + "/baton";
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? std::string(home) + "/.local/state/baton"
                                         : "/var/lib/baton";
}

std::string as_email(Node& node) {
  std::string email(trim(as_text(node)));
  if (!contains(email, '@') || email.find_first_of("/ ") != std::string::npos) {
    throw std::invalid_argument(R"(expected an address such as "ops@example.com")");
  }
  return email;
}

std::string as_directory(Node& node) {
  std::string url(trim(as_text(node)));
  if (!url.starts_with(https) || url.size() == https.size()) {
    throw std::invalid_argument(
        "expected the URL of an ACME directory, which starts with https://");
  }
  return url;
}

/// A name for a file or folder: `text` with "_" for all that is not usual in a host name.
std::string safe_file_name(std::string_view text) {
  std::string name(text);
  const auto is_odd = [](char c) { return !is_alphanumeric(c) && c != '.' && c != '-'; };
  std::replace_if(name.begin(), name.end(), is_odd, '_');
  return name;
}

Acme read_settings(Table& table) {
  Acme acme{.where = table.where()};
  if (!table.has("email")) table.error("email", "[acme] needs an email, for the account at the CA");
  acme.email = table.find("email", as_email).value_or("");
  acme.directory =
      table.get("directory", "https://acme-v02.api.letsencrypt.org/directory", as_directory);
  acme.ca_file = table.find("ca_file", as_path).value_or("");
  acme.storage = table.get("storage", default_storage(), as_path);
  acme.user = trim(table.get("user", "65533", as_text));
  acme.eab_id = table.find("eab_id", as_text).value_or("");
  acme.eab_key_file = table.find("eab_key_file", as_path).value_or("");
  if (table.has("eab_id") != table.has("eab_key_file")) {
    table.error("eab_id", "eab_id and eab_key_file go together");
  }
  acme.dns = table.find("dns", as_text).value_or("");
  acme.dns_env_file = table.find("dns_env_file", as_path).value_or("");
  acme.dns_resolvers = table.list("dns_resolvers", as_text).value_or(acme.dns_resolvers);
  const std::string_view authority = std::string_view(acme.directory);
  acme.folder = acme.storage + "/" +
                safe_file_name(authority.substr(std::min(authority.size(), https.size())));
  return acme;
}

void place_certificate(Site& site, const Acme& acme, Diagnostics& diagnostics) {
  Tls& tls = *site.tls;
  if (site.hosts.empty()) {
    return diagnostics.add(tls.certificate.where,
                           R"(certificate: "acme" needs hosts, the names to get it for)");
  }
  for (const Host& host : site.hosts) {
    if (!host.name.starts_with('*') || !acme.dns.empty()) continue;
    diagnostics.add(host.where, "hosts: a CA checks a wildcard through DNS, so [acme] needs dns");
  }
  tls.certificate.path = tls.key.path =
      fmt::format("{}/certificates/{}.pem", acme.folder, safe_file_name(site.name()));
}

}  // namespace

void read_acme(Table& top, Config& config) {
  if (top.take("acme") != nullptr) {
    top.table("acme", "[acme]", [&](Table& table) { config.acme = read_settings(table); });
  }
  for (Site& site : config.sites) {
    if (!site.uses_acme()) continue;
    if (config.acme) {
      place_certificate(site, *config.acme, top.reading().diagnostics);
    } else {
      top.reading().diagnostics.add(site.tls->certificate.where,
                                    R"(certificate: "acme" needs an [acme] table with an email)");
    }
  }
}

}  // namespace baton::config
