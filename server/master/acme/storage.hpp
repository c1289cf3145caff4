#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "config/config.hpp"

namespace baton::master::acme {

/// What is remembered of the orders for one certificate, so that a restart does not hurry them.
struct Attempts {
  std::string hosts;           // Those that were asked for, with spaces between them.
  std::uint64_t failures = 0;  // In a row.
  std::time_t next = 0;
  std::string error;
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

  // A certificate goes by its file's name without ".pem". The calls that write throw if they fail.
  std::string read_certificate(const std::string& name) const;
  void write_certificate(const std::string& name, std::string_view chain_and_key) const;
  Attempts read_attempts(const std::string& name) const;
  void write_attempts(const std::string& name, const Attempts& attempts) const;
  /// Where an order is under way. It exists only for that long.
  std::string order_folder(const std::string& name) const { return folder_ + "/orders/" + name; }
  /// Throws unless a certificate would fit on the disk.
  void check_room() const;

 private:
  std::string folder_;
};

}  // namespace baton::master::acme
