#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "core/user.hpp"

namespace baton::master::acme {

/// One run of lego, the ACME client, in a folder of its own. All its state is in that folder, and
/// lego holds a lock there while it runs. So a master can take up an order that began before a
/// crash or an upgrade.
class Order {
 public:
  struct Outcome {
    std::string chain_and_key;  // Empty if it failed.
    std::string error;
    bool was_interrupted = false;
  };

  explicit Order(std::string folder) : folder_(std::move(folder)) {}

  /// Runs lego as `user`, if there is one. Throws if it cannot start a process. Only that process
  /// reads the keys and the DNS settings, since a worker would inherit them from the master.
  void start(const config::Acme& settings, const std::optional<User>& user,
             const std::string& account_key_path, const std::vector<std::string>& hosts);
  bool exists() const;
  bool is_running() const;
  /// Whether the CA has been reached, and has accepted the account.
  bool has_account() const;
  /// Only once it has ended.
  Outcome outcome() const;
  /// Only an order that this object has started can be stopped.
  void stop() const;
  void remove() const;

 private:
  std::string home() const { return folder_ + "/lego"; }
  std::string find_in_home(std::string_view ending) const;
  void furnish_home(const config::Acme& settings, const std::optional<User>& user,
                    const std::string& account_key) const;
  void become_lego(const config::Acme& settings, const std::optional<User>& user,
                   const std::string& account_key_path,
                   const std::vector<std::string>& hosts) const;

  std::string folder_;
  pid_t pid_ = 0;
};

}  // namespace baton::master::acme
