#include <algorithm>

#include "config/glob_set.hpp"
#include "config/load.hpp"
#include "config/log_template.hpp"
#include "config/placeholders.hpp"
#include "server/http/coding.hpp"
#include "server/http/date.hpp"
#include "server/http/locations.hpp"
#include "server/http/ranges.hpp"
#include "server/http/router.hpp"
#include "server/http/rule_files.hpp"
#include "server/http/target.hpp"
#include "server/net/preface.hpp"
#include "server/net/proxy_header.hpp"
#include "tests/fuzz/targets.hpp"

namespace baton::fuzz {
namespace {

using namespace http;

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

void check_log_template(std::string_view input) try {
  const auto parsed = config::LogTemplate::parse(input);
  require(std::cmp_equal(parsed.field_count, std::ranges::count(input, '{')),
          "each brace opens a field");
  std::string line;
  config::expand(parsed.text, line,
                 [&](std::string_view name) { line.append("{").append(name) += '}'; });
  require(line == input, "the text around the fields is kept");
  require(!has(input, "\n"), "a template makes one line");
} catch (const std::invalid_argument&) {
  return;  // A refusal is a right answer.
}

void check_target(std::string_view input) {
  http::Target target;
  if (!parse_target(input, target)) return;
  const std::string closed = target.path + "/";
  require(target.path.starts_with('/') && !has(target.path, "//") && !has(closed, "/./") &&
              !has(closed, "/../") && !contains(closed, '\0'),
          "a path cannot leave the root");
  require(std::none_of(target.query.begin(), target.query.end(), is_control),
          "a query is one line");
  const std::string encoded = encode_path(target.path);
  http::Target again;
  require(parse_target(encoded, again) && again.path == target.path, "encoding reverses decoding");
}

void check_ranges(std::string_view input) {
  for (const std::uint64_t size : {0UL, 1UL, 100UL, 5UL << 30, UINT64_MAX / 2}) {
    const RangeChoice choice = choose_ranges(input, size);
    std::uint64_t total = 0;
    for (const Range& range : choice.ranges()) {
      require(range.first <= range.last && range.last < size, "a range lies inside the file");
      total += range.size();
      require(total <= size, "ranges add up to no more than the file");
    }
    require((choice.count > 0) == (choice.kind == RangeChoice::Kind::partial), "a 206 has a range");
  }
}

void check_date(std::string_view input) {
  const auto time = parse_date(input);
  require(!time || parse_date(format_date(*time)) == time, "a date survives being written");
}

void check_accept_encoding(std::string_view input) {
  const AcceptedCodings accepted = accepted_codings(input);
  for (const Coding coding : accepted.best_first()) {
    require(has(lower_case(input), name_of(coding)) || contains(input, '*'),
            "a coding was offered");
    require(std::count(accepted.storage.begin(), accepted.storage.end(), coding) == 1, "once each");
  }
  const int weight = weight_of_name(input, "text/html");
  require(weight >= 0 && weight <= 1000, "a weight is in range");
}

/// The input is a glob and a path, on two lines. The oracle fills in a table of prefixes.
void check_glob(std::string_view input) try {
  const config::Glob glob(take_until(input, '\n'));
  http::Target target;
  if (!parse_target(input, target)) return;
  std::vector<std::string_view> names;
  for (std::string_view rest = target.path; !rest.empty();) {
    names.push_back(rest.substr(1, rest.find('/', 1) - 1));
    rest.remove_prefix(1 + names.back().size());
  }
  std::vector<bool> matched(names.size() + 1);  // By how many names the segments so far have used.
  matched[0] = true;
  for (const config::Glob::Segment& segment : glob.segments()) {
    std::vector<bool> next(matched.size());
    next[0] = segment.is_any_depth() && matched[0];
    for (std::size_t i = 1; i < next.size(); ++i) {
      next[i] = segment.is_any_depth() ? matched[i] || next[i - 1]
                                       : matched[i - 1] && segment.matches(names[i - 1]);
    }
    matched = next;
  }
  config::GlobSet set;
  set.add(glob, 7);
  config::GlobSet::Ids ids;
  set.match(target.path, ids);
  require(ids.size() == (matched.back() ? 1 : 0), "the trie agrees with the definition");
  if (!ids.empty() && glob.has_name("a")) {
    const std::string_view captured = glob.capture(target.path, "a");
    require(!captured.empty() && !contains(captured, '/'), "a capture is part of one segment");
  }
  if (ids.empty() || !glob.has_any_depth()) return;
  const std::string_view rest = glob.rest_of(target.path);
  require(has(target.path, rest) && !rest.starts_with('/'),
          "the rest is a relative part of the path");
} catch (const std::invalid_argument&) {
  // The glob was refused.
}

void check_location(std::string_view location) {
  const auto is_unsafe = [](char c) { return is_control(c) || c == ' ' || c == '\\'; };
  require(std::none_of(location.begin(), location.end(), is_unsafe), "a location is one word");
  require(!location.starts_with("//"), "a path names no host");
}

/// The input is a target, whose parts go into redirects.
void check_captures(std::string_view input) {
  static const config::Config config = config::parse({"fuzz.toml", "/nonexistent", R"(
      [[site]]
      root = "."
      route = [{ regex = '^/r(.*)', redirect = "/{1}?q={1}" },
               { path = "/g/{a}-{b}/**/x{c}", ignore_case = true, redirect = "/{rest}/{a}{b}{c}" },
               { path = "/p/**", redirect = "{path}/" }])"});
  static const Site site(config.sites.front(), 0);
  http::Target target;
  if (!parse_target(input, target)) return;
  Router router;
  const Rules& rules = router.rules(site, target.path);
  if (rules.answer == nullptr) return;
  target.query = {};
  check_location(configured_location(rules.answer->redirect, rules.answer_from, target, "a"));
}

/// The input is a target on one line, and then the file.
void check_redirects_file(std::string_view input) {
  http::Target target;
  if (!parse_target(take_until(input, '\n'), target) || contains(target.query, '\\')) return;
  const RuleFiles files(input, "", "");
  files.guards_of(target.path, target.path, {"a.test"}, true);
  const auto match = files.redirects.match(target, {"a.test"});
  if (match && match->status / 100 == 3) check_location(match->destination);
}

void check_headers_file(std::string_view input) {
  http::Target target;
  if (!parse_target(take_until(input, '\n'), target)) return;
  std::string lines;
  RuleFiles("", input, "").headers.match(target.path, {"a.test"}, lines);
  for (std::string_view rest = lines; !rest.empty();) {
    std::string_view value = take_until(rest, '\n');
    if (value.empty()) continue;  // It ends a rule.
    const std::string name = lower_case(take_until(value, ':'));
    require(is_token(name) && name != "content-length", "a field cannot frame the message");
    require(!contains(value, '\r') && !contains(value, '\0'), "a value is one line");
  }
}

void check_config(std::string_view input) try {
  // These keys name files, which must stay in a folder that does not exist.
  for (const char* key : {"include", "users", "certificate", "key"}) {
    if (has(input, key) && input.find_first_of("/\\$") != input.npos) return;
  }
  const config::Config config = config::parse({"fuzz.toml", "/nonexistent", std::string(input)});
  try {
    require(config::parse({"effective", "", config.effective}).effective == config.effective,
            "the effective config loads to itself");
  } catch (const config::ConfigError& error) {
    require(false, error.what());
  }
} catch (const config::ConfigError& error) {
  require(std::string_view(error.what()).starts_with("fuzz.toml"), "an error names its file");
}

/// What follows the preface, and who the client is, must not depend on how the bytes are split.
void check_preface(std::string_view input) {
  const auto read = [&](std::size_t step) {
    net::Preface preface(true);
    std::optional<IpAddress> client;
    for (std::size_t at = 0; at < input.size(); at += step) {
      const net::Preface::Result result = preface.read(input.substr(at, step), false);
      if (result.client) client = result.client;
      if (result.next == net::Preface::Next::error)
        return std::tuple(result.next, client, std::string());
      if (result.next == net::Preface::Next::more) continue;
      const std::string_view unread = input.substr(std::min(at + step, input.size()));
      return std::tuple(result.next, client, std::string(result.rest).append(unread));
    }
    require(input.size() < net::max_proxy_header_size + 4, "a preface has a limit");
    return std::tuple(net::Preface::Next::more, client, std::string());
  };
  const auto whole = read(input.size() + 1);
  require(read(1) == whole && read(7) == whole, "any split gives the same preface");
  require(input.ends_with(std::get<2>(whole)), "the rest is the end of the input");
}

constexpr const char* config_seed = R"(workers = 2
trusted_proxies = ["10.0.0.0/8", "unix"]
media_types = { gpx = "application/gpx+xml" }
log = { access = "off", format = "json" }
limits = { header_size = "1.5KiB", idle_timeout = "${NOT_SET:-1m}" }
status.listen = "[::1]:0"
[[site]]
root = 'a $${b}'
hosts = ["*.a.test"]
error_pages = { 404 = "/404.html" }
[[site.route]]
path = ["/a/**", "/*.b"]
headers = { Vary = "Origin" }
redirect = "https://a.test/{rest}"
status = 301
allow = "all"
auth = false
rate = "20/s"
bandwidth = "1MiB/s"
burst = 5
[[site.route]]
regex = '^/(?P<a>.+)\.[0-9]+$'
header = { X-A = "(?i)b" }
try = ["{path}", "/{a}"]
variants = "avif"
[[site.route]]
type = "text/*"
)";

}  // namespace

std::vector<Target> parser_targets() {
  return {
      {"target", check_target, {"/a/./b/../%2e%41?q=1", "http://[::1]:80//x/"}},
      {"log-template", check_log_template, {"{client} [{time}] \"{header.cf-ray}\"\t{status}."}},
      {"ranges", check_ranges, {"bytes=0-9, 90-,-5", "bytes=1-18446744073709551616"}},
      {"date",
       check_date,
       {"Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT",
        "Sun Nov  6 08:49:37 1994"}},
      {"accept-encoding", check_accept_encoding, {"gzip;q=0.5, br, zstd;q=0, *;q=1.0, identity"}},
      {"glob",
       check_glob,
       {"/a/**/*.b*c\n/a/x/y/z.bbc", "/**/\\[a\\]/**/\n/[a]/", "/**/{b}-{a}.c/*\n/x/1-2.c/"}},
      {"captures", check_captures, {"/r/%5C%0d%0a/a%2Fb", "/G/a-b/c/d/Xe", "/p//./a%20b/"}},
      {"_redirects",
       check_redirects_file,
       {"/a/b/c.js?id=%2F\n# note\n/x /y\n/a/:n/*.js id=:id /:id/:splat?n=:n 302!\n",
        "/ab/c/d/\nhttp://a.test/a*/:n https://b.test/:splat#:n\n/* /404.html 404"}},
      {"_headers",
       check_headers_file,
       {"/a/%0d%0a/bc\n/a/:n/b*c\n  X-A: :n :splat\n  ! X-B\n/*\r\n  X-A: 2\r\n"}},
      {"preface",
       check_preface,
       {"PROXY TCP6 ::2 ::1 1 2\r\nPRI * ", "PROXY UNKNOWN\r\nGET",
        std::string("\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0dghijklmnopqrsPUT", 32)}},
      {"config",
       check_config,
       {config_seed, "include = '*'\n[[site]]\nauth.users = 'u'\nkey = 'k'"}},
  };
}

}  // namespace baton::fuzz
