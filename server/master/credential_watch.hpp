#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/event_loop.hpp"
#include "core/file_version.hpp"

namespace baton::master {

/// Notices changes to password, certificate and key files. It polls their paths, which sees through
/// the link swaps of certbot and Kubernetes as inotify would not.
class CredentialWatch : Pinned {
 public:
  using Versions = std::map<std::string, FileVersion>;

  /// `on_change` runs once the files have changed and then stayed the same for a moment. Until
  /// watch() is called again, which shows that they were applied, it is repeated now and then.
  CredentialWatch(EventLoop& loop, std::function<void()> on_change);

  void watch(Versions as_read);

 private:
  void poll();

  std::function<void()> on_change_;
  Timer timer_;
  Versions applied_;
  Versions last_seen_;
  int polls_unchanged_ = 0;
};

}  // namespace baton::master
