#include "server/files/openat2.hpp"

#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/invariant.hpp"

namespace baton::files {
namespace {

constexpr std::array all_flags{OpenFlags::reading, OpenFlags::stat, OpenFlags::folder,
                               OpenFlags::listing};
constexpr std::size_t resolve_sets = 2 * RESOLVE_CACHED;  // That is the highest flag.

struct alignas(OpenHowTable::row_size) Row {
  open_how how;
};
using Table = std::array<std::array<Row, resolve_sets>, all_flags.size()>;
static_assert(sizeof(Table) == OpenHowTable::size);

const Table* installed_table = nullptr;

}  // namespace

UniqueFd openat2(int folder, const char* path, OpenFlags flags, std::uint64_t resolve) {
  invariant(resolve < resolve_sets, "the table has a row for every way to resolve a path");
  const open_how own{.flags = static_cast<std::uint64_t>(flags), .resolve = resolve};
  const auto kind =
      static_cast<std::size_t>(std::ranges::find(all_flags, flags) - all_flags.begin());
  const open_how* how = installed_table != nullptr ? &(*installed_table)[kind][resolve].how : &own;
  return UniqueFd(static_cast<int>(::syscall(SYS_openat2, folder, path, how, sizeof own)));
}

bool OpenHowTable::install() {
  void* const wanted = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  if (::mmap(wanted, end - address, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != wanted) {
    return false;
  }
  Table& table = *static_cast<Table*>(wanted);
  for (std::size_t kind = 0; kind < all_flags.size(); ++kind) {
    for (std::size_t resolve = 0; resolve < resolve_sets; ++resolve) {
      table[kind][resolve].how = {.flags = static_cast<std::uint64_t>(all_flags[kind]),
                                  .resolve = resolve};
    }
  }
  checked(::mprotect(wanted, end - address, PROT_READ), "cannot protect the arguments of openat2");
  installed_table = &table;
  return true;
}

}  // namespace baton::files
