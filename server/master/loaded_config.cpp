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

/// Only new roots are looked at, so that a reload does not wait for a disk that has died.
void warn_of_rule_files(DiskGuard& disk, const LoadedConfig& next, const LoadedConfig* running,
                        config::Diagnostics& diagnostics) {
  const auto known = running != nullptr ? roots_of(running->config) : std::set<std::string>();
  std::vector<std::string> paths;
  std::vector<const config::Route*> owners;
  for (const config::Site& site : next.config.sites) {
    const config::Route& own = site.routes.front();
    if (own.rule_files || !own.root || known.contains(*own.root) ||
        next.root_faults.contains(*own.root))
      continue;
    for (const std::string_view name : {http::redirects_path, http::headers_path}) {
      paths.push_back(*own.root + std::string(name));
      owners.push_back(&own);
    }
  }
  const auto exist = disk.for_each(paths, DiskGuard::short_patience,
                                   [paths](std::size_t i) { return FileVersion::of(paths[i]); });
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (exist[i].value_or(FileVersion()) == FileVersion()) continue;
    diagnostics.warn(
        owners[i]->root_where,
        paths[i] + " is served as a file; to obey it, set rule_files = true for the site");
  }
}

/// A root that is in use already is left to RootWatch, unless another user is to read it.
RootFaults find_root_faults(DiskGuard& disk, const LoadedConfig& next,
                            const LoadedConfig* running) {
  const bool has_same_user = running != nullptr && running->user == next.user;
  const std::set<std::string> known =
      has_same_user ? roots_of(running->config) : std::set<std::string>();
  std::vector<std::string> roots;
  for (const std::string& root : roots_of(next.config)) {
    if (!known.contains(root)) roots.push_back(root);
  }
  const auto results = check_roots(disk, roots, next.user, DiskGuard::long_patience);
  RootFaults faults;
  for (std::size_t i = 0; i < roots.size(); ++i) {
    const std::string fault = results[i].value_or(silence_of(roots[i]));
    if (!fault.empty()) faults.emplace(roots[i], fault);
  }
  return faults;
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
  next.root_faults = find_root_faults(disk, next, options.running);
  const auto is_whole = [&](const auto& site) { return has_its_roots(site, next.root_faults); };
  if (!options.may_lack_roots ||
      std::none_of(next.config.sites.begin(), next.config.sites.end(), is_whole)) {
    report(next.root_faults, next.config, diagnostics);
  }
  diagnostics.throw_if_any();
  check_output_paths(next.config);
  warn_of_routes(next.config, diagnostics);
  warn_of_rule_files(disk, next, options.running, diagnostics);
  next.warnings = diagnostics.warnings();
  return next;
}

}  // namespace baton::master
