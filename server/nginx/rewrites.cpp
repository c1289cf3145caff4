#include "server/nginx/rewrites.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "core/text.hpp"
#include "server/nginx/conditions.hpp"
#include "server/nginx/outcomes.hpp"

namespace baton::nginx {
namespace {

constexpr std::size_t max_origins = 24;

bool is_url(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://") || text.starts_with("$scheme");
}

bool is_step(const Directive& directive) {
  return is_among(directive.name, "set if rewrite return break");
}

/// The directives that are still to come: those of an `if`, and then those after it.
struct Steps {
  std::span<const Directive> own;
  std::span<const Directive> outer;

  const Directive* take() {
    if (own.empty()) own = std::exchange(outer, {});
    if (own.empty()) return nullptr;
    const Directive* step = &own.front();
    own = own.subspan(1);
    return step;
  }
};

bool is_about_reply(const Directive& step) {
  return is_among(step.name, "add_header expires access_log limit_rate") || is_tuning(step);
}

/// Whether an `if` does no more than set variables and headers.
bool is_harmless(const Directive& block) {
  return std::ranges::all_of(block.children, [](const Directive& child) {
    return child.name == "set" || is_about_reply(child);
  });
}

/// Whether the requests for which an `if` does not hold are the only ones that can get a file.
bool always_answers(const Directive& block) {
  return std::ranges::all_of(block.children, [](const Directive& child) {
    const bool redirects = child.has_arg("permanent") || child.has_arg("redirect");
    return child.name == "return" || (child.name == "rewrite" && redirects) ||
           is_about_reply(child);
  });
}

std::string variable_set_by(const Directive& step) {
  return lower_case(step.arg(0).substr(step.arg(0).empty() ? 0 : 1));
}

std::string next_step(Steps steps) {
  while (const Directive* step = steps.take()) {
    if (is_step(*step)) return step->name;
  }
  return "";
}

/// Whether the new config would be the same without this `if`.
bool is_idle(const Directive& block, const Context& context) {
  if (block.args.back().find("(?<") != std::string::npos) return false;  // A group sets a variable.
  return std::ranges::all_of(block.children, [&](const Directive& child) {
    if (child.name != "set") return is_left_out(child);
    const std::string name = variable_set_by(child);
    return !context.readers.contains(name) && !is_among(name, "limit_rate args");
  });
}

bool mentions_image_format(const Directive& directive) {
  const std::string text = lower_case(directive.text());
  return text.find("webp") != text.npos || text.find("avif") != text.npos ||
         std::ranges::any_of(directive.children, mentions_image_format);
}

/// In nginx a variable keeps its value through a rewrite, but in baton a new path starts afresh.
bool carries_variable(const State& at, const Locations& locations) {
  const auto is_elsewhere = [&](const Directive* block) {
    return std::ranges::count(at.origins, block) == 0 &&
           std::ranges::count(locations.in_order, block, &Location::block) > 0;
  };
  return std::ranges::any_of(at.own_variables, [&](const std::string& name) {
    const auto readers = at.context->readers.find(name);
    return readers != at.context->readers.end() &&
           std::ranges::any_of(readers->second, is_elsewhere);
  });
}

/// Whether all of `steps` are rewrites that match none of `paths`.
bool are_apart(const Match& paths, Steps steps, const State& at) {
  while (const Directive* step = steps.take()) {
    if (!is_step(*step)) continue;
    if (step->name != "rewrite" || Match(paths).require(at.compile(step->arg(0)))) return false;
  }
  return true;
}

void set(State& at, const Directive& step) {
  const std::string name = variable_set_by(step);
  if (!at.match.covers({}) || at.is_in_location) at.own_variables.insert(name);
  Text value{{Piece::Kind::unknown, name}};
  at.report().attempt(step, [&] {
    if (is_among(name, "limit_rate args")) throw Untranslatable("baton has no such variable");
    value = at.expand(step.arg(1));
  });
  at.variables[name] = std::move(value);
}

/// Throws Untranslatable if the condition is.
void note_uri_guard(State& at, const Directive& block) {
  if (std::ranges::all_of(block.children, is_about_reply) ||
      !at.reads_request_uri(condition_of(block).front()))
    return;
  State anywhere = at;
  anywhere.match = {};
  const std::vector<State> cases = cases_of_if(block, anywhere);
  const UriGuard& guard = at.uri_guards.emplace_back(UriGuard{&block});
  if (!always_answers(block)) return;
  guard.asked->clear();
  for (const State& state : cases) guard.asked->push_back(state.match);
}

class Walk {
 public:
  explicit Walk(const Locations& locations) : locations_(locations) {}

  void follow(State at, Steps steps) {
    at.context->count_case(1 + at.match.headers.size() + at.match.header_exceptions.size());
    while (const Directive* step = steps.take()) {
      if (step->name == "break") break;
      if (step->name == "set") set(at, *step);
      if (step->name == "return") return give_return(at, *step);
      if (step->name == "rewrite" && !rewrite(at, *step, steps)) return;
      if (step->name == "if" && !branch(at, *step, steps)) return;
    }
    at.is_in_location ? add(serve(at, locations_)) : choose_location(at);
  }

  Routes routes;

 private:
  void add(Routes more) { std::ranges::move(more, std::back_inserter(routes)); }

