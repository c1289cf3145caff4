#include "server/worker/service.hpp"

#include <malloc.h>

namespace baton::worker {
namespace {

// The threads mostly wait for disks, so their number need not follow the cores.
constexpr ThreadPool::Size pool_size{.threads = 16, .jobs = 64};

}  // namespace

Service::Service(EventLoop& loop, Setup& setup, std::size_t max_open_files)
    : loop_(loop),
      pool_(loop, pool_size),
      jobs_(loop, pool_),
      files_(loop, jobs_, {}, {setup.config.limits.cache_size, max_open_files}),
      responder_(files_) {
  if (setup.access_log) access_log_.emplace(loop, std::move(setup.access_log));
}

http::Response* Service::respond(protocol::Exchange& exchange, const Client& client,
                                 Sleeper& sleeper) {
  if (exchange.wait.turn() == 0) {
    exchange.wait = Wait(sleeper, loop_.turn_number());
    exchange.started = loop_.now();
  }
  http::Response* response = responder_.respond(exchange.request, *client.endpoint->site,
                                                std::time(nullptr), exchange.wait);
  if (response != nullptr) {
    exchange.status = response->status;
    exchange.wait = {};
  }
  return response;
}

http::Response& Service::refuse(protocol::Exchange& exchange, int status) {
  if (exchange.wait.turn() == 0) exchange.started = loop_.now();
  exchange.wait = {};
  exchange.status = status;
  return responder_.refuse(exchange.request, status, std::time(nullptr));
}

void Service::finish(const protocol::Exchange& exchange, const Client& client,
                     std::uint64_t bytes_sent) {
  if (access_log_) access_log_->add(exchange, client.address, bytes_sent);
}

void Service::switch_access_log(UniqueFd file) {
  if (access_log_) access_log_->switch_to(std::move(file));
}

void Service::free_caches() {
  files_.stop_caching();
  ::malloc_trim(0);
}

}  // namespace baton::worker
