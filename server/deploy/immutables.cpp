#include "server/deploy/immutables.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "config/regex.hpp"
#include "core/text.hpp"
#include "server/http/header_list.hpp"

namespace baton::deploy {
namespace {

struct FrameworkFolder {
  std::string_view name;
  std::string_view reason;
};

// Each of these frameworks puts only hashed names there, and serves them as immutable itself.
constexpr auto framework_folders = std::to_array<FrameworkFolder>({
    {"/_next/static/", "Next.js's layout"},
    {"/_astro/", "Astro's layout"},
    {"/_app/immutable/", "SvelteKit's layout"},
    {"/_nuxt/", "Nuxt's layout"},
});

std::string_view framework_of(std::string_view path) {
  if (path.ends_with("/_nuxt/builds/latest.json")) return {};  // It names the current build.
  for (const auto& [name, reason] : framework_folders) {
    if (path.find(name) != path.npos) return reason;
  }
  return {};
}

/// Vite can be told to leave hashes out, and then lists plain names in its manifest.
bool has_vite_hash(const std::string& file, const std::set<std::string>& plain_stems) {
  static const config::Regex hashed(R"([-./][\w-]{8,}\.\w+$)");
  return hashed.matches('/' + file) && !plain_stems.contains(std::filesystem::path(file).stem());
}

/// Vite 5 and later write the first of these manifests, and earlier versions the second. A web
/// app's manifest may have that name too, but has no entries of this shape.
std::set<std::string> files_of_vite(const Release& release) {
  std::set<std::string> listed;
  std::set<std::string> plain_stems;
  for (const char* path : {"/.vite/manifest.json", "/manifest.json"}) {
    const auto json = nlohmann::json::parse(release.read_if_inside(path), nullptr, false);
    if (!json.is_object()) continue;
    for (const auto& [source, chunk] : json.items()) {
      try {
        listed.insert(chunk.at("file").get<std::string>());
        for (const char* key : {"css", "assets"})
          listed.merge(chunk.value(key, std::set<std::string>()));
        plain_stems.insert(std::filesystem::path(chunk.value("name", "")).filename());
        if (!source.starts_with('_')) plain_stems.insert(std::filesystem::path(source).stem());
      } catch (const nlohmann::json::exception&) {
        break;
      }
    }
  }
  std::erase_if(listed, [&](const std::string& file) { return !has_vite_hash(file, plain_stems); });
  return listed;
}

bool is_marked_in_headers(const http::RuleFiles& rules, std::string_view path) {
  std::string lines;
  rules.headers.match(path, {.is_https = true}, lines);
  const http::HeaderList headers = http::merge_deployed_headers(lines);
  return lower_case(http::value_of(headers, "cache-control")).find("immutable") !=
         std::string::npos;
}

}  // namespace

bool is_companion(const Release& release, std::string_view path) {
  const auto ends_in = [&](std::string_view ending) {
    return path.ends_with(ending) &&
           has_file(release.tree, path.substr(0, path.size() - ending.size()));
  };
  return std::ranges::any_of(std::array{".map", ".br", ".gz", ".zst"}, ends_in);
}

Markings::Markings(const std::vector<Marking>& markings) : markings_(markings) {
  for (std::uint32_t id = 0; id < markings.size(); ++id) {
    globs_.add(config::Glob(markings[id].glob), id);
  }
}

std::optional<bool> Markings::is_immutable(std::string_view path) const {
  config::GlobSet::Ids ids;
  globs_.match(path, ids);
  if (ids.empty()) return std::nullopt;
  return markings_[std::ranges::max(ids)].is_immutable;
}

Immutables find_immutables(const Release& release, const Markings& markings) {
  const auto rules = release.read_rule_files();
  const std::set<std::string> of_vite = files_of_vite(release);
  const auto reason_for = [&](const std::string& path) -> std::string_view {
    if (const auto marked = markings.is_immutable(path)) return *marked ? "--immutable" : "";
    if (is_marked_in_headers(*rules, path)) return "_headers";
    return of_vite.contains(path.substr(1)) ? "Vite's manifest" : framework_of(path);
  };
  Immutables found;
  for (const auto& [path, entry] : release.tree) {
    if (entry.type != TreeEntry::Type::file || http::is_for_host(path)) continue;
    const std::string_view reason = reason_for(path);
    if (!reason.empty() && !is_companion(release, path))
      found.emplace_hint(found.end(), path, reason);
  }
  return found;
}

}  // namespace baton::deploy
