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
      queue.append({make_piece("<" + bytes + ">").content, 1, bytes.size()});
    }
    expected += bytes;
    received += test::drain(queue, random.below(6000));
    REQUIRE(queue.sent() == received.size());
    REQUIRE(queue.appended() == expected.size());
  }
  CHECK((received + test::drain(queue) == expected));
}

TEST_CASE("gathering stops at a file slice") {
  auto content = std::make_shared<Content>();
  content->file = memory_file("0123456789");
  OutputQueue queue;
  queue.append("head");
  queue.append({content, 2, 5});
  queue.append("tail");
  std::array<iovec, 8> spans{};
  CHECK(queue.gather(spans).size() == 1);
  CHECK(queue.next_file() == nullptr);
  queue.consume(6);
  CHECK(queue.next_file()->offset == 4);
  CHECK(queue.next_file()->size == 3);
}

TEST_CASE("a log writer gives a pipe whole lines, and counts those that do not fit its buffer") {
  std::array<int, 2> ends{};
  REQUIRE(::pipe2(ends.data(), O_DIRECT) == 0);  // Each write is then read by itself.
  const UniqueFd reader(ends[0]);
  LogWriter writer(UniqueFd{ends[1]}, 200'000);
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
