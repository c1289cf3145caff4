#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "config/config.hpp"
#include "core/pinned.hpp"
#include "server/ipc/credential.hpp"
#include "server/tls/client_certificate.hpp"

namespace baton::worker {

/// A worker's passwords and certificates. They change one by one, apart from the config. Each is
/// parsed when it is first used, so thousands of quiet sites cost little.
class Keyring : Pinned {
 public:
  void update(const ipc::Credentials& changed);
  /// Returns holds on the ones that `config` names. If it replaces an earlier config, those that
  /// nobody holds are dropped.
  std::vector<std::shared_ptr<const void>> hold_only(const config::Config& config);

  // These results last until the next update.
  const config::Users& users(const config::SecretFile& file);
  /// Null if there is none yet.
  const tls::Certificate* certificate(const config::Tls& files);
  /// Null if the file is gone or bad.
  std::shared_ptr<const tls::Authorities> authorities(const config::SecretFile& file);

  /// The version of each credential's files, by path.
  std::map<std::string, FileVersion> versions() const;

 private:
  struct Entry {
    std::shared_ptr<const ipc::Credential> value;
    std::optional<config::Users> users;
    std::shared_ptr<const tls::Certificate> certificate;
    std::shared_ptr<const tls::Authorities> authorities;
  };

  Entry& entry(const std::string& name);

  std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
  bool has_had_config_ = false;
};

}  // namespace baton::worker
