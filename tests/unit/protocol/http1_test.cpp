#include "server/protocol/http1/session.hpp"

#include "tests/unit/support.hpp"

namespace baton::protocol {
namespace {

using test::has;

/// Answers each request with its own target.
struct Peer final : Handler {
  Peer() { session.start(*this, 1024); }

  http::Response* respond(Exchange& exchange) override {
    if (exchange.request.target == parked_target) return nullptr;
    response = {.status = 200, .body = {make_piece(std::string(exchange.request.target))}};
    if (file.content) response.body = {file};
    return &response;
  }

  http::Response& refuse(Exchange& /*exchange*/, int status) override {
    return response = {status};
  }

  void finish(const Exchange& /*exchange*/, std::uint64_t body_bytes_sent) override {
    finished.push_back(body_bytes_sent);
  }

  std::unique_ptr<http::BodySource> open_body(const Piece& /*piece*/) override {
    return std::move(source);
  }
  std::size_t room(std::size_t wanted) override { return wanted; }
  bool sends_in_place() const override { return true; }
  void report_close(Closed /*what*/, CloseReason reason, std::string_view /*detail*/) override {
    reasons.push_back(reason);
  }

  std::string pump() {
    std::string replies;
    do {
      session.answer({.mode = mode});
      replies += test::drain(session.output());
      session.report_sent();
    } while (session.need() == Need::turn && !replies.empty() && parked_target.empty() &&
             mode != Mode::hand_over);
    return replies;
  }

  std::string send(std::string_view bytes) {
    if (!session.wants_input()) return "";
    session.receive(bytes, {});
    return pump();
  }

