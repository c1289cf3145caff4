#include "server/access/rate_table.hpp"
#include "server/protocol/pacer.hpp"
#include "server/tls/ticket_keys.hpp"
#include "tests/unit/support.hpp"

namespace baton::worker {
namespace {

struct Rates {
  bool admits(const std::string& client, std::uint64_t rule = 1) {
    return table.charge(rule, {3, 1s}, *IpAddress::parse(client), now) == 0ms;
  }

  int burst(const std::string& client, std::uint64_t rule = 1) {
    int admitted = 0;
    for (int i = 0; i < 10; ++i) admitted += admits(client, rule) ? 1 : 0;
    return admitted;
  }

  SharedMemory memory = access::RateTable::make_memory();
  access::RateTable table{memory};
  TimePoint now{1h};
};

TEST_CASE_FIXTURE(Rates, "a rate allows its burst, and then refills evenly") {
  CHECK(burst("192.0.2.1") == 3);
  CHECK(burst("192.0.2.2") == 3);
  CHECK(burst("192.0.2.1", 2) == 3);
  now += 400ms;
  CHECK(burst("192.0.2.1") == 1);
  now += 1h;
  CHECK(burst("192.0.2.1") == 3);
}

TEST_CASE_FIXTURE(Rates, "an IPv6 /64 is one client") {
  CHECK(burst("2001:db8:0:1::1") == 3);
  CHECK(burst("2001:db8:0:1:ffff::2") == 0);
  CHECK(burst("2001:db8:0:2::1") == 3);
}

TEST_CASE_FIXTURE(Rates, "more clients than places lock nobody out, and free no heavy user") {
  CHECK(burst("192.0.2.1") == 3);
  int refused = 0;
  for (std::uint64_t rule = 2; rule < 400'000; ++rule) refused += admits("192.0.2.9", rule) ? 0 : 1;
  CHECK(refused == 0);
  CHECK(burst("192.0.2.1") == 0);
}

TEST_CASE("a pacer keeps to its rate with late timers, and a pause earns no burst") {
  protocol::Pacer pacer(100'000);
  const auto bytes_in_ten_seconds = [&](TimePoint start) {
    std::uint64_t total = 0;
    for (TimePoint now = start; now < start + 10s; now += 7ms) {
      const std::uint64_t bytes = pacer.allowance(now);
      if (bytes > 0) pacer.spend(bytes, now);
      total += bytes;
    }
    return total;
  };
  for (const TimePoint start : {TimePoint(1h), TimePoint(2h)}) {
    const std::uint64_t total = bytes_in_ten_seconds(start);
    CHECK((total >= 1'000'000 && total <= 1'010'000));
  }
}

TEST_CASE("ticket keys rotate each hour, and are forgotten once their tickets have expired") {
  tls::TicketKeys keys{};
  CHECK(keys.find(tls::TicketKeys::Key{}.name.data()) == nullptr);
  const TimePoint start(1h);
  CHECK((keys.rotate_if_due(start) == start + 1h));
  const tls::TicketKeys::Key first = keys.newest();
  keys.rotate_if_due(start + 59min);
  CHECK((keys.newest().name == first.name));
  for (const auto hours : {1h, 2h}) {
    keys.rotate_if_due(start + hours);
    CHECK((keys.newest().cipher != first.cipher));
    CHECK((keys.find(first.name.data())->cipher == first.cipher));
  }
  keys.rotate_if_due(start + 3h);
  CHECK(keys.find(first.name.data()) == nullptr);
}

}  // namespace
}  // namespace baton::worker
