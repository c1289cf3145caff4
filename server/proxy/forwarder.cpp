#include "server/proxy/forwarder.hpp"

#include <malloc.h>

#include "core/channel.hpp"
#include "core/text.hpp"

namespace baton::proxy {
namespace {

constexpr Duration pause_before_restart = 200ms;

/// Relays' buffers come and go with each turn of the loop. If the heap gave their pages back every
/// time, faulting them in again would cost as much as the rest of forwarding a 100 KiB reply.
void keep_freed_buffers_in_heap() {
  ::mallopt(M_TRIM_THRESHOLD, 32 << 20);
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
}

}  // namespace

Forwarder::Forwarder(EventLoop& loop, ipc::WorkerStats& stats, StartConnector start_connector)
    : workspace_{loop, stats},
      start_connector_(std::move(start_connector)),
      restart_(loop.timers(), [this] { open_channel(); }) {}

void Forwarder::use(std::vector<std::string> backends) {
  if (backends == backends_) return;
  backends_ = std::move(backends);
  close_channel();
  if (!backends_.empty()) open_channel();
}

std::unique_ptr<http::Relay> Forwarder::forward(const http::Inquiry& inquiry,
                                                const http::Rules& rules, std::string_view target) {
  if (!workspace_.read_buffer) {
    workspace_.read_buffer = std::make_unique<std::array<char, relay_buffer_size>>();
    keep_freed_buffers_in_heap();
  }
  const std::string& name = rules.proxy->backend;
  auto pool = pools_.find(name);
  if (pool == pools_.end()) {
    const auto order = [this, name] {
      return channel_ && send_packet(channel_.get(), name) == Transfer::done;
    };
    pool = pools_.try_emplace(name, workspace_.loop, name, order).first;
  }
  return std::make_unique<BackendRelay>(workspace_, pool->second, inquiry.context->wait.waker(),
                                        make_outgoing_head(inquiry, rules, target), rules);
}

void Forwarder::open_channel() try {
  auto [ours, theirs] = make_channel();
  channel_ = std::move(ours);
  watch_.emplace(workspace_.loop, channel_.get(), [this] { read_answers(); });
  start_connector_(std::move(theirs));
  for (auto& [name, pool] : pools_) pool.place_orders();
} catch (const std::runtime_error& error) {
  workspace_.reports.write(log::Level::error, workspace_.loop.now(),
                           std::string("cannot get a connector: ") + error.what());
  close_channel();
  restart_.start(pause_before_restart);
}

void Forwarder::close_channel() {
  restart_.cancel();
  watch_.reset();
  if (channel_) workspace_.loop.close_later(std::move(channel_));
  for (auto& [name, pool] : pools_) pool.forget_orders();
}

void Forwarder::read_answers() {
  Transfer result{};
  for (Packet packet; (result = receive_packet(channel_.get(), packet)) == Transfer::done;
       packet = {}) {
    std::string_view cause = packet.bytes;
    const auto pool = pools_.find(take_until(cause, '\n'));
    if (pool == pools_.end()) continue;
    is_short_of_descriptors_ = is_short_of_descriptors_ || packet.lost_fds;
    pool->second.deliver(packet.fds.empty() ? UniqueFd() : std::move(packet.fds.front()),
                         packet.lost_fds ? "no descriptor is free; see `ulimit -n`" : cause);
  }
  if (result == Transfer::closed) {
    workspace_.reports.write(log::Level::warn, workspace_.loop.now(),
                             "the connector is gone; asking for another");
    close_channel();
    return restart_.start(pause_before_restart);
  }
  for (auto& [name, pool] : pools_) pool.place_orders();
}

}  // namespace baton::proxy
