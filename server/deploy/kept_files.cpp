#include "server/deploy/kept_files.hpp"

#include <algorithm>
#include <filesystem>

#include "server/deploy/disk.hpp"
#include "server/deploy/forms.hpp"
#include "server/http/release_format.hpp"

namespace baton::deploy {
namespace {

using Kept = std::map<std::string, std::time_t>;

bool loses_guard(const http::RuleFiles& before, const http::RuleFiles& after,
                 std::string_view path) {
  const http::Guards guards = after.guards_of(path, path, {.is_https = true}, false);
  const auto is_lost = [&](const http::Guard& old) {
    return std::ranges::none_of(guards, [&](const http::Guard& guard) {
      return guard.kind == old.kind && guard.is_only_for_files == old.is_only_for_files &&
             (old.users == nullptr || *guard.users == *old.users);
    });
  };
  return std::ranges::any_of(before.guards_of(path, path, {.is_any_host = true}, true), is_lost);
}

/// A section may be removed together with the rule that guarded it, which must not publish it.
/// Any folder that has rule files may be a site's root.
std::set<std::string> find_unguarded(const Kept& kept, const Release& release,
                                     const Release& live) {
  std::set<std::string> unguarded;
  for (const auto& [name, entry] : live.tree) {
    if (!name.ends_with(http::headers_path) && !name.ends_with(http::redirects_path)) continue;
    const std::string root = name.substr(0, name.rfind('/'));
    const auto before = live.read_rule_files(root);
    const auto after = release.read_rule_files(root);
    for (const auto& [path, time] : kept) {
      if (path.starts_with(root + '/') && loses_guard(*before, *after, path.substr(root.size())))
        unguarded.insert(path);
    }
  }
  return unguarded;
}

Kept choose_kept(const Release& release, const Release& live, const Immutables& live_immutables,
                 std::time_t until) {
  Kept kept = live.manifest.kept;
  for (auto& [path, time] : kept) time = std::min(time, until);
  for (const auto& [path, reason] : live_immutables) kept[path] = until;
  const Markings markings(release.manifest.markings);
  const std::time_t now = std::time(nullptr);
  std::erase_if(kept, [&](const auto& file) {
    const auto& [path, time] = file;
    return time <= now || release.tree.contains(path) || markings.is_mutable(path) ||
           live.edited.contains(path) || !make_parents(release.folder, path);
  });
  return kept;
}

}  // namespace

std::set<std::string> keep_files(Release& release, const Release& live,
                                 const Immutables& live_immutables, std::time_t until) {
  Kept& kept = release.manifest.kept;
  for (const auto& [path, time] : kept) {
    std::filesystem::remove(release.folder + path);
    release.stems.erase(path);
    release.edited.erase(path);
  }
  kept = choose_kept(release, live, live_immutables, until);
  std::set<std::string> unguarded = find_unguarded(kept, release, live);
  for (const std::string& path : unguarded) kept.erase(path);
  // The manifest comes first, or after a crash these files would pass for the release's own.
  write_manifest(release.folder, release.manifest);
  for (const auto& [path, time] : kept) {
    if (!share_file(live.folder + path, release.folder + path)) continue;
    const std::string& stem = release.stems[path] = release.data_stem_of(path);
    make_parents(release.folder, stem);
    share_compressed(live, release, stem);
    replace_file(release.folder + stem + std::string(http::record_ending), std::to_string(time));
  }
  write_stems(release.folder, release.stems);
  return unguarded;
}

}  // namespace baton::deploy
