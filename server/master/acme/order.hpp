#pragma once

#include <sys/types.h>

#include <ctime>
#include <string>

#include "server/master/acme/client.hpp"

namespace baton::master::acme {

/// The master's end of the process that orders one certificate. All its state is in a folder of its
/// own, where it holds a lock while it runs. So a master can take up an order that began before a
/// crash or an upgrade.
class Order {
 public:
  struct Outcome {
    std::string chain_and_key;  // Empty if it failed.
    std::string error;
    bool placed_order = false;    // If not, the try counts against none of the CA's limits.
    std::time_t retry_after = 0;  // If the CA has named a time.
  };

  explicit Order(std::string folder) : folder_(std::move(folder)) {}

  /// Throws if it cannot start a process. Only that process reads the keys and the DNS settings.
  void start(Job job);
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
  std::string log_path() const { return folder_ + "/log"; }
  std::string find_in_home(std::string_view ending) const;

  std::string folder_;
  pid_t pid_ = 0;
};

}  // namespace baton::master::acme
