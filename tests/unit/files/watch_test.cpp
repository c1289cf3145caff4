// The store on a real tree, with the kernel's real events. The loop's clock stands still and every
// file counts as settled at once, so for a watched path nothing but an event can reveal a change.

#include <fcntl.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <filesystem>

#include "core/text.hpp"
#include "server/files/linux_file_system.hpp"
#include "server/files/store.hpp"
#include "tests/unit/support.hpp"

namespace baton::files {
namespace {

using Kind = http::Found::Kind;

TimePoint fake_time;

/// The real one, an hour later. It counts the calls that look at a path.
class LaterFileSystem final : public FileSystem {
 public:
  explicit LaterFileSystem(EventLoop& loop) : real_(loop) {}

  Opened open(const config::Root& root, const std::string& path, OpenFor purpose) override {
    return counted().open(root, path, purpose);
  }
  Opened try_open(const config::Root& root, const std::string& path, OpenFor purpose) override {
    return counted().try_open(root, path, purpose);
  }
  UniqueFd try_reopen(const char* path) override { return counted().try_reopen(path); }
  Error read(int fd, std::uint64_t offset, std::span<char> buffer,
             Opened::Reading reading) override {
    return real_.read(fd, offset, buffer, reading);
  }
  Error read_names(int folder, const std::function<bool(std::string_view)>& take) override {
    return real_.read_names(folder, take);
  }
  void wait_for_write(int fd) override { real_.wait_for_write(fd); }
  Status fstat(int fd) override { return stopped(real_.fstat(fd)); }
  Status stat(const char* path) override { return stopped(counted().stat(path)); }
  Status lstat(const char* path, int folder) override {
    return stopped(counted().lstat(path, folder));
  }
  Resolved follow_links(const std::string& root, const std::string& path) override {
    return counted().follow_links(root, path);
  }
  Resolved true_spelling(const std::string& root, const std::string& path) override {
    return real_.true_spelling(root, path);
  }
  bool has_one_spelling(const std::string& root, const std::string& path) override {
    return real_.has_one_spelling(root, path);
  }
  timespec now() override {
    return is_later ? timespec{real_.now().tv_sec + 3600, 0} : newest_change;
  }

  std::size_t lookups = 0;
  bool hides_times = false;
  bool is_later = true;  // If not, the clock stands at the last change that was seen.
  timespec newest_change{};

 private:
  LinuxFileSystem& counted() {
    ++lookups;
    return real_;
  }
  Status stopped(Status status) {
    newest_change = {status.version.changed.seconds, status.version.changed.nanoseconds};
    if (hides_times) status.version.modified = status.version.changed = {};
    return status;
  }

  LinuxFileSystem real_;
};

/// Runs work on the test's own thread, and so as its user.
struct InlineExecutor final : Executor {
  explicit InlineExecutor(EventLoop& owner) : loop(owner) {}
  void submit(EventLoop::Callback work, EventLoop::Callback done) override {
    work();
    loop.post(std::move(done));
  }
  bool full() const override { return false; }

  EventLoop& loop;
};

/// Permissions mean nothing to root.
struct AsNobody : Pinned {
  AsNobody() { ::setfsuid(65534); }
  ~AsNobody() { ::setfsuid(::geteuid()); }
};

bool can_mount() {
  static const bool can =
      ::unshare(CLONE_NEWNS) == 0 && ::mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) == 0;
  return can;
}

struct Rig : Waker {
  explicit Rig(std::size_t max_watches = 1000) : watches(loop, changes, max_watches) {
    log::configure(log::Level::error, [](std::string_view) {});
    ::chmod(folder.path.c_str(), 0755);
    changes.take_share(1);
    REQUIRE(changes.remark() == "");
  }

  void wake() override {}

  void pass(Duration time) {
    fake_time += time;
    loop.run_without_waiting();
  }

  Wait new_request() {
    loop.run_without_waiting();
    return {*this, loop.turn_number()};
  }

  http::Found answer(std::string_view path, Wait& wait) {
    const AsNobody nobody;
    return store.find({root, path}, wait);
  }

  http::Found fetch(std::string_view path) {
    Wait wait = new_request();
    while (true) {
      http::Found found = answer(path, wait);
      if (found.kind != Kind::not_yet) return found;
      loop.run_without_waiting();
      if (wait.waiting()) pass(Pause::step);
    }
  }

