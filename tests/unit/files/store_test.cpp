#include "server/files/store.hpp"

#include <list>
#include <set>

#include "tests/unit/files/fake_file_system.hpp"

namespace baton::files {
namespace {

using Kind = http::Found::Kind;
using Node = FakeFileSystem::Node;

constexpr std::size_t large_size = 140'000;

TimePoint store_time;

struct Task {
  EventLoop::Callback work;  // Empty once it has run.
  EventLoop::Callback done;
};

/// Only collects work, for the test to run in the order that it likes.
struct FakeExecutor final : Executor {
  explicit FakeExecutor(std::list<Task>& all) : tasks(all) {}
  void submit(EventLoop::Callback work, EventLoop::Callback done) override {
    ++outstanding;
    tasks.push_back({std::move(work), [this, done = std::move(done)] {
                       --outstanding;
                       done();
                     }});
  }
  bool full() const override { return outstanding >= 2; }

  std::list<Task>& tasks;
  std::size_t outstanding = 0;
};

struct StoreRequest final : Waker {
  void wake() override { is_awake = true; }

  std::string path;
  Wait wait;
  bool is_awake = true;
  std::set<std::string> true_answers;  // At some moment since it was sent.
};

struct StoreRig {
  StoreRig() {
    log::configure(log::Level::error, [](std::string_view) {});
    for (const char* folder : {"/r", "/r/d", "/r/nfs"}) {
      disk.replace(folder, {Status::Type::folder});
    }
  }

  void advance(std::chrono::seconds time) {
    store_time += time;
    disk.seconds += time.count();
  }

  /// Runs a task's work or, if that has run, its completion. Anything may happen in between.
  void step(std::list<Task>::iterator task) {
    disk.on_thread = task->work != nullptr;
    if (task->work) {
      std::exchange(task->work, nullptr)();
    } else {
      const EventLoop::Callback done = std::move(task->done);
      tasks.erase(task);
      done();
    }
    disk.on_thread = false;
  }

  http::Found fetch(std::string_view path) {
    loop.run_without_waiting();
    StoreRequest request;
    request.wait = Wait(request, loop.turn_number());
    while (true) {
      http::Found found = store.find({root, path}, request.wait);
      if (found.kind != Kind::not_yet) return found;
      while (!tasks.empty()) step(tasks.begin());
    }
  }

  const config::Root root{"/r"};
  EventLoop loop{[] { return store_time; }};
  FakeFileSystem disk;
  std::list<Task> tasks;
  Disks disks{loop, [this](auto) { return std::make_unique<FakeExecutor>(tasks); }};
  MemoryBudget memory{1 << 24};
  FileCache cache{1 << 20, memory};
  ChangeQueue no_events;
  WatchTree watches{loop, no_events};
  Store store{loop, disk, watches, disks, cache, {}, 2};
};

/// Changes files, links, the clock and the config at random, while requests come and go.
class StoreModel : StoreRig {
 public:
  explicit StoreModel(std::uint64_t seed) : random_(seed) {
    disk.root_mount = random_.pick(
        std::array{MountKind::local, MountKind::local, MountKind::layered, MountKind::remote});
    change_policy();
  }

  std::size_t run() {
    for (int turn = 0; turn < 400; ++turn) {
      if (random_.below(3) == 0) change_something();
      loop.run_without_waiting();
      for (std::size_t count = random_.below(3); count > 0; --count) send_request();
      for (StoreRequest& request : requests_) request.true_answers.insert(truth(request.path));
      for (std::size_t count = random_.below(5); count > 0 && !tasks.empty(); --count) {
        step(std::next(tasks.begin(), static_cast<std::ptrdiff_t>(random_.below(tasks.size()))));
      }
      if (!requests_.empty() && random_.below(20) == 0) requests_.pop_front();
      answer_requests();
    }
    for (int round = 0; round < 1000 && !(tasks.empty() && requests_.empty()); ++round) {
      if (!tasks.empty()) step(tasks.begin());
      answer_requests();
    }
    CHECK(requests_.empty());
    check_memory();
    return answers_;
  }

 private:
  static constexpr std::array paths{"/a.x", "/d/b.x", "/nfs/c.x", "/link.x"};

