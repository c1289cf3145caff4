#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/event_loop.hpp"
#include "core/file_version.hpp"
#include "server/master/disk_guard.hpp"

namespace baton::master {

/// Notices changes to password, certificate and key files. It polls their paths, which sees every
/// kind of change, but only so many at a time, so that it costs little with thousands of them.
/// inotify tells it which to look at first.
class CredentialWatch : Pinned {
 public:
  /// Gets paths that have changed and then settled. Returns those to report again shortly.
  using OnChange = std::function<std::vector<std::string>(const std::set<std::string>&)>;

  /// `disk` must outlive this.
  CredentialWatch(EventLoop& loop, DiskGuard& disk, OnChange on_change);

  /// `files` has the version that each path had when it was read.
  void watch(const std::map<std::string, FileVersion>& files);

 private:
  struct File {
    std::optional<FileVersion> reported;
    FileVersion last_seen;
    std::optional<TimePoint> changing_since;
  };

  void poll();
  bool has_settled(const std::string& path, const FileVersion& version);
  void read_events();

  EventLoop& loop_;
  DiskGuard& disk_;
  OnChange on_change_;
  Timer timer_;
  std::map<std::string, File> files_;
  std::set<std::string> suspects_;  // To look at soon, and to watch anew.
  std::string last_in_rotation_;
  TimePoint next_rotation_;
  SharedFd inotify_;
  std::optional<Watch> events_;
  std::map<int, std::set<std::string>> paths_by_watch_;
};

}  // namespace baton::master
