#include "server/master/generation.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/channel.hpp"
#include "core/resources.hpp"
#include "server/access/rate_table.hpp"
#include "server/master/log_files.hpp"

namespace baton::master {
namespace {

/// The pid_file is written last, which for an upgrade is too late to turn back.
void check_pid_file(const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  const auto may_write = [](const std::string& place) {
    return ::faccessat(AT_FDCWD, place.c_str(), W_OK, AT_EACCESS) == 0;
  };
  if (!path.empty() && !may_write(path) && (errno != ENOENT || !may_write(folder))) {
    throw_errno("cannot write the pid_file " + path);
  }
}

}  // namespace

Generation Generation::prepare_next(LoadedConfig loaded) const {
  Generation next{std::move(loaded)};
  if (next.config.pid_file != config.pid_file) check_pid_file(next.config.pid_file);
  next.ticket_memory =
      ticket_memory ? ticket_memory : std::make_shared<SharedMemory>(sizeof(tls::TicketKeys));
  next.worker_count =
      next.config.workers.value_or(ipc::workers_that_fit(usable_cpu_count(), usable_memory()));
  next.listeners = listeners.plan(next.config, next.worker_count);
  next.quic = quic.plan(next.config, next.listeners.bindings());
  for (const auto& [name, target] : config::logs_of(next.config))
    next.logs[name] = open_log(target);
  next.rates = rates ? rates : std::make_shared<SharedMemory>(access::RateTable::make_memory());
  next.inboxes = inboxes;
  while (next.inboxes.size() < next.worker_count) {
    auto [read_end, write_end] = make_channel();
    next.inboxes.push_back({share(std::move(read_end)), share(std::move(write_end))});
  }
  return next;
}

void Generation::open_acme_storage() {
  if (std::none_of(config.sites.begin(), config.sites.end(), std::mem_fn(&config::Site::uses_acme)))
    return;
  acme_thumbprint = acme_storage.emplace(config.acme.value()).thumbprint();
}

ipc::Configuration Generation::for_workers(std::vector<std::uint64_t> site_slots) const {
  const std::size_t each = std::min(usable_memory() / worker_count, address_space_limit());
  return {config.effective,      listeners.bindings(),
          std::move(site_slots), ipc::MemoryPlan::of(config, each * worker_count, worker_count),
          acme_thumbprint,       quic.key(),
          config.resolved};
}

std::vector<std::string> Generation::announcements() const {
  std::vector<std::string> lines = quic.announcements();
  std::ranges::copy(listeners.announcements(), std::back_inserter(lines));
  return lines;
}

void Generation::write_pid_file(const Generation& previous) {
  const std::string& path = config.pid_file;
  if (path.empty()) return;
  if (previous.pid_file && previous.pid_file->is_at(path)) {
    pid_file = previous.pid_file;
    return;
  }
  // O_NOFOLLOW, or a link planted in a shared folder would make root overwrite its target.
  const UniqueFd file(::open(
      path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0644));
  if (!file || !write_all(file.get(), std::to_string(::getpid()) + "\n")) {
    throw_errno("cannot write the pid_file " + path);
  }
  pid_file = std::make_shared<OwnedPath>(path);
}

void Generation::describe(Record& record) {
  record.field<LoadedConfig>("loaded", *this).field("workers", worker_count);
  if (record.has("acme thumbprint")) record.field("acme thumbprint", acme_thumbprint);
  record.field("listeners", listeners).list("inbox", inboxes);
  if (record.has("quic")) record.field("quic", quic);
  record.field("rates", rates).field("ticket keys", ticket_memory);
  record.field("access log", logs["access"]).field("error log", logs["error"]);
  std::map<std::string, SharedFd> of_routes = logs;
  for (const char* name : {"access", "error"}) of_routes.erase(name);
  record.entries("route log", of_routes, "target", "file");
  logs.merge(of_routes);
}

}  // namespace baton::master
