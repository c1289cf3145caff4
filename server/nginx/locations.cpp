#include "server/nginx/locations.hpp"

#include <algorithm>
#include <set>

// nginx searches one level at a time. An exact location ends the search. Otherwise it takes the
// longest prefix and searches inside it, and an exact or regex location there ends the search too.
// Then it tries the level's own regexes in order, unless that prefix has ^~. If none matches at any
// level, the innermost prefix stands.
namespace baton::nginx {
namespace {

/// A location with those inside it.
struct Branch {
  Location location;
  bool stops_regexes = false;
  std::vector<Branch> exact;
  std::vector<Branch> regexes;
  std::vector<Branch> prefixes;  // Sorted, so each is followed by those that extend it.

  const std::string& prefix() const { return location.match.prefix; }
};

/// A `limit_except` that leaves GET alone guards only methods that baton refuses anyway.
const Directive* limit_on_get(const Directive& location, Report& report) {
  for (const Directive* limit : children_named(location, "limit_except")) {
    if (limit->has_arg("GET") || limit->has_arg("get")) continue;
    report.stop(*limit, "a guard cannot depend on the method");
    return limit;
  }
  return nullptr;
}

class Sorter {
 public:
  explicit Sorter(Context& context) : context_(context) {}

  Locations sort(const Directive& server, const Scope& scope) {
    context_.cases = 0;
    Branch top{{&server, scope}};
    read_children(top, false);
    add_decisive(top, {}, true);
    for (auto node = top.prefixes.rbegin(); node != top.prefixes.rend(); ++node) {
      if (!node->stops_regexes) add_prefixes(*node, {});
    }
    return std::move(result_);
  }

 private:
  void read_children(Branch& parent, bool is_in_regex) {
    std::set<std::pair<bool, std::string>> taken;
    for (const Directive* block : children_named(*parent.location.block, "location")) {
      const LocationHead head(*block);
      Branch node{parent.location, head.modifier == "^~"};
      node.location.block = block;
      node.location.scope = parent.location.scope.enter(*block, context_.report);
      node.location.obstacle = limit_on_get(*block, context_.report);
      const bool is_exact = head.modifier == "=";
      if (head.modifier == "@") {
        result_.named.try_emplace('@' + head.text, node.location);
      } else if (head.is_regex()) {
        if (narrow_by_regex(node.location, head)) add_child(parent.regexes, node, true);
      } else if (!taken.emplace(is_exact, head.text).second) {
        block->fail("this location is there twice");
      } else if (Match& match = node.location.match;
                 !is_in_regex &&
                 (is_exact ? match.require_path(head.text) : match.require_prefix(head.text))) {
        add_child(is_exact ? parent.exact : parent.prefixes, node, false);
      } else {
        context_.report.differs(*block, "no request can reach it, so it is left out");
      }
    }
    std::stable_sort(parent.prefixes.begin(), parent.prefixes.end(),
                     [](const Branch& a, const Branch& b) { return a.prefix() < b.prefix(); });
  }

  void add_child(std::vector<Branch>& siblings, Branch& node, bool is_regex) {
    if (node.location.obstacle != node.location.block) read_children(node, is_regex);
    siblings.push_back(std::move(node));
  }

  bool narrow_by_regex(Location& location, const LocationHead& head) {
    const bool ignore_case = head.modifier == "~*";
    PatternPointer pattern = context_.patterns.widen(head.text, ignore_case);
    const auto compile = [&] { pattern = context_.patterns.compile(head.text, ignore_case); };
    if (!context_.report.attempt(*location.block, compile)) location.obstacle = location.block;
    location.patterns.push_back(pattern);
    return location.match.require(pattern);
  }

  void add(const Branch& node, const Match& within) {
    context_.count_case();
    Location location = node.location;
    if (location.match.require(within)) result_.in_order.push_back(std::move(location));
  }

  /// `within`, less the prefixes from `first` on that extend `prefix` and that `counts` picks.
  template <class Counts>
  Match without(Match within, const std::vector<Branch>& prefixes, std::size_t first,
                const std::string& prefix, const Counts& counts) {
    for (std::size_t i = first; i < prefixes.size() && prefixes[i].prefix().starts_with(prefix);
         ++i) {
      if (counts(prefixes[i]))
        within.exceptions.push_back(
            context_.patterns.compile('^' + regex_escaped(prefixes[i].prefix())));
    }
    return within;
  }

  /// Adds the locations in `parent` that end the search. Routes are written in the opposite order,
  /// so where order is free, the last comes first.
  void add_decisive(const Branch& parent, const Match& within, bool is_top) {
    for (auto node = parent.exact.rbegin(); node != parent.exact.rend(); ++node) add(*node, within);
    for (std::size_t i = parent.prefixes.size(); i-- > 0;) {
      const Branch& node = parent.prefixes[i];
      // At the top there are no outer regexes, so nothing else can beat a ^~.
      const auto is_whole = [&](const Branch& each) { return is_top && each.stops_regexes; };
      if (!is_whole(node) && node.exact.empty() && node.regexes.empty() && node.prefixes.empty())
        continue;
      const Match longest = without(within, parent.prefixes, i + 1, node.prefix(),
                                    [&](const Branch& each) { return !is_whole(each); });
      add_decisive(node, longest, false);
      if (is_whole(node)) add_prefixes(node, longest);
    }
    for (const Match& open : is_top ? std::vector{within} : open_to_regexes(parent, within)) {
      for (const Branch& node : parent.regexes) {
        add_decisive(node, open, false);
        add(node, open);
      }
    }
  }

  /// The parts of `within` where the longest prefix in `parent` is not a ^~.
  std::vector<Match> open_to_regexes(const Branch& parent, const Match& within) {
    if (parent.regexes.empty()) return {};
    const auto stops = [](const Branch& each) { return each.stops_regexes; };
    std::vector parts{without(within, parent.prefixes, 0, "", stops)};
    for (std::size_t i = 0; i < parent.prefixes.size(); ++i) {
      const Branch& node = parent.prefixes[i];
      if (node.stops_regexes || parts.front().takes(node.prefix())) continue;
      Match part = without(within, parent.prefixes, i + 1, node.prefix(), stops);
      if (part.require_prefix(node.prefix())) parts.push_back(std::move(part));
    }
    return parts;
  }

  /// Adds `parent` and the prefixes in it. Longer siblings have been added before it.
  void add_prefixes(const Branch& parent, const Match& within) {
    for (auto node = parent.prefixes.rbegin(); node != parent.prefixes.rend(); ++node)
      add_prefixes(*node, within);
    add(parent, within);
  }

  Context& context_;
  Locations result_;
};

}  // namespace

LocationHead::LocationHead(const Directive& block)
    : text(block.arg(block.args.size() > 1 ? 1 : 0)) {
  if (block.args.size() > 1) {
    modifier = block.arg(0);
    if (modifier != "=" && modifier != "^~" && modifier != "~" && modifier != "~*")
      block.fail("this is no modifier");
    return;
  }
  for (const char* start : {"=", "^~", "~*", "~", "@"}) {
    if (!text.starts_with(start)) continue;
    modifier = start;
    text.erase(0, modifier.size());
    return;
  }
}

Locations read_locations(const Directive& server, const Scope& scope, Context& context) {
  return Sorter(context).sort(server, scope);
}

}  // namespace baton::nginx
