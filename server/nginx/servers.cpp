#include "server/nginx/servers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "server/nginx/addresses.hpp"
#include "server/nginx/guards.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/indexes.hpp"
#include "server/nginx/lookups.hpp"
#include "server/nginx/onward_guards.hpp"
#include "server/nginx/rewrites.hpp"
#include "server/nginx/values.hpp"
#include "server/nginx/writer.hpp"

// A server is translated once for each scheme and port, and for each of its names if it tests
// $host. Those variables are then known. The results that are the same become one site again.
namespace baton::nginx {
namespace {

using Names = std::vector<std::string>;

/// The keys and routes of a site.
struct Body {
  std::string text;
  std::string settings;       // The text without its comments.
  std::string only_redirect;  // The lines of the redirect, if there is nothing else.
};

struct Site {
  const Directive* server;
  Body body;
  Names hosts;  // None for an address's default.
  Names listen;
  Names listen_tls;
  std::string tls;                           // The lines for the certificate.
  const Directive* redirected_by = nullptr;  // The server that `redirect_to_https` stands for.
};

bool tests_host(const Directive& block) {
  const auto names_host = [](const std::string& word) {
    return word.find("$host") != word.npos || word.find("$http_host") != word.npos;
  };
  return ((block.name == "if" || block.name == "set") &&
          std::any_of(block.args.begin(), block.args.end(), names_host)) ||
         std::any_of(block.children.begin(), block.children.end(), tests_host);
}

/// certbot writes an `if` for each name, which gives bodies that differ only in their comments.
std::string without_comments(std::string_view text) {
  std::string settings;
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    if (!line.starts_with('#')) settings.append(line) += '\n';
  }
  return settings;
}

class Translation {
 public:
  Translation(const Directive& http, const Scope& scope, Context& context)
      : context_(context), servers_(read_servers(http, scope, context)) {
    for (const auto& [variable, map] : context.maps) maps_host_ |= map.source.ends_with("host");
    // baton has one list for all sites.
    for (const Server& server : servers_.all) {
      context.spend(server.scope.all("set_real_ip_from").size());
      Names proxies = trusted_proxies_of(server.scope, context.report);
      if (context.trusted_proxies.empty()) context.trusted_proxies = std::move(proxies);
    }
  }

  Sites run() {
    for (std::size_t number = 0; number < servers_.all.size(); ++number) add_server(number);
    merge_redirects();
    Sites result;
    for (const Site& site : sites_) {
      if (!site.listen.empty() || !site.listen_tls.empty()) result.text += text_of(site);
    }
    for (const auto& [text, address] : servers_.addresses) {
      if (address.proxy_protocol == nullptr) continue;
      if (!context_.trusted_proxies.empty()) {
        result.proxy_protocol.push_back(text);
      } else {
        context_.report.stop(
            *address.proxy_protocol,
            "baton takes a PROXY header only from trusted_proxies; set that and proxy_protocol");
      }
    }
    result.proxy_protocol = shortened(result.proxy_protocol);
    return result;
  }

 private:
  void add_server(std::size_t number) {
    const Server& server = servers_.all[number];
    locations_ = read_locations(*server.block, server.scope, context_);
    bodies_.clear();
    first_site_ = sites_.size();
    splits_by_host_ = maps_host_ || tests_host(*server.block);
    for (const std::string& text : server.addresses) {
      const Address& address = servers_.addresses.at(text);
      std::map<std::string, std::pair<const Body*, Names>> groups;  // By the body's settings.
      std::set<std::string> seen;
      for (const std::string& name : server.names) {
        if (address.owners.at(name) != number || !seen.insert(name).second) continue;
        const Body& body = body_of(server, address, name);
        context_.spend(body.text.size() / 256);
        groups.try_emplace(body.settings, &body, Names()).first->second.second.push_back(name);
      }
      if (address.default_server == number) {
        const Body& body = body_of(server, address, "*");
        // Its own names need no site, unless another site's wildcard would take them.
        const auto is_wildcard = [&](const auto& owner) {
          return owner.first.starts_with('*') && owner.second != number;
        };
        if (std::none_of(address.owners.begin(), address.owners.end(), is_wildcard))
          groups.erase(body.settings);
        add_site(server, text, body, {});
      }
      for (const auto& [settings, group] : groups)
        add_site(server, text, *group.first, group.second);
    }
  }

