#include "server/nginx/servers.hpp"

#include <algorithm>
#include <list>
#include <utility>

#include "config/http_values.hpp"
#include "core/address.hpp"
#include "core/text.hpp"
#include "server/nginx/check.hpp"
#include "server/nginx/guards.hpp"
#include "server/nginx/onward.hpp"
#include "server/nginx/rewrites.hpp"
#include "server/nginx/writer.hpp"

// A server is translated once for each scheme and port, and for each of its names if it tests
// $host. Those variables are then known. The results that are the same become one site again.
namespace baton::nginx {
namespace {

struct Server {
  const Directive* block;
  Scope scope;
  Names addresses;
  Names names;             // As `hosts` takes them.
  std::string first_name;  // $server_name
};

/// In nginx these belong to an address, whichever server states them.
struct Address {
  std::uint16_t port = 0;
  bool has_tls = false;
  const Directive* proxy_protocol = nullptr;
  std::size_t default_server = 0;
  bool names_its_default = false;
  std::map<std::string, std::size_t> owners;  // The first server with each name.
};

struct Servers {
  std::vector<Server> all;
  std::map<std::string, Address> addresses;
};

/// No name is looked up, so that an import needs no network and gives the same on any machine.
SocketAddress read_address(const std::string& text) {
  if (contains(text, '$'))
    throw Untranslatable("this looks like a template; fill it in first, as with envsubst");
  if (text.starts_with("unix:"))
    return resolve_address("unix:" + file_path(default_prefix, text.substr(5))).front();
  const bool is_port = parse_number(text).has_value();
  const bool has_port = contains(text, ':') && !text.ends_with(']');
  std::string host = is_port ? "*" : text.substr(0, has_port ? text.rfind(':') : text.npos);
  const std::string port = is_port ? text : has_port ? text.substr(host.size() + 1) : "80";
  if (host == "*") host = "0.0.0.0";
  if (host == "localhost") host = "127.0.0.1";
  if (!host.starts_with('[') && !IpAddress::parse(host))
    throw Untranslatable("write an IP address in place of the name");
  SocketAddress address = resolve_address(host + ':' + port).front();
  if (address.port == 0) throw Untranslatable("0 is no port");
  return address;
}

void add_address(const SocketAddress& socket, const Directive& listen, Servers& servers) {
  Server& server = servers.all.back();
  const std::size_t number = servers.all.size() - 1;
  const std::string text = socket.text();
  Address& address =
      servers.addresses.try_emplace(text, Address{.port = socket.port, .default_server = number})
          .first->second;
  if (std::ranges::count(server.addresses, text) == 0) server.addresses.push_back(text);
  address.has_tls |= listen.has_arg("ssl") || server.scope.is("ssl", "on");
  if (listen.has_arg("proxy_protocol")) address.proxy_protocol = &listen;
  if (listen.has_arg("default_server") || listen.has_arg("default")) {
    if (std::exchange(address.names_its_default, true) && address.default_server != number)
      listen.fail("this address already has a default server");
    address.default_server = number;
  }
  for (const std::string& name : server.names) address.owners.try_emplace(name, number);
}

void read_listen(const Directive& listen, Servers& servers) {
  if (listen.has_arg("quic")) return;
  const SocketAddress address = read_address(listen.arg(0));
  add_address(address, listen, servers);
  if (listen.has_arg("ipv6only=off") && address.ip.is_wildcard() && !address.is_unix()) {
    add_address(read_address(std::to_string(address.port)), listen, servers);
  }
}

void add_name(Server& server, const std::string& name) {
  if (name.empty() || name == "_") return;
  if (name.starts_with('~') || name.ends_with('*') || contains(name, '$')) {
    throw Untranslatable(
        "baton takes only whole names and those like *.example.com, so the default site gets this "
        "one; for a folder for each name, put {host} in its root");
  }
  const bool is_both = name.starts_with('.');
  for (const std::string& each :
       is_both ? std::vector{name.substr(1), '*' + name} : std::vector{name}) {
    config::Node node = config::string_node(each);
    server.names.push_back(config::as_host(node).name);
  }
}

void read_names(Server& server, Report& report) {
  const Directives& lists = server.scope.all("server_name");
  for (const Directive* list : lists) {
    for (const std::string& name : list->args)
      report.attempt(*list, [&] { add_name(server, name); });
  }
  if (lists.empty()) return;
  const std::string& first = lists.front()->arg(0);
  server.first_name = lower_case(first.substr(first.starts_with('.') ? 1 : 0));
}

Servers read_servers(const Directive& http, const Scope& scope, Context& context) {
  Servers servers;
  for (const Directive* block : children_named(http, "server")) {
    Server& server = servers.all.emplace_back(Server{block, scope.enter(*block, context.report)});
    read_names(server, context.report);
    const Directives& listens = server.scope.all("listen");
    for (const Directive* listen : listens) {
      context.report.attempt(*listen, [&] { read_listen(*listen, servers); });
    }
    if (listens.empty()) add_address(read_address("80"), *block, servers);
  }
  return servers;
}

/// Writes "0.0.0.0:80" and "[::]:80" together as ":80".
Names shortened(Names addresses) {
  constexpr std::string_view every_v4 = "0.0.0.0";
  for (const std::string& address : std::vector(addresses)) {
    if (!address.starts_with(every_v4)) continue;
    const std::string port = address.substr(every_v4.size());
    if (std::erase(addresses, "[::]" + port) > 0)
      std::replace(addresses.begin(), addresses.end(), address, port);
  }
  return addresses;
}

/// The per-path keys and the routes of a site.
struct Body {
  Node keys;
  std::string only_redirect;  // Where it sends all requests with a plain 301, if it does.
};

struct Site {
  const Directive* server;
  const Body* body;
  Names hosts;  // None for an address's default.
  Names listen;
  Names listen_tls;
  Node certificate;
  const Directive* redirected_by = nullptr;  // The server that `redirect_to_https` stands for.
};

bool tests_host(const Directive& block) {
  const auto names_host = [](const std::string& word) {
    return word.find("$host") != word.npos || word.find("$http_host") != word.npos;
  };
  const bool is_test = block.name == "if" || block.name == "set";
  return (is_test && std::ranges::any_of(block.args, names_host)) ||
         std::ranges::any_of(block.children, tests_host);
}

/// Comments do not count: certbot writes an `if` for each name, and all have the same effect.
bool are_equal(const Node& one, const Node& other) {
  return one.key == other.key && one.kind == other.kind && one.text == other.text &&
         one.number == other.number && std::ranges::equal(one.children, other.children, are_equal);
}

/// What the server asks of TLS clients: the file of authorities, or empty. If baton cannot ask it,
/// `routes` all refuse.
std::string client_ca_of(const Scope& scope, Routes& routes, Context& context) {
  if (scope.is("ssl_reject_handshake", "on")) {
    context.report.differs(*scope.find("ssl_reject_handshake"),
                           "baton completes it, and sends 421");
    routes = {{.outcome = Outcome::refusal, .status = 421}};
  }
  const Directive* verify = scope.find("ssl_verify_client");
  if (verify == nullptr || scope.is("ssl_verify_client", "off")) return "";
  if (!scope.is("ssl_verify_client", "on")) {
    context.report.differs(*verify, "baton asks for no certificate where one is optional");
    return "";
  }
  std::string path;
  context.report.attempt(*verify, [&] {
    const Directive* authorities = scope.find("ssl_client_certificate");
    if (authorities == nullptr) throw Untranslatable("it needs ssl_client_certificate");
    path = file_path(context.folder, authorities->arg(0));
  });
  if (path.empty()) routes = {{.outcome = Outcome::refusal, .obstacle = verify, .status = 403}};
  return path;
}

/// A server without a certificate has that of `fallback`, which is the address's default server.
Node certificate_of(const Server& server, const Server& fallback, Context& context) {
  const Scope& scope = (server.scope.find("ssl_certificate") != nullptr ? server : fallback).scope;
  const Directive* certificate = scope.find("ssl_certificate");
  const Directive* key = scope.find("ssl_certificate_key");
  Node keys;
  if (certificate != nullptr && key != nullptr) {
    context.report.attempt(*certificate, [&] {
      const std::string key_path = file_path(context.folder, key->arg(0));
      put(keys, "certificate", file_path(context.folder, certificate->arg(0)));
      put(keys, "key", key_path);
    });
    if (scope.all("ssl_certificate").size() > 1) {
      context.report.differs(*certificate, "a site has one certificate, which is this first one");
    }
  } else if (!server.scope.is("ssl_reject_handshake", "on")) {
    context.report.stop(*server.block, "it lacks a certificate or key, so it is self-signed");
  }
  if (keys.children.empty()) put(keys, "certificate", "self-signed");
  return keys;
}

class Translation {
 public:
  Translation(const Servers& servers, Context& context) : servers_(servers), context_(context) {}

