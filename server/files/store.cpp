#include "server/files/store.hpp"

#include "core/invariant.hpp"

namespace baton::files {
namespace {

using Kind = http::Found::Kind;

// Up to here, a copy in memory is as quick as sendfile, and cannot change while it is being sent.
constexpr std::uint64_t max_size_in_memory = 128 * 1024;
// Past half the cache, the rest is for tags: copies that push each other out cost more than they
// save.
constexpr std::uint64_t max_size_in_crowded_cache = 32 * 1024;
constexpr std::uint64_t max_size_in_low_memory = 4096;
// A file that is wanted less often is not worth a descriptor of its own.
constexpr Duration max_interval_to_keep_open = 50ms;
// There, many a file is asked for once more by chance, and pushed out before a watch has paid.
constexpr std::uint8_t repeats_to_watch_in_crowded_cache = 3;
constexpr std::size_t bytes_for_missing_paths = 256 * 1024;
constexpr std::size_t bytes_for_disks = 256 * 1024;

std::string_view type_for(const http::Lookup& lookup, const http::MediaTypes& types) {
  if (!lookup.media_type.empty()) return lookup.media_type;
  if (!lookup.default_type.empty() && !types.knows(lookup.path)) return lookup.default_type;
  return types.of(lookup.path);
}

}  // namespace

Store::Store(EventLoop& loop, FileSystem& file_system, WatchTree& watches, Disks& disks,
             FileCache& cache, Policy policy, std::size_t max_open_files)
    : loop_(loop),
      file_system_(file_system),
      watches_(watches),
      disks_(disks),
      cache_(cache),
      missing_(bytes_for_missing_paths),
      freshness_(loop, file_system, watches),
      open_files_(loop, *disks.closer, max_open_files),
      pause_(loop, watches),
      policy_(std::make_shared<Policy>(std::move(policy))),
      disks_by_path_(bytes_for_disks) {}

void Store::set_policy(Policy policy) {
  ++policy_number_;
  if (policy.has_guards != policy_->has_guards || policy.media_types != policy_->media_types ||
      !policy.secrets.has_same_paths(policy_->secrets)) {
    generation_ = policy_number_;
  }
  policy_ = std::make_shared<Policy>(std::move(policy));
}

http::Found Store::find(const http::Lookup& lookup, Wait& wait) {
  invariant(wait.turn() != 0, "a lookup knows the turn of its request");
  make_key(lookup);
  std::optional<std::uint64_t> hashing_disk;
  if (wait.has_waited()) {
    const std::string job = job_key();
    const auto awaited = wait.result<JobResult>(job);
    if (awaited && is_usable(*awaited, lookup.path, wait)) return awaited->loaded.found;
    if (awaited) hashing_disk = awaited->loaded.hashing_disk;
    wait.forget_result(job);
    if (awaited && awaited->may_be_torn && pause_.is_allowed(wait)) return pause(wait);
  }
  const Freshness::Question question{
      lookup.root.path, lookup.path, key_.c_str(), wait.turn(),
      is_crowded() ? repeats_to_watch_in_crowded_cache : std::uint8_t{1}};
  CachedFile* cached = cache_.find(key_);
  Check* last = cached != nullptr ? &cached->checked : missing_.find(key_);
  if (cached == nullptr) {
    if (last != nullptr && freshness_.is_still_missing(*last, question)) return {};
  } else if (obeys_policy(cached->snapshot, lookup.path, cached->policy_number)) {
    cached->policy_number = policy_number_;
    if (FilePointer file = reuse(*cached, question, wait)) return {Kind::file, std::move(file)};
  }
  Check check = freshness_.begin_load(last, question);
  if (freshness_.meets_writer(check, Pause::limit) && pause_.is_allowed(wait)) return pause(wait);
  LoadRequest request = request_for(lookup, cached);
  request.hashing_disk = hashing_disk;
  return load_or_park(std::move(request), std::move(check), wait);
}

/// Whether a load under that policy would have found the same under the present one.
bool Store::obeys_policy(const Snapshot& snapshot, std::string_view path,
                         std::uint64_t policy_number) const {
  if (policy_number == policy_number_) return true;
  if (policy_number < generation_) return false;
  const std::string& real_path = snapshot.file->real_path;
  return !policy_->secrets.may_have(path, snapshot.version) &&
         !policy_->secrets.may_have(real_path, snapshot.version);
}

bool Store::is_usable(const JobResult& result, std::string_view path, const Wait& wait) const {
  if (result.may_be_torn && pause_.is_allowed(wait)) return false;
  const Loaded& loaded = result.loaded;
  if (loaded.hashing_disk) return false;
  if (loaded.snapshot.file) return obeys_policy(loaded.snapshot, path, result.policy_number);
  // It may have been refused as a secret, and be none now.
  return loaded.error.kind != Error::Kind::not_servable || result.policy_number == policy_number_;
}

/// `cp` empties a file and then fills it. What was read in between is no version of that file.
bool Store::may_be_torn(const Loaded& loaded, const Check& check) {
  if (!check.watch.was_granted() || check.watch.is_for_missing_path()) return false;
  if (loaded.snapshot.file && loaded.snapshot.file->is_growing) return false;
  watches_.look();
  return freshness_.meets_writer(check, Pause::limit);
}

http::Found Store::pause(Wait& wait) {
  pause_.park(wait);
  return {Kind::not_yet};
}

/// Up to its NUL the key is the file's full path. The rest tells apart roots that share the file,
/// since a link may be inside one and outside the other, and the ways to label it.
void Store::make_key(const http::Lookup& lookup) {
  key_.assign(lookup.root.path).append(lookup.path) += '\0';
  key_ += static_cast<char>(lookup.coding);
  key_ += static_cast<char>(lookup.root.symlinks);
  append_number(key_, lookup.root.path.size());
  if (!lookup.media_type.empty()) key_.append(" ").append(lookup.media_type);
  if (!lookup.default_type.empty()) key_.append("\n").append(lookup.default_type);
  if (lookup.read_up_to != 0) append_number(key_.append("\r"), lookup.read_up_to);
}

std::string Store::job_key() const {
  std::string key;
  key.reserve(key_.size() + 20);
  append_number(key, generation_);
  key += key_;
  return key;
}

FilePointer Store::reuse(CachedFile& cached, const Freshness::Question& question,
                         const Wait& wait) {
  const Snapshot& snapshot = cached.snapshot;
  FilePointer file = snapshot.is_on_disk() ? open_files_.find(key_, snapshot) : snapshot.file;
  if (!file) {
    file = reopen(cached, question);
  } else if (!freshness_.is_current(snapshot, cached.checked, question)) {
    return nullptr;
  }
  if (!file || wait.has_waited()) return file;
  ++hits_;
  if (FileFacts* facts = file->content->facts.get()) facts->current_in_turn = question.turn;
  return file;
}

FilePointer Store::reopen(CachedFile& cached, const Freshness::Question& question) {
  const bool is_in_demand = loop_.now() - cached.checked.time < max_interval_to_keep_open;
  UniqueFd fd = freshness_.reopen_if_current(cached.snapshot, cached.checked, question);
  if (!fd) return nullptr;
  FilePointer file = with_descriptor(*cached.snapshot.file, std::move(fd));
  if (is_in_demand) open_files_.add(key_, file);
  return file;
}

LoadRequest Store::request_for(const http::Lookup& lookup, const CachedFile* cached) {
  const std::uint64_t most = cache_.memory().has_room_for(max_size_in_memory)
                                 ? max_size_in_memory
                                 : max_size_in_low_memory;
  return {
      .root = lookup.root,
      .path = std::string(lookup.path),
      .policy = policy_,
      .media_type = std::string(type_for(lookup, policy_->media_types)),
      .coding = lookup.coding,
      .max_size_in_memory = std::max(most, lookup.read_up_to),
      .max_local_size_in_memory = std::max(
          is_crowded() ? std::min(most, max_size_in_crowded_cache) : most, lookup.read_up_to),
      .previous = cached != nullptr ? cached->snapshot : Snapshot{},
      .previous_open = cached != nullptr ? open_files_.find(key_, cached->snapshot) : nullptr,
      .doubts_previous = cached != nullptr && Freshness::doubts(cached->snapshot, cached->checked)};
}

http::Found Store::load_or_park(LoadRequest request, Check check, Wait& wait) {
  Loaded loaded = try_load(file_system_, request);
  if (loaded.error.kind == Error::Kind::no_descriptors && open_files_.clear()) {
    loaded = try_load(file_system_, request);
  }
  if (may_be_torn(loaded, check) && pause_.is_allowed(wait)) return pause(wait);
  if (loaded.error.kind == Error::Kind::would_block) {
    if (loaded.hashing_disk) request.hashing_disk = loaded.hashing_disk;
    park(std::move(request), std::move(check), wait);
    return {Kind::not_yet};
  }
  if (loaded.snapshot.file && !request.previous.file && !loaded.snapshot.is_on_disk() &&
      !cache_.admits(key_, loaded.snapshot.file->size)) {
    cache_.charge_uncached(*loaded.snapshot.file);
    ++misses_;
    missing_.erase(key_);
  } else {
    remember(key_, loaded, std::move(check), policy_number_);
  }
  return std::move(loaded.found);
}

SharedJobs& Store::jobs_for(const LoadRequest& request) const {
  if (request.hashing_disk) return disks_.hashes;
  const bool is_check =
      request.previous.is_settled && request.previous.origin.mount == MountKind::remote;
  return is_check ? disks_.checks : disks_.reads;
}

void Store::park(LoadRequest request, Check check, Wait& wait) {
  SharedJobs& jobs = jobs_for(request);
  const std::uint64_t disk =
      request.hashing_disk ? *request.hashing_disk : disk_of(request.root, request.path);
  auto done = [this, key = key_, root_size = request.root.path.size(),
               check = std::move(check)](const JobResult& result) {
    learn_disks(key.c_str(), root_size, result.loaded);
    if (result.loaded.hashing_disk) return;  // Its callers will ask for the rest.
    result.may_be_torn = may_be_torn(result.loaded, check);
    if (!result.may_be_torn) remember(key, result.loaded, check, result.policy_number);
    const FilePointer& file = result.loaded.snapshot.file;
    const CachedFile* cached = cache_.peek(key);
    if (file && (cached == nullptr || cached->snapshot.file != file)) cache_.charge_uncached(*file);
  };
  auto work = [&file_system = file_system_, request = std::move(request), number = policy_number_] {
    return std::make_shared<JobResult>(JobResult{load(file_system, request), number});
  };
  jobs.run(job_key(), wait, std::move(work), std::move(done), disk);
}

/// A mount below a root may hang while the root's own disk is well. So the entry of the root that
/// leads to one counts as a disk of its own.
void Store::learn_disks(std::string_view full_path, std::size_t root_size, const Loaded& loaded) {
  if (loaded.root_device == 0) return;
  disks_by_path_.put(full_path.substr(0, root_size), loaded.root_device, 0);
  if (!loaded.met_mount) return;
  const std::string_view entry = full_path.substr(0, full_path.find('/', root_size + 1));
  disks_by_path_.put(entry, StringHash()(entry), 0, true);
}

std::uint64_t Store::disk_of(const config::Root& root, std::string_view path) const {
  const std::uint64_t* known =
      disks_by_path_.find(std::string(root.path).append(path.substr(0, path.find('/', 1))));
  if (known == nullptr) known = disks_by_path_.find(root.path);
  return known != nullptr ? *known : StringHash()(root.path);
}

void Store::remember(const std::string& key, const Loaded& loaded, Check checked,
                     std::uint64_t policy_number) {
  const Snapshot& snapshot = loaded.snapshot;
  freshness_.end_load(checked, snapshot);
  missing_.erase(key);
  if (snapshot.file && snapshot.is_on_disk()) {
    open_files_.add(key, loaded.found.file);
  } else {
    open_files_.erase(key);
  }
  if (snapshot.file) {
    const CachedFile* before = cache_.peek(key);
    ++(before != nullptr && before->snapshot.file == snapshot.file ? hits_ : misses_);
    return cache_.put(key, {snapshot, std::move(checked), policy_number});
  }
  cache_.erase(key);
  if (loaded.error.kind == Error::Kind::not_found && snapshot.origin.mount != MountKind::remote) {
    missing_.put(key, std::move(checked), 0);
  }
  if (loaded.error) report(key.c_str(), loaded.error);
}

void Store::report(std::string_view full_path, const Error& error) {
  if (error.kind == Error::Kind::no_descriptors) is_short_of_descriptors_ = true;
  if (error.kind == Error::Kind::outside_root) {
    link_reports_.write(
        log::Level::warn, loop_.now(),
        fmt::format("{} is not served: it links out of the root. To follow such "
                    "links, set symlinks = \"any\" for the site, or pass --symlinks any",
                    full_path));
  } else if (error.outcome() != Kind::missing) {
    error_reports_.write(log::Level::error, loop_.now(),
                         fmt::format("cannot read {}: {}", full_path, error.text()));
  }
}

}  // namespace baton::files
