#include "server/nginx/onward.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "server/nginx/route_index.hpp"

namespace baton::nginx {
namespace {

using Owners = std::vector<const Route*>;

/// baton serves no path that starts with a dot.
constexpr const char* dead_end = "/.rewritten-twice";

/// A way from a request's path to another.
struct Step {
  enum Way { index, in_place, next, error_page };

  Way way;
  Target target;
  int status = 0;  // Of an error page.

  /// What the step adds to the request's path, or empty if it makes the new path in another way.
  std::string ending() const {
    return target.text.rfind('{') == 0 && target.text.starts_with("{path}") ? target.text.substr(6)
                                                                            : "";
  }
  /// What the request's path is known to end with.
  std::string lead() const { return way == index ? "/" : ""; }
};

/// Some requests of a route for which a step is unsafe.
struct Conflict {
  Match requests;
  const Directive* cause;
  bool needs_try = false;  // Whether the step is an index that `try` could reach.
};

std::vector<Step> steps_of(const Route& route) {
  std::vector<Step> steps;
  const Search search(route);
  if (route.outcome == Outcome::files && (route.sends_own_file() || route.tries_path("{path}/")) &&
      route.match.may_end_with("/")) {
    for (const std::string& name : route.tries_index ? route.index : search.index) {
      steps.push_back({Step::index, {"{path}" + name}});
    }
  }
  for (const Target& target : route.tries) {
    const bool is_written = std::ranges::count(search.tries, target.text) > 0;
    if (is_written && target.text != "{path}") steps.push_back({Step::in_place, target});
  }
  if (route.next) steps.push_back({Step::next, *route.next});
  for (const auto& [status, page] : route.error_pages) {
    steps.push_back({Step::error_page, page, status});
  }
  return steps;
}

bool may_give(const Route& route, int status) {
  if (status == 401 && !route.access.users.empty()) return true;
  if (status == 403 && (route.access.allow || !route.access.deny.empty())) return true;
  return status == route.status || status == 404;
}

/// Takes out a rewrite, a fallback or an entry of `try`. The route refuses if nothing is left.
void withdraw(Route& route, const Step& step) {
  if (step.way == Step::next) route.next.reset();
  if (step.way == Step::in_place) std::erase(route.tries, step.target);
  if (!route.tries.empty()) return;
  route = {
      .outcome = Outcome::refusal, .origins = route.origins, .match = route.match, .status = 403};
}

class Onward {
 public:
  Onward(Routes routes, Context& context) : routes_(std::move(routes)), context_(context) {
    const auto site = std::ranges::find_if(routes_, &Route::takes_all);
    if (site != routes_.end() && !site->captures) site_ = *site;
    for (const Route& route : routes_) {
      if (!route.uri_guards.empty()) with_uri_guards_.push_back(&route);
    }
  }

  Routes run() {
    for (Route& route : routes_) prepare(route);
    for (const Route& route : routes_) add(route, route);
    return std::move(out_);
  }

 private:
  void prepare(Route& route) const {
    // nginx rewrites before it comes to any guard, so a rewrite undoes the guards beneath it. They
    // would stay undone for a request that came back to it.
    route.lifts_guards = route.outcome == Outcome::rewrite;
    const Owners owners =
        route.lifts_guards ? owners_of(route, {Step::next, *route.next}) : Owners();
    const auto has_backend = [](const Route* owner) { return owner->backend.has_value(); };
    if (const Directive* lost = route.lost_for_backend;
        lost != nullptr && std::ranges::any_of(owners, has_backend)) {
      context_.report.stop(*lost,
                           "a rewrite to a backend cannot change the query or test the method");
      withdraw(route, {Step::next});
      route.obstacle = lost;
      return;
    }
    for (const Route* owner : owners) {
      route.lifts_guards &= owner->outcome != Outcome::rewrite;
      const bool has_had_its_turn = owner->precedes_locations && owner < &route;
      if (has_had_its_turn || owner->redirect.find("{path}") == std::string::npos) continue;
      context_.report.differs(route.origin(), "a later redirect has the new path as $request_uri");
    }
    // A clean URL does not lead to an internal page, and an entry of `try` does. One such page is
    // mostly an error page, and is not worth the loss of `clean_urls`.
    const auto hides = [](const Route* page) { return page->is_internal && !page->match.is_exact; };
    route.needs_try =
        route.tries_path("{path}.html") &&
        std::ranges::any_of(owners_of(route, {Step::in_place, {"{path}.html"}}), hides);
  }

  /// Adds `route`, which is `whole` or a part of it, after a part for each of its conflicts.
  void add(const Route& route, const Route& whole) {
    std::vector<Match> done;
    for (const Step& step : steps_of(route)) {
      for (const Conflict& conflict : conflicts_of(route, whole, step)) {
        Route part = route;
        if (!part.narrow(conflict.requests) || std::ranges::count(done, part.match) > 0) continue;
        context_.count_case();
        mend(part, step, conflict);
        add(part, whole);
        if (part.match == route.match) return;
        done.push_back(part.match);
      }
    }
    out_.push_back(route);
    if (route.outcome != Outcome::rewrite || route.lifts_guards || route.precedes_locations) return;
    // nginx applies a location's rewrite again and again, so it never sends a file at a path that
    // the rewrite matches. baton skips it the second time, and comes to this copy.
    out_.emplace_back(route).next->text = dead_end;
  }

