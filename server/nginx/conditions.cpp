#include "server/nginx/conditions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace baton::nginx {
namespace {

Test read_test(const Directive& block, const Names& words, const State& state) {
  if (words.size() == 1) return {state.compile("^0?$"), {}, true};
  std::string_view comparison = words[1];
  const bool is_negated = comparison.starts_with('!');
  comparison.remove_prefix(is_negated ? 1 : 0);
  if (words.size() != 3 || (comparison != "=" && comparison != "~" && comparison != "~*")) {
    block.fail("this is no condition");
  }
  if (comparison != "=") return {state.compile(words[2], comparison == "~*"), {}, is_negated};
  const std::string value = state.constant(words[2]);
  return {state.compile('^' + regex_escaped(value) + '$'), value, is_negated};
}

/// The regex for a name in `valid_referers`, to follow the scheme.
std::string referer_regex(std::string_view name) {
  if (name.starts_with('~')) {
    if (name.starts_with("~^") && contains(name, '|')) {
      throw Untranslatable("in valid_referers, give each alternative after a ^ a name of its own");
    }
    return name.starts_with("~^") ? std::string(name.substr(2))
                                  : fmt::format(".*(?:{})", name.substr(1));
  }
  const bool has_path = contains(name, '/');
  std::string_view host = take_until(name, '/');
  const char* before = host.starts_with('*')   ? "[^/:]*"
                       : host.starts_with('.') ? "([^/:]*\\.)?"
                                               : "";
  const char* after = host.ends_with('*') ? "[^/:]*" : "";
  host.remove_prefix(*before != 0 ? 1 : 0);
  host.remove_suffix(*after != 0 && !host.empty() ? 1 : 0);
  return before + regex_escaped(host) + after +
         (has_path ? "(:[0-9]*)?/" + regex_escaped(name) : "([/:]|$)");
}

State with_invalid_referer(State state) {
  std::string names;
  bool allows_none = false;
  bool allows_blocked = false;
  const auto add = [&](std::string_view name) {
    names += (names.empty() ? "" : "|") + referer_regex(name);
  };
  for (const Directive* directive : state.scope.all("valid_referers")) {
    for (const std::string& word : directive->args) {
      allows_none |= word == "none";
      allows_blocked |= word == "blocked";
      if (word != "none" && word != "blocked" && word != "server_names") add(word);
      if (word != "server_names") continue;
      for (const Directive* list : state.scope.all("server_name")) {
        for (const std::string& name : list->args) add(name);
      }
    }
  }
  // "blocked" is a Referer that a proxy has left without its scheme.
  if (allows_blocked)
    state.match.require_header("Referer", allows_none ? "(?i)^https?://" : "(?i)^$|^https?://");
  if (allows_none && !allows_blocked) state.match.exclude_header("Referer", "^$");
  if (!names.empty()) state.match.exclude_header("Referer", "(?i)^https?://(" + names + ')');
  return state;
}

/// baton answers GET and HEAD alike, and refuses other methods by itself.
std::vector<State> cases_by_method(const Directive& block, const Test& test, const State& state) {
  const auto holds = [&](const char* method) {
    return test.pattern->matches(method) != test.is_negated;
  };
  if (holds("OPTIONS") && !holds("GET") && !children_named(block, "add_header").empty()) {
    state.report().differs(block, "OPTIONS gets the headers of a GET, so add these to `headers`");
  }
  return holds("GET") ? std::vector{state} : std::vector<State>();
}

/// Such an `if` guards nothing, since any client can leave the query out.
bool redirects_by_query(const Directive& block, const std::string& variable, const Test& test) {
  const auto redirects = [](const Directive& child) {
    return child.name == "rewrite" || (child.name == "return" && child.arg(0).starts_with('3'));
  };
  if (!std::ranges::all_of(block.children, redirects)) return false;
  if (variable == "$request_uri") return !test.is_negated && needs_query(*test.pattern);
  return (variable == "$args" || variable == "$query_string" || variable.starts_with("$arg_")) &&
         test.pattern->matches("") == test.is_negated;
}

}  // namespace

Names condition_of(const Directive& block) {
  Names words = block.args;
  if (!block.arg(0).starts_with('(') || !words.back().ends_with(')'))
    block.fail("this is no condition");
  words.back().pop_back();
  if (words.back().empty()) words.pop_back();
  words.front().erase(0, 1);
  if (words.front().empty()) words.erase(words.begin());
  if (words.empty()) block.fail("this is no condition");
  return words;
}

bool tests_for_missing_file(const Directive& block) {
  const Names words = condition_of(block);
  return words.size() == 2 && (words[0] == "!-e" || words[0] == "!-f") &&
         words[1] == "$request_filename";
}

std::vector<State> cases_of_if(const Directive& block, const State& state) {
  const Names words = condition_of(block);
  if (!words[0].starts_with('$'))
    throw Untranslatable("a route cannot depend on whether a file exists");
  Test test = read_test(block, words, state);
  if (words[0] == "$request_method") return cases_by_method(block, test, state);
  if (redirects_by_query(block, words[0], test)) {
    state.report().stop(block, "a route cannot depend on the query, so that part is left out");
    if (words[0] != "$request_uri") return {};
    test.leaves_query_out = true;
  }
  if (words[0] == "$invalid_referer" && words.size() == 1) {
    if (state.scope.all("valid_referers").empty()) return {};
    return {with_invalid_referer(state)};
  }
  return cases_that_pass(state.expand(words[0]), test, state);
}

}  // namespace baton::nginx
