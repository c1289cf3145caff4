#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/nginx/context.hpp"
#include "server/nginx/scope.hpp"

// `listen` and `server_name`: which server takes a request.
namespace baton::nginx {

struct Server {
  const Directive* block;
  Scope scope;
  std::vector<std::string> addresses;
  std::vector<std::string> names;  // As `hosts` takes them.
  std::string first_name;          // $server_name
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

Servers read_servers(const Directive& http, const Scope& scope, Context& context);

/// Writes "0.0.0.0:80" and "[::]:80" together as ":80".
std::vector<std::string> shortened(std::vector<std::string> addresses);

}  // namespace baton::nginx
