#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace baton {

struct InotifyEvent {
  int watch = 0;
  std::uint32_t mask = 0;  // inotify's flags.
  std::string_view name;   // In a watched folder. Empty if it is about the watched inode.
};

/// Empties the queue of a non-blocking instance. Returns false if any event may have been lost.
bool read_inotify(int inotify, const std::function<void(const InotifyEvent&)>& handle);

}  // namespace baton
