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

/// The file is written last, which for an upgrade is too late to turn back.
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

Generation Generation::prepare_next(Loaded loaded) const {
  Generation next{std::move(loaded)};
  if (next.config.pid_file != config.pid_file) check_pid_file(next.config.pid_file);
  next.ticket_memory =
      ticket_memory ? ticket_memory : std::make_shared<SharedMemory>(sizeof(tls::TicketKeys));
  next.worker_count =
      next.config.workers.value_or(ipc::workers_that_fit(usable_cpu_count(), usable_memory()));
  next.listeners = listeners.plan(next.config, next.worker_count);
  next.access_log = open_log(next.config.log.access);
  next.error_log = open_log(next.config.log.error);
  for (const std::string& target : config::route_logs_of(next.config)) {
    next.route_logs[target] = open_log(target);
  }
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

ipc::MemoryPlan Generation::memory_plan() const {
  const std::size_t each = std::min(usable_memory() / worker_count, address_space_limit());
  return ipc::MemoryPlan::of(config, each * worker_count, worker_count);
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

StateWriter Generation::save() const {
  StateWriter state;
  state.record("loaded", Loaded::save()).count("workers", worker_count);
  state.text("acme thumbprint", acme_thumbprint);
  state.part("listeners", listeners.save());
  for (const Inbox& inbox : inboxes) {
    StateWriter ends;
    ends.descriptor("read end", inbox.read_end);
    ends.descriptor("write end", inbox.write_end);
    state.part("inbox", ends);
  }
  state.descriptor("rates", rates->fd());
  state.descriptor("ticket keys", ticket_memory->fd());
  state.descriptor("access log", access_log);
  state.descriptor("error log", error_log);
  for (const auto& [target, file] : route_logs) {
    StateWriter log;
    log.text("target", target);
    log.descriptor("file", file);
    state.part("route log", log);
  }
  return state;
}

Generation Generation::restore(const StateReader& state) {
  const auto memory = [&](std::string_view name) {
    UniqueFd fd = state.descriptor(name);
    return fd ? std::make_shared<SharedMemory>(std::move(fd)) : nullptr;
  };
  Generation generation{Loaded::restore(state.record("loaded"))};
  generation.worker_count = state.count("workers");
  generation.acme_thumbprint = state.find("acme thumbprint").value_or("");
  generation.listeners = Listeners::restore(state.part("listeners"));
  for (const StateReader& ends : state.parts("inbox")) {
    generation.inboxes.push_back(
        {ends.shared_descriptor("read end"), ends.shared_descriptor("write end")});
  }
  generation.rates = memory("rates");
  generation.ticket_memory = memory("ticket keys");
  generation.access_log = state.shared_descriptor("access log");
  generation.error_log = state.shared_descriptor("error log");
  for (const StateReader& log : state.parts("route log")) {
    generation.route_logs.emplace(log.text("target"), log.shared_descriptor("file"));
  }
  return generation;
}

}  // namespace baton::master
