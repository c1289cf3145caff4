#pragma once

#include <ctime>
#include <map>
#include <set>
#include <string>

#include "core/fd.hpp"
#include "server/deploy/release.hpp"
#include "server/files/compress.hpp"

namespace baton::deploy {

/// Builds a release in an empty folder, from the entries of a source in any order. A file that the
/// live release has too is compared as it comes, and is never written. Links are made last, so that
/// nothing can be written through one.
class Intake {
 public:
  /// `live` must outlive this.
  Intake(std::string folder, const Release& live) : live_(live), release_{std::move(folder)} {}

  // Each takes a normal path that starts with a slash. A later file replaces an earlier one.
  void add(const std::string& path, const TreeEntry& entry);
  void add_file(const std::string& path, std::time_t date, const files::ByteSource& bytes);
  void add_file_from(const std::string& path, std::time_t date, int file, const std::string& name);
  /// For a hard link to a file that has come already.
  void add_copy(const std::string& path, const std::string& original);

  const Tree& tree() const { return release_.tree; }
  bool has_files() const { return !source_dates_.empty(); }
  /// Whether what has come is just what the live release has of its own.
  bool is_same_as_live() const;
  /// The files that the live release lacks, or has with other content.
  const std::set<std::string>& written() const { return written_; }

  /// Puts in the links and the unchanged files, and gives the written ones their date.
  Release finish(Manifest manifest, const timespec& date);

 private:
  UniqueFd begin_writing(const std::string& path);
  void make_room_for(const std::string& path) const;
  std::map<std::string, std::time_t> dates_for_variants(std::time_t now) const;

  const Release& live_;
  Release release_;
  std::set<std::string> written_;
  std::map<std::string, std::time_t> source_dates_;  // Of all files.
  std::string source_buffer_ = std::string(256 * 1024, '\0');
  std::string live_buffer_;
};

}  // namespace baton::deploy
