#include "server/observe/close_log.hpp"

namespace baton::observe {

void CloseLog::add(ipc::Closed what, ipc::CloseReason reason, const IpAddress& client,
                   std::string_view detail, TimePoint now) {
  const auto index = static_cast<std::size_t>(reason);
  stats_.closes.at(static_cast<std::size_t>(what)).at(index).add();
  const ipc::CloseReasonText& text = ipc::close_reasons.at(index);
  constexpr std::size_t max_detail = 200;
  throttles_.at(index).write(
      text.level, now,
      fmt::format("{} of {} ({}): {}{}{}",
                  what == ipc::Closed::stream ? "closed a stream" : "closed a connection",
                  client.text(), text.name, text.meaning, detail.empty() ? "" : ": ",
                  detail.substr(0, max_detail)));
}

}  // namespace baton::observe
