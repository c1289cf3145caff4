#include "server/deploy/manifest.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/fd.hpp"
#include "core/text.hpp"
#include "server/deploy/disk.hpp"
#include "server/http/deploy_paths.hpp"
#include "server/http/target.hpp"

namespace baton::deploy {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Marking, glob, is_immutable)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, deployed, previous, is_adopted, file_count, keep,
                                   keep_assets_seconds, markings)

namespace {

constexpr int manifest_format = 1;
constexpr std::size_t max_manifest_size = 1024 * 1024 * 1024;

std::string in_data_of(const std::string& release_folder, std::string_view name) {
  return fmt::format("{}/{}/{}", release_folder, http::deploy_folder_name, name);
}

/// Paths are stored percent-encoded, because JSON cannot hold a name that is not UTF-8.
std::string decoded_path(const std::string& encoded) {
  http::Target target;
  if (!http::parse_target(encoded, target)) throw std::runtime_error("a kept path is malformed");
  return target.path;
}

}  // namespace

std::optional<Manifest> read_manifest(const std::string& release_folder) {
  const std::string path = in_data_of(release_folder, "manifest.json");
  if (!std::filesystem::exists(path)) return std::nullopt;
  try {
    const auto json = nlohmann::json::parse(read_file(path, max_manifest_size));
    if (json.at("format") != manifest_format) {
      throw std::runtime_error("it is from a later version of baton");
    }
    auto manifest = json.get<Manifest>();
    for (const auto& [encoded, until] : json.at("kept").items()) {
      manifest.kept[decoded_path(encoded)] = until.get<std::time_t>();
    }
    return manifest;
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("cannot use {}: {}", path, error.what()));
  }
}

void write_manifest(const std::string& release_folder, const Manifest& manifest) {
  nlohmann::json json = manifest;
  json["format"] = manifest_format;
  auto& kept = json["kept"] = nlohmann::json::object();
  for (const auto& [path, until] : manifest.kept) kept[http::encode_path(path)] = until;
  make_parents(release_folder, in_data_of("", ""));
  replace_file(in_data_of(release_folder, "manifest.json"), json.dump(2) + '\n');
}

Stems read_stems(const std::string& release_folder) {
  const std::string path = in_data_of(release_folder, "files");
  const std::string text = std::filesystem::exists(path) ? read_file(path, max_manifest_size) : "";
  Stems stems;
  for (std::string_view rest = text; !rest.empty();) {
    std::string& stem = stems[std::string(take_until(rest, '\0'))];
    stem = take_until(rest, '\0');
  }
  return stems;
}

void write_stems(const std::string& release_folder, const Stems& stems) {
  std::string text;
  for (const auto& [path, stem] : stems) text.append(path).append(1, '\0').append(stem) += '\0';
  replace_file(in_data_of(release_folder, "files"), text);
}

}  // namespace baton::deploy
