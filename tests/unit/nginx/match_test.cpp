#include "server/nginx/match.hpp"

#include <doctest/doctest.h>

#include <random>

#include "server/nginx/route_index.hpp"

namespace baton::nginx {
namespace {

using Words = std::vector<std::string>;

std::string joined_at_random(const Words& words, std::size_t most, std::mt19937& random) {
  std::string text;
  for (std::size_t count = random() % (most + 1); count > 0; --count) {
    text += words[random() % words.size()];
  }
  return text;
}

Match match_for(const std::string& regex, Patterns& patterns) {
  Match match;
  match.require(patterns.compile(regex));
  return match;
}

/// The importer lets baton send an index only where these answers are "no".
void check_ending(const Match& match, const std::string& path, const std::string& lead,
                  const std::string& ending, Patterns& patterns) {
  const bool before = match.takes(path + lead);
  const bool after = match.takes(path + lead + ending);
  if (after) REQUIRE(match.may_end_with(lead + ending));
  if (before && !after) REQUIRE(match.may_lose(lead, ending));
  if (before || !after) return;
  REQUIRE(match.may_gain(lead, ending));
  REQUIRE(match.without_ending(lead, ending, patterns).takes(path + lead));
}

TEST_CASE("what an ending does to a match is never ruled out") {
  const Words atoms{"/",    "/",    "a",    "b",     "i",      "\\.",   "h",       ".",  ".*",
                    ".+",   "(.*)", "(.+)", "[^/]+", "[^.]*",  "(a|/)", "(/|$)",   "/?", "(/.*)?",
                    "a{2}", "\\w+", "|",    "\\x68", "(?i:I)", "\\b",   "(a/|b.*)"};
  std::mt19937 random(1);
  Patterns patterns;
  for (int round = 0; round < 1500; ++round) {
    std::string regex = joined_at_random({"^", "^/"}, 1, random);
    regex += joined_at_random(atoms, 4, random);
    regex += joined_at_random({"$"}, 1, random);
    CAPTURE(regex);
    Match match;
    const PatternPointer pattern = patterns.compile(regex);
    if (!(round % 3 == 0 ? match.exclude(pattern) : match.require(pattern))) continue;
    for (int sample = 0; sample < 10; ++sample) {
      const std::string path = '/' + joined_at_random({"a", "b", "a/", "b/", ".h"}, 3, random);
      CAPTURE(path);
      check_ending(match, path == "/" ? "" : path, "/", "i.h", patterns);
      check_ending(match, path, "", ".h", patterns);
      check_ending(match, path, "", "/", patterns);
    }
  }
}

Match random_match(Patterns& patterns, std::mt19937& random) {
  Match match{'/' + joined_at_random({"a", "b", "/", "A"}, 3, random), random() % 3 == 0};
  if (random() % 2 == 0) return match;
  std::string regex = joined_at_random({"^", "^/", "^/"}, 1, random);
  regex += joined_at_random({"a", "b", "/", "a?", ".*", "(a|b)", "$"}, 3, random);
  Match narrowed;
  return narrowed.require(patterns.compile(regex, random() % 3 == 0)) ? narrowed : match;
}

TEST_CASE("the index of routes finds all that a search through them would, in order") {
  std::mt19937 random(2);
  Patterns patterns;
  Routes routes(200);
  for (Route& route : routes) route.match = random_match(patterns, random);
  const RouteIndex index(routes);
  for (int round = 0; round < 300; ++round) {
    const Match paths = random_match(patterns, random);
    std::vector<const Route*> overlapping;
    for (const Route& route : routes) {
      if (route.match.may_overlap(paths)) overlapping.push_back(&route);
    }
    REQUIRE(index.overlapping(paths) == overlapping);
    REQUIRE(index.has_overlap(paths) == !overlapping.empty());
  }
}

TEST_CASE("usual expressions do not tell a folder from its index") {
  Patterns patterns;
  for (const char* regex : {"\\.(css|js|htm)$", "^/old/(.*)$", "^/api(/|$)", "^/docs(/.*)?$",
                            "/\\.", "^/blog/(\\d+)/(?<rest>.*)$"}) {
    CAPTURE(regex);
    CHECK_FALSE(match_for(regex, patterns).may_gain("/", "index.html"));
    CHECK_FALSE(match_for(regex, patterns).may_lose("/", "index.html"));
  }
}

}  // namespace
}  // namespace baton::nginx