  /// The routes that may decide the paths to which `step` leads.
  Owners owners_of(const Route& route, const Step& step) const {
    const Match paths = route.paths_of(step.target);
    const std::string& text = step.target.text;
    const std::string end = step.lead() + text.substr(text.rfind('}') + 1);
    Owners owners;
    for (const Route* owner : index_.overlapping(paths)) {
      if (!paths.is_exact && !owner->match.may_end_with(end)) continue;
      owners.push_back(owner);
      const bool may_be_skipped =
          owner->outcome == Outcome::rewrite || owner->match.is_by_request_uri;
      if (!may_be_skipped && owner->match.covers(paths)) break;
    }
    return owners;
  }

  std::vector<Conflict> conflicts_of(const Route& route, const Route& whole, const Step& step) {
    const Owners owners = owners_of(route, step);
    std::vector<Conflict> conflicts;
    for (const Route* owner : owners) {
      if (!may_reach(whole, step, *owner)) continue;
      const bool is_unsafe = step.way == Step::in_place
                                 ? !may_try(whole, step.target, *owner, owners)
                                 : !may_follow(route, step, *owner, owners);
      if (!is_unsafe && owner->uri_guards.empty()) continue;
      const Match requests = owner == &whole ? Match() : requests_that_reach(*owner, step);
      if (is_unsafe) {
        const bool can_try = step.way == Step::index && route.may_try_index();
        conflicts.push_back({requests, &owner->origin(), can_try && owner->sends_own_file()});
      }
      // An error page that any client can ask for is no secret.
      const bool is_open =
          step.way == Step::error_page && std::ranges::all_of(owners, &Route::is_public);
      if (step.way != Step::in_place && !is_open)
        add_uri_guards(route, *owner, requests, conflicts);
    }
    // After a rewrite, or in a folder, further steps may lead anywhere.
    const std::string& text = step.target.text;
    if (step.way == Step::next &&
        (route.outcome == Outcome::rewrite || contains("/}", text.back()))) {
      for (const Route* other : with_uri_guards_) add_uri_guards(route, *other, {}, conflicts);
    }
    return conflicts;
  }

  /// nginx goes on testing the path that was asked for, and baton tests the new one.
  static void add_uri_guards(const Route& route, const Route& other, const Match& requests,
                             std::vector<Conflict>& conflicts) {
    for (const UriGuard& guard : other.uri_guards) {
      // The route for the requests that a test leaves has that test too.
      if (route.has_passed(guard) || other.match.is_by_request_uri) continue;
      for (Match stopped : *guard.asked) {
        if (stopped.require(requests)) conflicts.push_back({stopped, guard.origin});
      }
    }
  }

  /// An ending takes a path to an earlier route only if that has a test which the ending makes
  /// true, and to a later route only if the path's own has a test which the ending makes false.
  static bool may_reach(const Route& route, const Step& step, const Route& owner) {
    if (step.ending().empty() || &owner == &route) return true;
    if (&owner > &route) return route.match.may_lose(step.lead(), step.ending());
    // A server's own rewrite applies to an index even if it has led to the folder.
    return (owner.outcome == Outcome::rewrite && owner.precedes_locations && !owner.lifts_guards) ||
           owner.match.may_gain(step.lead(), step.ending());
  }

  /// At least the requests that `step` takes to `owner`.
  Match requests_that_reach(const Route& owner, const Step& step) {
    if (step.ending().empty()) return {};
    Match requests = owner.match.without_ending(step.lead(), step.ending(), context_.patterns);
    if (step.way == Step::index) requests.require(context_.patterns.compile("/$"));
    if (step.ending() == "/") requests.require(context_.patterns.compile("[^/]$"));
    return requests;
  }

  bool may_follow(const Route& route, const Step& step, const Route& owner,
                  const Owners& all) const {
    if (route.outcome == Outcome::rewrite) return true;
    if (step.way == Step::error_page && !may_show(route, step, owner)) return false;
    if (guards(owner, step.target)) return true;
    // A part that has lost a step comes to its later ones where nginx may never have done so.
    const bool has_lost_step = !route.notes.empty() && !route.tries_index;
    if (has_lost_step && step.way != Step::error_page && !owner.is_public()) return false;
    if (owner.outcome == Outcome::answer && owner.match.is_by_request_uri) {
      return (step.way == Step::index && !route.tries_index) ||
             have_root(all, owner.match, site_.root);
    }
    if (step.way != Step::index || !owner.sends_own_file()) return owner.sends_own_file();
    if (route.tries_index) return owner.root == route.root || owner.is_public();
    return owner.root == route.root && (route.is_internal || !owner.is_internal);
  }

