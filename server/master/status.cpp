#include "server/master/status.hpp"

#include <unistd.h>

#include <array>

#include "server/version.hpp"

namespace baton::master {
namespace {

std::string format_age(TimePoint since, TimePoint now) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(now - since).count();
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m {}s", seconds / 60, seconds % 60);
  if (seconds < 86400) return fmt::format("{}h {}m", seconds / 3600, seconds / 60 % 60);
  return fmt::format("{}d {}h", seconds / 86400, seconds / 3600 % 24);
}

const char* state_name(Supervisor::State state) {
  constexpr std::array names{"starting", "starting", "serving", "draining", "draining", "killed"};
  return names.at(static_cast<std::size_t>(state));
}

std::string format_last_change(const History& history, TimePoint now) {
  if (history.last_result.empty()) return "none";
  const std::string result = history.last_result.substr(0, history.last_result.find('\n'));
  return fmt::format("{} ({} ago)", result, format_age(history.last_change, now));
}

}  // namespace

std::string format_status(const History& history, const RootFaults& root_faults,
                          const std::vector<acme::Manager::State>& orders,
                          const Supervisor& supervisor, const Children& children, TimePoint now) {
  std::string text =
      fmt::format("version: {}\npid: {}\nuptime: {}\nlast reload: {}\n", version, ::getpid(),
                  format_age(history.started, now), format_last_change(history, now));
  for (const auto& [root, fault] : root_faults) text += fmt::format("root {}: {}\n", root, fault);
  for (const acme::Manager::State& order : orders) {
    text += fmt::format("certificate {}: {}, {}\n", order.name, order.word, order.sentence);
  }
  text += "PID      GENERATION  STATE     CONNECTIONS";
  for (const auto& [id, child] : children) {
    const Supervisor::Worker& worker = supervisor.workers().at(id);
    text += fmt::format("\n{:<8} {:<11} {:<9} {}", child->pid(), worker.generation,
                        state_name(worker.state), child->stats().open_connections.get());
  }
  return text;
}

}  // namespace baton::master