  void change_something() {
    const std::string path = disk.resolve(std::string("/r") + paths.at(random_.below(3)));
    const auto node = disk.node_at(path);
    switch (random_.below(10)) {
      case 0:
      case 1:
        return disk.replace(path, {.bytes = new_bytes(random_.below(2) == 0 ? 10 : large_size)});
      case 2:  // In place and often in the same second, so that no timestamp moves.
        if (node) node->bytes = new_bytes(node->bytes.size());
        break;
      case 3:
        if (node) node->bytes += new_bytes(10);
        break;
      case 4:
        disk.nodes.erase(path);
        return;
      case 5:
        return disk.replace("/r/link.x",
                            {.link = random_.pick(std::array{"/r/a.x", "/out/b.x", "/r/e/b.x"})});
      case 6:
        return move_folder(random_.pick(std::array{"/r/d", "/r/e", "/out"}));
      case 7:
        return change_policy();
      default:
        disk.is_cold = random_.below(4) == 0;
        return advance(std::chrono::seconds(random_.below(7)));
    }
    if (node) disk.touch(*node);
  }

  /// The file in it keeps its inode and its times, and a link keeps the old path alive.
  void move_folder(const std::string& to) {
    auto file = disk.nodes.extract(disk.resolve("/r/d/b.x"));
    disk.replace("/r/d", {.link = to});
    disk.replace(to, {Status::Type::folder});
    if (file) disk.nodes[to + "/b.x"] = file.mapped();
  }

  void change_policy() {
    type_ = random_.pick(std::array{"image/one", "image/two"});
    secret_ = random_.below(3) == 0 ? "/r/a.x" : "/key";
    const auto node = disk.node_at(secret_);
    Policy policy{.secrets = Secrets({{secret_, node ? node->version : FileVersion()}}),
                  .has_guards = random_.below(2) == 0};
    policy.media_types.add("x", type_);
    store.set_policy(std::move(policy));
    if (resizes_)
      cache.set_capacity(random_.pick(std::array<std::size_t, 4>{0, 3000, 1 << 20, 1 << 20}));
    for (StoreRequest& request : requests_) {
      const bool may_be_secret =
          secret_ != "/key" && (request.path == "/a.x" || request.path == "/link.x");
      std::erase_if(request.true_answers, [&](const auto& answer) {
        return answer != "missing" && (may_be_secret || !test::has(answer, type_));
      });
    }
  }

  std::string new_bytes(std::size_t size) {
    std::string bytes = std::to_string(++versions_);
    bytes.resize(size, '.');
    return bytes;
  }

  void send_request() {
    StoreRequest& request = requests_.emplace_back();
    request.path = random_.pick(paths);
    request.wait = Wait(request, loop.turn_number());
  }

  std::string truth(const std::string& path) const {
    const std::string end = disk.resolve("/r" + path);
    const auto node = disk.node_at(end);
    if (!node || !end.starts_with("/r/")) return "missing";
    if (end == secret_) return "secret";
    return fmt::format("{} {} {} {}", tag_of_bytes(node->bytes), node->bytes.size(), type_,
                       end == "/r" + path ? "" : end.substr(2));
  }

  void answer_requests() {
    requests_.remove_if([&](StoreRequest& request) {
      if (!std::exchange(request.is_awake, false)) return false;
      const http::Found found = store.find({root, request.path}, request.wait);
      if (found.kind == Kind::not_yet) return false;
      check_answer(request, found);
      return true;
    });
    CHECK(cache.size() <= cache.capacity());
  }

  void check_answer(const StoreRequest& request, const http::Found& found) {
    ++answers_;
    const http::File* file = found.file.get();
    // The tag of a growing file is not that of its bytes, which its size stands for instead.
    if (file != nullptr && file->is_growing) {
      const std::string rest =
          fmt::format(" {} {} {}", file->size, file->media_type, file->real_path);
      REQUIRE(std::ranges::any_of(request.true_answers,
                                  [&](auto& each) { return each.ends_with(rest); }));
      return;
    }
    const std::string answer = file == nullptr ? "missing"
                                               : fmt::format("{} {} {} {}", file->tag, file->size,
                                                             file->media_type, file->real_path);
    INFO(request.path, " gave ", answer);
    REQUIRE((request.true_answers.contains(answer) ||
             (file == nullptr && request.true_answers.contains("secret"))));
    CHECK(found.kind == (file != nullptr ? Kind::file : Kind::missing));
    if (file == nullptr || file->content->file) return;
    CHECK(tag_of_bytes(file->content->bytes) == file->tag);
    slow_replies_.insert(file->content);
  }

