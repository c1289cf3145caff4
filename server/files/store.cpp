#include "server/files/store.hpp"

#include <cerrno>

namespace baton::files {
namespace {

using Kind = http::Found::Kind;

// An open descriptor keeps a deleted file's disk space and blocks an unmount.
constexpr Duration sweep_interval = 1s;

std::size_t memory_of(const http::File& file) {
  const std::size_t content = file.content ? file.content->bytes.size() : 0;
  return sizeof file + sizeof(Content) + file.fields.capacity() + 160 + content;
}

void drop_descriptor(Loaded& loaded) {
  auto file = std::make_shared<http::File>(*loaded.found.file);
  file->content.reset();
  loaded.found.file = std::move(file);
}

bool holds_descriptor(const Loaded& loaded) {
  return loaded.found.file->content && loaded.found.file->content->file;
}

}  // namespace

Store::Store(EventLoop& loop, SharedJobs& jobs, http::MediaTypes types, Limits limits)
    : loop_(loop),
      jobs_(jobs),
      types_(std::move(types)),
      limits_(limits),
      cache_(limits.bytes),
      sweep_(loop.timers(), [this] {
        close_files_unused_since(std::exchange(last_sweep_turn_, loop_.turn_number()));
      }) {}

http::Found Store::find(const config::Root& root, std::string_view path, Wait& wait) {
  make_key(root, path);
  if (const auto awaited = wait.result<Loaded>(key_)) return awaited->found;
  Entry* entry = cache_.find(key_);
  if (entry != nullptr && entry->loaded.found.file->content &&
      (entry->checked_turn >= wait.turn() || is_current(*entry, root, path))) {
    return entry->loaded.found;
  }
  return reload({root, std::string(path), types_.of(path), entry ? entry->loaded : Loaded{}}, wait);
}

/// Up to its NUL the key is the file's full path. The rest tells apart roots that share the file,
/// since a link may be inside one and outside the other.
void Store::make_key(const config::Root& root, std::string_view path) {
  key_.assign(root.path).append(path) += '\0';
  if (root.symlinks == config::Symlinks::inside) append_number(key_, root.path.size());
}

bool Store::is_current(Entry& entry, const config::Root& root, std::string_view path) {
  const Loaded& loaded = entry.loaded;
  if (!loaded.settled) return false;
  const bool follow = root.symlinks == config::Symlinks::any || loaded.through_link;
  struct stat status {};
  if ((follow ? ::stat : ::lstat)(key_.c_str(), &status) != 0) return false;
  if (Version(status) != loaded.version) return false;
  // The same file may by now be outside the root, with a link left in its place.
  if (loaded.through_link && !resolve_inside(root.path, std::string(path))) return false;
  if (!follow && !folders_are_real(root, path)) return false;
  entry.checked_turn = loop_.turn_number();
  return true;
}

bool Store::folders_are_real(const config::Root& root, std::string_view path) {
  for (std::size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    const std::string_view folder = std::string_view(key_).substr(0, root.path.size() + end);
    CheckedFolder& checked = checked_folders_[StringHash()(folder) % checked_folders_.size()];
    if (checked.turn == loop_.turn_number() && checked.path == folder) continue;
    checked.path = folder;
    struct stat status {};
    const bool is_real = ::lstat(checked.path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
    checked.turn = is_real ? loop_.turn_number() : 0;
    if (!is_real) return false;
  }
  return true;
}

http::Found Store::reload(const LoadRequest& request, Wait& wait) {
  Loaded loaded = load(request, Thread::loop);
  if (loaded.error == EMFILE && !open_files_.empty()) {
    close_files_unused_since(UINT64_MAX);
    loaded = load(request, Thread::loop);
  }
  if (loaded.found.kind != Kind::not_yet) {
    remember(key_, loaded, loop_.turn_number());
    report(request, loaded);
    return loaded.found;
  }
  jobs_.run(
      key_, wait, [request] { return std::make_shared<Loaded>(load(request, Thread::pool)); },
      [this, request, key = key_, turn = loop_.turn_number()](const SharedJobs::Result& result) {
        const Loaded& done = *std::static_pointer_cast<const Loaded>(result);
        remember(key, done, turn);
        report(request, done);
      });
  return loaded.found;
}

void Store::remember(const std::string& key, const Loaded& loaded, std::uint64_t turn) {
  if (loaded.found.kind != Kind::file) return cache_.erase(key);
  Entry entry{loaded, turn};
  if (holds_descriptor(loaded)) {
    if (open_files_.size() < limits_.open_files) open_files_.insert(key);
    if (!open_files_.contains(key)) drop_descriptor(entry.loaded);
    if (!sweep_.running()) sweep_.start(sweep_interval);
  }
  cache_.put(key, std::move(entry), memory_of(*loaded.found.file));
}

void Store::report(const LoadRequest& request, const Loaded& loaded) {
  const Kind kind = loaded.found.kind;
  if (loaded.error == EXDEV) {
    link_reports_.write(log::Level::warn, loop_.now(),
                        fmt::format("{}{} is not served: it links out of the root. To follow such "
                                    "links, set symlinks = \"any\" for the site",
                                    request.root.path, request.path));
  } else if (kind == Kind::forbidden || kind == Kind::unavailable || kind == Kind::failed) {
    error_reports_.write(log::Level::error, loop_.now(),
                         fmt::format("cannot read {}{}: {}", request.root.path, request.path,
                                     error_text(loaded.error)));
  }
}

void Store::close_files_unused_since(std::uint64_t turn) {
  std::erase_if(open_files_, [&](const std::string& key) {
    Entry* entry = cache_.peek(key);
    if (entry == nullptr || !holds_descriptor(entry->loaded)) return true;
    if (entry->checked_turn > turn) return false;
    drop_descriptor(entry->loaded);
    return true;
  });
  if (!open_files_.empty()) sweep_.start(sweep_interval);
}

}  // namespace baton::files
