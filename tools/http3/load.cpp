// Keeps connections busy, and counts how their requests end. It repeats only a request that the
// server says it did not start (RFC 9114 §5.2).

#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <list>
#include <vector>

#include "tools/http3/connection.hpp"

namespace client {
namespace {

// A connection that is waiting for the server fails after this long without progress.
constexpr Nanoseconds patience = 10 * NGTCP2_SECONDS;
// Thousands of handshakes at once would overflow the server's socket.
constexpr std::size_t max_handshakes = 64;
// The stream's type, and a SETTINGS frame that leaves every default.
constexpr std::string_view control_preface("\x00\x04\x00", 3);

// What the connections share.
struct Work {
  const Options& options;
  std::vector<Fields> requests;
  std::size_t turn = 0;
  std::vector<std::size_t> to_repeat;
  bool is_stopping = false;

  std::vector<Nanoseconds> latencies;
  std::map<std::string, std::size_t> failures;
  std::size_t failed = 0;
  std::size_t repeated = 0;
  std::size_t opened = 0;
  std::size_t dropped = 0;

  void fail(const std::string& why, std::size_t count = 1) {
    if (count > 0) failures[why] += count;
    failed += count;
  }

  bool has_more() const { return !is_stopping || !to_repeat.empty(); }
};

class Visitor final : public Connection {
 public:
  Visitor(const Target& target, Work& work) : Connection(target), work_(work) { ++work.opened; }

  bool is_connecting() const { return !is_connected_; }
  // One that is going away no longer counts towards --connections.
  bool is_going_away() const { return is_going_away_; }
  Nanoseconds deadline() const { return std::min(expiry(), gives_up_at()); }

  void act() {
    ask();
    if (open_.empty() && is_done()) return close();
    flush();
    if (!is_closed() && gives_up_at() <= now()) {
      on_closed("timeout", 0);
      close();
    }
  }

 private:
  struct Request {
    std::size_t number = 0;
    Nanoseconds started = 0;
    std::string status;
    std::uint64_t size = 0;
  };

  bool is_spent() const { return has_asked_ && (work_.options.reconnects || work_.options.idles); }

  bool is_done() const {
    if (is_going_away_ || (is_connected_ && !work_.has_more())) return true;
    return is_spent() && (work_.options.reconnects || work_.is_stopping);
  }

  Nanoseconds gives_up_at() const {
    return is_spent() && open_.empty() ? UINT64_MAX : last_progress_ + patience;
  }

  void ask() {
    while (!is_closed() && !is_going_away_ && !is_spent() && work_.has_more() &&
           open_.size() < work_.options.streams) {
      const bool repeats = !work_.to_repeat.empty();
      const std::size_t number =
          repeats ? work_.to_repeat.back() : work_.turn % work_.requests.size();
      const StreamId stream = request(work_.requests[number], false);
      if (stream < 0) return;
      if (repeats) {
        work_.to_repeat.pop_back();
      } else {
        ++work_.turn;
      }
      open_[stream] = {number, has_asked_ ? now() : created_};
      has_asked_ = true;
    }
  }

  void repeat(const Request& refused) {
    work_.to_repeat.push_back(refused.number);
    ++work_.repeated;
  }

  void on_ready() override {
    is_connected_ = true;
    write(open_raw(false), control_preface, false);
  }

  void on_field(StreamId stream, std::string_view name, std::string_view value) override {
    if (name == ":status" && open_.contains(stream)) open_[stream].status = value;
  }

  void on_data(StreamId stream, std::string_view bytes) override {
    if (const auto found = open_.find(stream); found != open_.end()) {
      found->second.size += bytes.size();
    }
    grant(stream, bytes.size());
    grant(-1, bytes.size());
    last_progress_ = now();
  }

  // nghttp3 has checked the body against Content-Length.
  void on_end(StreamId stream) override {
    const auto ended = open_.extract(stream);
    if (ended.empty()) return;
    const Request& request = ended.mapped();
    last_progress_ = now();
    if (request.status != work_.options.status) {
      work_.fail("status " + request.status);
    } else if (work_.options.length != 0 && request.size != work_.options.length) {
      work_.fail("wrong length");
    } else {
      work_.latencies.push_back(last_progress_ - request.started);
    }
  }

  void on_reset(StreamId stream, std::uint64_t code) override {
    const auto reset = open_.extract(stream);
    if (reset.empty()) return;
    if (code == NGHTTP3_H3_REQUEST_REJECTED) {
      repeat(reset.mapped());
    } else {
      work_.fail("stream reset " + std::to_string(code));
    }
  }

  void on_goaway(StreamId first_refused) override {
    is_going_away_ = true;
    for (auto at = open_.lower_bound(first_refused); at != open_.end(); at = open_.erase(at)) {
      repeat(at->second);
    }
  }

