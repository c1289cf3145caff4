#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "core/address.hpp"
#include "core/channel.hpp"
#include "core/event_loop.hpp"
#include "core/record.hpp"

// Passing connections from old workers to new ones. Each worker slot has an inbox, a socket pair
// that the master keeps as it keeps the listeners, so what is in it survives a crash or a reload.
namespace baton::ipc {

// With more input than this, a connection is answered where it is until it has less.
constexpr std::size_t max_handover_input = 48 * 1024;
constexpr std::size_t max_handover_batch = 64;

/// A connection that is between requests.
struct HandedOver {
  UniqueFd socket;
  IpAddress client;   // A PROXY header may have named another than the socket's peer.
  std::string input;  // Read, but not answered.
  // Carried along so that reloads do not renew its timeouts.
  TimePoint waiting_since;
  bool was_served = false;
  bool awaits_proxy_header = false;

  /// The socket travels beside the record.
  void describe(Record& record);
};

/// Takes one batch from an inbox into an empty list. A socket is missing if this process had no
/// descriptor left for it, in which case the kernel has closed it.
Transfer receive_handed_over(int inbox, std::vector<HandedOver>& connections);

/// Sends connections to the inboxes of the current workers, spread evenly.
class HandoverSender : Pinned {
 public:
  /// `give_back` gets the connections that no inbox will take, because the server is stopping.
  HandoverSender(EventLoop& loop, std::function<void(HandedOver)> give_back);

  void set_inboxes(std::vector<UniqueFd> inboxes) { inboxes_ = std::move(inboxes); }
  void add(HandedOver connection) { waiting_.push_back(std::move(connection)); }
  /// Sends what it can now, and tries the rest again shortly.
  void dispatch();
  std::size_t waiting() const { return waiting_.size(); }

 private:
  Transfer send_batch(int inbox, std::size_t max_count);

  std::function<void(HandedOver)> give_back_;
  std::vector<UniqueFd> inboxes_;
  std::size_t next_inbox_ = 0;
  std::deque<HandedOver> waiting_;
  Timer retry_;
};

}  // namespace baton::ipc
