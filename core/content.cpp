#include "core/content.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace baton {

bool Content::file_is_intact() const {
  struct stat now {};
  if (::fstat(file.get(), &now) != 0) return false;
  const auto size = static_cast<std::uint64_t>(now.st_size);
  // Not ctime: that also moves when a new version is renamed over this one, which harms nothing.
  if (size <= facts->size) {
    return size == facts->size && now.st_mtim.tv_sec == facts->modified.tv_sec &&
           now.st_mtim.tv_nsec == facts->modified.tv_nsec;
  }
  const auto holds = [&](std::uint64_t offset, const std::string& expected) {
    std::string found(expected.size(), '\0');
    const ssize_t count =
        ::pread(file.get(), found.data(), found.size(), static_cast<off_t>(offset));
    return count == std::ssize(found) && found == expected;
  };
  return holds(0, facts->head) && holds(facts->size - facts->tail.size(), facts->tail);
}

Piece make_piece(std::string bytes) {
  auto content = std::make_shared<Content>();
  content->bytes = std::move(bytes);
  const std::size_t size = content->bytes.size();
  return {std::move(content), 0, size};
}

}  // namespace baton
