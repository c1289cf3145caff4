// The real threads, on real files. `tools/test --sanitize` also runs these under TSan.

#include <list>

#include "server/access/passwords.hpp"
#include "server/files/encoder.hpp"
#include "server/files/linux_file_system.hpp"
#include "server/files/lister.hpp"
#include "tests/unit/support.hpp"

namespace baton::files {
namespace {

using Kind = http::Found::Kind;

std::string text_of_size(std::size_t size) {
  std::string text;
  for (std::size_t i = 0; text.size() < size; ++i) text += std::to_string(i * i);
  return text;
}

struct Request final : Waker {
  void wake() override { is_awake = true; }

  std::function<bool(Wait&)> try_answer;
  Wait wait;
  bool is_awake = true;
};

struct Worker {
  Worker() {
    log::configure(log::Level::error, [](std::string_view) {});
  }

  void send(std::function<bool(Wait&)> try_answer) {
    loop.run_without_waiting();
    Request& request = requests.emplace_back();
    request.try_answer = std::move(try_answer);
    request.wait = Wait(request, loop.turn_number());
    answer();
  }

  void answer() {
    requests.remove_if([](Request& request) {
      return std::exchange(request.is_awake, false) && request.try_answer(request.wait);
    });
  }

  void finish() {
    for (answer(); !requests.empty(); answer()) loop.run_once();
  }

  void send_for_encoded(const std::string& path, http::Coding coding, Kind expected) {
    send([=, this](Wait& wait) {
      http::Found found = store.find({root, path}, wait);
      if (found.file) found = encoder.encode({root, path}, found.file, {{coding}, 1, coding}, wait);
      if (found.kind == Kind::not_yet) return false;
      CHECK(found.kind == expected);
      return true;
    });
  }

  void send_for_listing(const std::string& path, Kind expected, const std::string& page = "") {
    const http::FolderView view{path, "text/plain", [] {
                                  return [](const http::Folder& listed) {
                                    return std::to_string(listed.entries.size());
                                  };
                                }};
    send([=, this](Wait& wait) {
      const http::Found found = lister.list({root, path}, view, wait);
      if (found.kind == Kind::not_yet) return false;
      CHECK(found.kind == expected);
      CHECK((found.file ? found.file->content->bytes : "") == page);
      return true;
    });
  }

  void make_folder(const std::string& name, int entries) const {
    const std::string first = folder.write(name + "/0", "");
    for (int i = 1; i < entries; ++i) {
      REQUIRE(::link(first.c_str(), (first + std::to_string(i)).c_str()) == 0);
    }
  }

  const test::TempFolder folder;
  const config::Root root{folder.path};
  EventLoop loop;
  MemoryBudget memory{1 << 28};
  LinuxFileSystem file_system{loop};
  Disks disks{loop};
  FileCache cache{1 << 21, memory};
  ChangeQueue no_events;
  WatchTree watches{loop, no_events};
  Store store{loop, file_system, watches, disks, cache, {}, 4};
  Encoder encoder{loop, store, cache};
  Lister lister{loop, file_system, disks, store, cache};
  access::Passwords passwords{loop};
  std::list<Request> requests;
};

TEST_CASE_FIXTURE(Worker, "all kinds of background work go on while the config is replaced") {
  for (std::size_t i = 0; i < 8; ++i) {
    folder.write(fmt::format("{}.txt", i), text_of_size(1000 + i * 30'000));
  }
  make_folder("small", 10);
  make_folder("large", 1200);
  test::Random random(1);
  for (int round = 0; round < 60; ++round) {
    send_for_encoded(fmt::format("/{}.txt", random.below(8)), random.pick(http::codings),
                     Kind::file);
    send_for_listing("/small/", Kind::file, "10");
    if (round % 10 == 0) send_for_listing("/large/", Kind::file, "1200");
    send([this, is_right = round % 20 != 0](Wait& wait) {
      const config::Users users{{"ann", "{SHA}GpHWL3ymc5liWkNopqtdSjuqYHM="}};  // "pw"
      const auto kind =
          passwords.log_in(users, is_right ? "Basic YW5uOnB3" : "Basic YW5uOng=", wait).kind;
      if (kind == http::Login::Kind::not_yet) return false;
      CHECK((kind == http::Login::Kind::granted) == is_right);
      return true;
    });
    if (round % 7 == 0) store.set_policy({});
    if (round % 5 == 0 && !requests.empty()) requests.pop_front();
  }
  finish();
  loop.run();
  cache.set_capacity(0);
  // What the refiner has made counts until a request collects it.
  const auto is_free = [&] {
    send_for_encoded("/0.txt", http::Coding::gzip, Kind::file);
    finish();
    loop.run();
    return memory.used() == 0;
  };
  for (const TimePoint end = steady_now() + 1min; !is_free();) REQUIRE(steady_now() < end);
}

TEST_CASE_FIXTURE(Worker, "the refiner keeps to its ration, which time refills") {
  Refiner refiner(memory);
  const TimePoint start = steady_now();
  const auto count_taken = [&](TimePoint now) {
    int count = 0;
    while (refiner.add({.original_size = 1 << 20}, now)) ++count;
    return count;
  };
  CHECK(count_taken(start) == 8);
  CHECK(count_taken(start) == 0);
  CHECK(count_taken(start + 100s) == 4);
  CHECK(count_taken(start + 24h) == 8);
}

TEST_CASE_FIXTURE(Worker, "a probe early in a turn does not count as that turn's check") {
  const config::Root tenant{folder.path + "/late"};
  const auto ask = [&](Kind expected, const auto& question) {
    Request& request = requests.emplace_back();
    request.wait = Wait(request, loop.turn_number());
    request.try_answer = [=](Wait& wait) {
      const Kind kind = question(wait);
      CHECK((kind == expected || kind == Kind::not_yet));
      return kind != Kind::not_yet;
    };
    finish();
  };
  loop.run_without_waiting();
  // The second finds all that it needs in the kernel's cache, and so stays within its turn.
  for (int i = 0; i < 2; ++i)
    ask(Kind::missing, [&](Wait& wait) { return store.probe(tenant, wait); });
  folder.write("late/a", "");
  ask(Kind::folder, [&](Wait& wait) { return store.find({tenant, ""}, wait).kind; });
}

TEST_CASE_FIXTURE(Worker, "work that does not fit the budget is left out, and done when it does") {
  folder.write("a.txt", text_of_size(100'000));
  make_folder("small", 10);
  make_folder("large", 1200);
  memory.set_limit(200'000);
  send_for_encoded("/a.txt", http::Coding::gzip, Kind::unavailable);
  send_for_listing("/large/", Kind::unavailable);
  send_for_listing("/small/", Kind::file, "10");
  finish();
  memory.set_limit(1 << 24);
  send_for_encoded("/a.txt", http::Coding::gzip, Kind::file);
  send_for_listing("/large/", Kind::file, "1200");
  finish();
}

}  // namespace
}  // namespace baton::files