  std::string body_of(std::string_view path) {
    const http::Found found = fetch(path);
    return found.file ? found.file->content->bytes : "none";
  }

  /// Returns whether the last of several requests was answered with no look at the path.
  bool warm_up(std::string_view path) {
    for (int i = 0; i < 4; ++i) fetch(path);
    const std::size_t before = disk.lookups;
    fetch(path);
    return disk.lookups == before;
  }

  const bool may_mount = can_mount();  // First, because mountinfo is of the namespace at its open.
  test::TempFolder folder;
  config::Root root{folder.path};
  EventLoop loop{[] { return fake_time; }};
  ChangeQueue changes;
  WatchTree watches;
  LaterFileSystem disk{loop};
  Disks disks{loop, [this](auto) { return std::make_unique<InlineExecutor>(loop); }};
  FileCache cache{1 << 24, MemoryBudget(1 << 24)};
  Store store{loop, disk, watches, disks, cache, {}, 16};
};

/// Changes all that the paths below the root top/current depend on, at random.
class Model : Rig {
 public:
  Model(std::uint64_t seed, std::size_t max_watches, std::string_view file_system)
      : Rig(max_watches), random_(seed), max_watches_(max_watches) {
    folder.write("spare/f", "spare");
    for (const char* name : {"base", "lower", "upper", "work"})
      make_folder(folder.path + "/" + name);
    const bool is_overlay = may_mount && file_system == "overlay";
    if (may_mount && file_system == "tmpfs") mount("tmpfs", base_, "tmpfs", 0, "mode=755");
    const std::string base = std::exchange(base_, is_overlay ? folder.path + "/lower" : base_);
    repair();
    ::link(at("top/r1/f").c_str(), at("alias").c_str());
    ::unlink(at("top/current/way").c_str());  // It would lead behind the overlay's back.
    base_ = base;
    if (is_overlay) {
      const auto layers =
          fmt::format("lowerdir={0}/lower,upperdir={0}/upper,workdir={0}/work", folder.path);
      REQUIRE(mount("overlay", base_, "overlay", 0, layers.c_str()));
    }
    repair();
    root.path = at("top/current");
  }

  ~Model() {
    ::umount2(base_.c_str(), MNT_DETACH);
    unmount_all();
    repair();
  }

  /// Returns how many answers came from events alone.
  std::size_t run() {
    for (int step = 0; step < 150; ++step) {
      CAPTURE(step);
      if (step == 100) overflow_queue();
      wait_for_tick();
      for (std::size_t count = 1 + random_.below(2); count > 0; --count) change_something();
      if (step % 8 == 7) repair();
      for (int round = 0; round < 3; ++round) {
        for (const char* path : paths) check(path);
      }
      REQUIRE(watches.watch_count() <= max_watches_);
    }
    return vouched_;
  }

 private:
  static constexpr std::array paths{"/f", "/d/f", "/d/e/f", "/d/g", "/link", "/way/f", "/d/no/f"};
  static constexpr std::array folders{"top",      "top/r1",     "top/r2",     "top/r1/d",
                                      "top/r2/d", "top/r1/d/e", "top/r2/d/e", "out"};

  std::string at(std::string_view name) const { return base_ + "/" + std::string(name); }
  std::string some_folder() {
    return random_.below(8) == 0 ? at("top/current/d/no") : at(random_.pick(folders));
  }
  std::string some_file() {
    return random_.below(6) == 0 ? at("alias") : at("top/current") + random_.pick(paths);
  }
  static void make_folder(const std::string& path) { ::mkdir(path.c_str(), 0755); }

  /// A path that is not watched goes by timestamps, which may be as coarse as this clock.
  static void wait_for_tick() {
    timespec tick{};
    ::clock_getres(CLOCK_REALTIME_COARSE, &tick);
    ::nanosleep(&tick, nullptr);
  }

