#pragma once

#include <functional>
#include <map>
#include <random>

#include "core/event_loop.hpp"
#include "server/master/acme/order.hpp"
#include "server/master/acme/storage.hpp"
#include "server/master/credentials.hpp"

namespace baton::master::acme {

/// Gets and renews the certificates of sites with `certificate = "acme"`. It only puts files in the
/// storage: from there they go live like any other credential.
class Manager : Pinned {
 public:
  struct State {
    std::string name;
    std::string_view word;  // "valid", "ordering" or "failing".
    std::string sentence;
    Attempts attempts;
  };

  /// `credentials` must outlive this. `on_stored` gets the path of a new certificate.
  Manager(EventLoop& loop, Credentials& credentials,
          std::function<void(const std::string&)> on_stored);

  /// `storage` must be there if a site uses ACME, and `credentials` must have loaded `config`.
  void use(const config::Config& config, std::optional<Storage> storage, std::optional<User> user);
  /// Places no more orders. Those under way go on, and the next master takes up their results.
  void stop();
  std::vector<State> states() const;

 private:
  struct Certificate {
    config::Tls files;
    std::vector<std::string> hosts;
    Attempts attempts;
    std::optional<Order> order;
  };

  void tick();
  void inherit(const std::string& name, const Certificate& certificate);
  void watch(const std::string& name, Certificate& certificate);
  void conclude(const std::string& name, Certificate& certificate);
  void place_due_orders();
  void place(const std::string& name, Certificate& certificate);
  void record_failure(const std::string& name, Certificate& certificate, std::string error,
                      bool placed_order);
  void remember(const std::string& name, const Attempts& attempts) const;
  std::time_t next_try(std::uint64_t failures, bool placed_order);
  /// 0 if it has no certificate for all its hosts.
  std::time_t renewal_time_of(const Certificate& certificate) const;

  Credentials& credentials_;
  std::function<void(const std::string&)> on_stored_;
  Timer timer_;
  config::Acme settings_;
  std::optional<Storage> storage_;
  std::optional<User> user_;
  std::map<std::string, Certificate> certificates_;
  bool account_is_known_ = false;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace baton::master::acme
