#include "server/nginx/templates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/http_values.hpp"
#include "core/text.hpp"
#include "server/http/target.hpp"
#include "server/nginx/values.hpp"

namespace baton::nginx {
namespace {

using Kind = Piece::Kind;

std::string url_escaped(std::string_view text) {
  std::string url;
  for (const char c : text) {
    contains("{} ", c) || !is_ascii(c) ? append_hex_byte(url, "%", c) : url.push_back(c);
  }
  return url;
}

/// The placeholder for a piece that is not a literal.
std::string placeholder(const Piece& piece, Template& result) {
  if (piece.kind == Kind::path || piece.kind == Kind::request_uri) return "{path}";
  if (piece.kind == Kind::host) return "{host}";
  if (piece.kind != Kind::capture) refuse_variable(piece);
  const std::string& regex = piece.pattern->text;
  // The group of such an expression is the path, or the path after its first slash.
  if (piece.pattern->is_total && !regex.starts_with("^/") && !regex.starts_with('/'))
    return "{path}";
  if (piece.pattern->is_total && result.text.ends_with('/') && !result.text.ends_with("//")) {
    result.text.pop_back();
    return "{path}";
  }
  if (result.captures && result.captures != piece.pattern) {
    throw Untranslatable("a route can use the groups of only one regex");
  }
  if (piece.text == "path" || piece.text == "host" || piece.text == "rest") {
    throw Untranslatable("baton has its own meaning for this name; rename the group");
  }
  result.captures = piece.pattern;
  return '{' + piece.text + '}';
}

/// baton lets no capture follow a host directly, since a client could then choose the host. So the
/// slash is moved out of the group.
Piece without_slash(const Piece& group, Template& url) {
  constexpr auto endings = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"(/.*)", "/(.*)"}, {"(/.+)", "/(.+)"}, {"(/.*)?", "(?:/(.*))?"}, {"(.*)", "/?(.*)"}});
  const Pattern& pattern = *group.pattern;
  const std::string_view text =
      std::string_view(pattern.text)
          .substr(0, pattern.text.size() - (pattern.text.ends_with('$') ? 1 : 0));
  const bool is_last =
      is_digit(group.text.front()) &&
      !pattern.regex.has_group(std::string(1, static_cast<char>(group.text.front() + 1)));
  for (const auto& [theirs, ours] : endings) {
    if (!is_last || pattern.is_total || pattern.lookahead || !text.ends_with(theirs)) continue;
    url.text += '/';
    url.replaced = group.pattern;
    const std::string regex =
        fmt::format("{}{}$", text.substr(0, text.size() - theirs.size()), ours);
    return {Kind::capture, group.text, Patterns().compile(regex, pattern.ignores_case)};
  }
  return group;
}

}  // namespace

Template as_url(const Text& text, const State& state) {
  Template url;
  for (const Piece& piece : text) {
    if (url.keeps_query && piece.kind != Kind::query) {
      throw Untranslatable("baton puts the request's query at the end of a redirect");
    }
    url.keeps_query = piece.kind == Kind::query || piece.kind == Kind::request_uri;
    if (piece.kind == Kind::literal) {
      url.text += url_escaped(piece.text);
    } else if (piece.kind == Kind::query) {
      if (url.text.ends_with('?') || url.text.ends_with('&')) url.text.pop_back();
    } else if (piece.kind == Kind::capture && state.match.is_exact) {
      url.text += http::encode_path(known_value({piece}, state).value_or(""));
    } else {
      const bool follows_host = piece.kind == Kind::capture && contains(url.text, ':') &&
                                std::count(url.text.begin(), url.text.end(), '/') == 2;
      const std::string name = placeholder(follows_host ? without_slash(piece, url) : piece, url);
      // Such a group brings its own slash, and baton drops the second at the start of a URL.
      if (url.text.empty() && piece.kind == Kind::capture && name != "{path}") url.text = "/";
      url.text += name;
    }
  }
  accepted(config::as_redirect, url.text);
  return url;
}

Template as_site_path(const Text& text, const State& state) {
  Template path;
  for (const Piece& piece : text) {
    if (piece.kind == Kind::query) break;
    const auto value = piece.kind == Kind::path || piece.kind == Kind::host
                           ? std::nullopt
                           : known_value({piece}, state);
    if (!value) {
      const std::string name = placeholder(piece, path);
      if (name == "{path}" && path.text.ends_with('/')) path.text.pop_back();
      path.text += (path.text.empty() && name != "{path}" ? "/" : "") + name;
      continue;
    }
    if (value->find_first_of("{}") != value->npos)
      throw Untranslatable("this path cannot have braces");
    path.text += value->substr(0, value->find('?'));
    if (contains(*value, '?')) break;
  }
  if (trim(path.text) != path.text)
    throw Untranslatable("this path cannot start or end with a space");
  std::string whole = accepted(config::as_try, path.text);
  if (whole.starts_with("{path}")) {
    whole.replace(0, 6, state.match.known_prefix() + (state.match.is_exact ? "" : "{}"));
  }
  path.shape = {whole.substr(0, whole.find('{')), whole.substr(whole.rfind('}') + 1),
                !contains(whole, '{')};
  path.shape.adds_extension = path.text.starts_with("{path}.");
  return path;
}

}  // namespace baton::nginx