  http1::Session session;
  http::Response response;
  std::string parked_target;
  Piece file;  // If set, it is the body, and `source` reads it.
  std::unique_ptr<http::BodySource> source;
  Mode mode = Mode::normal;
  std::vector<std::uint64_t> finished;
  std::vector<CloseReason> reasons;
};

std::string get(const std::string& target, const std::string& fields = "") {
  return "GET " + target + " HTTP/1.1\r\nHost: a\r\n" + fields + "\r\n";
}

std::string ok(const std::string& target, const std::string& fields = "") {
  return "HTTP/1.1 200 OK\r\n" + fields + "\r\n" + target;
}

const std::string closes = "Connection: close\r\n";

TEST_CASE("a disk that answers while the socket is full is asked again when it has drained") {
  struct SlowDisk final : http::BodySource {
    Available available(std::uint64_t /*offset*/, std::uint64_t /*wanted*/) override {
      return {Status::waiting};
    }
    Status read(std::uint64_t /*offset*/, std::span<char> /*buffer*/) override { return {}; }
    bool is_intact() const override { return true; }
    int descriptor() const override { return -1; }
  };
  auto content = std::make_shared<Content>();
  content->file = memory_file();
  Peer peer;
  peer.file = {content, 0, 10};
  peer.source = std::make_unique<SlowDisk>();
  peer.session.receive(get("/"), {});
  peer.session.answer({});
  CHECK(peer.session.need() == Need::wakeup);
  peer.session.answer({});  // The wakeup comes while the head is still queued.
  test::drain(peer.session.output());
  CHECK(peer.session.need() == Need::turn);
}

TEST_CASE("ambiguous framing is refused, and nothing after it is answered") {
  for (const char* fields :
       {"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n",
        "Content-Length: 1\r\nContent-Length: 1\r\n", "Content-Length: +1\r\n",
        "Content-Length: 1 1\r\n", "Content-Length:\r\n", "Transfer-Encoding:\r\n",
        "Transfer-Encoding: chunked, gzip\r\n", "A: b\r\n c\r\n", "A: b\rC: d\r\n", "A: b\n",
        "A : b\r\n", ": b\r\n", "A\r\n", "A: \x01\r\n", "Host: a\r\n", "Host:\r\n", "\rA: b\r\n"}) {
    CAPTURE(std::string(fields));
    Peer peer;
    CHECK(peer.send(get("/", fields) + get("/next")) ==
          "HTTP/1.1 400 Bad Request\r\n" + closes + "\r\n");
    CHECK(peer.session.need() == Need::close);
    CHECK(peer.reasons == std::vector{CloseReason::bad_request});
  }
}

TEST_CASE("request lines that are not HTTP/1 get their status") {
  for (const auto& [line, status] : {std::pair{"GET /\r\n", "400"},
                                     {"GET / RTSP/1.0\r\n", "400"},
                                     {"\x16\x03\x01", "400"},
                                     {"PRI * HTTP/2.0\r\n", "505"},
                                     {"BR(W / HTTP/1.1\r\nHost: a\r\n\r\n", "400"}}) {
    CHECK(Peer().send(line).substr(9, 3) == status);
  }
  CHECK(Peer().send("GET /" + std::string(2000, 'a')).substr(9, 3) == "414");
  CHECK(Peer().send(get("/", "A: " + std::string(2000, 'a'))).substr(9, 3) == "431");
}

TEST_CASE("a method that llhttp does not know is framed like any other") {
  for (const std::string method : {"QUERY", "BREW", "G", "GETS", "PRI", "DESCRIBE", "get"}) {
    CAPTURE(method);
    const std::string start = method + " /\xc3\xa9 HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n";
    CHECK(Peer().send(start + "\r\nabc" + get("/next")) == ok("/\xc3\xa9") + ok("/next"));
    CHECK(Peer().send(start + "Transfer-Encoding: chunked\r\n\r\n").substr(9, 3) == "400");
  }
}

TEST_CASE("a head with only bare line feeds is answered, and is the last") {
  CHECK(Peer().send("GET /a HTTP/1.0\n\n") == ok("/a", closes));
  CHECK(Peer().send(get("/a") + "GET /b HTTP/1.1\nHost: a\n\n" + get("/c")) ==
        ok("/a") + ok("/b", closes));
  for (const char* head :
       {"GET / HTTP/1.0\n\r\n", "GET / HTTP/1.0\r\n\n", "GET / HTTP/1.1\nHost: a\r\n\n",
        "GET / HTTP/1.0\nA: b\rC: d\n\n", "GET / HTTP/1.0\nContent-Length: 1\n\nx",
        "GET / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n0\n\n"}) {
    CAPTURE(std::string(head));
    CHECK(Peer().send(head).substr(9, 3) == "400");
  }
}

TEST_CASE("a body is never taken for a request") {
  const std::string inner = get("/smuggled");
  const std::string length = "Content-Length: " + std::to_string(inner.size()) + "\r\n";
  CHECK(Peer().send(get("/a", length) + inner + get("/b")) == ok("/a") + ok("/b"));
  CHECK(Peer().send(get("/a", length + "Connection: upgrade\r\nUpgrade: h2c\r\n") + inner) ==
        ok("/a"));
  CHECK(Peer().send(get("/a", "Transfer-Encoding: chunked\r\n") + inner) == ok("/a", closes));
}

TEST_CASE("any split of the same bytes gives the same replies") {
  const std::vector<std::string> parts{get("/a"),
                                       get("/b", "Content-Length: 3\r\n") + "xyz",
                                       get("/c", "Empty:\r\nUpgrade: h2c\r\n"),
                                       "GET /d HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
                                       "\r\n",
                                       get("/" + std::string(990, 'e'))};
  test::Random random(8);
  for (int round = 0; round < 1500; ++round) {
    std::string bytes;
    for (std::size_t n = 1 + random.below(6); n > 0; --n) bytes += random.pick(parts);
    if (random.below(2) == 0) {
      bytes[random.below(bytes.size())] = random.pick(std::string_view("\r\n :\t0x"));
    }
    Peer peer;
    std::string replies;
    for (std::size_t at = 0; at < bytes.size();) {
      const std::size_t size = 1 + random.below(random.below(2) == 0 ? 3 : 200);
      replies += peer.send(bytes.substr(at, size));
      at += size;
    }
    REQUIRE(replies == Peer().send(bytes));
  }
}

TEST_CASE("a parked request holds back those behind it") {
  Peer peer;
  peer.parked_target = "/b";
  CHECK(peer.send(get("/a") + get("/b") + get("/c")) == ok("/a"));
  CHECK_FALSE(peer.session.wants_input());
  CHECK_FALSE(peer.session.input_to_hand_over());
  peer.parked_target.clear();
  CHECK(peer.pump() == ok("/b") + ok("/c"));
  CHECK(peer.session.need() == Need::request);
}

TEST_CASE("a held session gives up its input unanswered") {
  Peer peer;
  peer.send(get("/a") + "GET /b HT");
  peer.mode = Mode::hand_over;
  CHECK(peer.send("TP/1.1\r\nHost: a\r\n\r\n").empty());
  CHECK(peer.session.input_to_hand_over() == get("/b"));
}

TEST_CASE("a session that winds down answers all that has arrived, and closes with the last") {
  Peer peer;
  peer.mode = Mode::wind_down;
  CHECK(peer.send(get("/a") + get("/b")) == ok("/a") + ok("/b", closes));
}

TEST_CASE("an aborted batch reports the body bytes that really left") {
  Peer peer;
  peer.session.receive(get("/first") + get("/second") + get("/third"), {});
  peer.session.answer({});
  test::drain(peer.session.output(), (ok("/first") + ok("/s")).size());
  peer.session.abandon(0);
  CHECK(peer.finished == std::vector<std::uint64_t>{6, 2, 0});
  CHECK(has(peer.send(get("/again")), "/again"));
}

}  // namespace
}  // namespace baton::protocol
