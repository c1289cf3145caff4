#include <algorithm>
#include <deque>

#include "config/load.hpp"
#include "core/escape.hpp"
#include "server/access/client_address.hpp"
#include "server/http/coding.hpp"
#include "server/http/router.hpp"
#include "tests/unit/support.hpp"

namespace baton::http {
namespace {

using config::Glob;
using Names = std::span<const std::string>;

/// The definition of a match, by trying every way.
bool name_matches(std::string_view glob, std::string_view name) {
  if (glob.empty()) return name.empty();
  if (glob[0] != '*')
    return name.starts_with(glob[0]) && name_matches(glob.substr(1), name.substr(1));
  return name_matches(glob.substr(1), name) ||
         (!name.empty() && name_matches(glob, name.substr(1)));
}

bool path_matches(Names glob, Names path) {
  if (glob.empty()) return path.empty();
  if (glob[0] == "**" && path_matches(glob.subspan(1), path)) return true;
  if (path.empty()) return false;
  if (glob[0] == "**") return path_matches(glob, path.subspan(1));
  return name_matches(glob[0], path[0]) && path_matches(glob.subspan(1), path.subspan(1));
}

std::string join(Names names) {
  std::string path;
  for (const std::string& name : names) path.append("/").append(name);
  return path;
}

TEST_CASE("a glob set matches just what its globs match one by one") {
  test::Random random(9);
  const auto make = [&](const std::vector<std::string>& choices) {
    std::vector<std::string> names(1 + random.below(4));
    for (std::string& name : names) name = random.pick(choices);
    if (random.below(5) == 0) names.emplace_back();
    return names;
  };
  std::vector<std::vector<std::string>> globs;
  config::GlobSet set;
  for (std::uint32_t id = 0; id < 150; ++id) {
    globs.push_back(make({"a", "ab", "*", "**", "**", "a*", "*b", "a*a", "*b*", "a*b*a"}));
    set.add(Glob(join(globs.back())), id);
  }
  for (int round = 0; round < 500; ++round) {
    const std::vector<std::string> path = make({"a", "b", "ab", "aa", "aba", "ba"});
    config::GlobSet::Ids expected;
    for (std::uint32_t id = 0; id < globs.size(); ++id) {
      if (path_matches(globs[id], path)) expected.push_back(id);
    }
    config::GlobSet::Ids found;
    set.match(join(path), found);
    std::sort(found.begin(), found.end());
    REQUIRE(found == expected);
  }
}

TEST_CASE("the rest is what ** matched") {
  CHECK(Glob("/blog/**").rest_of("/blog/a/b/") == "a/b/");
  CHECK(Glob("/blog/**").rest_of("/blog").empty());
  CHECK(Glob("/*/x/**/index.html").rest_of("/u/x/a/b/index.html") == "a/b");
  CHECK(Glob("/**/index.html").rest_of("/index.html").empty());
}

TEST_CASE("a glob that could be meant differently is refused") {
  for (const char* text :
       {"", "*.css", "/a**", "/a//b", "/../a", "/*.{js,css}", "/[ab]", "/a%20b"}) {
    CHECK_THROWS_AS(Glob{text}, std::invalid_argument);
  }
  CHECK(Glob(R"(/\[id\]\*)").segments().at(0).matches("[id]*"));
}

TEST_CASE("an exact host beats the longest wildcard, which beats the catch-all") {
  const config::Config config = config::parse({.text = R"(site = [
      { root = "/", hosts = "*.a.test" }, { root = "/", hosts = "*.b.a.test" },
      { root = "/", hosts = ["X.b.a.test.", "[::1]"] }, { root = "/" }])"});
  std::deque<Site> sites;
  HostTable hosts;
  for (const config::Site& site : config.sites) hosts.add(sites.emplace_back(site, sites.size()));
  for (const auto& [host, number] : {std::pair{"b.a.test", 0U},
                                     {"p.q.a.test:80", 0U},
                                     {"y.B.a.test", 1U},
                                     {"x.b.a.test.:1", 2U},
                                     {"[::1]:80", 2U},
                                     {"a.test", 3U},
                                     {"xa.test", 3U},
                                     {".a.test", 3U},
                                     {"", 3U}}) {
    CHECK(hosts.find(host)->number == number);
  }
}

std::string accepted(std::string_view header) {
  const AcceptedCodings codings = accepted_codings(header);
  std::string names;
  for (const Coding coding : codings.best_first()) names.append(name_of(coding)).append(" ");
  return names;
}

TEST_CASE("codings are chosen by the client's weights, and then by ours") {
  CHECK(accepted("gzip, deflate, br, zstd") == "br zstd gzip ");
  CHECK(accepted("GZIP ; Q=1.0, br;q=0.5") == "gzip br ");
  CHECK(accepted("*, br;q=0") == "zstd gzip ");
  CHECK(accepted("gzip;q=0.001") == "gzip ");
  for (const char* header :
       {"", "br;q=0.000", "not-br", "brotli", "*;q=0", "gzip;q=x", "gzip;q=0.5, identity"}) {
    CHECK(accepted(header).empty());
  }
}

TEST_CASE("X-Forwarded-For counts only as far as trusted proxies wrote it") {
  const std::array trusted{Cidr::parse("10.0.0.0/8")};
  const auto client = [&](const char* peer, const char* header) {
    std::string text;
    access::client_address(*IpAddress::parse(peer), header, trusted).append_to(text);
    return text;
  };
  CHECK(client("192.0.2.1", "198.51.100.1") == "192.0.2.1");
  CHECK(client("10.0.0.1", "") == "10.0.0.1");
  CHECK(client("10.0.0.1", "10.9.9.9, 192.0.2.7:443, 10.0.0.2") == "192.0.2.7");
  CHECK(client("10.0.0.1", "[2001:db8::1]:80") == "2001:db8::1");
  CHECK(client("10.0.0.1", "192.0.2.7, unknown") == "0.0.0.0");
}

TEST_CASE("a CIDR range holds addresses of its own family only") {
  const auto holds = [](const char* range, const char* address) {
    return Cidr::parse(range).contains(*IpAddress::parse(address));
  };
  CHECK(holds("192.0.2.0/25", "192.0.2.127"));
  CHECK_FALSE(holds("192.0.2.0/25", "192.0.2.128"));
  CHECK(holds("0.0.0.0/0", "203.0.113.1"));
  CHECK_FALSE(holds("::/0", "203.0.113.1"));
  for (const char* text : {"", "192.0.2.0/33", "192.0.2.0/", "192.0.2.1/24", "192.0.2", "::/129"}) {
    CHECK_THROWS_AS(Cidr::parse(text), std::invalid_argument);
  }
}

TEST_CASE("escaped text is valid UTF-8 without markup, and keeps to its size") {
  CHECK(html_escaped("<é&\xff\xed\xa0\x80") == "&#x3C;é&#x26;\ufffd\ufffd\ufffd\ufffd");
  std::string json;
  append_json_escaped(json, "\"é\n\xc0\xaf");
  CHECK(json == "\\u0022é\\u000A\ufffd\ufffd");
  for (std::size_t limit = 3; limit < 40; ++limit) {
    std::string cut;
    append_json_escaped(cut, std::string(20, '"'), limit);
    CHECK((cut.size() <= limit && cut.ends_with("...")));
  }
}

}  // namespace
}  // namespace baton::http
