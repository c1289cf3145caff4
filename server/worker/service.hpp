#pragma once

#include <optional>

#include "core/shared_jobs.hpp"
#include "core/thread_pool.hpp"
#include "server/files/store.hpp"
#include "server/http/responder.hpp"
#include "server/protocol/session.hpp"
#include "server/worker/access_log.hpp"
#include "server/worker/endpoints.hpp"

namespace baton::worker {

/// Who is at the other end of a connection, and where they came in.
struct Client {
  IpAddress address;
  const Endpoint* endpoint = nullptr;
};

/// Answers and accounts for the requests of all of a worker's connections.
class Service : Pinned {
 public:
  Service(EventLoop& loop, Setup& setup, std::size_t max_open_files);

  // As in protocol::Handler. `sleeper` is woken when a parked exchange can go on.
  http::Response* respond(protocol::Exchange& exchange, const Client& client, Sleeper& sleeper);
  http::Response& refuse(protocol::Exchange& exchange, int status);
  void finish(const protocol::Exchange& exchange, const Client& client, std::uint64_t bytes_sent);

  void switch_access_log(UniqueFd file);
  /// Writes out the access log, and logs no more.
  void close_access_log() { access_log_.reset(); }
  void free_caches();

 private:
  EventLoop& loop_;
  ThreadPool pool_;
  SharedJobs jobs_;
  files::Store files_;
  http::Responder responder_;
  std::optional<AccessLog> access_log_;
};

}  // namespace baton::worker
