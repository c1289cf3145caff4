#include "config/sites.hpp"

#include <algorithm>
#include <map>

#include "config/acme.hpp"
#include "config/http_values.hpp"
#include "config/routes.hpp"
#include "config/values.hpp"
#include "core/text.hpp"

namespace baton::config {
namespace {

std::vector<SocketAddress> as_addresses(Node& node, Resolved& resolved) {
  if (node.kind != Node::Kind::string) {
    throw std::invalid_argument(R"(expected an address in quotes, such as "127.0.0.1:8080")");
  }
  std::string text(trim(as_text(node)));
  constexpr std::string_view unix_prefix = "unix:";
  if (text.starts_with(unix_prefix) && text != unix_prefix) {
    text = "unix:" + absolute_path(node.where.source->folder, text.substr(unix_prefix.size()));
  }
  node.text = text;
  const auto known = resolved.find(text);
  return known != resolved.end() ? known->second : resolved[text] = resolve_address(text);
}

void fill_default_listen(Table& table, const std::vector<std::string>& default_listen) {
  std::list<Node> fallback;
  for (const std::string& address : default_listen) fallback.push_back(string_node(address));
  if (fallback.empty()) fallback.push_back(string_node("127.0.0.1:8080"));
  // Whoever adds a file of sites expects them on the addresses that the main file has.
  if (default_listen.empty() && !table.has("listen") && table.where().source->is_included) {
    table.reading().diagnostics.warn(
        table.where(), R"(this site has no listen, so only this machine can reach it, at )"
                       R"(127.0.0.1:8080; to publish it, add listen = [":80"])");
  }
  table.fill("listen", array_node(std::move(fallback)));
}

bool names_an_address(Table& table, const char* key) {
  return table.has(key) && !table.is_empty_list(key);
}

SecretFile as_certificate(Node& node) {
  const std::string word = as_text(node);
  if (word == "acme") return {word, node.where, SecretFile::Origin::acme};
  if (word == "self-signed") return {word, node.where, SecretFile::Origin::self_signed};
  return as_secret_file(node);
}

/// Names a self-signed certificate by its hosts, so that sites with the same hosts share it.
void name_self_signed(Site& site) {
  if (!site.tls || site.tls->certificate.origin != SecretFile::Origin::self_signed) return;
  std::string& names = site.tls->certificate.text;
  for (const Host& host : site.hosts) {
    names += bare(host.name) + '\n';
  }
  if (names.empty()) names = "localhost\n127.0.0.1\n::1\n";
  site.tls->key.path = fmt::format("self-signed {:016x}", StringHash()(names));
}

void read_tls(Table& table, Site& site) {
  for (Listen& listen : read_listen(table, "listen_tls", Purpose::https)) {
    site.listen.push_back(std::move(listen));
  }
  const auto certificate = table.find("certificate", as_certificate);
  const auto key = table.find("key", as_secret_file);
  const bool has_own_key = certificate && certificate->origin != SecretFile::Origin::file;
  if (certificate && (key || has_own_key)) site.tls = Tls{*certificate, key.value_or(*certificate)};
  if (has_own_key && table.has("key"))
    table.error("key", "key: baton makes this certificate's key");
  site.client_ca = table.find("client_ca", as_secret_file);
  table.fill("redirect_to_https", boolean_node(false));
  site.redirect_to_https = table.find("redirect_to_https", as_boolean).value_or(false);
  site.has_http3 = table.find("http3", as_boolean).value_or(false);

  const bool listens = names_an_address(table, "listen_tls");
  for (const std::string name : {"certificate", "key", "client_ca"}) {
    const bool is_needed = name == "certificate" || (name == "key" && !has_own_key);
    if (listens && is_needed && !table.has(name))
      table.error("listen_tls", "listen_tls needs a " + name);
    if (!listens && table.has(name)) table.error(name, name + " has no use without listen_tls");
  }
  if (site.has_http3 && !listens) table.error("http3", "http3 needs listen_tls");
  if (site.redirect_to_https && (!listens || !table.has("listen"))) {
    table.error("redirect_to_https", "redirect_to_https needs both listen and listen_tls");
  }
}

/// Who has each address, and each name on it.
class Claims {
 public:
  explicit Claims(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  void add_address(const Listen& listen) {
    for (const SocketAddress& address : listen.addresses) {
      if (address.port == 0 && !address.is_unix()) continue;  // Each purpose gets its own port.
      const Listen* first = addresses_.try_emplace(address.text(), &listen).first->second;
      if (first->purpose == listen.purpose) continue;
      return diagnostics_.add(listen.where, fmt::format("{} already has another use at {}",
                                                        address.text(), first->where.text()));
    }
  }

  /// An empty name stands for every other name.
  void add_name(const Site& site, const std::string& name, const Position& where) {
    for (const Listen& listen : site.listen) {
      for (const SocketAddress& address : listen.addresses) {
        const Site* owner =
            names_.try_emplace({listen.purpose, address.text(), name}, &site).first->second;
        if (owner == &site) continue;
        const std::string what = name.empty() ? "every name" : name;
        return diagnostics_.add(
            where, fmt::format("the site at {} already takes {} on {}; give each its own hosts",
                               owner->where.text(), what, address.text()));
      }
    }
  }

 private:
  Diagnostics& diagnostics_;
  std::map<std::string, const Listen*> addresses_;
  std::map<std::tuple<Purpose, std::string, std::string>, const Site*> names_;
};

}  // namespace

std::vector<Listen> read_listen(Table& table, std::string_view key, Purpose purpose) {
  const auto as_listen = [&](Node& node) {
    return Listen{as_addresses(node, table.reading().resolved), purpose, node.where};
  };
  return table.list(key, as_listen).value_or(std::vector<Listen>());
}

Site read_site(Table& table, const std::vector<std::string>& default_listen) {
  Site site{.where = table.where()};
  if (!table.has("listen_tls")) fill_default_listen(table, default_listen);
  site.listen = read_listen(table, "listen", Purpose::http);
  read_tls(table, site);
  if (!names_an_address(table, "listen") && !names_an_address(table, "listen_tls"))
    table.error("listen", "listen: a site needs an address");
  site.hosts = table.list("hosts", as_host).value_or(site.hosts);
  name_self_signed(site);
  site.routes.push_back(read_site_settings(table));
  table.tables("route", "[[site.route]]",
               [&](Table& route) { site.routes.push_back(read_route(route)); });
  // A site whose hosts are all wrong must not pass for a catch-all, and cause further errors.
  if (site.hosts.empty() && table.has("hosts") && !table.is_empty_list("hosts"))
    site.listen.clear();
  return site;
}

std::vector<SocketAddress> read_proxy_protocol(Table& top, const Config& config) {
  const auto has_listener = [&](const SocketAddress& address) {
    const auto has_it = [&](const Listen& listen) {
      return std::count(listen.addresses.begin(), listen.addresses.end(), address) > 0;
    };
    return std::any_of(config.status_listen.begin(), config.status_listen.end(), has_it) ||
           std::any_of(config.sites.begin(), config.sites.end(), [&](const Site& site) {
             return std::any_of(site.listen.begin(), site.listen.end(), has_it);
           });
  };
  const auto has_http3 = [&](const SocketAddress& address) {
    return std::ranges::any_of(config.sites,
                               [&](const Site& site) { return site.has_http3_at(address); });
  };
  std::vector<SocketAddress> all;
  top.list("proxy_protocol", [&](Node& node) {
    const std::vector<SocketAddress> addresses = as_addresses(node, top.reading().resolved);
    if (std::none_of(addresses.begin(), addresses.end(), has_listener)) {
      throw std::invalid_argument("nothing listens on this address; write it as `listen` does");
    }
    if (std::ranges::any_of(addresses, has_http3)) {
      throw std::invalid_argument(
          "HTTP/3 has no PROXY header, so a site on this address cannot have http3");
    }
    all.insert(all.end(), addresses.begin(), addresses.end());
    return true;
  });
  if (top.has("proxy_protocol") && !top.is_empty_list("proxy_protocol") &&
      config.trusted_proxies.empty()) {
    top.error("proxy_protocol", "proxy_protocol needs trusted_proxies, which names the balancers");
  }
  return all;
}

void check_claims(const Config& config, Diagnostics& diagnostics) {
  Claims claims(diagnostics);
  for (const Site& site : config.sites) {
    for (const Listen& listen : site.listen) claims.add_address(listen);
    for (const Host& host : site.hosts) claims.add_name(site, host.name, host.where);
    if (site.hosts.empty()) claims.add_name(site, "", site.where);
  }
  for (const Listen& listen : config.status_listen) claims.add_address(listen);
}

}  // namespace baton::config
