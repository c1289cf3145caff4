#include <fcntl.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "server/protocol/http1/session.hpp"
#include "server/protocol/http2/session.hpp"
#include "tests/fuzz/targets.hpp"

namespace baton::fuzz {
namespace {

using namespace protocol;
using namespace std::string_literals;

constexpr std::uint64_t file_size = 40'000;
constexpr char spoilt_byte = '\xff';  // What a file that must never arrive whole is made of.

/// A file whose name says how it behaves: /waits, /stuck, /fails, /shrinks or /changes.
class FakeFile final : public http::BodySource {
 public:
  FakeFile(std::string name, bool& wakes) : name_(std::move(name)), wakes_(wakes) {}

  Available available(std::uint64_t offset, std::uint64_t wanted) override {
    const bool is_late = offset > file_size / 2;
    if (is_late && name_ == "/stuck") return {Status::waiting};
    if (is_late && name_ == "/shrinks") return {Status::changed};
    if (name_ == "/waits" && ++calls_ % 2 == 1) {
      wakes_ = true;
      return {Status::waiting};
    }
    available_end_ = offset + std::min<std::uint64_t>(wanted, 7000);
    return {Status::ready, available_end_ - offset};
  }

  Status read(std::uint64_t offset, std::span<char> buffer) override {
    require(offset + buffer.size() <= available_end_, "only available bytes are read");
    std::fill_n(buffer.data(), buffer.size(), name_ == "/waits" ? 'x' : spoilt_byte);
    return offset > file_size / 2 && name_ == "/fails" ? Status::unreadable : Status::ready;
  }

  bool is_intact() const override { return name_ != "/changes"; }
  int descriptor() const override { return -1; }

  static bool exists(std::string_view name) {
    return name == "/waits" || name == "/stuck" || name == "/fails" || name == "/shrinks" ||
           name == "/changes";
  }

  static Piece piece(std::string_view name) {
    const auto content = std::make_shared<Content>();
    content->bytes = name;
    content->file = UniqueFd(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    return {content, 0, file_size};
  }

 private:
  std::string name_;
  bool& wakes_;
  unsigned calls_ = 0;
  std::uint64_t available_end_ = 0;
};

/// A backend that answers with the request's body, once it has all of it.
class FakeRelay final : public http::Relay {
 public:
  FakeRelay(std::optional<std::uint64_t> announced, bool& wakes)
      : announced_(announced), wakes_(wakes) {}

  bool has_room() const override { return true; }
  void send(std::string_view bytes, bool is_last) override {
    require(!head_, "nothing follows the end of a request");
    // An upload may hold any byte, and its echo must not pass for a spoilt file.
    std::ranges::replace_copy(bytes, std::back_inserter(body_), spoilt_byte, '?');
    require(body_.size() <= announced_.value_or(UINT64_MAX), "a body is no longer than announced");
    if (!is_last) return;
    require(body_.size() == announced_.value_or(body_.size()), "a short body never ends");
    head_ = {.status = 200, .length = body_.size(), .has_body = true};
    wakes_ = true;
  }
  void receive() override {}
  const Head* head() const override { return head_ ? &*head_ : nullptr; }
  std::string_view reply() const override { return body_; }
  const std::shared_ptr<const SharedBytes>& reply_owner() const override { return no_owner_; }
  void consume(std::size_t count) override { body_.erase(0, count); }
  bool has_ended() const override { return true; }
  const Failure* failure() const override { return nullptr; }
  std::size_t memory_size() const override { return 0; }