  std::list<Node> run() {
    for (std::size_t number = 0; number < servers_.all.size(); ++number) add_server(number);
    merge_redirects();
    std::list<Node> tables;
    for (const Site& site : sites_) {
      if (!site.listen.empty() || !site.listen_tls.empty()) tables.push_back(table_of(site));
    }
    return tables;
  }

 private:
  void add_server(std::size_t number) {
    const Server& server = servers_.all[number];
    locations_ = read_locations(*server.block, server.scope, context_);
    known_.clear();
    for (const std::string& text : server.addresses) add_sites_at(text, number);
  }

  void add_sites_at(const std::string& text, std::size_t number) {
    const Server& server = servers_.all[number];
    const Address& address = servers_.addresses.at(text);
    const auto maps_host = [](const auto& map) { return map.second.source.ends_with("host"); };
    const bool splits = tests_host(*server.block) || std::ranges::any_of(context_.maps, maps_host);
    // A default server's names need no site, unless another site's wildcard would take them.
    const bool needs_names = std::ranges::any_of(address.owners, [&](const auto& owner) {
      return owner.first.starts_with('*') && owner.second != number;
    });
    const Body* rest = address.default_server == number ? body_of(server, address, "") : nullptr;
    if (rest != nullptr) add_site(server, text, rest, {});
    std::vector<std::pair<const Body*, Names>> groups;
    for (const std::string& name : server.names) {
      if (address.owners.at(name) != number) continue;
      const Body* body = body_of(server, address, splits && name.front() != '*' ? name : "");
      if (body == rest && !needs_names) continue;
      auto group = std::ranges::find_if(groups, [&](auto& each) { return each.first == body; });
      if (group == groups.end()) group = groups.insert(group, {body, {}});
      if (std::ranges::count(group->second, name) == 0) group->second.push_back(name);
    }
    for (const auto& [body, names] : groups) add_site(server, text, body, names);
  }

