#include "config/routes.hpp"

#include <algorithm>
#include <array>

#include "config/http_values.hpp"
#include "config/placeholders.hpp"
#include "config/proxy.hpp"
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

/// The path of an htpasswd file, or a table of hashes by name.
SecretFile as_users(Node& node) {
  if (node.kind != Node::Kind::table) return as_secret_file(node);
  std::string lines;
  for (Node& user : node.children) {
    const std::string line = user.key + ":" + as_text(user);
    if (contains(user.key, ':') || std::any_of(line.begin(), line.end(), is_control)) {
      throw std::invalid_argument("a user's name cannot hold a colon or a line break");
    }
    lines += line + '\n';
  }
  return {fmt::format("users {:016x} in the config", StringHash()(lines)), node.where,
          SecretFile::Origin::config, lines};
}

std::optional<Auth> read_auth(Table& table) {
  Auth auth;
  if (table.is_off("auth")) return auth;
  if (!table.has("auth")) return std::nullopt;
  table.table("auth", R"(auth = { realm = "NAME", users = "FILE" })", [&](Table& inner) {
    auth.challenge = inner.get("realm", "Restricted", as_challenge);
    if (!inner.has("users")) inner.error("users", "auth needs users, the path of an htpasswd file");
    auth.users = inner.find("users", as_users);
  });
  return auth;
}

std::optional<Clients> read_clients(Table& table, std::string_view key) {
  Clients clients;
  const auto add = [&](Node& node) {
    if (trim(node.text) == "all") return clients.everyone = true;
    clients.ranges.push_back(as_cidr(node));
    return true;
  };
  return table.list(key, add) ? std::optional(clients) : std::nullopt;
}

bool defines(const Route& route, std::string_view name) {
  if (name == "path" || name == "host") return true;
  if (route.regex) return name != "rest" && route.regex->has_group(name);
  return std::all_of(route.paths.begin(), route.paths.end(), [&](const Glob& glob) {
    return name == "rest" ? glob.has_any_depth() : glob.has_name(name);
  });
}

void check_placeholders(Table& table, const std::string& key, std::string_view pattern,
                        const Route& route) try {
  for (const std::string_view name : placeholders_in(pattern)) {
    if (defines(route, name)) continue;
    table.error(key, name == "rest" ? key + ": {rest} is what ** matched, so each path needs a **"
                                    : fmt::format("{}: {{{}}} is not {{rest}}, {{path}}, {{host}}, "
                                                  "or a capture of the regex or of each path",
                                                  key, name));
  }
} catch (const std::invalid_argument& error) {
  table.error(key, key + ": " + error.what());
}

void read_root(Table& table, Route& route) {
  route.root = table.find("root", as_path);
  route.root_where = table.where("root");
  if (!route.root) return;
  const std::size_t host = route.root->find("{host}");
  if (host == std::string::npos) return;
  const std::size_t slash = route.root->rfind('/', host);
  route.tenant_folder = route.root->substr(slash);
  route.root->resize(std::max<std::size_t>(slash, 1));
  if ((route.tenant_folder + '/').find("/../") != std::string::npos) {
    table.error("root", "root: .. cannot follow {host}");
  }
}

std::optional<Rate> read_rate(Table& table) {
  std::optional<Rate> rate = table.find("rate", as_rate);
  const auto burst = table.find("burst", [](Node& node) { return as_integer(node, 1, 1'000'000); });
  if (burst && !table.has("rate")) table.error("burst", "burst needs a rate beside it");
  if (burst && rate) rate->burst = static_cast<std::uint64_t>(*burst);
  return rate;
}

std::optional<Answer> read_answer(Table& table, const Route& route) {
  const auto redirect = table.find("redirect", as_redirect);
  const auto status = table.find("status", as_status);
  const auto body = table.find("body", as_text);
  if (body && (!status || *status / 100 != 2 || *status == 204 || *status == 205)) {
    table.error("body",
                "body needs a status beside it that is a success with content, such as 200");
  }
  if (!redirect && (!status || table.has("redirect"))) return std::nullopt;
  Answer answer{.redirect = redirect.value_or(""),
                .body = body.value_or(""),
                .where = table.where("redirect")};
  answer.status = status.value_or(answer.redirect.empty() ? 0 : 308);
  constexpr std::array redirect_statuses{301, 302, 303, 307, 308};
  if (answer.redirect.empty()
          ? answer.status / 100 == 3 || answer.status == 206
          : std::count(redirect_statuses.begin(), redirect_statuses.end(), answer.status) == 0) {
    table.error("status",
                "status: 301, 302, 303, 307 and 308 go with a redirect, and no other status does; "
                "206 and other 3xx cannot be set");
  }
  check_placeholders(table, "redirect", answer.redirect, route);
  return answer;
}

void read_settings(Table& table, Route& route) {
  read_root(table, route);
  route.index = table.list("index", as_file_name);
  route.symlinks = table.find("symlinks", one_of<Symlinks>({"inside", "any"}));
  route.hidden = table.find("hidden", as_boolean);
  route.internal = table.find("internal", as_boolean);
  route.spa = table.find("spa", as_spa);
  route.clean_urls = table.find("clean_urls", as_boolean);
  route.listing = table.find("listing", as_boolean);
  route.compress = table.find("compress", as_boolean);
  route.encoded_slashes = table.find("encoded_slashes", as_boolean);
  route.default_type = table.find("default_type", as_default_type);
  route.access_log = table.find("access_log", as_log_target);
  route.variants = table.list("variants", as_variant);
  route.tries = table.list("try", as_try);
  if (route.tries) {
    for (const std::string& path : *route.tries) check_placeholders(table, "try", path, route);
  }
  route.error_pages = table.entries("error_pages", as_error_page);
  route.headers = table.entries("headers", as_header);
  for (Header& header : table.entries("guarded_headers", as_header)) {
    route.headers.emplace_back(std::move(header)).is_guarded = true;
  }
  route.auth = read_auth(table);
  route.allow = read_clients(table, "allow");
  route.deny = read_clients(table, "deny");
  route.answer = read_answer(table, route);
  route.rate = read_rate(table);
  route.bandwidth = table.find("bandwidth", as_bandwidth);
  route.forwarding = read_forwarding(table);
  if (route.forwards()) check_placeholders(table, "proxy", route.forwarding->proxy->target, route);
}

