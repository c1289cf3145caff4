#pragma once

#include <string>
#include <unordered_map>

#include "server/http/backend.hpp"
#include "server/http/rule_files.hpp"

namespace baton::http {

/// The rule files of each root, parsed. Every request asks the backend for both files, so they are
/// as fresh as any other, and a file is parsed again only when its content has changed.
class RuleFileCache {
 public:
  template <class Parsed>
  struct Version {
    std::string tag;  // Empty if there is no file.
    std::size_t size = 0;
    Parsed rules;
  };

  struct Files {
    Version<RedirectsFile> redirects;
    Version<HeadersFile> headers;
  };

  struct Result {
    Found::Kind kind = Found::Kind::missing;  // `missing` if the root has neither file.
    Files* files = nullptr;                   // For `file`. It lasts until the next call.
  };

  Result find(Backend& backend, const config::Root& root, Wait& wait);

 private:
  template <class Parsed>
  void update(Version<Parsed>& version, const File* file, const std::string& root,
              std::string_view path);

  std::unordered_map<std::string, Files> by_root_;
  std::size_t size_ = 0;  // Of the text that was parsed.
};

}  // namespace baton::http
