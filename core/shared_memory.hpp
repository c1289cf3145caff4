#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/fd.hpp"

namespace baton {

/// Zeroed memory that processes share through its descriptor, across an exec too.
class SharedMemory {
 public:
  SharedMemory() = default;
  explicit SharedMemory(std::size_t size);
  /// Maps the memory behind another instance's fd().
  explicit SharedMemory(UniqueFd fd);

  explicit operator bool() const { return memory_ != nullptr; }
  int fd() const { return fd_.get(); }
  /// Makes it at least `size` bytes long. It may move, and others have to map it anew.
  void grow(std::size_t size);

  /// `T` must be valid when all its bytes are zero.
  template <class T>
  std::span<T> as() const {
    return {static_cast<T*>(memory_.get()), memory_.get_deleter().size / sizeof(T)};
  }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(void* memory) const;
  };

  UniqueFd fd_;
  std::unique_ptr<void, Unmap> memory_;
};

}  // namespace baton
