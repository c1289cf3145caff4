#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "server/http/backend.hpp"
#include "server/http/rule_files.hpp"

namespace baton::http {

/// The rule files of each root, parsed. Every request asks the backend for both files, so they are
/// as fresh as any other, and they are parsed again only when their content has changed.
class RuleFileCache {
 public:
  /// Sets `files` if the result is `file`. It is `missing` if the root has neither.
  Found::Kind find(Backend& backend, const config::Root& root, Wait& wait,
                   std::shared_ptr<const RuleFiles>& files);

 private:
  struct Entry {
    std::string version;
    std::shared_ptr<const RuleFiles> files;  // Null if one is too large.
  };

  std::unordered_map<std::string, Entry> by_root_;
  std::size_t size_ = 0;  // Of the text that was parsed.
  std::string version_;   // A buffer.
};

}  // namespace baton::http
