#pragma once

#include <optional>

#include "config/config.hpp"
#include "core/log.hpp"
#include "core/log_writer.hpp"

namespace baton::observe {

/// Takes the process's log lines to a file, for as long as it lives.
class ErrorLog : Pinned {
 public:
  /// `patience` is for each line, as in LogWriter::write().
  explicit ErrorLog(Duration patience = 0ms) : patience_(patience) {}
  ~ErrorLog() { close(); }

  /// A `file` that is not open keeps the one in use, unless `settings` turn the log off.
  /// It never waits for a file.
  void use(const config::Log& settings, const SharedFd& file) {
    if (settings.error == "off") {
      if (writer_) writer_->close_in_background();
      writer_.reset();
    } else if (file && *file && writer_) {
      writer_->switch_to(file);
    } else if (file && *file) {
      writer_.emplace(file, max_waiting_bytes);
    }
    log::use_json(settings.format == config::LogFormat::json);
    log::configure(settings.level, [this](std::string_view line) {
      if (writer_) writer_->write(line, patience_);
    });
  }

  /// Writes out what waits.
  void close() {
    log::configure(log::Level::error, [](std::string_view) {});
    writer_.reset();
  }

  std::uint64_t take_lost_count() { return writer_ ? writer_->take_lost_count() : 0; }

 private:
  static constexpr std::size_t max_waiting_bytes = 1024 * 1024;

  Duration patience_;
  std::optional<LogWriter> writer_;
};

}  // namespace baton::observe
