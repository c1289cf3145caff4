#pragma once

#include <list>
#include <optional>
#include <vector>

#include "server/net/connections.hpp"
#include "server/net/overload.hpp"

namespace baton::net {

/// Brings connections in: new ones from the listeners, and old workers' from the inboxes.
class Acceptor : Pinned {
 public:
  Acceptor(EventLoop& loop, Connections& connections, Overload& overload,
           std::vector<UniqueFd> inboxes);

  /// Takes what is queued on the listeners whose address none of `next` has, since the last close
  /// would reset it.
  void take_queued_elsewhere(const std::vector<UniqueFd>& next);
  /// These replace the listeners. The connections must have the config that goes with them.
  void use(std::vector<UniqueFd> listeners);
  std::size_t socket_count() const { return sources_.size(); }

  void start();
  /// Takes what is queued on the listeners, since the last close would reset it, and lets them go.
  /// The inboxes are emptied too unless other workers will read them.
  void close(bool has_successors);

 private:
  struct Source {
    UniqueFd socket;
    std::shared_ptr<const Endpoint> endpoint;  // Null for an inbox.
    std::optional<Watch> watch;
  };

  void take_from(Source& source);
  bool accept_one(Source& source);
  void take_queued(Source& source);
  bool adopt_batch(Source& source);
  void pause();
  void review_churn();
  void set_deferring(bool deferring);

  EventLoop& loop_;
  Connections& connections_;
  Overload& overload_;
  std::list<Source> sources_;
  bool started_ = false;
  Timer resume_;
  Timer review_;
  std::size_t accepted_since_review_ = 0;
  bool deferring_ = false;
  log::Throttle error_reports_;
};

}  // namespace baton::net
