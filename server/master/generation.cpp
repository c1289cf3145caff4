#include "server/master/generation.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "core/channel.hpp"
#include "core/resources.hpp"
#include "server/master/checks.hpp"
#include "server/master/log_files.hpp"

namespace baton::master {

Generation Generation::prepare_next(config::Source source) const {
  Generation next;
  next.config = config::load(std::move(source), listeners.systemd_addresses());
  next.user = check_against_machine(next.config);
  next.ticket_memory =
      ticket_memory ? ticket_memory : std::make_shared<SharedMemory>(sizeof(tls::TicketKeys));
  next.tls = tls::Context::make(next.config, next.ticket_keys());
  next.worker_count =
      next.config.workers.value_or(std::min(usable_cpu_count(), config::max_workers));
  next.listeners = listeners.plan(next.config, next.worker_count);
  next.access_log = open_log(next.config.log.access);
  next.error_log = open_log(next.config.log.error);
  next.rates = rates ? rates : std::make_shared<SharedMemory>(access::RateTable::make_memory());
  next.inboxes = inboxes;
  while (next.inboxes.size() < next.worker_count) {
    auto [read_end, write_end] = make_channel();
    next.inboxes.push_back({share(std::move(read_end)), share(std::move(write_end))});
  }
  return next;
}

std::size_t Generation::buffer_memory() const {
  constexpr std::size_t least = 16 * 1024 * 1024;
  constexpr std::size_t most = 256 * 1024 * 1024;
  if (config.limits.buffer_memory) return *config.limits.buffer_memory;
  return std::clamp(std::min(usable_memory() / worker_count, address_space_limit()) / 8, least,
                    most);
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

void Generation::save(StateWriter& state) const {
  state.text(config.effective).count(worker_count);
  state.text(user ? std::to_string(user->uid) : "");
  listeners.save(state);
  state.count(inboxes.size());
  for (const Inbox& inbox : inboxes) {
    state.descriptor(inbox.read_end);
    state.descriptor(inbox.write_end);
  }
  state.descriptor(rates->fd());
  state.descriptor(ticket_memory->fd());
  state.descriptor(access_log);
  state.descriptor(error_log);
}

Generation Generation::restore(StateReader& state) {
  Generation generation;
  generation.config.effective = state.text();
  generation.config = config::load(generation.running_config());
  generation.worker_count = state.count();
  if (const std::string uid(state.text()); !uid.empty()) generation.user = find_user(uid);
  generation.listeners = Listeners::restore(state);
  generation.inboxes.resize(state.count());
  for (Inbox& inbox : generation.inboxes) {
    inbox = {state.shared_descriptor(), state.shared_descriptor()};
  }
  if (UniqueFd memory = state.descriptor()) {
    generation.rates = std::make_shared<SharedMemory>(std::move(memory));
  }
  if (UniqueFd memory = state.descriptor()) {
    generation.ticket_memory = std::make_shared<SharedMemory>(std::move(memory));
  } else {
    generation.ticket_memory = std::make_shared<SharedMemory>(sizeof(tls::TicketKeys));
  }
  generation.tls = tls::Context::make(generation.config, generation.ticket_keys());
  generation.access_log = state.shared_descriptor();
  generation.error_log = state.shared_descriptor();
  return generation;
}

}  // namespace baton::master
