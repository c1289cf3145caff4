#include <sys/socket.h>

#include <deque>
#include <set>

#include "server/net/connections.hpp"
#include "server/net/overload.hpp"
#include "tests/unit/support.hpp"

namespace baton::net {
namespace {

TimePoint fake_now;

constexpr config::Limits limits{
    .header_size = 4096, .header_timeout = 10s, .idle_timeout = 75s, .send_timeout = 60s};

/// Each request's body has its own size and letter, so a reply that is out of place shows.
std::string body_for(std::uint64_t number) {
  constexpr std::array<std::size_t, 7> sizes{0, 10, 5000, 1, 300'000, 20'000, 100};
  std::string body(sizes.at(number % sizes.size()), static_cast<char>('a' + number % 26));
  return body;
}

/// Answers "/N" with body_for(N), or parks the request while `is_blocked`.
struct FakeApplication final : Application {
  http::Response* respond(http::Exchange& exchange, const Client&, Waker& waker) override {
    exchange.context.wait = Wait(waker, 1);
    if (is_blocked && parked.add(exchange.context.wait)) return nullptr;
    const std::uint64_t number = parse_number(exchange.request.target.substr(1)).value();
    REQUIRE(number == next_number++);
    return &reply(200, body_for(number));
  }

  http::Response& refuse(http::Exchange& exchange, const Client&, int status) override {
    exchange.context.wait = {};
    return reply(status, "");
  }

  void finish(const http::Exchange&, const Client&, std::uint64_t) override { ++finished; }

  std::unique_ptr<http::BodySource> open_body(const Piece&, const Client&, Waker&) override {
    return nullptr;
  }

  http::Response& reply(int status, std::string body) {
    ++begun;
    response = {.status = status};
    response.add_field("Content-Length", body.size());
    if (!body.empty()) response.body = {make_piece(std::move(body))};
    return response;
  }

  http::Response response;
  bool is_blocked = false;
  WaitList parked;
  std::uint64_t next_number = 0;
  std::size_t begun = 0;
  std::size_t finished = 0;
};

/// One HTTP/1 client that sends and reads in random pieces, and the workers that its connection
/// passes through. Only in a rough run does anything happen that may end the connection early.
class Model {
 public:
  Model(std::uint64_t seed, bool is_rough) : random_(seed), is_rough_(is_rough) {
    std::array<int, 2> ends{};
    REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    client_.reset(ends[0]);
    Connections& first = add_worker();
    first.add(UniqueFd(ends[1]), {.endpoint = first.endpoint_of(ends[1])});
    loop_.set_after_poll([this] {
      for (Connections& worker : workers_) worker.run_batch();
    });
  }

  /// Returns the status of the refusal that ended the connection, or 0.
  int run() {
    for (int step = 0; step < 150; ++step) {
      act();
      if (is_rough_ && random_.below(25) == 0) disturb();
      turn();
    }
    unblock();
    if (!is_rough_) finish_calmly();
    // Whatever state it is in, a connection whose client falls silent must end.
    for (int second = 0; second < 200 && open_count() > 0; ++second) {
      fake_now += 1s;
      turn();
    }
    REQUIRE(open_count() == 0);
    REQUIRE(application_.finished == application_.begun);
    REQUIRE(application_.parked.waiters().empty());
    REQUIRE(memory_.used() == 0);
    while (read(SIZE_MAX)) continue;
    return refusal_;
  }

  std::size_t hand_overs = 0;

 private:
  Connections& add_worker() {
    Connections& worker = workers_.emplace_back(loop_, application_, tls_, memory_, stats_);
    worker.use(endpoints_, limits);
    return worker;
  }

  std::size_t open_count() const {
    std::size_t count = 0;
    for (const Connections& worker : workers_) count += worker.size();
    return count;
  }

