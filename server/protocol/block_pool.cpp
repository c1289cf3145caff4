#include "server/protocol/block_pool.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace baton::protocol {

BlockPool::~BlockPool() {
  for (Header* block : free_) {
    while (block != nullptr) std::free(std::exchange(block, block->next_free));
  }
}

void* BlockPool::allocate(std::size_t size) {
  size = (size / step + 1) * step;
  Header* block = size <= max_pooled_size ? free_[size / step] : nullptr;
  if (block != nullptr) {
    free_[size / step] = block->next_free;
    kept_bytes_ -= size;
    return block + 1;
  }
  block = static_cast<Header*>(std::malloc(sizeof(Header) + size));
  if (block == nullptr) return nullptr;
  block->size = size;
  return block + 1;
}

void BlockPool::release(void* memory) {
  if (memory == nullptr) return;
  Header* block = static_cast<Header*>(memory) - 1;
  if (block->size > max_pooled_size || kept_bytes_ >= max_kept_bytes) return std::free(block);
  kept_bytes_ += block->size;
  block->next_free = std::exchange(free_[block->size / step], block);
}

void* BlockPool::resize(void* memory, std::size_t size) {
  void* moved = allocate(size);
  if (moved == nullptr || memory == nullptr) return moved;
  std::memcpy(moved, memory, std::min(size, (static_cast<Header*>(memory) - 1)->size));
  release(memory);
  return moved;
}

}  // namespace baton::protocol
