#include "server/files/tag.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <memory>

#include "server/files/read.hpp"

namespace baton::files {
namespace {

constexpr std::uint64_t chunk_size = 64 * 1024;
constexpr std::uint64_t sample_count = 8;
constexpr std::uint64_t sample_size = 4096;

std::string to_tag(std::uint64_t hash) {
  return fmt::format("\"{:016x}\"", hash);
}

class Hasher {
 public:
  Hasher() { XXH3_64bits_reset(state_.get()); }

  void add(std::string_view bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }

  bool add_slice(int fd, std::uint64_t offset, std::uint64_t size) {
    buffer_.resize(size);
    if (!read_exactly(fd, offset, buffer_, Thread::pool)) return false;
    add(buffer_);
    return true;
  }

  std::string tag() const { return to_tag(XXH3_64bits_digest(state_.get())); }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
  std::string buffer_;
};

/// What identifies a file that is too large to hash. A time in whole seconds may have been fixed
/// by a build, so then the inode and ctime count too, though replicas will not agree on them.
std::string describe(const FileVersion& version) {
  std::string text =
      fmt::format("{} {}.{}", version.size, version.modified.seconds, version.modified.nanoseconds);
  if (version.modified.nanoseconds != 0) return text;
  return text + fmt::format(" {} {}.{}", version.inode, version.changed.seconds,
                            version.changed.nanoseconds);
}

}  // namespace

std::string tag_of_bytes(std::string_view bytes) {
  return to_tag(XXH3_64bits(bytes.data(), bytes.size()));
}

std::optional<std::string> tag_of_file(int fd, const FileVersion& version) {
  Hasher hasher;
  if (version.size <= max_hashed_size) {
    for (std::uint64_t at = 0; at < version.size; at += chunk_size) {
      if (!hasher.add_slice(fd, at, std::min(chunk_size, version.size - at))) return std::nullopt;
    }
    return hasher.tag();
  }
  hasher.add(describe(version));
  for (std::uint64_t i = 0; i < sample_count; ++i) {
    const std::uint64_t at = (version.size - sample_size) / (sample_count - 1) * i;
    if (!hasher.add_slice(fd, at, sample_size)) return std::nullopt;
  }
  return hasher.tag();
}

}  // namespace baton::files
