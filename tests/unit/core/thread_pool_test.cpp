#include "core/thread_pool.hpp"

#include <atomic>
#include <deque>
#include <thread>

#include "core/loop_executor.hpp"
#include "core/shared_jobs.hpp"
#include "tests/unit/support.hpp"

namespace baton {
namespace {

struct Gate {
  void wait() const { is_open.wait(false); }
  void open() {
    is_open = true;
    is_open.notify_all();
  }
  std::atomic<bool> is_open = false;
};

struct Alarm final : Waker {
  void wake() override { ++rings; }
  int rings = 0;
};

std::size_t thread_count() {
  const std::string status = read_file("/proc/self/status", 65536);
  return std::stoul(status.substr(status.find("Threads:") + 8));
}

TEST_CASE("work on the loop goes on in the next turn once its time is used") {
  static TimePoint now;
  EventLoop loop([] { return now; });
  LoopExecutor executor(loop, 2ms);
  int completed = 0;
  const std::function<void()> submit = [&] {
    REQUIRE_FALSE(executor.full());
    executor.submit([&] { now += 1ms; },
                    [&] {
                      if (++completed < 5) submit();
                    });
  };
  submit();
  CHECK(executor.full());
  for (const int expected : {2, 4, 5, 5}) {
    loop.run_without_waiting();
    CHECK(completed == expected);
  }
}

TEST_CASE("work runs off the loop's thread, and its completion on it") {
  EventLoop loop;
  ThreadPool pool(loop, {.threads = 4});
  const auto own_thread = std::this_thread::get_id();
  std::vector<std::thread::id> threads(1000, own_thread);
  int completed = 0;
  for (std::thread::id& thread : threads) {
    while (pool.full()) loop.run_once();
    pool.submit([&thread] { thread = std::this_thread::get_id(); },
                [&, slot = &thread] {
                  CHECK((*slot != own_thread));
                  CHECK((std::this_thread::get_id() == own_thread));
                  ++completed;
                });
  }
  loop.run();
  CHECK(completed == 1000);
}

TEST_CASE("after a burst, a trickle of work lets the spare threads exit") {
  EventLoop loop;
  Gate gate;
  ThreadPool pool(loop, {.threads = 16});
  while (!pool.full()) pool.submit([&] { gate.wait(); }, [] {});
  const std::size_t busy = thread_count();
  gate.open();
  const TimePoint deadline = steady_now() + 20s;
  while (thread_count() > busy - 15 && steady_now() < deadline) {
    loop.run();
    pool.submit([] {}, [] {});
  }
  CHECK(thread_count() <= busy - 15);
}

struct Jobs {
  Jobs() { loop.run_without_waiting(); }

  Wait new_wait(std::string_view client = "192.0.2.1") {
    return {alarm, loop.turn_number(), IpAddress::parse(client).value_or(IpAddress())};
  }

  void run(const std::string& key, Wait& wait, std::uint64_t cost = 0) {
    const auto work = [this] {
      gate.wait();
      return std::make_shared<int>(++runs);
    };
    jobs.run(Key<int>{key}, wait, work, {}, 0, cost);
  }

  void finish() {
    gate.open();
    loop.run();
  }

  EventLoop loop;
  Gate gate;
  std::atomic<int> runs = 0;
  SharedJobs jobs{loop, {.threads = 1}};
  Alarm alarm;
};

TEST_CASE_FIXTURE(Jobs, "callers share one run, but one from a later turn must ask again") {
  Wait first = new_wait();
  Wait second = new_wait();
  run("key", first);
  run("key", second);
  loop.run_without_waiting();
  Wait late = new_wait();
  run("key", late);
  CHECK(first.waiting());
  finish();
  CHECK(runs == 1);
  CHECK(alarm.rings == 3);
  CHECK(*first.result(Key<int>{"key"}) == 1);
  CHECK(*second.result(Key<int>{"key"}) == 1);
  CHECK_FALSE(late.waiting());
  CHECK_FALSE(late.result(Key<int>{"key"}));
}

TEST_CASE_FIXTURE(Jobs, "jobs queue for a full pool, unless nobody wants them any more") {
  Wait running = new_wait();
  Wait abandoned = new_wait();
  Wait patient = new_wait();
  run("a", running);
  run("b", abandoned);
  run("c", patient);
  running = {};
  abandoned = {};
  finish();
  CHECK(alarm.rings == 1);
  CHECK(*patient.result(Key<int>{"c"}) == 2);
}

TEST_CASE_FIXTURE(Jobs, "a client's flood delays another by a job, even one that they share") {
  std::deque<Wait> flood;
  for (int i = 0; i < 100; ++i) {
    run(std::to_string(i), flood.emplace_back(new_wait(fmt::format("2001:db8::{}", i))));
  }
  Wait own = new_wait("192.0.2.2");
  Wait shared = new_wait("192.0.2.3");
  run("own", own);
  run("99", shared);
  finish();
  CHECK(runs == 101);
  CHECK(*own.result(Key<int>{"own"}) <= 3);
  CHECK(*shared.result(Key<int>{"99"}) <= 3);
}

TEST_CASE_FIXTURE(Jobs, "a client's cheapest job goes first") {
  std::deque<Wait> waits;
  for (const unsigned cost : {5U, 9U, 7U, 1U}) {
    run(std::to_string(cost), waits.emplace_back(new_wait()), cost);
  }
  finish();
  CHECK(*waits[3].result(Key<int>{"1"}) == 2);
  CHECK(*waits[1].result(Key<int>{"9"}) == 4);
}

TEST_CASE_FIXTURE(Jobs, "a job that throws gives its callers the default result") {
  Wait wait = new_wait();
  int seen = -1;
  jobs.run(
      Key<int>{"key"}, wait, []() -> std::shared_ptr<int> { throw std::bad_alloc(); },
      [&](int result) { seen = result; });
  finish();
  CHECK(seen == 0);
  CHECK(*wait.result(Key<int>{"key"}) == 0);
}

TEST_CASE_FIXTURE(Jobs, "a limited wait ends without its job, and is not begun again") {
  Wait wait = new_wait();
  run("key", wait);
  CHECK(wait.wait_at_most(1ms, loop.timers()));
  while (alarm.rings == 0) loop.run_once();
  CHECK_FALSE(wait.waiting());
  run("other", wait);
  CHECK_FALSE(wait.wait_at_most(1h, loop.timers()));
  finish();
  CHECK(runs == 1);
  CHECK(alarm.rings == 1);
}

}  // namespace
}  // namespace baton