  const Body& body_of(const Server& server, const Address& address, const std::string& name) {
    const std::string host = splits_by_host_ && !name.starts_with('*') ? name : "";
    const auto [entry, is_new] = bodies_.try_emplace({address.has_tls, address.port, host});
    if (!is_new) return entry->second;
    context_.spend(1000 + (host.empty() ? server.names.size() : 0));
    const std::set<std::string> names =
        host.empty() ? std::set(server.names.begin(), server.names.end()) : std::set<std::string>();
    State state{.scope = server.scope, .host = host, .other_hosts = &names};
    state.variables = {{"scheme", literal(address.has_tls ? "https" : "http")},
                       {"https", literal(address.has_tls ? "on" : "")},
                       {"server_port", literal(std::to_string(address.port))},
                       {"server_name", literal(server.first_name)}};
    Routes routes = routes_of(*server.block, locations_, state, context_);
    apply_uri_guards(routes, context_);
    check_lookups(routes, context_);
    check_indexes(routes, context_);
    lift_guards_under_rewrites(routes, context_);
    keep_headers_from_refusals(routes);
    Body& body = entry->second;
    if (address.has_tls) body.text = client_lines(server.scope, routes);
    body.text += write_routes(routes, context_);
    body.settings = without_comments(body.text);
    const Route& first = routes.front();
    if (first.kind == Route::Kind::answer && first.match.covers({"/"}) && first.headers.empty()) {
      body.only_redirect = first.lines.at("status");
    }
    return body;
  }

  /// What the server asks of TLS clients. If baton cannot ask it, `routes` all refuse.
  std::string client_lines(const Scope& scope, Routes& routes) {
    const auto refuse_all = [&](const Directive& cause) {
      routes = {Route{}};
      routes.front().refuse(cause);
    };
    if (scope.is("ssl_reject_handshake", "on")) {
      context_.report.differs(*scope.find("ssl_reject_handshake"),
                              "baton completes the handshake, and answers 421.");
      routes = {Route{.kind = Route::Kind::refusal}};
      routes.front().set("status", "421");
    }
    const Directive* verify = scope.find("ssl_verify_client");
    if (verify == nullptr || scope.is("ssl_verify_client", "off")) return "";
    if (!scope.is("ssl_verify_client", "on")) {
      context_.report.differs(*verify, "baton asks for no certificate where one is optional.");
      return "";
    }
    std::string line;
    const bool is_translated = context_.report.attempt(*verify, [&] {
      const Directive* authorities = scope.find("ssl_client_certificate");
      if (authorities == nullptr) throw Untranslatable("it needs ssl_client_certificate");
      line = "client_ca = " + toml_string(file_path(context_.folder, authorities->arg(0))) + '\n';
      context_.report.differs(*verify,
                              "A client without a good certificate gets 403, not 400, and a chain "
                              "may have any length.");
    });
    if (!is_translated) refuse_all(*verify);
    return line;
  }

  /// A server without a certificate has that of the address's default server.
  std::string certificate_lines(const Server& server, const Address& address) {
    const Scope& scope = server.scope.find("ssl_certificate") != nullptr
                             ? server.scope
                             : servers_.all[address.default_server].scope;
    const Directive* certificate = scope.find("ssl_certificate");
    const Directive* key = scope.find("ssl_certificate_key");
    std::string lines = "certificate = \"self-signed\"\n";
    if (certificate == nullptr && server.scope.is("ssl_reject_handshake", "on")) return lines;
    context_.report.attempt(certificate != nullptr ? *certificate : *server.block, [&] {
      if (certificate == nullptr || key == nullptr)
        throw Untranslatable(
            "the certificate or its key is not in this config, so the site has a self-signed one");
      lines = fmt::format("certificate = {}\nkey = {}\n",
                          toml_string(file_path(context_.folder, certificate->arg(0))),
                          toml_string(file_path(context_.folder, key->arg(0))));
      if (scope.all("ssl_certificate").size() > 1)
        context_.report.differs(*certificate,
                                "A site has one certificate, so baton uses this first one.");
    });
    return lines;
  }

