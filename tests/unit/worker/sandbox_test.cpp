#include "server/worker/sandbox.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <thread>

#include "core/address.hpp"
#include "server/files/openat2.hpp"
#include "tests/unit/support.hpp"

namespace baton::worker {
namespace {

/// Whether `action` reports success in a process of its own.
bool works(bool confined, const std::function<long()>& action) {
  const pid_t child = ::fork();
  if (child == 0) {
    if (confined) confine();
    ::_exit(action() >= 0 ? 0 : 1);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  REQUIRE(WIFEXITED(status));
  return WEXITSTATUS(status) == 0;
}

void hide_landlock() {
  scmp_filter_ctx filter = ::seccomp_init(SCMP_ACT_ALLOW);
  ::seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_landlock_create_ruleset, 0);
  ::seccomp_load(filter);
  ::seccomp_release(filter);
}

bool works_without_landlock(const std::function<long()>& action) {
  return works(false, [&] {
    hide_landlock();
    confine();
    return action();
  });
}

bool is_refused(const std::function<long()>& action) {
  return !works(true, action) && works(false, action);
}

long open2(const std::string& path, std::uint64_t flags) {
  const open_how how{.flags = flags};
  return ::syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how);
}

TEST_CASE("a confined worker can read files and start threads") {
  const test::TempFolder folder;
  const std::string file = folder.write("f", "content");
  CHECK(works(true, [&] {
    std::string content;
    std::thread([&] { content = read_file(file, 100); }).join();
    return content == "content" ? 0 : -1;
  }));
}

TEST_CASE("a call that the filter does not know seems not to exist, so that libc falls back") {
  CHECK(works(true, [] { return ::syscall(SYS_getppid) < 0 && errno == ENOSYS ? 0 : -1; }));
}

TEST_CASE("a confined worker cannot write, create or remove files") {
  const test::TempFolder folder;
  const std::string file = folder.write("f", "content");
  const std::string other = folder.path + "/other";
  CHECK(is_refused([&] { return ::open(file.c_str(), O_WRONLY); }));
  CHECK(is_refused([&] { return open2(file, O_RDWR); }));
  CHECK(is_refused([&] { return open2(file, O_RDONLY | O_TRUNC); }));
  CHECK(is_refused([&] { return open2(other, O_RDONLY | O_CREAT); }));
  CHECK(is_refused([&] { return ::truncate(file.c_str(), 0); }));
  CHECK(is_refused([&] { return ::chmod(file.c_str(), 0600); }));
  CHECK(is_refused([&] { return ::rename(file.c_str(), other.c_str()); }));
  CHECK(is_refused([&] { return ::unlink(other.c_str()); }));
  CHECK(is_refused([&] { return ::mkdir(other.c_str(), 0700); }));
}

TEST_CASE("without Landlock, openat2 works only with flags that cannot be changed") {
  using Table = files::OpenHowTable;
  const test::TempFolder folder;
  const std::string file = folder.write("f", "content");
  const auto open_at = [&](std::uintptr_t how) {
    return ::syscall(SYS_openat2, AT_FDCWD, file.c_str(), how, sizeof(open_how));
  };
  CHECK(works_without_landlock([&] {
    return files::openat2(AT_FDCWD, file.c_str(), files::OpenFlags::reading, 0).release();
  }));
  CHECK(works_without_landlock([&] { return open_at(Table::address); }));
  CHECK(!works_without_landlock([&] { return open_at(Table::address + 8); }));
  CHECK(!works_without_landlock([&] { return open_at(Table::address + Table::size); }));
  for (const std::uint64_t flags : {O_RDWR, O_RDONLY | O_TRUNC, O_RDONLY | O_CREAT}) {
    CHECK(!works_without_landlock([&] { return open2(file, flags); }));
  }

  const long page = ::sysconf(_SC_PAGESIZE);
  const auto new_pages = [&] {
    return reinterpret_cast<std::uintptr_t>(
        ::mmap(nullptr, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  };
  constexpr int fixed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  const std::array<std::function<long(std::uintptr_t)>, 5> changes{
      [&](auto at) { return ::syscall(SYS_mprotect, at, page, PROT_READ | PROT_WRITE); },
      [&](auto at) { return ::syscall(SYS_munmap, at, page); },
      [&](auto at) { return ::syscall(SYS_madvise, at, page, MADV_DONTNEED); },
      [&](auto at) { return ::syscall(SYS_mremap, at, page, 2 * page, MREMAP_MAYMOVE); },
      [&](auto at) { return ::syscall(SYS_mmap, at, page, PROT_WRITE, fixed, -1, 0L); }};
  for (const auto& change : changes) {
    CHECK(works_without_landlock([&] { return change(new_pages()); }));
    CHECK(!works_without_landlock([&] { return change(Table::address); }));
  }
  CHECK(!works_without_landlock([&] { return ::syscall(SYS_munmap, 0L, Table::end); }));
  CHECK(!works_without_landlock([&] {
    return ::syscall(SYS_mremap, new_pages(), page, page, MREMAP_MAYMOVE | MREMAP_FIXED,
                     Table::address);
  }));
  CHECK(!works_without_landlock(
      [&] { return ::syscall(SYS_read, ::open(file.c_str(), O_RDONLY), Table::address, 1); }));
  CHECK(read_file(file, 100) == "content");
}

TEST_CASE("a confined worker cannot run programs, fork or signal others") {
  CHECK(is_refused([] { return ::execl("/bin/true", "true", nullptr); }));
  CHECK(is_refused([] { return ::fork(); }));
  CHECK(is_refused([parent = ::getpid()] { return ::kill(parent, 0); }));
}

TEST_CASE("a confined worker cannot open connections, or stop a listener") {
  const UniqueFd listener(::socket(AF_INET, SOCK_STREAM, 0));
  NativeAddress address = resolve_address("127.0.0.1:0").at(0).to_native();
  REQUIRE(::bind(listener.get(), address.get(), address.size) == 0);
  REQUIRE(::listen(listener.get(), 1) == 0);
  address = local_address(listener.get()).to_native();
  const UniqueFd inherited(::socket(AF_INET, SOCK_STREAM, 0));
  CHECK(is_refused([] { return ::socket(AF_INET, SOCK_STREAM, 0); }));
  CHECK(is_refused([] { return ::socket(AF_UNIX, SOCK_DGRAM, 0); }));
  CHECK(is_refused([&] { return ::connect(inherited.get(), address.get(), address.size); }));
  CHECK(is_refused([&] { return ::shutdown(listener.get(), SHUT_RD); }));
}

}  // namespace
}  // namespace baton::worker
