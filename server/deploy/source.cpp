#include "server/deploy/source.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>

#include "core/text.hpp"
#include "server/deploy/disk.hpp"
#include "server/http/deploy_paths.hpp"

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
  explicit TarReader(int input) : input_(gzdopen(duplicate(input).release(), "r"), gzclose) {
    // Some of the other filters would run programs, and the one for gzip ignores the checksum.
    for (const auto support : {archive_read_support_format_tar, archive_read_support_format_empty,
                               archive_read_support_filter_bzip2, archive_read_support_filter_xz,
                               archive_read_support_filter_zstd}) {
      support(archive_.get());
    }
    // This reads on past the end mark, to where a compressed stream has its checksum. It also
    // spares a writer that still has padding to send from dying of SIGPIPE.
    check(archive_read_set_options(archive_.get(), "tar:read_concatenated_archives"));
    check(archive_read_open(archive_.get(), this, nullptr, read_input, nullptr));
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
  }

 private:
  /// zlib decodes gzip, and passes on any other input as it is.
  static la_ssize_t read_input(archive* tar, void* reader, const void** bytes) {
    TarReader& self = *static_cast<TarReader*>(reader);
    const int size = gzread(self.input_.get(), self.input_buffer_.data(), read_size);
    *bytes = self.input_buffer_.data();
    int error = Z_OK;
    const char* cause = gzerror(self.input_.get(), &error);
    const bool is_zip =
        gztell(self.input_.get()) == size && self.input_buffer_.starts_with("PK\3\4");
    if (error == Z_OK && !is_zip) return size;
    // zlib starts its message with the descriptor and a space.
    if (const char* space = std::strchr(cause, ' ')) cause = space + 1;
    archive_set_error(tar, EIO, "%s",
                      is_zip ? "zip is not read; unpack it, and deploy the folder" : cause);
    return -1;
  }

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
    if (path.empty() || http::names_deploy_folder(path)) return;
    if (const char* original = archive_entry_hardlink(entry)) {
      intake.add_copy(path, path_in_release(original));
    } else if (const char* target = archive_entry_symlink(entry)) {
      intake.add(path, {link, target});
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      bytes_left_ = static_cast<std::uint64_t>(archive_entry_size(entry));
      intake.add_file(path, archive_entry_mtime(entry), [this] { return next_bytes(); });
    } else {
      intake.add(path, {archive_entry_filetype(entry) == AE_IFDIR ? folder : special});
    }
  }

  std::unique_ptr<gzFile_s, decltype(&gzclose)> input_;
  std::string input_buffer_ = std::string(read_size, '\0');
  std::uint64_t bytes_left_ = 0;  // Of the file in hand.
  std::unique_ptr<archive, decltype(&archive_read_free)> archive_{archive_read_new(),
                                                                  archive_read_free};
  std::string buffer_ = std::string(read_size, '\0');
};

/// Root writes as the owner of the releases, but reads the source as itself.
template <class Read>
auto as_caller(Read read) {
  const EffectiveUser caller(::getuid());
  return read();
}

void read_folder(const std::string& folder, Intake& intake) {
  for (const auto& [path, entry] : as_caller([&] { return list_tree(folder, Unreadable::fail); })) {
    if (entry.type != TreeEntry::Type::file) {
      intake.add(path, entry);
      continue;
    }
    const std::string name = folder + path;
    const auto [file, date] = as_caller([&] {
      return std::pair{open_to_read(name), date_on_disk(name)};
    });
    intake.add_file_from(path, date, file.get(), name);
  }
}

/// `tar c dist` puts all below /dist/, which is seldom meant.
std::string read_tar(int input, Intake& intake) {
  TarReader(input).read_into(intake);
  if (intake.tree().size() < 2) return {};
  const std::string& top = intake.tree().begin()->first;
  const auto is_below = [&](const auto& each) { return (each.first + '/').starts_with(top + '/'); };
  if (!std::ranges::all_of(intake.tree(), is_below)) return {};
  return fmt::format(
      "Warning: all files are below {}/. To serve them at /, make the tar with: tar c -C {} .", top,
      top.substr(1));
}

}  // namespace

std::string read_source(const std::string& source, Intake& intake) {
  if (source == "-") {
    if (::isatty(STDIN_FILENO) != 0) throw std::runtime_error("- needs a tar on stdin");
    return read_tar(STDIN_FILENO, intake);
  }
  if (as_caller([&] { return std::filesystem::is_directory(source); })) {
    read_folder(source, intake);
    return {};
  }
  const UniqueFd file(as_caller([&] {
    return checked(::open(source.c_str(), O_RDONLY | O_CLOEXEC), "cannot read " + source);
  }));
  return read_tar(file.get(), intake);
}

}  // namespace baton::deploy
