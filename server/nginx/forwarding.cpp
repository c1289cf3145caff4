#include "server/nginx/forwarding.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/http_values.hpp"
#include "config/proxy.hpp"
#include "core/text.hpp"
#include "server/nginx/conditions.hpp"
#include "server/nginx/files.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/locations.hpp"

namespace baton::nginx {
namespace {

/// The URL of a `proxy_pass`, in its two parts.
struct Url {
  std::string host;  // With its port. It may also be an upstream's name, or "unix:PATH".
  Text path;

  bool is_unix() const { return host.starts_with("unix:"); }
};

Url read_url(Text text) {
  constexpr std::string_view scheme = "http://";
  if (text.empty()) throw Untranslatable("the URL is empty");
  if (text.front().kind != Piece::Kind::literal) refuse_variable(text.front());
  const std::string start = text.front().text;
  if (!start.starts_with(scheme)) throw Untranslatable("baton speaks only plain HTTP to a backend");
  Url url{start.substr(scheme.size())};
  const bool is_unix = url.is_unix();
  const std::size_t end = url.host.find(is_unix ? ':' : '/', is_unix ? 5 : 0);
  text.erase(text.begin());
  if (end != url.host.npos) {
    url.path = literal(url.host.substr(end + (is_unix ? 1 : 0)));
    url.host.resize(end);
  } else if (!text.empty() && text.front().kind != Piece::Kind::request_uri &&
             text.front().kind != Piece::Kind::path) {
    throw Untranslatable("only the config may name a backend, and never a request");
  }
  url.path.insert(url.path.end(), text.begin(), text.end());
  return url;
}

/// `host`, or the server of the upstream that has this name.
std::string address_of(const std::string& host, const Context& context) {
  const auto upstream = context.upstreams.find(lower_case(host));
  if (upstream == context.upstreams.end()) return host;
  Directives servers = children_named(*upstream->second, "server");
  std::erase_if(servers, [](const Directive* server) { return server->has_arg("down"); });
  if (servers.size() != 1) throw Untranslatable("baton forwards to one server, and is no balancer");
  return servers.front()->arg(0);
}

const Directive* location_of(const State& state) {
  const auto found = std::find_if(state.origins.rbegin(), state.origins.rend(),
                                  [](const Directive* each) { return each->name == "location"; });
  return found == state.origins.rend() ? nullptr : *found;
}

/// A path without variables takes the place of the part that the location matched.
Text with_rest_of_path(Text path, const State& state) {
  const Directive* location = location_of(state);
  if (location == nullptr) state.scope.handler->fail("it must be in a location");
  const LocationHead head(*location);
  if (head.is_regex() || head.modifier == "@") {
    state.scope.handler->fail("it cannot have a path in this kind of location");
  }
  if (path.front().text == head.text) return {};
  if (head.modifier == "=") return path;
  path.push_back(
      {Piece::Kind::capture, "1", state.compile('^' + regex_escaped(head.text) + "(.*)")});
  return path;
}

/// The path to ask for, with baton's placeholders. Empty for the request's own.
std::string target_of(Route& route, Text path, const State& state) {
  if (!contains(state.scope.handler->arg(0), '$') || path.empty()) {
    if (state.rewritten_by != nullptr) {
      path = state.variables.at("uri");
      path.insert(path.end(), state.added_query.begin(), state.added_query.end());
    } else if (!path.empty()) {
      path = with_rest_of_path(path, state);
    }
  }
  const std::string target = path.empty() ? "" : url_for(route, path, state);
  if (route.captures) route.match.require(route.captures);
  return target == "{path}" ? "" : target;
}

/// baton sets these itself, and passes a WebSocket on with no setting.
bool is_framing(const Directive& header) {
  return is_among(lower_case(header.arg(0)),
                  "connection content-length keep-alive te transfer-encoding upgrade");
}

std::string header_value(const std::string& source, State state) {
  state.variables.erase("scheme");
  std::string value;
  for (const Piece& piece : state.expand(source)) {
    const bool is_variable = piece.kind == Piece::Kind::unknown;
    if (piece.kind == Piece::Kind::host) {
      value += "{host}";
    } else if (piece.kind == Piece::Kind::header) {
      value += "{header." + piece.text + '}';
    } else if (is_variable && is_among(piece.text, "remote_addr proxy_add_x_forwarded_for")) {
      value += "{client}";
    } else if (is_variable && is_among(piece.text, "scheme remote_user")) {
      value += piece.text == "scheme" ? "{scheme}" : "{user}";
    } else if (const auto known = state.value_of({piece}); !known) {
      refuse_variable(piece);
    } else if (known->find_first_of("{}") != known->npos) {
      throw Untranslatable("it cannot have braces");
    } else {
      value += *known;
    }
  }
  return value;
}

bool is_default(const Header& header) {
  const std::string name = lower_case(header.name);
  if (is_among(name, "host x-forwarded-host")) return header.value == "{host}";
  return (name == "x-forwarded-for" && header.value == "{client}") ||
         (name == "x-forwarded-proto" && header.value == "{scheme}");
}

Headers request_headers(const Url& url, State state) {
  const std::string proxy_host = url.is_unix() ? "localhost" : url.host;
  state.variables["proxy_host"] = literal(proxy_host);
  Headers headers;
  for (const Directive* header : state.scope.all("proxy_set_header")) {
    const std::string& name = header->arg(0);
    if (is_framing(*header) || find_header(headers, name) != nullptr) continue;
    const bool is_kept = state.report().attempt(*header, [&] {
      const std::string value = header_value(header->arg(1), state);
      headers.push_back({name, accepted(config::as_proxy_header, value, name)});
    });
    // The backend trusts this header, so the client's own must not reach it.
    if (!is_kept && is_token(name) && !equals_ignoring_case(name, "host"))
      headers.push_back({name});
  }
  if (find_header(headers, "Host") == nullptr) {
    headers.push_back({"Host", accepted(config::as_proxy_header, proxy_host, "Host")});
    if (!state.scope.is("proxy_redirect", "off")) {
      state.report().differs(*state.scope.handler,
                             "baton does not rewrite Location, so if the backend redirects to its "
                             "own name, take Host out of `proxy_headers`");
    }
  }
  std::erase_if(headers, is_default);
  return headers;
}

void add_backend_limits(Backend& backend, const State& state) {
  if (const Directive* time = state.scope.find("proxy_read_timeout")) {
    state.report().attempt(*time, [&] {
      backend.timeout = fmt::format("{}s", std::max<std::uint64_t>(read_seconds(time->arg(0)), 1));
    });
  }
  if (const Directive* size = state.scope.find("client_max_body_size")) {
    const std::uint64_t bytes = required(*size, [&] { return read_size(size->arg(0)); });
    backend.max_body =
        size_text(bytes == 0 ? config::largest_body : std::min(bytes, config::largest_body));
  }
}

/// An `if` that only adds headers, or that answers a browser's preflight, keeps nothing back.
bool may_guard(const Directive& test) {
  const auto is_header = [](const Directive& child) { return child.name == "add_header"; };
  return condition_of(test) != Names{"$request_method", "=", "OPTIONS"} &&
         !std::ranges::all_of(test.children, is_header);
}

/// Files are only read, so a test of the method changes nothing for them. For a backend it does.
void check_methods(const State& state) {
  constexpr const char* why = "a route cannot depend on the method";
  for (const Directive* test : state.method_tests) {
    if (may_guard(*test)) throw Obstacle(*test, why);
    state.report().stop(*test, why);
  }
  for (const Directive* block : state.origins) {
    for (const Directive* limit : children_named(*block, "limit_except"))
      throw Obstacle(*limit, why);
  }
}

void check_other_directives(const State& state) {
  const Scope& scope = state.scope;
  for (const char* name : {"proxy_method", "proxy_set_body", "proxy_pass_request_body",
                           "proxy_pass_request_headers"}) {
    if (scope.find(name) != nullptr && !scope.is(name, "on")) {
      throw Obstacle(*scope.find(name), "baton passes the client's method, headers and body on");
    }
  }
  for (const char* name :
       {"proxy_bind", "proxy_cache", "proxy_cookie_domain", "proxy_cookie_flags",
        "proxy_cookie_path", "proxy_limit_rate", "proxy_redirect", "proxy_store"}) {
    if (scope.find(name) != nullptr && !scope.is(name, "off") && !scope.is(name, "default")) {
      state.report().stop(*scope.find(name), "baton forwards without it");
    }
  }
  if (scope.is("proxy_intercept_errors", "on") && scope.find("error_page") != nullptr) {
    state.report().stop(*scope.find("proxy_intercept_errors"),
                        "a backend's errors pass as they are");
  }
}

void hide_headers(Route& route, const State& state) {
  for (const Directive* hidden : state.scope.all("proxy_hide_header")) {
    state.report().attempt(*hidden, [&] {
      const std::string& name = hidden->arg(0);
      if (find_header(route.headers, name) != nullptr) {
        throw Untranslatable("baton adds a header only if the backend has not sent it");
      }
      route.headers.push_back({name, accepted(config::as_header, "", name)});
    });
  }
}

}  // namespace

bool forwards(const Scope& scope) {
  return scope.handler != nullptr && scope.handler->name == "proxy_pass";
}

Names forwarded_values(const Scope& scope) {
  if (!forwards(scope)) return {};
  Names values{scope.handler->arg(0)};
  for (const Directive* header : scope.all("proxy_set_header")) {
    if (!is_framing(*header)) values.push_back(header->arg(1));
  }
  return values;
}

void add_backend(Route& route, const State& state) {
  check_methods(state);
  check_other_directives(state);
  Backend& backend = route.backend.emplace();
  required(*state.scope.handler, [&] {
    const Url url = read_url(state.expand(state.scope.handler->arg(0)));
    const std::string address = address_of(url.host, *state.context);
    const std::string target = target_of(route, url.path, state);
    const bool is_unix = address.starts_with("unix:");
    backend.url =
        accepted(config::as_proxy, is_unix ? address + (target.empty() ? "" : ":") + target
                                           : "http://" + address + target);
    backend.headers = request_headers(url, state);
  });
  add_backend_limits(backend, state);
  hide_headers(route, state);
}

}  // namespace baton::nginx
