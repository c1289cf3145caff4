#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/event_loop.hpp"
#include "core/log.hpp"
#include "core/log_writer.hpp"
#include "server/ipc/stats.hpp"
#include "server/observe/line_format.hpp"

namespace baton::observe {

/// One line for each response, in the log that its route names, written in batches.
class AccessLog : Pinned {
 public:
  AccessLog(EventLoop& loop, ipc::Counter& lost_lines);
  ~AccessLog() { close(); }

  /// `files` are by name, as in config::logs_of(). A log that has none there keeps the file in use.
  /// It never waits for a file.
  void use(const config::Config& config, std::map<std::string, UniqueFd>&& files);
  /// For the lines that wait, in all files together.
  void set_memory(std::size_t bytes) { memory_.set_limit(bytes); }
  void add(const Entry& entry);
  /// Writes out what waits, and logs no more.
  void close();

 private:
  struct File {
    File(std::string its_target, SharedFd file, std::size_t max_waiting_bytes,
         const MemoryBudget& memory)
        : target(std::move(its_target)), writer(std::move(file), max_waiting_bytes, memory) {}

    std::string target;
    LogWriter writer;
    std::string batch;
  };

  File* file_for(std::string_view target);
  void flush();
  void flush(File& file);
  void close_removed();
  void report_faults(File& file, bool is_last);

  EventLoop& loop_;
  ipc::Counter& lost_lines_;
  MemoryBudget memory_{0};
  LineFormat format_;
  std::map<std::string, File, std::less<>> files_;  // By target.
  File* main_file_ = nullptr;                       // That of `log.access`.
  // A reload took these out of the config, and they may still have lines to write.
  std::multimap<std::string, File, std::less<>> removed_;
  std::size_t bytes_since_flush_ = 0;  // Of all files together.
  Timer flush_timer_;
  log::Throttle error_reports_;
  log::Throttle loss_reports_;
};

}  // namespace baton::observe
