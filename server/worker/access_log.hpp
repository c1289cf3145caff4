#pragma once

#include <ctime>
#include <optional>
#include <string>

#include "core/address.hpp"
#include "core/event_loop.hpp"
#include "core/log.hpp"
#include "core/log_writer.hpp"
#include "server/protocol/session.hpp"

namespace baton::worker {

/// One line for each response, in nginx's combined format, written in batches.
class AccessLog : Pinned {
 public:
  AccessLog(EventLoop& loop, UniqueFd file);
  ~AccessLog() { flush(); }

  void add(const protocol::Exchange& exchange, const IpAddress& client, std::uint64_t bytes_sent);
  void switch_to(UniqueFd file);

 private:
  void add_quoted(std::string_view text, std::size_t max_size);
  void flush();

  EventLoop& loop_;
  LogWriter writer_;
  std::string batch_;
  Timer flush_timer_;
  std::time_t second_ = -1;
  std::string time_text_;
  log::Throttle loss_reports_;
};

}  // namespace baton::worker