  void write(const std::string& path, int flags) {
    const UniqueFd fd(::open(path.c_str(), O_WRONLY | flags, 0644));
    const std::string bytes = fmt::format("{:{}}", ++version_, random_.below(6) == 0 ? 140'000 : 8);
    if (random_.below(4) != 0) return static_cast<void>(write_all(fd.get(), bytes));
    off_t offset = 0;
    ::sendfile(fd.get(), memory_file(bytes).get(), &offset, bytes.size());
  }

  void relink(const std::string& path, const std::string& target) {
    ::symlink(target.c_str(), at("new").c_str());
    if (::rename(at("new").c_str(), path.c_str()) != 0) ::unlink(at("new").c_str());
  }

  bool mount(const char* source, const std::string& place, const char* type, unsigned long flags,
             const char* options) const {
    return may_mount && ::mount(source, place.c_str(), type, flags, options) == 0;
  }

  /// By the table, since the folders around a mount may have been renamed.
  void unmount_all() const {
    const std::string table = read_file("/proc/self/mounts", 1 << 24);
    const std::string start = " " + base_ + "/";
    for (auto found = table.rfind(start); found != table.npos;
         found = table.rfind(start, found - 1)) {
      std::string_view rest = std::string_view(table).substr(found + 1);
      ::umount2(std::string(take_until(rest, ' ')).c_str(), MNT_DETACH);
    }
  }

  /// Puts back what is missing, and leaves the rest alone.
  void repair() {
    for (const char* name : folders) {
      const std::string path = at(name);
      if (std::filesystem::is_symlink(path)) ::unlink(path.c_str());
      make_folder(path);
      for (const std::string& entry : {path, path + "/f"}) {
        if (entry != path) write(entry, O_CREAT | O_EXCL);
        struct stat status {};
        if (::stat(entry.c_str(), &status) == 0 && (status.st_mode & 5) != 5)
          ::chmod(entry.c_str(), 0755);
      }
    }
    ::symlink("r1", at("top/current").c_str());
    ::symlink("d/../d/f", at("top/current/link").c_str());
    ::symlink(at("top/current/d/e").c_str(), at("top/current/way").c_str());
  }

  void overflow_queue() {
    const auto limit = std::stoul(read_file("/proc/sys/fs/inotify/max_queued_events", 64));
    // The kernel merges equal events that follow each other.
    const std::array names{folder.write("noise1", ""), folder.write("noise2", "")};
    for (std::size_t i = 0; i <= limit; ++i) ::chmod(names.at(i % 2).c_str(), 0644);
    for (const char* path : paths) write(at("top/current") + path, O_CREAT);
  }

  void change_something() {
    const std::string file = some_file();
    const std::string place = some_folder();
    const std::string spare = folder.path + "/spare";
    switch (random_.below(16)) {
      case 0:
        return write(file, 0);
      case 1:
        return write(file, O_CREAT | random_.pick(std::array{O_TRUNC, O_APPEND}));
      case 2:
        ::truncate(file.c_str(), 3);
        return;
      case 3:
        write(at("temporary"), O_CREAT | O_TRUNC);
        ::rename(at("temporary").c_str(), file.c_str());
        return;
      case 4:
        ::unlink(file.c_str());
        return;
      case 5:
        ::unlink(at("alias").c_str());
        ::link(file.c_str(), at("alias").c_str());
        return write(at("alias"), 0);
      case 6:
        ::renameat2(AT_FDCWD, file.c_str(), AT_FDCWD, some_file().c_str(), RENAME_EXCHANGE);
        return;
      case 7:
        ::renameat2(AT_FDCWD, place.c_str(), AT_FDCWD, some_folder().c_str(), RENAME_EXCHANGE);
        return;
      case 8:
        return relink(at("top/current"), random_.pick(std::array{"r1", "r2", "../top/r2"}));
      case 9:
        return relink(file,
                      random_.pick(std::array<std::string, 4>{"f", "../f", "e/f", at("out/f")}));
      case 10: {
        const std::string moved = at(std::to_string(++version_));
        if (::rename(place.c_str(), moved.c_str()) == 0) relink(place, moved);
        return;
      }
      case 11:
        ::chmod(file.c_str(), random_.pick(std::array<mode_t, 2>{0, 0755}));
        return;
      case 12:
        ::chmod(place.c_str(), random_.pick(std::array<mode_t, 3>{0, 0311, 0755}));
        return;
      case 13:
        if (::rmdir(place.c_str()) != 0) make_folder(place);
        return;
      case 14:
        random_.below(2) == 0 ? mount("tmpfs", place, "tmpfs", 0, "mode=755")
                              : mount(spare.c_str(), place, "", MS_BIND, nullptr);
        return;
      default:
        return unmount_all();
    }
  }

  void check(const std::string& path) {
    CAPTURE(path);
    const std::size_t lookups = disk.lookups;
    const http::Found found = fetch(path);
    if (disk.lookups == lookups) ++vouched_;
    const AsNobody nobody;
    const Loaded uncached = load(disk, {.root = root,
                                        .path = path,
                                        .policy = store.policy(),
                                        .max_size_in_memory = 1 << 20,
                                        .max_local_size_in_memory = 1 << 20});
    REQUIRE(found.kind == uncached.found.kind);
    if (!found.file) return;
    REQUIRE(found.file->tag == tag_of_bytes(read_file(root.path + path, 1 << 24)));
    REQUIRE(found.file->real_path == uncached.found.file->real_path);
  }

  test::Random random_;
  std::size_t max_watches_;
  std::string base_ = folder.path + "/base";
  std::size_t version_ = 0;
  std::size_t vouched_ = 0;
};

TEST_CASE("whatever happens to a real tree, every answer is what the disk says") {
  const char* const more = std::getenv("BATON_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  for (std::uint64_t seed = 0; seed < (more != nullptr ? std::stoul(more) : 6); ++seed) {
    CAPTURE(seed);
    const bool has_few_watches = seed % 6 >= 4;
    const char* const file_system = std::array{"as /tmp", "overlay", "tmpfs"}.at(seed % 3);
    const std::size_t vouched = Model(seed, has_few_watches ? 9 : 1000, file_system).run();
    CHECK(vouched > (has_few_watches ? 0 : 300));
  }
}

TEST_CASE_FIXTURE(Rig, "a write is seen though it moves no timestamp, as the end of a slow one") {
  disk.hides_times = true;
  fetch("/first");  // A thread learns the mount, so that the loop can read the next file.
  folder.write("f", "1");
  fetch("/f");
  folder.write("f", "2");
  CHECK(body_of("/f") == "2");
  REQUIRE(warm_up("/f"));
  folder.write("f", "3");
  CHECK(body_of("/f") == "3");
}

TEST_CASE_FIXTURE(Rig, "a write through mmap shows within a second") {
  const UniqueFd fd(::open(folder.write("f", "1").c_str(), O_RDWR));
  const std::array<timespec, 2> long_ago{};
  ::futimens(fd.get(), long_ago.data());
  auto* byte = static_cast<char*>(::mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, fd.get(), 0));
  REQUIRE(warm_up("/f"));
  *byte = '2';
  pass(1s);
  CHECK(body_of("/f") == "2");
  ::munmap(byte, 1);
}

TEST_CASE_FIXTURE(Rig, "a request waits for a writer's close, but not for long") {
  const std::string path = folder.write("f", "old");
  REQUIRE(warm_up("/f"));
  disk.is_later = false;
  UniqueFd writer(::open(path.c_str(), O_WRONLY | O_TRUNC));
  Wait wait = new_request();
  for (const char* part : {"n", "e", "w"}) {
    CHECK(answer("/f", wait).kind == Kind::not_yet);
    write_all(writer.get(), part);
    pass(Pause::step);
  }
  CHECK(answer("/f", wait).kind == Kind::not_yet);
  writer.reset();
  pass(0ms);
  const http::Found found = answer("/f", wait);
  REQUIRE(found.kind == Kind::file);
  CHECK(found.file->content->bytes == "new");

  writer.reset(::open(path.c_str(), O_WRONLY | O_APPEND));
  const TimePoint start = fake_time;
  for (const char* expected : {"new.", "new..", "new..."}) {
    write_all(writer.get(), ".");
    CHECK(body_of("/f") == expected);
  }
  CHECK(fake_time - start <= Pause::limit + Pause::step);
}

TEST_CASE_FIXTURE(Rig, "a writer that stays open and overwrites in place holds up one request") {
  const std::string path = folder.write("f", "0");
  REQUIRE(warm_up("/f"));
  disk.is_later = false;
  const UniqueFd writer(::open(path.c_str(), O_WRONLY));
  const TimePoint start = fake_time;
  for (const char* next : {"1", "2", "3", "4"}) {
    REQUIRE(::pwrite(writer.get(), next, 1, 0) == 1);
    CHECK(body_of("/f") == next);
    pass(50ms);
  }
  CHECK(fake_time - start < 2 * Pause::limit);
}

TEST_CASE_FIXTURE(Rig,
                  "a change that has no close holds up no request, and hides no later writer") {
  const std::string path = folder.write("f", "old");
  REQUIRE(warm_up("/f"));
  const std::array<timespec, 2> only_mtime{{{0, UTIME_OMIT}, {0, UTIME_NOW}}};
  const TimePoint start = fake_time;
  SUBCASE("touch -m") {
    disk.is_later = false;
    REQUIRE(::utimensat(AT_FDCWD, path.c_str(), only_mtime.data(), 0) == 0);
    CHECK(body_of("/f") == "old");
  }
  SUBCASE("truncate, a while ago") {
    REQUIRE(::truncate(path.c_str(), 1) == 0);
    CHECK(body_of("/f") == "o");
  }
  CHECK(fake_time == start);
  pass(1100ms);
  disk.is_later = false;
  const UniqueFd writer(::open(path.c_str(), O_WRONLY | O_TRUNC));
  Wait wait = new_request();
  for (int step = 0; step < 3; ++step) {
    CHECK(answer("/f", wait).kind == Kind::not_yet);
    pass(Pause::step);
  }
}

TEST_CASE_FIXTURE(Rig, "a mount costs only the watches below it") {
  if (!can_mount()) return;
  folder.write("kept/f", "kept");
  folder.write("a b/f", "below");
  REQUIRE((warm_up("/kept/f") && warm_up("/a b/f")));
  const std::string point = folder.path + "/a b";
  for (const char* expected : {"none", "below", "none", "below"}) {
    const bool mounts = expected == std::string_view("none");
    REQUIRE((mounts ? ::mount("", point.c_str(), "tmpfs", 0, "")
                    : ::umount2(point.c_str(), MNT_DETACH)) == 0);
    disk.lookups = 0;
    CHECK(body_of("/kept/f") == "kept");
    CHECK(disk.lookups == 0);
    CHECK(body_of("/a b/f") == expected);
    warm_up("/a b/f");
  }
}

TEST_CASE_FIXTURE(Rig, "a huge folder is not watched, and its files are as fresh") {
  const std::string first = folder.write("d/f", "1");
  // Long names make it huge soonest. A file system that counts entries needs more of them.
  for (int i = 0; i < 60'000; ++i) {
    struct stat status {};
    if (::stat((folder.path + "/d").c_str(), &status) != 0 || status.st_size > 1 << 20) break;
    std::filesystem::create_hard_link(first, fmt::format("{}/d/{:0>250}", folder.path, i));
  }
  CHECK(!warm_up("/d/f"));
  folder.write("d/f", "22");
  CHECK(body_of("/d/f") == "22");
}

TEST_CASE_FIXTURE(Rig, "only what is asked for again is watched, while it is cached and in use") {
  for (int i = 0; i < 20; ++i) folder.write(fmt::format("d/{}", i), "x");
  for (int i = 0; i < 20; ++i) fetch(fmt::format("/d/{}", i));
  CHECK(watches.watch_count() == 0);
  for (int i = 0; i < 20; ++i) CHECK(warm_up(fmt::format("/d/{}", i)));
  const std::size_t all = watches.watch_count();
  CHECK(all > 20);

  SUBCASE("evicted") {
    cache.set_capacity(0);
    CHECK(watches.watch_count() == 0);
  }
  SUBCASE("idle") {
    for (int minute = 0; minute < 2; ++minute) {
      fetch("/d/0");
      pass(60s);
    }
    CHECK(watches.watch_count() == all - 19);
  }
}

TEST_CASE_FIXTURE(Rig,
                  "a missing path is watched, but nothing below a folder that we cannot read") {
  folder.write("open/f", "x");
  folder.write("closed/f", "x");
  ::chmod((folder.path + "/closed").c_str(), 0311);
  CHECK(warm_up("/open/none"));
  CHECK(!warm_up("/closed/f"));
  ::chmod((folder.path + "/closed").c_str(), 0755);
  fetch("/open/none");
  CHECK(warm_up("/closed/f"));
}

}  // namespace
}  // namespace baton::files
