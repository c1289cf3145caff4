#pragma once

#include <memory>

#include "core/log.hpp"
#include "core/log_writer.hpp"

namespace baton::worker {

/// Takes the worker's log lines to a file, for as long as it lives.
class ErrorLog : Pinned {
 public:
  ~ErrorLog() { close(); }

  /// A `file` that is not open keeps the one in use.
  void use(UniqueFd file, log::Level level) {
    if (file && writer_) {
      writer_->switch_to(std::move(file));
    } else if (file) {
      writer_ = std::make_unique<LogWriter>(std::move(file), max_waiting_bytes);
    }
    log::configure(level, [this](std::string_view line) {
      if (writer_) writer_->write(line);
    });
  }

  /// For a reload, which must not wait for the file.
  void turn_off() {
    if (writer_) writer_->close_in_background();
    close();
  }

  /// Writes out what waits.
  void close() {
    log::configure(log::Level::error, [](std::string_view) {});
    writer_.reset();
  }

  std::uint64_t take_lost_count() { return writer_ ? writer_->take_lost_count() : 0; }

 private:
  static constexpr std::size_t max_waiting_bytes = 1024 * 1024;

  std::unique_ptr<LogWriter> writer_;
};

}  // namespace baton::worker
