#include "server/files/lister.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <cerrno>

namespace baton::files {
namespace {

using http::Folder;

// Its page is some 50 MB, which is more than a browser can show.
constexpr std::size_t max_entries = 500'000;
constexpr std::size_t max_frugal_page_size = 16 * 1024;
constexpr ThreadPool::Size pool_size{.threads = 2, .is_background = true};

/// Nothing for what a request could not fetch either, such as a FIFO or a dangling link.
std::optional<Folder::Entry> describe(int folder, const Opened& opened, const LoadRequest& request,
                                      const std::string& name) {
  struct stat status {};
  if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  Folder::Entry entry{name};
  if (S_ISLNK(status.st_mode)) {
    const Opened target = open_beneath(request.root, request.path + name, O_PATH, Thread::pool,
                                       *request.file_systems);
    if (!target.fd || ::fstat(target.fd.get(), &status) != 0) return std::nullopt;
    entry.real_path = target.real_path;
  } else if (!opened.real_path.empty()) {
    entry.real_path = opened.real_path + (opened.real_path == "/" ? "" : "/") + name;
  }
  entry.is_folder = S_ISDIR(status.st_mode);
  if (!entry.is_folder && !S_ISREG(status.st_mode)) return std::nullopt;
  if (request.secrets->has(name, status)) return std::nullopt;
  entry.size = entry.is_folder ? 0 : static_cast<std::uint64_t>(status.st_size);
  entry.modified = status.st_mtim.tv_sec;
  return entry;
}

Loaded make_listing(const LoadRequest& request, const http::FolderView& view) {
  Opened opened = open_beneath(request.root, request.path, O_RDONLY | O_DIRECTORY, Thread::pool,
                               *request.file_systems);
  if (!opened.fd) return failure(opened.error);
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(opened.fd.get()), ::closedir);
  if (!stream) return failure(errno);
  const int descriptor = opened.fd.release();
  Folder folder;
  while (true) {
    errno = 0;
    const dirent* item = ::readdir(stream.get());
    if (item == nullptr) break;
    const std::string name = item->d_name;
    if (name == "." || name == "..") continue;
    if (auto entry = describe(descriptor, opened, request, name)) {
      folder.entries.push_back(std::move(*entry));
    }
    if (folder.entries.size() > max_entries) return failure(EFBIG);
  }
  if (errno != 0) return failure(errno);
  auto page = make_file(view.render(std::move(folder)), view.media_type);
  page->real_path = opened.real_path.size() > 1 ? opened.real_path + "/" : opened.real_path;
  return {{http::Found::Kind::file, std::move(page)}};
}

}  // namespace

Lister::Lister(EventLoop& loop, Store& store) : store_(store), jobs_(loop, pool_size) {}

http::Found Lister::list(const http::Lookup& lookup, const http::FolderView& view, Wait& wait) {
  const std::string key = "listing " + view.key;
  const LoadRequest request = store_.request_for(lookup);
  const auto awaited = wait.result<Loaded>(key);
  if (!awaited) {
    jobs_.run(
        key, wait,
        [request, view] { return std::make_shared<Loaded>(make_listing(request, view)); },
        [this, request](const Loaded& result) { store_.report(request, result); });
    return {http::Found::Kind::not_yet};
  }
  if (!awaited->found.file) return awaited->found;
  // Slow clients of an unchanged folder then share one copy.
  const http::Found* same = store_.find_derived(key);
  const http::File& page = *awaited->found.file;
  if (same != nullptr && same->file->tag == page.tag && same->file->real_path == page.real_path) {
    return *same;
  }
  if (store_.is_short_of_memory() && page.size > max_frugal_page_size && !page.content->receipt) {
    return {http::Found::Kind::unavailable};
  }
  store_.keep_derived(key, awaited->found);
  return awaited->found;
}

}  // namespace baton::files
