#include "server/protocol/http1/session.hpp"
#include "server/protocol/http2/session.hpp"
#include "tests/fuzz/targets.hpp"

namespace baton::fuzz {
namespace {

using namespace protocol;
using namespace std::string_literals;

/// Echoes the request. Targets choose the variations: /big, /paced and /park.
class Echo final : public Handler {
 public:
  http::Response* respond(Exchange& exchange) override {
    const http::Request& request = exchange.request;
    if (request.target == "/park" && !exchange.context.hold_off) {
      exchange.context.hold_off = 0s;
      return nullptr;
    }
    std::string body(request.target == "/big" ? 300'000 : 0, 'x');
    for (const std::string_view part :
         {request.method_name, request.target, request.host, request.range}) {
      body.append(part) += '|';
    }
    refuse(exchange, 200);
    response_.body = {make_piece(body)};
    response_.bytes_per_second = request.target == "/paced" ? 100 : 0;
    return &response_;
  }

  http::Response& refuse(Exchange& exchange, int status) override {
    require(std::exchange(exchange.status, status) == 0, "a request is answered once");
    ++unfinished;
    return response_ = {.status = status, .format = exchange.request.reply_format};
  }

  void finish(const Exchange& /*exchange*/, std::uint64_t /*body_bytes_sent*/) override {
    --unfinished;
  }

  std::unique_ptr<http::BodySource> open_body(const Piece& /*piece*/) override { return nullptr; }
  std::size_t room(std::size_t wanted) override { return std::min(wanted, socket_room); }
  bool sends_in_place() const override { return false; }
  void report_close(Closed /*what*/, CloseReason /*reason*/, std::string_view /*detail*/) override {
  }

  int unfinished = 0;
  std::size_t socket_room = SIZE_MAX;

 private:
  http::Response response_;
};

/// Gives the session turns, and lets time pass, for as long as it has work.
void pump(Session& session, Turn& turn, std::string& replies, bool waits) {
  for (int turns = 0;; ++turns) {
    require(turns < 100'000, "a session comes to rest");
    session.answer(turn);
    for (OutputQueue& output = session.output(); !output.empty();) {
      replies += output.next_bytes().substr(0, 100'000);
      output.consume(std::min<std::size_t>(output.next_bytes().size(), 100'000));
    }
    session.report_sent();
    if (waits && session.need() == Need::time) {
      turn.now = std::max(turn.now, session.next_deadline());
    } else if (session.need() != Need::turn) {
      return;
    }
  }
}

std::string http1_replies(std::string_view input, std::size_t step) {
  Echo echo;
  echo.socket_room = step % 2 == 0 ? 5000 : SIZE_MAX;
  http1::Session session;
  session.start(echo, 512);
  Turn turn;
  std::string replies;
  for (; !input.empty() && session.wants_input();
       input.remove_prefix(std::min(step, input.size()))) {
    session.receive(input.substr(0, step), turn.now);
    pump(session, turn, replies, true);
  }
  session.abandon(0);
  require(echo.unfinished == 0, "each answered request is finished");
  return replies;
}

void check_http1(std::string_view input) {
  const std::string whole = http1_replies(input, SIZE_MAX);
  for (const std::size_t step : {std::size_t{1}, 2 + input.size() % 61}) {
    require(http1_replies(input, step) == whole, "any split gives the same replies");
  }
}

void require_whole_frames(std::string_view bytes) {
  while (!bytes.empty()) {
    std::size_t size = 0;
    for (const char c : bytes.substr(0, 3)) size = size << 8 | static_cast<unsigned char>(c);
    require(bytes.size() >= 9 + size, "the output is whole frames");
    bytes.remove_prefix(9 + size);
  }
}

std::string frame(char type, char flags, char stream, const std::string& payload) {
  return "\0\0"s + static_cast<char>(payload.size()) + type + flags + "\0\0\0"s + stream + payload;
}

/// The first byte chooses the size of the reads, and whether the session winds down halfway.
void check_http2(std::string_view input) {
  if (input.empty()) return;
  const std::size_t choice = static_cast<unsigned char>(input.front());
  const config::Limits limits{.header_size = 1024, .header_timeout = 10s, .send_timeout = 60s};
  http2::StreamPool pool;
  Echo echo;
  echo.socket_room = choice % 3 == 0 ? 5000 : SIZE_MAX;
  http2::Session session(echo, limits, pool);
  Turn turn{.now = TimePoint(1h), .grace = 3s};
  std::string replies;
  session.receive("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, ""), turn.now);
  for (std::size_t at = 1; at < input.size() && session.wants_input(); at += 1 + choice) {
    session.receive(input.substr(at, 1 + choice), turn.now);
    if (choice % 2 == 1 && at > input.size() / 2) turn.mode = Mode::wind_down;
    pump(session, turn, replies, false);
    turn.now += 1s;
  }
  pump(session, turn, replies, true);
  require(session.need() == Need::request || session.need() == Need::close, "every stream ends");
  session.abandon(0);
  require(echo.unfinished == 0, "each answered request is finished");
  require_whole_frames(replies);
}

std::string http2_seed(char choice) {
  const auto head = [](const std::string& path) {
    return "\x82\x87\x41\x01x\x04"s + static_cast<char>(path.size()) + path;
  };
  return choice + frame(1, 5, 1, head("/big")) + frame(1, 1, 3, head("/paced")) +
         frame(9, 4, 3, "\x40\x05range\x01r") + frame(8, 0, 0, "\0\x10\0\0"s) +
         frame(1, 4, 5, head("/park")) + frame(0, 1, 5, "body") + frame(6, 1, 0, "12345678") +
         frame(1, 5, 7, head("/big") + "\xbe\xbe") + frame(3, 0, 7, "\0\0\0\x08"s) +
         frame(4, 0, 0, "\0\x04\0\0\0\x10"s) + frame(16, 0, 0, "\0\0\0\x01u=1"s);
}

}  // namespace

std::vector<Target> session_targets() {
  return {
      {"http1",
       check_http1,
       {"GET /park HTTP/1.1\r\nHost: a\r\nRange: b\r\nrange: c\r\n\r\n\r\n"
        "POST /paced HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nxy"
        "GET /\xc3\xa9 HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\nConnection: upgrade\r\n\r\n"
        "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nTransfer-Encoding: "
        "chunked\r\n\r\n0\r\n"}},
      {"http2", check_http2, {http2_seed(20), http2_seed(9), http2_seed(126)}},
  };
}

}  // namespace baton::fuzz
