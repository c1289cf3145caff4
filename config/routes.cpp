#include "config/routes.hpp"

#include <algorithm>
#include <array>

#include "config/http_values.hpp"
#include "config/values.hpp"

#include "core/text.hpp"

namespace baton::config {
namespace {

std::string as_challenge(Node& node) {
  const std::string realm = as_text(node);
  if (std::any_of(realm.begin(), realm.end(), is_control) ||
      realm.find_first_of("\"\\") != realm.npos) {
    throw std::invalid_argument("a realm cannot hold quotes, backslashes or line breaks");
  }
  return fmt::format(R"(Basic realm="{}", charset="UTF-8")", realm);
}

std::optional<Auth> read_auth(Table& table) {
  const Node* node = table.take("auth");
  if (node == nullptr) return std::nullopt;
  Auth auth;
  if (is_false(*node)) return auth;
  table.table("auth", R"(auth = { realm = "NAME", users = "FILE" })", [&](Table& inner) {
    auth.challenge = inner.get("realm", "Restricted", as_challenge);
    if (!inner.has("users")) inner.error("users", "auth needs users, the path of an htpasswd file");
    auth.users = inner.find("users", as_secret_file);
  });
  return auth;
}

std::optional<Allow> read_allow(Table& table) {
  Allow allow;
  const auto add = [&](Node& node) {
    if (trim(node.text) == "all") return allow.everyone = true;
    allow.ranges.push_back(as_cidr(node));
    return true;
  };
  return table.list("allow", add) ? std::optional(allow) : std::nullopt;
}

std::optional<Answer> read_answer(Table& table, const std::vector<Glob>& paths) {
  const auto redirect = table.find("redirect", as_redirect);
  const auto status = table.find("status", as_status);
  if (!redirect && (!status || table.has("redirect"))) return std::nullopt;
  Answer answer{.redirect = redirect.value_or("")};
  answer.status = status.value_or(answer.redirect.empty() ? 0 : 308);
  constexpr std::array redirect_statuses{301, 302, 303, 307, 308};
  if (answer.redirect.empty()
          ? answer.status / 100 == 3 || answer.status == 206
          : std::count(redirect_statuses.begin(), redirect_statuses.end(), answer.status) == 0) {
    table.error("status",
                "status: 301, 302, 303, 307 and 308 go with a redirect, and no other status does; "
                "206 and other 3xx cannot be set");
  }
  if (answer.redirect.find("{rest}") != std::string::npos &&
      !std::all_of(paths.begin(), paths.end(), std::mem_fn(&Glob::has_any_depth))) {
    table.error("redirect", "redirect: {rest} is what ** matched, so each path needs a **");
  }
  return answer;
}

void read_settings(Table& table, Route& route) {
  route.root = table.find("root", as_path);
  route.root_where = table.where("root");
  route.index = table.list("index", as_file_name);
  route.symlinks = table.find("symlinks", one_of<Symlinks>({"inside", "any"}));
  route.hidden = table.find("hidden", as_boolean);
  route.spa = table.find("spa", as_spa);
  route.clean_urls = table.find("clean_urls", as_boolean);
  route.listing = table.find("listing", as_boolean);
  route.compress = table.find("compress", as_boolean);
  route.error_pages = table.entries("error_pages", as_error_page);
  route.headers = table.entries("headers", as_header);
  route.auth = read_auth(table);
  route.allow = read_allow(table);
  route.answer = read_answer(table, route.paths);
  route.rate = table.find("rate", as_rate);
  route.bandwidth = table.find("bandwidth", as_bandwidth);
}

/// The media type is known only once the file is chosen, and the other keys do the choosing.
void check_typed_route(Table& table, const Route& route) {
  for (const std::string& key : table.keys_taken()) {
    if (key == "path" || key == "type" || key == "headers") continue;
    table.error(key, key + ": a route with a type can set only headers");
  }
  for (const Header& header : route.headers) {
    if (equals_ignoring_case(header.name, "content-type") ||
        equals_ignoring_case(header.name, "content-encoding")) {
      table.error("headers", "headers: a route with a type cannot set " + header.name);
    }
  }
}

}  // namespace

Route read_site_settings(Table& table) {
  table.fill("index", array_node({string_node("index.html")})).fill("symlinks", "inside");
  for (const char* key : {"hidden", "spa", "clean_urls", "listing"}) {
    table.fill(key, boolean_node(false));
  }
  table.fill("compress", boolean_node(true));
  Route route{.paths = {Glob("/**")}};
  read_settings(table, route);
  if (!table.has("root") && !table.has("redirect") && !table.has("status")) {
    table.error("root", R"(a [[site]] needs a root, such as root = "public", or a redirect)");
  }
  return route;
}

Route read_route(Table& table) {
  Route route;
  const auto as_glob = [](Node& node) { return Glob(trim(as_text(node))); };
  route.paths = table.list("path", as_glob).value_or(std::vector{Glob("/**")});
  route.types = table.list("type", as_type_pattern).value_or(route.types);
  if ((!table.has("path") && !table.has("type")) || table.is_empty_list("path") ||
      table.is_empty_list("type")) {
    table.error("path", R"(a route needs a path, such as path = "/assets/**", or a type)");
  }
  read_settings(table, route);
  if (table.has("type")) check_typed_route(table, route);
  return route;
}

}  // namespace baton::config
