#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/proxy/backend_relay.hpp"
#include "server/proxy/connector_channel.hpp"

namespace baton::proxy {

/// A worker's way to its backends. Without backends it has no connector, and no buffer.
///
/// A request finishes under the config that it began with. So each config holds its backends, and
/// one that a reload has removed keeps its pool and its connector until that config goes.
class Forwarder : Pinned {
 public:
  /// Has somebody run a connector for the current config on the other end of this channel.
  using StartConnector = std::function<void(UniqueFd)>;

  Forwarder(EventLoop& loop, ipc::WorkerStats& stats, const MemoryBudget& memory,
            StartConnector start_connector);

  /// Makes these the current backends. Each stays usable for as long as the result is held.
  std::vector<std::shared_ptr<const void>> hold(const std::vector<std::string>& names);
  /// Gets a new connector if the current backends are not those of the last one.
  void connect();

  /// As http::Services::forward. This must outlive the result.
  std::unique_ptr<http::Relay> forward(const http::Inquiry& inquiry, const http::Rules& rules,
                                       std::string_view target);

  /// Whether a socket was lost for want of descriptors since the last call.
  bool take_shortage() { return std::exchange(is_short_of_descriptors_, false); }

 private:
  struct Backend {
    Backend(EventLoop& loop, const std::string& name)
        : pool(loop, name, [this] { return channel && channel->order(pool.backend()); }) {}

    std::shared_ptr<ConnectorChannel> channel;
    Pool pool;
  };

  void open_channel();
  std::shared_ptr<Backend> find(std::string_view name) const;
  void deliver(const ConnectorChannel& from, ConnectorChannel::Answer answer);
  void replace(const ConnectorChannel& closed);

  RelayWorkspace workspace_;
  StartConnector start_connector_;
  std::map<std::string, std::weak_ptr<Backend>, std::less<>> backends_;
  std::vector<std::string> current_;
  bool has_connector_ = false;  // For the current backends.
  Timer restart_;
  bool is_short_of_descriptors_ = false;
};

}  // namespace baton::proxy