  void choose_location(State at) {
    at.is_in_location = true;
    for (const Location& location : locations_.in_order) {
      if (!at.match.may_overlap(location.match)) continue;
      State inner = at;
      inner.origins.push_back(location.block);
      inner.scope = location.scope;
      if (!inner.match.require(location.match)) continue;
      for (const PatternPointer& pattern : location.patterns) inner.bind_captures(pattern);
      location.obstacle != nullptr ? add(refusal(inner, *location.obstacle))
                                   : follow(inner, {location.block->children});
      if (inner.match == at.match) return;
    }
    add(serve(at, locations_));
  }

  void give_return(State at, const Directive& step) {
    at.origins.push_back(&step);
    if (step.args.size() == 1 && is_url(step.arg(0))) return add(answer(at, 302, step.arg(0)));
    const std::uint64_t status = parse_number(step.arg(0)).value_or(1000);
    if (status > 999) step.fail("this is no status");
    add(answer(at, static_cast<int>(status), step.args.size() > 1 ? step.arg(1) : ""));
  }

  /// Returns whether any requests are left for the steps after it.
  bool rewrite(State& at, const Directive& step, const Steps& rest) {
    State inner = at;
    inner.origins.push_back(&step);
    at.forget_captures();
    PatternPointer pattern = at.context->patterns.widen(step.arg(0), false);
    const bool compiles = at.report().attempt(step, [&] { pattern = at.compile(step.arg(0)); });
    if (!inner.match.require(pattern)) return true;
    inner.bind_captures(pattern);
    add(compiles ? or_refusal(inner, step, [&] { return after_rewrite(inner, step, rest); })
                 : refusal(inner, step));
    // The new path may match the same regex, and must then find the guards that lie beneath.
    return routes.back().outcome == Outcome::rewrite || inner.match != at.match;
  }

  Routes after_rewrite(State at, const Directive& step, const Steps& rest) const {
    const std::string& target = step.arg(1);
    const std::string flag = step.args.size() > 2 ? step.arg(2) : "";
    if (!flag.empty() && !is_among(flag, "last break redirect permanent")) {
      step.fail("this is no flag");
    }
    if (is_url(target) || is_among(flag, "redirect permanent")) {
      return answer(at, flag == "permanent" ? 301 : 302, target);
    }
    const std::string next = at.is_in_location && flag.empty() ? next_step(rest) : "";
    if (next == "break" || (at.is_in_location && flag == "break")) {
      at.rewritten_by = &step;
      const std::size_t query = std::min(target.find('?'), target.size());
      if (query + 1 < target.size()) at.added_query = at.expand(target.substr(query));
      at.variables["uri"] = at.expand(target.substr(0, query));
      return serve(at, locations_);
    }
    if (carries_variable(at, locations_)) {
      throw Untranslatable("another location reads a variable that was set before it");
    }
    Routes result = rewritten(at, step);
    if (!next.empty() && !are_apart(result.front().paths_of(*result.front().next), rest, at)) {
      throw Untranslatable("it has no flag, and a directive after it could act on the new path");
    }
    return result;
  }

  /// Returns whether any requests are left for which the condition does not hold.
  bool branch(State& at, const Directive& block, const Steps& rest) {
    const Scope scope = at.scope.enter(block, at.report());
    if (tests_for_missing_file(block) && next_step(rest).empty() &&
        (at.is_in_location || locations_.in_order.empty())) {
      at.if_missing = &block;
      return true;
    }
    if (is_idle(block, *at.context)) return true;
    if (condition_of(block).front() == "$request_method") at.method_tests.push_back(&block);
    std::vector<State> cases;
    try {
      note_uri_guard(at, block);
      if (at.origins.size() > max_origins) throw Untranslatable("too many conditions come first");
      cases = cases_of_if(block, at);
    } catch (const Untranslatable& error) {
      const char* hint = mentions_image_format(block) ? "; for image formats, set `variants`" : "";
      at.report().stop(block, error.what() + std::string(hint));
      return skip_or_refuse(at, block);
    }
    for (State& inner : cases) {
      const bool takes_all = inner.match == at.match;
      inner.origins.push_back(&block);
      // In a server, an `if` has no settings of its own.
      if (at.is_in_location) inner.scope = scope;
      if (!at.is_in_location && scope.obstacle != at.scope.obstacle) {
        add(refusal(inner, *scope.obstacle));
      } else {
        follow(std::move(inner), {block.children, rest.own});
      }
      if (takes_all) return false;
    }
    if (std::ranges::any_of(block.args, [](auto& word) { return contains(word, '~'); })) {
      at.forget_captures();
    }
    return true;
  }

  bool skip_or_refuse(State& at, const Directive& block) {
    if (!is_harmless(block)) {
      add(refusal(at, block));
      return false;
    }
    for (const Directive* step : children_named(block, "set")) {
      const std::string name = variable_set_by(*step);
      at.own_variables.insert(name);
      at.variables[name] = {{Piece::Kind::unknown, name}};
    }
    return true;
  }

  const Locations& locations_;
};

}  // namespace

Routes routes_of(const Directive& server, const Locations& locations, State state) {
  Walk walk(locations);
  state.origins = {&server};
  walk.follow(std::move(state), {server.children});
  return std::move(walk.routes);
}

}  // namespace baton::nginx
