#include "server/deploy/source.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "core/text.hpp"
#include "server/deploy/disk.hpp"
#include "server/http/release_files.hpp"

namespace baton::deploy {
namespace {

constexpr std::size_t read_size = 256 * 1024;

/// The path in the release, which is empty for its top.
std::string path_in_release(std::string_view name) {
  std::string path;
  for (std::string_view rest = name; !rest.empty();) {
    const std::string_view segment = take_until(rest, '/');
    if (name.starts_with('/') || segment == "..") {
      throw std::runtime_error(fmt::format(
          "the tar's entry {} is outside the release; make the tar with: tar c -C FOLDER .", name));
    }
    if (!segment.empty() && segment != ".") path.append("/").append(segment);
  }
  return path;
}

class TarReader {
 public:
  explicit TarReader(int input) : input_(input) {
    // Some of the other filters would run programs.
    for (const auto support : {archive_read_support_format_tar, archive_read_support_format_empty,
                               archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                               archive_read_support_filter_xz, archive_read_support_filter_zstd}) {
      support(archive_.get());
    }
    check(archive_read_open_fd(archive_.get(), input, read_size));
  }

  void read_into(Intake& intake) {
    archive_entry* entry = nullptr;
    while (check(archive_read_next_header(archive_.get(), &entry)) != ARCHIVE_EOF)
      add(entry, intake);
    // libarchive also reports a plain end where the input stops between two entries.
    const la_int64_t end = archive_filter_bytes(archive_.get(), 0);
    if (end > 0 && end == archive_read_header_position(archive_.get())) {
      throw std::runtime_error("the tar is cut off: it has no end mark");
    }
    // A writer that still has padding to send would die of SIGPIPE, and fail the user's pipeline.
    while (!read_some(input_, buffer_, "the tar").empty()) {
    }
  }

 private:
  /// The usual warning is for a name that is not ASCII, which then comes as its bytes.
  int check(int result) const {
    if (result == ARCHIVE_OK || result == ARCHIVE_EOF || result == ARCHIVE_WARN) return result;
    const char* cause = archive_error_string(archive_.get());
    throw std::runtime_error(fmt::format("the tar is cut off, damaged or not a tar: {}",
                                         cause != nullptr ? cause : "it cannot be read"));
  }

  std::string_view next_bytes() {
    const std::size_t wanted = std::min<std::uint64_t>(bytes_left_, read_size);
    if (wanted == 0) return {};
    const la_ssize_t result = archive_read_data(archive_.get(), buffer_.data(), wanted);
    if (result < 0) check(ARCHIVE_FATAL);
    // libarchive fills in the holes of a sparse file, but may stop at one that ends it.
    if (result == 0) std::ranges::fill(buffer_, '\0');
    const std::size_t size = result == 0 ? wanted : static_cast<std::size_t>(result);
    bytes_left_ -= size;
    return {buffer_.data(), size};
  }

  void add(archive_entry* entry, Intake& intake) {
    using enum TreeEntry::Type;
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr) check(ARCHIVE_FATAL);
    const std::string path = path_in_release(name);
    if (path.empty() || http::passes_deploy_data(path)) return;
    if (const char* original = archive_entry_hardlink(entry)) {
      intake.add_copy(path, path_in_release(original));
    } else if (const char* target = archive_entry_symlink(entry)) {
      intake.add(path, {link, target});
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      bytes_left_ = static_cast<std::uint64_t>(archive_entry_size(entry));
      intake.add_file(path, [this] { return next_bytes(); });
    } else {
      intake.add(path, {archive_entry_filetype(entry) == AE_IFDIR ? folder : special});
    }
  }

  int input_;
  std::uint64_t bytes_left_ = 0;  // Of the file in hand.
  std::unique_ptr<archive, decltype(&archive_read_free)> archive_{archive_read_new(),
                                                                  archive_read_free};
  std::string buffer_ = std::string(read_size, '\0');
};

void read_folder(const std::string& folder, Intake& intake) {
  for (const auto& [path, entry] : list_tree(folder, Unreadable::fail)) {
    entry.type == TreeEntry::Type::file ? intake.add_file_from(path, folder + path)
                                        : intake.add(path, entry);
  }
}

}  // namespace

void read_source(const std::string& source, Intake& intake) {
  if (source == "-") {
    if (::isatty(STDIN_FILENO) != 0) throw std::runtime_error("- needs a tar on stdin");
    return TarReader(STDIN_FILENO).read_into(intake);
  }
  if (std::filesystem::is_directory(source)) return read_folder(source, intake);
  const UniqueFd file(
      checked(::open(source.c_str(), O_RDONLY | O_CLOEXEC), "cannot read " + source));
  TarReader(file.get()).read_into(intake);
}

}  // namespace baton::deploy
