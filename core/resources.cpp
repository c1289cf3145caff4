#include "core/resources.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/fd.hpp"
#include "core/text.hpp"

namespace baton {
namespace {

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

bool lists_cpu(std::string_view controllers) {
  while (!controllers.empty()) {
    if (take_until(controllers, ',') == "cpu") return true;
  }
  return false;
}

}  // namespace

std::optional<std::size_t> cgroup_cpu_quota(std::string_view membership, const std::string& mount) {
  std::optional<std::size_t> tightest;
  while (!membership.empty()) {
    std::string_view path = take_until(membership, '\n');
    take_until(path, ':');
    const std::string_view controllers = take_until(path, ':');
    if (!controllers.empty() && !lists_cpu(controllers)) continue;
    const std::string base = controllers.empty() ? mount : mount + "/cpu";
    while (true) {
      const auto quota = quota_of(base + std::string(path));
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (!contains(path, '/')) break;
      path = path.substr(0, path.rfind('/'));
    }
  }
  return tightest;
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

}  // namespace baton
