#include <map>

#include "core/address.hpp"
#include "core/channel.hpp"
#include "core/log.hpp"
#include "core/record.hpp"
#include "core/resources.hpp"
#include "server/ipc/messages.hpp"
#include "tests/unit/support.hpp"

namespace baton {
namespace {

SocketAddress address(std::string_view text) {
  return resolve_address(text).at(0);
}

TEST_CASE("addresses survive the trip through text and through the kernel's form") {
  for (const char* text : {"127.0.0.1:80", "0.0.0.0:0", "[::1]:65535", "[::]:1", "unix:/run/a b"}) {
    CHECK(address(text).text() == text);
    CHECK(SocketAddress::from_native(address(text).to_native()).text() == text);
  }
  CHECK(resolve_address(":80").size() == 2);
}

TEST_CASE("malformed addresses are refused") {
  for (const char* text : {"", "80", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "127.1:80",
                           "::1:80", "[::1]", "[127.0.0.1]:80", "*:80", "http://a:80", "unix:"}) {
    CAPTURE(std::string(text));
    CHECK_THROWS_AS(resolve_address(text), std::invalid_argument);
  }
}

TEST_CASE("a wildcard covers the addresses of its family and port") {
  CHECK(address("0.0.0.0:80").covers(address("127.0.0.1:80")));
  CHECK_FALSE(address("0.0.0.0:80").covers(address("127.0.0.1:81")));
  CHECK_FALSE(address("[::]:80").covers(address("127.0.0.1:80")));
  CHECK_FALSE(address("127.0.0.1:80").covers(address("0.0.0.0:80")));
}

struct Sample {
  std::string text;
  std::vector<std::uint64_t> list;
  int number = 0;
  bool flag = false;
  std::optional<Duration> optional;
  std::map<std::string, std::uint16_t> ports;
  TimePoint time;

  bool operator==(const Sample&) const = default;
  void describe(Record& record) {
    record.field("text", text).list("list", list).field("number", number).flag("flag", flag);
    record.optional("optional", optional).entries("port", ports, "name", "number");
    record.field("time", time);
  }
};

TEST_CASE("a record reads back past unknown fields, and no truncation of it does") {
  const Sample full{std::string("1:,\0", 4), {UINT64_MAX, 0}, -5, true, 7ms,
                    {{"a", 1}, {"b", 2}},    TimePoint::max()};
  for (const Sample& sample : {full, Sample()}) {
    const std::string bytes = "5:later,1:x," + Record::of(sample).bytes();
    CHECK((Record::read<Sample>(bytes) == sample));
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      CHECK_THROWS_AS(Record::read<Sample>(bytes.substr(0, size)), std::runtime_error);
    }
  }
}

TEST_CASE("a message reads as release 0.2.0 wrote it, and one from a later release is skipped") {
  const std::string sample = "4:kind,6:retire,4:text,1:t,6:change,1:7,4:item,4::443,";
  const ipc::Message message{ipc::Message::Kind::retire, "t", {":443"}, 7};
  CHECK(ipc::encode(message) == sample);
  CHECK(ipc::encode(ipc::decode(sample + "5:later,1:x,").value()) == sample);
  CHECK_FALSE(ipc::decode("4:kind,5:later,4:text,0:,6:change,1:0,"));
}

TEST_CASE("a message of any size arrives whole, even after one that was cut short") {
  auto [near, far] = make_channel();
  const ipc::Message large{ipc::Message::Kind::prepare, std::string(1'000'000, 'x')};
  const auto encoded = std::make_shared<const std::string>(ipc::encode(large));
  ipc::MessageQueue cut_short;
  cut_short.add(encoded, {});
  REQUIRE_FALSE(cut_short.flush(near.get()));
  ipc::MessageQueue queue;
  queue.add(encoded, std::vector<SharedFd>(300, share(memory_file())));
  ipc::MessageReader reader;
  std::optional<ipc::MessageReader::Received> received;
  for (int round = 0; round < 100 && !received; ++round) {
    queue.flush(near.get());
    received = reader.receive(far.get());
  }
  CHECK((received.value().message.text == large.text));
  CHECK(received.value().fds.size() == 300);
}

TEST_CASE("a channel carries descriptors, and delivers what was sent before a close") {
  auto [near, far] = make_channel();
  Packet packet;
  CHECK(receive_packet(far.get(), packet) == Transfer::try_later);
  const UniqueFd file = memory_file("content");
  send_packet(far.get(), "never read");
  send_packet(near.get(), "hello", std::array{file.get(), file.get()});
  near.reset();
  REQUIRE(receive_packet(far.get(), packet) == Transfer::done);
  CHECK(packet.bytes == "hello");
  CHECK(read_memory_file(packet.fds.at(1).get()) == "content");
  CHECK(receive_packet(far.get(), packet) == Transfer::closed);
}

TEST_CASE("the tightest CPU quota of a cgroup and its ancestors counts, rounded up") {
  const test::TempFolder mount;
  mount.write("a/cpu.max", "250000 100000\n");
  mount.write("a/b/cpu.max", "max 100000\n");
  mount.write("cpu/old/cpu.cfs_quota_us", "50000\n");
  mount.write("cpu/old/cpu.cfs_period_us", "100000\n");
  CHECK(cgroup_cpu_quota("0::/a/b\n", mount.path) == 3);
  CHECK(cgroup_cpu_quota("2:cpu,cpuacct:/old\n0::/\n", mount.path) == 1);
  CHECK_FALSE(cgroup_cpu_quota("2:cpuset:/old\n0::/\n", mount.path));
}

TEST_CASE("the error log keeps a message on one line, and throttles repeats") {
  std::vector<std::string> lines;
  log::configure(log::Level::warn, [&](std::string_view line) { lines.emplace_back(line); });
  log::info("below the level");
  log::warn("a\nb");
  log::Throttle throttle;
  for (int i = 0; i < 100; ++i) throttle.write(log::Level::error, TimePoint(1s), "again");
  throttle.write(log::Level::error, TimePoint(2min), "again");
  log::configure(log::Level::error, [](std::string_view) {});
  REQUIRE(lines.size() == 12);
  CHECK(lines.front().ends_with("] a\\x0Ab\n"));
  CHECK(test::has(lines.back(), "90 similar lines"));
}

}  // namespace
}  // namespace baton
