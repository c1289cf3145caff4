#include "server/master/root_watch.hpp"

#include "core/log.hpp"

namespace baton::master {
namespace {

constexpr Duration poll_interval = 500ms;
constexpr std::size_t roots_per_poll = 100;
// A busy machine or a disk that spins up is no reason to fail /readyz.
constexpr Duration max_silence = 5s;

}  // namespace

RootWatch::RootWatch(EventLoop& loop, DiskGuard& disk, std::function<void()> on_change)
    : loop_(loop),
      disk_(disk),
      on_change_(std::move(on_change)),
      timer_(loop.timers(), [this] { poll(); }) {}

void RootWatch::watch(const config::Config& config, std::optional<User> user,
                      const RootFaults& known) {
  user_ = std::move(user);
  const std::set<std::string> named = roots_of(config);
  const auto is_dropped = [&](const auto& entry) { return !named.contains(entry.first); };
  std::erase_if(roots_, is_dropped);
  std::erase_if(faults_, is_dropped);
  for (const std::string& root : named) roots_.try_emplace(root);
  for (const auto& [root, fault] : known) note(root, fault);
  if (!timer_.running()) timer_.start(poll_interval);
}

void RootWatch::poll() {
  std::vector<std::string> chosen;
  auto next = roots_.upper_bound(last_in_rotation_);
  for (std::size_t i = 0; i < std::min(roots_per_poll, roots_.size()); ++i, ++next) {
    if (next == roots_.end()) next = roots_.begin();
    chosen.push_back(last_in_rotation_ = next->first);
  }
  const auto faults = check_roots(disk_, chosen, user_, DiskGuard::short_patience);
  bool has_changed = false;
  for (std::size_t i = 0; i < chosen.size(); ++i) has_changed |= note(chosen[i], faults[i]);
  if (has_changed) on_change_();
  timer_.start(poll_interval);
}

/// `fault` is empty for a root that is fine, and missing for one that did not answer.
/// Returns whether the root has been lost or is back.
bool RootWatch::note(const std::string& root, const std::optional<std::string>& fault) {
  std::optional<TimePoint>& silent_since = roots_.at(root);
  silent_since = fault ? std::nullopt : std::optional(silent_since.value_or(loop_.now()));
  if (silent_since && loop_.now() - *silent_since < max_silence) return false;
  if (fault && fault->empty()) {
    if (faults_.erase(root) == 0) return false;
    log::info("the root {} is back", root);
    return true;
  }
  const auto [entry, is_new] = faults_.try_emplace(root, fault.value_or(silence_of(root)));
  if (is_new) log::error("{}; its files cannot be served until that is mended", entry->second);
  return is_new;
}

}  // namespace baton::master
