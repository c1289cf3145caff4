#include <vector>

#include "config/media_types.hpp"
#include "server/http/date.hpp"
#include "server/http/ranges.hpp"
#include "server/http/target.hpp"
#include "tests/unit/support.hpp"

namespace baton::http {
namespace {

using test::has;

std::string path_of(std::string_view text) {
  Target target;
  if (!parse_target(text, target)) return "malformed";
  return target.has_encoded_slash ? "encoded slash" : target.path;
}

std::string ranges_of(std::string_view header, std::uint64_t size = 100) {
  const RangeChoice choice = choose_ranges(header, size);
  if (choice.kind == RangeChoice::Kind::whole) return "whole";
  std::string text;
  for (const Range& range : choice.ranges()) {
    text += "[" + std::to_string(range.first) + "-" + std::to_string(range.last) + "]";
  }
  return choice.kind == RangeChoice::Kind::partial ? text : "unsatisfiable";
}

TEST_CASE("a path is decoded once and then normalised") {
  CHECK(path_of("/a%20b+c?x=%zz") == "/a b+c");
  CHECK(path_of("/x%252Fy") == "/x%2Fy");
  CHECK(path_of("//a/./b/../c//") == "/a/c/");
  CHECK(path_of("/a/%2e%2E") == "/");
  CHECK(path_of("/a/.") == "/a/");
  CHECK(path_of("HTTP://host:80") == "/");
  CHECK(path_of("/a%2fb") == "encoded slash");
  for (const char* text : {"", "a", "*", "/..", "/a/../../b", "/%2e%2e/x", "/%00", "/%", "/%a",
                           "/%+1", "/%-1", "/a#b", "ftp://a/", "http:///a", "http://u@a/"}) {
    CHECK(path_of(text) == "malformed");
  }
}

TEST_CASE("no target gives a path that could leave the root, and encoding reverses decoding") {
  const std::array parts{"/", "/", ".", "..", "%2e", "%2f", "a", "%25", "%5c", "%0a", "é", "%"};
  test::Random random(5);
  for (int round = 0; round < 20000; ++round) {
    std::string text = "/";
    for (std::size_t n = random.below(9); n > 0; --n) text += random.pick(parts);
    const std::string path = path_of(text);
    if (!path.starts_with('/')) continue;
    REQUIRE_FALSE((has(path, "//") || has(path + "/", "/./") || has(path + "/", "/../")));
    REQUIRE(path_of(encode_path(path)) == path);
  }
}

TEST_CASE("any tail of a path, as it was sent, means the same and never starts with a slash") {
  const std::array parts{"/", "/", "/", ".", "..", "%2e", "%2f", "a", "%25", "@", "%40"};
  test::Random random(8);
  for (int round = 0; round < 20000; ++round) {
    std::string text = "/";
    for (std::size_t n = random.below(12); n > 0; --n) text += random.pick(parts);
    Target target;
    if (!parse_target(text, target)) continue;
    const std::string_view path = target.path;
    const std::string_view tail = path.substr(path.rfind('/', random.below(path.size())) + 1);
    const std::string sent = "/" + as_sent(target, tail);
    Target again;
    REQUIRE((parse_target(sent, again) && again.path.substr(1) == tail));
    REQUIRE_FALSE(sent.starts_with("//"));
  }
}

TEST_CASE("dot segments are hidden, but for a leading .well-known") {
  for (const char* path :
       {"/.env", "/a/.git/x", "/.well-known/.x", "/a/.well-known/x", "/.well-knownx"}) {
    CHECK(is_hidden(path));
  }
  for (const char* path : {"/", "/a.b", "/.well-known", "/.well-known/a"}) {
    CHECK_FALSE(is_hidden(path));
  }
}

TEST_CASE("hosts") {
  for (const char* host : {"a.b", "a:80", "a:", "[::1]", "[::1]:80", ""})
    CHECK(is_valid_host(host));
  for (const char* host : {"a b", "a/b", "a:b", "a, b", "[::1", "[::1]x", "u@a", "[]"}) {
    CHECK_FALSE(is_valid_host(host));
  }
}

TEST_CASE("ranges are trimmed to the file, and a header that we cannot use selects all of it") {
  CHECK(ranges_of("bytes=40-5000") == "[40-99]");
  CHECK(ranges_of("bytes=-5000") == "[0-99]");
  CHECK(ranges_of("Bytes=90-, ,200-300, 0-0") == "[90-99][0-0]");
  CHECK(ranges_of("bytes=1-99999999999999999999999") == "[1-99]");
  CHECK(ranges_of("bytes=100-") == "unsatisfiable");
  CHECK(ranges_of("bytes=-0") == "unsatisfiable");
  CHECK(ranges_of("bytes=0-", 0) == "whole");
  for (const char* header : {"", "bytes=", "bytes=-", "bytes=5", "bytes=5-4", "items=0-1",
                             "bytes=0-1,x", "bytes=--1", "bytes=0-,0-"}) {
    CHECK(ranges_of(header) == "whole");
  }
}

TEST_CASE("chosen ranges lie inside the file and never add up to more than it") {
  const std::array parts{"-", "-", ",", "0", "1", "7", "99", " ", "18446744073709551615"};
  test::Random random(6);
  for (int round = 0; round < 20000; ++round) {
    std::string header = "bytes=";
    for (std::size_t n = random.below(10); n > 0; --n) header += random.pick(parts);
    const std::uint64_t size = random.below(120);
    const RangeChoice choice = choose_ranges(header, size);
    std::uint64_t total = 0;
    for (const Range& range : choice.ranges()) {
      REQUIRE((range.first <= range.last && range.last < size));
      total += range.size();
    }
    REQUIRE(total <= size);
  }
}

TEST_CASE("dates") {
  CHECK(format_date(784111777) == "Sun, 06 Nov 1994 08:49:37 GMT");
  for (const char* text : {"Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT",
                           "Sun Nov  6 08:49:37 1994"}) {
    CHECK(parse_date(text) == 784111777);
  }
  for (const char* text :
       {"", "yesterday", "Sun, 31 Feb 1994 08:49:37 GMT", "Sun, 06 Nov 1994 08:49:37 GMT; x"}) {
    CHECK_FALSE(parse_date(text));
  }
  test::Random random(7);
  for (int round = 0; round < 1000; ++round) {
    const auto time = static_cast<std::time_t>(random.below(10'000'000'000));
    REQUIRE(parse_date(format_date(time)) == time);
  }
}

TEST_CASE("a media type comes from the last extension of the file's own name") {
  const config::MediaTypes types;
  CHECK(types.of("/a.b/P.JPG") == "image/jpeg");
  CHECK(types.of("/a.min.mjs") == "text/javascript; charset=utf-8");
  CHECK(types.of("/a.html/readme") == "application/octet-stream");
}

}  // namespace
}  // namespace baton::http
