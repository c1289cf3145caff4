#include "server/master/acme/manager.hpp"

#include <algorithm>

#include "core/log.hpp"
#include "server/http/date.hpp"
#include "server/master/acme/schedule.hpp"

namespace baton::master::acme {
namespace {

// Each takes some 30 MiB. Enough that a few names that hang leave room for the others.
constexpr std::size_t max_orders_at_once = 8;
constexpr Duration order_poll_interval = 200ms;
// Certificates go by the wall clock, which can jump, so no timer is set further ahead.
constexpr std::time_t max_sleep_seconds = 60;

std::time_t now() {
  return std::time(nullptr);
}

std::string name_of(const config::Tls& files) {
  const std::string& path = files.certificate.path;
  const std::size_t start = path.rfind('/') + 1;
  return path.substr(start, path.rfind('.') - start);
}

std::string joined(std::vector<std::string> hosts) {
  std::sort(hosts.begin(), hosts.end());
  std::string text;
  for (const std::string& host : hosts) text += (text.empty() ? "" : " ") + host;
  return text;
}

}  // namespace

Manager::Manager(EventLoop& loop, Credentials& credentials,
                 std::function<void(const std::string&)> on_stored)
    : credentials_(credentials),
      on_stored_(std::move(on_stored)),
      timer_(loop.timers(), [this] { tick(); }) {}

void Manager::use(const config::Config& config, std::optional<Storage> storage,
                  std::optional<User> user) {
  std::map<std::string, Certificate> before = std::exchange(certificates_, {});
  const bool is_same_ca = config.acme && config.acme->folder == settings_.folder;
  account_is_known_ = account_is_known_ && is_same_ca;
  settings_ = config.acme.value_or(config::Acme());
  storage_ = std::move(storage);
  user_ = std::move(user);
  for (const config::Site& site : config.sites) {
    if (!site.uses_acme()) continue;
    Certificate& certificate = certificates_[name_of(site.tls.value())];
    certificate.files = site.tls.value();
    for (const config::Host& host : site.hosts) {
      std::vector<std::string>& hosts = certificate.hosts;
      if (std::count(hosts.begin(), hosts.end(), host.name) == 0) hosts.push_back(host.name);
    }
  }
  for (auto& [name, certificate] : certificates_) {
    certificate.attempts = storage_.value().read_attempts(name);
    // Failures for other names say nothing about these.
    if (certificate.attempts.hosts != joined(certificate.hosts)) certificate.attempts = {};
    const Order found(storage_.value().order_folder(name));
    if (found.exists()) certificate.order = found;
    if (is_same_ca && before.contains(name) && before[name].order) {
      certificate.order = std::exchange(before[name].order, std::nullopt);
    }
  }
  for (const auto& [name, dropped] : before) {
    if (!dropped.order) continue;
    dropped.order->stop();
    dropped.order->remove();
  }
  certificates_.empty() ? timer_.cancel() : timer_.start(0s);
}

void Manager::stop() {
  certificates_.clear();
  timer_.cancel();
}

std::time_t Manager::renewal_time_of(const Certificate& certificate) const {
  const Credentials::Validity validity = credentials_.validity_of(certificate.files);
  const auto is_covered = [&](const std::string& host) { return validity.hosts.contains(host); };
  const bool covers_all =
      std::all_of(certificate.hosts.begin(), certificate.hosts.end(), is_covered);
  return covers_all ? renewal_time(validity.not_before, validity.not_after) : 0;
}

/// A certificate is stored under its site's first host. When another host is put first, the site
/// keeps its certificate, where it would otherwise have none until an order is done.
void Manager::inherit(const std::string& name, const Certificate& certificate) {
  if (credentials_.validity_of(certificate.files).not_after != 0) return;
  for (std::string former : certificate.hosts) {
    std::replace(former.begin(), former.end(), '*', '_');
    if (former == name) continue;
    try {
      const std::string chain_and_key = storage_.value().read_certificate(former);
      if (!credentials_.why_unusable(chain_and_key).empty()) continue;
      storage_.value().write_certificate(name, chain_and_key);
    } catch (const std::runtime_error&) {
      continue;
    }
    return on_stored_(certificate.files.certificate.path);
  }
}

void Manager::tick() {
  for (auto& [name, certificate] : certificates_) {
    inherit(name, certificate);
    watch(name, certificate);
  }
  place_due_orders();
  Duration sleep = std::chrono::seconds(max_sleep_seconds);
  for (const auto& [name, certificate] : certificates_) {
    const std::time_t due = std::max(renewal_time_of(certificate), certificate.attempts.next);
    const std::chrono::seconds until_due(
        std::clamp<std::time_t>(due - now(), 1, max_sleep_seconds));
    sleep = std::min<Duration>(sleep, certificate.order ? order_poll_interval : until_due);
  }
  timer_.start(sleep);
}

void Manager::watch(const std::string& name, Certificate& certificate) {
  if (!certificate.order) return;
  account_is_known_ = account_is_known_ || certificate.order->has_account();
  if (!certificate.order->is_running()) conclude(name, certificate);
}

void Manager::conclude(const std::string& name, Certificate& certificate) {
  const Order& order = certificate.order.value();
  auto [chain_and_key, error, was_interrupted] = order.outcome();
  if (error.empty()) error = credentials_.why_unusable(chain_and_key);
  if (error.empty()) {
    try {
      storage_.value().write_certificate(name, chain_and_key);
    } catch (const std::runtime_error& cause) {
      // The order stays, with its certificate, until that can be stored.
      if (std::exchange(certificate.attempts.error, cause.what()) == cause.what()) return;
      return log::error("the new certificate for {} has to wait: {}", name, cause.what());
    }
    on_stored_(certificate.files.certificate.path);
    // Ordering again at once would only get the same, and use up the CA's limits.
    if (renewal_time_of(certificate) <= now()) {
      error = "the new certificate lacks a name or is already due; check this machine's clock";
    }
  }
  // One that was cut off, as by a restart of the machine, has failed no validation.
  const bool placed_order = order.has_account() && !was_interrupted;
  order.remove();
  certificate.order.reset();
  // If `hosts` has changed since the order began, its end is no reason for the new names to wait.
  if (!error.empty() && certificate.attempts.hosts != joined(certificate.hosts)) return;
  if (!error.empty()) return record_failure(name, certificate, std::move(error), placed_order);
  certificate.attempts = {joined(certificate.hosts)};
  remember(name, certificate.attempts);
  log::info("got a certificate for {}, to be renewed on {}", certificate.attempts.hosts,
            http::format_date(renewal_time_of(certificate)));
}

/// Those that have failed least go first. Until the CA has accepted the account there is one order
/// at a time, so that the account is made once.
void Manager::place_due_orders() {
  std::size_t running = 0;
  std::multimap<std::uint64_t, const std::string*> due;
  for (const auto& [name, certificate] : certificates_) {
    if (certificate.order) {
      ++running;
    } else if (std::max(renewal_time_of(certificate), certificate.attempts.next) <= now()) {
      due.emplace(certificate.attempts.failures, &name);
    }
  }
  for (const auto& [failures, name] : due) {
    if (running++ >= (account_is_known_ ? max_orders_at_once : 1)) return;
    place(*name, certificates_.at(*name));
  }
}

void Manager::place(const std::string& name, Certificate& certificate) {
  const Storage& storage = storage_.value();
  Order order(storage.order_folder(name));
  try {
    storage.check_room();
    // The wait is stored first, so that not even a crash in every order exceeds the CA's limits.
    Attempts attempts = certificate.attempts;
    attempts.hosts = joined(certificate.hosts);
    attempts.next = next_try(attempts.failures + 1, true);
    storage.write_attempts(name, attempts);
    order.start(settings_, user_, storage.account_key_path(), certificate.hosts);
    certificate.order = order;
    certificate.attempts.hosts = attempts.hosts;
    log::info("ordering a certificate for {}", attempts.hosts);
  } catch (const std::runtime_error& error) {
    order.remove();
    record_failure(name, certificate, error.what(), false);
  }
}

void Manager::record_failure(const std::string& name, Certificate& certificate, std::string error,
                             bool placed_order) {
  Attempts& attempts = certificate.attempts;
  attempts = {joined(certificate.hosts), attempts.failures + 1,
              next_try(attempts.failures + 1, placed_order), std::move(error)};
  remember(name, attempts);
  log::error("no certificate for {}: {}; the next try is on {}", attempts.hosts, attempts.error,
             http::format_date(attempts.next));
}

void Manager::remember(const std::string& name, const Attempts& attempts) const try {
  storage_.value().write_attempts(name, attempts);
} catch (const std::runtime_error& error) {
  log::warn("{}", error.what());  // The wait that was stored before the order still holds.
}

std::time_t Manager::next_try(std::uint64_t failures, bool placed_order) {
  return now() + backoff(failures, placed_order, std::uniform_real_distribution()(random_)).count();
}

std::vector<Manager::State> Manager::states() const {
  std::vector<State> all;
  for (const auto& [name, certificate] : certificates_) {
    const Attempts& attempts = certificate.attempts;
    const std::time_t expiry = credentials_.validity_of(certificate.files).not_after;
    State state{certificate.hosts.front(), "valid",
                expiry == 0 ? "none yet" : "expires on " + http::format_date(expiry), attempts};
    if (!attempts.error.empty()) {
      state.word = "failing";
      state.sentence +=
          fmt::format("; next try on {}; {}", http::format_date(attempts.next), attempts.error);
    } else if (renewal_time_of(certificate) <= now()) {
      state.word = "ordering";
    }
    all.push_back(std::move(state));
  }
  return all;
}

}  // namespace baton::master::acme
