#include "server/nginx/writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "server/nginx/files.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/values.hpp"

// nginx takes the first location that matches, and baton the last route. So the route that takes
// all paths becomes the site's own keys, and the others follow in the opposite order. Each has only
// what differs from the site, and `reset` if an earlier route could otherwise show through.
namespace baton::nginx {
namespace {

using Kind = Route::Kind;
using Lines = std::map<std::string, std::string>;

constexpr std::size_t line_width = 100;
constexpr const char* no_list = "deny = []";

constexpr auto key_order = std::to_array<std::string_view>(
    {"rewrite", "status", "root", "index", "try", "spa", "clean_urls", "listing", "internal",
     "default_type", "compress", "auth", "allow", "deny", "rate", "bandwidth", "access_log"});

Lines defaults(const Context& context) {
  Route route;
  for (const char* key : {"status", "spa", "clean_urls", "listing", "internal", "auth"})
    route.set(key, "false");
  for (const char* key : {"try", "deny"}) route.set(key, "[]");
  for (const char* key : {"rate", "bandwidth"}) route.set(key, "\"off\"");
  route.set("index", "[\"index.html\"]");
  route.set("default_type", "\"application/octet-stream\"");
  route.set("compress", "true");
  route.set("allow", "\"all\"");
  route.set("access_log", toml_string(context.access_log));
  return route.lines;
}

Lines lines_of(Route route) {
  if (route.kind != Kind::files) return route.lines;
  route.set("root", toml_string(route.root.path));
  route.set("index", toml_list(route.index));
  route.set("try", toml_list(route.tries));
  route.set("spa", route.spa.empty() ? "false" : toml_string(route.spa));
  return route.lines;
}

Headers pages_of(const Route& route) {
  Headers pages;
  for (const auto& [status, page] : route.error_pages)
    pages.emplace_back(std::to_string(status), page);
  return pages;
}

/// Writes the keys that say which requests a route takes.
class Matcher {
 public:
  /// A regex mounts a root at the top, and a glob does so only for a path of one segment.
  Matcher(Match match, const Route& route, bool has_root) : match_(std::move(match)) {
    const std::string& mount = route.root.mount;
    const bool can_mount = !has_root || match_.prefix.rfind('/') == mount.size();
    if (match_.is_exact && is_plain_path(match_.prefix) && can_mount) {
      first_ = "path = " + toml_string(match_.prefix);
      return;
    }
    if (match_.is_exact || (match_.prefix != "/" && match_.prefix != mount && !is_implied(route))) {
      only_.push_back('^' + regex_escaped(match_.prefix) + (match_.is_exact ? "$" : ""));
    }
    if (!mount.empty()) {
      first_ = "path = " + toml_string(mount + "/**");
    } else if (route.captures || !match_.regexes.empty()) {
      lead_with(route.captures ? route.captures : match_.regexes.back(),
                has_root || route.captures);
    } else if (!only_.empty()) {
      first_ = "regex = " + regex_string(only_.back());
      only_.pop_back();
    }
    for (const PatternPointer& pattern : match_.regexes) add(*pattern, pattern == leader_);
    for (const PatternPointer& pattern : match_.exceptions)
      except_.push_back(pattern->standalone());
  }

  std::string text(bool has_type) const {
    const bool needs_path = !has_type && !match_.has_headers();
    std::string text = !first_.empty() ? first_ + '\n' : needs_path ? "path = \"/**\"\n" : "";
    for (const auto& [key, list] : {std::pair("only", &only_), std::pair("except", &except_)}) {
      if (!list->empty())
        text += fmt::format("{} = {}\n", key,
                            list->size() == 1 ? regex_string(list->front()) : toml_list(*list));
    }
    for (const auto& [key, tests] : {std::pair("header", &match_.headers),
                                     std::pair("except_header", &match_.header_exceptions)}) {
      if (!tests->empty())
        text += fmt::format("{} = {}\n", key, toml_table({tests->begin(), tests->end()}));
    }
    return text;
  }

 private:
  static std::string regex_string(const std::string& regex) {
    const std::string quoted = toml_string(regex);
    return quoted == '"' + regex + '"' && regex.find('\'') == regex.npos ? '\'' + regex + '\''
                                                                         : quoted;
  }

