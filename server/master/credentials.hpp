#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "server/ipc/credential.hpp"
#include "server/master/disk_guard.hpp"
#include "server/tls/context.hpp"

namespace baton::master {

/// The password files and certificates in use. Each has a life of its own, apart from the config
/// and from the others: a certificate that turns bad keeps its last good value, and a password file
/// that cannot be read admits nobody.
class Credentials : Pinned {
 public:
  /// What has happened since the last call to take_news().
  struct News {
    ipc::Credentials changed;  // For the workers.
    std::vector<std::string> applied;
    std::vector<std::string> faults;
    std::vector<std::string> warnings;
  };

  /// What a certificate says. It is kept, since parsing one takes a millisecond.
  struct Validity {
    std::time_t not_before = 0;
    std::time_t not_after = 0;                 // 0 if there is no certificate yet.
    std::set<std::string, std::less<>> hosts;  // Those that it is known to cover.
  };

  /// `disk` must outlive this.
  explicit Credentials(DiskGuard& disk) : disk_(disk) {}

  /// Reads the credentials that `config` names. A fault in a new one goes to `diagnostics`.
  void load(const config::Config& config, config::Diagnostics& diagnostics);
  /// Reads anew the credentials that have a file among `paths`. Returns the paths that could not be
  /// read.
  std::vector<std::string> refresh(const std::set<std::string>& paths);
  void keep_only(const config::Config& config);
  News take_news() { return std::exchange(news_, {}); }

  /// What will make browsers refuse the sites of `config`, but is no reason not to serve them.
  /// With `only`, just for those credentials.
  std::vector<std::string> check_certificates(const config::Config& config,
                                              const ipc::Credentials* only = nullptr);
  /// A message for each credential whose files have turned bad.
  std::vector<std::string> faults() const;
  const Validity& validity_of(const config::Tls& tls) const;
  /// Empty if this is a certificate and its key that could be served.
  std::string why_unusable(const std::string& chain_and_key);
  ipc::Credentials all() const;
  std::map<std::string, FileVersion> versions() const;

  /// Reading adds the credentials that are new, and needs neither the disk nor OpenSSL.
  void describe(Record& record);

 private:
  struct Entry {
    std::shared_ptr<const ipc::Credential> value;
    std::string fault;
    bool was_unreadable = false;
    Validity validity;
  };

  /// A credential's files as they are now.
  struct Reading {
    ipc::Credential found;
    bool is_needed = false;           // Even if the files' versions are those in `found`.
    std::vector<std::string> errors;  // For each file, or none at all if nothing has changed.

    void read_files();
  };
  using Fault = tls::Certificate::Fault;

  /// By name. A credential is left out if its disk does not answer.
  std::map<std::string, Reading> read(const std::vector<ipc::Credential>& wanted,
                                      Duration patience);
  std::vector<Fault> accept(const Reading& reading, Entry& entry);
  std::vector<Fault> accept_certificate(const ipc::Credential& found, Entry& entry);
  void add(const Reading& reading, const std::vector<const config::SecretFile*>& files,
           config::Diagnostics& diagnostics);
  void update(const Reading& reading, Entry& entry);

  DiskGuard& disk_;
  const tls::TicketKeys no_keys_{};
  tls::Context context_{no_keys_, {}};  // To try certificates on.
  std::map<std::string, Entry> entries_;
  News news_;
};

}  // namespace baton::master
