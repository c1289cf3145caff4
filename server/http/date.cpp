#include "server/http/date.hpp"

#include <array>

// baton never calls setlocale, so the names of days and months are the English ones.
namespace baton::http {

std::string format_time(const char* format, std::time_t time) {
  std::tm parts{};
  ::gmtime_r(&time, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

std::string format_date(std::time_t time) {
  return format_time("%a, %d %b %Y %H:%M:%S GMT", time);
}

std::optional<std::time_t> parse_date(std::string_view text) {
  std::array<char, 40> terminated{};
  if (text.empty() || text.size() >= terminated.size()) return std::nullopt;
  text.copy(terminated.data(), text.size());
  for (const char* format :
       {"%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"}) {
    std::tm parts{};
    if (::strptime(terminated.data(), format, &parts) != terminated.data() + text.size()) continue;
    const int day = parts.tm_mday;
    const std::time_t time = ::timegm(&parts);
    if (parts.tm_mday == day) return time;  // timegm turns 31 February into March.
  }
  return std::nullopt;
}

}  // namespace baton::http
