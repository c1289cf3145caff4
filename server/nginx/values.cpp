#include "server/nginx/values.hpp"

#include <fmt/core.h>

#include <array>

#include "config/values.hpp"
#include "core/text.hpp"

namespace baton::nginx {
namespace {

std::uint64_t take_number(std::string_view& text, const char* expected) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  if (digits.empty() || digits.size() > 10) throw Untranslatable(expected);
  text.remove_prefix(digits.size());
  return parse_number(digits).value_or(0);
}

}  // namespace

std::uint64_t read_seconds(std::string_view text) {
  constexpr const char* expected = "expected a time in whole seconds, such as 30d";
  constexpr std::string_view units = "smhdwMy";
  constexpr std::uint64_t day = 86400;
  constexpr std::array<std::uint64_t, 7> seconds{1, 60, 3600, day, 7 * day, 30 * day, 365 * day};
  std::uint64_t total = 0;
  do {
    const std::uint64_t count = take_number(text, expected);
    const std::size_t unit = text.empty() ? 0 : units.find(text.front());
    if (unit == units.npos || (total += count * seconds[unit]) > UINT32_MAX)
      throw Untranslatable(expected);
    text = trim(text.substr(text.empty() ? 0 : 1));
  } while (!text.empty());
  return total;
}

std::uint64_t read_size(std::string_view text) {
  constexpr const char* expected = "expected a size, such as 8k";
  const std::uint64_t count = take_number(text, expected);
  const std::string unit = lower_case(text);
  if (!unit.empty() && !is_among(unit, "k m g")) throw Untranslatable(expected);
  return count << (unit == "k" ? 10 : unit == "m" ? 20 : unit == "g" ? 30 : 0);
}

std::string size_text(std::uint64_t bytes) {
  if (bytes % (1 << 20) == 0) return fmt::format("{}MiB", bytes >> 20);
  return bytes % 1024 == 0 ? fmt::format("{}KiB", bytes >> 10) : fmt::format("{}B", bytes);
}

std::string file_path(const std::string& folder, const std::string& name) {
  if (contains(name, '$')) throw Untranslatable("this path cannot have a variable");
  if (name.empty()) throw Untranslatable("the path is empty");
  return accepted(config::as_secret_file, config::absolute_path(folder, name));
}

std::string log_target(const Directive& log) {
  const std::string& name = log.arg(0);
  if (name == "off" || name == "/dev/null") return "off";
  if (name == "stderr" || name == "/dev/stderr" || name == "/proc/self/fd/2") return "stderr";
  if (name == "/dev/stdout" || name == "/proc/self/fd/1") return "stdout";
  if (name.starts_with("syslog:") || name.starts_with("memory:")) {
    throw Untranslatable("baton logs to files, stdout and stderr");
  }
  return accepted(config::as_log_target, file_path(default_prefix, name));
}

}  // namespace baton::nginx
