#include "server/nginx/rewrites.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "core/text.hpp"
#include "server/nginx/conditions.hpp"
#include "server/nginx/guards.hpp"
#include "server/nginx/outcomes.hpp"
#include "server/nginx/templates.hpp"

namespace baton::nginx {
namespace {

constexpr std::size_t max_origins = 24;

bool is_url(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://") || text.starts_with("$scheme");
}

bool is_step(const Directive& directive) {
  return directive.name == "set" || directive.name == "if" || directive.name == "rewrite" ||
         directive.name == "return" || directive.name == "break";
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
  return step.name == "add_header" || step.name == "expires" || step.name == "access_log" ||
         step.name == "limit_rate" || is_tuning(step);
}

/// Whether an `if` does no more than set variables and headers.
bool is_harmless(const Directive& block) {
  return std::all_of(block.children.begin(), block.children.end(), [](const Directive& child) {
    return child.name == "set" || is_about_reply(child);
  });
}

/// Whether the requests for which an `if` does not hold are the only ones that can get a file.
bool only_answers(const Directive& block) {
  return std::all_of(block.children.begin(), block.children.end(), [](const Directive& child) {
    const bool redirects = child.has_arg("permanent") || child.has_arg("redirect");
    return child.name == "return" || (child.name == "rewrite" && redirects) ||
           is_about_reply(child);
  });
}

std::string variable_set_by(const Directive& step) {
  return lower_case(step.arg(0).substr(step.arg(0).empty() ? 0 : 1));
}

class Walk {
 public:
  Walk(const Locations& locations, Context& context)
      : locations_(locations), context_(context), outcomes_(locations, context) {}

  Routes run(const Directive& server, const State& state) {
    for (const Location& location : locations_.in_order)
      note_reads(*location.block, *location.block);
    follow({state, {&server}}, {server.children});
    return outcomes_.take();
  }

 private:
  void note_reads(const Directive& block, const Directive& location) {
    for (const Directive& child : block.children) {
      context_.spend(1 + child.args.size());
      if (child.name == "location") continue;
      for (std::size_t i = child.name == "set" ? 1 : 0; i < child.args.size(); ++i) {
        for (const std::string& name : variables_in(child.args[i]))
          readers_[name].insert(&location);
      }
      note_reads(child, location);
    }
  }

  /// In nginx a variable keeps its value through a rewrite, but in baton a new path starts afresh.
  bool carries_variable(const Progress& at) {
    context_.spend(at.own_variables.size() * at.origins.size());
    return std::any_of(at.own_variables.begin(), at.own_variables.end(),
                       [&](const std::string& name) {
                         const auto is_elsewhere = [&](const Directive* location) {
                           return std::count(at.origins.begin(), at.origins.end(), location) == 0;
                         };
                         const std::set<const Directive*>& readers = readers_[name];
                         return std::any_of(readers.begin(), readers.end(), is_elsewhere);
                       });
  }

  void follow(Progress at, Steps steps) {
    while (const Directive* step = steps.take()) {
      context_.spend(10);
      if (step->name == "break") break;
      if (step->name == "set") set(at, *step);
      if (step->name == "return") return answer(at, *step);
      if (step->name == "rewrite" && !rewrite(at, *step, steps)) return;
      if (step->name == "if" && !branch(at, *step, steps)) return;
    }
    finish(at);
  }

  void finish(const Progress& at) {
    if (at.is_in_location) return outcomes_.serve(at);
    for (const Location& location : locations_.in_order) {
      context_.spend(50 + location.match.exceptions.size());
      Progress inner = at;
      inner.is_in_location = true;
      inner.origins.push_back(location.block);
      inner.state.scope = location.scope;
      if (!inner.state.match.require(location.match)) continue;
      for (const PatternPointer& pattern : location.patterns) inner.state.bind_captures(pattern);
      const bool takes_all = inner.state.match == at.state.match;
      if (location.is_widened) {
        outcomes_.refuse(inner, *location.block);
      } else if (limits_get(location.scope)) {
        outcomes_.serve(inner);
      } else {
        follow(std::move(inner), {location.block->children});
      }
      if (takes_all) return;
    }
    Progress rest = at;
    rest.is_in_location = true;
    outcomes_.serve(rest);
  }

  void set(Progress& at, const Directive& step) {
    State& state = at.state;
    const std::string name = variable_set_by(step);
    if (!state.match.covers({"/"}) || at.is_in_location) at.own_variables.insert(name);
    Text value{{Piece::Kind::unknown, name}};
    context_.report.attempt(step, [&] {
      if (name == "limit_rate" || name == "args")
        throw Untranslatable("baton has no such variable to set");
      value = expand(step.arg(1), state, context_);
    });
    context_.spend(state.variables.size());
    state.variables[name] = std::move(value);
  }

  void answer(Progress at, const Directive& step) {
    at.origins.push_back(&step);
    if (step.args.size() == 1 && is_url(step.arg(0)))
      return outcomes_.answer(at, step, 302, step.arg(0));
    const std::uint64_t status = parse_number(step.arg(0)).value_or(1000);
    if (status > 999) step.fail("this is no status");
    outcomes_.answer(at, step, static_cast<int>(status), step.args.size() > 1 ? step.arg(1) : "");
  }

