#include "server/files/lister.hpp"

#include <deque>

#include "server/http/deploy_paths.hpp"

namespace baton::files {
namespace {

using http::Folder;
using Kind = http::Found::Kind;

constexpr std::size_t max_small_entries = 1000;

/// At its peak: the entry, its place in the sort, and its row in a page that has just doubled.
std::size_t memory_to_list(std::string_view name) {
  return 288 + 4 * name.size();
}

struct Listing {
  static Listing failure(Error error) { return {{error.outcome()}, error}; }

  http::Found found{Kind::unavailable};
  Error error;
  bool is_too_large = false;  // For the queue that it was in.
};

/// All that a thread needs to make one listing.
struct ListingJob {
  Listing run() const {
    Opened opened = file_system.open(request.root, request.path, OpenFor::listing);
    if (opened.error) return Listing::failure(opened.error);
    Resolved real = real_path_of(file_system, request, opened.origin);
    if (real.error) return Listing::failure(real.error);
    if (!real.path.empty() && !real.path.ends_with('/')) real.path += '/';

    // Names come first, since they tell cheaply whether the folder is too large.
    MemoryBudget::Charge charge = memory.charge(0);
    std::deque<std::string> names;
    std::optional<Listing> refusal;
    const Error error = file_system.read_names(opened.fd.get(), [&](std::string_view name) {
      const std::size_t more = memory_to_list(name);
      if (!may_be_large && names.size() == max_small_entries) refusal = {.is_too_large = true};
      if (may_be_large && !memory.has_room_for(more))
        refusal = Listing::failure({Error::Kind::no_memory});
      charge.resize(charge.size() + more);
      names.emplace_back(name);
      return !refusal;
    });
    if (error) return Listing::failure(error);
    if (refusal) return *refusal;

    Folder folder = describe_all(opened.fd.get(), real.path, std::move(names));
    folder.ignores_case = real.ignores_case;
    std::string bytes = render(std::move(folder));
    auto page = make_derived_file(std::move(bytes), memory, media_type);
    page->real_path = std::move(real.path);
    page->ignores_case = real.ignores_case;
    return {{Kind::file, std::move(page)}};
  }

  Folder describe_all(int fd, const std::string& real_folder, std::deque<std::string> names) const {
    Folder folder{.real_path = real_folder};
    folder.entries.reserve(names.size());
    for (; !names.empty(); names.pop_front()) {
      if (auto entry = describe(fd, real_folder, names.front())) {
        folder.entries.push_back(std::move(*entry));
      }
    }
    return folder;
  }

  /// Nothing for what a request could not fetch either, such as a FIFO or a dangling link.
  std::optional<Folder::Entry> describe(int fd, const std::string& real_folder,
                                        const std::string& name) const {
    Status status = file_system.lstat(name.c_str(), fd);
    Folder::Entry entry{name};
    if (status.type == Status::Type::link) {
      const Opened target = file_system.open(request.root, request.path + name, OpenFor::stat);
      if (target.error) return std::nullopt;
      status = file_system.fstat(target.fd.get());
      entry.real_path = http::through_targets(target.origin.link_target);
    } else if (!real_folder.empty()) {
      entry.real_path = real_folder + name;
    }
    if (status.type == Status::Type::other ||
        request.policy->secrets.has(name, status.version, file_system)) {
      return std::nullopt;
    }
    entry.is_folder = status.type == Status::Type::folder;
    entry.size = entry.is_folder ? 0 : status.version.size;
    entry.modified = status.version.modified.seconds;
    return entry;
  }

  FileSystem& file_system;
  LoadRequest request;
  MemoryBudget memory;
  http::FolderView::Render render;
  std::string media_type;
  bool may_be_large;
};

}  // namespace

Lister::Lister(EventLoop& loop, FileSystem& file_system, Disks& disks, Store& store,
               FileCache& cache)
    : file_system_(file_system),
      disks_(disks),
      store_(store),
      cache_(cache),
      large_jobs_(loop, {.threads = 2, .is_background = true}, 1) {}

http::Found Lister::list(const http::Lookup& lookup, const http::FolderView& view, Wait& wait) {
  std::string key =
      fmt::format("listing {} {} {}", store_.generation(), view.key, lookup.root.path);
  auto listing = wait.result(Key<Listing>{key});
  if (!listing) return park(key, Size::small, lookup, view, wait);
  if (listing->is_too_large) {
    listing = wait.result(Key<Listing>{key.insert(0, "large ")});
    if (!listing) return park(key, Size::large, lookup, view, wait);
  }
  return listing->found.file ? share(key, listing->found) : listing->found;
}

http::Found Lister::park(const std::string& key, Size size, const http::Lookup& lookup,
                         const http::FolderView& view, Wait& wait) {
  ListingJob job{file_system_,
                 {.root = lookup.root, .path = std::string(lookup.path), .policy = store_.policy()},
                 cache_.memory(),
                 view.make_render(),
                 view.media_type,
                 size == Size::large};
  auto done = [this, path = lookup.root.path + job.request.path](const Listing& listing) {
    if (listing.error) store_.report(path, listing.error);
  };
  (size == Size::large ? large_jobs_ : disks_.reads)
      .run(
          Key<Listing>{key}, wait,
          [job = std::move(job)] { return std::make_shared<Listing>(job.run()); }, std::move(done),
          store_.disk_of(lookup.root, lookup.path));
  return {Kind::not_yet};
}

/// Slow clients of an unchanged folder all get one copy of its page.
http::Found Lister::share(const std::string& key, const http::Found& page) {
  const http::Found* same = cache_.find_derived(key);
  if (same != nullptr && same->file->tag == page.file->tag &&
      same->file->real_path == page.file->real_path) {
    return *same;
  }
  cache_.put_derived(key, page);
  return page;
}

}  // namespace baton::files
