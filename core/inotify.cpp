#include "core/inotify.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

namespace baton {

bool read_inotify(int inotify, const std::function<void(const InotifyEvent&)>& handle) {
  // Enough to empty a full queue of the default size. A writer that outruns that must not hold us.
  constexpr int max_reads = 64;
  std::array<char, 16 * 1024> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  bool overflowed = false;
  for (int round = 0; round < max_reads; ++round) {
    const ssize_t count = ::read(inotify, buffer.data(), buffer.size());
    if (count < 0) return errno == EAGAIN && !overflowed;
    const auto size = static_cast<std::size_t>(count);
    for (std::size_t at = 0; at < size;) {
      inotify_event event{};
      std::memcpy(&event, &buffer[at], sizeof event);
      at += sizeof event;
      overflowed = overflowed || (event.mask & IN_Q_OVERFLOW) != 0;
      handle({event.wd, event.mask, event.len > 0 ? &buffer[at] : ""});
      at += event.len;
    }
    // There was room for the longest event, so the queue was empty.
    if (size + 2 * sizeof(inotify_event) + NAME_MAX < buffer.size()) return !overflowed;
  }
  return false;
}

}  // namespace baton
