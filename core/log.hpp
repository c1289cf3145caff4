#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <functional>
#include <string_view>

#include "core/clock.hpp"

// The error log, for the loop's thread only. Control characters in a message are escaped, so
// one call is one line.
namespace baton::log {

enum class Level { debug, info, warn, error };

/// Takes one whole line at a time, of at most PIPE_BUF bytes.
using Output = std::function<void(std::string_view line)>;

/// Until this is called, lines from `info` up go to stderr.
void configure(Level level, Output output);
/// Whether each line is a JSON object from now on.
void use_json(bool is_json);
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warn, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

/// For messages that clients can cause: lets a few through each minute, and counts the rest.
class Throttle {
 public:
  void write(Level level, TimePoint now, std::string_view message);

 private:
  TimePoint window_end_;
  std::size_t in_window_ = 0;
  std::size_t suppressed_ = 0;
};

}  // namespace baton::log
