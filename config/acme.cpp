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

/// A service's user often has no home, but has been given the system's folder, as in the image.
std::string default_storage() {
  constexpr const char* of_system = "/var/lib/baton";
  if (::geteuid() == 0) return of_system;
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && *state == '/') return std::string(state) + "/baton";
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home != '/') return of_system;
  const std::string in_home = std::string(home) + "/.local/state/baton";
  const auto may_write = [](const char* path) { return ::access(path, W_OK) == 0; };
  const bool has_home = may_write(home) || may_write(in_home.c_str());
  return !has_home && may_write(of_system) ? of_system : in_home;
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

Acme read_settings(Table& table) {
  Acme acme{.where = table.where()};
  if (!table.has("email")) table.error("email", "[acme] needs an email, for the account at the CA");
  acme.email = table.find("email", as_email).value_or("");
  acme.directory = table.get("directory", lets_encrypt, as_directory);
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

void place_certificates(Site& site, const Acme& acme, Diagnostics& diagnostics) {
  if (site.hosts.empty() && site.routes.front().tenant_folder.empty()) {
    diagnostics.add(site.tls->certificate.where,
                    R"(certificate: "acme" needs hosts to get it for, or a root with {host})");
  }
  for (const Host& host : site.hosts) {
    if (host.name.starts_with('*') && acme.dns.empty()) {
      diagnostics.add(host.where, "hosts: a CA checks a wildcard through DNS, so [acme] needs dns");
    }
    Tls& pair = site.acme_pairs.emplace_back(*site.tls);
    pair.certificate.path = pair.key.path =
        fmt::format("{}/certificates/{}.pem", acme.folder, safe_file_name(host.name));
  }
}

}  // namespace

std::string safe_file_name(std::string_view text) {
  std::string name(text);
  const auto is_odd = [](char c) { return !is_alphanumeric(c) && c != '.' && c != '-'; };
  std::replace_if(name.begin(), name.end(), is_odd, '_');
  return name;
}

bool is_tenant_name(std::string_view name) {
  constexpr std::size_t max_size = 245;  // A file's name has to hold it, and an ending.
  constexpr std::size_t max_label_size = 63;
  if (name.size() > max_size || !contains(name, '.') || name.ends_with('.')) return false;
  const auto is_usual = [](char c) { return c == '-' || (is_alphanumeric(c) && c == to_lower(c)); };
  std::string_view label;
  while (!name.empty()) {
    label = take_until(name, '.');
    if (label.empty() || label.size() > max_label_size || label.starts_with('-') ||
        !std::ranges::all_of(label, is_usual)) {
      return false;
    }
  }
  return !std::ranges::all_of(label, is_digit);
}

std::string with_host(std::string_view root, std::string_view host) {
  constexpr std::string_view placeholder = "{host}";
  std::string path(root);
  for (std::size_t at = 0; (at = path.find(placeholder, at)) != path.npos; at += host.size()) {
    path.replace(at, placeholder.size(), host);
  }
  return path;
}

void read_acme(Table& top, Config& config) {
  if (top.take("acme") != nullptr) {
    top.table("acme", "[acme]", [&](Table& table) { config.acme = read_settings(table); });
  }
  for (Site& site : config.sites) {
    if (!site.uses_acme()) continue;
    if (config.acme) {
      place_certificates(site, *config.acme, top.reading().diagnostics);
    } else {
      top.reading().diagnostics.add(site.tls->certificate.where,
                                    R"(certificate: "acme" needs an [acme] table with an email)");
    }
  }
}

}  // namespace baton::config