std::vector<Regex> read_filter(Table& table, std::string_view key, bool ignore_case, Route& route) {
  const auto as_regex = [&](Node& node) {
    route.label += fmt::format(" {} {}", key, as_text(node));
    return Regex(node.text, ignore_case);
  };
  return table.list(key, as_regex).value_or(std::vector<Regex>());
}

void read_conditions(Table& table, Route& route) {
  for (const bool is_negated : {false, true}) {
    table.entries(is_negated ? "except_header" : "header", [&](Node& entry) {
      route.label += fmt::format("{}{} {} matches {}", route.label.empty() ? "" : " ",
                                 is_negated ? "unless" : "if", entry.key, entry.text);
      route.conditions.push_back(as_condition(entry));
      return route.conditions.back().is_negated = is_negated;
    });
  }
}

void read_match(Table& table, Route& route) {
  const bool ignore_case = table.find("ignore_case", as_boolean).value_or(false);
  const auto as_glob = [&](Node& node) {
    route.label += (route.label.empty() ? "" : ", ") + as_text(node);
    return Glob(trim(node.text), ignore_case);
  };
  route.paths = table.list("path", as_glob).value_or(std::vector{Glob("/**")});
  route.regex = table.find("regex", [&](Node& node) {
    route.label = as_text(node);
    return Regex(node.text, ignore_case);
  });
  route.only = read_filter(table, "only", ignore_case, route);
  route.except = read_filter(table, "except", ignore_case, route);
  read_conditions(table, route);
  route.types = table.list("type", as_type_pattern).value_or(route.types);
  if (table.has("path") && table.has("regex")) {
    table.error("regex", "a route has a path or a regex, not both");
  }
  if (table.has("regex") && !route.regex) route.paths.clear();  // Its captures are not known.
  constexpr std::array matchers{"path", "regex", "header", "except_header", "type"};
  if (std::none_of(matchers.begin(), matchers.end(), [&](auto key) { return table.has(key); }) ||
      table.is_empty_list("path") || table.is_empty_list("type")) {
    table.error(
        "path",
        R"(a route needs a path, such as path = "/assets/**", or a type, a regex or a header)");
  }
}

/// The media type is known only once the file is chosen, and the other keys do the choosing.
void check_typed_route(Table& table, const Route& route) {
  for (const std::string& key : table.keys_taken()) {
    constexpr std::array allowed{"path",   "regex",         "only", "except",  "ignore_case",
                                 "header", "except_header", "type", "headers", "guarded_headers"};
    if (std::count(allowed.begin(), allowed.end(), key) > 0) continue;
    table.error(key, key + ": a route with a type can set only headers");
  }
  for (const Header& header : route.headers) {
    if (equals_ignoring_case(header.name, "content-type") ||
        equals_ignoring_case(header.name, "content-encoding")) {
      table.error("headers", "headers: a route with a type cannot set " + header.name);
    }
  }
}

void read_rewrite(Table& table, Route& route) {
  route.rewrite = table.find("rewrite", as_try).value_or("");
  check_placeholders(table, "rewrite", route.rewrite, route);
  // The reply is that of another path, so it would not name the header in Vary.
  if (!route.rewrite.empty() && !route.conditions.empty()) {
    table.error("rewrite", "rewrite: a route with a header condition cannot rewrite; use try");
  }
  if (!route.rewrite.empty() && route.answer && route.answer->status != 0 && table.has("status")) {
    table.error("status", "status: a route cannot have both a status and a rewrite");
  }
}

}  // namespace

Route read_site_settings(Table& table) {
  Route route{.where = table.where(), .paths = {Glob("/**")}};
  route.rule_files = table.find("rule_files", as_boolean).value_or(false);
  // The hosts that define those files also find about.html for /about, and send 404.html.
  if (route.rule_files) table.fill("clean_urls", boolean_node(true));
  table.fill("index", array_node({string_node("index.html")})).fill("symlinks", "inside");
  for (const char* key : {"hidden", "spa", "clean_urls", "listing"}) {
    table.fill(key, boolean_node(false));
  }
  table.fill("compress", boolean_node(true));
  read_settings(table, route);
  if (route.rule_files) route.error_pages.emplace(route.error_pages.begin(), 404, "/404.html");
  if (route.rule_files && !table.has("root")) table.error("rule_files", "rule_files needs a root");
  if (!table.has("root") && !table.has("redirect") && !table.has("status") && !table.has("proxy")) {
    table.error("root",
                R"(a [[site]] needs a root, such as root = "public", a redirect or a proxy)");
  }
  return route;
}

Route read_route(Table& table) {
  Route route{.where = table.where()};
  read_match(table, route);
  route.reset = table.find("reset", as_boolean).value_or(false);
  read_settings(table, route);
  read_rewrite(table, route);
  if (table.has("type")) check_typed_route(table, route);
  return route;
}

}  // namespace baton::config