  bool is_implied(const Route& route) const {
    const auto implies = [&](const PatternPointer& pattern) {
      return pattern && pattern->prefix.starts_with(match_.prefix);
    };
    return implies(route.captures) ||
           std::any_of(match_.regexes.begin(), match_.regexes.end(), implies);
  }

  void lead_with(const PatternPointer& pattern, bool must_be_regex) {
    leader_ = pattern;
    const bool is_alone = only_.empty() && match_.regexes.size() <= 1 && match_.exceptions.empty();
    if (is_alone && !must_be_regex && is_plain_path(pattern->literal)) {
      first_ = "path = " + toml_string(pattern->literal);
    } else {
      first_ = "regex = " + regex_string(is_alone ? pattern->text : pattern->standalone());
    }
    has_case_key_ = is_alone && pattern->ignores_case;
    if (has_case_key_) first_ += "\nignore_case = true";
  }

  void add(const Pattern& pattern, bool is_leader) {
    if (!is_leader) only_.push_back(pattern.standalone());
    if (!pattern.lookahead) return;
    (pattern.is_lookahead_negative ? except_ : only_)
        .push_back(has_case_key_ ? pattern.lookahead->text : pattern.lookahead->standalone());
  }

  Match match_;
  std::string first_;
  PatternPointer leader_;
  bool has_case_key_ = false;
  std::vector<std::string> only_;
  std::vector<std::string> except_;
};

/// The keys of a site or a route.
struct Keys {
  Lines lines;
  Headers error_pages;
  Headers headers;
  Headers guarded_headers;

  std::set<std::string> names() const {
    std::set<std::string> names;
    for (const auto& [key, line] : lines) names.insert(key);
    for (const auto& [status, page] : error_pages) names.insert("page " + status);
    for (const auto& [name, value] : headers) names.insert("header " + name);
    for (const auto& [name, value] : guarded_headers) names.insert("guarded " + name);
    return names;
  }

  std::string text(std::string_view table) const {
    std::string text;
    for (const std::string_view key : key_order) {
      if (const auto line = lines.find(std::string(key)); line != lines.end())
        text += line->second + '\n';
    }
    if (!error_pages.empty()) text += "error_pages = " + toml_table(error_pages) + '\n';
    // A long table gets a head of its own, which must come after all plain keys.
    std::string tables;
    for (const auto& [key, fields] :
         {std::pair("headers", &headers), std::pair("guarded_headers", &guarded_headers)}) {
      const std::string line = fmt::format("{} = {}\n", key, toml_table(*fields));
      if (line.size() <= line_width) {
        text += fields->empty() ? "" : line;
        continue;
      }
      tables += fmt::format("\n[{}.{}]\n", table, key);
      for (const auto& [name, value] : *fields)
        tables += toml_key(name) + " = " + toml_string(value) + '\n';
    }
    return text + tables;
  }
};

class Writer {
 public:
  explicit Writer(Context& context) : context_(context), site_{defaults(context)} {}

  std::string write(const Routes& routes) {
    auto end = std::find_if(routes.begin(), routes.end(), [](const Route& route) {
      return route.kind != Kind::rewrite && route.match.covers({"/"});
    });
    const bool has_base = end != routes.end() && !end->captures;
    Route nothing{.kind = Kind::refusal};
    nothing.set("status", "404");
    const Route& base = has_base ? *end : nothing;
    if (!has_base && end != routes.end()) ++end;
    const bool shares_overlays = std::all_of(routes.begin(), end, [&](const Route& route) {
      return route.kind == Kind::rewrite || route.obstacle != nullptr || route.has_headers_of(base);
    });

    const bool has_files = std::any_of(
        routes.begin(), routes.end(), [](const Route& route) { return route.kind == Kind::files; });

    write_site(base);
    if (!shares_overlays) write_overlays(base);
    for (auto route = std::reverse_iterator(end); route != routes.rend(); ++route) {
      write_route(*route, !shares_overlays && !route->overlays.empty());
    }
    if (shares_overlays && has_files) write_overlays(base);
    return std::move(text_);
  }

