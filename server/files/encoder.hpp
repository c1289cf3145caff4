#pragma once

#include "server/files/refiner.hpp"
#include "server/files/store.hpp"

namespace baton::files {

/// Finds or makes the compressed forms of files. What it makes is cached under the original's tag,
/// so no result can outlive its version's use.
///
/// A request waits for a quick form, which is cheap enough to make at any miss rate. One that stays
/// in demand is replaced with the best form, which nobody waits for.
class Encoder : Pinned {
 public:
  Encoder(EventLoop& loop, Store& store, FileCache& cache);

  /// As http::Services::encode.
  http::Found encode(const http::Lookup& lookup, const FilePointer& original,
                     const http::AcceptedCodings& accepted, Wait& wait);

  std::uint64_t compressions() const { return compressions_; }

 private:
  http::Found find_precompressed(const http::Lookup& lookup, const FilePointer& original,
                                 http::Coding coding, Wait& wait);
  http::Found verify(const http::Lookup& lookup, const FilePointer& original,
                     const FilePointer& precompressed, Wait& wait);
  http::Found find_or_make(const http::Lookup& lookup, const FilePointer& original,
                           const http::AcceptedCodings& accepted, Wait& wait);
  void note_demand(const http::Lookup& lookup, const http::File& original, const FilePointer& quick,
                   http::Coding wanted);
  void take_best_form(const Refiner::Task& task);
  void make_key(const http::Lookup& lookup, const http::File& original, std::string_view suffix);
  template <class Work>
  http::Found derive(const http::File& original, std::size_t memory_needed, bool is_brief,
                     Wait& wait, Work work);

  EventLoop& loop_;
  Store& store_;
  FileCache& cache_;
  SharedJobs jobs_;
  SharedJobs brief_jobs_;
  Refiner refiner_;
  log::Throttle shortage_reports_;
  std::string key_;
  std::string path_;
  std::uint64_t compressions_ = 0;
};

}  // namespace baton::files
