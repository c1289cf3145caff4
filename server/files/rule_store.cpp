#include "server/files/rule_store.hpp"

#include <algorithm>

#include "core/log.hpp"

namespace baton::files {
namespace {

using Kind = http::Found::Kind;

// Parsing so little takes less time than handing it to a thread would.
constexpr std::uint64_t max_size_to_parse_on_loop = 1024;
constexpr std::size_t bytes_for_reported = 512 * 1024;

std::uint64_t size_of(const FilePointer& file) {
  return file ? file->size : 0;
}

/// A file that is too large may hold a guard, so it fails requests, as one that cannot be read
/// does.
http::FoundRules parse(const FilePointer& redirects, const FilePointer& headers, std::string key) {
  if (std::max(size_of(redirects), size_of(headers)) > http::max_rule_file_size)
    return {Kind::failed};
  const auto text = [](const FilePointer& file) {
    return file ? std::string_view(file->content->bytes) : "";
  };
  return {Kind::file,
          std::make_shared<http::RuleFiles>(text(redirects), text(headers), std::move(key))};
}

}  // namespace

RuleStore::RuleStore(EventLoop& loop, Store& store, FileCache& cache)
    : store_(store), cache_(cache), reported_(bytes_for_reported), jobs_(loop, {.threads = 2}, 1) {}

http::FoundRules RuleStore::find(const config::Root& root, Wait& wait) {
  const http::Found redirects = read(root, http::redirects_path, wait);
  if (!redirects.file && redirects.kind != Kind::missing) return {redirects.kind};
  const http::Found headers = read(root, http::headers_path, wait);
  if (!headers.file && (headers.kind != Kind::missing || !redirects.file)) return {headers.kind};

  key_.assign("rules ");
  if (redirects.file) key_ += redirects.file->tag;
  key_.append(root.path);
  if (headers.file) key_ += headers.file->tag;
  if (const http::FoundRules* cached = cache_.find_rules(key_)) return *cached;
  const Key<http::FoundRules> job{key_};
  if (const auto awaited = wait.result(job)) return *awaited;
  const std::uint64_t size = size_of(redirects.file) + size_of(headers.file);
  if (size <= max_size_to_parse_on_loop) {
    http::FoundRules found = parse(redirects.file, headers.file, key_);
    remember(key_, root.path, found);
    return found;
  }
  // Each root is a group of its own, so that one tenant never has both threads.
  jobs_.run(
      job, wait,
      [redirects, headers, key = key_] {
        return std::make_shared<http::FoundRules>(parse(redirects.file, headers.file, key));
      },
      [this, key = key_, path = root.path](const auto& found) { remember(key, path, found); },
      StringHash()(root.path));
  return {Kind::not_yet};
}

http::Found RuleStore::read(const config::Root& root, std::string_view path, Wait& wait) {
  http::Found found = store_.find({.root = root,
                                   .path = path,
                                   .media_type = "text/plain",
                                   .read_up_to = http::max_rule_file_size},
                                  wait);
  return found.kind == Kind::folder ? http::Found{} : found;
}

void RuleStore::remember(const std::string& key, const std::string& root,
                         const http::FoundRules& found) {
  if (found.kind == Kind::unavailable) return;
  cache_.put_rules(key, found);
  if ((found.files && found.files->faults.lines.empty()) || reported_.find(key) != nullptr) return;
  reported_.put(key, true, 0);
  if (!found.files) {
    return log::error("{} has a rule file of over 1 MiB, which may hold a guard, so it answers 500",
                      root);
  }
  for (const std::string& fault : found.files->faults.lines) log::warn("{}{}", root, fault);
}

}  // namespace baton::files