 private:
  Keys changes_of(const Route& route) {
    Keys keys{lines_of(route)};
    if (route.kind == Kind::rewrite) return keys;
    std::erase_if(keys.lines, [&](const auto& line) {
      const auto usual = site_.lines.find(line.first);
      return usual != site_.lines.end() && usual->second == line.second &&
             (line.first != "root" || route.root.mount.empty());
    });
    if (route.obstacle != nullptr) return keys;
    context_.spend(site_.headers.size() * route.headers.size());
    keys.headers = changes_to(site_.headers, route.headers, route.kind == Kind::files);
    const auto is_for_caches = [](const auto& header) { return header.first == "Cache-Control"; };
    if (route.kind == Kind::refusal)
      std::erase_if(keys.headers, is_for_caches);  // Errors have none.
    if (route.kind != Kind::refusal)
      keys.guarded_headers = changes_to(site_.guarded_headers, route.guarded_headers, false);
    // Both tables are merged by name, so this would remove what `headers` has just set.
    std::erase_if(keys.guarded_headers, [&](const auto& header) {
      return find_header(route.headers, header.first) != nullptr;
    });
    if (route.kind != Kind::answer)
      keys.error_pages = changes_to(site_.error_pages, pages_of(route), false);
    return keys;
  }

  void write_comments(const Route& route) {
    // The server has a comment of its own.
    for (std::size_t i = 1; i < route.origins.size(); ++i) {
      if (route.origins[i] != route.obstacle) text_ += comment_on(*route.origins[i], context_);
    }
    if (route.obstacle == nullptr) return;
    text_ += comment_on(*route.obstacle, context_) + "# NOT TRANSLATED, so this refuses.\n";
  }

  void write_site(const Route& base) {
    const Keys keys = changes_of(base);
    write_comments(base);
    text_ += keys.text("site");
    for (const auto& [key, line] : keys.lines) site_.lines[key] = line;
    site_.headers = keys.headers;
    site_.guarded_headers = keys.guarded_headers;
    site_.error_pages = keys.error_pages;
  }

  void write_route(const Route& route, bool has_overlays) {
    Keys keys = changes_of(route);
    const std::set<std::string> names = keys.names();
    context_.spend(set_so_far_.size());
    // In baton `deny` lists add up, but in nginx a location's list stands alone.
    const bool has_list = keys.lines.contains("deny") && !route.has("deny", "[]");
    const bool shows_through =
        (has_list && set_so_far_.contains("deny")) ||
        !std::includes(names.begin(), names.end(), set_so_far_.begin(), set_so_far_.end());
    // A rewrite must leave the routes beneath it alone: its new path may match it too.
    const bool resets = shows_through && route.kind != Kind::rewrite;
    if (has_list && site_.lines.at("deny") != no_list) {
      const Keys list{{{"deny", std::exchange(keys.lines["deny"], no_list)}}};
      write_table(route, keys, resets);
      write_table(route, list, false);
    } else if (resets || !names.empty()) {
      write_table(route, keys, resets);
    }
    set_so_far_.insert(names.begin(), names.end());
    if (has_overlays) write_overlays(route);
    if (text_.size() > max_output_size) context_.spend(SIZE_MAX);
  }

  void write_table(const Route& route, const Keys& keys, bool resets) {
    const bool has_root = keys.lines.contains("root");
    text_ += '\n';
    write_comments(route);
    text_ += "[[site.route]]\n" + Matcher(route.match, route, has_root).text(false);
    text_ += (resets ? "reset = true\n" : "") + keys.text("site.route");
  }

  void write_overlays(const Route& route) {
    for (const Overlay& overlay : route.overlays) {
      Match match = route.match;
      if (overlay.names && !match.require(overlay.names)) continue;
      const Route plain{.root = route.root};
      text_ += '\n' + comment_on(*overlay.origin, context_) + "[[site.route]]\n";
      text_ += Matcher(match, plain, false).text(!overlay.types.empty());
      if (!overlay.types.empty()) text_ += "type = " + toml_list(overlay.types) + '\n';
      text_ += Keys{.headers = overlay.headers, .guarded_headers = overlay.guarded_headers}.text(
          "site.route");
      set_so_far_.insert("overlay");
    }
  }

  Context& context_;
  Keys site_;
  std::set<std::string> set_so_far_;
  std::string text_;
};

}  // namespace

std::string write_routes(const Routes& routes, Context& context) {
  return Writer(context).write(routes);
}

std::string comment_on(const Directive& directive, const Context& context) {
  const std::string folder = printable(context.folder) + '/';
  const std::string place = directive.place();
  return fmt::format("# {}: {}\n", place.substr(place.starts_with(folder) ? folder.size() : 0),
                     directive.text());
}

}  // namespace baton::nginx
