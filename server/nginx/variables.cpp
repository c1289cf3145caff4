#include "server/nginx/variables.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace baton::nginx {
namespace {

using Kind = Piece::Kind;

constexpr std::size_t max_value_size = 16 * 1024;
constexpr std::size_t max_pieces = 64;
constexpr int max_map_depth = 8;

void append(Text& text, const Text& more) {
  for (const Piece& piece : more) {
    if (piece.kind != Kind::literal || text.empty() || text.back().kind != Kind::literal) {
      text.push_back(piece);
    } else {
      text.back().text += piece.text;
    }
    if (text.size() > max_pieces || text.back().text.size() > max_value_size) {
      throw Untranslatable("this value grows too long");
    }
  }
}

/// "user_agent" gives "User-Agent".
std::string header_name(std::string name) {
  std::replace(name.begin(), name.end(), '_', '-');
  for (std::size_t i = 0; i < name.size(); ++i) {
    if ((i == 0 || name[i - 1] == '-') && name[i] >= 'a')
      name[i] = static_cast<char>(name[i] - 'a' + 'A');
  }
  return name;
}

Piece built_in(const std::string& name) {
  if (name == "uri" || name == "document_uri") return {Kind::path, name};
  if (name == "request_uri") return {Kind::request_uri, name};
  if (name == "args" || name == "query_string" || name == "is_args") return {Kind::query, name};
  if (name == "host" || name == "http_host") return {Kind::host, name};
  if (name.starts_with("http_") && is_token(name.substr(5)))
    return {Kind::header, header_name(name.substr(5))};
  return {Kind::unknown, name};
}

Text look_up(int depth, const std::string& name, const State& state) {
  if (const auto bound = state.variables.find(name); bound != state.variables.end())
    return bound->second;
  const auto found = state.context->maps.find(name);
  if (found == state.context->maps.end()) return {built_in(name)};
  const Map& map = found->second;
  if (depth > max_map_depth || !map.is_complete) return {{Kind::unknown, name}};
  const auto subject = state.value_of(state.expand(map.source, depth + 1));
  if (!subject) return {{Kind::map, name}};
  if (depth > 0) state.context->count_case();
  for (const Map::Entry& entry : map.entries) {
    if (!entry.key.empty() && !equals_ignoring_case(entry.key, *subject)) continue;
    const PatternPointer pattern = state.compile(entry.regex, entry.ignores_case);
    if (!pattern->matches(*subject)) continue;
    State inner = state;
    inner.bind_captures(pattern, &*subject);
    return inner.expand(entry.value, depth + 1);
  }
  return state.expand(map.fallback, depth + 1);
}

std::optional<std::string> value_of_piece(const Piece& piece, const State& state) {
  if (piece.kind == Kind::literal) return piece.text;
  if (piece.kind == Kind::host && !state.host.empty()) return state.host;
  if (piece.kind == Kind::path && state.match.is_exact) return state.match.prefix;
  if (piece.kind != Kind::capture || !state.match.is_exact) return std::nullopt;
  return std::string(piece.pattern->regex.capture(state.match.prefix, piece.text));
}

std::vector<std::string> group_names(const Pattern& pattern) {
  std::vector<std::string> names;
  for (char digit = '1'; digit <= '9'; ++digit) names.emplace_back(1, digit);
  const std::string& text = pattern.text;
  for (std::size_t at = 0; (at = text.find("(?P<", at)) != text.npos;) {
    at += 4;
    names.push_back(text.substr(at, text.find('>', at) - at));
  }
  return names;
}

bool assume_of_path(const Test& test, Match& match) {
  return test.is_negated ? match.exclude(test.pattern) : match.require(test.pattern);
}

bool assume_of_request_uri(const Test& test, Match& match) {
  if (!test.leaves_query_out && needs_query(*test.pattern)) {
    throw Untranslatable("baton matches the normalised path, without the query");
  }
  match.is_by_request_uri = true;
  return assume_of_path(test, match);
}

void assume_of_header(const Piece& piece, const Test& test, Match& match) {
  if (test.pattern->lookahead) throw Untranslatable("RE2 has no lookaround");
  const std::string regex = test.pattern->standalone();
  const std::string name = piece.kind == Kind::host ? "Host" : piece.text;
  test.is_negated ? match.exclude_header(name, regex) : match.require_header(name, regex);
}

/// Narrows `state` to where the test holds. False if it never does.
bool assume(const Text& subject, const Test& test, State& state) {
  const bool binds = !test.is_negated && !test.equal;
  if (const auto value = state.value_of(subject)) {
    if (binds) state.bind_captures(test.pattern, &*value);
    return test.pattern->matches(*value) != test.is_negated;
  }
  const auto is_open = [](const Piece& each) { return each.kind != Kind::literal; };
  const Piece& piece = *std::ranges::find_if(subject, is_open);
  if (subject.size() > 1) refuse_variable(piece);
  if (piece.kind == Kind::path || piece.kind == Kind::request_uri) {
    if (binds) state.bind_captures(test.pattern);
    return piece.kind == Kind::path ? assume_of_path(test, state.match)
                                    : assume_of_request_uri(test, state.match);
  }
  if (piece.kind != Kind::header && piece.kind != Kind::host) refuse_variable(piece);
  if (piece.kind == Kind::host && test.equal && std::ranges::count(*state.names, *test.equal) > 0)
    return test.is_negated;
  assume_of_header(piece, test, state.match);
  if (binds) state.forget_captures();
  if (test.equal && !test.is_negated && piece.kind == Kind::header) {
    std::string name = "http_" + lower_case(piece.text);
    std::replace(name.begin(), name.end(), '-', '_');
    state.variables[name] = literal(*test.equal);
  }
  return true;
}

/// `choose` gets each case of the map in turn. If it returns false, later cases exclude that one.
template <class Choose>
void visit_map(const std::string& variable, State rest, const Choose& choose) {
  Context& context = *rest.context;
  const Map& map = context.maps.at(variable);
  const Text subject = rest.expand(map.source);
  for (const Map::Entry& entry : map.entries) {
    context.count_case();
    if (map.source == "$request_uri" && contains(entry.key, '?')) {
      context.report.stop(*entry.line, "a route cannot depend on the query");
      continue;
    }
    Test test{context.patterns.compile(entry.regex, entry.ignores_case)};
    if (!entry.key.empty()) test.equal = entry.key;
    State one = rest;
    if (!assume(subject, test, one)) continue;
    one.variables[variable] = one.expand(entry.value);
    test.is_negated = true;
    if (!choose(std::move(one)) && !assume(subject, test, rest)) return;
  }
  rest.variables[variable] = rest.expand(map.fallback);
  choose(std::move(rest));
}

Map::Entry read_entry(const Directive& line) {
  const std::string& value = line.arg(0);
  std::string_view key = line.name;
  if (key.starts_with("~*")) return {std::string(key.substr(2)), true, value};
  if (key.starts_with('~')) return {std::string(key.substr(1)), false, value};
  if (key.starts_with('\\')) key.remove_prefix(1);
  return {'^' + regex_escaped(key) + '$', true, value, std::string(key), &line};
}

/// Lists of bad bots have hundreds of entries with one value, and need not be as many routes.
bool join(Map::Entry& entry, const Map::Entry& next) {
  const bool is_simple = (entry.regex + next.regex).find("(?") == std::string::npos;
  if (!is_simple || entry.value != next.value || contains(next.value, '$') ||
      entry.ignores_case != next.ignores_case || entry.regex.size() > 2000) {
    return false;
  }
  entry.regex += '|' + next.regex;
  return true;
}

bool matches_empty_text(const Map::Entry& entry) try {
  return Patterns().compile(entry.regex)->matches("");
} catch (const Untranslatable&) {
  return false;  // It is reported where the map is used.
}

Map read_map(const Directive& block) {
  Map map{.source = block.arg(0)};
  const bool has_hostnames = !children_named(block, "hostnames").empty();
  std::vector<Map::Entry> regexes;
  for (const Directive& line : block.children) {
    if (line.args.empty()) continue;
    const bool is_wildcard = line.name.starts_with('.') || line.name.starts_with('*') ||
                             (line.name.ends_with(".*") && !line.name.starts_with('~'));
    if (line.name == "include" || (has_hostnames && is_wildcard)) map.is_complete = false;
    if (line.name == "default") {
      map.fallback = line.arg(0);
    } else if (!line.name.starts_with('~')) {
      map.entries.push_back(read_entry(line));
    } else if (regexes.empty() || !join(regexes.back(), read_entry(line))) {
      regexes.push_back(read_entry(line));
    }
  }
  // nginx tries no regex on an empty value, such as that of a header which was not sent.
  if (map.source.starts_with("$http_") && std::ranges::any_of(regexes, matches_empty_text))
    map.entries.push_back({"^$", true, map.fallback});
  map.entries.insert(map.entries.end(), regexes.begin(), regexes.end());
  return map;
}

/// A directive in an `if` counts for the block round that.
void note_readers(const Directive& block, const Directive& reader, Context& context) {
  for (const Directive& child : block.children) {
    if (is_left_out(child)) continue;
    for (std::size_t i = child.name == "set" ? 1 : 0; i < child.args.size(); ++i) {
      for (std::string_view rest = child.args[i]; contains(rest, '$');) {
        take_until(rest, '$');
        context.readers[take_name(rest)].insert(&reader);
      }
    }
    note_readers(child, child.name == "if" ? reader : child, context);
  }
}

}  // namespace

