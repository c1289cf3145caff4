#pragma once

#include <ctime>
#include <set>
#include <string>
#include <string_view>

#include "config/config.hpp"

namespace baton::master::acme {

/// What is remembered of the orders for one certificate, so that a restart does not hurry them.
struct Attempts {
  std::uint64_t failures = 0;  // In a row.
  std::time_t next = 0;
  std::string error;
  bool by_dns = false;  // Which challenge to try next, if there is a choice.
};

/// One CA's folder in `storage`. docs/https.md has the layout, which later releases must still
/// open. Every file is replaced in one step, so a crash or a full disk leaves the old one whole.
class Storage {
 public:
  /// Makes the folders if they are missing. Throws if it cannot.
  explicit Storage(const config::Acme& settings);

  std::string account_key_path() const { return folder_ + "/account.key"; }
  /// Of the account key, which is made if it is missing. Throws if the key cannot be used.
  std::string thumbprint() const;

  bool has_certificate(const std::string& host) const;
  /// If so, the CA has accepted an account from this folder.
  bool has_any_certificate() const;

  // The calls that write throw if they fail. Those that read give nothing then.
  std::string read_certificate(const std::string& host) const;
  void write_certificate(const std::string& host, std::string_view chain_and_key) const;
  void share_certificate(const std::string& from, const std::string& to) const;
  Attempts read_attempts(const std::string& host) const;
  void write_attempts(const std::string& host, const Attempts& attempts) const;
  /// Where an order is under way. It exists only for that long.
  std::string order_folder(const std::string& host) const { return path_of("orders", host); }

  // In these, a wildcard or an IPv6 address is spelt as in a file's name.
  std::set<std::string> ordered_hosts() const { return names_in("orders"); }
  /// Those with a certificate, or with attempts.
  std::set<std::string> stored_hosts() const;

  /// Throws unless a certificate would fit on the disk.
  void check_room() const;

 private:
  std::string path_of(std::string_view part, const std::string& host) const;
  std::set<std::string> names_in(const std::string& part) const;

  std::string folder_;
};

}  // namespace baton::master::acme
