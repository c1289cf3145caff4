#include "server/http/responder.hpp"

#include <map>

#include "config/load.hpp"
#include "server/http/date.hpp"
#include "tests/unit/support.hpp"

namespace baton::http {
namespace {

using test::has;
using Fields = std::vector<std::pair<std::string, std::string>>;

constexpr std::time_t modified = 1'700'000'000;

struct Fixture : Services {
  Fixture() { add("/f.txt", "0123456789"); }
  virtual ~Fixture() = default;

  void add(const std::string& path, const std::string& bytes, std::time_t time = modified) {
    auto file = std::make_shared<File>(File{.content = make_piece(bytes).content,
                                            .size = bytes.size(),
                                            .modified = time,
                                            .tag = "\"t\"",
                                            .media_type = "text/plain"});
    file->build_fields();
    files[path] = {Found::Kind::file, file};
  }

  Found find(const Lookup& lookup, Wait& /*wait*/) override {
    return files[std::string(lookup.path)];
  }

  // This site's settings and these requests never lead here.
  Found list(const Lookup&, const FolderView&, Wait&) override { throw std::logic_error("list"); }
  FoundRules find_rules(const config::Root&, Wait&) override { throw std::logic_error("rules"); }
  Found encode(const Lookup&, const std::shared_ptr<const File>&, const AcceptedCodings&,
               Wait&) override {
    throw std::logic_error("encode");
  }
  std::unique_ptr<Relay> forward(const Inquiry&, const Rules&, std::string_view) override {
    return nullptr;
  }
  const config::Users& users(const config::SecretFile&) override {
    throw std::logic_error("users");
  }
  std::string key_authorization(std::string_view, std::string_view, RequestContext&) override {
    throw std::logic_error("key_authorization");
  }
  Login log_in(const config::Users&, std::string_view, Wait&) override {
    throw std::logic_error("log_in");
  }
  ClientCheck check_client(const RequestContext&) override {
    throw std::logic_error("check_client");
  }
  bool certificate_covers(const Site&, std::string_view) override {
    throw std::logic_error("covers");
  }
  Duration charge(std::uint64_t, const config::Rate&, const IpAddress&) override {
    throw std::logic_error("charge");
  }

  /// The status, or 0 if the request was parked.
  int ask(std::string_view target, const Fields& fields = {}, std::string_view method = "GET") {
    Request request;
    request.set_method(method);
    request.target = target;
    for (const auto& [name, value] : fields) request.add_field(name, value);
    RequestContext context;
    HostTable hosts;
    hosts.add(site);
    const Response* answer = responder.respond(request, hosts, modified + 100, context);
    if (answer == nullptr) return 0;
    head = answer->fields;
    body.clear();
    for (const Piece& piece : answer->body) {
      body += piece.content->bytes.substr(piece.offset, piece.size);
    }
    return answer->status;
  }

  config::Config config = config::parse({.text = "[[site]]\nroot = '/r'\nindex = ['a', 'b']"});
  Site site{config.sites[0], 0};
  std::map<std::string, Found> files;
  Responder responder{*this};
  std::string head;
  std::string body;
};

TEST_CASE_FIXTURE(Fixture, "a lookup that is not ready parks the request until it is") {
  files["/slow"] = {Found::Kind::not_yet};
  CHECK(ask("/slow") == 0);
  add("/slow", "done");
  CHECK(ask("/slow") == 200);
  CHECK(body == "done");
}

TEST_CASE_FIXTURE(Fixture, "each kind of failure has its status, and none may be cached") {
  using Kind = Found::Kind;
  for (const auto& [kind, status] : {std::pair{Kind::missing, 404},
                                     {Kind::forbidden, 403},
                                     {Kind::unavailable, 503},
                                     {Kind::failed, 500}}) {
    files["/x"] = {kind};
    CHECK(ask("/x") == status);
    CHECK(has(head, "Cache-Control: no-store\r\n"));
  }
}

TEST_CASE_FIXTURE(Fixture,
                  "the first index that is a file wins, but an error does not fall through") {
  files["/d/a"] = {Found::Kind::folder};
  add("/d/b", "second");
  CHECK(ask("/d/") == 200);
  CHECK(body == "second");
  files["/d/a"] = {Found::Kind::unavailable};
  CHECK(ask("/d/") == 503);
}

TEST_CASE_FIXTURE(Fixture, "a folder redirect cannot point to another host") {
  files["/\\evil.test"] = files["/evil.test"] = {Found::Kind::folder};
  CHECK(ask("//evil.test?v=2") == 301);
  CHECK(has(head, "Location: ./evil.test/?v=2\r\n"));
  CHECK(ask("/\\evil.test") == 301);
  CHECK(has(head, "Location: ./%5Cevil.test/\r\n"));
}

TEST_CASE_FIXTURE(Fixture, "conditions are weighed in the order of the RFC") {
  const std::string same = format_date(modified);
  const std::string before = format_date(modified - 1);
  CHECK(ask("/f.txt", {{"If-None-Match", "\"a,b\", W/\"t\""}}) == 304);
  CHECK(ask("/f.txt", {{"If-None-Match", "\"a\""}, {"if-none-match", "\"t\""}}) == 304);
  CHECK(ask("/f.txt", {{"If-None-Match", "\"a\""}, {"If-Modified-Since", same}}) == 200);
  CHECK(ask("/f.txt", {{"If-Modified-Since", same}}) == 304);
  CHECK(ask("/f.txt", {{"If-Modified-Since", before}}) == 200);
  CHECK(ask("/f.txt", {{"If-Match", "W/\"t\""}}) == 412);
  CHECK(ask("/f.txt", {{"If-Match", "\"t\""}, {"If-Unmodified-Since", before}}) == 200);
  CHECK(ask("/f.txt", {{"If-Unmodified-Since", before}, {"If-None-Match", "*"}}) == 412);
  CHECK(ask("/f.txt", {{"Range", "bytes=1-2"}, {"If-Range", same}}) == 206);
  CHECK(ask("/f.txt", {{"Range", "bytes=1-2"}, {"If-Range", "W/\"t\""}}) == 200);
}

TEST_CASE_FIXTURE(Fixture, "a date that a build has fixed validates nothing") {
  add("/nix", "0123", 1);
  CHECK(ask("/nix", {{"If-Modified-Since", format_date(1)}}) == 200);
  CHECK(ask("/nix", {{"Range", "bytes=1-2"}, {"If-Range", format_date(1)}}) == 200);
}

TEST_CASE_FIXTURE(Fixture, "HEAD gets the fields of GET and no body") {
  for (const char* target : {"/f.txt", "/missing", "/%zz"}) {
    const int status = ask(target);
    const std::string get_head = head;
    CHECK(ask(target, {}, "HEAD") == status);
    CHECK(head == get_head);
    CHECK(body.empty());
  }
}

}  // namespace
}  // namespace baton::http
