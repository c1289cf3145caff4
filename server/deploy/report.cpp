#include "server/deploy/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <vector>

#include "config/regex.hpp"
#include "core/escape.hpp"
#include "core/text.hpp"
#include "server/deploy/forms.hpp"
#include "server/http/date.hpp"

namespace baton::deploy {
namespace {

constexpr std::size_t max_listed_paths = 5;
constexpr std::size_t max_line_size = 8192;

using Paths = std::vector<std::string_view>;

std::string list_of(std::string_view title, const Paths& paths) {
  if (paths.empty()) return {};
  const auto shown = std::span(paths).first(std::min(paths.size(), max_listed_paths));
  const std::size_t more = paths.size() - shown.size();
  return report_line(fmt::format("{}: {}{}", title, fmt::join(shown, ", "),
                                 more > 0 ? fmt::format(" and {} more", more) : ""));
}

struct Differences {
  Differences(const Change& change, const std::set<std::string>& written) {
    for (const auto& [path, entry] : change.release.tree) {
      if (entry.type == TreeEntry::Type::folder) continue;
      const auto before = change.live.tree.find(path);
      if (before == change.live.tree.end()) {
        added.push_back(path);
      } else if (before->second != entry || written.contains(path)) {
        changed.push_back(path);
      } else {
        ++unchanged;
      }
    }
    for (const auto& [path, entry] : change.live.tree) {
      if (entry.type != TreeEntry::Type::folder && !change.release.tree.contains(path))
        removed.push_back(path);
    }
  }

  Paths added;
  Paths changed;
  Paths removed;
  std::size_t unchanged = 0;
};

/// A glob for a folder whose scripts and styles look hashed but are not immutable, or empty.
std::string suggest_glob(const Release& release, const Immutables& immutables) {
  const Markings markings(release.manifest.markings);
  static const config::Regex is_code(R"(\.(m?js|css)$)");
  static const config::Regex looks_hashed(R"([-.]([\w-]{8,})(\.chunk)?\.\w+$)");
  static const config::Regex is_word("^[a-z_-]*$");
  std::map<std::string, bool> all_look_hashed;  // By folder.
  for (const auto& [path, entry] : release.tree) {
    if (!is_code.matches(path) || immutables.contains(path) ||
        markings.is_immutable(path).has_value())
      continue;
    bool& verdict =
        all_look_hashed.try_emplace(path.substr(0, path.rfind('/')), true).first->second;
    verdict = verdict && !is_word.matches(looks_hashed.capture(path, "1"));
  }
  for (const auto& [folder, verdict] : all_look_hashed) {
    if (verdict && !folder.empty()) return folder + "/**";
  }
  return {};
}

std::string describe_immutables(const Change& change) {
  std::set<std::string_view> reasons;
  for (const auto& [path, reason] : change.immutables) reasons.insert(reason);
  std::string text;
  if (!reasons.empty()) {
    text =
        report_line(fmt::format("Immutable: {}, by {}.", count_of(change.immutables.size(), "file"),
                                fmt::join(reasons, " and ")));
  }
  const std::string glob = suggest_glob(change.release, change.immutables);
  if (glob.empty()) return text;
  return text + report_line(fmt::format("Some names look hashed. If their content never changes, "
                                        "pass --immutable '{}', or the next "
                                        "deploy will break open tabs.",
                                        glob));
}

/// Visitors do not fetch hidden files, rule files, source maps or the build's precompressed copies.
std::string describe_traffic(const Change& change, const Differences& differences) {
  std::uint64_t with_deltas = 0;
  std::uint64_t without_deltas = 0;
  for (const Paths* paths : {&differences.added, &differences.changed}) {
    for (const std::string_view name : *paths) {
      const std::string path(name);
      if (!has_file(change.release.tree, path) || http::is_hidden(path) ||
          http::is_for_host(path) || is_companion(change.release, path)) {
        continue;
      }
      const std::uint64_t size = compressed_size(change.release, path);
      without_deltas += size;
      with_deltas += change.delta_sizes.contains(path) ? change.delta_sizes.at(path) : size;
    }
  }
  return report_line(fmt::format(
      "A returning visitor who needs every new file fetches {}{}.", count_of(with_deltas, "byte"),
      with_deltas < without_deltas ? fmt::format(", or {} without deltas", without_deltas) : ""));
}

std::string describe_rule_files(const Release& release) {
  std::string text;
  for (const std::string_view path : {http::redirects_path, http::headers_path}) {
    if (release.read_if_inside(path).size() <= http::max_rule_file_size) continue;
    text += report_line(
        fmt::format("Warning: {} is over 1 MiB, so with rule_files the site answers 500.", path));
  }
  const auto rules = release.read_rule_files();
  for (const std::string& fault : rules->faults.lines) text += report_line("Warning: " + fault);
  return text;
}

std::string describe_kept(const Change& change) {
  const auto& kept = change.release.manifest.kept;
  std::string text = list_of("Not kept, because their guard in a rule file has gone or changed",
                             {change.unguarded.begin(), change.unguarded.end()});
  if (kept.empty()) return text;
  std::time_t last = 0;
  for (const auto& [path, until] : kept) last = std::max(last, until);
  return report_line(fmt::format("Kept for open tabs: {} of other releases, the last until {}.",
                                 count_of(kept.size(), "file"), format_moment(last))) +
         text;
}

std::string describe_edited(std::string_view title, const Release& release) {
  return list_of(title, {release.edited.begin(), release.edited.end()});
}

/// What the workers may be unable to reach.
std::string describe_obstacles(const Release& release) {
  namespace fs = std::filesystem;
  Paths outward;
  for (const auto& [path, entry] : release.tree) {
    const fs::path end =
        (fs::path(path.substr(1)).parent_path() / entry.link_target).lexically_normal();
    if (end.is_absolute() || (!end.empty() && *end.begin() == "..")) outward.push_back(path);
  }
  std::string text = list_of(R"(Warning: links out of the release need symlinks = "any")", outward);
  for (fs::path folder = release.folder; folder.has_relative_path();
       folder = folder.parent_path()) {
    if ((fs::status(folder).permissions() & (fs::perms::group_exec | fs::perms::others_exec)) !=
        fs::perms::none)
      continue;
    text += report_line(fmt::format(
        "Warning: only its owner may enter {}, so workers of another user cannot serve this.",
        folder.string()));
  }
  return text;
}

}  // namespace

std::string report_line(std::string_view text) {
  return printable(text, max_line_size) + '\n';
}

std::string format_moment(std::time_t time) {
  return http::format_time("%Y-%m-%d %H:%M:%S UTC", time);
}

std::string describe_deploy(const Change& change, const std::set<std::string>& written) {
  const Differences differences(change, written);
  std::string text = report_line(fmt::format(
      "Files: {} added, {} changed, {} removed, {} unchanged.", differences.added.size(),
      differences.changed.size(), differences.removed.size(), differences.unchanged));
  if (!change.live.folder.empty()) {
    text += list_of("  Added", differences.added) + list_of("  Changed", differences.changed) +
            list_of("  Removed", differences.removed);
  }
  text += describe_immutables(change) + describe_kept(change);
  if (!change.live.folder.empty()) text += describe_traffic(change, differences);
  return text + describe_rule_files(change.release) + describe_obstacles(change.release) +
         describe_edited("Warning: changed by hand in the release before, and not carried over",
                         change.live);
}

std::string describe_rollback(const Change& change) {
  return describe_kept(change) +
         describe_edited("Warning: changed by hand, and only a new deploy restores them",
                         change.release);
}

}  // namespace baton::deploy
