#include "server/http/deploy_paths.hpp"

#include "core/text.hpp"

namespace baton::http {
namespace {

bool is_deploy_folder(std::string_view name) {
  const std::size_t size = deploy_folder_name.size();
  return name.starts_with('.') && name.size() >= size &&
         equals_ignoring_case(name.substr(name.size() - size), deploy_folder_name);
}

}  // namespace

std::string releases_name_of(std::string_view target_name) {
  return std::string(".").append(target_name).append(deploy_folder_name);
}

bool names_deploy_folder(std::string_view path) {
  while (!path.empty()) {
    if (is_deploy_folder(take_until(path, '/'))) return true;
  }
  return false;
}

bool is_target_link(std::string_view name, std::string_view content) {
  return take_until(content, '/') == releases_name_of(name) && parse_number(content).has_value();
}

std::string through_targets(std::string_view real_path) {
  if (!names_deploy_folder(real_path)) return std::string(real_path);
  std::string path;
  for (take_until(real_path, '/'); !real_path.empty();) {
    std::string_view name = take_until(real_path, '/');
    if (is_deploy_folder(name) && name.size() > deploy_folder_name.size()) {
      name = name.substr(1, name.size() - 1 - deploy_folder_name.size());
      take_until(real_path, '/');  // The release's number.
    }
    path.append("/").append(name);
  }
  return path;
}

}  // namespace baton::http
