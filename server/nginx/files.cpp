#include "server/nginx/files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/http_values.hpp"
#include "config/values.hpp"
#include "core/text.hpp"
#include "server/nginx/locations.hpp"
#include "server/nginx/values.hpp"

namespace baton::nginx {
namespace {

constexpr std::string_view same_path = "{path}";
constexpr std::string_view as_folder = "{path}/";
constexpr std::string_view as_page = "{path}.html";

std::string folder_path(const Directive& directive, const Text& text, const State& state,
                        Report& report) {
  std::string path;
  for (const Piece& piece : text) {
    const auto value = piece.kind == Piece::Kind::host ? "{host}" : known_value({piece}, state);
    if (!value) refuse_variable(piece);
    const bool has_braces =
        piece.kind != Piece::Kind::host && value->find_first_of("{}") != value->npos;
    if (has_braces) throw Untranslatable("a root cannot have braces");
    path += *value;
  }
  if (!path.starts_with('/')) {
    report.differs(
        directive,
        fmt::format("The path is relative to where nginx is installed, which is taken to be {}.",
                    default_prefix));
  }
  path = accepted(config::as_text, config::absolute_path(default_prefix, path));
  if ((path + '/').find("/../", path.find('{')) != path.npos)
    throw Untranslatable(".. cannot follow $host");
  return path;
}

std::string mount_at(std::string path) {
  if (path.ends_with('/')) path.pop_back();
  if (!path.empty() && !is_plain_path(path))
    throw Untranslatable("baton cannot mount a folder at this path");
  return path;
}

/// `location ~ ^/a/(.+)$ { alias /b/$1; }` is a prefix location in other words.
Root alias_in_regex(const Directive& alias, Text text, const State& state, Context& context) {
  const Piece group = text.empty() ? Piece{} : text.back();
  if (group.kind == Piece::Kind::capture && !group.pattern->ignores_case) {
    const std::string_view regex = group.pattern->text;
    const std::size_t open = regex.find('(');
    const std::string& prefix = group.pattern->prefix;
    const bool takes_the_rest =
        open != regex.npos && (regex.substr(group_end(regex, open) + 1) == "$" ||
                               regex.substr(open) == "(.*)" || regex.substr(open) == "(.+)");
    const bool is_first = group.text == "1" ? regex.find("(?:") != open
                                            : regex.find("(?P<" + group.text + '>') == open;
    text.pop_back();
    if (takes_the_rest && is_first && prefix.ends_with('/') &&
        regex.substr(0, open) == '^' + regex_escaped(prefix) && !text.empty() &&
        text.back().text.ends_with('/')) {
      return {folder_path(alias, text, state, context.report), mount_at(prefix)};
    }
  }
  throw Untranslatable(
      "in a regex location, baton can only mount a folder, as for ^/a/(.*)$ and /b/$1");
}

Root alias_of(const Directive& alias, const State& state, Context& context) {
  const LocationHead head(*state.scope.alias_location);
  const Text text = expand(alias.arg(0), state, context);
  if (head.is_regex()) return alias_in_regex(alias, text, state, context);
  std::string path = folder_path(alias, text, state, context.report);
  const bool ends_in_slash = !text.empty() && text.back().text.ends_with('/');
  if (head.text.ends_with('/')) {
    if (ends_in_slash) return {path, mount_at(head.text)};
    throw Untranslatable(
        "the location ends in a slash and the alias does not, so it names no folder");
  }
  const std::size_t slash = head.text.rfind('/');
  const std::string name = head.text.substr(std::min(slash, head.text.size()));
  const bool is_file = !ends_in_slash && (head.modifier == "=" || name.find('.', 2) != name.npos);
  if (!is_file) return {path, mount_at(head.text)};
  if (!path.ends_with(name) || name.empty())
    throw Untranslatable("baton cannot serve one file under another name");
  path.resize(std::max<std::size_t>(path.size() - name.size(), 1));
  return {path, mount_at(head.text.substr(0, slash))};
}

void take_captures(Route& route, const Template& path) {
  if (!path.captures) return;
  if ((route.captures && route.captures != path.captures) || !route.root.mount.empty()) {
    throw Untranslatable(
        "a route can use the groups of only one regex, and not together with an alias");
  }
  route.captures = path.captures;
}

void add_error_page(Route& route, const Directive& page, const State& state, Context& context) {
  const std::string& target = page.args.back();
  const auto change = std::find_if(page.args.begin(), page.args.end() - 1,
                                   [](auto& word) { return word.starts_with('='); });
  const bool changes_status = change != page.args.end() - 1;
  if (page.arg(0) == "497" && change - page.args.begin() == 1) {
    return context.report.differs(page, "baton answers plain HTTP on an HTTPS port with 400.");
  }
  if (page.arg(0) == "405" && change - page.args.begin() == 1 && changes_status) {
    return context.report.differs(page, "baton answers 405 to methods such as POST.");
  }
  if (!target.starts_with('/')) throw Untranslatable("an error page must be a file in the site");
  const Template path = as_site_path(expand(target, state, context), state);
  if (!path.shape.is_constant || path.text.ends_with('/'))
    throw Untranslatable("an error page must be one file");
  if (changes_status && (change->starts_with("=4") || change->starts_with("=5"))) {
    context.report.differs(page, "baton sends this page with the error's own status.");
  } else if (changes_status) {
    if ((*change != "=" && *change != "=200") || !page.has_arg("404") ||
        !path.text.ends_with(".html")) {
      throw Untranslatable("an error page cannot change the status");
    }
    if (route.kind != Route::Kind::files || !route.spa.empty()) return;
    route.spa = path.text;
    route.lookups.push_back({Lookup::Kind::fallback, &page, path.shape});
    return context.report.differs(page,
                                  "This becomes `spa`: only a request for a page gets this file, "
                                  "and only in place of a 404.");
  }
  for (auto word = page.args.begin(); word != change; ++word) {
    const std::uint64_t status = parse_number(*word).value_or(0);
    if (status < 400 || status > 599) throw Untranslatable("baton has error pages for 400 to 599");
    route.error_pages.try_emplace(static_cast<int>(status), path.text);
  }
  route.lookups.push_back({Lookup::Kind::error_page, &page, path.shape});
}

/// A fallback does not count, since nginx picks a location again for it.
bool looks_for_folder(const Route& route) {
  const auto is_folder = [](const Lookup& lookup) {
    const Shape& shape = lookup.shape;
    return lookup.kind == Lookup::Kind::in_place &&
           (shape.is_constant ? shape.prefix : shape.suffix).ends_with('/');
  };
  return std::count(route.tries.begin(), route.tries.end(), as_folder) > 0 ||
         std::any_of(route.lookups.begin(), route.lookups.end(), is_folder);
}

}  // namespace

bool is_plain_path(const std::string& path) {
  const std::string closed = path + '/';
  return path.starts_with('/') && !path.ends_with(' ') &&
         path.find_first_of("*?[]{}\\%\t\r\n") == path.npos && path.find("//") == path.npos &&
         closed.find("/./") == closed.npos && closed.find("/../") == closed.npos;
}

Root root_of(const Directive* directive, const State& state, Context& context) {
  if (directive == nullptr) return {std::string(default_prefix) + "/html"};
  if (directive->name == "alias") return alias_of(*directive, state, context);
  return {
      folder_path(*directive, expand(directive->arg(0), state, context), state, context.report)};
}

void add_index(Route& route, const State& state, Context& context) {
  if (state.scope.all("index").empty()) route.index = {"index.html"};
  for (const Directive* index : state.scope.all("index")) {
    for (const std::string& name : index->args) {
      context.spend(10);
      context.report.attempt(*index, [&] {
        route.index.push_back(
            accepted(config::as_file_name, expand_constant(name, state, context)));
      });
    }
  }
  route.set("listing", state.scope.is("autoindex", "on") ? "true" : "false");
}

void add_error_pages(Route& route, const State& state, Context& context) {
  for (const Directive* page : state.scope.all("error_page")) {
    context.spend(20 + page->args.size());
    if (page->args.size() < 2) page->fail("an argument is missing");
    context.report.attempt(*page, [&] { add_error_page(route, *page, state, context); });
  }
}

void add_tries(Route& route, const std::vector<std::string>& names, const Directive& origin,
               const State& state, Context& context) {
  for (const std::string& name : names) {
    context.spend(20);
    Text text = expand(name, state, context);
    // Under an alias, nginx appends a name to the alias, unless it is made from the path.
    if (!route.root.mount.empty() && (text.empty() || text.front().kind != Piece::Kind::path)) {
      if (contains(name, '$'))
        throw Untranslatable("under an alias, a name must be $uri or have no variable");
      text = literal(route.root.mount + (name.starts_with('/') ? "" : "/") + name);
    }
    const Template path = as_site_path(text, state);
    take_captures(route, path);
    route.tries.push_back(path.text);
    if (path.text != same_path && path.text != as_folder) {
      route.lookups.push_back({Lookup::Kind::in_place, &origin, path.shape});
    }
  }
}

void add_fallback(Route& route, const Template& path, const Directive& origin, Lookup::Kind kind) {
  if (path.text == same_path) return;
  take_captures(route, path);
  route.tries.push_back(path.text);
  route.lookups.push_back({kind, &origin, path.shape});
}

void remove_lookup(Route& route, const Lookup& lookup, Report& report) {
  std::erase(route.lookups, lookup);
  if (lookup.kind == Lookup::Kind::error_page) {
    std::erase_if(route.error_pages,
                  [&](const auto& page) { return page.second == lookup.shape.prefix; });
  } else if (!route.spa.empty() && route.spa == lookup.shape.prefix) {
    route.spa.clear();
  } else if (route.tries.size() > 1) {
    route.tries.pop_back();
    simplify_tries(route, report);
  } else {
    route.refuse(*lookup.origin);
  }
}

void simplify_tries(Route& route, Report& report) {
  const Directive& origin = *route.tries_origin;
  std::vector<std::string>& tries = route.tries;
  if (tries.empty()) return;
  if (tries.size() > 1 && tries.front() == same_path && !contains(tries.back(), '{') &&
      tries.back().ends_with(".html")) {
    route.spa = tries.back();
    tries.pop_back();
    report.differs(origin,
                   "This becomes `spa`: a request for a page gets the fallback, also for a folder "
                   "with no index. A missing script or image gets 404.");
  }
  const auto is = [&](std::initializer_list<std::string_view> list) {
    return std::equal(tries.begin(), tries.end(), list.begin(), list.end());
  };
  if (is({same_path, as_folder, as_page})) {
    report.differs(origin,
                   "If there is both a folder and a page of one name, baton sends the page.");
  }
  if (is({same_path, as_page, as_folder}) || is({same_path, as_folder, as_page})) {
    route.set("clean_urls", "true");
    tries.clear();
  } else if (is({same_path, as_folder})) {
    tries.clear();
  } else if (!looks_for_folder(route) && route.sends_own_file() && origin.name != "rewrite" &&
             route.match.may_match_folder()) {
    route.index.clear();  // Without $uri/, nginx never looks for one.
  }
}

}  // namespace baton::nginx
