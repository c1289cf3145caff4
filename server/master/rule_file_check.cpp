#include "server/master/rule_file_check.hpp"

#include <filesystem>
#include <set>

#include "core/fd.hpp"
#include "server/http/rule_files.hpp"

namespace baton::master {
namespace {

/// The root of a site, or that of each of its tenants.
void add_roots(const config::Route& own, std::set<std::string>& roots) {
  if (own.tenant_folder.empty()) return void(roots.insert(*own.root));
  const std::string_view below_tenant = config::below_depth(own.tenant_folder, 1);
  std::error_code is_reported_as_root_fault;
  for (const auto& entry :
       std::filesystem::directory_iterator(*own.root, is_reported_as_root_fault)) {
    roots.insert(entry.path().string().append(below_tenant));
  }
}

std::string read_rule_file(const std::string& path, std::vector<std::string>& warnings) try {
  return std::filesystem::is_regular_file(path) ? read_file(path, http::max_rule_file_size) : "";
} catch (const std::runtime_error& error) {
  warnings.push_back(std::string(error.what()) + ", so its site answers 500");
  return {};
}

}  // namespace

std::vector<std::string> check_rule_files(const config::Config& config) {
  std::set<std::string> roots;
  for (const config::Site& site : config.sites) {
    if (site.routes.front().rule_files) add_roots(site.routes.front(), roots);
  }
  std::vector<std::string> warnings;
  for (const std::string& root : roots) {
    const std::string redirects =
        read_rule_file(root + std::string(http::redirects_path), warnings);
    const std::string headers = read_rule_file(root + std::string(http::headers_path), warnings);
    const http::RuleFiles rules(redirects, headers, "", SIZE_MAX);
    for (const std::string& fault : rules.faults.lines) warnings.push_back(root + fault);
  }
  return warnings;
}

}  // namespace baton::master
