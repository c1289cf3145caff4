#include "server/files/encoder.hpp"

#include "server/files/compress.hpp"
#include "server/files/read.hpp"
#include "server/files/tag.hpp"

namespace baton::files {
namespace {

using http::Coding;
using http::File;
using http::Found;
using Kind = Found::Kind;

// Smaller files gain less than the extra field costs.
constexpr std::uint64_t min_size = 256;
// Past this the first client would wait too long. The tag must be a hash of the content, too.
constexpr std::uint64_t max_size = max_hashed_size;
// A neighbour that appears later need not be noticed at once: the original's bytes are still right.
constexpr Duration neighbour_recheck = 10s;
constexpr ThreadPool::Size pool_size{.threads = 2, .is_background = true};

/// Nothing if the file on disk is no longer this version.
std::optional<std::string> bytes_of(const File& file) {
  if (!file.content->file) return file.content->bytes;
  std::string bytes(file.size, '\0');
  if (!read_exactly(file.content->file.get(), 0, bytes, Thread::pool)) return std::nullopt;
  if (tag_of_bytes(bytes) != file.tag) return std::nullopt;
  return bytes;
}

/// Its tag is a hash of its own bytes, which another version of the library may not reproduce.
Found compress_file(const File& original, Coding coding) {
  const auto bytes = bytes_of(original);
  if (!bytes) return {Kind::unavailable};
  std::string compressed = compress(coding, *bytes);
  if (compressed.empty()) return {};
  return {Kind::file,
          make_file(std::move(compressed), original.media_type, original.modified, coding)};
}

/// For a match the kind is `file`, but there is no file: only the verdict is to be cached.
Found compare(const File& original, const File& neighbour) {
  const auto expected = bytes_of(original);
  const auto compressed = bytes_of(neighbour);
  if (!expected || !compressed) return {Kind::unavailable};
  return {decompresses_to(neighbour.coding, *compressed, *expected) ? Kind::file : Kind::missing};
}

}  // namespace

Encoder::Encoder(EventLoop& loop, Store& store)
    : loop_(loop), store_(store), jobs_(loop, pool_size) {}

Found Encoder::encode(const http::Lookup& lookup, const FilePointer& original,
                      std::span<const Coding> accepted, Wait& wait) {
  Found found = choose(lookup, original, accepted, wait);
  if (found.kind == Kind::not_yet) store_.pin(lookup, original, wait);
  return found;
}

Found Encoder::choose(const http::Lookup& lookup, const FilePointer& original,
                      std::span<const Coding> accepted, Wait& wait) {
  for (const Coding coding : accepted) {
    TimePoint& quiet_until = original->no_neighbour_until[static_cast<std::size_t>(coding)];
    if (quiet_until > loop_.now() || lookup.path.ends_with('/')) continue;
    Found neighbour = find_neighbour(lookup, original, coding, wait);
    if (neighbour.kind == Kind::file || neighbour.kind == Kind::not_yet) return neighbour;
    quiet_until = loop_.now() + neighbour_recheck;
  }
  // What the cache could not keep would be compressed again for each request.
  if (original->size < min_size || original->size > std::min(max_size, store_.capacity() / 4)) {
    return {};
  }
  const Coding coding = accepted.front();
  make_key(lookup, *original, name_of(coding));
  return derive(wait,
                [&] { return [original, coding] { return compress_file(*original, coding); }; });
}

Found Encoder::find_neighbour(const http::Lookup& lookup, const FilePointer& original,
                              Coding coding, Wait& wait) {
  neighbour_path_.assign(lookup.path).append(extension_of(coding));
  const http::Lookup beside{lookup.root, neighbour_path_, original->media_type, coding};
  Found found = store_.find(beside, wait);
  if (found.kind != Kind::file) return found;
  const FilePointer& neighbour = found.file;
  // In whole seconds, because some compressors copy only those.
  if (neighbour->modified < original->modified) return {};
  if (original->size > max_size || neighbour->size > max_size) {
    // Too large to compare, so it must have been written after the original, and be finished.
    const bool is_sound =
        neighbour->changed >= original->changed && neighbour->changed + 2 < std::time(nullptr);
    return is_sound ? found : Found{};
  }
  // Times prove little after a copy, a checkout or a rollback. The bytes do.
  make_key(lookup, *original, neighbour->tag);
  const Found verdict = derive(
      wait, [&] { return [original, neighbour] { return compare(*original, *neighbour); }; });
  if (verdict.kind == Kind::not_yet) store_.pin(beside, neighbour, wait);
  return verdict.kind == Kind::file ? found : verdict;
}

void Encoder::make_key(const http::Lookup& lookup, const File& original, std::string_view suffix) {
  key_.assign(original.tag).append(suffix).append(original.media_type);
  append_number(key_, static_cast<std::uint64_t>(original.modified));
  key_.append(lookup.root.path).append(lookup.path);
}

/// The result for key_: from the cache, or else from the function that `make_work` returns.
template <class MakeWork>
Found Encoder::derive(Wait& wait, MakeWork make_work) {
  if (const Found* cached = store_.find_derived(key_)) return *cached;
  if (const auto awaited = wait.result<Found>(key_)) return *awaited;
  if (store_.is_short_of_memory()) return {Kind::unavailable};
  jobs_.run(
      key_, wait, [work = make_work()] { return std::make_shared<Found>(work()); },
      [this, key = key_](const Found& found) {
        if (found.file) ++compressions_;
        if (found.kind != Kind::unavailable) store_.keep_derived(key, found);
      });
  return {Kind::not_yet};
}

}  // namespace baton::files
