#include "server/files/open_files.hpp"

#include <vector>

namespace baton::files {
namespace {

constexpr Duration close_interval = 1s;

}  // namespace

OpenFiles::OpenFiles(EventLoop& loop, Executor& closer, std::size_t limit)
    : closer_(closer), limit_(limit), sweep_(loop.timers(), [this] { sweep(); }) {}

FilePointer OpenFiles::find(const std::string& key, const Snapshot& snapshot) {
  const auto found = files_.find(key);
  if (found == files_.end()) return nullptr;
  Entry& entry = found->second;
  if (entry.file->content->facts != snapshot.file->content->facts) return nullptr;
  entry.was_used = true;
  return entry.file;
}

void OpenFiles::add(const std::string& key, const FilePointer& file) {
  if (file->content->facts->is_remote) remote_.insert(file->content);
  if (files_.size() < limit_ || files_.contains(key)) files_[key] = {file};
  if (!sweep_.running()) sweep_.start(close_interval);
}

bool OpenFiles::clear() {
  return !std::exchange(files_, {}).empty();
}

void OpenFiles::sweep() {
  std::erase_if(files_, [](const auto& entry) { return !entry.second.was_used; });
  for (auto& [key, entry] : files_) entry.was_used = false;
  close_remote_files();
  if (!files_.empty() || !remote_.empty()) sweep_.start(close_interval);
}

void OpenFiles::close_remote_files() {
  if (remote_.empty() || closer_.full()) return;
  auto unused = std::make_shared<std::vector<std::shared_ptr<const Content>>>();
  std::erase_if(remote_, [&](const std::shared_ptr<const Content>& content) {
    return content.use_count() == 1 && unused->emplace_back(content);
  });
  if (!unused->empty()) closer_.submit([unused] { unused->clear(); }, [] {});
}

}  // namespace baton::files
