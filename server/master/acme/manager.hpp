#pragma once

#include <functional>
#include <map>
#include <random>

#include "core/event_loop.hpp"
#include "server/ipc/certificate_news.hpp"
#include "server/master/acme/order.hpp"
#include "server/master/acme/schedule.hpp"
#include "server/master/acme/storage.hpp"
#include "server/master/credentials.hpp"

namespace baton::master::acme {

/// Gets and renews a certificate for each name of the sites with `certificate = "acme"`. That of a
/// name in `hosts` goes live from the storage like any other credential. That of a tenant is first
/// ordered when a worker asks for it, and stays on disk between such requests.
class Manager : Pinned {
 public:
  struct State {
    std::string name;
    std::string_view word;  // "valid", "ordering" or "failing".
    std::string sentence;
    Attempts attempts;
    std::time_t tenants_expiry = 0;  // In the one State that sums up the tenants: the earliest.
  };

  struct Listener {
    std::function<void(const std::string& path)> on_stored;  // Not for a tenant.
    std::function<void(const ipc::CertificateNews&)> tell_workers;
  };

  /// `disk` and `credentials` must outlive this.
  Manager(EventLoop& loop, DiskGuard& disk, Credentials& credentials, Listener listener);

  /// `storage` must be there if a site uses ACME, and `credentials` must have loaded `config`.
  void use(const config::Config& config, std::optional<Storage> storage, std::optional<User> user);
  /// Places no more orders. Those under way go on, and the next master takes up their results.
  void stop();
  /// For a worker with a handshake that waits for `host`. There is no answer while the order has to
  /// wait its turn.
  std::optional<ipc::CertificateNews> ask(const std::string& host);
  /// A worker has had a challenge for `host` over plain HTTP.
  void note_challenge(const std::string& host);
  /// Cuts short the wait after every failure, and returns how many there were. Like use(), it
  /// also takes notice of tenants' certificates that have been deleted.
  std::size_t retry_failed();
  /// Of the tenants, only those that are not valid have one of their own.
  std::vector<State> states() const;

 private:
  struct Name {
    std::optional<config::Tls> files;  // None for a tenant.
    Attempts attempts;
    // By a handshake. Until then, a tenant gets no first order.
    std::optional<TimePoint> awaited_since;
    bool is_second_challenge = false;  // The other kind has just failed.
    // For a tenant.
    Lifetime stored;
    std::size_t checked_hash = 0;  // Of the text that was last tried as a certificate.
    bool workers_may_hold_it = false;
  };

  struct Running {
    Order order;
    ipc::CertificateNews::Stage stage = ipc::CertificateNews::Stage::ordering;
  };

  void take_up_storage();
  void schedule();
  void watch_orders();
  bool conclude(const std::string& host, const Order& order);
  void place(const std::string& host);
  void record_failure(const std::string& host, Name& name, const Order::Outcome& outcome);
  void remember(const std::string& host, const Attempts& attempts) const;
  std::time_t next_try(const Name& name, bool placed_order);
  Lifetime lifetime_of(const Name& name) const;
  /// When its next order may start.
  std::time_t due_time(const Name& name) const;
  bool has_choice_of_challenge(const std::string& host) const;
  ipc::CertificateNews news_of(const std::string& host, Name& name);
  std::string describe_next_try(const Name& name) const;
  State state_of(const std::string& host, const Name& name) const;

  // These are in tenants.cpp.
  std::set<std::string> with_folders(const std::set<std::string>& hosts);
  Name& admit(const std::string& host);
  Name* find_or_admit(const std::string& host);
  std::string read_for_workers(const std::string& host, Name& name);
  Lifetime share_stored(const std::string& host) const;
  void drop_deleted_certificates();
  void survey_tenants();
  void forget_those_gone(std::set<std::string> hosts);

  DiskGuard& disk_;
  Credentials& credentials_;
  Listener listener_;
  Timer schedule_timer_;
  Timer order_timer_;
  Timer survey_timer_;
  config::Acme settings_;
  std::optional<Storage> storage_;
  std::optional<User> user_;
  std::vector<std::string> tenant_roots_;  // Each has {host} in it.
  std::map<std::string, Name> names_;
  std::map<std::string, Running> running_;
  std::optional<std::set<std::string>> unsurveyed_;  // None until the storage has been listed.
  std::string last_in_rotation_;
  Allowance allowance_;
  bool account_is_known_ = false;
  std::time_t alone_until_ = 0;  // The end of the running order's head start.
  std::minstd_rand random_{std::random_device()()};
};

/// Release 0.2.0 ordered one certificate for all of a site's hosts, and stored it under the first.
/// This gives each host the longest-lasting certificate in its site that lists it.
void share_certificates(const config::Config& config, const Storage& storage,
                        Credentials& credentials);

}  // namespace baton::master::acme
