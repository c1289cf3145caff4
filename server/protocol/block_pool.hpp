#pragma once

#include <array>
#include <cstddef>

#include "core/pinned.hpp"

namespace baton::protocol {

/// An allocator for one thread that keeps small freed blocks for reuse. nghttp2 makes about ten for
/// each request and frees them in bursts, which overflow the C library's own per-thread cache.
class BlockPool : Pinned {
 public:
  ~BlockPool();

  // As malloc, free and realloc.
  void* allocate(std::size_t size);
  void release(void* memory);
  void* resize(void* memory, std::size_t size);

 private:
  struct alignas(std::max_align_t) Header {
    std::size_t size;
    Header* next_free;
  };

  static constexpr std::size_t step = 32;
  static constexpr std::size_t max_pooled_size = 1024;
#ifdef __SANITIZE_ADDRESS__
  static constexpr std::size_t max_kept_bytes = 0;  // Or it would hide use after free.
#else
  static constexpr std::size_t max_kept_bytes = 2 * 1024 * 1024;
#endif

  std::array<Header*, max_pooled_size / step + 1> free_{};
  std::size_t kept_bytes_ = 0;
};

}  // namespace baton::protocol
