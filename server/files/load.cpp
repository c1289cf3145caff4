#include "server/files/load.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "server/files/read.hpp"
#include "server/files/tag.hpp"

namespace baton::files {
namespace {

using Kind = http::Found::Kind;

// Longer than the coarsest timestamps in use.
constexpr std::int64_t seconds_to_settle = 2;
constexpr int max_attempts = 8;
constexpr std::size_t end_sample_size = 512;
// Stands for "the file changed while it was being read".
constexpr int changed_meanwhile = ESTALE;

Kind kind_of_error(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
    case ELOOP:
    case EXDEV:
    case ENXIO:
    case ENODEV:
    case EINVAL:  // A name that this file system cannot hold.
    case EILSEQ:
      return Kind::missing;
    case EACCES:
    case EPERM:
      return Kind::forbidden;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case EAGAIN:
    case changed_meanwhile:
      return Kind::unavailable;
    default:
      return Kind::failed;
  }
}

/// Something that we may not read can still be a folder that we may pass through.
Loaded classify_unreadable(const LoadRequest& request, Thread thread) {
  const Opened opened = open_beneath(request.root, request.path, O_PATH, thread);
  if (!opened.fd) return failure(opened.error);
  struct stat status {};
  if (::fstat(opened.fd.get(), &status) != 0 || S_ISREG(status.st_mode)) return failure(EACCES);
  return {.found = {S_ISDIR(status.st_mode) ? Kind::folder : Kind::missing}};
}

bool is_settled(const FileVersion& version, const timespec& now) {
  const double age = static_cast<double>(now.tv_sec) -
                     static_cast<double>(version.changed.seconds) +
                     static_cast<double>(now.tv_nsec - version.changed.nanoseconds) / 1e9;
  return age >= seconds_to_settle || age <= -seconds_to_settle;
}

/// Sets the file's tag, and keeps its bytes or its ends in `content`. Sets errno on failure.
bool read_content(int fd, const LoadRequest& request, const FileVersion& version, Thread thread,
                  Content& content, http::File& file) {
  if (version.size <= max_size_in_memory) {
    content.bytes.resize(version.size);
    if (!read_exactly(fd, 0, content.bytes, thread)) return false;
    file.tag = tag_of_bytes(content.bytes);
    return true;
  }
  content.file_size = version.size;
  content.file_modified = {version.modified.seconds, version.modified.nanoseconds};
  content.file_head.resize(end_sample_size);
  content.file_tail.resize(end_sample_size);
  if (!read_exactly(fd, 0, content.file_head, thread) ||
      !read_exactly(fd, version.size - end_sample_size, content.file_tail, thread)) {
    return false;
  }
  if (request.known.settled && request.known.version == version) {
    file.tag = request.known.found.file->tag;
    return true;
  }
  errno = EAGAIN;
  if (thread == Thread::pool) file.tag = tag_of_file(fd, version).value_or("");
  return !file.tag.empty();
}

/// A file that only grew still holds what was read.
bool changed_since(int fd, const FileVersion& before) {
  struct stat status {};
  if (::fstat(fd, &status) != 0) return true;
  const FileVersion after(status);
  return after != before && after.size <= before.size;
}

Loaded load_once(const LoadRequest& request, Thread thread) {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  // O_NONBLOCK, or opening a FIFO would wait for a writer.
  Opened opened =
      open_beneath(request.root, request.path, O_RDONLY | O_NONBLOCK | O_NOCTTY, thread);
  if (opened.error == EACCES) return classify_unreadable(request, thread);
  if (!opened.fd) return failure(opened.error);
  struct stat status {};
  if (::fstat(opened.fd.get(), &status) != 0) return failure(errno);
  if (S_ISDIR(status.st_mode)) return {.found = {Kind::folder}};
  if (!S_ISREG(status.st_mode)) return {};
  if (request.secrets->has(request.root.path, request.path, status)) return {};

  const FileVersion version(status);
  auto content = std::make_shared<Content>();
  auto file = std::make_shared<http::File>();
  if (!read_content(opened.fd.get(), request, version, thread, *content, *file)) {
    return failure(errno);
  }
  if (changed_since(opened.fd.get(), version)) return failure(changed_meanwhile);
  if (version.size > max_size_in_memory) content->file = std::move(opened.fd);
  file->content = std::move(content);
  file->size = version.size;
  // Never later than the Date of the reply (RFC 9110 §8.8.2.1).
  file->modified = std::clamp<std::time_t>(version.modified.seconds, 0, std::time(nullptr));
  file->media_type = request.media_type;
  file->coding = request.coding;
  file->is_neighbour = request.coding != http::Coding::identity;
  file->real_path = opened.real_path;
  file->changed_nanoseconds = version.changed.seconds * 1'000'000'000 + version.changed.nanoseconds;
  file->build_fields();
  return {.found = {Kind::file, std::move(file)},
          .version = version,
          .settled = is_settled(version, now)};
}

}  // namespace

Loaded failure(int error) {
  if (error == 0) error = changed_meanwhile;
  return {.found = {kind_of_error(error)}, .error = error};
}

std::shared_ptr<const http::File> make_file(std::string bytes, std::string media_type,
                                            std::time_t modified, http::Coding coding) {
  auto file = std::make_shared<http::File>();
  file->size = bytes.size();
  file->tag = tag_of_bytes(bytes);
  file->content = make_piece(std::move(bytes)).content;
  file->modified = modified;
  file->media_type = std::move(media_type);
  file->coding = coding;
  file->build_fields();
  return file;
}

Loaded load(const LoadRequest& request, Thread thread) {
  Loaded loaded = load_once(request, thread);
  if (thread == Thread::loop) {
    if (loaded.error == EAGAIN || loaded.error == changed_meanwhile) return {{Kind::not_yet}};
    return loaded;
  }
  for (int attempt = 1; attempt < max_attempts && loaded.error == changed_meanwhile; ++attempt) {
    loaded = load_once(request, thread);
  }
  return loaded;
}

}  // namespace baton::files
