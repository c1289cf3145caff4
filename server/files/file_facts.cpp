#include "server/files/file_facts.hpp"

#include <array>

#include "server/files/digest.hpp"

namespace baton::files {
namespace {

enum class Verdict : std::uint8_t {
  intact,
  changed,
  by_ends,      // Intact if its first and last bytes are.
  by_new_look,  // Intact if a new look finds it the same or only longer.
  after_write,  // Wait for any write that is under way, and then go by a new look.
};

using enum Verdict;

// Timestamps cannot tell `touch` from a write, nor `cp -p` from a rename, but events can. A write
// through mmap moves the mtime with no event at all. Each row is a Difference, which is what stat
// shows. Each column is a value of Events: there can be no watch, the watch may have missed
// something, or it saw nothing, only attributes being set, or writes.
constexpr std::array<std::array<Verdict, 5>, 6> verdicts{{
    // unwatched, unknown, quiet, attributes, writes
    {intact, intact, intact, intact, by_new_look},        // none
    {intact, intact, intact, intact, by_new_look},        // links
    {by_ends, after_write, intact, intact, by_new_look},  // ctime
    {changed, changed, changed, intact, by_new_look},     // mtime
    {intact, intact, intact, intact, intact},             // appended
    {changed, changed, changed, changed, by_new_look},    // content
}};

}  // namespace

bool holds(FileSystem& file_system, int fd, std::uint64_t offset, const std::string& expected,
           Opened::Reading reading) {
  std::string found(expected.size(), '\0');
  return !file_system.read(fd, offset, found, reading) && found == expected;
}

bool has_same_ends(FileSystem& file_system, int fd, const FileFacts& facts,
                   Opened::Reading reading) {
  return holds(file_system, fd, 0, facts.head, reading) &&
         holds(file_system, fd, facts.size - facts.tail.size(), facts.tail, reading);
}

bool has_same_tag(FileSystem& file_system, const Content& content) {
  Hasher hasher;
  const std::uint64_t size = content.facts->size;
  std::string chunk;
  for (std::uint64_t at = 0; at < size; at += chunk.size()) {
    chunk.resize(std::min<std::uint64_t>(size - at, 64 * 1024));
    if (file_system.read(content.file.get(), at, chunk)) return false;
    hasher.add(chunk);
  }
  return hasher.tag() == content.facts->tag;
}

Difference difference_of(FileSystem& file_system, const Content& content) {
  const int fd = content.file.get();
  const FileFacts& facts = *content.facts;
  const Status now = file_system.fstat(fd);
  if (now.version.size == facts.size && now.version.modified == facts.modified) {
    if (now.version.changed == facts.changed) return Difference::none;
    return now.links != facts.links || now.links == 0 ? Difference::links : Difference::ctime;
  }
  if (!has_same_ends(file_system, fd, facts)) return Difference::content;
  if (now.version.size > facts.size) return Difference::appended;
  file_system.wait_for_write(fd);  // An append moves the mtime before the size.
  const std::uint64_t size = file_system.fstat(fd).version.size;
  if (size == facts.size) return Difference::mtime;
  return size > facts.size ? Difference::appended : Difference::content;
}

bool is_intact(FileSystem& file_system, const Content& content, Difference difference,
               Events events) {
  const Verdict verdict =
      verdicts.at(static_cast<std::size_t>(difference)).at(static_cast<std::size_t>(events));
  if (verdict == intact || verdict == changed) return verdict == intact;
  if (verdict == by_ends) return has_same_ends(file_system, content.file.get(), *content.facts);
  if (verdict == after_write) file_system.wait_for_write(content.file.get());
  const Difference now = difference_of(file_system, content);
  return now == Difference::appended || now == Difference::none;
}

}  // namespace baton::files
