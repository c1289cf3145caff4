#include "server/worker/sandbox.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/fs.h>
#include <linux/landlock.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>

#include "core/fd.hpp"
#include "core/text.hpp"
#include "core/user.hpp"
#include "server/files/openat2.hpp"

namespace baton::worker {
namespace {

using files::OpenHowTable;

// A name that this architecture lacks is skipped.
constexpr std::string_view harmless_calls =
    // Descriptors that we have.
    "accept4 close epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 getpeername getsockname "
    "getsockopt lseek _llseek poll ppoll ppoll_time64 pread64 preadv2 read recv recvfrom recvmmsg "
    "recvmsg "
    "send sendfile sendfile64 sendmsg sendto signalfd4 write writev "
    // Looking at files.
    "access faccessat faccessat2 inotify_add_watch inotify_init1 inotify_rm_watch "
    "fstat fstat64 fstatat64 fstatfs fstatfs64 getcwd getdents64 lstat lstat64 newfstatat readlink "
    "readlinkat stat stat64 statx "
    // Memory, threads and time.
    "brk clock_gettime clock_gettime64 clock_nanosleep clock_nanosleep_time64 exit exit_group "
    "futex "
    "futex_time64 getpid getpriority getrandom gettid gettimeofday madvise mmap mmap2 mprotect "
    "memfd_create mremap munmap nanosleep restart_syscall rseq rt_sigaction rt_sigprocmask "
    "rt_sigreturn "
    "sched_getaffinity sched_yield set_robust_list sigaltstack sigreturn sysinfo time "
    // Sanitizers test memory by writing it to a pipe.
    "pipe pipe2";

// The newest version of Landlock whose rights are listed here.
constexpr long max_landlock_abi = 6;
// Earlier versions of Landlock let O_RDONLY | O_TRUNC through.
constexpr long landlock_abi_with_truncate = 3;

/// Forbids all that version `abi` knows but reading. A rule for reading the roots would be tied to
/// their inodes, and break deploys by link swap.
bool try_landlock(long abi) {
  // As of ABI 6, which is newer than Debian 12's header. Older kernels accept trailing zeros.
  struct {
    std::uint64_t files, network, scopes;
  } handled{};
  const int file_rights = abi >= 5 ? 16 : abi >= 3 ? 15 : abi == 2 ? 14 : 13;
  handled.files =
      ((1ULL << file_rights) - 1) & ~(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR);
  if (abi >= 4) handled.network = 0b11;  // Binding and connecting.
  if (abi >= 6) handled.scopes = 0b11;   // Abstract sockets and signals.
  const UniqueFd ruleset(
      static_cast<int>(::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  return ruleset && ::syscall(SYS_landlock_restrict_self, ruleset.get(), 0) == 0;
}

/// Returns the version in force, or 0. A kernel with backports, such as RHEL 9's, may refuse part
/// of the version that it reports.
long apply_landlock() {
  long abi = std::clamp(
      ::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION), 0L,
      max_landlock_abi);
  while (abi > 0 && !try_landlock(abi)) --abi;
  return abi;
}

/// A service manager's filter may have taken it away, or a container's.
bool has_openat2() {
  return static_cast<bool>(files::openat2(AT_FDCWD, "/", files::OpenFlags::stat, 0));
}

// A C library tries the newest call first, and falls back on an older one only after ENOSYS.
constexpr std::uint32_t unknown_call = SCMP_ACT_ERRNO(ENOSYS);

class Filter {
 public:
  using Conditions = std::initializer_list<scmp_arg_cmp>;

  explicit Filter(std::uint32_t default_action)
      : context_(::seccomp_init(default_action), ::seccomp_release) {}

  void allow(const char* name, Conditions conditions = {}) {
    add(SCMP_ACT_ALLOW, name, conditions);
  }
  void refuse(const char* name, Conditions conditions) {
    add(SCMP_ACT_ERRNO(EPERM), name, conditions);
  }

  void load() {
    // Without this, kernels before 5.16 turn off speculative stores, at a high price.
    ::seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_SSB, 1);
    check(::seccomp_load(context_.get()));
  }

 private:
  static void check(int result) {
    errno = -result;
    checked(result, "cannot apply the seccomp filter");
  }

  void add(std::uint32_t action, const char* name, Conditions conditions) {
    const int call = ::seccomp_syscall_resolve_name(name);
    if (call == __NR_SCMP_ERROR) return;
    check(::seccomp_rule_add_array(context_.get(), action, call,
                                   static_cast<unsigned>(conditions.size()), conditions.begin()));
  }

  std::unique_ptr<void, decltype(&::seccomp_release)> context_;
};

scmp_arg_cmp equals(unsigned argument, scmp_datum_t value) {
  return {argument, SCMP_CMP_EQ, value, 0};
}

scmp_arg_cmp masked(unsigned argument, scmp_datum_t mask, scmp_datum_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

/// Refuses every allowed call that could unmap, replace, clear or unprotect the table. It is a
/// filter of its own, because one filter cannot allow a call within a range of an argument.
void seal_open_how_table() {
  Filter filter(SCMP_ACT_ALLOW);
  const auto refuse_at = [&](const char* name, unsigned address, auto... conditions) {
    filter.refuse(name, {{address, SCMP_CMP_LT, OpenHowTable::end, 0}, conditions...});
    // On arm64 the kernel ignores an address's top byte, which would make a low one look high.
    if (sizeof(void*) == 8) {
      filter.refuse(name, {{address, SCMP_CMP_GE, 1ULL << 56, 0}, conditions...});
    }
  };
  for (const char* name : {"madvise", "mprotect", "mremap", "munmap"}) refuse_at(name, 0);
  for (const char* name : {"mmap", "mmap2"}) refuse_at(name, 0, masked(3, MAP_FIXED, MAP_FIXED));
  filter.refuse("mremap", {masked(3, MREMAP_FIXED, MREMAP_FIXED)});
  filter.load();
}

/// A filter cannot see the flags of openat2, which are behind a pointer. So either Landlock refuses
/// those that write, or the pointer must be to flags that cannot be changed.
void allow_openat2(Filter& filter, bool landlock_guards_writes) {
  if (landlock_guards_writes) return filter.allow("openat2");
  // On these CPUs one form of mmap has its arguments behind a pointer, so the table cannot be
  // sealed.
  const std::uint32_t arch = ::seccomp_arch_native();
  if (arch == SCMP_ARCH_X86 || arch == SCMP_ARCH_S390 || arch == SCMP_ARCH_S390X) return;
  if (!OpenHowTable::install()) return;
  seal_open_how_table();
  constexpr scmp_datum_t row_bits = OpenHowTable::size - OpenHowTable::row_size;
  filter.allow("openat2", {masked(2, ~row_bits, OpenHowTable::address)});
}

void apply_seccomp(bool landlock_guards_writes) {
  Filter filter(unknown_call);
  for (std::string_view names = harmless_calls; !names.empty();) {
    filter.allow(std::string(take_until(names, ' ')).c_str());
  }
  constexpr scmp_datum_t writing = O_ACCMODE | O_CREAT | O_TRUNC;
  filter.allow("open", {masked(1, writing, 0)});
  filter.allow("openat", {masked(2, writing, 0)});
  allow_openat2(filter, landlock_guards_writes);
  // Not clone3, whose flags are behind a pointer.
  filter.allow("clone", {masked(0, CLONE_THREAD, CLONE_THREAD)});
  for (const char* name : {"fcntl", "fcntl64"}) {
    filter.allow(name, {equals(1, F_GETFL)});
    filter.allow(name, {equals(1, F_SETFD)});
  }
  filter.allow("setsockopt", {equals(1, SOL_SOCKET), equals(2, SO_LINGER)});
  filter.allow("setsockopt", {equals(1, IPPROTO_TCP), equals(2, TCP_DEFER_ACCEPT)});
  filter.allow("setsockopt", {equals(1, IPPROTO_TCP), equals(2, TCP_NOTSENT_LOWAT)});
  filter.allow("ioctl", {equals(1, SIOCOUTQ)});
  filter.allow("ioctl", {equals(1, FS_IOC_GETFLAGS)});
  filter.allow("prlimit64", {equals(0, 0), equals(2, 0)});
  filter.allow("setpriority", {equals(0, PRIO_PROCESS), equals(1, 0)});
  // SHUT_RD would stop a listener for everyone, and a datagram pair can send to any address.
  filter.allow("shutdown", {equals(1, SHUT_WR)});
  filter.allow("socketpair", {equals(0, AF_UNIX), masked(1, 0xf, SOCK_SEQPACKET)});
  filter.allow("tgkill", {equals(0, static_cast<scmp_datum_t>(::getpid()))});
  filter.load();
}

}  // namespace

std::string confine() {
  checked(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "cannot set no_new_privs");
  drop_capabilities();
  const long abi = apply_landlock();
  apply_seccomp(abi >= landlock_abi_with_truncate);
  return fmt::format(
      "workers are confined by seccomp{}; {}",
      abi > 0 ? fmt::format(" and Landlock ABI {}", abi) : ", without Landlock",
      has_openat2() ? "files are opened on the fast path"
                    : "openat2 is not usable, so files that baton has not cached are opened on a "
                      "thread, which is slower");
}

}  // namespace baton::worker