  /// `host` is empty for any name but the server's own. Equal bodies of a server have one address.
  const Body* body_of(const Server& server, const Address& address, const std::string& host) {
    const Body*& known = known_[{address.has_tls, address.port, host}];
    if (known != nullptr) return known;
    context_.cases = 0;
    State state{.context = &context_, .scope = server.scope, .host = host, .names = &server.names};
    state.variables = {{"scheme", literal(address.has_tls ? "https" : "http")},
                       {"https", literal(address.has_tls ? "on" : "")},
                       {"server_port", literal(std::to_string(address.port))},
                       {"server_name", literal(server.first_name)}};
    Routes routes = without_unsafe_steps(routes_of(*server.block, locations_, state), context_);
    report_differences(routes, context_);
    const std::string client_ca =
        address.has_tls ? client_ca_of(server.scope, routes, context_) : "";
    Body body{write_site(routes, context_)};
    if (!client_ca.empty()) put(body.keys, "client_ca", client_ca);
    const Route& first = routes.front();
    if (first.status == 301 && first.match.covers({}) && first.headers.empty()) {
      body.only_redirect = first.redirect;
    }
    for (const auto& [key, other] : known_) {
      if (other != nullptr && are_equal(other->keys, body.keys)) return known = other;
    }
    return known = &bodies_.emplace_back(std::move(body));
  }

