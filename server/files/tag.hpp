#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/file_version.hpp"

// Entity tags. Each includes its quotes.
namespace baton::files {

// Hashing more than this would hold up a file's first reply for too long.
constexpr std::uint64_t max_hashed_size = 16 * 1024 * 1024;

std::string tag_of_bytes(std::string_view bytes);

/// Reads the file, so it belongs in the pool. On failure errno has the cause; 0 means that the
/// file has become shorter.
std::optional<std::string> tag_of_file(int fd, const FileVersion& version);

}  // namespace baton::files
