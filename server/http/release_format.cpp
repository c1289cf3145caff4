#include "server/http/release_format.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <iterator>

#include "core/text.hpp"
#include "server/http/coding.hpp"
#include "server/http/deploy_paths.hpp"

namespace baton::http {

void make_data_stem(std::string_view path, std::uint64_t size, std::string_view tag,
                    std::string& stem) {
  const std::string_view folder = path.substr(0, path.rfind('/') + 1);
  stem.assign(path.substr(folder.size())) += '\0';
  size <= max_size_with_forms ? void(stem += tag) : append_number(stem, size);
  const std::uint64_t hash = XXH3_64bits(stem.data(), stem.size());
  fmt::format_to(std::back_inserter(stem = folder), "{}/{:016x}", deploy_folder_name, hash);
}

std::string delta_ending(std::string_view base64) {
  std::string hash(take_until(base64, '='));
  std::ranges::replace(hash, '+', '-');
  std::ranges::replace(hash, '/', '_');
  return fmt::format(".{}{}", hash, extension_of(Coding::delta));
}

}  // namespace baton::http
