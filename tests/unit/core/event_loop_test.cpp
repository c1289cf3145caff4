#include "core/event_loop.hpp"

#include <fcntl.h>

#include <csignal>
#include <list>
#include <map>

#include "core/channel.hpp"
#include "tests/unit/support.hpp"

namespace baton {
namespace {

struct Fixture {
  static inline TimePoint time;

  Fixture() { loop.run_without_waiting(); }

  void pass(Duration duration) {
    time += duration;
    loop.run_without_waiting();
  }

  EventLoop::Callback printer(char c) {
    return [this, c] { printed += c; };
  }

  EventLoop loop{[] { return time; }};
  std::string printed;
};

TEST_CASE_FIXTURE(Fixture, "a turn runs only what was ready at its start, posted before timers") {
  Timer two(loop.timers(), printer('2'));
  Timer a(loop.timers(), [&] {
    printed += '1';
    two.start(0ms);
    loop.post(printer('3'));
  });
  a.start(0ms);
  loop.post([&] {
    printed += '4';
    loop.post(printer('5'));
  });
  loop.run();
  CHECK(printed == "41532");
}

TEST_CASE_FIXTURE(Fixture, "stop ends the loop when the turn is complete") {
  loop.post(printer('1'));
  loop.post([&] {
    printed += '2';
    loop.post(printer('3'));
    loop.stop();
  });
  loop.post(printer('4'));
  loop.run();
  CHECK(printed == "124");
  loop.run();
  CHECK(printed == "1243");
}

TEST_CASE_FIXTURE(Fixture, "the nearest deadline is the poll timeout") {
  CHECK(loop.poll_timeout() == -1);
  Timer late(loop.timers(), [] {});
  Timer soon(loop.timers(), [] {});
  late.start(5s);
  soon.start(2s);
  CHECK(loop.poll_timeout() == 2000);
  time += 1999500us;
  CHECK(loop.poll_timeout() == 1);
  soon.cancel();
  CHECK(loop.poll_timeout() == 3001);
  loop.post([] {});
  CHECK(loop.poll_timeout() == 0);
}

TEST_CASE_FIXTURE(Fixture, "a due timer can be cancelled, restarted or destroyed in its turn") {
  Timer cancelled(loop.timers(), printer('c'));
  Timer restarted(loop.timers(), printer('r'));
  std::optional<Timer> destroyed(std::in_place, loop.timers(), printer('d'));
  std::optional<Timer> first;
  first.emplace(loop.timers(), [&] {
    first.reset();
    cancelled.cancel();
    restarted.start(1s);
    destroyed.reset();
    printed += '1';
  });
  for (Timer* timer : {&*first, &cancelled, &restarted, &*destroyed}) timer->start(1ms);
  pass(1ms);
  CHECK(printed == "1");
  pass(1s);
  CHECK(printed == "1r");
}

TEST_CASE_FIXTURE(Fixture, "timers fire once, on time and in order, however they are moved") {
  test::Random random(1);
  std::map<std::size_t, TimePoint> expected;
  std::vector<std::unique_ptr<Timer>> timers;
  TimePoint last_deadline;
  for (std::size_t i = 0; i < 50; ++i) {
    timers.push_back(std::make_unique<Timer>(loop.timers(), [&, i] {
      REQUIRE(expected.contains(i));
      CHECK((expected[i] <= time && expected[i] >= last_deadline));
      last_deadline = expected.extract(i).mapped();
    }));
  }
  for (int step = 0; step < 20000; ++step) {
    const std::size_t i = random.below(timers.size());
    if (random.below(5) == 0) {
      timers[i]->cancel();
      expected.erase(i);
    } else {
      timers[i]->start_at(expected[i] = time + Duration(random.below(100)));
    }
    if (random.below(4) != 0) continue;
    pass(Duration(random.below(20)));
    for (const auto& [index, deadline] : expected) REQUIRE((deadline > time));
  }
}

TEST_CASE_FIXTURE(Fixture, "a watcher that is removed in a turn gets none of that turn's events") {
  const auto [a, a_peer] = make_channel();
  const auto [b, b_peer] = make_channel();
  std::list<Watch> watches;
  for (const int fd : {a.get(), b.get()}) {
    watches.emplace_back(loop, fd, [&] {
      watches.clear();
      printed += 'x';
    });
  }
  loop.run_without_waiting();
  CHECK(printed.empty());
  send_packet(a_peer.get(), "!");
  send_packet(b_peer.get(), "!");
  loop.run();
  CHECK(printed == "x");
}

TEST_CASE_FIXTURE(Fixture, "the phases run in order, and a deferred close comes last") {
  auto ends = make_channel();
  const int fd = ends.first.get();
  send_packet(ends.second.get(), "!");
  const Watch watch(loop, fd, [&] {
    printed += 'w';
    loop.close_later(std::move(ends.first));
  });
  loop.set_after_poll(printer('h'));
  loop.post(printer('p'));
  Timer timer(loop.timers(), [&] { printed += ::fcntl(fd, F_GETFD) >= 0 ? 't' : '!'; });
  timer.start(0ms);
  loop.run_once();
  CHECK(printed == "whpt");
  CHECK(::fcntl(fd, F_GETFD) == -1);
}

TEST_CASE_FIXTURE(Fixture, "signals arrive as events") {
  int received = 0;
  const SignalWatch signals(loop, {SIGUSR1}, [&](int signal) { received = signal; });
  std::raise(SIGUSR1);
  CHECK(received == 0);
  loop.run_once();
  CHECK(received == SIGUSR1);
}

}  // namespace
}  // namespace baton
