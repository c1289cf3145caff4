#pragma once

#include <string>

#include "server/files/store.hpp"

namespace baton::files {

/// Gives the rule files of a root, parsed. Every request asks the store for both files, so they are
/// as fresh as any other. What was parsed is cached under their tags, like any derived file.
class RuleStore : Pinned {
 public:
  RuleStore(EventLoop& loop, Store& store, FileCache& cache);

  /// As http::Services::find_rules.
  http::FoundRules find(const config::Root& root, Wait& wait);

 private:
  http::Found read(const config::Root& root, std::string_view path, Wait& wait);
  void remember(const std::string& key, const std::string& root, const http::FoundRules& found);

  Store& store_;
  FileCache& cache_;
  Cache<bool> reported_;  // The versions whose faults were logged, which outlasts their eviction.
  std::string key_;
  SharedJobs jobs_;
};

}  // namespace baton::files