std::string take_name(std::string_view& rest) {
  if (rest.starts_with('{')) {
    rest.remove_prefix(1);
    return lower_case(take_until(rest, '}'));
  }
  const auto is_in_name = [](char c) { return is_alphanumeric(c) || c == '_'; };
  const auto size = !rest.empty() && is_digit(rest.front())
                        ? 1
                        : std::find_if_not(rest.begin(), rest.end(), is_in_name) - rest.begin();
  const std::string_view name = rest.substr(0, static_cast<std::size_t>(size));
  rest.remove_prefix(name.size());
  return lower_case(name);
}

Text literal(std::string text) {
  return text.empty() ? Text{} : Text{{Kind::literal, std::move(text)}};
}

void State::bind_captures(const PatternPointer& pattern, const std::string* subject) {
  for (const std::string& name : group_names(*pattern)) {
    Text& value = variables[lower_case(name)] = {};
    if (!pattern->regex.has_group(name)) continue;
    value = subject != nullptr ? literal(std::string(pattern->regex.capture(*subject, name)))
                               : Text{{Kind::capture, name, pattern}};
  }
}

void State::forget_captures() {
  for (char digit = '1'; digit <= '9'; ++digit) variables.erase(std::string(1, digit));
}

bool needs_query(const Pattern& pattern) {
  std::string text = pattern.text;
  // These only allow for a query.
  for (const std::string_view part :
       {R"((\?.*)?)", R"((?:\?.*)?)", R"((\?|$))", R"(($|\?))", R"((\?.*|$))", R"([^\?])"}) {
    for (std::size_t at = 0; (at = text.find(part, at)) != text.npos;) text.erase(at, part.size());
  }
  return text.find("\\?") != text.npos || text.find("[?") != text.npos ||
         text.find("//") != text.npos || text.find_first_of("=&%") != text.npos;
}

