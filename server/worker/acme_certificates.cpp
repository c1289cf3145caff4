#include "server/worker/acme_certificates.hpp"

#include <poll.h>

#include "config/acme.hpp"
#include "core/escape.hpp"
#include "server/http/site.hpp"
#include "server/tls/keys.hpp"

namespace baton::worker {
namespace {

// What OpenSSL holds for a parsed chain of two, and its key.
constexpr std::size_t parsed_certificate_size = 16 * 1024;
constexpr Duration reminder_interval = 1s;
// How long a handshake that may be the CA's is held. Let's Encrypt offers no ALPN, as every browser
// does, and gives a challenge ten seconds.
constexpr Duration patience_without_alpn = 2s;
constexpr Duration patience_with_alpn = 8s;

/// The site's host that `name` matches: itself, or else the longest wildcard. Null if none.
const config::Host* matching_host(const config::Site& site, std::string_view name) {
  const config::Host* best = nullptr;
  for (const config::Host& host : site.hosts) {
    if (host.name == name) return &host;
    const bool matches =
        host.name.starts_with('*') && name.ends_with(std::string_view(host.name).substr(1));
    if (matches && (best == nullptr || host.name.size() > best->name.size())) best = &host;
  }
  return best;
}

std::shared_ptr<const tls::Certificate> parse_pair(const std::string& chain_and_key) {
  const ipc::Credential::File file{.text = chain_and_key};
  return tls::Certificate::parse({"", {file, file}}).certificate;
}

}  // namespace

AcmeCertificates::AcmeCertificates(EventLoop& loop, Keyring& keyring, files::Store& files,
                                   int master)
    : loop_(loop),
      keyring_(keyring),
      files_(files),
      master_(master),
      reminder_(loop.timers(), [this] { ask_again(); }) {}

const tls::Certificate* AcmeCertificates::choose(const config::Site& site, tls::Hello& hello) {
  if (hello.wait.turn() == 0) hello.wait = Wait(*hello.waker, loop_.turn_number(), hello.client);
  const std::string name = lower_case(http::host_name(hello.name));
  if (!site.hosts.empty()) {
    if (const tls::Certificate* known = of_hosts(site, name)) return known;
    const config::Host* host = matching_host(site, name);
    return host != nullptr ? wait_or_refuse(host->name, hello) : nullptr;
  }
  if (name.empty()) return refuse(hello, "the client sent no name");
  if (!config::is_tenant_name(name)) {
    return refuse(hello,
                  "a tenant's name must be a domain name of up to 245 characters, without _");
  }
  const Kind folder = find_folder(site, name, hello.wait);
  if (folder == Kind::not_yet) return nullptr;
  if (folder != Kind::folder) {
    const bool is_absent = folder == Kind::missing || folder == Kind::file;
    return refuse(hello, is_absent ? "the name has no folder" : "the name's folder cannot be read");
  }
  const auto* cached = tenants_.find(name);
  const bool is_good = cached != nullptr && (*cached)->not_after() > std::time(nullptr);
  return is_good ? cached->get() : wait_or_refuse(name, hello);
}

const tls::Certificate* AcmeCertificates::wait_or_refuse(const std::string& host,
                                                         tls::Hello& hello) {
  const tls::Certificate* found = wait_for(host, hello);
  if (found != nullptr || hello.wait.waiting()) return found;
  return refuse(hello, "the name has no certificate yet");
}

/// The text lasts until the end of the turn, by when the connection has logged it.
const tls::Certificate* AcmeCertificates::refuse(tls::Hello& hello, std::string_view reason) {
  if (std::exchange(turn_of_refusals_, loop_.turn_number()) != loop_.turn_number())
    refusals_.clear();
  std::string& text = refusals_.emplace_back(reason);
  if (!hello.name.empty()) text += ": " + printable(hello.name, SIZE_MAX);
  hello.refusal = text;
  return nullptr;
}

/// A name without a certificate of its own may be covered by the site's wildcard. A client that
/// names no host of the site may have come by address, and else gets the first there is.
const tls::Certificate* AcmeCertificates::of_hosts(const config::Site& site,
                                                   std::string_view host) {
  const auto certificate_of = [&](const config::Host& each) {
    return keyring_.certificate(
        site.acme_pairs[static_cast<std::size_t>(&each - site.hosts.data())]);
  };
  const config::Host* own = matching_host(site, host);
  if (const tls::Certificate* found = own != nullptr ? certificate_of(*own) : nullptr) return found;
  for (const config::Host& each : site.hosts) {
    const bool is_meant = own != nullptr
                              ? each.name.starts_with('*')
                              : host.empty() && IpAddress::parse(config::bare(each.name));
    const tls::Certificate* found = is_meant ? certificate_of(each) : nullptr;
    if (found != nullptr && (own == nullptr || found->covers(host))) return found;
  }
  if (own != nullptr) return nullptr;
  for (const config::Host& each : site.hosts) {
    if (const tls::Certificate* found = certificate_of(each)) return found;
  }
  return nullptr;
}

bool AcmeCertificates::is_tenant(const config::Site& site, std::string_view host, Wait& wait) {
  return config::is_tenant_name(host) && find_folder(site, host, wait) == Kind::folder;
}

http::Found::Kind AcmeCertificates::find_folder(const config::Site& site, std::string_view host,
                                                Wait& wait) {
  return files_.probe({config::with_host(site.tenant_root(), host)}, wait);
}

/// If a balancer redirects port 80 to HTTPS, the CA itself needs a handshake, and takes any
/// certificate in it. So one that begins during an order is not held for good, unless the challenge
/// has come over plain HTTP.
const tls::Certificate* AcmeCertificates::wait_for(const std::string& host, tls::Hello& hello) {
  const Key<Place> key{host};
  std::shared_ptr<const Place> place = hello.wait.result(key);
  if (place && place->pending->stage >= Stage::settled) return place->pending->result.get();
  if (is_stopping_) return nullptr;
  std::shared_ptr<Pending>& pending = pending_[host];
  if (!pending) {
    pending = std::make_shared<Pending>();
    tell_master(ipc::Message::Kind::wants_certificate, host);
    if (!reminder_.running()) reminder_.start(reminder_interval);
  }
  if (!place || place->pending != pending) {
    hello.wait.keep(key,
                    place = std::make_shared<Place>(Place{pending, pending->stage.has_value()}));
  }
  pending->waiters.add(hello.wait);
  const bool may_be_ca = place->came_during_order && pending->stage == Stage::ordering;
  const Duration patience = hello.offers_alpn ? patience_with_alpn : patience_without_alpn;
  return may_be_ca && !hello.wait.wait_at_most(patience, loop_.timers()) ? stand_in() : nullptr;
}

const tls::Certificate* AcmeCertificates::stand_in() {
  if (!stand_in_) {
    const std::string key = tls::make_key();
    stand_in_ = parse_pair(tls::make_self_signed({"no-certificate-yet.invalid"}, key) + key);
  }
  return stand_in_.get();
}

void AcmeCertificates::update(const ipc::CertificateNews& news) {
  if (news.stage < Stage::settled) {
    std::shared_ptr<Pending>& pending = pending_[news.host];
    if (!pending) pending = std::make_shared<Pending>();
    pending->stage = news.stage;
    return;
  }
  const auto ended = pending_.extract(news.host);
  const bool is_awaited = !ended.empty() && !ended.mapped()->waiters.waiters().empty();
  std::shared_ptr<const tls::Certificate> certificate;
  if (!news.chain_and_key.empty() && (is_awaited || tenants_.peek(news.host) != nullptr)) {
    certificate = parse_pair(news.chain_and_key);
  }
  if (certificate) tenants_.put(news.host, certificate, parsed_certificate_size);
  if (news.stage == Stage::gone) tenants_.erase(news.host);
  if (ended.empty()) return;
  ended.mapped()->stage = news.stage;
  ended.mapped()->result = std::move(certificate);
  ended.mapped()->waiters.wake_all();
}

void AcmeCertificates::note_challenge(std::string_view host) {
  const auto found = pending_.find(host);
  if (found == pending_.end() || found->second->stage != Stage::ordering) return;
  found->second->stage = Stage::validating;
  tell_master(ipc::Message::Kind::challenged, host);
}

void AcmeCertificates::stop_waiting() {
  is_stopping_ = true;
  while (!pending_.empty()) update({pending_.begin()->first, Stage::settled});
}

/// A Unix socket counts as writable only while it is under a quarter full. So however many clients
/// knock, there is room for the messages that a reload depends on.
void AcmeCertificates::tell_master(ipc::Message::Kind kind, std::string_view host) const {
  pollfd writable{.fd = master_, .events = POLLOUT};
  if (::poll(&writable, 1, 0) == 1) ipc::send_short(master_, {kind, std::string(host)});
}

/// A request may have found no room, or have been lost with a master that was upgraded.
void AcmeCertificates::ask_again() {
  std::erase_if(pending_, [](const auto& entry) {
    return !entry.second->stage && entry.second->waiters.waiters().empty();
  });
  for (const auto& [host, pending] : pending_) {
    if (!pending->stage) tell_master(ipc::Message::Kind::wants_certificate, host);
  }
  if (!pending_.empty()) reminder_.start(reminder_interval);
}

}  // namespace baton::worker
