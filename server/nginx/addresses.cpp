#include "server/nginx/addresses.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "config/http_values.hpp"
#include "core/address.hpp"
#include "core/text.hpp"
#include "server/nginx/values.hpp"

namespace baton::nginx {
namespace {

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
  if (std::count(server.addresses.begin(), server.addresses.end(), text) == 0)
    server.addresses.push_back(text);
  address.has_tls |= listen.has_arg("ssl") || server.scope.is("ssl", "on");
  if (listen.has_arg("proxy_protocol")) address.proxy_protocol = &listen;
  if (listen.has_arg("default_server") || listen.has_arg("default")) {
    if (std::exchange(address.names_its_default, true) && address.default_server != number)
      listen.fail("this address already has a default server");
    address.default_server = number;
  }
  for (const std::string& name : server.names) address.owners.try_emplace(name, number);
}

void read_listen(const Directive& listen, Servers& servers, Report& report) {
  if (listen.has_arg("quic"))
    return report.differs(listen, "baton has no HTTP/3. Clients will use HTTP/2.");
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
        "one");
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

}  // namespace

Servers read_servers(const Directive& http, const Scope& scope, Context& context) {
  Servers servers;
  for (const Directive* block : children_named(http, "server")) {
    Server& server = servers.all.emplace_back(Server{block, scope.enter(*block, context.report)});
    read_names(server, context.report);
    const Directives& listens = server.scope.all("listen");
    context.spend((server.names.size() + listens.size() + 10) * (listens.size() + 1));
    for (const Directive* listen : listens) {
      context.report.attempt(*listen, [&] { read_listen(*listen, servers, context.report); });
    }
    if (listens.empty()) add_address(read_address("80"), *block, servers);
  }
  return servers;
}

std::vector<std::string> shortened(std::vector<std::string> addresses) {
  constexpr std::string_view every_v4 = "0.0.0.0";
  for (const std::string& address : std::vector(addresses)) {
    if (!address.starts_with(every_v4)) continue;
    const std::string port = address.substr(every_v4.size());
    if (std::erase(addresses, "[::]" + port) > 0)
      std::replace(addresses.begin(), addresses.end(), address, port);
  }
  return addresses;
}

}  // namespace baton::nginx
