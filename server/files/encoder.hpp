#pragma once

#include "server/files/store.hpp"

namespace baton::files {

/// Finds or makes the compressed forms of files. What it makes is cached under the original's tag,
/// so each version is compressed once, and no result can outlive its version's use.
///
/// Compression is optional, so a request waits only briefly for it, and is then sent the file as
/// it is. Work that has begun by then goes on, for the next request.
class Encoder : Pinned {
 public:
  static constexpr Duration default_max_wait = 50ms;

  Encoder(EventLoop& loop, Store& store, FileCache& cache, Duration max_wait = default_max_wait);

  /// As http::Backend::encode.
  http::Found encode(const http::Lookup& lookup, const FilePointer& original,
                     std::span<const http::Coding> accepted, Wait& wait);

  std::uint64_t compressions() const { return compressions_; }

 private:
  http::Found find_precompressed(const http::Lookup& lookup, const FilePointer& original,
                                 http::Coding coding, Wait& wait);
  http::Found verify(const http::Lookup& lookup, const FilePointer& original,
                     const FilePointer& precompressed, Wait& wait);
  bool is_worth_compressing(const http::File& file) const;
  void make_key(const http::Lookup& lookup, const http::File& original, std::string_view suffix);
  template <class Work>
  http::Found derive(const http::File& original, std::size_t memory_needed, Wait& wait, Work work);

  EventLoop& loop_;
  Store& store_;
  FileCache& cache_;
  Duration max_wait_;
  SharedJobs jobs_;
  std::string key_;
  std::string path_;
  std::uint64_t compressions_ = 0;
};

}  // namespace baton::files
