#include "server/deploy/release.hpp"

#include <filesystem>

#include "core/fd.hpp"
#include "server/files/digest.hpp"
#include "server/http/release_format.hpp"

namespace baton::deploy {
namespace {

static_assert(http::max_size_with_forms <= files::max_hashed_size);

constexpr std::size_t max_description_size = 64 * 1024 * 1024;

}  // namespace

Release Release::open(const std::string& folder) {
  Release release{folder, read_manifest(folder).value_or(Manifest{.is_adopted = true}),
                  list_tree(folder, Unreadable::skip), read_stems(folder)};
  // A rollback that was interrupted may have left some of them out.
  std::erase_if(release.manifest.kept,
                [&](const auto& kept) { return !deploy::has_file(release.tree, kept.first); });
  for (const auto& [path, until] : release.manifest.kept) release.tree.erase(path);
  for (const auto& [path, stem] : release.stems) {
    if (!release.has_file(path) || release.data_stem_of(path) != stem) release.edited.insert(path);
  }
  return release;
}

bool Release::has_file(const std::string& path) const {
  return deploy::has_file(tree, path) || manifest.kept.contains(path);
}

std::uint64_t Release::size_of(const std::string& path) const {
  return std::filesystem::file_size(folder + path);
}

std::string Release::read(const std::string& path) const {
  return read_file(folder + path, http::max_size_with_forms);
}

std::string Release::data_stem_of(const std::string& path) const {
  const std::uint64_t size = size_of(path);
  std::string stem;
  http::make_data_stem(
      path, size, size <= http::max_size_with_forms ? files::tag_of_bytes(read(path)) : "", stem);
  return stem;
}

std::string Release::read_if_inside(std::string_view path) const {
  const std::string real = resolve_links(folder + std::string(path));
  const bool is_there = !folder.empty() && real.starts_with(resolve_links(folder) + '/') &&
                        std::filesystem::is_regular_file(real);
  return is_there ? read_file(real, max_description_size) : "";
}

std::unique_ptr<const http::RuleFiles> Release::read_rule_files(const std::string& root) const {
  return std::make_unique<http::RuleFiles>(read_if_inside(root + std::string(http::redirects_path)),
                                           read_if_inside(root + std::string(http::headers_path)),
                                           "", SIZE_MAX);
}

}  // namespace baton::deploy