void read_variables(const Directive& http, Context& context) {
  for (const Directive* map : children_named(http, "map")) {
    const std::string& variable = map->arg(1);
    context.maps[lower_case(variable.substr(variable.empty() ? 0 : 1))] = read_map(*map);
  }
  note_readers(http, http, context);
}

Text State::expand(std::string_view source, int depth) const {
  Text text;
  while (contains(source, '$')) {
    append(text, literal(std::string(take_until(source, '$'))));
    append(text, look_up(depth, take_name(source), *this));
  }
  append(text, literal(std::string(source)));
  return text;
}

std::optional<std::string> State::value_of(const Text& text) const {
  std::string value;
  for (const Piece& piece : text) {
    const auto part = value_of_piece(piece, *this);
    if (!part) return std::nullopt;
    value += *part;
  }
  return value;
}

std::string State::constant(std::string_view source) const {
  const Text text = expand(source);
  for (const Piece& piece : text) {
    if (!value_of_piece(piece, *this)) refuse_variable(piece);
  }
  return value_of(text).value_or("");
}

bool State::reads_request_uri(std::string_view source) const try {
  const auto is_uri = [](const Piece& piece) { return piece.kind == Kind::request_uri; };
  return std::ranges::any_of(expand(source), [&](const Piece& piece) {
    if (piece.kind != Kind::map) return is_uri(piece);
    return std::ranges::any_of(expand(context->maps.at(piece.text).source), is_uri);
  });
} catch (const Untranslatable&) {
  return false;  // The directive that has this value is stopped.
}

void refuse_variable(const Piece& piece) {
  throw Untranslatable(fmt::format("baton has no counterpart for {}{} here",
                                   piece.kind == Kind::header ? "the request's " : "$",
                                   piece.text));
}

std::vector<State> cases_that_pass(const Text& subject, const Test& test, const State& state) {
  std::vector<State> cases;
  if (subject.size() != 1 || subject.front().kind != Kind::map) {
    if (State one = state; assume(subject, test, one)) cases.push_back(std::move(one));
    return cases;
  }
  const std::string& variable = subject.front().text;
  visit_map(variable, state, [&](State one) {
    Text value = one.variables[variable];
    // A value with a slash in it is neither empty nor "0", whatever else it holds.
    const auto has_slash = [](const Piece& piece) { return contains(piece.text, '/'); };
    const bool asks_if_set = test.pattern->text == "^0?$" || test.equal == "";
    if (asks_if_set && std::ranges::any_of(value, has_slash)) value = literal("/");
    if (!one.value_of(value)) refuse_variable(subject.front());
    if (!assume(value, test, one)) return false;
    cases.push_back(std::move(one));
    return true;
  });
  return cases;
}

std::vector<State> cases_of_first_map(const std::string& source, const State& state) try {
  std::vector<State> cases;
  for (const Piece& piece : state.expand(source)) {
    // The media type is known for each file, so such a map gives overlays and no cases.
    if (piece.kind != Kind::map || state.variables.contains(piece.text) ||
        state.context->maps.at(piece.text).source == "$sent_http_content_type") {
      continue;
    }
    visit_map(piece.text, state, [&](State one) {
      cases.push_back(std::move(one));
      return true;
    });
    break;
  }
  return cases;
} catch (const Untranslatable&) {
  return {};  // The directive that needs the variable is stopped when its turn comes.
}

}  // namespace baton::nginx
