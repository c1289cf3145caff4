#include "server/files/store.hpp"

#include <cerrno>

namespace baton::files {
namespace {

using Kind = http::Found::Kind;

// An open descriptor keeps a deleted file's disk space and blocks an unmount.
constexpr Duration sweep_interval = 1s;
// Up to here, a copy in memory is as quick as sendfile, and cannot change while it is being sent.
constexpr std::uint64_t max_size_in_memory = 128 * 1024;
// Past half the cache, the rest is for tags: copies that push each other out cost more than they
// save.
constexpr std::uint64_t crowded_size_in_memory = 32 * 1024;
constexpr std::uint64_t frugal_size_in_memory = 4096;
constexpr std::size_t max_bytes_beyond_cache = 24 * 1024 * 1024;
constexpr Duration popular_interval = 50ms;
constexpr std::size_t bytes_for_missing_paths = 256 * 1024;
// After longer, the kernel may have forgotten the path, and a stat would wait for the disk.
constexpr Duration max_age_for_stat = 5s;

std::size_t memory_of(const http::File& file) {
  const Content& content = *file.content;
  const std::size_t facts =
      content.facts ? 1280 + std::min<std::size_t>(file.size >> 14, 65536) : 0;
  return sizeof file + sizeof content + file.fields.memory_size() + file.validators.memory_size() +
         160 + content.bytes.size() + facts;
}

/// With many files, a reply's bytes are not in the CPU's cache. They can arrive during the stat.
void prefetch(const http::File& file) {
  for (const std::string_view bytes : {file.fields.bytes(http::FieldFormat::text),
                                       std::string_view(file.content->bytes).substr(0, 4096)}) {
    for (std::size_t at = 0; at < bytes.size(); at += 64) __builtin_prefetch(&bytes[at], 0, 2);
  }
}

void drop_descriptor(Loaded& loaded) {
  loaded.found.file = with_descriptor(*loaded.found.file, {});
}

bool holds_descriptor(const Loaded& loaded) {
  return static_cast<bool>(loaded.found.file->content->file);
}

}  // namespace

Store::Store(EventLoop& loop, Disks& disks, http::MediaTypes types, Secrets secrets, Limits limits)
    : loop_(loop),
      types_(std::move(types)),
      secrets_(std::move(secrets)),
      limits_(limits),
      disks_(disks),
      cache_(limits.bytes),
      missing_(bytes_for_missing_paths),
      remote_files_(loop),
      sweep_(loop.timers(), [this] {
        close_files_unused_since(std::exchange(last_sweep_turn_, loop_.turn_number()));
      }) {}

http::Found Store::find(const http::Lookup& lookup, Wait& wait) {
  make_key(lookup);
  if (const auto awaited = wait.result<Loaded>(key_)) return awaited->found;
  Entry* entry = cache_.find(key_);
  if (entry != nullptr && !lacks_descriptor(entry->loaded) &&
      (entry->checked.turn >= wait.turn() || is_current(*entry, lookup))) {
    if (!wait.has_waited()) ++hits_;
    return entry->loaded.found;
  }
  if (entry != nullptr && lacks_descriptor(entry->loaded)) {
    if (auto found = reopen_file(*entry)) return *std::move(found);
  }
  if (entry == nullptr && is_still_missing(wait.turn())) return {};
  LoadRequest request = request_for(lookup);
  if (entry != nullptr) request.known = entry->loaded;
  return reload(request, wait);
}

void Store::pin(const http::Lookup& lookup, const std::shared_ptr<const http::File>& file,
                Wait& wait) {
  make_key(lookup);
  wait.keep(key_, std::make_shared<Loaded>(Loaded{{Kind::file, file}}));
}

std::optional<http::Found> Store::reopen_file(Entry& entry) {
  Loaded loaded = entry.loaded;
  if (!reopen(key_.c_str(), loaded)) return std::nullopt;
  ++hits_;
  // A file that was last wanted long ago is not worth a descriptor of its own.
  const bool is_popular = loop_.now() - entry.checked.time < popular_interval;
  if (is_popular && track_descriptor(key_, loaded)) entry.loaded = loaded;
  entry.checked = check_now();
  return loaded.found;
}

LoadRequest Store::request_for(const http::Lookup& lookup) {
  const std::uint64_t most = is_short_of_memory() ? frugal_size_in_memory : max_size_in_memory;
  const bool is_crowded = cache_.size() > cache_.capacity() / 2;
  return {.root = lookup.root,
          .path = std::string(lookup.path),
          .media_type =
              lookup.media_type.empty() ? types_.of(lookup.path) : std::string(lookup.media_type),
          .coding = lookup.coding,
          .max_size_in_memory = is_crowded ? std::min(most, crowded_size_in_memory) : most,
          .max_awkward_size_in_memory = most,
          .secrets = &secrets_,
          .file_systems = &file_systems_};
}

const http::Found* Store::find_derived(std::string_view key) {
  const Entry* entry = cache_.find(key);
  return entry == nullptr ? nullptr : &entry->loaded.found;
}

void Store::keep_derived(std::string_view key, const http::Found& found) {
  if (found.file) count_memory(*found.file->content);
  cache_.put(key, {{found}}, found.file ? memory_of(*found.file) : 0, true);
}

/// Up to its NUL the key is the file's full path. The rest tells apart roots that share the file,
/// since a link may be inside one and outside the other, and the ways to label it.
void Store::make_key(const http::Lookup& lookup) {
  key_.assign(lookup.root.path).append(lookup.path) += '\0';
  key_ += static_cast<char>(lookup.coding);
  key_ += static_cast<char>(lookup.root.symlinks);
  append_number(key_, lookup.root.path.size());
  if (!lookup.media_type.empty()) key_.append(" ").append(lookup.media_type);
}

bool Store::is_current(Entry& entry, const http::Lookup& lookup) {
  const Loaded& loaded = entry.loaded;
  if (!loaded.settled || !loaded.is_local() || !is_recent(entry.checked)) return false;
  prefetch(*loaded.found.file);
  const std::string& real_path = loaded.found.file->real_path;
  const bool follow = loaded.left_root || !real_path.empty();
  struct stat status {};
  if ((follow ? ::stat : ::lstat)(key_.c_str(), &status) != 0) return false;
  if (FileVersion(status) != loaded.version) return false;
  // The same file may by now be outside the root, with a link left in its place.
  if (follow &&
      resolve_inside(lookup.root.path, std::string(lookup.path)).value_or("") != real_path) {
    return false;
  }
  if (!follow && !folders_are_real(lookup)) return false;
  entry.checked = check_now();
  return true;
}

bool Store::is_recent(const Check& check) const {
  return loop_.now() - check.time < max_age_for_stat;
}

bool Store::is_still_missing(std::uint64_t asked_turn) {
  Check* checked = missing_.find(key_);
  if (checked == nullptr) return false;
  if (checked->turn >= asked_turn) return true;
  struct stat status {};
  if (!is_recent(*checked) || ::lstat(key_.c_str(), &status) == 0 || errno != ENOENT) {
    missing_.erase(key_);
    return false;
  }
  *checked = check_now();
  return true;
}

bool Store::folders_are_real(const http::Lookup& lookup) {
  const std::string_view path = lookup.path;
  for (std::size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    const std::string_view folder = std::string_view(key_).substr(0, lookup.root.path.size() + end);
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
    remember(key_, request, loaded, check_now());
    return loaded.found;
  }
  const bool is_check = request.known.settled && !request.known.is_local();
  const auto device = root_devices_.find(request.root.path);
  const std::uint64_t disk =
      device != root_devices_.end() ? device->second : StringHash()(request.root.path);
  (is_check ? disks_.checks : disks_.reads)
      .run(
          key_, wait, [request] { return std::make_shared<Loaded>(load(request, Thread::pool)); },
          [this, request, key = key_, checked = check_now()](const Loaded& done) {
            remember(key, request, done, checked);
            if (done.root_device != 0) root_devices_[request.root.path] = done.root_device;
          },
          disk);
  return loaded.found;
}

void Store::remember(const std::string& key, const LoadRequest& request, const Loaded& loaded,
                     Check checked) {
  report(request, loaded);
  if (loaded.error == EMFILE) is_short_of_descriptors_ = true;
  if (loaded.error == ENOENT && loaded.is_local()) missing_.put(key, checked, 0);
  if (loaded.found.kind != Kind::file) return cache_.erase(key);
  ++(request.known.settled && request.known.version == loaded.version ? hits_ : misses_);
  count_memory(*loaded.found.file->content);
  Entry entry{loaded, checked};
  if (holds_descriptor(loaded) && !track_descriptor(key, loaded)) drop_descriptor(entry.loaded);
  cache_.put(key, std::move(entry), memory_of(*loaded.found.file));
}

void Store::count_memory(const Content& content) {
  if (content.bytes.size() > frugal_size_in_memory) live_bytes_.add(content);
}

bool Store::is_short_of_memory() const {
  return live_bytes_.total() > limits_.bytes + max_bytes_beyond_cache;
}

bool Store::track_descriptor(const std::string& key, const Loaded& loaded) {
  if (!loaded.is_local()) remote_files_.add(loaded.found.file->content);
  if (!sweep_.running()) sweep_.start(sweep_interval);
  if (open_files_.size() < limits_.open_files) open_files_.insert(key);
  return open_files_.contains(key);
}

void Store::report(const LoadRequest& request, const Loaded& loaded) {
  const Kind kind = loaded.found.kind;
  if (loaded.error == EXDEV) {
    link_reports_.write(
        log::Level::warn, loop_.now(),
        fmt::format("{}{} is not served: it links out of the root. To follow such "
                    "links, set symlinks = \"any\" for the site, or pass --symlinks any",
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
    if (entry->checked.turn > turn) return false;
    drop_descriptor(entry->loaded);
    return true;
  });
  if (!open_files_.empty()) sweep_.start(sweep_interval);
}

}  // namespace baton::files
