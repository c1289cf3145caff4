// The store on a real tree, with the kernel's real events. The loop's clock stands still and every
// file counts as settled at once, so for a watched path nothing but an event can reveal a change.

#pragma once

#include <fcntl.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <unistd.h>

#include <filesystem>

#include "core/text.hpp"
#include "server/files/linux_file_system.hpp"
#include "server/files/store.hpp"
#include "tests/unit/support.hpp"

namespace baton::files::watched {

using Kind = http::Found::Kind;

inline TimePoint fake_time;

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

inline bool can_mount() {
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

}  // namespace baton::files::watched
