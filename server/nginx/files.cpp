#include "server/nginx/files.hpp"

#include <algorithm>

#include "config/http_values.hpp"
#include "config/values.hpp"
#include "core/text.hpp"
#include "server/http/target.hpp"
#include "server/nginx/headers.hpp"
#include "server/nginx/locations.hpp"

namespace baton::nginx {
namespace {

using Kind = Piece::Kind;

std::string disk_path(const Directive& directive, const Text& text, const State& state) {
  std::string path;
  for (const Piece& piece : text) {
    const auto value = piece.kind == Kind::host ? "{host}" : state.value_of({piece});
    if (!value) {
      throw Untranslatable("the only variable in a root is {host}, as in root = \"/srv/{host}\"");
    }
    if (piece.kind != Kind::host && value->find_first_of("{}") != value->npos) {
      throw Untranslatable("a root cannot have braces");
    }
    path += *value;
  }
  if (!path.starts_with('/')) {
    state.report().differs(directive, std::string("it is taken to be in ") + default_prefix);
  }
  path = accepted(config::as_text, config::absolute_path(default_prefix, path));
  if ((path + '/').find("/../", path.find('{')) != path.npos) {
    throw Untranslatable(".. cannot follow $host");
  }
  return path;
}

std::string mount_at(std::string path) {
  if (path.ends_with('/')) path.pop_back();
  if (!path.empty() && !is_plain_path(path)) {
    throw Untranslatable("baton cannot mount a folder at this path");
  }
  return path;
}

/// `location ~ ^/a/(.+)$ { alias /b/$1; }` is a prefix location in other words.
Root alias_in_regex(const Directive& alias, Text text, const State& state) {
  if (text.size() > 1 && text.back().kind == Kind::capture) {
    const Piece group = text.back();
    text.pop_back();
    const std::string& prefix = group.pattern->prefix;
    const std::string start = '^' + regex_escaped(prefix);
    const std::string& regex = group.pattern->text;
    const std::string rest = regex.starts_with(start) ? regex.substr(start.size()) : "";
    const bool is_first = group.text == "1" ? rest.starts_with('(') && !rest.starts_with("(?:")
                                            : rest.starts_with("(?P<" + group.text + '>');
    if (is_first && prefix.ends_with('/') && text.back().text.ends_with('/') &&
        (rest == "(.*)" || rest == "(.+)" || rest.substr(first_atom(rest).size()) == "$")) {
      return {disk_path(alias, text, state), mount_at(prefix)};
    }
  }
  throw Untranslatable("in a regex location, baton can only mount a folder, as for ^/a/(.*)$");
}

void add_alias(Route& route, const Directive& alias, const State& state) {
  const LocationHead head(*state.scope.alias_location);
  const Text text = state.expand(alias.arg(0));
  if (head.is_regex()) {
    route.root = alias_in_regex(alias, text, state);
    return;
  }
  const std::string path = disk_path(alias, text, state);
  const bool ends_in_slash = !text.empty() && text.back().text.ends_with('/');
  if (head.text.ends_with('/') && !ends_in_slash) {
    throw Untranslatable("the location ends in a slash and the alias does not");
  }
  const std::string name = path.substr(path.rfind('/'));
  const bool names_file = head.modifier == "=" || has_usual_extension(name) ||
                          head.text.find('.', head.text.rfind('/') + 2) != head.text.npos;
  route.root = {path, mount_at(head.text)};
  if (ends_in_slash || !names_file) return;
  // A root must be a folder, so a file under another name is an entry of `try` in its folder.
  route.root.path.resize(std::max<std::size_t>(path.size() - name.size(), 1));
  if (head.text.ends_with(name)) {
    route.root.mount.resize(head.text.size() - name.size());
  } else if (is_plain_path(name)) {
    route.tries = {{accepted(config::as_try, head.text + name), &alias}};
  } else {
    throw Untranslatable("baton cannot serve this file under another name");
  }
}

/// Appends the placeholder for a piece that depends on the request.
void add_placeholder(std::string& text, const Piece& piece, Route& route) {
  if (piece.kind == Kind::host) {
    text += "{host}";
    return;
  }
  const bool is_group = piece.kind == Kind::capture;
  if (!is_group && piece.kind != Kind::path && piece.kind != Kind::request_uri) {
    refuse_variable(piece);
  }
  // The group of an expression that takes all is the path, or the path after its first slash.
  const bool follows_slash = text.ends_with('/') && !text.ends_with("//");
  if (!is_group || (piece.pattern->is_total &&
                    (follows_slash || piece.pattern->regex.capture("/a", piece.text) == "/a"))) {
    if (follows_slash) text.pop_back();
    text += "{path}";
    return;
  }
  if (route.captures && route.captures != piece.pattern) {
    throw Untranslatable("a route can use the groups of only one regex");
  }
  if (!route.root.mount.empty()) throw Untranslatable("a group cannot be used with an alias");
  if (piece.text == "path" || piece.text == "host" || piece.text == "rest") {
    throw Untranslatable("baton has its own meaning for this name; rename the group");
  }
  route.captures = piece.pattern;
  // A client must not choose the host, so a slash comes first. baton does not double it.
  const std::size_t scheme_end = text.find("://");
  if (text.empty() || (scheme_end != text.npos && text.rfind('/') == scheme_end + 2)) text += '/';
  text += '{' + piece.text + '}';
}

void add_error_page(Route& route, const Directive& page, const State& state) {
  const auto last = page.args.end() - 1;
  const auto change =
      std::find_if(page.args.begin(), last, [](auto& word) { return word.starts_with('='); });
  if (change - page.args.begin() == 1 &&
      (page.arg(0) == "497" || (page.arg(0) == "405" && change != last))) {
    return state.report().differs(page, "baton sends its built-in page for this error");
  }
  Route unused;
  const Target path =
      last->starts_with('/') ? path_for(unused, state.expand(*last), page, state) : Target{"/"};
  if (contains(path.text, '{') || path.text.ends_with('/')) {
    throw Untranslatable("an error page must be one file in the site");
  }
  if (change == last || change->starts_with("=4") || change->starts_with("=5")) {
    if (change != last) state.report().differs(page, "baton keeps the error's own status");
    for (auto word = page.args.begin(); word != change; ++word) {
      const std::uint64_t status = parse_number(*word).value_or(0);
      if (status < 400 || status > 599) throw Untranslatable("baton has pages for 400 to 599");
      route.error_pages.try_emplace(static_cast<int>(status), path);
    }
  } else if ((*change != "=" && *change != "=200") || !page.has_arg("404")) {
    throw Untranslatable("an error page cannot change the status");
  } else if (route.outcome == Outcome::files && !route.next) {
    if (route.tries.empty()) route.tries = {{"{path}", &page}, {"{path}/", &page}};
    route.next = path;
    state.report().differs(page, "baton sends this file only in place of one that is missing");
  }
}

}  // namespace

bool is_plain_path(const std::string& path) {
  const std::string closed = path + '/';
  return path.starts_with('/') && !path.ends_with(' ') &&
         path.find_first_of("*?[]{}\\%\t\r\n") == path.npos && path.find("//") == path.npos &&
         closed.find("/./") == closed.npos && closed.find("/../") == closed.npos;
}

void add_root(Route& route, const State& state) {
  const Directive* root = state.scope.find("root");
  if (root == nullptr) {
    route.root = {std::string(default_prefix) + "/html"};
  } else if (root->name == "alias") {
    required(*root, [&] { add_alias(route, *root, state); });
  } else {
    route.root.path =
        required(*root, [&] { return disk_path(*root, state.expand(root->arg(0)), state); });
  }
}

void add_index(Route& route, const State& state) {
  if (state.scope.find("index") != nullptr) route.index.clear();
  for (const Directive* index : state.scope.all("index")) {
    for (const std::string& name : index->args) {
      state.report().attempt(*index, [&] {
        const std::string file = accepted(config::as_file_name, state.constant(name));
        if (!is_plain_path('/' + file)) throw Untranslatable("an index must have a plain name");
        route.index.push_back(file);
      });
    }
  }
  route.has_listing = (state.scope.is("autoindex", "on") || state.scope.is("fancyindex", "on")) &&
                      (route.tries.empty() || route.tries_path("{path}/"));
}

void add_error_pages(Route& route, const State& state) {
  for (const Directive* page : state.scope.all("error_page")) {
    if (page->args.size() < 2) page->fail("an argument is missing");
    state.report().attempt(*page, [&] { add_error_page(route, *page, state); });
  }
}

std::string url_for(Route& route, const Text& text, const State& state) {
  std::string url;
  bool has_query = false;
  for (const Piece& piece : text) {
    if (has_query && piece.kind != Kind::query) {
      throw Untranslatable("baton puts the request's query at the end of a redirect");
    }
    has_query = piece.kind == Kind::query || piece.kind == Kind::request_uri;
    if (piece.kind == Kind::literal) {
      for (const char c : piece.text) {
        contains("{} ", c) || !is_ascii(c) ? append_hex_byte(url, "%", c) : url.push_back(c);
      }
    } else if (piece.kind == Kind::query) {
      if (url.ends_with('?') || url.ends_with('&')) url.pop_back();
    } else if (piece.kind == Kind::capture && state.match.is_exact) {
      url += http::encode_path(state.value_of({piece}).value_or(""));
    } else {
      add_placeholder(url, piece, route);
    }
  }
  return accepted(config::as_redirect, url);
}

Target path_for(Route& route, const Text& text, const Directive& origin, const State& state) {
  std::string path;
  for (const Piece& piece : text) {
    if (piece.kind == Kind::query) break;
    const auto value = state.value_of({piece});
    if (!value || piece.kind == Kind::path || piece.kind == Kind::host) {
      add_placeholder(path, piece, route);
      continue;
    }
    if (value->find_first_of("{}") != value->npos) throw Untranslatable("it cannot have braces");
    path += value->substr(0, value->find('?'));
    if (contains(*value, '?')) break;
  }
  if (trim(path) != path) throw Untranslatable("this path cannot start or end with a space");
  return {accepted(config::as_try, path), &origin};
}

void add_try(Route& route, const std::string& name, const Directive& origin, const State& state) {
  Text text = state.expand(name);
  // Under an alias, nginx appends a name to the alias, unless it is made from the path.
  if (!route.root.mount.empty() && (text.empty() || text.front().kind != Kind::path)) {
    if (contains(name, '$')) {
      throw Untranslatable("under an alias, a name must be $uri or have no variable");
    }
    text = literal(route.root.mount + (name.starts_with('/') ? "" : "/") + name);
  }
  route.tries.push_back(path_for(route, text, origin, state));
}

}  // namespace baton::nginx
