#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The names of what `baton --deploy` stores about a file. docs/releases.md has the format.

namespace baton::http {

constexpr std::string_view record_ending = ".immutable";
/// Up to this size, a file's tag is a hash of its content, and so can name what is made from it.
constexpr std::uint64_t max_size_with_forms = 16 * 1024 * 1024;

/// Sets `stem` to the start of the paths of all that is stored about one version of one file.
/// That is below the file's own folder, so it is found whether a root is above or inside a release.
void make_data_stem(std::string_view path, std::uint64_t size, std::string_view tag,
                    std::string& stem);
/// What follows that stem for a delta. `base64` is the dictionary's SHA-256, in either alphabet.
std::string delta_ending(std::string_view base64);

}  // namespace baton::http
