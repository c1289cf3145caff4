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
    log::warn("{}{}:{}: {}", root, path, fault.line, fault.message);
  }
  if (faults.size() > shown) {
    log::warn("{}{}: {} more lines have mistakes", root, path, faults.size() - shown);
  }
}

std::shared_ptr<const RuleFiles> parse(const File* redirects, const File* headers,
                                       const std::string& root, const std::string& version) {
  for (const auto& [file, path] : {std::pair(redirects, redirects_path), {headers, headers_path}}) {
    if (file == nullptr || file->size <= max_file_size) continue;
    log::error("{}{} is larger than 1 MiB, and may hold a guard, so requests get 500", root, path);
    return nullptr;
  }
  const auto text = [](const File* file) { return file != nullptr ? file->content->bytes : ""; };
  auto files = std::make_shared<const RuleFiles>(text(redirects), text(headers), version);
  report(files->redirects.faults, root, redirects_path);
  report(files->headers.faults, root, headers_path);
  return files;
}

}  // namespace

Found::Kind RuleFileCache::find(Backend& backend, const config::Root& root, Wait& wait,
                                std::shared_ptr<const RuleFiles>& files) {
  const Found redirects = read(backend, root, redirects_path, wait);
  if (!is_settled(redirects)) return redirects.kind;
  const Found headers = read(backend, root, headers_path, wait);
  if (!is_settled(headers)) return headers.kind;
  if (!redirects.file && !headers.file) return Found::Kind::missing;
  version_.assign(redirects.file ? std::string_view(redirects.file->tag) : "-")
      .append(headers.file ? std::string_view(headers.file->tag) : "-");
  if (size_ > max_total_size) by_root_.clear(), size_ = 0;
  Entry& entry = by_root_[root.path];
  if (entry.version != version_) {
    entry = {version_, parse(redirects.file.get(), headers.file.get(), root.path, version_)};
    size_ += (redirects.file ? redirects.file->size : 0) + (headers.file ? headers.file->size : 0);
  }
  files = entry.files;
  return files ? Found::Kind::file : Found::Kind::failed;
}

}  // namespace baton::http