  // A handshake that fails costs the request that it was for.
  void on_closed(std::string_view how, std::uint64_t code) override {
    if (!is_going_away_) ++work_.dropped;
    work_.fail("closed: " + std::string(how) + " " + std::to_string(code),
               is_connected_ ? open_.size() : 1);
    open_.clear();
  }

  Work& work_;
  std::map<StreamId, Request> open_;
  Nanoseconds created_ = now();
  Nanoseconds last_progress_ = created_;
  bool is_connected_ = false;
  bool has_asked_ = false;
  bool is_going_away_ = false;
};

std::vector<Fields> make_requests(const Options& options) {
  std::vector<Fields> requests;
  for (const std::string& path : options.paths) {
    Fields fields = {{":method", "GET"},
                     {":scheme", "https"},
                     {":authority", options.name.empty() ? options.host : options.name},
                     {":path", path}};
    fields.insert(fields.end(), options.headers.begin(), options.headers.end());
    requests.push_back(std::move(fields));
  }
  return requests;
}

void top_up(std::list<Visitor>& visitors, const Target& target, Work& work) {
  visitors.remove_if([](const Visitor& visitor) { return visitor.is_closed(); });
  std::size_t active = 0;
  std::size_t connecting = 0;
  for (const Visitor& visitor : visitors) {
    active += visitor.is_going_away() ? 0 : 1;
    connecting += visitor.is_connecting() ? 1 : 0;
  }
  // Once the time is up, one connection is enough for what was refused.
  const std::size_t wanted = work.is_stopping ? 1 : work.options.connections;
  for (; work.has_more() && active < wanted && connecting < max_handshakes; ++active) {
    visitors.emplace_back(target, work).act();
    ++connecting;
  }
}

bool input_has_ended() {
  std::array<char, 256> ignored;
  return read(STDIN_FILENO, ignored.data(), ignored.size()) <= 0;
}

void take_turn(std::list<Visitor>& visitors, Work& work, Nanoseconds end) {
  const bool watches_input = work.options.seconds == 0 && !work.is_stopping;
  std::vector<pollfd> polled = {{watches_input ? STDIN_FILENO : -1, POLLIN}};
  Nanoseconds deadline = work.is_stopping ? UINT64_MAX : end;
  for (const Visitor& visitor : visitors) {
    polled.push_back({visitor.socket(), POLLIN});
    deadline = std::min(deadline, visitor.deadline());
  }
  poll_until(polled, deadline);
  const Nanoseconds time = now();
  const bool stops =
      !work.is_stopping && (time >= end || (polled[0].revents != 0 && input_has_ended()));
  if (stops) work.is_stopping = true;
  auto state = polled.begin();
  for (Visitor& visitor : visitors) {
    const bool is_readable = (++state)->revents != 0;
    if (is_readable) visitor.receive();
    if (is_readable || stops || visitor.deadline() <= time) visitor.act();
  }
}

void print_counts(Work& work, Nanoseconds elapsed) {
  auto& times = work.latencies;
  const auto p99 = times.begin() + static_cast<std::ptrdiff_t>(times.size() * 99 / 100);
  std::nth_element(times.begin(), p99, times.end());
  std::cout << R"({"succeeded": )" << times.size() << R"(, "failed": )" << work.failed
            << R"(, "repeated": )" << work.repeated << R"(, "connections": )" << work.opened
            << R"(, "dropped": )" << work.dropped << R"(, "microseconds": )" << elapsed / 1000
            << R"(, "p99_microseconds": )" << (times.empty() ? 0 : *p99 / 1000)
            << R"(, "failures": {)";
  const char* separator = "";
  for (const auto& [why, count] : work.failures) {
    std::cout << std::exchange(separator, ", ") << '"' << why << "\": " << count;
  }
  std::cout << "}}\n";
}

}  // namespace

void run_load(const Options& options) {
  const Target target(options);
  Work work{options, make_requests(options)};
  std::list<Visitor> visitors;
  const Nanoseconds start = now();
  const Nanoseconds end =
      options.seconds > 0 ? start + options.seconds * NGTCP2_SECONDS : UINT64_MAX;
  Nanoseconds last_chance = start + patience;
  bool is_announced = false;
  for (top_up(visitors, target, work); !visitors.empty(); top_up(visitors, target, work)) {
    take_turn(visitors, work, end);
    if (!is_announced && work.latencies.size() + work.failed >= options.connections) {
      is_announced = true;
      std::cout << "ready" << std::endl;
    }
    if (!work.is_stopping) last_chance = now() + patience;
    // A server that refuses everything must not keep the run from ending.
    if (now() > last_chance) {
      work.fail("refused", std::exchange(work.to_repeat, {}).size());
    }
  }
  print_counts(work, now() - start);
}

}  // namespace client
