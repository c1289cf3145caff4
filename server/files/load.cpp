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
// O_NONBLOCK, or opening a FIFO would wait for a writer.
constexpr int read_flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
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
  const Opened opened =
      open_beneath(request.root, request.path, O_PATH, thread, *request.file_systems);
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

/// Sets errno on failure.
bool read_facts(const Opened& opened, const FileVersion& version, FileFacts& facts) {
  facts.size = version.size;
  facts.modified = {version.modified.seconds, version.modified.nanoseconds};
  facts.is_remote = opened.file_system == FileSystem::remote;
  facts.is_in_memory = opened.file_system == FileSystem::memory;
  facts.disk = opened.root_device;
  facts.head.resize(end_sample_size);
  facts.tail.resize(end_sample_size);
  return read_exactly(opened.fd.get(), 0, facts.head, Thread::pool) &&
         read_exactly(opened.fd.get(), version.size - end_sample_size, facts.tail, Thread::pool);
}

/// Sets the file's content and tag. Sets errno on failure.
bool read_content(const Opened& opened, const FileVersion& version, bool into_memory, Thread thread,
                  Content& content, http::File& file) {
  if (into_memory) {
    content.bytes.resize(version.size);
    const Thread manner = opened.file_system == FileSystem::memory ? Thread::pool : thread;
    if (!read_exactly(opened.fd.get(), 0, content.bytes, manner)) return false;
    file.tag = tag_of_bytes(content.bytes);
    return true;
  }
  errno = EAGAIN;
  content.facts = std::make_shared<FileFacts>();
  if (thread == Thread::loop || !read_facts(opened, version, *content.facts)) return false;
  file.tag = tag_of_file(opened.fd.get(), version).value_or("");
  return !file.tag.empty();
}

/// The earlier result again, with a descriptor if it needs one.
Loaded renew(Loaded known, UniqueFd fd) {
  if (!lacks_descriptor(known)) return known;
  known.found.file = with_descriptor(*known.found.file, std::move(fd));
  return known;
}

/// A file that was only appended to still holds what was read.
bool changed_since(int fd, const FileVersion& before, const Content& content, Thread thread) {
  struct stat status {};
  if (::fstat(fd, &status) != 0) return true;
  const FileVersion after(status);
  if (after == before) return false;
  if (after.size <= before.size || thread == Thread::loop) return true;
  if (content.file) return !content.file_is_intact();
  std::string again(content.bytes.size(), '\0');
  return !read_exactly(fd, 0, again, thread) || again != content.bytes;
}

Loaded examine(const LoadRequest& request, Opened& opened, Thread thread, const timespec& now) {
  if (opened.error == EACCES) return classify_unreadable(request, thread);
  if (!opened.fd) return failure(opened.error);
  struct stat status {};
  if (::fstat(opened.fd.get(), &status) != 0) return failure(errno);
  if (S_ISDIR(status.st_mode)) return {.found = {Kind::folder}};
  if (!S_ISREG(status.st_mode)) return {};
  if (request.secrets->has(opened.real_path.empty() ? request.path : opened.real_path, status))
    return {};

  const FileVersion version(status);
  const Loaded& known = request.known;
  const bool is_known =
      known.settled && known.version == version && known.found.file->real_path == opened.real_path;
  if (is_known && (opened.can_read || !lacks_descriptor(known)))
    return renew(known, std::move(opened.fd));
  if (!opened.can_read) return failure(EAGAIN);
  const bool settled = is_settled(version, now);
  const bool is_awkward = !settled || opened.file_system == FileSystem::layered ||
                          opened.file_system == FileSystem::remote;
  const bool into_memory = version.size <= (is_awkward ? request.max_awkward_size_in_memory
                                                       : request.max_size_in_memory);
  auto content = std::make_shared<Content>();
  auto file = std::make_shared<http::File>();
  if (!read_content(opened, version, into_memory, thread, *content, *file)) return failure(errno);
  const int fd = opened.fd.get();
  if (!into_memory) content->file = std::move(opened.fd);
  if (changed_since(fd, version, *content, thread)) return failure(changed_meanwhile);
  file->content = std::move(content);
  file->size = version.size;
  // Never later than the Date of the reply (RFC 9110 §8.8.2.1).
  file->modified = std::clamp<std::time_t>(version.modified.seconds, 0, std::time(nullptr));
  file->media_type = request.media_type;
  file->coding = request.coding;
  file->is_neighbour = request.coding != http::Coding::identity;
  file->real_path = opened.real_path;
  file->changed = version.changed.seconds;
  file->build_fields();
  return {.found = {Kind::file, std::move(file)}, .version = version, .settled = settled};
}

Loaded load_once(const LoadRequest& request, Thread thread) {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);

  Opened opened =
      open_beneath(request.root, request.path, read_flags, thread, *request.file_systems);
  Loaded loaded = examine(request, opened, thread, now);
  loaded.root_device = opened.root_device;
  loaded.left_root = opened.left_root;
  loaded.file_system = opened.file_system;
  return loaded;
}

}  // namespace

bool reopen(const char* full_path, Loaded& loaded) {
  if (!loaded.settled || loaded.file_system != FileSystem::local) return false;
  if (loaded.left_root || !loaded.found.file->real_path.empty()) return false;
  UniqueFd fd = open_plain_path(full_path, read_flags);
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0 || FileVersion(status) != loaded.version) return false;
  loaded.found.file = with_descriptor(*loaded.found.file, std::move(fd));
  return true;
}

bool lacks_descriptor(const Loaded& loaded) {
  const Content& content = *loaded.found.file->content;
  return content.facts && !content.file;
}

std::shared_ptr<const http::File> with_descriptor(const http::File& file, UniqueFd fd) {
  auto copy = std::make_shared<http::File>(file);
  copy->content = std::make_shared<Content>(Content{{}, std::move(fd), file.content->facts});
  return copy;
}

Loaded failure(int error) {
  if (error == 0) error = changed_meanwhile;
  return {.found = {kind_of_error(error)}, .error = error};
}

std::shared_ptr<http::File> make_file(std::string bytes, std::string media_type,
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
