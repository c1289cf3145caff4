#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "core/cache.hpp"
#include "core/event_loop.hpp"
#include "server/files/store.hpp"
#include "server/ipc/certificate_news.hpp"
#include "server/ipc/messages.hpp"
#include "server/tls/context.hpp"
#include "server/worker/keyring.hpp"

namespace baton::worker {

/// Finds the certificate for a handshake with a site that has `certificate = "acme"`. Those of its
/// `hosts` are in the keyring, and those of tenants are fetched from the master and cached. If
/// there is none yet, the handshake waits for the order.
class AcmeCertificates : Pinned {
 public:
  /// All of these must outlive this. `master` is the channel to it.
  AcmeCertificates(EventLoop& loop, Keyring& keyring, files::Store& files, int master);

  /// As tls::Context::Credentials::certificate.
  const tls::Certificate* choose(const config::Site& site, tls::Hello& hello);
  /// The one that `site` has for `host` among those of its `hosts`, or null.
  const tls::Certificate* of_hosts(const config::Site& site, std::string_view host);
  /// Whether `host` has a folder in `site`. If that is not known yet, `wait` is parked.
  bool is_tenant(const config::Site& site, std::string_view host, Wait& wait);

  void update(const ipc::CertificateNews& news);
  /// A challenge for `host` has come over plain HTTP.
  void note_challenge(std::string_view host);
  /// Fails the handshakes that wait, and all that would have to.
  void stop_waiting();
  void set_capacity(std::size_t bytes) { tenants_.set_capacity(bytes); }

 private:
  using Kind = http::Found::Kind;
  using Stage = ipc::CertificateNews::Stage;

  /// A name whose certificate is being waited for, or ordered.
  struct Pending {
    WaitList waiters;
    std::optional<Stage> stage;  // None until the master has said.
    std::shared_ptr<const tls::Certificate> result;
  };

  /// What a handshake remembers while it waits.
  struct Place {
    std::shared_ptr<const Pending> pending;
    bool came_during_order = false;
  };

  Kind find_folder(const config::Site& site, std::string_view host, Wait& wait);
  const tls::Certificate* refuse(tls::Hello& hello, std::string_view reason);
  const tls::Certificate* wait_or_refuse(const std::string& host, tls::Hello& hello);
  const tls::Certificate* wait_for(const std::string& host, tls::Hello& hello);
  const tls::Certificate* stand_in();
  void tell_master(ipc::Message::Kind kind, std::string_view host) const;
  void ask_again();

  EventLoop& loop_;
  Keyring& keyring_;
  files::Store& files_;
  int master_;
  Cache<std::shared_ptr<const tls::Certificate>> tenants_{0};
  std::map<std::string, std::shared_ptr<Pending>, std::less<>> pending_;
  Timer reminder_;
  std::shared_ptr<const tls::Certificate> stand_in_;
  std::list<std::string> refusals_;
  std::uint64_t turn_of_refusals_ = 0;
  bool is_stopping_ = false;
};

}  // namespace baton::worker
