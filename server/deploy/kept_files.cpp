#include "server/deploy/kept_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "server/deploy/disk.hpp"
#include "server/deploy/forms.hpp"
#include "server/http/release_files.hpp"

namespace baton::deploy {
namespace {

/// A section may be removed together with the rule that guarded it, which must not publish it.
bool loses_guard(const http::RuleFiles& before, const http::RuleFiles& after,
                 std::string_view path) {
  return before.guards_of(path, path, {.is_any_host = true}, true).size() >
         after.guards_of(path, path, {.is_https = true}, false).size();
}

std::map<std::string, std::time_t> choose_kept(const Release& release, const Release& live,
                                               const Immutables& live_immutables,
                                               std::time_t until) {
  std::map<std::string, std::time_t> kept = live.manifest.kept;
  for (auto& [path, time] : kept) time = std::min(time, until);
  for (const auto& [path, reason] : live_immutables) kept[path] = until;
  const Markings markings(release.manifest.markings);
  const auto rules_before = live.read_rule_files();
  const auto rules_after = release.read_rule_files();
  const std::time_t now = std::time(nullptr);
  std::erase_if(kept, [&](const auto& file) {
    const auto& [path, time] = file;
    return time <= now || release.tree.contains(path) || markings.is_mutable(path) ||
           loses_guard(*rules_before, *rules_after, path) || !make_parents(release.folder, path);
  });
  return kept;
}

}  // namespace

void keep_files(Release& release, const Release& live, const Immutables& live_immutables,
                std::time_t until) {
  for (const auto& [path, time] : release.manifest.kept)
    std::filesystem::remove(release.folder + path);
  release.manifest.kept = choose_kept(release, live, live_immutables, until);
  // The manifest comes first, or after a crash these files would pass for the release's own.
  make_parents(release.folder, fmt::format("{}/", http::release_data_folder));
  write_manifest(release.folder, release.manifest);
  for (const auto& [path, time] : release.manifest.kept) {
    if (!share_file(live.folder + path, release.folder + path)) continue;
    const std::string stem = release.data_stem_of(path);
    share_compressed(live, release, stem);
    replace_file(release.folder + stem + std::string(http::record_ending), std::to_string(time));
  }
}

}  // namespace baton::deploy
