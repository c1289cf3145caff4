#include "core/content.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace baton {

bool Content::file_is_intact() const {
  struct stat now {};
  if (::fstat(file.get(), &now) != 0) return false;
  const auto size = static_cast<std::uint64_t>(now.st_size);
  // Not ctime: that also moves when a new version is renamed over this one, which harms nothing.
  if (size <= file_size) {
    return size == file_size && now.st_mtim.tv_sec == file_modified.tv_sec &&
           now.st_mtim.tv_nsec == file_modified.tv_nsec;
  }
  const auto holds = [&](std::uint64_t offset, const std::string& expected) {
    std::string found(expected.size(), '\0');
    return ::pread(file.get(), found.data(), found.size(), static_cast<off_t>(offset)) ==
               std::ssize(found) &&
           found == expected;
  };
  return holds(0, file_head) && holds(file_size - file_tail.size(), file_tail);
}

Piece make_piece(std::string bytes) {
  auto content = std::make_shared<Content>();
  content->bytes = std::move(bytes);
  const std::size_t size = content->bytes.size();
  return {std::move(content), 0, size};
}

}  // namespace baton
