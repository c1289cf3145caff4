#include "server/net/hot_bodies.hpp"

#include <unistd.h>

#include "tests/unit/support.hpp"

namespace baton::net {
namespace {

using Body = std::shared_ptr<SharedBytes>;

constexpr std::size_t body_size = 512 * 1024;
constexpr std::size_t bodies_that_fit = HotBodies::capacity / body_size;

struct HeldThread final : Executor {
  void submit(EventLoop::Callback work, EventLoop::Callback done) override {
    steps = {std::move(work), std::move(done)};
  }
  bool full() const override { return !steps.empty(); }

  std::vector<EventLoop::Callback> steps;
};

struct Fixture {
  /// No two bodies have the same bytes, and neither have two places in one.
  Body make_body() {
    auto body = std::make_shared<SharedBytes>();
    body->bytes.resize(body_size);
    for (std::size_t at = 0; at < body_size; at += 4096) {
      const std::string mark = std::to_string(++marks);
      body->bytes.replace(at, mark.size(), mark);
    }
    return body;
  }

  void send(const Body& body, std::size_t times) {
    const std::array runs{OutputQueue::Run{nullptr, 0, 200}, OutputQueue::Run{body, 0, body_size}};
    for (std::size_t i = 0; i < times; ++i) hot.note_sent(runs, 200 + body_size);
  }

  void send_until_review(std::span<const Body> bodies) {
    const std::size_t sends = HotBodies::bytes_between_reviews / body_size;
    for (std::size_t i = 0; i < sends; ++i) send(bodies[i % bodies.size()], 1);
  }

  void finish_job() {
    for (const auto& step : std::exchange(thread->steps, {})) step();
  }

  /// Whether `body` has a place. If it has, its bytes must be there.
  bool is_hot(const Body& body, std::size_t offset = 0) const {
    const auto place = hot.find({body, offset, body_size - offset});
    if (!place) return false;
    std::string bytes(body_size - offset, '?');
    CHECK(::pread(place->descriptor, bytes.data(), bytes.size(),
                  static_cast<off_t>(place->offset)) == bytes.size());
    CHECK((bytes == std::string_view(body->bytes).substr(offset)));
    return true;
  }

  std::size_t marks = 0;
  MemoryBudget memory{16 * HotBodies::capacity};
  HeldThread* thread = new HeldThread;
  HotBodies hot{std::unique_ptr<Executor>(thread), memory};
};

TEST_CASE_FIXTURE(Fixture, "the bodies that are sent most get a place, within the budget") {
  const std::array often{make_body(), make_body()};
  const Body seldom = make_body();
  send(seldom, 3);
  send_until_review(often);
  CHECK(!is_hot(often[0]));
  finish_job();
  CHECK((is_hot(often[0]) && is_hot(often[1], 5000) && !is_hot(seldom)));
  CHECK(!is_hot(often[0], body_size - 100));
  CHECK(memory.used() == 2 * 1024 * 1024);

  send_until_review(often);
  CHECK_MESSAGE(!thread->full(), "the same bodies need no new file");

  memory.set_limit(memory.used());
  send_until_review({&seldom, 1});
  CHECK_MESSAGE(!thread->full(), "short memory has better uses");
}

TEST_CASE_FIXTURE(Fixture, "a memory file gives way to every other use of memory") {
  const Body body = make_body();
  send_until_review({&body, 1});
  finish_job();
  hot.keep_to_budget();
  REQUIRE(is_hot(body));
  SUBCASE("connections need it") {
    const MemoryBudget::Charge others = memory.charge(memory.limit() - 1);
    hot.keep_to_budget();
  }
  SUBCASE("it would be over a quarter of the limit") {
    memory.set_limit(3 * memory.used());
    hot.keep_to_budget();
    send_until_review({&body, 1});
    CHECK(!thread->full());
  }
  CHECK((!is_hot(body) && memory.used() == 0));
}

TEST_CASE_FIXTURE(Fixture, "a memory file keeps its bytes when other bodies become hot") {
  const std::array bodies{make_body(), make_body()};
  send_until_review({&bodies[0], 1});
  finish_job();
  const UniqueFd first = duplicate(hot.find({bodies[0], 0, body_size}).value().descriptor);
  send_until_review({&bodies[1], 1});
  finish_job();
  CHECK((!is_hot(bodies[0]) && is_hot(bodies[1])));
  CHECK(read_memory_file(first.get()).starts_with(bodies[0]->bytes));
}

TEST_CASE_FIXTURE(Fixture, "a place always has the bytes of its body, as bodies come and go") {
  test::Random random(1);
  std::array<Body, 2 * bodies_that_fit> bodies;
  for (Body& body : bodies) body = make_body();
  std::size_t found = 0;
  for (int step = 0; step < 2000; ++step) {
    Body& body = bodies.at(random.below(bodies.size()));
    send(body, random.below(40));
    if (random.below(4) == 0) finish_job();
    if (random.below(16) == 0) {
      body.reset();
      body = make_body();
    }
    found += is_hot(random.pick(bodies), random.below(body_size)) ? 1 : 0;
    REQUIRE(memory.used() <= 2 * HotBodies::capacity);
  }
  CHECK(found > 400);
}

}  // namespace
}  // namespace baton::net
