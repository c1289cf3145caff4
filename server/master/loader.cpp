#include "server/master/loader.hpp"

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

}  // namespace

RecordWriter Loaded::save() const {
  RecordWriter state;
  state.text("config", config.effective);
  if (!user) return state;
  RecordWriter record;
  record.text("name", user->name).count("uid", user->uid).count("gid", user->gid);
  for (const gid_t group : user->groups) record.count("group", group);
  return state.record("user", record);
}

Loaded Loaded::restore(const RecordReader& state) {
  Loaded loaded{config::parse_effective(std::string(state.text("config")))};
  for (const RecordReader& record : state.records("user")) {
    const std::vector<std::uint64_t> groups = record.counts("group");
    loaded.user = {std::string(record.text("name")),
                   static_cast<uid_t>(record.count("uid")),
                   static_cast<gid_t>(record.count("gid")),
                   {groups.begin(), groups.end()}};
  }
  return loaded;
}

Loaded Loader::check(config::Source source) {
  return load(std::move(source), {}, nullptr, false);
}

Loaded Loader::start(config::Source source, const std::vector<std::string>& default_listen) {
  return load(std::move(source), default_listen, nullptr, true);
}

Loaded Loader::reload(config::Source source, const std::vector<std::string>& default_listen,
                      const Loaded& running) {
  return load(std::move(source), default_listen, &running, false);
}

Loaded Loader::load(config::Source source, const std::vector<std::string>& default_listen,
                    const Loaded* running, bool may_lose_sites) {
  config::Diagnostics diagnostics;
  Loaded next{config::parse(std::move(source), default_listen, diagnostics)};
  credentials_.load(next.config, diagnostics);
  next.user = find_worker_user(next.config, diagnostics);
  check_acme(disk_, next.config, next.user, diagnostics);
  next.root_faults = find_root_faults(next, running);
  const auto is_whole = [&](const auto& site) { return has_its_roots(site, next.root_faults); };
  if (!may_lose_sites ||
      std::none_of(next.config.sites.begin(), next.config.sites.end(), is_whole)) {
    report(next.root_faults, next.config, diagnostics);
  }
  diagnostics.throw_if_any();
  check_output_paths(next.config);
  warn_of_routes(next.config, diagnostics);
  warn_of_rule_files(next, running, diagnostics);
  next.warnings = diagnostics.warnings();
  return next;
}

/// Only new roots are looked at, so that a reload does not wait for a disk that has died.
void Loader::warn_of_rule_files(const Loaded& next, const Loaded* running,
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
  const auto exist = disk_.for_each(paths, DiskGuard::short_patience,
                                    [paths](std::size_t i) { return FileVersion::of(paths[i]); });
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (exist[i].value_or(FileVersion()) == FileVersion()) continue;
    diagnostics.warn(
        owners[i]->root_where,
        paths[i] + " is served as a file; to obey it, set rule_files = true for the site");
  }
}

/// A root that is in use already is left to RootWatch, unless another user is to read it.
RootFaults Loader::find_root_faults(const Loaded& next, const Loaded* running) {
  const bool has_same_user = running != nullptr && running->user == next.user;
  const std::set<std::string> known =
      has_same_user ? roots_of(running->config) : std::set<std::string>();
  std::vector<std::string> roots;
  for (const std::string& root : roots_of(next.config)) {
    if (!known.contains(root)) roots.push_back(root);
  }
  const auto results = check_roots(disk_, roots, next.user, DiskGuard::long_patience);
  RootFaults faults;
  for (std::size_t i = 0; i < roots.size(); ++i) {
    const std::string fault = results[i].value_or(silence_of(roots[i]));
    if (!fault.empty()) faults.emplace(roots[i], fault);
  }
  return faults;
}

}  // namespace baton::master
