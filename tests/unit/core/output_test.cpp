#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "core/log_writer.hpp"
#include "core/output_queue.hpp"
#include "core/text.hpp"
#include "tests/unit/support.hpp"

namespace baton {
namespace {

TEST_CASE("an output queue gives back its bytes in order, however they are taken") {
  test::Random random(2);
  OutputQueue queue;
  std::string expected;
  std::string received;
  for (int step = 0; step < 2000; ++step) {
    const std::string bytes(random.below(2) == 0 ? random.below(50) : random.below(9000),
                            static_cast<char>('a' + step % 26));
    if (random.below(2) == 0) {
      queue.append(bytes);
    } else {
      queue.append(std::make_shared<SharedBytes>(SharedBytes{"<" + bytes + ">"}), 1, bytes.size());
    }
    expected += bytes;
    if (random.below(8) == 0) queue.shrink_to_fit();
    received += test::drain(queue, random.below(6000));
    REQUIRE(queue.sent() == received.size());
    REQUIRE(queue.appended() == expected.size());
  }
  CHECK((received + test::drain(queue) == expected));
}

TEST_CASE("a queue that waits holds little more than its bytes, and an empty one nothing") {
  OutputQueue queue;
  queue.append(std::string(100'000, 'x') + "tail");
  queue.consume(100'000);
  queue.shrink_to_fit();
  CHECK(queue.memory_size() < 200);
  CHECK(test::drain(queue) == "tail");
  CHECK(queue.memory_size() == 0);
}

TEST_CASE("a log writer gives a pipe whole lines, and counts those that do not fit its buffer") {
  std::array<int, 2> ends{};
  REQUIRE(::pipe2(ends.data(), O_DIRECT) == 0);  // Each write is then read by itself.
  const UniqueFd reader(ends[0]);
  LogWriter writer(share(UniqueFd(ends[1])), 200'000);
  std::string batch;
  for (int i = 0; i < 100; ++i) batch += std::string(999, 'x') + "\n";
  for (int i = 0; i < 5; ++i) writer.write(batch);
  CHECK(writer.take_lost_count() == 300);
  for (ssize_t total = 0; total < 200'000;) {
    std::array<char, PIPE_BUF> buffer{};
    const ssize_t count = ::read(reader.get(), buffer.data(), buffer.size());
    REQUIRE(count == 4000);
    total += count;
  }
}

}  // namespace
}  // namespace baton
