#include "server/nginx/indexes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/text.hpp"
#include "server/nginx/candidates.hpp"

namespace baton::nginx {
namespace {

using Kind = Route::Kind;

enum class Side { folder, index };

/// Whether `pattern` seems to match just that side of a folder and its index `name`. Only the part
/// after its last slash can tell them apart, so that is tried on some samples.
bool matches_only(Side side, const Pattern& pattern, const std::string& name, Context& context) {
  const auto [head, tail] = split_at_last_slash(pattern.text);
  if (side == Side::index && tail.find(name.substr(0, name.find('.'))) != tail.npos) return true;
  context.spend(20);
  const std::string regex = head.empty() ? std::string(tail) : "^/" + std::string(tail);
  const PatternPointer end = context.patterns.widen(regex, pattern.ignores_case);
  constexpr auto samples = std::to_array({"/", "/a/", "/1/", "/a/a/"});
  return std::any_of(samples.begin(), samples.end(), [&](const std::string& folder) {
    return end->matches(folder) == (side == Side::folder) &&
           end->matches(folder + name) == (side == Side::index);
  });
}

bool takes_only(Side side, const Match& match, const std::string& name, Context& context) {
  const std::string last = match.prefix.substr(match.prefix.rfind('/') + 1);
  if (match.is_exact || (side == Side::index && !last.empty() && name.starts_with(last)))
    return true;
  const Side other = side == Side::index ? Side::folder : Side::index;
  const auto is_required = [&](const PatternPointer& pattern) {
    const Side ahead = pattern->is_lookahead_negative ? other : side;
    return matches_only(side, *pattern, name, context) ||
           (pattern->lookahead && matches_only(ahead, *pattern->lookahead, name, context));
  };
  const auto is_excluded = [&](const PatternPointer& pattern) {
    return matches_only(other, *pattern, name, context);
  };
  return std::any_of(match.regexes.begin(), match.regexes.end(), is_required) ||
         std::any_of(match.exceptions.begin(), match.exceptions.end(), is_excluded);
}

std::string folder_of(const std::string& path) {
  return path.starts_with('/') ? path.substr(0, path.rfind('/') + 1) : "/";
}

Shape index_shape(const Match& folders, const std::string& name) {
  if (folders.is_exact) return {folders.prefix + name, "", true};
  return {folders.known_prefix(), '/' + name};
}

/// At least the folders whose index `match` takes.
Match folders_of(const Match& match, Context& context) {
  Match folders{.prefix = folder_of(match.known_prefix()), .is_exact = match.is_exact};
  for (const PatternPointer& pattern : match.regexes) {
    const std::string head(split_at_last_slash(pattern->text).first);
    if (head.size() > 1 && head != '^' + regex_escaped(folders.prefix))
      folders.require(context.patterns.widen(head, pattern->ignores_case));
  }
  folders.require(context.patterns.compile("/$"));
  return folders;
}

/// Some folders of a route, where nginx did not send an index as baton would.
struct Conflict {
  Match folders;
  std::string name;
  const Directive* cause;
  bool sends_file;  // Whether nginx sent the file at the index's path, which `try` can do too.
};

class Check {
 public:
  Check(const Routes& routes, Context& context)
      : routes_(routes), context_(context), candidates_(routes, context) {}

  Routes run() {
    const std::set<std::string> names = names_of_withheld_folders();
    for (const Route& route : routes_) {
      const std::size_t first = out_.size();
      for (const std::string& name : names) add_folder_name(route, name);
      add_folders(route, conflicts_of(route));
      out_.push_back(route);
      if (!withholds_own_index(route)) continue;
      for (std::size_t part = first; part < out_.size(); ++part) out_[part].index.clear();
    }
    return std::move(out_);
  }

 private:
  /// For $uri/, nginx redirects /a to /a/, which may then be answered in another way.
  std::set<std::string> names_of_withheld_folders() const {
    std::set<std::string> names;
    for (const Route& route : routes_) {
      const std::string folder = route.match.known_prefix();
      const bool withholds =
          route.kind != Kind::refusal && (!route.sends_own_file() || route.is_internal());
      if (withholds && folder.size() > 1 && folder.ends_with('/') &&
          (route.match.may_match({folder, "", true}) ||
           route.match.may_match({folder + "index.html", "", true})))
        names.insert(folder.substr(0, folder.size() - 1));
    }
    return names;
  }

  /// baton would send the index at once, so /a gets a route that does not try the folder.
  void add_folder_name(const Route& route, const std::string& name) {
    const auto is_inside = [](const std::string& path) { return path.starts_with("{path}/"); };
    if (std::none_of(route.tries.begin(), route.tries.end(), is_inside) ||
        !candidates_.may_meet(route, {name, "", true}))
      return;
    context_.spend(200);
    context_.report.differs(
        *route.tries_origin,
        fmt::format("baton does not look in {0}/ when a client asks for {0}.", printable(name)));
    Route narrow = route;
    std::erase_if(narrow.tries, is_inside);
    narrow.match.require_path(name);
    if (narrow.captures || narrow.tries.empty()) {
      context_.report.stop(*route.tries_origin,
                           fmt::format("baton would send the index of {}/", printable(name)));
      narrow.refuse(*route.tries_origin);
    }
    out_.push_back(std::move(narrow));
  }

