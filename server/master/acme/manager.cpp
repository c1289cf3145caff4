#include "server/master/acme/manager.hpp"

#include <algorithm>
#include <limits>

#include "config/acme.hpp"
#include "core/log.hpp"
#include "server/http/date.hpp"

namespace baton::master::acme {
namespace {

using Stage = ipc::CertificateNews::Stage;

// Each takes up to 30 MiB. Enough that a few names that hang leave room for the others.
constexpr std::size_t max_orders_at_once = 8;
// So that a CA that stalls on one connection holds up no other name for long.
constexpr std::time_t max_seconds_alone = 10;
constexpr Duration order_poll_interval = 50ms;
// Certificates go by the wall clock, which can jump, so no timer is set further ahead.
constexpr std::time_t max_sleep_seconds = 60;
constexpr std::time_t never = std::numeric_limits<std::time_t>::max();
// Let's Encrypt's longest limit is for a week.
constexpr std::time_t max_retry_after_seconds = 8L * 24 * 60 * 60;
// The allowance is stored like the attempts of a name that no host can have.
constexpr const char* allowance_name = "_account";

std::time_t now() {
  return std::time(nullptr);
}

/// A name and its wildcard have their DNS challenges in one record, so they take turns.
std::string sharer_of_dns_record(const std::string& host) {
  return host.starts_with('*') ? host.substr(2) : "*." + host;
}

}  // namespace

Manager::Manager(EventLoop& loop, DiskGuard& disk, Credentials& credentials, Listener listener)
    : disk_(disk),
      credentials_(credentials),
      listener_(std::move(listener)),
      schedule_timer_(loop.timers(), [this] { schedule(); }),
      order_timer_(loop.timers(), [this] { watch_orders(); }),
      survey_timer_(loop.timers(), [this] { survey_tenants(); }) {}

void Manager::use(const config::Config& config, std::optional<Storage> storage,
                  std::optional<User> user) {
  const bool is_same_ca = storage && config.acme.value().folder == settings_.folder;
  std::map<std::string, Name> before = std::exchange(names_, {});
  std::map<std::string, Running> was_running = std::exchange(running_, {});
  stop();
  account_is_known_ = account_is_known_ && is_same_ca;
  settings_ = config.acme.value_or(config::Acme());
  storage_ = std::move(storage);
  user_ = std::move(user);
  for (const config::Site& site : config.sites) {
    if (site.has_tenant_certificates()) tenant_roots_.push_back(site.tenant_root());
    for (std::size_t i = 0; i < site.acme_pairs.size(); ++i) {
      const std::string& host = site.hosts[i].name;
      names_[host] = {site.acme_pairs[i], storage_.value().read_attempts(host)};
    }
  }
  for (auto& [host, name] : before) {
    const bool stays_tenant = !name.files && is_same_ca && !tenant_roots_.empty();
    if (stays_tenant) {
      names_.try_emplace(host, std::move(name));
    } else if (!name.files ||
               (was_running.contains(host) && !(is_same_ca && names_.contains(host)))) {
      listener_.tell_workers({host, Stage::gone});
    }
  }
  for (auto& [host, running] : was_running) {
    if (is_same_ca && find_or_admit(host) != nullptr) {
      running_.emplace(host, running);
    } else {
      running.order.stop();
      running.order.remove();
    }
  }
  if (storage_) take_up_storage();
}

/// Goes on where the last master left off.
void Manager::take_up_storage() {
  const Storage& storage = storage_.value();
  account_is_known_ = account_is_known_ || storage.has_any_certificate();
  drop_deleted_certificates();
  allowance_.whole_at = storage.read_attempts(allowance_name).next;
  for (const std::string& host : storage.ordered_hosts()) find_or_admit(host);
  for (auto& [host, name] : names_) {
    const Order found(storage.order_folder(host));
    if (running_.contains(host) || !found.exists()) continue;
    running_.emplace(host, Running{found});
    listener_.tell_workers(news_of(host, name));
  }
  if (!tenant_roots_.empty()) survey_timer_.start(0s);
  order_timer_.start(0s);
  schedule_timer_.start(0s);
}

void Manager::stop() {
  names_.clear();
  running_.clear();
  tenant_roots_.clear();
  unsurveyed_.reset();
  for (Timer* timer : {&schedule_timer_, &order_timer_, &survey_timer_}) timer->cancel();
}

Lifetime Manager::lifetime_of(const Name& name) const {
  if (!name.files) return name.stored;
  const Credentials::Validity& validity = credentials_.validity_of(*name.files);
  return {validity.not_before, validity.not_after};
}

/// A tenant without a certificate is ordered only for a visitor, since its name may never lead
/// here. So strangers can start those orders, and they keep to the allowance at any CA.
std::time_t Manager::due_time(const Name& name) const {
  const Lifetime lifetime = lifetime_of(name);
  const std::time_t due = std::max(renewal_time(lifetime), name.attempts.next);
  if (lifetime.not_after > now()) return due;
  if (!name.files && !name.awaited_since) return never;
  const bool is_limited = !name.files || settings_.directory == config::lets_encrypt;
  return is_limited ? std::max(due, allowance_.next_free()) : due;
}

/// While a certificate is valid, no handshake waits for its renewal or fails with it.
ipc::CertificateNews Manager::news_of(const std::string& host, Name& name) {
  std::string stored = read_for_workers(host, name);
  if (lifetime_of(name).not_after > now()) return {host, Stage::settled, std::move(stored)};
  return {host, running_.contains(host) ? running_.at(host).stage : Stage::settled};
}

std::optional<ipc::CertificateNews> Manager::ask(const std::string& host) {
  Name* name = find_or_admit(host);
  if (name == nullptr) return {{host, Stage::settled}};
  const ipc::CertificateNews news = news_of(host, *name);
  if (running_.contains(host) || lifetime_of(*name).not_after > now() ||
      name->attempts.next > now()) {
    return news;
  }
  if (!name->awaited_since) schedule_timer_.start(0s);
  name->awaited_since = std::min(name->awaited_since.value_or(TimePoint::max()), steady_now());
  if (due_time(*name) > now()) return news;
  return std::nullopt;
}

void Manager::note_challenge(const std::string& host) {
  const auto found = running_.find(host);
  if (found == running_.end() || found->second.stage == Stage::validating) return;
  found->second.stage = Stage::validating;
  listener_.tell_workers(news_of(host, names_.at(host)));
}

std::size_t Manager::retry_failed() {
  drop_deleted_certificates();
  std::size_t count = 0;
  for (auto& [host, name] : names_) {
    if (name.attempts.error.empty()) continue;
    name.attempts.next = 0;
    name.awaited_since = TimePoint::max();  // It needs no visitor, but goes behind those with one.
    ++count;
  }
  if (count > 0) schedule_timer_.start(0s);
  return count;
}

/// Those that a handshake waits for go first, in turn, and then those that have failed least. Until
/// the CA has accepted the account, an order gets a head start, so that the account is made once.
void Manager::schedule() {
  std::time_t wake = now() + max_sleep_seconds;
  std::multimap<std::pair<TimePoint, std::uint64_t>, std::string> due;
  for (const auto& [host, name] : names_) {
    const std::time_t time = running_.contains(host) ? never : due_time(name);
    if (time <= now()) {
      due.emplace(std::pair(name.awaited_since.value_or(TimePoint::max()), name.attempts.failures),
                  host);
    } else {
      wake = std::min(wake, time);
    }
  }
  schedule_timer_.start(std::chrono::seconds(std::max<std::time_t>(wake - now(), 1)));
  for (const auto& [rank, host] : due) {
    if (running_.size() >= max_orders_at_once) return;
    if (!account_is_known_ && !running_.empty() && now() < alone_until_) {
      return schedule_timer_.start(1s);
    }
    // The orders before it may have used up the allowance.
    if (running_.contains(sharer_of_dns_record(host)) || due_time(names_.at(host)) > now())
      continue;
    forget_those_gone({host});
    if (names_.contains(host)) place(host);
  }
}

bool Manager::has_choice_of_challenge(const std::string& host) const {
  return !settings_.dns.empty() && !host.starts_with('*');
}

void Manager::place(const std::string& host) {
  const Storage& storage = storage_.value();
  Name& name = names_.at(host);
  const bool by_dns = has_choice_of_challenge(host) ? name.attempts.by_dns : host.starts_with('*');
  Order order(storage.order_folder(host));
  allowance_.take(now());
  try {
    storage.check_room();
    // The waits are stored first, so that not even a crash in every order exceeds the CA's limits.
    Attempts if_cut_off = name.attempts;
    if_cut_off.next = next_try(name, true);
    storage.write_attempts(host, if_cut_off);
    storage.write_attempts(allowance_name, {.next = allowance_.whole_at});
    order.start({settings_, user_, storage.account_key_path(), host, by_dns});
  } catch (const std::runtime_error& error) {
    order.remove();
    record_failure(host, name, {.error = error.what()});
    return listener_.tell_workers(news_of(host, name));
  }
  log::info("ordering a certificate for {}{}", host, by_dns ? ", by DNS" : "");
  if (running_.empty()) alone_until_ = now() + max_seconds_alone;
  running_.emplace(host, Running{order, by_dns ? Stage::validating : Stage::ordering});
  listener_.tell_workers(news_of(host, name));
  if (!order_timer_.running()) order_timer_.start(order_poll_interval);
}

void Manager::watch_orders() {
  const bool knew_account = account_is_known_;
  std::vector<std::string> ended;
  for (const auto& [host, running] : running_) {
    const bool has_ended = !running.order.is_running();
    account_is_known_ = account_is_known_ || running.order.has_account();
    if (has_ended && conclude(host, running.order)) ended.push_back(host);
  }
  for (const std::string& host : ended) {
    running_.erase(host);
    Name& name = names_.at(host);
    if (!name.is_second_challenge) listener_.tell_workers(news_of(host, name));
  }
  if (!ended.empty() || account_is_known_ != knew_account) schedule_timer_.start(0s);
  if (!running_.empty()) order_timer_.start(order_poll_interval);
}

/// Returns false if the order has to stay, with its certificate, until that can be stored.
bool Manager::conclude(const std::string& host, const Order& order) {
  Name& name = names_.at(host);
  Order::Outcome outcome = order.outcome();
  if (outcome.error.empty()) outcome.error = credentials_.why_unusable(outcome.chain_and_key);
  if (outcome.error.empty()) {
    try {
      storage_.value().write_certificate(host, outcome.chain_and_key);
    } catch (const std::runtime_error& cause) {
      if (std::exchange(name.attempts.error, cause.what()) != cause.what()) {
        log::error("the new certificate for {} has to wait: {}", host, cause.what());
      }
      return false;
    }
    if (name.files) listener_.on_stored(name.files->certificate.path);
    read_for_workers(host, name);  // For a tenant's new dates.
    // Ordering again at once would only get the same, and use up the CA's limits.
    if (renewal_time(lifetime_of(name)) <= now()) {
      outcome.error = "the new certificate is already due; check this machine's clock";
    }
  }
  order.remove();
  if (outcome.error.empty()) {
    name.awaited_since.reset();
    name.is_second_challenge = false;
    remember(host, name.attempts = {.by_dns = name.attempts.by_dns});
    log::info("got a certificate for {}, to be renewed on {}", host,
              http::format_date(renewal_time(lifetime_of(name))));
  } else {
    record_failure(host, name, outcome);
  }
  return true;
}

/// If both kinds of challenge are open to a name, a failure of one is followed at once by the
/// other. The one that has worked is tried first from then on.
void Manager::record_failure(const std::string& host, Name& name, const Order::Outcome& outcome) {
  Attempts& attempts = name.attempts;
  if (!outcome.placed_order) allowance_.give_back();
  const bool is_told_to_wait = outcome.retry_after > now();
  const bool turns = outcome.placed_order && !is_told_to_wait && has_choice_of_challenge(host);
  attempts.next = is_told_to_wait
                      ? std::min(outcome.retry_after, now() + max_retry_after_seconds) + 1
                      : next_try(name, outcome.placed_order);
  attempts.error =
      name.is_second_challenge ? attempts.error + "; then " + outcome.error : outcome.error;
  ++attempts.failures;
  attempts.by_dns = attempts.by_dns != turns;
  name.is_second_challenge = turns && !name.is_second_challenge;
  if (name.is_second_challenge) attempts.next = now();
  if (!name.is_second_challenge) name.awaited_since.reset();
  remember(host, attempts);
  log::error("no certificate for {}: {}; the next try is {}", host, outcome.error,
             describe_next_try(name));
  schedule_timer_.start(1s);
}

void Manager::remember(const std::string& host, const Attempts& attempts) const try {
  storage_.value().write_attempts(host, attempts);
} catch (const std::runtime_error& error) {
  log::warn("{}", error.what());  // The wait that was stored before the order still holds.
}

/// For the case that the try under way fails.
std::time_t Manager::next_try(const Name& name, bool placed_order) {
  const double jitter = std::uniform_real_distribution()(random_);
  return now() + std::min(backoff(name.attempts.failures + 1, placed_order, jitter),
                          longest_wait(lifetime_of(name), now()))
                     .count();
}

std::string Manager::describe_next_try(const Name& name) const {
  const std::time_t due = due_time(name);
  if (due != never) return "on " + http::format_date(std::max(due, now()));
  if (name.attempts.next <= now()) return "with the next visitor";
  return "with the first visitor after " + http::format_date(name.attempts.next);
}

Manager::State Manager::state_of(const std::string& host, const Name& name) const {
  const Lifetime lifetime = lifetime_of(name);
  const Attempts& attempts = name.attempts;
  State state{
      host, "valid",
      lifetime.not_after == 0 ? "none yet" : "expires on " + http::format_date(lifetime.not_after),
      attempts};
  if (!attempts.error.empty()) {
    state.word = "failing";
    state.sentence += fmt::format("; next try {}; {}", describe_next_try(name), attempts.error);
  } else if (renewal_time(lifetime) <= now()) {
    state.word = "ordering";
    if (const std::time_t due = due_time(name); due > now() && !running_.contains(host)) {
      state.sentence += due == never ? "; it waits for a visitor"
                                     : "; the CA's limits allow it on " + http::format_date(due);
    }
  }
  return state;
}

std::vector<Manager::State> Manager::states() const {
  std::vector<State> all;
  std::size_t certified_tenants = 0;
  std::time_t earliest = never;
  for (const auto& [host, name] : names_) {
    if (name.files || !name.attempts.error.empty() || renewal_time(name.stored) <= now()) {
      all.push_back(state_of(host, name));
    }
    if (name.stored.not_after <= now()) continue;
    ++certified_tenants;
    earliest = std::min(earliest, name.stored.not_after);
  }
  if (certified_tenants == 0) return all;
  all.push_back({.name = "{host}",
                 .word = "valid",
                 .sentence = fmt::format("{} in all; the first expires on {}", certified_tenants,
                                         http::format_date(earliest)),
                 .tenants_expiry = earliest});
  return all;
}

void share_certificates(const config::Config& config, const Storage& storage,
                        Credentials& credentials) {
  std::set<std::string> changed;
  for (const config::Site& site : config.sites) {
    for (std::size_t giver = 0; giver < site.acme_pairs.size(); ++giver) {
      const Credentials::Validity& offered = credentials.validity_of(site.acme_pairs[giver]);
      for (std::size_t i = 0; offered.hosts.size() > 1 && i < site.hosts.size(); ++i) {
        if (!offered.hosts.contains(site.hosts[i].name) ||
            credentials.validity_of(site.acme_pairs[i]).not_after >= offered.not_after) {
          continue;
        }
        storage.share_certificate(site.hosts[giver].name, site.hosts[i].name);
        changed.insert(site.acme_pairs[i].certificate.path);
      }
    }
  }
  if (!changed.empty()) credentials.refresh(changed);
}

}  // namespace baton::master::acme
