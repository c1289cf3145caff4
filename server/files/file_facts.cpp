#include "server/files/file_facts.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace baton::files {
namespace {

/// All zeros on failure.
FileVersion version_of(int fd) {
  struct stat status {};
  return ::fstat(fd, &status) == 0 ? FileVersion(status) : FileVersion();
}

bool holds(int fd, std::uint64_t offset, const std::string& expected) {
  std::string found(expected.size(), '\0');
  const ssize_t count = ::pread(fd, found.data(), found.size(), static_cast<off_t>(offset));
  return count == std::ssize(found) && found == expected;
}

}  // namespace

bool file_is_intact(const Content& content) {
  const int fd = content.file.get();
  const FileFacts& facts = *content.facts;
  const FileVersion now = version_of(fd);
  // Not ctime: that also moves when a new version is renamed over this one, which harms nothing.
  if (now.size == facts.size && now.modified == facts.modified) return true;
  if (!holds(fd, 0, facts.head) || !holds(fd, facts.size - facts.tail.size(), facts.tail)) {
    return false;
  }
  if (now.size > facts.size) return true;
  // An append moves the mtime before the size, under the inode's lock. Reading waits for that lock
  // on XFS, and this seek does on the others, so an append that was under way has ended after it.
  ::lseek(fd, 0, SEEK_DATA);
  return version_of(fd).size > facts.size;
}

}  // namespace baton::files
