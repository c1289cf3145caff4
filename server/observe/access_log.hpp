#pragma once

#include <ctime>
#include <string>

#include "config/config.hpp"
#include "core/event_loop.hpp"
#include "core/log.hpp"
#include "core/log_writer.hpp"
#include "server/http/exchange.hpp"
#include "server/ipc/stats.hpp"

namespace baton::observe {

/// One line for each response, written in batches.
class AccessLog : Pinned {
 public:
  struct Entry {
    const http::Exchange& exchange;
    std::uint64_t bytes_sent;
    std::chrono::microseconds duration;
  };

  AccessLog(EventLoop& loop, UniqueFd file, config::LogFormat format, ipc::Counter& lost_lines);
  ~AccessLog();

  void add(const Entry& entry);
  /// Makes the destructor leave the last lines to the writer's thread.
  void close_in_background();
  void switch_to(UniqueFd file, config::LogFormat format);

 private:
  void add_combined(const Entry& entry);
  void add_json(const Entry& entry);
  void add_client(const IpAddress& client);
  void flush();
  void report_losses(bool is_last);

  EventLoop& loop_;
  LogWriter writer_;
  config::LogFormat format_;
  ipc::Counter& lost_lines_;
  std::string batch_;
  Timer flush_timer_;
  std::time_t second_ = -1;
  std::string time_text_;
  log::Throttle loss_reports_;
};

}  // namespace baton::observe
