#include "server/worker/sandbox.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <thread>

#include "core/address.hpp"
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
