#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "core/channel.hpp"
#include "core/event_loop.hpp"

namespace baton::proxy {

/// A worker's end of the channel to one connector, which exits when this is destroyed.
class ConnectorChannel : Pinned {
 public:
  struct Answer {
    std::string_view backend;
    UniqueFd socket;
    std::string_view cause;  // If there is no socket.
    bool lacks_descriptor = false;
  };

  // Neither may destroy the channel.
  using OnAnswer = std::function<void(const ConnectorChannel&, Answer)>;
  using OnClose = std::function<void(const ConnectorChannel&)>;

  ConnectorChannel(EventLoop& loop, UniqueFd channel, OnAnswer on_answer, OnClose on_close);
  ~ConnectorChannel() { close(); }

  /// Asks for one socket, and returns whether it could.
  bool order(std::string_view backend);
  /// Whether an order has ever found no room. Any answer may then have made room for it.
  bool was_full() const { return was_full_; }

 private:
  void read_answers();
  void close();

  EventLoop& loop_;
  UniqueFd channel_;
  OnAnswer on_answer_;
  OnClose on_close_;
  std::optional<Watch> watch_;
  bool was_full_ = false;
};

}  // namespace baton::proxy
