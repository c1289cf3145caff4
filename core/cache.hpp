#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <string>
#include <string_view>

#include "core/key_index.hpp"
#include "core/pinned.hpp"

namespace baton {

/// A map that keeps to a size in bytes. A new entry is on probation until it is used again, so a
/// scan of cold keys pushes out only other newcomers. A hit just sets a flag.
/// Pointers to values last until the next put(), erase() or set_capacity().
template <class Value>
class Cache : Pinned {
 public:
  /// `on_drop` is told of each value that is evicted, erased, replaced or refused.
  explicit Cache(std::size_t capacity, std::function<void(const Value&)> on_drop = {})
      : capacity_(capacity), on_drop_(std::move(on_drop)) {}

  Value* find(std::string_view key) {
    const Place* found = index_.find(key);
    if (found == nullptr) return nullptr;
    (*found)->used = true;
    return &(*found)->value;
  }

  /// Like find(), but does not count as a use.
  Value* peek(std::string_view key) {
    const Place* found = index_.find(key);
    return found == nullptr ? nullptr : &(*found)->value;
  }

  /// `value_size` is the memory that the value points to. A replaced entry keeps its standing.
  /// One that was costly to make can be put in as if it had been used already.
  /// Returns whether the value was kept.
  bool put(std::string_view key, Value value, std::size_t value_size, bool used = false) {
    const std::size_t size = value_size + key.size() + bookkeeping_size;
    if (size > capacity_) {
      erase(key);
      drop(value);
      return false;
    }
    const Place* found = index_.find(key);
    if (found != nullptr) drop((*found)->value);
    if (found == nullptr) index_.insert(probation_.entries.emplace(probation_.entries.end(), key));
    Entry& entry = found != nullptr ? **found : probation_.entries.back();
    queue_of(entry).size += size - entry.size;
    entry.size = size;
    entry.used = entry.used || used;
    entry.value = std::move(value);
    if (this->size() <= capacity_) return true;
    shrink();
    return index_.find(key) != nullptr;
  }

  void erase(std::string_view key) {
    if (const Place* found = index_.find(key)) remove(*found);
  }

  void set_capacity(std::size_t capacity) {
    capacity_ = capacity;
    shrink();
  }

  std::size_t capacity() const { return capacity_; }
  std::size_t size() const { return probation_.size + main_.size; }

 private:
  struct Entry {
    explicit Entry(std::string_view name) : key(name) {}

    std::string key;
    Value value{};
    std::size_t size = 0;
    bool used = false;
    bool on_probation = true;
  };
  using Place = typename std::list<Entry>::iterator;

  struct Queue {
    std::list<Entry> entries;
    std::size_t size = 0;
  };

  // The list and index nodes, with the allocator's overhead.
  static constexpr std::size_t bookkeeping_size = sizeof(Entry) + 128;

  Queue& queue_of(const Entry& entry) { return entry.on_probation ? probation_ : main_; }

  void shrink() {
    while (size() > capacity_) {
      Queue& queue = probation_.size > capacity_ / 10 || main_.size == 0 ? probation_ : main_;
      const auto oldest = queue.entries.begin();
      if (!oldest->used) {
        remove(oldest);
        continue;
      }
      oldest->used = false;
      oldest->on_probation = false;
      queue.size -= oldest->size;
      main_.size += oldest->size;
      main_.entries.splice(main_.entries.end(), queue.entries, oldest);
    }
  }

  void drop(const Value& value) const {
    if (on_drop_) on_drop_(value);
  }

  void remove(Place place) {
    drop(place->value);
    Queue& queue = queue_of(*place);
    queue.size -= place->size;
    index_.erase(place->key);
    queue.entries.erase(place);
  }

  std::size_t capacity_;
  std::function<void(const Value&)> on_drop_;
  Queue probation_;
  Queue main_;
  KeyIndex<Place> index_;
};

}  // namespace baton
