#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace baton {

/// The CPUs that this process may use: its affinity, capped by its cgroup's quota.
std::size_t usable_cpu_count();

/// The tightest CPU quota, rounded up, on the cgroups that `membership` lists in the format of
/// /proc/self/cgroup, and on their ancestors under `mount`.
std::optional<std::size_t> cgroup_cpu_quota(std::string_view membership, const std::string& mount);

/// The machine's memory in bytes, capped by the limit of this process's cgroup.
std::size_t usable_memory();

/// In bytes, as `ulimit -v` sets it.
std::size_t address_space_limit();

std::size_t descriptor_limit();
/// Raises the soft limit on descriptors to the hard one.
void raise_descriptor_limit();
/// Makes the kernel's table of descriptors large at once. Call it before any thread starts: after
/// that, each doubling of the table waits for an RCU grace period, which takes 10 ms or more.
void grow_descriptor_table();

/// Closes every descriptor but 0, 1, 2 and those in `keep`.
void close_descriptors_except(std::vector<int> keep);

/// Opens /dev/null on any of 0, 1 and 2 that is closed, so that no socket gets a log's number.
void fill_standard_descriptors();

/// Gives the heap's free pages back to the kernel, after work that needed many for a moment.
void return_free_memory();

/// The path that this program was started by. It may be relative.
std::string own_binary();

/// From the kernel, so it cannot be guessed.
std::uint64_t random_number();

}  // namespace baton
