#include <fcntl.h>

#include "server/protocol/http2/session.hpp"
#include "tests/unit/support.hpp"

namespace baton::protocol::http2 {
namespace {

using namespace std::string_literals;

constexpr std::string_view preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const config::Limits limits{.header_size = 1024, .header_timeout = 10s, .send_timeout = 60s};

std::string frame(FrameType type, std::uint8_t flags, std::uint32_t id,
                  const std::string& payload) {
  return std::string(FrameHeader(type, flags, id, payload.size()).bytes()) + payload;
}

std::string priority_field(const std::string& value) {
  return "\0\x08priority"s + static_cast<char>(value.size()) + value;
}

std::string request(std::uint32_t id, const std::string& path, const std::string& fields = {}) {
  return frame(FrameType::headers, flag::end_stream | flag::end_headers, id,
               "\x82\x87\x01\x01x\x04"s + static_cast<char>(path.size()) + path + fields);
}

std::string priority_update(char id, const std::string& value) {
  return frame(FrameType::priority_update, 0, 0, "\0\0\0"s + id + value);
}

std::string initial_window(const std::string& four_bytes) {
  return frame(FrameType::settings, 0, 0, "\0\x04"s + four_bytes);
}

class SlowFile final : public http::BodySource {
 public:
  explicit SlowFile(const bool& is_ready) : is_ready_(is_ready) {}

  Available available(std::uint64_t /*offset*/, std::uint64_t wanted) override {
    return {is_ready_ ? Status::ready : Status::waiting, wanted};
  }
  Status read(std::uint64_t /*offset*/, std::span<char> /*buffer*/) override {
    return Status::ready;
  }
  bool is_intact() const override { return true; }
  int descriptor() const override { return -1; }

 private:
  const bool& is_ready_;
};

/// A session whose socket takes one small frame a second. /disk is a file, and the rest is in
/// memory.
class Link : public Handler {
 public:
  virtual ~Link() = default;

  void open() { send(std::string(preface) + frame(FrameType::settings, 0, 0, "")); }
  void send(const std::string& bytes) { session_.receive(bytes, now_); }

  /// Returns the stream of the last DATA frame, or 0.
  std::uint32_t run_for(std::chrono::seconds time) {
    std::string sent;
    for (const TimePoint end = now_ + time; now_ < end; now_ += 1s) {
      session_.answer({.now = now_});
      for (OutputQueue& out = session_.output(); !out.empty();
           out.consume(out.next_bytes().size())) {
        sent += out.next_bytes();
      }
      session_.report_sent();
    }
    std::uint32_t last = 0;
    sent.insert(0, preface);
    FrameReader reader;
    for (std::string_view rest = sent; const auto next = reader.next(rest);) {
      if (next->type == FrameType::data) last = next->stream_id;
    }
    return last;
  }

  bool disk_is_ready = true;
  std::vector<CloseReason> closes;

 private:
  http::Response* respond(Exchange& exchange) override {
    constexpr std::size_t size = 60'000;
    const auto content = std::make_shared<Content>();
    content->bytes.resize(size);
    if (exchange.request.target == "/disk") {
      content->file = UniqueFd(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    }
    refuse(exchange, 200).body = {{content, 0, size}};
    return &response_;
  }
  http::Response& refuse(Exchange& exchange, int status) override {
    exchange.status = status;
    return response_ = {.status = status, .format = http::FieldFormat::packed};
  }
  void finish(const Exchange& /*exchange*/, std::uint64_t /*body_bytes_sent*/) override {}
  std::unique_ptr<http::BodySource> open_body(const Piece& /*piece*/) override {
    return std::make_unique<SlowFile>(disk_is_ready);
  }
  std::size_t room(std::size_t wanted) override { return std::min<std::size_t>(wanted, 200); }
  bool sends_in_place() const override { return false; }
  void report_close(Closed /*what*/, CloseReason reason, std::string_view /*detail*/) override {
    closes.push_back(reason);
  }

  http::Response response_;
  StreamPool pool_;
  Session session_{*this, limits, pool_};
  TimePoint now_{1h};
};

TEST_CASE_FIXTURE(Link, "an HTTP/2 stream's wait for its turn does not count against it later") {
  open();
  send(request(1, "/memory") + request(3, "/disk"));
  REQUIRE(run_for(100s) == 1);
  CloseReason reason = CloseReason::server_timeout;
  SUBCASE("when it has to wait for the disk") {
    disk_is_ready = false;
    send(priority_update(3, "u=0"));
  }
  SUBCASE("when the client takes its window away") {
    reason = CloseReason::send_timeout;
    send(initial_window("\0\0\0\0"s));
  }
  run_for(55s);
  CHECK(closes.empty());
  run_for(10s);
  REQUIRE(!closes.empty());
  CHECK(closes.back() == reason);
}

TEST_CASE_FIXTURE(Link, "an HTTP/2 stream whose disk has answered may wait long for its turn") {
  open();
  disk_is_ready = false;
  send(request(1, "/disk"));
  REQUIRE(run_for(1s) == 0);
  disk_is_ready = true;
  send(request(3, "/memory", priority_field("u=0")));
  CHECK(run_for(100s) == 3);
  send(priority_update(1, "u=0"));
  CHECK(run_for(1s) == 1);
  CHECK(closes.empty());
}

TEST_CASE_FIXTURE(Link, "an HTTP/2 priority counts however it is sent") {
  open();
  send(request(1, "/memory"));
  SUBCASE("before its request, whose field it overrides") {
    send(priority_update(3, "u=0") + request(3, "/memory", priority_field("u=7")));
  }
  SUBCASE("on two lines") {
    send(request(3, "/memory", priority_field("u=0") + priority_field("i")));
  }
  CHECK(run_for(1s) == 3);
}

TEST_CASE_FIXTURE(Link, "an acknowledgement does not do for HTTP/2's first SETTINGS") {
  send(std::string(preface) + frame(FrameType::settings, flag::ack, 0, ""));
  CHECK(closes == std::vector{CloseReason::protocol_error});
}

}  // namespace
}  // namespace baton::protocol::http2
