#pragma once

#include <list>
#include <optional>
#include <vector>

#include "server/net/overload.hpp"

namespace baton::net {

/// Brings connections in: new ones from the listeners, and old workers' from the inboxes.
class Acceptor : Pinned {
 public:
  Acceptor(EventLoop& loop, Connections& connections, Overload& overload,
           const Endpoints& endpoints, std::vector<UniqueFd> listeners,
           std::vector<UniqueFd> inboxes);

  void start();
  /// Takes what is queued on the listeners, since the last close would reset it, and lets them go.
  /// The inboxes are emptied too unless other workers will read them.
  void close(bool has_successors);

 private:
  struct Source {
    UniqueFd socket;
    const Endpoint* endpoint;  // Null for an inbox.
    std::optional<Watch> watch;
  };

  void take_from(Source& source);
  bool accept_one(Source& source);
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
