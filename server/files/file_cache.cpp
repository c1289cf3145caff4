#include "server/files/file_cache.hpp"

#include "core/invariant.hpp"
#include "core/text.hpp"

namespace baton::files {
namespace {

// Ample for all that an entry holds besides its body.
constexpr std::size_t room_for_entry = 4096;
constexpr std::size_t memory_of_watch = 400;

std::size_t memory_of(const http::File& file) {
  const Content& content = *file.content;
  // Samples of both ends, and the marks of its warm chunks.
  const std::size_t facts =
      content.facts ? 1280 + std::min<std::size_t>(file.size >> 14, 65536) : 0;
  return sizeof file + sizeof content + file.fields.memory_size() + file.validators.memory_size() +
         160 + content.bytes.size() + facts;
}

void charge_body(const Content& content, const MemoryBudget& memory) {
  content.charge = memory.charge(content.bytes.size());
}

}  // namespace

FileCache::FileCache(std::size_t capacity, MemoryBudget memory)
    : memory_(std::move(memory)), entries_(capacity, [this](const Entry& entry) {
        const http::File* file = file_of(entry);
        if (file != nullptr && !is_resizing_) charge_body(*file->content, memory_);
      }) {}

const http::File* FileCache::file_of(const Entry& entry) {
  if (const auto* cached = std::get_if<CachedFile>(&entry)) return cached->snapshot.file.get();
  const auto* derived = std::get_if<http::Found>(&entry);
  return derived != nullptr ? derived->file.get() : nullptr;
}

/// The bodies that replies still hold were within the old size. Charging them all at once would
/// look like a shortage, and close the connections that are sending them.
void FileCache::set_capacity(std::size_t capacity) {
  is_resizing_ = true;
  entries_.set_capacity(capacity);
  is_resizing_ = false;
}

void FileCache::put(std::string_view key, CachedFile file) {
  invariant(key.starts_with('/'), "a file's key is its full path");
  invariant(!file.snapshot.file->content->file, "the cache keeps no descriptor open");
  insert(key, std::move(file), false);
}

bool FileCache::admits(std::string_view key, std::size_t size) {
  if (entries_.size() + size + room_for_entry <= entries_.capacity()) return true;
  const std::size_t hash = StringHash()(key);
  const auto mark = static_cast<std::uint32_t>(hash / turned_away_.size());
  return std::exchange(turned_away_[hash % turned_away_.size()], mark) == mark;
}

void FileCache::charge_uncached(const http::File& file) const {
  charge_body(*file.content, memory_);
}

void FileCache::put_derived(std::string_view key, const http::Found& found) {
  invariant(!key.starts_with('/'), "a derived key is no file's key");
  insert(key, found, true);
}

void FileCache::insert(std::string_view key, Entry entry, bool was_costly) {
  const http::File* file = file_of(entry);
  const auto* cached = std::get_if<CachedFile>(&entry);
  std::size_t size = file != nullptr ? memory_of(*file) : 0;
  if (cached != nullptr && cached->checked.watch.was_granted()) size += memory_of_watch;
  if (entries_.put(key, std::move(entry), size, was_costly) && file != nullptr) {
    file->content->charge = {};
  }
}

std::shared_ptr<http::File> make_derived_file(std::string bytes, const MemoryBudget& memory,
                                              std::string media_type, std::time_t modified,
                                              http::Coding coding) {
  bytes.shrink_to_fit();
  auto file = std::make_shared<http::File>();
  file->size = bytes.size();
  file->tag = tag_of_bytes(bytes);
  file->content = make_piece(std::move(bytes)).content;
  charge_body(*file->content, memory);
  file->modified = modified;
  file->media_type = std::move(media_type);
  file->coding = coding;
  file->build_fields();
  return file;
}

}  // namespace baton::files
