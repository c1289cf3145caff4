#include "server/worker/service.hpp"

#include <malloc.h>

#include "server/access/client_address.hpp"

namespace baton::worker {
Service::Service(EventLoop& loop, Setup& setup, std::size_t max_open_files)
    : loop_(loop),
      setup_(setup),
      memory_(setup.buffer_memory),
      disks_(loop),
      body_reader_(loop, disks_, memory_),
      cache_(setup.config.limits.cache_size, memory_),
      files_(loop, file_system_, disks_, cache_, files::Policy::of(setup.config), max_open_files),
      encoder_(loop, files_, cache_),
      lister_(loop, file_system_, disks_, files_, cache_),
      passwords_(loop),
      responder_(*this),
      status_pages_(loop, responder_, setup.channel.get()) {
  if (!setup.access_log) return;
  access_log_.emplace(loop, std::move(setup.access_log), setup.config.log.format,
                      stats()[ipc::Total::lost_log_lines]);
}

void Service::start(http::Exchange& exchange, const Client& client) const {
  exchange.started = loop_.now();
  exchange.context.tls_site = client.tls_site;
  exchange.context.sent_sni = client.sent_sni;
  exchange.context.client = access::client_address(client.address, exchange.request.forwarded_for,
                                                   setup_.config.trusted_proxies);
  exchange.context.forwarded_https = access::is_forwarded_https(
      client.address, exchange.request.forwarded_proto, setup_.config.trusted_proxies);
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
    context.wait = {};
  }
  return response;
}

http::Response* Service::decide(http::Exchange& exchange, const Client& client) {
  const std::time_t now = std::time(nullptr);
  if (client.endpoint->purpose == config::Purpose::status) {
    return status_pages_.respond(exchange.request, now, exchange.context.wait);
  }
  if (client.is_plain_on_tls_port()) {
    return &responder_.respond_plainly(
        exchange.request, 400, now,
        "400 Bad Request\nThis port speaks HTTPS, but the request was plain HTTP. Use https://\n");
  }
  return responder_.respond(exchange.request, client.endpoint->hosts, now, exchange.context);
}

http::Response& Service::refuse(http::Exchange& exchange, const Client& client, int status) {
  if (exchange.context.wait.turn() == 0) start(exchange, client);
  exchange.context.wait = {};
  exchange.status = status;
  return responder_.respond_plainly(exchange.request, status, std::time(nullptr));
}

void Service::finish(const http::Exchange& exchange, const Client& client,
                     std::uint64_t bytes_sent) {
  if (client.endpoint->purpose == config::Purpose::status) return;
  const auto duration =
      std::chrono::ceil<std::chrono::microseconds>(steady_now() - exchange.started);
  const std::span<ipc::SiteStats> sites = setup_.stats.sites;
  ipc::SiteStats& site =
      exchange.context.site ? sites[exchange.context.site->number] : sites.back();
  site.count(exchange.status);
  site.bytes.add(bytes_sent);
  stats().count_duration(duration);
  if (access_log_) access_log_->add({exchange, bytes_sent, duration});
}

void Service::publish_stats() {
  stats()[ipc::Total::cache_hits].set(files_.hits());
  stats()[ipc::Total::cache_misses].set(files_.misses());
  stats()[ipc::Total::compressions].set(encoder_.compressions());
  stats().cache_bytes.set(cache_.size());
}

void Service::switch_access_log(UniqueFd file) {
  if (access_log_) access_log_->switch_to(std::move(file));
}

void Service::free_caches() {
  // Replies may still hold cached bodies, which must not now count as a shortage and be evicted.
  memory_.set_limit(memory_.limit() + cache_.capacity());
  cache_.set_capacity(0);
  ::malloc_trim(0);
}

}  // namespace baton::worker