  /// An index comes back to the location of its folder, which may send another file for it.
  bool withholds_own_index(const Route& route) {
    const auto may_be_folder = [](const std::string& path) {
      return path.ends_with('/') || path.ends_with('}');
    };
    const auto comes_back = [&](const std::string& name) {
      const std::string sample = folder_of(route.match.known_prefix()) + "-/" + name;
      return candidates_.may_meet(route, {sample, "", true});
    };
    if (route.sends_own_file() ||
        std::none_of(route.tries.begin(), route.tries.end(), may_be_folder) ||
        std::none_of(route.index.begin(), route.index.end(), comes_back))
      return false;
    context_.report.differs(*route.tries_origin,
                            "nginx applied this to an index too, so baton sends none here.");
    return true;
  }

  std::vector<Conflict> conflicts_of(const Route& route) {
    std::vector<Conflict> conflicts;
    if (route.kind != Kind::files || !route.match.may_match_folder()) return conflicts;
    for (const std::string& name : route.index) {
      const bool may_leave = takes_only(Side::folder, route.match, name, context_);
      for (const Route* other : candidates_.of(index_shape(route.match, name))) {
        if (other == &route) continue;
        const bool may_part =
            may_leave || (other < &route && takes_only(Side::index, other->match, name, context_));
        if (may_part || is_met_again(*other)) compare(route, name, *other, conflicts);
      }
    }
    return conflicts;
  }

  /// nginx applies a server's rewrite to an index even if it led to the folder. baton skips it
  /// then.
  bool is_met_again(const Route& route) {
    return route.kind == Kind::rewrite && route.precedes_locations &&
           !candidates_.ways_back_to(route).empty();
  }

  /// `other` may take the index `name` of a folder that `route` takes.
  void compare(const Route& route, const std::string& name, const Route& other,
               std::vector<Conflict>& conflicts) {
    // baton applies a refusal, or a redirect that depends on a header, to an index by itself.
    if (other.kind == Kind::refusal || answers_only_direct_requests(other) ||
        (other.kind == Kind::answer && other.match.has_headers()))
      return;
    const Match folders = folders_of(other.match, context_);
    if (!other.sends_own_file())
      return conflicts.push_back({folders, name, &other.origin(), false});
    for (const UriGuard& guard : other.uri_guards) {
      Route part{.match = folders};
      if (!route.has_passed(guard) && part.narrow(guard.asked) && part.match.may_match_folder())
        conflicts.push_back({part.match, name, guard.origin, false});
    }
    if (other.root != route.root || (other.is_internal() && !route.is_internal())) {
      // nginx first looks for the index in the folder's own root, which `try` does not.
      const bool can_try = other.root == route.root || !other.is_internal();
      conflicts.push_back({folders, name, &other.origin(), can_try});
    } else if (&route < &other && !route.has_headers_of(other)) {
      context_.report.differs(
          route.origin(),
          fmt::format("An index such as {} gets the headers from here, which it did not in nginx.",
                      name));
    }
  }

  void add_folders(const Route& route, std::vector<Conflict> conflicts) {
    std::stable_partition(conflicts.begin(), conflicts.end(),
                          [](const Conflict& each) { return !each.sends_file; });
    std::vector<Match> done;
    for (const Conflict& conflict : conflicts) {
      context_.spend(300 + conflicts.size());
      Route part = route;
      if (!part.narrow(conflict.folders)) continue;
      if (conflict.sends_file && can_try_indexes(part)) {
        try_indexes(part, conflict);
      } else {
        drop_indexes(part, conflict, conflicts);
      }
      if (std::count(done.begin(), done.end(), part.match) > 0) continue;
      done.push_back(part.match);
      out_.push_back(std::move(part));
    }
  }

  /// The root for an entry of `try` would be the site's if a redirect took the entry's path.
  bool can_try_indexes(const Route& part) {
    const auto is_redirected = [&](const std::string& name) {
      const std::vector<const Route*>& owners = candidates_.of(index_shape(part.match, name));
      return std::any_of(owners.begin(), owners.end(),
                         [](const Route* owner) { return answers_only_direct_requests(*owner); });
    };
    return (part.tries.empty() || part.tries == std::vector<std::string>{"{path}", "{path}/"}) &&
           std::none_of(part.index.begin(), part.index.end(), is_redirected);
  }

  /// An entry of `try` has the root of its own path, and may be internal.
  void try_indexes(Route& part, const Conflict& conflict) {
    part.tries.clear();
    for (const std::string& name : std::exchange(part.index, {}))
      part.tries.push_back("{path}" + name);
    part.origins.push_back(conflict.cause);
    context_.report.differs(*conflict.cause,
                            "A folder whose index could come here gets it through `try`, and is "
                            "not listed.");
  }

  void drop_indexes(Route& part, const Conflict& conflict, const std::vector<Conflict>& all) {
    for (const Conflict& each : all) {
      if (Route(part).narrow(each.folders)) std::erase(part.index, each.name);
    }
    // nginx sent this one, and so never came to the names after it.
    if (conflict.sends_file) part.index.clear();
    part.set("listing", "false");
    part.origins.push_back(conflict.cause);
    const std::string why = fmt::format(
        "baton cannot apply it to an index, so {} is not used as one", printable(conflict.name));
    // The loss of a script or of the home page needs more than a note.
    if (conflict.name.find(".htm") == std::string::npos || part.match.may_match({"/", "", true}))
      return context_.report.stop(*conflict.cause, why);
    context_.report.differs(*conflict.cause, why + " here.");
  }

  const Routes& routes_;
  Context& context_;
  Candidates candidates_;
  Routes out_;
};

}  // namespace

void check_indexes(Routes& routes, Context& context) {
  routes = Check(routes, context).run();
}

}  // namespace baton::nginx
