#include "server/master/loaded_config.hpp"

#include <algorithm>

#include "core/file_version.hpp"
#include "server/http/rule_files.hpp"
#include "server/master/route_warnings.hpp"

namespace baton::master {
namespace {

bool has_its_roots(const config::Site& site, const RootFaults& faults) {
  return std::none_of(site.routes.begin(), site.routes.end(), [&](const config::Route& route) {
    return route.root && faults.contains(*route.root);
  });
}

void report(const RootFaults& faults, const config::Config& config,
            config::Diagnostics& diagnostics) {
  for (const config::Site& site : config.sites) {
    for (const config::Route& route : site.routes) {
      const auto fault = route.root ? faults.find(*route.root) : faults.end();
      if (fault != faults.end()) diagnostics.add(route.root_where, fault->second);
    }
  }
}

/// Only these are looked at, so that a reload does not wait for a disk that has died. The others
/// are left to RootWatch. They are all new to another user.
std::set<std::string> new_roots(const LoadedConfig& next, const LoadedConfig* running) {
  std::set<std::string> roots = roots_of(next.config);
  if (running != nullptr && running->user == next.user) {
    for (const std::string& root : roots_of(running->config)) roots.erase(root);
  }
  return roots;
}

RootFaults find_root_faults(DiskGuard& disk, const std::set<std::string>& roots,
                            const std::optional<User>& user) {
  RootFaults faults = check_roots(disk, roots, user, DiskGuard::long_patience);
  for (const std::string& root : roots) faults.try_emplace(root, silence_of(root));
  std::erase_if(faults, [](const auto& entry) { return entry.second.empty(); });
  return faults;
}

std::vector<std::string> rule_files_in(const std::string& root) {
  std::vector<std::string> paths{root + std::string(http::redirects_path),
                                 root + std::string(http::headers_path)};
  std::erase_if(paths, [](const auto& path) { return FileVersion::of(path) == FileVersion(); });
  return paths;
}

void warn_of_rule_files(DiskGuard& disk, const std::set<std::string>& roots,
                        const config::Config& config, config::Diagnostics& diagnostics) {
  auto found = disk.for_each(roots, DiskGuard::short_patience, rule_files_in);
  for (const config::Site& site : config.sites) {
    const config::Route& own = site.routes.front();
    if (own.rule_files || !own.root) continue;
    for (const std::string& path : found[*own.root]) {
      diagnostics.warn(
          own.root_where,
          path + " is served as a file; to obey it, set rule_files = true for the site");
    }
  }
}

}  // namespace

void LoadedConfig::describe(Record& record) {
  record.field("config", config.effective).optional("user", user);
  if (!record.is_reading()) return;
  std::string text = std::move(config.effective);
  config = config::parse_effective(text);
  config.effective = std::move(text);
}

LoadedConfig load_config(config::Source source, DiskGuard& disk, Credentials& credentials,
                         const LoadOptions& options) {
  config::Diagnostics diagnostics;
  LoadedConfig next{config::parse(std::move(source), options.default_listen, diagnostics)};
  credentials.load(next.config, diagnostics);
  next.user = find_worker_user(next.config, diagnostics);
  check_acme(disk, next.config, next.user, diagnostics);
  const std::set<std::string> roots = new_roots(next, options.running);
  next.root_faults = find_root_faults(disk, roots, next.user);
  const auto is_whole = [&](const auto& site) { return has_its_roots(site, next.root_faults); };
  if (!options.may_lack_roots ||
      std::none_of(next.config.sites.begin(), next.config.sites.end(), is_whole)) {
    report(next.root_faults, next.config, diagnostics);
  }
  diagnostics.throw_if_any();
  check_output_paths(next.config);
  warn_of_routes(next.config, diagnostics);
  warn_of_rule_files(disk, roots, next.config, diagnostics);
  next.warnings = diagnostics.warnings();
  return next;
}

}  // namespace baton::master
