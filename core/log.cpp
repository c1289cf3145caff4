#include "core/log.hpp"

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "core/escape.hpp"
#include "core/fd.hpp"

namespace baton::log {
namespace {

// With its prefix, a line stays within what a pipe takes atomically.
constexpr std::size_t max_message_size = PIPE_BUF - 96;

/// The stock file sinks tear lines between processes and cannot reopen.
class LineSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit LineSink(Output output) : output_(std::move(output)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    output_({line.data(), line.size()});
  }
  void flush_() override {}

  Output output_;
};

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  return levels.at(static_cast<std::size_t>(level));
}

bool lines_are_json = false;

void set_pattern(spdlog::logger& target) {
  target.set_pattern(
      lines_are_json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","pid":%P,"message":"%v"})"
                     : "%Y-%m-%dT%H:%M:%S.%eZ %l [%P] %v",
      spdlog::pattern_time_type::utc);
}

spdlog::logger make_logger(Level level, Output output) {
  spdlog::logger made("baton", std::make_shared<LineSink>(std::move(output)));
  set_pattern(made);
  made.set_level(to_spdlog(level));
  return made;
}

spdlog::logger& logger() {
  static spdlog::logger instance =
      make_logger(Level::info, [](std::string_view line) { write_all(STDERR_FILENO, line); });
  return instance;
}

}  // namespace

void configure(Level level, Output output) {
  logger() = make_logger(level, std::move(output));
}

void use_json(bool is_json) {
  lines_are_json = is_json;
  set_pattern(logger());
}

void write(Level level, std::string_view message) {
  std::string line;
  if (lines_are_json) {
    append_json_escaped(line, message, max_message_size);
  } else {
    line = printable(message, max_message_size);
  }
  logger().log(to_spdlog(level), spdlog::string_view_t(line));
}

void Throttle::write(Level level, TimePoint now, std::string_view message) {
  constexpr std::size_t max_per_window = 10;
  if (now >= window_end_) {
    window_end_ = now + 1min;
    in_window_ = 0;
  }
  if (++in_window_ > max_per_window) {
    ++suppressed_;
  } else if (const std::size_t skipped = std::exchange(suppressed_, 0); skipped > 0) {
    log::write(level, fmt::format("{} ({} similar lines were left out)", message, skipped));
  } else {
    log::write(level, message);
  }
}

}  // namespace baton::log
