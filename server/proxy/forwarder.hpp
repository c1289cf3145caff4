#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/proxy/backend_relay.hpp"

namespace baton::proxy {

/// A worker's way to its backends: a pool for each, and the channel to its connector.
/// Without backends it has no connector, and no buffer.
class Forwarder : Pinned {
 public:
  /// Has somebody run a connector on the other end of this channel.
  using StartConnector = std::function<void(UniqueFd)>;

  Forwarder(EventLoop& loop, ipc::WorkerStats& stats, StartConnector start_connector);

  /// Gets a new connector if these are not the backends that it has. Open connections stay.
  void use(std::vector<std::string> backends);

  /// As http::Services::forward. This must outlive the result.
  std::unique_ptr<http::Relay> forward(const http::Inquiry& inquiry, const http::Rules& rules,
                                       std::string_view target);

  /// Whether a socket was lost for want of descriptors since the last call.
  bool take_shortage() { return std::exchange(is_short_of_descriptors_, false); }

 private:
  void open_channel();
  void close_channel();
  void read_answers();

  RelayWorkspace workspace_;
  StartConnector start_connector_;
  std::vector<std::string> backends_;
  /// Relays refer to these, so one stays even when a reload has removed its backend.
  std::map<std::string, Pool, std::less<>> pools_;
  UniqueFd channel_;
  std::optional<Watch> watch_;
  Timer restart_;
  bool is_short_of_descriptors_ = false;
};

}  // namespace baton::proxy