  void add_site(const Server& server, const std::string& text, const Body& body,
                const Names& hosts) {
    const Address& address = servers_.addresses.at(text);
    context_.spend(sites_.size() - first_site_ + body.text.size() / 8);
    auto site = std::find_if(
        sites_.begin() + static_cast<std::ptrdiff_t>(first_site_), sites_.end(),
        [&](const Site& each) { return each.hosts == hosts && each.body.text == body.text; });
    if (site == sites_.end()) site = sites_.insert(site, {server.block, body, hosts});
    (address.has_tls ? site->listen_tls : site->listen).push_back(text);
    if (address.has_tls) site->tls = certificate_lines(server, address);
  }

  /// A site that only sends its names on to port 443 becomes a key of the site there.
  void merge_redirects() {
    std::map<Names, Site*> secure;
    for (Site& site : sites_) {
      const auto is_usual = [](const std::string& address) { return address.ends_with(":443"); };
      if (site.listen.empty() &&
          std::all_of(site.listen_tls.begin(), site.listen_tls.end(), is_usual))
        secure.try_emplace(site.hosts, &site);
    }
    for (Site& site : sites_) {
      const auto leads_to = [&](const std::string& host) {
        return site.body.only_redirect ==
               fmt::format("redirect = \"https://{}{{path}}\"\nstatus = 301", host);
      };
      const auto other = secure.find(site.hosts);
      if (!site.listen_tls.empty() || other == secure.end() ||
          !(leads_to("{host}") || (site.hosts.size() == 1 && leads_to(site.hosts.front()))))
        continue;
      other->second->listen = std::exchange(site.listen, {});
      other->second->redirected_by = site.server;
      context_.report.differs(*site.server,
                              "This becomes `redirect_to_https`, so the redirect has the headers "
                              "and the log of the HTTPS site.");
      secure.erase(other);
    }
  }

  std::string text_of(const Site& site) const {
    std::string text = '\n' + comment_on(*site.server, context_);
    if (site.redirected_by != nullptr && site.redirected_by != site.server)
      text += comment_on(*site.redirected_by, context_);
    for (const Directive* names : children_named(*site.server, "server_name")) {
      if (site.hosts.empty() && names->arg(0) != "_") text += comment_on(*names, context_);
    }
    if (site.hosts.empty())
      text +=
          "# It is the default server, so it has no hosts: it takes every name that no other site "
          "does.\n";
    text += "[[site]]\n";
    if (!site.listen.empty()) text += "listen = " + toml_list(shortened(site.listen)) + '\n';
    if (!site.listen_tls.empty())
      text += "listen_tls = " + toml_list(shortened(site.listen_tls)) + '\n';
    if (!site.hosts.empty()) text += "hosts = " + toml_list(site.hosts) + '\n';
    return text + site.tls + (site.redirected_by != nullptr ? "redirect_to_https = true\n" : "") +
           site.body.text;
  }

  Context& context_;
  Servers servers_;
  bool maps_host_ = false;
  std::vector<Site> sites_;

  // Of the server that is being translated.
  Locations locations_;
  std::map<std::tuple<bool, std::uint16_t, std::string>, Body> bodies_;
  std::size_t first_site_ = 0;
  bool splits_by_host_ = false;
};

}  // namespace

Sites translate_servers(const Directive& http, const Scope& scope, Context& context) {
  return Translation(http, scope, context).run();
}

}  // namespace baton::nginx
