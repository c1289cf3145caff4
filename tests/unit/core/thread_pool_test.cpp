#include "core/thread_pool.hpp"

#include <atomic>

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

TEST_CASE("work runs off the loop's thread, and its completion on it") {
  EventLoop loop;
  ThreadPool pool(loop, {.threads = 4, .jobs = 1000});
  const auto own_thread = std::this_thread::get_id();
  std::vector<std::thread::id> threads(1000, own_thread);
  int completed = 0;
  for (std::thread::id& thread : threads) {
    REQUIRE(pool.try_submit([&thread] { thread = std::this_thread::get_id(); },
                            [&, slot = &thread] {
                              CHECK((*slot != own_thread));
                              CHECK((std::this_thread::get_id() == own_thread));
                              ++completed;
                            }));
  }
  loop.run();
  CHECK(completed == 1000);
}

TEST_CASE("a full pool pushes back, and the loop goes on") {
  EventLoop loop;
  Gate gate;
  ThreadPool pool(loop, {.threads = 1, .jobs = 2});
  const auto submit = [&] { return pool.try_submit([&] { gate.wait(); }, [] {}); };
  CHECK(submit());
  CHECK(submit());
  CHECK_FALSE(submit());
  loop.post([&] { gate.open(); });
  loop.run();
  CHECK(submit());
}

struct Jobs {
  Jobs() { loop.run_without_waiting(); }

  Wait new_wait() { return {alarm, loop.turn_number()}; }

  void run(const std::string& key, Wait& wait) {
    jobs.run(key, wait, [this] {
      gate.wait();
      return std::make_shared<int>(++runs);
    });
  }

  void finish() {
    gate.open();
    loop.run();
  }

  EventLoop loop;
  Gate gate;
  std::atomic<int> runs = 0;
  SharedJobs jobs{loop, {.threads = 1, .jobs = 1}};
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
  CHECK(*first.result<int>("key") == 1);
  CHECK(*second.result<int>("key") == 1);
  CHECK_FALSE(late.waiting());
  CHECK_FALSE(late.result<int>("key"));
}

TEST_CASE_FIXTURE(Jobs, "jobs wait their turn in a full pool, unless nobody wants them any more") {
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
  CHECK(*patient.result<int>("c") == 2);
}

}  // namespace
}  // namespace baton
