#include "server/proxy/forwarder.hpp"

#include "core/invariant.hpp"

namespace baton::proxy {
namespace {

constexpr Duration pause_before_restart = 200ms;

}  // namespace

Forwarder::Forwarder(EventLoop& loop, ipc::WorkerStats& stats, const MemoryBudget& memory,
                     StartConnector start_connector)
    : workspace_{loop, stats, ReadBuffers(memory)},
      start_connector_(std::move(start_connector)),
      restart_(loop.timers(), [this] { connect(); }) {}

std::vector<std::shared_ptr<const void>> Forwarder::hold(const std::vector<std::string>& names) {
  std::erase_if(backends_, [](const auto& each) { return each.second.expired(); });
  std::vector<std::shared_ptr<const void>> held;
  for (const std::string& name : names) {
    std::shared_ptr<Backend> backend = find(name);
    if (!backend) backends_[name] = backend = std::make_shared<Backend>(workspace_.loop, name);
    held.push_back(std::move(backend));
  }
  if (std::exchange(current_, names) != names) has_connector_ = false;
  return held;
}

std::shared_ptr<Forwarder::Backend> Forwarder::find(std::string_view name) const {
  const auto found = backends_.find(name);
  return found != backends_.end() ? found->second.lock() : nullptr;
}

std::unique_ptr<http::Relay> Forwarder::forward(const http::Inquiry& inquiry,
                                                const http::Rules& rules, std::string_view target) {
  const std::shared_ptr<Backend> backend = find(rules.proxy->backend);
  invariant(backend != nullptr, "a compiled config holds every backend that it names");
  return std::make_unique<BackendRelay>(workspace_, std::shared_ptr<Pool>(backend, &backend->pool),
                                        inquiry.context->wait.waker(),
                                        make_outgoing_head(inquiry, rules, target), rules);
}

void Forwarder::connect() try {
  if (!has_connector_ && !current_.empty()) open_channel();
} catch (const std::runtime_error& error) {
  workspace_.reports.write(log::Level::error, workspace_.loop.now(),
                           std::string("cannot get a connector: ") + error.what());
  restart_.start(pause_before_restart);
}

void Forwarder::open_channel() {
  auto [ours, theirs] = make_channel();
  const auto channel = std::make_shared<ConnectorChannel>(
      workspace_.loop, std::move(ours),
      [this](const auto& from, auto answer) { deliver(from, std::move(answer)); },
      [this](const auto& closed) { replace(closed); });
  start_connector_(std::move(theirs));
  has_connector_ = true;
  for (const std::string& name : current_) {
    const std::shared_ptr<Backend> backend = find(name);
    backend->channel = channel;
    backend->pool.forget_orders();
    backend->pool.place_orders();
  }
}

void Forwarder::deliver(const ConnectorChannel& from, ConnectorChannel::Answer answer) {
  is_short_of_descriptors_ = is_short_of_descriptors_ || answer.lacks_descriptor;
  const std::shared_ptr<Backend> backend = find(answer.backend);
  // A backend that has moved to a newer connector has placed its orders again.
  if (backend && backend->channel.get() == &from) {
    backend->pool.deliver(std::move(answer.socket), answer.cause);
    backend->pool.place_orders();
  }
  if (!from.was_full()) return;
  for (const auto& [name, each] : backends_) {
    if (const auto other = each.lock()) other->pool.place_orders();
  }
}

/// Only the current config can get a connector. A request for a backend of an older one times out.
void Forwarder::replace(const ConnectorChannel& closed) {
  if (current_.empty() || find(current_.front())->channel.get() != &closed) return;
  workspace_.reports.write(log::Level::warn, workspace_.loop.now(),
                           "the connector is gone; asking for another");
  has_connector_ = false;
  restart_.start(pause_before_restart);
}

}  // namespace baton::proxy
