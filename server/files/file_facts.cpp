#include "server/files/file_facts.hpp"

#include <sys/stat.h>

#include "server/files/linux_file_system.hpp"

namespace baton::files {
namespace {

Status status_of(int fd) {
  struct stat status {};
  return status_from(::fstat(fd, &status), status);
}

bool holds(int fd, std::uint64_t offset, const std::string& expected) {
  std::string found(expected.size(), '\0');
  return !read_exactly(fd, offset, found) && found == expected;
}

bool has_same_ends(int fd, const FileFacts& facts) {
  return holds(fd, 0, facts.head) && holds(fd, facts.size - facts.tail.size(), facts.tail);
}

}  // namespace

Difference difference_of(const Content& content) {
  const int fd = content.file.get();
  const FileFacts& facts = *content.facts;
  const Status now = status_of(fd);
  if (now.version.size == facts.size && now.version.modified == facts.modified) {
    if (now.version.changed == facts.changed) return Difference::none;
    return now.links != facts.links || now.links == 0 ? Difference::links : Difference::ctime;
  }
  if (!has_same_ends(fd, facts)) return Difference::content;
  if (now.version.size > facts.size) return Difference::appended;
  wait_for_inode_lock(fd);  // An append moves the mtime before the size.
  const std::uint64_t size = status_of(fd).version.size;
  if (size == facts.size) return Difference::mtime;
  return size > facts.size ? Difference::appended : Difference::content;
}

bool file_is_intact(const Content& content) {
  const Difference difference = difference_of(content);
  if (difference == Difference::ctime) return has_same_ends(content.file.get(), *content.facts);
  return difference != Difference::mtime && difference != Difference::content;
}

}  // namespace baton::files
