#include "server/worker/service.hpp"

#include <algorithm>

#include "core/resources.hpp"
#include "server/access/client_address.hpp"

namespace baton::worker {
namespace {

/// For a status that a protocol has chosen, before any site was asked.
std::string_view reason_for_refusal(int status) {
  switch (status) {
    case 408:
      return "header_timeout";
    case 414:
    case 431:
      return "over header_size";
    case 503:
      return "send_timeout while waiting for a thread";
    case 505:
      return "unknown HTTP version";
    default:
      return "malformed request";
  }
}

/// RFC 7838. The port is the one that the client asked, which a mapping may have made another than
/// ours.
void announce_http3(const http::Exchange& exchange, const net::Client& client,
                    http::Response& response) {
  if (!client.tls || client.endpoint->address.is_unix() || exchange.request.version == "HTTP/3.0")
    return;
  const std::string_view host = exchange.request.host;
  const std::size_t colon = host.rfind(':');
  const std::uint64_t port =
      colon == host.npos ? 443 : parse_number(host.substr(colon + 1)).value_or(443);
  response.add_field("Alt-Svc", fmt::format(R"(h3=":{}")", port));
}

}  // namespace

Service::Service(EventLoop& loop, Resources resources)
    : loop_(loop),
      resources_(std::move(resources)),
      tls_(resources_.ticket_keys.as<tls::TicketKeys>().front(),
           {[this](const config::Site& site, tls::Hello& hello) {
              return site.uses_acme() ? acme_.choose(site, hello)
                                      : keyring_.certificate(site.tls.value());
            },
            [this](const config::SecretFile& file) { return keyring_.authorities(file); }}),
      rates_(resources_.rates),
      watches_(loop, changes_),
      file_system_(loop),
      disks_(loop),
      body_reader_{loop, file_system_, disks_, watches_, memory_},
      cache_(0, memory_),
      files_(loop, file_system_, watches_, disks_, cache_, {}, resources_.max_open_files),
      encoder_(loop, files_, cache_),
      lister_(loop, file_system_, disks_, files_, cache_),
      rules_(loop, files_, cache_),
      passwords_(loop),
      responder_(*this),
      status_pages_(loop, responder_, resources_.master) {}

void Service::use(const std::shared_ptr<CompiledConfig>& compiled, SharedMemory site_stats) {
  compiled->credentials = keyring_.hold_only(compiled->config);
  compiled->backends = forwarder_.hold(config::backends_of(compiled->config));
  responder_.reset_routes(compiled->memory.cache / 16);
  compiled_ = compiled;
  site_stats_ = std::move(site_stats);
  memory_.set_limit(compiled->memory.buffers);
  cache_.set_capacity(compiled->memory.cache);
  acme_.set_capacity(compiled->memory.cache / 4);
  access_log_.set_memory(compiled->memory.logs);
  changes_.take_share(config().workers.value_or(usable_cpu_count()));
  update_policy();
}

void Service::update_credentials(const ipc::Credentials& changed) {
  keyring_.update(changed);
  if (compiled_) update_policy();
}

void Service::update_policy() {
  std::map<std::string, FileVersion> secrets = keyring_.versions();
  // No root has these in it, but a link may lead to their folders.
  if (const std::optional<config::Acme>& acme = config().acme) {
    for (const auto& path :
         {acme->folder + "/account.key", acme->eab_key_file, acme->dns_env_file}) {
      if (!path.empty()) secrets.try_emplace(path);
    }
  }
  files_.set_policy(files::Policy::of(config(), files::Secrets(secrets)));
}

void Service::start(http::Exchange& exchange, const Client& client) const {
  exchange.started = loop_.now();
  exchange.context.hosts = {client.endpoint, &client.endpoint->hosts};
  exchange.context.tls_site = client.tls ? client.tls->site : nullptr;
  exchange.context.sent_sni = client.tls && client.tls->sent_sni;
  exchange.context.was_asked_for_certificate = client.tls && client.tls->asked_for_certificate;
  exchange.context.certificate = client.tls ? client.tls->certificate.get() : nullptr;
  exchange.context.client = access::client_address(client.address, exchange.request.forwarded_for,
                                                   config().trusted_proxies);
  exchange.context.peer_is_trusted = any_contains(config().trusted_proxies, client.address);
  exchange.context.forwarded_https = access::is_forwarded_https(
      client.address, exchange.request.forwarded_proto, config().trusted_proxies);
}

http::Response* Service::respond(http::Exchange& exchange, const Client& client, Waker& waker) {
  http::RequestContext& context = exchange.context;
  if (context.wait.turn() == 0) {
    start(exchange, client);
    context.wait = Wait(waker, loop_.turn_number(), context.client);
  }
  http::Response* response = decide(exchange, client);
  if (response != nullptr) {
    exchange.status = response->status;
    if (context.site != nullptr && context.site->config.has_http3)
      announce_http3(exchange, client, *response);
    context.wait = {};
    if (response->relay == nullptr) context.relay.reset();
  }
  return response;
}

http::Response* Service::decide(http::Exchange& exchange, const Client& client) {
  const std::time_t now = std::time(nullptr);
  if (client.endpoint->purpose == config::Purpose::status) {
    return status_pages_.respond(exchange.request, now, exchange.context.wait);
  }
  if (client.is_plain_on_tls_port()) {
    exchange.context.reason = "plain HTTP on an HTTPS port";
    return &responder_.respond_plainly(
        exchange.request, 400, now,
        "400 Bad Request\nThis port speaks HTTPS, but the request was plain HTTP. Use https://\n");
  }
  return responder_.respond(exchange.request, *exchange.context.hosts, now, exchange.context);
}

/// The answer to an HTTP challenge follows from its token and our account (RFC 8555 §8.3), so no
/// file is needed, and every replica that shares the account can give it.
std::string Service::key_authorization(std::string_view host, std::string_view token,
                                       http::RequestContext& context) {
  const auto has_it = [&](const config::Site* site) {
    return !context.wait.waiting() && acme_.is_tenant(*site, host, context.wait);
  };
  if (!compiled_->acme_hosts.contains(host) &&
      std::ranges::none_of(compiled_->tenant_sites, has_it)) {
    return {};
  }
  if (context.tls_site == nullptr) acme_.note_challenge(host);
  return fmt::format("{}.{}", token, compiled_->acme_thumbprint);
}

/// The check is made for each request, against the CAs of its own site as they are now. So it does
/// not matter under which name, or with which ticket, the connection was made.
http::ClientCheck Service::check_client(const http::RequestContext& context) {
  const auto authorities = keyring_.authorities(context.site->config.client_ca.value());
  if (!authorities) return {403, "client_ca cannot be read"};
  if (context.certificate == nullptr) {
    // After a 421 a client tries a new connection, on which it will be asked (RFC 9110 §15.5.20).
    const bool could_be_asked = context.sent_sni && !context.was_asked_for_certificate;
    return {could_be_asked ? 421 : 403, "no client certificate"};
  }
  const std::string_view fault = context.certificate->check(authorities, loop_.now());
  return {fault.empty() ? 0 : 403, fault, context.certificate->subject()};
}

http::Response& Service::refuse(http::Exchange& exchange, const Client& client, int status) {
  if (exchange.context.wait.turn() == 0) start(exchange, client);
  exchange.context.wait = {};
  exchange.context.relay.reset();
  exchange.context.rules = nullptr;
  exchange.context.reason = reason_for_refusal(status);
  exchange.status = status;
  return responder_.respond_plainly(exchange.request, status, std::time(nullptr));
}

void Service::finish(const http::Exchange& exchange, const Client& client,
                     std::uint64_t bytes_sent) {
  if (client.endpoint->purpose == config::Purpose::status) return;
  const auto duration =
      std::chrono::ceil<std::chrono::microseconds>(steady_now() - exchange.started);
  const http::Site* served = exchange.context.site;
  ipc::SiteStats& site =
      site_stats_
          ->as<ipc::SiteStats>()[served != nullptr ? served->counter_slot : ipc::no_site_slot];
  site.count(exchange.status);
  site.bytes.add(bytes_sent);
  resources_.stats.count_duration(duration);
  access_log_.add({exchange, bytes_sent, duration, client.tls ? client.tls->version : ""});
  if (exchange.status >= 400 && config().log.level == log::Level::debug) {
    log::debug("{} for {} ({}): {} {}", exchange.status, exchange.context.client.text(),
               exchange.context.reason, exchange.request.method_name, exchange.request.target);
  }
}

void Service::publish_stats() {
  resources_.stats[ipc::Total::cache_hits].set(files_.hits());
  resources_.stats[ipc::Total::cache_misses].set(files_.misses());
  resources_.stats[ipc::Total::compressions].set(encoder_.compressions());
  resources_.stats.cache_bytes.set(cache_.size());
}

void Service::free_caches() {
  cache_.set_capacity(0);
  return_free_memory();
}

}  // namespace baton::worker
