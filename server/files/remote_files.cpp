#include "server/files/remote_files.hpp"

#include <vector>

namespace baton::files {
namespace {

constexpr Duration sweep_interval = 1s;

}  // namespace

RemoteFiles::RemoteFiles(EventLoop& loop)
    : closer_(loop, {.threads = 1}), sweep_(loop.timers(), [this] { close_unused(); }) {}

void RemoteFiles::add(const std::shared_ptr<const Content>& content) {
  open_.insert(content);
  if (!sweep_.running()) sweep_.start(sweep_interval);
}

void RemoteFiles::close_unused() {
  if (open_.empty()) return;
  sweep_.start(sweep_interval);
  if (closer_.full()) return;
  auto unused = std::make_shared<std::vector<std::shared_ptr<const Content>>>();
  std::erase_if(open_, [&](const std::shared_ptr<const Content>& content) {
    return content.use_count() == 1 && unused->emplace_back(content);
  });
  closer_.submit([unused] { unused->clear(); }, [] {});
}

}  // namespace baton::files
