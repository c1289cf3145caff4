#pragma once

#include "server/files/store.hpp"

namespace baton::files {

/// Finds or makes the compressed forms of files. What it makes is cached under the original's tag,
/// so each version is compressed once, and no result can outlive its version's use.
class Encoder : Pinned {
 public:
  Encoder(EventLoop& loop, Store& store);

  /// As http::Backend::encode.
  http::Found encode(const http::Lookup& lookup, const std::shared_ptr<const http::File>& original,
                     std::span<const http::Coding> accepted, Wait& wait);

  std::uint64_t compressions() const { return compressions_; }

 private:
  using FilePointer = std::shared_ptr<const http::File>;

  http::Found choose(const http::Lookup& lookup, const FilePointer& original,
                     std::span<const http::Coding> accepted, Wait& wait);
  http::Found find_neighbour(const http::Lookup& lookup, const FilePointer& original,
                             http::Coding coding, Wait& wait);
  void make_key(const http::Lookup& lookup, const http::File& original, std::string_view suffix);
  template <class MakeWork>
  http::Found derive(Wait& wait, MakeWork make_work);

  EventLoop& loop_;
  Store& store_;
  SharedJobs jobs_;
  std::string key_;
  std::string neighbour_path_;
  std::uint64_t compressions_ = 0;
};

}  // namespace baton::files
