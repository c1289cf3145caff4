#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "config/load.hpp"
#include "server/net/connections.hpp"
#include "server/worker/service.hpp"
#include "tests/unit/support.hpp"

namespace {

thread_local std::size_t allocations = 0;

}  // namespace

// For the whole test program. The other forms of new and delete lead here, or pair up elsewhere.
#ifndef __SANITIZE_ADDRESS__
void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
constexpr bool counts_allocations = true;
#else
constexpr bool counts_allocations = false;
#endif

namespace baton::worker {
namespace {

void wait_until_cache_trusts(const std::string& path) {
  struct stat status {};
  REQUIRE(::stat(path.c_str(), &status) == 0);
  const timespec trusted{status.st_ctim.tv_sec + 2, status.st_ctim.tv_nsec};
  ::clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &trusted, nullptr);
}

TEST_CASE("a cached reply allocates nothing" * doctest::skip(!counts_allocations)) {
  const test::TempFolder root;
  root.write("a/rather/long/path/to/index.html", std::string(1000, 'x'));
  wait_until_cache_trusts(root.write("medium-sized-file.bin", std::string(20'000, 'x')));
  const config::Config config = config::parse({.folder = root.path, .text = R"(
      [[site]]
      root = "."
      rate = "1000000/s"
      [[site.route]]
      path = "/**/*.html"
      deny = "192.0.2.1"
      headers = { X-Frame-Options = "DENY" })"});
  const SocketAddress address = config.sites[0].listen[0].addresses[0];
  const auto compiled = std::make_shared<CompiledConfig>(ipc::Configuration{
      config.effective, {{address, address}}, {1}, ipc::MemoryPlan::of(config, 1 << 30, 1)});
  ipc::WorkerStats stats{};
  EventLoop loop;
  Service service(loop, {.stats = stats,
                         .rates = access::RateTable::make_memory(),
                         .ticket_keys = SharedMemory(sizeof(tls::TicketKeys)),
                         .max_open_files = 16});
  service.use(compiled, SharedMemory(2 * sizeof(ipc::SiteStats)));
  std::map<std::string, UniqueFd> logs;
  logs["access"] = memory_file();
  service.access_log().use(config, std::move(logs));
  net::Connections connections(loop, service, service.tls(), service.memory(), stats);
  connections.use({compiled, &compiled->endpoints}, config.limits);
  loop.set_after_poll([&] { connections.run_batch(); });

  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  const UniqueFd client(ends[0]);
  connections.add(UniqueFd(ends[1]), {.endpoint = {compiled, compiled->endpoints.find(address)}});
  const auto fetch = [&](std::string_view request) {
    std::array<char, 65536> reply{};
    write_all(client.get(), request);
    while (::recv(client.get(), reply.data(), reply.size(), 0) < 0) loop.run_once();
    return std::string_view(reply.data()).starts_with("HTTP/1.1 200");
  };
  const auto allocations_of_a_round = [&] {
    const std::size_t before = allocations;
    const bool ok = fetch(
                        "GET /a/rather/long/path/to/?q=1 HTTP/1.1\r\nHost: a\r\nAccept-Encoding: "
                        "gzip, br\r\n\r\n") &&
                    fetch("GET /medium-sized-file.bin HTTP/1.1\r\nHost: a\r\n\r\n");
    const std::size_t count = allocations - before;
    REQUIRE(ok);
    return count;
  };

  CHECK(allocations_of_a_round() > 0);
  // Now and then a buffer grows or the date changes. What every request did would show in each.
  int clean_rounds = 0;
  for (int round = 0; round < 100; ++round) clean_rounds += allocations_of_a_round() == 0 ? 1 : 0;
  CHECK(clean_rounds >= 80);
}

}  // namespace
}  // namespace baton::worker
