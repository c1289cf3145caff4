#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "core/text.hpp"

namespace baton {

/// Finds things by their member `key`. `Handle` points to one, as an iterator does.
/// It is a flat table, because with many files a lookup's cost is its cache misses: one here,
/// against three in std::unordered_map.
template <class Handle>
class KeyIndex {
 public:
  const Handle* find(std::string_view key) const {
    const Slot& slot = slots_[place_of(key)];
    return slot.hash != 0 ? &slot.handle : nullptr;
  }

  /// Its key must be new.
  void insert(Handle handle) {
    if (++count_ * 2 > slots_.size()) {
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
        if (slot.hash != 0) place(slot);
      }
    }
    place({hash_of(handle->key), handle});
  }

  /// The key must be there. Later slots move up, so that no search stops short at the hole.
  void erase(std::string_view key) {
    --count_;
    std::size_t hole = place_of(key);
    for (std::size_t next = wrap(hole + 1); slots_[next].hash != 0; next = wrap(next + 1)) {
      if (wrap(next - slots_[next].hash) < wrap(next - hole)) continue;
      slots_[hole] = slots_[next];
      hole = next;
    }
    slots_[hole] = {};
  }

 private:
  struct Slot {
    std::size_t hash = 0;  // 0 marks a free slot.
    Handle handle{};
  };

  static std::size_t hash_of(std::string_view key) { return StringHash()(key) | ~(SIZE_MAX >> 1); }
  std::size_t wrap(std::size_t index) const { return index & (slots_.size() - 1); }

  /// The slot that has `key`, or else a free one.
  std::size_t place_of(std::string_view key) const {
    const std::size_t hash = hash_of(key);
    std::size_t index = wrap(hash);
    while (slots_[index].hash != 0 &&
           (slots_[index].hash != hash || slots_[index].handle->key != key)) {
      index = wrap(index + 1);
    }
    return index;
  }

  void place(const Slot& slot) {
    std::size_t index = wrap(slot.hash);
    while (slots_[index].hash != 0) index = wrap(index + 1);
    slots_[index] = slot;
  }

  std::vector<Slot> slots_{16};
  std::size_t count_ = 0;
};

}  // namespace baton
