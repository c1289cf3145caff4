#include <algorithm>
#include <filesystem>

#include "config/acme.hpp"
#include "core/log.hpp"
#include "server/master/acme/manager.hpp"

// The part of the Manager that knows which tenants there are. Their folders are never listed: a
// tenant is known from a worker's request, or from what is stored for it.
namespace baton::master::acme {
namespace {

// Reading a certificate's dates takes OpenSSL some 0.3 ms, so thousands are read bit by bit.
constexpr std::size_t hosts_per_survey = 50;
constexpr Duration survey_pause = 5ms;
constexpr Duration folder_check_interval = 10s;
constexpr std::size_t folders_per_check = 100;

}  // namespace

std::set<std::string> Manager::with_folders(const std::set<std::string>& hosts) {
  std::set<std::string> found;
  const auto has_folder = [roots = tenant_roots_](const std::string& host) {
    return config::is_tenant_name(host) && std::ranges::any_of(roots, [&](const std::string& root) {
             std::error_code is_none;
             return std::filesystem::is_directory(config::with_host(root, host), is_none);
           });
  };
  if (tenant_roots_.empty()) return found;
  for (const auto& [host, has_one] : disk_.for_each(hosts, DiskGuard::long_patience, has_folder)) {
    if (has_one) found.insert(host);
  }
  return found;
}

/// A worker is not trusted to have seen the folder.
Manager::Name* Manager::find_or_admit(const std::string& host) {
  if (const auto known = names_.find(host); known != names_.end()) return &known->second;
  return with_folders({host}).empty() ? nullptr : &admit(host);
}

Manager::Name& Manager::admit(const std::string& host) {
  Name& name = names_[host] = {.attempts = storage_.value().read_attempts(host)};
  name.stored = share_stored(host);
  if (due_time(name) <= std::time(nullptr) + 60) schedule_timer_.start(0s);
  return name;
}

/// A certificate that release 0.2.0 ordered for a whole site serves each of its names until it is
/// due. Returns the lifetime of the one stored for `host`.
Lifetime Manager::share_stored(const std::string& host) const {
  const tls::Certificate leaf = tls::Certificate::leaf_of(storage_.value().read_certificate(host));
  for (const std::string& other : leaf.names()) {
    if (other == host || !config::is_tenant_name(other)) continue;
    try {
      if (storage_.value().read_certificate(other).empty()) {
        storage_.value().share_certificate(host, other);
      }
    } catch (const std::runtime_error& error) {
      log::warn("{}", error.what());
    }
  }
  return {leaf.not_before(), leaf.not_after()};
}

/// Returns the stored chain and key, or nothing if they cannot be served. A name in one site's
/// `hosts` may be a tenant's on another address.
std::string Manager::read_for_workers(const std::string& host, Name& name) {
  if (tenant_roots_.empty()) return {};
  std::string chain_and_key = storage_.value().read_certificate(host);
  if (name.files) return chain_and_key;
  const std::size_t hash = std::hash<std::string>()(chain_and_key);
  if (std::exchange(name.checked_hash, hash) != hash) {
    const bool is_usable = credentials_.why_unusable(chain_and_key).empty();
    const tls::Certificate leaf = tls::Certificate::leaf_of(is_usable ? chain_and_key : "");
    name.stored = {leaf.not_before(), leaf.not_after()};
  }
  if (name.stored.not_after == 0) return {};
  name.workers_may_hold_it = true;
  return chain_and_key;
}

/// This is how a leaked key is replaced. The name's next visitor starts the order.
void Manager::drop_deleted_certificates() {
  for (auto& [host, name] : names_) {
    const bool had_one = name.workers_may_hold_it || name.stored.not_after != 0;
    if (!had_one || storage_.value().has_certificate(host)) continue;
    log::info("the certificate for {} has been deleted, and is no longer used", host);
    name.stored = {};
    name.checked_hash = 0;
    name.workers_may_hold_it = false;
    listener_.tell_workers({host, ipc::CertificateNews::Stage::gone});
  }
}

/// Their files stay. The workers are told, so that they ask again if a folder comes back.
void Manager::forget_those_gone(std::set<std::string> hosts) {
  std::erase_if(hosts,
                [&](const auto& host) { return names_.at(host).files || running_.contains(host); });
  const std::set<std::string> present = with_folders(hosts);
  for (const std::string& host : hosts) {
    if (present.contains(host)) continue;
    listener_.tell_workers({host, ipc::CertificateNews::Stage::gone});
    names_.erase(host);
  }
}

/// Learns of the stored tenants after the start, so that it takes no longer for them, and then
/// looks for removed folders in rotation.
void Manager::survey_tenants() {
  if (!unsurveyed_) unsurveyed_ = storage_.value().stored_hosts();
  if (unsurveyed_->empty()) {
    forget_those_gone(next_in_rotation(names_, last_in_rotation_, folders_per_check));
    return survey_timer_.start(folder_check_interval);
  }
  std::set<std::string> hosts;
  while (!unsurveyed_->empty() && hosts.size() < hosts_per_survey) {
    hosts.insert(unsurveyed_->extract(unsurveyed_->begin()));
  }
  const std::set<std::string> present = with_folders(hosts);
  for (const std::string& host : hosts) {
    if (present.contains(host) && !names_.contains(host)) {
      admit(host);
    } else if (!names_.contains(host) || names_.at(host).files) {
      share_stored(host);
    }
  }
  survey_timer_.start_at(steady_now() + survey_pause);
}

}  // namespace baton::master::acme
