#include "server/master/credential_watch.hpp"

#include <sys/inotify.h>

#include "core/inotify.hpp"

namespace baton::master {
namespace {

constexpr Duration rotation_interval = 500ms;
constexpr std::size_t paths_per_rotation = 250;
// A file is read once it has stayed the same for a moment, or has kept changing for too long.
constexpr Duration settle_time = 100ms;
constexpr Duration max_unsettled_time = 1s;

struct Look {
  FileVersion version;
  std::vector<int> watches;
};

/// Watches both the file and, if the path is a link, the link: certbot replaces links, and
/// Kubernetes what they lead to. Either way the old one loses a name, which raises IN_ATTRIB.
std::vector<int> add_watches(int inotify, const std::string& path) {
  constexpr std::uint32_t events = IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF;
  return {::inotify_add_watch(inotify, path.c_str(), events),
          ::inotify_add_watch(inotify, path.c_str(), events | IN_DONT_FOLLOW)};
}

}  // namespace

CredentialWatch::CredentialWatch(EventLoop& loop, DiskGuard& disk, OnChange on_change)
    : loop_(loop),
      disk_(disk),
      on_change_(std::move(on_change)),
      timer_(loop.timers(), [this] { poll(); }) {}

void CredentialWatch::watch(const std::map<std::string, FileVersion>& files) {
  std::erase_if(files_, [&](const auto& entry) { return !files.contains(entry.first); });
  std::erase_if(suspects_, [&](const std::string& path) { return !files.contains(path); });
  for (const auto& [path, version] : files) {
    if (std::exchange(files_[path].reported, version) != version) suspects_.insert(path);
  }
  if (files_.empty()) return;
  if (!inotify_) {
    inotify_ = share(UniqueFd(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)));
    if (*inotify_) events_.emplace(loop_, inotify_->get(), [this] { read_events(); });
  }
  if (!timer_.running()) timer_.start(settle_time);
}

void CredentialWatch::poll() {
  std::set<std::string> paths = suspects_;
  if (loop_.now() >= next_rotation_) {
    next_rotation_ = loop_.now() + rotation_interval;
    paths.merge(next_in_rotation(files_, last_in_rotation_, paths_per_rotation));
  }
  const auto look_at = [suspects = suspects_, inotify = inotify_](const std::string& path) {
    // The watch comes first, so that no change falls between it and the look.
    Look look;
    if (suspects.contains(path)) look.watches = add_watches(inotify->get(), path);
    look.version = FileVersion::of(path);
    return look;
  };
  std::set<std::string> settled;
  for (const auto& [path, look] : disk_.for_each(paths, DiskGuard::short_patience, look_at)) {
    suspects_.erase(path);
    for (const int watch : look.watches) {
      if (watch >= 0) paths_by_watch_[watch].insert(path);
    }
    if (has_settled(path, look.version)) settled.insert(path);
  }
  if (!settled.empty()) {
    for (const std::string& path : on_change_(settled)) {
      if (files_.contains(path)) files_.at(path).reported.reset();
    }
  }
  if (!files_.empty()) timer_.start(suspects_.empty() ? rotation_interval : settle_time);
}

bool CredentialWatch::has_settled(const std::string& path, const FileVersion& version) {
  File& file = files_.at(path);
  const bool is_steady = std::exchange(file.last_seen, version) == version && file.changing_since;
  if (version == file.reported) {
    file.changing_since.reset();
    return false;
  }
  const TimePoint since = file.changing_since.value_or(loop_.now());
  if (!is_steady && loop_.now() - since < max_unsettled_time) {
    file.changing_since = since;
    suspects_.insert(path);
    return false;
  }
  file.reported = version;
  file.changing_since.reset();
  return true;
}

void CredentialWatch::read_events() {
  const bool is_complete = read_inotify(inotify_->get(), [&](const InotifyEvent& event) {
    const auto watched = paths_by_watch_.extract(event.watch);
    if (watched.empty()) return;
    // One event is enough, and the next look watches whatever the path leads to by then.
    ::inotify_rm_watch(inotify_->get(), event.watch);
    for (const std::string& path : watched.mapped()) {
      if (files_.contains(path)) suspects_.insert(path);
    }
  });
  if (is_complete) return;
  for (const auto& [path, file] : files_) suspects_.insert(path);
}

}  // namespace baton::master