  /// Once the cache has let go, the budget counts just what replies still hold.
  void check_memory() {
    for (int other = 0; other < 10'000; ++other) cache.put_derived(std::to_string(other), {});
    std::size_t held = 0;
    for (const auto& content : slow_replies_) held += content->bytes.size();
    CHECK((resizes_ ? memory.used() <= held : memory.used() == held));
    slow_replies_.clear();
    CHECK(memory.used() == 0);
  }

  test::Random random_;
  bool resizes_ = random_.below(2) == 0;  // What a smaller cache drops is not charged.
  std::list<StoreRequest> requests_;
  std::set<std::shared_ptr<const Content>> slow_replies_;
  std::string type_;
  std::string secret_;
  std::size_t versions_ = 0;
  std::size_t answers_ = 0;
};

TEST_CASE("every answer of the store was true after its request, and the loop never waited") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    CHECK(StoreModel(seed).run() > 200);
  }
}

TEST_CASE_FIXTURE(StoreRig, "a parked request is not answered by the policy that it came under") {
  disk.replace("/r/nfs/a.x", {.bytes = "a"});
  loop.run_without_waiting();
  StoreRequest request;
  request.wait = Wait(request, loop.turn_number());
  const auto ask_and_load = [&] {
    CHECK(store.find({root, "/nfs/a.x"}, request.wait).kind == Kind::not_yet);
    while (!tasks.empty()) step(tasks.begin());
  };
  ask_and_load();
  Policy policy;
  policy.media_types.add("x", "image/new");
  store.set_policy(policy);
  ask_and_load();
  CHECK(store.find({root, "/nfs/a.x"}, request.wait).file->media_type == "image/new");
}

TEST_CASE_FIXTURE(StoreRig, "new credentials restart only the load of a file that they concern") {
  const auto renew_key = [&] {
    disk.replace("/key", {.bytes = "key"});
    store.set_policy({.secrets = Secrets({{"/key", disk.node_at("/key")->version}})});
  };
  renew_key();
  disk.replace("/r/nfs/a.x", {.bytes = "a"});
  loop.run_without_waiting();
  StoreRequest request;
  request.wait = Wait(request, loop.turn_number());
  for (int i = 0; i < 3; ++i) {
    CHECK(store.find({root, "/nfs/a.x"}, request.wait).kind == Kind::not_yet);
    renew_key();
  }
  REQUIRE(tasks.size() == 1);
  while (!tasks.empty()) step(tasks.begin());
  CHECK(store.find({root, "/nfs/a.x"}, request.wait).kind == Kind::file);

  disk.nodes["/key"] = disk.node_at("/r/nfs/a.x");
  store.set_policy({.secrets = Secrets({{"/key", disk.node_at("/key")->version}})});
  CHECK(store.find({root, "/nfs/a.x"}, request.wait).kind == Kind::not_yet);
  while (!tasks.empty()) step(tasks.begin());
  CHECK(store.find({root, "/nfs/a.x"}, request.wait).kind == Kind::missing);
}

TEST_CASE_FIXTURE(StoreRig,
                  "a new policy leaves the cache warm, and a cached body is not charged") {
  disk.replace("/r/a.txt", {.bytes = "caf\xE9"});
  advance(3s);
  const http::Found before = fetch("/a.txt");
  store.set_policy({});
  CHECK(fetch("/a.txt").file.get() == before.file.get());
  CHECK(memory.used() == 0);
}

TEST_CASE_FIXTURE(StoreRig,
                  "a scan evicts nothing, but a full cache takes what is asked for twice") {
  cache.set_capacity(30'000);
  const auto path = [](int number) { return fmt::format("/{}", number); };
  for (int i = 0; i < 100; ++i) disk.replace("/r" + path(i), {.bytes = std::string(1000, 'x')});
  advance(3s);
  const auto is_read = [&](int number) {
    disk.bytes_read = 0;
    CHECK(fetch(path(number)).kind == Kind::file);
    return disk.bytes_read > 0;
  };
  for (int i = 0; i < 100; ++i) CHECK(is_read(i));
  CHECK(!is_read(0));
  CHECK(is_read(99));
  CHECK(!is_read(99));
}

TEST_CASE_FIXTURE(StoreRig, "a tag comes from content up to 16 MiB, and from real times beyond") {
  const auto tag = [&](std::size_t size, FileVersion::Time modified) {
    disk.replace("/r/f", {.bytes = std::string(size, 'x')});
    disk.node_at("/r/f")->version.modified = modified;
    return fetch("/f").file->tag;
  };
  constexpr std::size_t limit = 16 << 20;
  CHECK(tag(limit, {1, 0}) == tag_of_bytes(std::string(limit, 'x')));
  CHECK(tag(limit + 1, {1700000000, 5}) == tag(limit + 1, {1700000000, 5}));
  CHECK(tag(limit + 1, {1700000000, 5}) != tag(limit + 1, {1700000000, 6}));
  CHECK(tag(limit + 1, {1700000000, 0}) != tag(limit + 1, {1700000000, 0}));
}

TEST_CASE_FIXTURE(StoreRig,
                  "large files are hashed in order of arrival, and hold up no other load") {
  disk.root_mount = MountKind::layered;  // There, even a small file is read on a thread.
  loop.run_without_waiting();
  std::list<StoreRequest> requests;
  const auto ask = [&](std::size_t size) -> StoreRequest& {
    StoreRequest& request = requests.emplace_back();
    request.path = fmt::format("/{}", requests.size());
    request.wait = Wait(request, loop.turn_number());
    request.is_awake = false;
    disk.replace("/r" + request.path, {.bytes = std::string(size, 'x')});
    REQUIRE(store.find({root, request.path}, request.wait).kind == Kind::not_yet);
    return request;
  };
  const auto finish = [&](std::list<Task>::iterator task) {
    step(task);
    step(task);
  };
  for (std::size_t i = 10; i > 0; --i) ask(large_size + i);
  const StoreRequest& small = ask(10);
  finish(std::prev(tasks.end()));
  CHECK(small.is_awake);

  requests.pop_back();
  for (const StoreRequest& request : requests) {
    CHECK(!request.is_awake);
    finish(tasks.begin());
    CHECK(request.is_awake);
  }
}

TEST_CASE_FIXTURE(StoreRig, "a file that turns out to be large is left to the hashing threads") {
  disk.replace("/r/f", {.bytes = std::string(large_size, 'x')});
  disk.is_cold = true;
  loop.run_without_waiting();
  StoreRequest request;
  request.wait = Wait(request, loop.turn_number());
  for (const bool is_hashing : {false, true}) {
    REQUIRE(store.find({root, "/f"}, request.wait).kind == Kind::not_yet);
    while (!tasks.empty()) step(tasks.begin());
    CHECK((disk.bytes_read >= large_size) == is_hashing);
  }
  CHECK(store.find({root, "/f"}, request.wait).kind == Kind::file);
}

TEST_CASE_FIXTURE(StoreRig,
                  "of a growing file, only the ends are read, and each size has its own tag") {
  disk.replace("/r/log", {.bytes = std::string(1'000'000, 'x')});
  Node& log = *disk.node_at("/r/log");
  fetch("/log");
  disk.bytes_read = 0;
  std::set<std::string> tags;
  for (int line = 0; line < 10; ++line) {
    log.bytes += "line\n";
    disk.touch(log);
    for (int i = 0; i < 2; ++i) tags.insert(fetch("/log").file->tag);
  }
  CHECK(tags.size() == 10);
  CHECK(disk.bytes_read < 50'000);

  // What only looked like appending is found out when the file has settled.
  log.bytes[500'000] = 'y';
  log.bytes += "line\n";
  disk.touch(log);
  fetch("/log");
  advance(3s);
  CHECK(fetch("/log").file->tag == tag_of_bytes(log.bytes));
}

TEST_CASE_FIXTURE(StoreRig, "a page that gets a replaced secret's inode is served") {
  disk.replace("/r/users", {.bytes = "ann:hash"});
  const auto old_inode = disk.node_at("/r/users");
  store.set_policy({.secrets = Secrets({{"/r/users", old_inode->version}})});
  disk.nodes["/r/hard-link"] = old_inode;
  CHECK(fetch("/hard-link").kind == Kind::missing);

  disk.replace("/r/users", {.bytes = "bob:hash"});
  CHECK(fetch("/hard-link").kind == Kind::missing);
  old_inode->bytes = "<h1>A page</h1>";
  disk.touch(*old_inode);
  disk.nodes["/r/page.html"] = old_inode;
  CHECK(fetch("/page.html").kind == Kind::file);
  CHECK(fetch("/users").kind == Kind::missing);
}

}  // namespace
}  // namespace baton::files
