#pragma once

namespace baton {

/// Base of objects that others point to, and that therefore must not be copied or moved.
class Pinned {
 public:
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

 protected:
  Pinned() = default;
  ~Pinned() = default;
};

}  // namespace baton
