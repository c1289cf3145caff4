#pragma once

#include <array>
#include <string_view>
#include <variant>

#include "core/cache.hpp"
#include "core/memory_budget.hpp"
#include "server/files/freshness.hpp"
#include "server/http/services.hpp"

namespace baton::files {

struct CachedFile {
  Snapshot snapshot;
  Check checked;
  std::uint64_t policy_number = 0;  // Of the latest policy that it is known to obey.
};

/// Files, and what is derived from them, within one size. It checks nothing.
///
/// A body in memory counts against this while it is here, and otherwise against the worker's
/// budget, for as long as a reply keeps it.
class FileCache : Pinned {
 public:
  FileCache(std::size_t capacity, MemoryBudget memory);

  /// The key of a file starts with a slash. A pointer lasts until the cache is next changed.
  CachedFile* find(std::string_view key) { return std::get_if<CachedFile>(entries_.find(key)); }
  /// Like find(), but does not count as a use.
  CachedFile* peek(std::string_view key) { return std::get_if<CachedFile>(entries_.peek(key)); }
  void put(std::string_view key, CachedFile file);
  /// Whether a new file that is cheap to read again is worth a put(). In a full cache, it must have
  /// been asked about a short while ago too. So a scan evicts nothing, and reuses warm memory.
  bool admits(std::string_view key, std::size_t size);
  /// For a file that replies will use, and that is not given to put().
  void charge_uncached(const http::File& file) const;
  void erase(std::string_view key) { entries_.erase(key); }

  /// The key of a derived result starts otherwise, and names the version that it was made from.
  const http::Found* find_derived(std::string_view key) {
    return std::get_if<http::Found>(entries_.find(key));
  }
  void put_derived(std::string_view key, const http::Found& found);
  const http::FoundRules* find_rules(std::string_view key) {
    return std::get_if<http::FoundRules>(entries_.find(key));
  }
  void put_rules(std::string_view key, const http::FoundRules& rules) {
    entries_.put(key, rules, rules.files ? rules.files->memory_size() : 0);
  }

  void set_capacity(std::size_t capacity);
  std::size_t capacity() const { return entries_.capacity(); }
  std::size_t size() const { return entries_.size(); }
  const MemoryBudget& memory() const { return memory_; }

 private:
  using Entry = std::variant<CachedFile, http::Found, http::FoundRules>;

  static const http::File* file_of(const Entry& entry);
  void insert(std::string_view key, Entry entry, bool was_costly);

  MemoryBudget memory_;
  bool is_resizing_ = false;
  Cache<Entry> entries_;
  std::array<std::uint32_t, 8192> turned_away_{};  // Hashes of keys, each in the slot it names.
};

/// A file that exists only in memory. It counts against `memory` until a cache takes it.
std::shared_ptr<http::File> make_derived_file(std::string bytes, const MemoryBudget& memory,
                                              std::string media_type, std::time_t modified = 0,
                                              http::Coding coding = {});

}  // namespace baton::files
