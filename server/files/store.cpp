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
constexpr std::size_t bytes_for_missing_paths = 256 * 1024;
constexpr std::size_t bytes_for_disks = 256 * 1024;

std::string_view type_for(const http::Lookup& lookup, const config::MediaTypes& types) {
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
  if (const auto awaited = wait.has_waited() ? wait.result(job_key()) : nullptr) {
    const bool must_pause = awaited->may_be_torn && pause_.is_allowed(wait);
    if (!must_pause && is_usable(*awaited, lookup.path)) return awaited->loaded.found;
    wait.keep(job_key(), nullptr);
    if (must_pause) return pause(wait);
    hashing_disk = awaited->loaded.hashing_disk;
  }
  const Freshness::Question question{lookup.root.path, lookup.path, key_.c_str(), wait.turn()};
  CachedFile* cached = cache_.find(key_);
  Check* last = cached != nullptr ? &cached->checked : missing_.find(key_);
  FilePointer file = cached != nullptr ? ready_to_send(*cached, question) : nullptr;
  const Step step = last == nullptr
                        ? Step::load
                        : freshness_.next_step(cached != nullptr ? &cached->snapshot : nullptr,
                                               *last, question, cached == nullptr || file);
  if (step == Step::use) {
    if (file && !wait.has_waited()) ++hits_;
    return {file ? Kind::file : Kind::missing, std::move(file)};
  }

  Check check = freshness_.begin_load(last);
  if (pause_.has_begun(wait) && pause_.is_allowed(wait) && meets_writer(check)) return pause(wait);
  LoadRequest request = request_for(lookup, cached, step);
  request.hashing_disk = hashing_disk;
  return load_or_park(std::move(request), std::move(check), wait);
}

Kind Store::probe(const config::Root& root, Wait& wait) {
  const Key<Loaded> job{"probe " + root.path};
  if (const auto awaited = wait.result(job)) return awaited->found.kind;
  LoadRequest request{.root = root, .policy = policy_};
  const Loaded loaded = try_load(file_system_, request);
  if (loaded.error.kind != Error::Kind::would_block) return loaded.found.kind;
  auto work = [&file_system = file_system_, request = std::move(request)] {
    return std::make_shared<Loaded>(load(file_system, request));
  };
  disks_.reads.run(job, wait, std::move(work), {}, disk_of(root, ""));
  return Kind::not_yet;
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

bool Store::is_usable(const JobResult& result, std::string_view path) const {
  const Loaded& loaded = result.loaded;
  if (loaded.hashing_disk) return false;
  if (loaded.snapshot.file) return obeys_policy(loaded.snapshot, path, result.policy_number);
  // It may have been refused as a secret, and be none now.
  return loaded.error.kind != Error::Kind::not_servable || result.policy_number == policy_number_;
}

/// Whether a writer has just begun on the file and has not closed it, or was at work since `check`.
bool Store::meets_writer(const Check& check) const {
  return check.watch.met_writer_since(loop_.now() - Pause::limit);
}

/// `cp` empties a file and then fills it. What was read in between is no version of that file.
/// The kernel reports `touch -m` and truncate(2) as writes too, and no close ever follows those.
bool Store::may_be_torn(const Loaded& loaded, const Check& check) {
  if (!check.watch.was_granted() || check.watch.is_for_missing_path() || loaded.extends_previous)
    return false;
  if (loaded.snapshot.file && age_of(loaded.snapshot.version, file_system_.now()) > Pause::limit)
    return false;
  watches_.look();
  return meets_writer(check);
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

Key<Store::JobResult> Store::job_key() const {
  std::string key;
  key.reserve(key_.size() + 20);
  append_number(key, generation_);
  key += key_;
  return {std::move(key)};
}

/// Null if it must be loaded again even if it is current: for a new policy, or for a descriptor.
FilePointer Store::ready_to_send(CachedFile& cached, const Freshness::Question& question) {
  if (!obeys_policy(cached.snapshot, question.path, cached.policy_number)) return nullptr;
  cached.policy_number = policy_number_;
  if (!cached.snapshot.is_on_disk()) return cached.snapshot.file;
  if (FilePointer open = open_files_.find(key_, cached.snapshot)) return open;
  UniqueFd fd = freshness_.reopen_if_current(cached.snapshot, cached.checked, question);
  if (!fd) return nullptr;
  FilePointer file = with_descriptor(*cached.snapshot.file, std::move(fd));
  open_files_.add(key_, file);
  return file;
}

LoadRequest Store::request_for(const http::Lookup& lookup, const CachedFile* cached, Step step) {
  if (cached != nullptr && cached->policy_number < generation_) cached = nullptr;
  // A large file was read on a thread, which first waited for any write that was under way.
  const bool is_small = cached != nullptr && (!cached->snapshot.is_on_disk() ||
                                              cached->snapshot.version.size <= max_size_in_memory);
  const std::uint64_t most = cache_.memory().has_room_for(max_size_in_memory)
                                 ? max_size_in_memory
                                 : max_size_in_low_memory;
  return {.root = lookup.root,
          .path = std::string(lookup.path),
          .policy = policy_,
          .media_type = std::string(type_for(lookup, policy_->media_types)),
          .is_type_unknown = !policy_->media_types.knows(lookup.path),
          .coding = lookup.coding,
          .max_size_in_memory = std::max(most, lookup.read_up_to),
          .max_local_size_in_memory = std::max(
              is_crowded() ? std::min(most, max_size_in_crowded_cache) : most, lookup.read_up_to),
          .previous = cached != nullptr ? cached->snapshot : Snapshot{},
          .previous_open = cached != nullptr ? open_files_.find(key_, cached->snapshot) : nullptr,
          .doubts_previous = step == Step::reread || (step == Step::reread_if_small && is_small)};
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
