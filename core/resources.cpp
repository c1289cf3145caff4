#include "core/resources.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/fd.hpp"
#include "core/text.hpp"

namespace baton {
namespace {

/// Whether a list with commas has the token.
bool lists(std::string_view list, std::string_view token) {
  while (!list.empty()) {
    if (take_until(list, ',') == token) return true;
  }
  return false;
}

std::string read_if_present(const std::string& path) {
  try {
    return read_file(path, 65536);
  } catch (const std::runtime_error&) {
    return {};
  }
}

std::optional<std::size_t> quota_of(const std::string& folder) {
  std::string setting = read_if_present(folder + "/cpu.max");  // Version 2: "QUOTA PERIOD".
  if (setting.empty()) {
    setting = read_if_present(folder + "/cpu.cfs_quota_us") +
              read_if_present(folder + "/cpu.cfs_period_us");
  }
  std::replace(setting.begin(), setting.end(), '\n', ' ');
  std::string_view rest = setting;
  const auto quota = parse_number(take_until(rest, ' '));  // "max" and -1 mean no limit.
  const auto period = parse_number(trim(rest));
  if (!quota || !period || *period == 0) return std::nullopt;
  return (*quota + *period - 1) / *period;
}

std::optional<std::size_t> memory_limit_of(const std::string& folder) {
  const std::string setting =
      read_if_present(folder + "/memory.max") + read_if_present(folder + "/memory.limit_in_bytes");
  std::string_view rest = setting;
  return parse_number(take_line(rest));
}

/// The least that `limit_of` finds in the cgroups of `membership` and in their ancestors.
std::optional<std::size_t> tightest_limit(
    std::string_view membership, const std::string& mount, const char* controller,
    std::optional<std::size_t> (*limit_of)(const std::string& folder)) {
  std::optional<std::size_t> tightest;
  while (!membership.empty()) {
    std::string_view path = take_until(membership, '\n');
    take_until(path, ':');
    const std::string_view controllers = take_until(path, ':');
    if (!controllers.empty() && !lists(controllers, controller)) continue;
    const std::string base = controllers.empty() ? mount : mount + "/" + controller;
    while (true) {
      const auto limit = limit_of(base + std::string(path));
      if (limit && (!tightest || *limit < *tightest)) tightest = limit;
      if (!contains(path, '/')) break;
      path = path.substr(0, path.rfind('/'));
    }
  }
  return tightest;
}

}  // namespace

std::optional<std::size_t> cgroup_cpu_quota(std::string_view membership, const std::string& mount) {
  return tightest_limit(membership, mount, "cpu", quota_of);
}

std::size_t usable_memory() {
  const auto installed = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)) *
                         static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const auto limit = tightest_limit(read_if_present("/proc/self/cgroup"), "/sys/fs/cgroup",
                                    "memory", memory_limit_of);
  return std::min(installed, limit.value_or(installed));
}

std::size_t address_space_limit() {
  rlimit limit{};
  checked(::getrlimit(RLIMIT_AS, &limit), "cannot read the address space limit");
  return limit.rlim_cur;
}

std::size_t usable_cpu_count() {
  std::array<cpu_set_t, 8> sets{};  // One set holds only 1,024 CPUs.
  checked(::sched_getaffinity(0, sizeof sets, sets.data()), "cannot read the CPU affinity");
  const auto allowed = static_cast<std::size_t>(CPU_COUNT_S(sizeof sets, sets.data()));
  const auto quota = cgroup_cpu_quota(read_if_present("/proc/self/cgroup"), "/sys/fs/cgroup");
  return std::clamp<std::size_t>(quota.value_or(allowed), 1, allowed);
}

std::size_t descriptor_limit() {
  rlimit limit{};
  checked(::getrlimit(RLIMIT_NOFILE, &limit), "cannot read the descriptor limit");
  return limit.rlim_cur;
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

void grow_descriptor_table() {
  // A slot costs the kernel 8 bytes, and the limit may be a billion.
  const std::size_t slots = std::min<std::size_t>(descriptor_limit(), 65536);
  const UniqueFd highest(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, static_cast<int>(slots - 1)));
}

void close_descriptors_except(std::vector<int> keep) {
  const auto close_range = [](unsigned first, unsigned last) {
    checked(::close_range(first, last, 0), "cannot close descriptors (Linux 5.12 is needed)");
  };
  std::sort(keep.begin(), keep.end());
  int first = 3;
  for (const int fd : keep) {
    if (fd > first) close_range(static_cast<unsigned>(first), static_cast<unsigned>(fd - 1));
    first = std::max(first, fd + 1);
  }
  close_range(static_cast<unsigned>(first), ~0U);
}

void fill_standard_descriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) checked(::open("/dev/null", O_RDWR), "cannot open /dev/null");
  }
}

std::string own_binary() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): this is how the kernel passes it.
  return reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  checked(::getentropy(&number, sizeof number), "cannot get a random number");
  return number;
}

void return_free_memory() {
  ::malloc_trim(0);
}

}  // namespace baton
