#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/files/version.hpp"

// Entity tags. Each includes its quotes.
namespace baton::files {

std::string tag_of_bytes(std::string_view bytes);

/// Reads the file, so it belongs in the pool. On failure errno has the cause; 0 means that the
/// file has become shorter.
std::optional<std::string> tag_of_file(int fd, const Version& version);

}  // namespace baton::files