  void add_site(const Server& server, const std::string& text, const Body* body,
                const Names& hosts) {
    const Address& address = servers_.addresses.at(text);
    auto site = std::ranges::find_if(
        sites_, [&](const Site& each) { return each.body == body && each.hosts == hosts; });
    if (site == sites_.end()) site = sites_.insert(site, {server.block, body, hosts});
    (address.has_tls ? site->listen_tls : site->listen).push_back(text);
    if (!address.has_tls) return;
    site->certificate = certificate_of(server, servers_.all[address.default_server], context_);
  }

  /// A site that only sends its names on to port 443 becomes a key of the site there.
  void merge_redirects() {
    std::map<Names, Site*> secure;
    const auto is_usual = [](const std::string& address) { return address.ends_with(":443"); };
    for (Site& site : sites_) {
      if (!site.listen.empty() || !std::ranges::all_of(site.listen_tls, is_usual)) continue;
      secure.try_emplace(site.hosts, &site);
    }
    for (Site& site : sites_) {
      const auto leads_to = [&](const std::string& host) {
        return site.body->only_redirect == "https://" + host + "{path}";
      };
      const auto other = secure.find(site.hosts);
      if (!site.listen_tls.empty() || other == secure.end() ||
          !(leads_to("{host}") || (site.hosts.size() == 1 && leads_to(site.hosts.front())))) {
        continue;
      }
      other->second->listen = std::exchange(site.listen, {});
      other->second->redirected_by = site.server;
      secure.erase(other);
    }
  }

  Node table_of(const Site& site) const {
    Node table{.comment = comment_on(*site.server, context_)};
    if (site.redirected_by != nullptr && site.redirected_by != site.server) {
      table.comment += comment_on(*site.redirected_by, context_);
    }
    if (site.hosts.empty()) {
      for (const Directive* names : children_named(*site.server, "server_name")) {
        table.comment += comment_on(*names, context_);
      }
      table.comment += "# As the default server it has no hosts, and takes all other names.\n";
    }
    if (!site.listen.empty()) put(table, "listen", shortened(site.listen));
    if (!site.listen_tls.empty()) put(table, "listen_tls", shortened(site.listen_tls));
    if (!site.hosts.empty()) put(table, "hosts", site.hosts);
    std::ranges::copy(site.certificate.children, std::back_inserter(table.children));
    const auto is_quic = [](const Directive* listen) { return listen->has_arg("quic"); };
    const auto has_proxy_header = [&](const auto& address) {
      return address.second.proxy_protocol != nullptr;
    };
    if (!site.listen_tls.empty() &&
        std::ranges::any_of(children_named(*site.server, "listen"), is_quic) &&
        std::ranges::none_of(servers_.addresses, has_proxy_header)) {
      put(table, "http3", true);
    }
    if (site.redirected_by != nullptr) put(table, "redirect_to_https", true);
    std::ranges::copy(site.body->keys.children, std::back_inserter(table.children));
    return table;
  }

  const Servers& servers_;
  Context& context_;
  std::list<Body> bodies_;
  std::vector<Site> sites_;
  // Of the server that is being translated.
  Locations locations_;
  std::map<std::tuple<bool, std::uint16_t, std::string>, const Body*> known_;
};

}  // namespace

bool add_sites(Node& document, const Directive& http, const Scope& scope, Context& context) {
  const Servers servers = read_servers(http, scope, context);
  Names& proxies = context.trusted_proxies;  // baton has one list for all sites.
  for (const Server& server : servers.all) {
    const Names own = trusted_proxies_of(server.scope, context.report);
    if (proxies.empty()) proxies = own;
  }
  Names proxied;
  for (const auto& [text, address] : servers.addresses) {
    if (address.proxy_protocol == nullptr) continue;
    if (!proxies.empty()) proxied.push_back(text);
    if (proxies.empty()) context.report.stop(*address.proxy_protocol, "it needs trusted_proxies");
  }
  if (!proxies.empty()) put(document, "trusted_proxies", proxies);
  if (!proxied.empty()) put(document, "proxy_protocol", shortened(proxied));
  put(document, "site", config::array_node(Translation(servers, context).run()));
  return !document.children.back().children.empty();
}

}  // namespace baton::nginx