 private:
  std::optional<std::uint64_t> announced_;
  bool& wakes_;
  std::optional<Head> head_;
  std::shared_ptr<const SharedBytes> no_owner_;
  std::string body_;
};

/// Echoes the request. Targets choose the variations: /big, /paced, /park, /relay and those of
/// FakeFile.
class Echo final : public Handler {
 public:
  http::Response* respond(Exchange& exchange) override {
    const http::Request& request = exchange.request;
    if (request.target == "/park" && exchange.context.user.empty()) {
      exchange.context.user = "parked once";
      return nullptr;
    }
    if (request.target == "/relay") return relay(exchange);
    std::string body(request.target == "/big" ? 300'000 : 0, 'x');
    for (const std::string_view part :
         {request.method_name, request.target, request.host, request.range}) {
      body.append(part) += '|';
    }
    refuse(exchange, 200);
    response_.body = {make_piece(body)};
    if (has_files && FakeFile::exists(request.target)) {
      response_.body.push_back(FakeFile::piece(request.target));
    }
    response_.bytes_per_second = request.target == "/paced" ? 100 : 0;
    return &response_;
  }

  http::Response& refuse(Exchange& exchange, int status) override {
    require(std::exchange(exchange.status, status) == 0, "a request is answered once");
    if (!exchange.context.relay) ++unfinished;
    if (status != 200) exchange.context.relay.reset();
    return response_ = {.status = status, .format = exchange.request.reply_format};
  }

  void finish(const Exchange& /*exchange*/, std::uint64_t /*body_bytes_sent*/) override {
    --unfinished;
  }

  std::unique_ptr<http::BodySource> open_body(const Piece& piece) override {
    return std::make_unique<FakeFile>(piece.content->bytes, disk_has_answered);
  }

  std::size_t room(std::size_t wanted) override {
    return is_full_at_times && ++room_calls_ % 3 != 0 ? 0 : std::min(wanted, socket_room);
  }

  bool sends_in_place() const override { return false; }
  void report_close(Closed /*what*/, CloseReason /*reason*/, std::string_view /*detail*/) override {
  }

  int unfinished = 0;
  std::size_t socket_room = SIZE_MAX;
  bool is_full_at_times = false;
  bool has_files = false;
  bool disk_has_answered = false;

 private:
  http::Response* relay(Exchange& exchange) {
    std::unique_ptr<http::Relay>& own = exchange.context.relay;
    if (own) {
      refuse(exchange, 200).relay = own.get();
      return &response_;
    }
    ++unfinished;
    own = std::make_unique<FakeRelay>(exchange.request.body_size, disk_has_answered);
    return nullptr;
  }

  unsigned room_calls_ = 0;
  http::Response response_;
};

/// Gives the session turns, and lets time pass, for as long as it has work.
void pump(Session& session, Echo& echo, Turn& turn, std::string& replies, bool waits) {
  for (int turns = 0;; ++turns) {
    require(turns < 100'000, "a session comes to rest");
    session.answer(turn);
    for (OutputQueue& output = session.output(); !output.empty();) {
      replies += output.next_bytes().substr(0, 100'000);
      output.consume(std::min<std::size_t>(output.next_bytes().size(), 100'000));
    }
    session.report_sent();
    if (std::exchange(echo.disk_has_answered, false)) continue;
    if (waits && session.need() == Need::time && session.next_deadline() != TimePoint::max()) {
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
    pump(session, echo, turn, replies, true);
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

/// Keeps the windows as a client would, and checks the server's frames against them.
class Ledger {
 public:
  void note_input(std::string_view bytes) {
    try {
      while (!is_broken_) {
        const auto frame = reader_.next(bytes);
        if (!frame) return;
        note_grants(*frame);
      }
    } catch (const http2::ConnectionError&) {
      is_broken_ = true;
    }
  }

  /// For all that the session has sent since the last input.
  void check_output(std::string_view bytes) {
    while (!bytes.empty()) {
      require(bytes.size() >= http2::frame_header_size, "the output is whole frames");
      const std::size_t size = http2::take_number(bytes, 3);
      const http2::Frame frame{.type = static_cast<http2::FrameType>(http2::take_number(bytes, 1)),
                               .flags = static_cast<std::uint8_t>(http2::take_number(bytes, 1)),
                               .stream_id = http2::take_31_bits(bytes),
                               .payload = bytes.substr(0, size)};
      require(frame.payload.size() == size, "the output is whole frames");
      require(size <= http2::max_frame_size, "no frame is too large");
      bytes.remove_prefix(size);
      if (frame.type == http2::FrameType::reset_stream) streams_[frame.stream_id].is_over = true;
      if (frame.type == http2::FrameType::data) check_data(frame);
    }
  }

 private:
  struct Account {
    std::int64_t balance = 0;  // Grants less bytes, without the initial window.
    bool is_over = false;
  };

  void note_grants(const http2::Frame& frame) {
    std::string_view payload = frame.payload;
    if (frame.type == http2::FrameType::window_update) {
      streams_[frame.stream_id].balance += http2::take_31_bits(payload);
    }
    if (frame.type == http2::FrameType::reset_stream) streams_[frame.stream_id].is_over = true;
    while (frame.type == http2::FrameType::settings && !payload.empty()) {
      const auto setting = static_cast<http2::Setting>(http2::take_number(payload, 2));
      const std::uint32_t value = http2::take_number(payload, 4);
      if (setting == http2::Setting::initial_window_size) initial_window_ = value;
    }
  }

  void check_data(const http2::Frame& frame) {
    Account& stream = streams_[frame.stream_id];
    Account& connection = streams_[0];
    require(!is_broken_ && !stream.is_over, "no DATA follows the end of its stream");
    stream.balance -= std::ssize(frame.payload);
    connection.balance -= std::ssize(frame.payload);
    require(initial_window_ + stream.balance >= 0, "DATA keeps to its stream's window");
    require(http2::default_window + connection.balance >= 0, "DATA keeps to the shared window");
    stream.is_over = frame.has(http2::flag::end_stream);
    require(!stream.is_over || !frame.payload.ends_with(spoilt_byte),
            "a file that changes or fails never arrives whole");
  }

  http2::FrameReader reader_;
  std::map<std::uint32_t, Account> streams_;  // 0 is the connection.
  std::int64_t initial_window_ = http2::default_window;
  bool is_broken_ = false;
};

std::string frame(char type, char flags, char stream, const std::string& payload) {
  return "\0\0"s + static_cast<char>(payload.size()) + type + flags + "\0\0\0"s + stream + payload;
}

/// The first byte chooses the size of the reads, the socket's room, and whether the session winds
/// down halfway.
void check_http2(std::string_view input) {
  if (input.empty()) return;
  const std::size_t choice = static_cast<unsigned char>(input.front());
  const config::Limits limits{.header_size = 1024, .header_timeout = 10s, .send_timeout = 60s};
  StreamPool pool;
  Echo echo;
  echo.socket_room = choice % 3 == 0 ? 5000 : SIZE_MAX;
  echo.is_full_at_times = choice % 5 < 2;
  echo.has_files = true;
  http2::Session session(echo, limits, pool);
  Turn turn{.now = TimePoint(1h), .grace = 3s};
  Ledger ledger;
  const auto step = [&](std::string_view bytes, bool waits) {
    ledger.note_input(bytes);
    if (!bytes.empty()) session.receive(bytes, turn.now);
    std::string replies;
    pump(session, echo, turn, replies, waits);
    ledger.check_output(replies);
  };
  step("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, ""), false);
  for (std::size_t at = 1; at < input.size() && session.wants_input(); at += 1 + choice) {
    if (choice % 2 == 1 && at > input.size() / 2) turn.mode = Mode::wind_down;
    step(input.substr(at, 1 + choice), false);
    turn.now += 1s;
  }
  step({}, true);
  // A real relay has time limits of its own.
  require(session.need() == Need::request || session.need() == Need::close ||
              session.holdings().files > 0,
          "every stream ends");
  session.abandon(0);
  require(echo.unfinished == 0, "each answered request is finished");
}

std::string head(const std::string& path) {
  return "\x82\x87\x41\x01x\x04"s + static_cast<char>(path.size()) + path;
}

std::string http2_file_seed(char choice) {
  return choice + frame(4, 0, 0, "\0\x04\0\0\x40\0"s) + frame(1, 5, 1, head("/waits")) +
         frame(1, 5, 3, head("/stuck")) + frame(1, 5, 5, head("/fails")) +
         frame(1, 5, 7, head("/shrinks")) + frame(1, 5, 9, head("/changes")) +
         frame(8, 0, 1, "\0\0\x10\0"s) + frame(8, 0, 0, "\0\x10\0\0"s) +
         frame(4, 0, 0, "\0\x04\0\x01\0\0"s);
}

std::string http2_upload_seed(char choice) {
  return choice +
         frame(1, 4, 1,
               head("/relay") +
                   "\x0f\x0d\x01"
                   "6") +
         frame(0, 0, 1, "abc") + frame(1, 4, 3, head("/relay")) +
         frame(0, 9, 1, "\x01xy"s + spoilt_byte + "p") + frame(0, 0, 3, "x") +
         frame(1, 5, 5, head("/relay")) + frame(3, 0, 3, "\0\0\0\x08"s);
}

std::string http2_seed(char choice) {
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
        "chunked\r\n\r\n0\r\n",
        "PUT /relay HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\nabc"
        "PUT /relay HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n0\r\nT: "
        "1\r\n\r\n"
        "GET /relay HTTP/1.1\r\nHost: a\r\n\r\nGET / HTTP/1.1\r\nHost: a\r\n\r\n"}},
      {"http2",
       check_http2,
       {http2_seed(20), http2_seed(9), http2_seed(126), http2_file_seed(30), http2_file_seed(7),
        http2_upload_seed(10)}},
  };
}

}  // namespace baton::fuzz
