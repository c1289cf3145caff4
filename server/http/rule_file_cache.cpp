#include "server/http/rule_file_cache.hpp"

#include <algorithm>

#include "core/log.hpp"

namespace baton::http {
namespace {

constexpr std::uint64_t max_file_size = 1024 * 1024;
constexpr std::size_t max_total_size = 8 * max_file_size;
constexpr std::size_t max_faults_logged = 20;

Found read(Backend& backend, const config::Root& root, std::string_view path, Wait& wait) {
  Found found = backend.find(
      {.root = root, .path = path, .media_type = "text/plain", .read_up_to = max_file_size}, wait);
  return found.kind == Found::Kind::folder ? Found{} : found;
}

bool is_settled(const Found& found) {
  return found.kind == Found::Kind::file || found.kind == Found::Kind::missing;
}

void report(const std::vector<RuleFault>& faults, std::string_view root, std::string_view path) {
  const std::size_t shown = std::min(faults.size(), max_faults_logged);
  for (const RuleFault& fault : std::span(faults).first(shown)) {
    log::warn("{}{}:{}: skipped: {}", root, path, fault.line, fault.message);
  }
  if (faults.size() > shown) {
    log::warn("{}{}: {} more lines were skipped", root, path, faults.size() - shown);
  }
}

}  // namespace

RuleFileCache::Result RuleFileCache::find(Backend& backend, const config::Root& root, Wait& wait) {
  const Found redirects = read(backend, root, redirects_path, wait);
  if (!is_settled(redirects)) return {redirects.kind};
  const Found headers = read(backend, root, headers_path, wait);
  if (!is_settled(headers)) return {headers.kind};
  if (!redirects.file && !headers.file) return {};
  if (size_ > max_total_size) *this = {};
  Files& files = by_root_[root.path];
  update(files.redirects, redirects.file.get(), root.path, redirects_path);
  update(files.headers, headers.file.get(), root.path, headers_path);
  return {Found::Kind::file, &files};
}

template <class Parsed>
void RuleFileCache::update(Version<Parsed>& version, const File* file, const std::string& root,
                           std::string_view path) {
  if (file != nullptr ? file->tag == version.tag : version.tag.empty()) return;
  size_ -= version.size;
  version = {};
  if (file == nullptr) return;
  version.tag = file->tag;
  if (file->size > max_file_size) {
    return log::error("{}{} is ignored: it is larger than 1 MiB", root, path);
  }
  std::vector<RuleFault> faults;
  version.rules = Parsed(file->content->bytes, faults);
  version.size = file->size;
  size_ += version.size;
  report(faults, root, path);
}

}  // namespace baton::http