  /// baton sends the page for a refusal in spite of the guards that refused, and of the site's. In
  /// nginx the page has to pass its own guards.
  bool may_show(const Route& route, const Step& page, const Route& owner) const {
    const bool is_for_refusal = route.outcome != Outcome::files || route.is_internal ||
                                page.status == 401 || page.status == 403 || page.status == 429;
    if (owner.outcome == Outcome::answer && !owner.match.has_headers()) return true;
    if (owner.outcome != Outcome::files) {
      return owner.match.has_headers() && !is_for_refusal && owner.status != page.status;
    }
    if (is_for_refusal && owner.access.keeps_some_out()) return false;
    // If the error can only come from an index or a fallback, nginx shows the page that is set
    // there.
    const auto has_other_page = [&](const Route& other) {
      const auto its = other.error_pages.find(page.status);
      return may_give(other, page.status) &&
             (its == other.error_pages.end() || its->second != page.target);
    };
    return !owner.is_internal || route.outcome != Outcome::files || may_give(route, page.status) ||
           std::ranges::none_of(routes_, has_other_page);
  }

  /// baton looks for an entry of `try` in the root of the entry's own path, and sends the index if
  /// it is a folder. That must give the same file as in nginx, or for some paths a public one.
  bool may_try(const Route& route, const Target& entry, const Route& owner,
               const Owners& all) const {
    if (guards(owner, entry)) return true;
    if (owner.is_public()) {
      return owner.root == route.root || entry.text.starts_with("{path}") ||
             !owner.match.covers(route.paths_of(entry));
    }
    if (entry.text == "{path}/") return &owner == &route;
    const bool has_folders = route.match.may_end_with("/");
    if (entry.text.ends_with('/') && !(entry.text.ends_with("}/") && has_folders)) return false;
    const bool may_be_folder = contains("/}", entry.text.back()) && owner.match.may_end_with("/");
    if (may_be_folder && has_folders && !keeps_indexes(route)) return false;
    if (owner.outcome == Outcome::rewrite) return have_root(all, owner.match, route.root);
    return have_root({&owner}, owner.match, route.root);
  }

  /// baton applies the guards of the file that it finds, which for a folder is the index.
  bool guards(const Route& owner, const Target& target) const {
    const bool may_be_folder = contains("/}", target.text.back()) && owner.match.may_end_with("/");
    return owner.is_guard() && (!may_be_folder || keeps_indexes(owner));
  }

  /// Whether the route, or else a guard, takes the index of each of its folders.
  bool keeps_indexes(const Route& route) const {
    for (const std::string& name : site_.index) {
      const Step step{Step::index, {"{path}" + name}};
      for (const Route* owner : owners_of(route, step)) {
        if (owner != &route && !owner->is_guard() && may_reach(route, step, *owner)) return false;
      }
    }
    return true;
  }

  /// In baton a rewrite has the root of the routes beneath it, and an answer has the site's.
  bool have_root(const Owners& owners, const Match& paths, const Root& root) const {
    return std::ranges::all_of(owners, [&](const Route* owner) {
      if (owner->outcome == Outcome::rewrite || !owner->match.may_overlap(paths)) return true;
      return (owner->outcome == Outcome::files ? owner->root : site_.root) == root;
    });
  }

  void mend(Route& part, const Step& step, const Conflict& conflict) {
    Report& report = context_.report;
    const std::string because = "baton cannot follow it to " + conflict.cause->place();
    if (step.way == Step::error_page) {
      part.error_pages.erase(step.status);
      return report.differs(*step.target.origin, because + ", so it may send its built-in page");
    }
    // The loss of the home page, or of a step for all the route's paths, needs more than a note.
    const bool is_grave =
        step.ending().empty() ? conflict.requests.covers({}) : conflict.requests.takes("/");
    const auto say = [&](const Directive& directive, const std::string& why) {
      is_grave ? report.stop(directive, why) : report.differs(directive, why);
    };
    if (conflict.needs_try) {
      part.tries_index = true;
      report.differs(*conflict.cause, "baton reaches an index here by `try`, and lists no folder");
    } else if (step.way == Step::index) {
      std::erase(part.index, step.ending());
      part.tries_index = false;
      part.has_listing = false;
      say(*conflict.cause,
          "baton cannot apply it to an index, so " + step.ending() + " is not used as one");
    } else {
      withdraw(part, step);
      if (is_grave && part.outcome == Outcome::refusal) part.obstacle = step.target.origin;
      say(*step.target.origin, because + ", so " + step.target.text + " is not tried");
    }
    part.notes.push_back(conflict.cause);
  }

  Routes routes_;
  RouteIndex index_{routes_};
  std::vector<const Route*> with_uri_guards_;
  Context& context_;
  Route site_;
  Routes out_;
};

}  // namespace

Routes without_unsafe_steps(Routes routes, Context& context) {
  return Onward(std::move(routes), context).run();
}

}  // namespace baton::nginx