  /// Returns whether any requests are left for the steps after it.
  bool rewrite(Progress& at, const Directive& step, const Steps& rest) {
    PatternPointer pattern;
    const bool compiles =
        context_.report.attempt(step, [&] { pattern = context_.patterns.compile(step.arg(0)); });
    if (!compiles) pattern = context_.patterns.widen(step.arg(0), false);
    context_.spend(50 + at.state.variables.size());
    Progress inner = at;
    inner.origins.push_back(&step);
    at.state.forget_captures();
    if (!inner.state.match.require(pattern)) return true;
    inner.state.bind_captures(pattern);
    const bool takes_all = inner.state.match == at.state.match;

    const std::string& target = step.arg(1);
    const std::string flag = step.args.size() > 2 ? step.arg(2) : "";
    if (!flag.empty() && flag != "last" && flag != "break" && flag != "redirect" &&
        flag != "permanent")
      step.fail("this is no flag");
    if (!compiles) {
      outcomes_.refuse(inner, step);
    } else if (is_url(target) || flag == "redirect" || flag == "permanent") {
      outcomes_.answer(inner, step, flag == "permanent" ? 301 : 302, target);
    } else if (at.is_in_location &&
               (flag == "break" || (flag.empty() && next_step(rest) == "break"))) {
      serve_in_place(inner, step);
    } else if (at.is_in_location && flag.empty() && !next_step(rest).empty() &&
               !rest_is_apart(inner, step, rest)) {
      context_.report.stop(step,
                           "it has no flag, and a directive after it could act on the new path");
      outcomes_.refuse(inner, step);
    } else if (carries_variable(inner)) {
      context_.report.stop(step, "another location reads a variable that was set before it");
      outcomes_.refuse(inner, step);
    } else {
      // The new path may match the same regex, and must then find the guards that lie beneath.
      outcomes_.rewrite(inner, step, target);
      return true;
    }
    return !takes_all;
  }

  std::string next_step(Steps steps) {
    while (const Directive* step = steps.take()) {
      context_.spend(1);
      if (is_step(*step)) return step->name;
    }
    return "";
  }

  /// Whether all later steps are rewrites that cannot match the path that `step` leads to.
  bool rest_is_apart(const Progress& at, const Directive& step, Steps rest) try {
    const Shape shape = as_site_path(expand(step.arg(1), at.state, context_), at.state).shape;
    while (const Directive* later = rest.take()) {
      context_.spend(10);
      if (!is_step(*later)) continue;
      if (later->name != "rewrite") return false;
      Match match;
      if (match.require(context_.patterns.compile(later->arg(0))) && match.may_match(shape))
        return false;
    }
    return true;
  } catch (const Untranslatable&) {
    return false;
  }

  void serve_in_place(Progress at, const Directive& step) {
    const bool is_translated = context_.report.attempt(step, [&] {
      Text path = expand(step.arg(1).substr(0, step.arg(1).find('?')), at.state, context_);
      at.state.variables["uri"] = std::move(path);
    });
    at.rewritten_by = &step;
    is_translated ? outcomes_.serve(at) : outcomes_.refuse(at, step);
  }

  /// Returns whether any requests are left for which the condition does not hold.
  bool branch(Progress& at, const Directive& block, const Steps& rest) {
    const Scope scope = at.state.scope.enter(block, context_.report);
    const bool has_only_files_after =
        next_step(rest).empty() && (at.is_in_location || locations_.in_order.empty());
    if (tests_for_missing_file(block) && has_only_files_after) {
      at.if_missing = &block;
      return true;
    }
    std::vector<State> cases;
    const bool is_translated = context_.report.attempt(block, [&] {
      if (at.origins.size() > max_origins)
        throw Untranslatable("too many conditions come before it");
      cases = cases_of_if(block, at.state, context_);
    });
    if (!is_translated) return skip_or_refuse(at, block);
    note_uri_guard(at, block);
    for (State& state : cases) {
      context_.spend(100 + state.variables.size() + at.uri_guards.size());
      const bool takes_all = state.match == at.state.match;
      Progress inner = at;
      inner.state = std::move(state);
      inner.origins.push_back(&block);
      // In a server, an `if` has no settings of its own.
      if (at.is_in_location || scope.obstacle != at.state.scope.obstacle) inner.state.scope = scope;
      if (!at.is_in_location && scope.obstacle != at.state.scope.obstacle) {
        outcomes_.refuse(inner, *scope.obstacle);
      } else {
        follow(std::move(inner), {block.children, rest.own});
      }
      if (takes_all) return false;
    }
    if (std::any_of(block.args.begin(), block.args.end(),
                    [](auto& word) { return contains(word, '~'); }))
      at.state.forget_captures();
    return true;
  }

  void note_uri_guard(Progress& at, const Directive& block) {
    if (std::all_of(block.children.begin(), block.children.end(), is_about_reply) ||
        !reads_request_uri(condition_of(block).front(), at.state, context_))
      return;
    if (!only_answers(block)) return at.uri_guards.push_back({&block});
    State anywhere = at.state;
    anywhere.match = {};
    try {
      for (const State& state : cases_of_if(block, anywhere, context_))
        at.uri_guards.push_back({&block, state.match, true});
    } catch (const Untranslatable&) {
      at.uri_guards.push_back({&block});
    }
  }

  bool skip_or_refuse(Progress& at, const Directive& block) {
    if (!is_harmless(block)) {
      outcomes_.refuse(at, block);
      return false;
    }
    for (const Directive* step : children_named(block, "set")) {
      const std::string name = variable_set_by(*step);
      at.own_variables.insert(name);
      at.state.variables[name] = {{Piece::Kind::unknown, name}};
    }
    return true;
  }

  const Locations& locations_;
  Context& context_;
  Outcomes outcomes_;
  std::map<std::string, std::set<const Directive*>> readers_;  // Locations, by variable.
};

}  // namespace

Routes routes_of(const Directive& server, const Locations& locations, const State& state,
                 Context& context) {
  return Walk(locations, context).run(server, state);
}

}  // namespace baton::nginx
