#include "config/load.hpp"

#include "tests/unit/support.hpp"

namespace baton::config {
namespace {

using test::has;

Config load_text(const std::string& text) {
  return config::parse(Source{.name = "b.toml", .folder = "/etc/baton", .text = text});
}

std::string errors_of(const std::string& text) {
  try {
    load_text(text);
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "";
}

const std::string site = "[[site]]\nroot = \"public\"\n";

TEST_CASE("the smallest config gets the defaults") {
  const Config config = load_text(site);
  CHECK_FALSE(config.workers);
  CHECK(config.user == "nobody");
  CHECK(config.limits.header_size == 32768);
  CHECK((config.limits.idle_timeout == 75s));
  CHECK(config.sites.at(0).listen.at(0).addresses.at(0).text() == "127.0.0.1:8080");
  CHECK(has(config.effective, "root = \"/etc/baton/public\""));
}

TEST_CASE("sizes and durations take fractions and stray spaces, but need their unit") {
  const Config config =
      load_text("[limits]\ncache_size = \" 1.5 MiB \"\nsend_timeout = \"0.5m\"\n" + site);
  CHECK(config.limits.cache_size == 1536 * 1024);
  CHECK((config.limits.send_timeout == 30s));
  for (const char* value : {"10", "\"10\"", "\"-1s\"", "\"1e3s\"", "\"s\"", "\"0s\"", "\"999d\""}) {
    CHECK(has(errors_of(fmt::format("[limits]\nsend_timeout = {}\n{}", value, site)),
              "b.toml:2:16: error: send_timeout: "));
  }
}

TEST_CASE("all errors are reported in the order of the file, each with its line") {
  CHECK(errors_of("workers = true\n" + site + "hiden = true\n") ==
        "b.toml:1:11: error: workers: expected \"auto\" or a whole number from 1 to 1024\n"
        "    workers = true\n"
        "              ^\n"
        "b.toml:4:1: error: unknown key \"hiden\" in [[site]]; did you mean \"hidden\"?\n"
        "    hiden = true\n"
        "    ^");
}

TEST_CASE("a key in the wrong table is pointed to the right one") {
  CHECK(has(errors_of(site + "workers = 2\n"), "belongs at the top"));
  CHECK(has(errors_of("root = \"x\"\n"), "belongs under [[site]]"));
  CHECK(has(errors_of("idle_timeout = \"1s\"\n" + site), "belongs under [limits]"));
}

TEST_CASE("the effective config loads to itself from any folder") {
  const Config config = load_text("pid_file = 'a \"é\\\t.pid'\n" + site + "listen = \":80\"\n");
  CHECK(
      config::parse(Source{.name = "x", .folder = "/other", .text = config.effective}).effective ==
      config.effective);
}

TEST_CASE("deeply nested keys are refused wherever they hide") {
  std::string key = "a";
  for (int i = 0; i < 100'000; ++i) key += ".a";
  for (const std::string& text :
       {key + " = 1", "[" + key + "]", "x = [\"\"\"\n\"\"\", {" + key + " = 1}]",
        "x = ['\\', {" + key + " = 1}]"}) {
    CHECK(has(errors_of(text), "nested too deeply"));
  }
  CHECK(errors_of("# " + key + "\n" + site).empty());
  CHECK(has(errors_of("x = " + std::string(100'000, '[')), "error"));
}

TEST_CASE("a config that would take gigabytes to parse is refused before it is parsed") {
  // The first line is a syntax error, which is all that the parser would report.
  for (const std::string item : {"a.b.c.d.e.f = 1\n", "[[a]]\n", "1,", "{},"}) {
    std::string text = "?\n";
    while (text.size() < 8'000'000) text += item;
    CHECK(has(errors_of(text), "over 1000000 keys, values and tables"));
  }
  CHECK(has(errors_of("?\na.b.c.d.e.f.g.h.i.j = 1"), "nested too deeply"));
}

TEST_CASE("a damaged config loads or gets an error with a position") {
  const std::string whole = load_text(site).effective;
  const std::string_view alphabet = "[]{}\"'=.,#\n\r\\ 0a$\xff";
  test::Random random(3);
  for (int round = 0; round < 1500; ++round) {
    std::string text = whole;
    const std::size_t at = random.below(text.size());
    // A changed address could send the resolver to the network.
    if (text.compare(text.rfind('\n', at) + 1, 6, "listen") == 0) continue;
    text.replace(at, 1, random.below(3), random.pick(alphabet));
    const std::string errors = errors_of(text);
    REQUIRE((errors.empty() || errors.starts_with("b.toml:")));
  }
}

TEST_CASE("an effective config keeps each table with its site, however that is printed") {
  const std::string headers = "headers = { X-Long = '" + std::string(200, 'x') + "' }\n";
  std::string text = "acme.email = 'a@a.test'\n";
  for (const char* host : {"a", "b"}) {
    text +=
        fmt::format("[[site]]\nhosts = '{0}'\nroot = '/r'\n{1}[[site.route]]\npath = '/{0}'\n{1}",
                    host, headers);
  }
  const Config config = parse_effective(parse({.text = text}).effective);
  CHECK(config.acme.has_value());
  REQUIRE(config.sites.size() == 2);
  for (const Site& each : config.sites) {
    REQUIRE(each.routes.size() == 2);
    CHECK(each.routes[1].label == "/" + each.name());
    for (const Route& route : each.routes) CHECK(route.headers.size() == 1);
  }
}

}  // namespace
}  // namespace baton::config