  void act() {
    const std::size_t choice = random_.below(40);
    if (choice < 6) unsent_ += fmt::format("GET /{} HTTP/1.1\r\nHost: a\r\n\r\n", asked_++);
    if (choice >= 6 && choice < 20) write(1 + random_.below(70));
    if (choice >= 20 && choice < 32) read(1 + random_.below(200'000));
    if (choice == 32) application_.is_blocked = true;
    if (choice >= 33 && choice < 36) unblock();
    if (choice >= 36 && choice < 39) fake_now += Duration(random_.below(50));
    if (choice == 39 && workers_.size() < 4) upgrade();
  }

  void disturb() {
    const std::size_t choice = random_.below(12);
    if (choice == 0) client_.reset();
    if (choice == 1) ::shutdown(client_.get(), SHUT_WR);
    if (choice == 2) workers_.back().wind_down();
    if (choice == 3) Overload(loop_, workers_.back(), memory_).evict({Resource::connections, 1});
    if (choice == 4) unsent_ += "\x01\r\n\r\n";
    if (choice == 5) application_.is_blocked = is_stuck_ = true;
    if (choice > 5) fake_now += std::chrono::seconds(random_.below(70));
  }

  void upgrade() {
    for (Connections& old : workers_) {
      std::vector<UniqueFd> inboxes;
      inboxes.push_back(duplicate(inbox_.second.get()));
      old.hand_over(std::move(inboxes), {SocketAddress()});
    }
    add_worker();
  }

  void unblock() {
    if (is_stuck_) return;
    application_.is_blocked = false;
    application_.parked.wake_all();
  }

  void turn() {
    loop_.run_without_waiting();
    std::vector<ipc::HandedOver> arrived;
    ipc::receive_handed_over(inbox_.first.get(), arrived);
    for (ipc::HandedOver& connection : arrived) {
      workers_.back().adopt(std::move(connection));
      ++hand_overs;
    }
    REQUIRE(open_count() <= 1);
    if (!is_rough_ && open_count() == 0) REQUIRE(is_complete_);
  }

  void finish_calmly() {
    for (int step = 0; answered_ < asked_; ++step) {
      REQUIRE(step < 1000);
      write(SIZE_MAX);
      read(SIZE_MAX);
      turn();
    }
    REQUIRE(refusal_ == 0);
    is_complete_ = true;
  }

  void write(std::size_t most) {
    const ssize_t count =
        ::send(client_.get(), unsent_.data(), std::min(most, unsent_.size()), MSG_NOSIGNAL);
    if (count > 0) unsent_.erase(0, static_cast<std::size_t>(count));
  }

  bool read(std::size_t most) {
    std::string bytes(std::min<std::size_t>(most, 200'000), '\0');
    const ssize_t count = ::recv(client_.get(), bytes.data(), bytes.size(), 0);
    if (count <= 0) return false;
    received_.append(bytes, 0, static_cast<std::size_t>(count));
    while (take_reply()) continue;
    return true;
  }

  /// Replies come whole and in order, and nothing follows a refusal.
  bool take_reply() {
    if (!received_.empty()) REQUIRE(refusal_ == 0);
    const std::size_t head_end = received_.find("\r\n\r\n");
    if (head_end == std::string::npos) return false;
    REQUIRE(received_.starts_with("HTTP/1.1 "));
    const int status = std::stoi(received_.substr(9, 3));
    const std::string expected = status == 200 ? body_for(answered_) : "";
    const std::string_view body = std::string_view(received_).substr(head_end + 4, expected.size());
    REQUIRE(expected.starts_with(body));
    if (body.size() < expected.size()) return false;
    received_.erase(0, head_end + 4 + body.size());
    if (status == 200) ++answered_;
    if (status != 200) refusal_ = status;
    return true;
  }

  test::Random random_;
  bool is_rough_;
  bool is_stuck_ = false;  // No parked request will ever be woken.
  EventLoop loop_{[] { return fake_now; }};
  const config::Config config_{};
  const std::shared_ptr<const Endpoints> endpoints_ = std::make_shared<Endpoints>(
      config_, std::vector<ipc::Binding>(1), std::vector<std::uint64_t>());
  const tls::TicketKeys ticket_keys_{};
  tls::Context tls_{ticket_keys_, {}};
  MemoryBudget memory_{SIZE_MAX};
  ipc::WorkerStats stats_{};
  FakeApplication application_;
  std::pair<UniqueFd, UniqueFd> inbox_ = make_channel();
  std::deque<Connections> workers_;

  UniqueFd client_;
  std::string unsent_;
  std::string received_;
  std::uint64_t asked_ = 0;
  std::uint64_t answered_ = 0;
  int refusal_ = 0;
  bool is_complete_ = false;
};

TEST_CASE("a connection answers each request once and in order, through parking and hand-overs") {
  log::configure(log::Level::error, [](std::string_view) {});
  std::size_t hand_overs = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Model model(seed, false);
    model.run();
    hand_overs += model.hand_overs;
  }
  CHECK(hand_overs > 100);
}

TEST_CASE("whatever befalls a connection, it sends no wrong byte, ends, and leaves nothing") {
  log::configure(log::Level::error, [](std::string_view) {});
  std::set<int> refusals;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    refusals.insert(Model(seed, true).run());
  }
  for (const int status : {0, 400, 408, 503}) CHECK_MESSAGE(refusals.erase(status) == 1, status);
  CHECK(refusals.empty());
}

}  // namespace
}  // namespace baton::net
