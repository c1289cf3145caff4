#include "server/master/root_watch.hpp"

#include "core/log.hpp"

namespace baton::master {
namespace {

constexpr Duration poll_interval = 500ms;
constexpr std::size_t roots_per_poll = 100;
// A busy machine or a disk that spins up is no reason to fail /readyz.
constexpr Duration max_silence = 5s;

}  // namespace

RootWatch::RootWatch(EventLoop& loop, DiskGuard& disk, std::function<void(bool)> report)
    : loop_(loop),
      disk_(disk),
      report_(std::move(report)),
      timer_(loop.timers(), [this] { poll(); }) {}

void RootWatch::watch(const config::Config& config, std::optional<User> user,
                      const RootFaults& known) {
  user_ = std::move(user);
  const std::set<std::string> named = roots_of(config);
  const auto is_dropped = [&](const auto& entry) { return !named.contains(entry.first); };
  std::erase_if(roots_, is_dropped);
  std::erase_if(faults_, is_dropped);
  for (const std::string& root : named) roots_.try_emplace(root);
  for (const auto& [root, fault] : known) note(root, known);
  report_(has_lost_all());
  if (!timer_.running()) timer_.start(poll_interval);
}

void RootWatch::poll() {
  const std::set<std::string> chosen = next_in_rotation(roots_, last_in_rotation_, roots_per_poll);
  const RootFaults found = check_roots(disk_, chosen, user_, DiskGuard::short_patience);
  for (const std::string& root : chosen) note(root, found);
  report_(has_lost_all());
  timer_.start(poll_interval);
}

/// `found` is a result of check_roots().
void RootWatch::note(const std::string& root, const RootFaults& found) {
  std::optional<TimePoint>& silent_since = roots_.at(root);
  silent_since =
      found.contains(root) ? std::nullopt : std::optional(silent_since.value_or(loop_.now()));
  if (silent_since && loop_.now() - *silent_since < max_silence) return;
  const std::string fault = silent_since ? silence_of(root) : found.at(root);
  if (fault.empty()) {
    if (faults_.erase(root) > 0) log::info("the root {} is back", root);
  } else if (faults_.emplace(root, fault).second) {
    log::error("{}; its files cannot be served until that is mended", fault);
  }
}

}  // namespace baton::master
