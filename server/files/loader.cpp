#include "server/files/loader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "server/files/compress.hpp"
#include "server/files/freshness.hpp"
#include "server/http/deploy_paths.hpp"

namespace baton::files {
namespace {

using Kind = http::Found::Kind;

constexpr int max_attempts = 8;
constexpr std::uint64_t hash_input_size = 64 * 1024;
constexpr std::uint64_t end_size = 512;
constexpr std::uint64_t sample_count = 8;
constexpr std::uint64_t sample_size = 4096;
constexpr std::string_view utf8_label = "; charset=utf-8";

/// Without guards, the one other spelling that matters is a DOS short name, which could stand for
/// a hidden file. No file system that we know as local has those.
bool needs_true_spelling(const LoadRequest& request, const Origin& origin) {
  return request.policy->has_guards ||
         (origin.mount == MountKind::remote && contains(request.path, '~'));
}

/// What identifies a file that is too large to hash. A time in whole seconds may have been fixed
/// by a build, so then the inode and ctime count too, though replicas will not agree on them.
std::string describe(const FileVersion& version) {
  std::string text =
      fmt::format("{} {}.{}", version.size, version.modified.seconds, version.modified.nanoseconds);
  if (version.modified.nanoseconds != 0) return text;
  return text + fmt::format(" {} {}.{}", version.inode, version.changed.seconds,
                            version.changed.nanoseconds);
}

/// By the first bytes, as in the WHATWG's MIME Sniffing §7.1: text has no other control characters.
bool looks_like_text(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, end_size), [](char c) {
    return static_cast<unsigned char>(c) < ' ' && !contains("\t\n\f\r\x1B", c);
  });
}

/// One attempt to load one path.
class Loader {
 public:
  enum class Blocking { never, allowed };

  Loader(FileSystem& file_system, const LoadRequest& request, Blocking blocking)
      : file_system_(file_system),
        request_(request),
        previous_(request.previous),
        may_block_(blocking == Blocking::allowed),
        // Before the stat, so that a file counts as settled only if it was by then.
        started_(file_system.now()),
        opened_(open(OpenFor::reading)) {}

  Loaded run() {
    Loaded loaded = examine();
    loaded.snapshot.origin = std::move(opened_.origin);
    loaded.extends_previous = loaded.snapshot.file && extends_previous(*loaded.snapshot.file);
    loaded.root_device = opened_.root_device;
    loaded.met_mount = opened_.met_mount;
    return loaded;
  }

 private:
  Opened open(OpenFor purpose) const {
    return may_block_ ? file_system_.open(request_.root, request_.path, purpose)
                      : file_system_.try_open(request_.root, request_.path, purpose);
  }

  Loaded examine() {
    if (opened_.error.kind == Error::Kind::denied) return examine_unreadable();
    if (opened_.error) return Loaded::failure(opened_.error);
    const Status status = file_system_.fstat(opened_.fd.get());
    if (status.error) return Loaded::failure(status.error);
    if (status.type == Status::Type::folder) return {{Kind::folder}};
    version_ = status.version;
    links_ = status.links;
    is_read_only_ = status.is_read_only;
    const std::string& target = opened_.origin.link_target;
    if (status.type != Status::Type::file || is_secret(target.empty() ? request_.path : target)) {
      return Loaded::failure({Error::Kind::not_servable});
    }
    return is_unchanged() && (!request_.doubts_previous || has_same_bytes()) ? renew()
                                                                             : read_anew();
  }

  /// Something that we may not read can still be a folder that we may pass through.
  Loaded examine_unreadable() const {
    const Opened opened = open(OpenFor::stat);
    if (opened.error) return Loaded::failure(opened.error);
    const Status status = file_system_.fstat(opened.fd.get());
    if (status.error || status.type == Status::Type::file) return Loaded::failure(opened_.error);
    return {{status.type == Status::Type::folder ? Kind::folder : Kind::missing}};
  }

  bool is_secret(std::string_view path) const {
    return request_.policy->secrets.has(path, version_, file_system_);
  }

  bool is_unchanged() const {
    return previous_.is_settled && previous_.version == version_ &&
           previous_.origin.link_target == opened_.origin.link_target;
  }

  bool has_same_bytes() const {
    return !previous_.is_on_disk() && opened_.reading != Opened::Reading::impossible &&
           starts_with(previous_.file->content->bytes);
  }

  bool extends_previous(const http::File& file) const {
    if (!previous_.file || file.is_growing) return file.is_growing;
    const std::string& before = previous_.file->content->bytes;
    return file.tag == previous_.file->tag ||
           (!before.empty() && file.content->bytes.starts_with(before));
  }

  Loaded renew() {
    if (request_.previous_open) return {{Kind::file, request_.previous_open}, {}, previous_};
    if (previous_.is_on_disk() && opened_.reading == Opened::Reading::impossible) {
      return Loaded::failure({Error::Kind::would_block});
    }
    return ready_to_send(previous_);
  }

  Loaded ready_to_send(Snapshot snapshot) {
    FilePointer file = snapshot.is_on_disk()
                           ? with_descriptor(*snapshot.file, std::move(opened_.fd))
                           : snapshot.file;
    return {{Kind::file, std::move(file)}, {}, std::move(snapshot)};
  }

  Loaded read_anew() {
    Snapshot snapshot;
    snapshot.version = version_;
    snapshot.is_settled = is_settled(version_, started_);
    const bool stays_on_disk = version_.size > max_size_in_memory(snapshot);
    const bool was_emptied = version_.size == 0 && previous_.version.size != 0;
    if (opened_.reading == Opened::Reading::impossible ||
        ((!is_small() || was_emptied) && !may_block_) ||
        (is_slow_to_hash() && !request_.hashing_disk)) {
      return leave_for_later();
    }
    // A write moves the timestamps only as it begins, however long it takes. And a truncation
    // shows in the size before its event is queued.
    if (may_block_ && opened_.origin.mount != MountKind::remote) {
      file_system_.wait_for_write(opened_.fd.get());
    }
    Resolved real = real_path();
    if (real.error) return Loaded::failure(real.error);
    if (real.path != opened_.origin.link_target && is_secret(real.path)) {
      return Loaded::failure({Error::Kind::not_servable});
    }
    auto file = std::make_shared<http::File>();
    auto content = std::make_shared<Content>();
    Error error = stays_on_disk ? read_facts(*content, *file, snapshot.is_settled)
                                : read_all(*content, *file);
    if (!error && !still_holds(*content)) error = {Error::Kind::changed};
    if (error) return Loaded::failure(error);

    file->content = std::move(content);
    file->real_path = std::move(real.path);
    file->ignores_case = real.ignores_case;
    label(*file);
    snapshot.file = std::move(file);
    return ready_to_send(std::move(snapshot));
  }

  /// The loop opens no path with a link, and leaves the reading of folders to a thread.
  Resolved real_path() const {
    if (may_block_) return real_path_of(file_system_, request_, opened_.origin);
    const bool is_as_asked = !needs_true_spelling(request_, opened_.origin) ||
                             file_system_.has_one_spelling(request_.root.path, request_.path);
    return is_as_asked ? Resolved{} : Resolved{{Error::Kind::would_block}};
  }

  Loaded leave_for_later() const {
    Loaded loaded = Loaded::failure({Error::Kind::would_block});
    if (is_slow_to_hash()) loaded.hashing_disk = version_.device;
    return loaded;
  }

  /// With a remote file, the time goes to waiting and not to hashing.
  bool is_slow_to_hash() const {
    return !is_small() && version_.size <= max_hashed_size &&
           opened_.origin.mount != MountKind::remote;
  }

  /// Quick enough to read on the loop, and to read again in full when it has grown.
  bool is_small() const { return version_.size <= request_.max_size_in_memory; }

  std::uint64_t max_size_in_memory(const Snapshot& snapshot) const {
    const MountKind mount = opened_.origin.mount;
    const bool is_cheap_to_open = mount == MountKind::local || mount == MountKind::memory;
    return is_cheap_to_open && snapshot.is_settled ? request_.max_local_size_in_memory
                                                   : request_.max_size_in_memory;
  }

  void label(http::File& file) const {
    file.size = version_.size;
    // Until its second is over, another version could get the same date, and a client that holds
    // this one would be told that it is current (RFC 9110 §8.8.2.2).
    file.modified = std::clamp<std::time_t>(version_.modified.seconds, 0, started_.tv_sec - 1);
    file.written = version_.modified.seconds;
    file.changed = version_.changed.seconds;
    // Without the label, a browser goes by the page's own meta tag, or else guesses.
    file.media_type.assign(request_.media_type, 0,
                           request_.media_type.size() - (utf8_.passed() ? 0 : utf8_label.size()));
    file.coding = request_.coding;
    file.is_read_only = is_read_only_;
    file.is_precompressed = request_.coding != http::Coding::identity;
    file.build_fields();
    if (request_.is_type_unknown && !file.compressible && file.size >= min_size_to_compress) {
      const Content& content = *file.content;
      file.compressible = looks_like_text(content.facts ? content.facts->head : content.bytes);
    }
  }

  bool claims_utf8() const {
    return request_.coding == http::Coding::identity && request_.media_type.ends_with(utf8_label);
  }

  Error read(std::uint64_t offset, std::uint64_t size, std::string& bytes) const {
    bytes.resize(size);
    return file_system_.read(opened_.fd.get(), offset, bytes, opened_.reading);
  }

  Error read_all(Content& content, http::File& file) {
    if (const Error error = read(0, version_.size, content.bytes)) return error;
    file.tag = tag_of_bytes(content.bytes);
    if (claims_utf8()) utf8_.add(content.bytes);
    return {};
  }

  Error read_facts(Content& content, http::File& file, bool is_settled) {
    content.facts = std::make_shared<FileFacts>();
    FileFacts& facts = *content.facts;
    facts.size = version_.size;
    facts.modified = version_.modified;
    facts.changed = version_.changed;
    facts.links = links_;
    facts.is_remote = opened_.origin.mount == MountKind::remote;
    facts.is_in_memory = opened_.origin.mount == MountKind::memory;
    facts.disk = version_.device;
    const std::uint64_t size = std::min(end_size, version_.size);
    if (const Error error = read(0, size, facts.head)) return error;
    if (const Error error = read(version_.size - size, size, facts.tail)) return error;
    file.is_growing = was_appended_to();
    // A log would be hashed again after each line, so that waits until it has settled.
    if (file.is_growing && !is_settled) {
      file.tag = tag_of_bytes(describe(version_) + facts.tail);
      for (const std::string& end : {facts.head, facts.tail}) {
        if (claims_utf8()) utf8_.add_sample(end);
      }
      return {};
    }
    return version_.size > max_hashed_size ? hash_samples(file) : hash_all(file, facts);
  }

  /// Whether the file is the previous one with more at its end, now or when last it changed.
  bool was_appended_to() const {
    if (!previous_.file || !previous_.is_on_disk()) return false;
    const FileVersion& before = previous_.version;
    const bool grew = version_.device == before.device && version_.inode == before.inode &&
                      version_.size > before.size;
    return (grew || (version_ == before && previous_.file->is_growing)) &&
           has_ends(*previous_.file->content->facts);
  }

  Error hash_all(http::File& file, FileFacts& facts) {
    Hasher hasher;
    std::string chunk;
    for (std::uint64_t at = 0; at < version_.size; at += hash_input_size) {
      if (const Error error = read(at, std::min(hash_input_size, version_.size - at), chunk)) {
        return error;
      }
      hasher.add(chunk);
      if (claims_utf8()) utf8_.add(chunk);
    }
    file.tag = facts.tag = hasher.tag();
    return {};
  }

  Error hash_samples(http::File& file) {
    Hasher hasher;
    hasher.add(describe(version_));
    std::string sample;
    for (std::uint64_t i = 0; i < sample_count; ++i) {
      const std::uint64_t at = (version_.size - sample_size) / (sample_count - 1) * i;
      if (const Error error = read(at, sample_size, sample)) return error;
      hasher.add(sample);
      if (claims_utf8()) utf8_.add_sample(sample);
    }
    file.tag = hasher.tag();
    return {};
  }

  bool starts_with(const std::string& bytes) const {
    return holds(file_system_, opened_.fd.get(), 0, bytes, opened_.reading);
  }

  bool has_ends(const FileFacts& facts) const {
    return has_same_ends(file_system_, opened_.fd.get(), facts, opened_.reading);
  }

  /// A file that was only appended to still holds what was read.
  bool still_holds(const Content& content) const {
    const Status now = file_system_.fstat(opened_.fd.get());
    if (now.error) return false;
    if (now.version == version_) return true;
    if (now.version.size <= version_.size) return false;
    return content.facts ? has_ends(*content.facts) : starts_with(content.bytes);
  }

  FileSystem& file_system_;
  const LoadRequest& request_;
  const Snapshot& previous_;
  bool may_block_;
  timespec started_;
  Opened opened_;
  FileVersion version_;
  std::uint64_t links_ = 0;
  bool is_read_only_ = false;
  Utf8Check utf8_;
};

}  // namespace

Loaded load(FileSystem& file_system, const LoadRequest& request) {
  for (int attempt = 1;; ++attempt) {
    Loaded loaded = Loader(file_system, request, Loader::Blocking::allowed).run();
    if (loaded.error.kind != Error::Kind::changed || attempt == max_attempts) return loaded;
  }
}

Loaded try_load(FileSystem& file_system, const LoadRequest& request) {
  Loaded loaded = Loader(file_system, request, Loader::Blocking::never).run();
  if (loaded.error.kind == Error::Kind::changed) loaded.error = {Error::Kind::would_block};
  return loaded;
}

Resolved real_path_of(FileSystem& file_system, const LoadRequest& request, const Origin& origin) {
  std::string linked = http::through_targets(origin.link_target);
  // A target of --deploy stands for a folder, and gives the files in it no other name.
  if (linked == request.path && !origin.left_root) linked.clear();
  if (!needs_true_spelling(request, origin)) return {.path = std::move(linked)};
  Resolved asked = file_system.true_spelling(request.root.path, request.path);
  if (asked.error) return asked;
  if (asked.path != request.path) {
    // A link's own name may be guarded too, and a file has room for only one more name.
    const bool has_third_name = !linked.empty() && linked != request.path;
    return has_third_name ? Resolved{{Error::Kind::not_servable}} : asked;
  }
  Resolved target = file_system.true_spelling(request.root.path, linked);
  target.ignores_case = target.ignores_case || asked.ignores_case;
  return target;
}

FilePointer with_descriptor(const http::File& file, UniqueFd fd) {
  auto content = std::make_shared<Content>();
  content->file = std::move(fd);
  content->facts = file.content->facts;
  auto copy = std::make_shared<http::File>(file);
  copy->content = std::move(content);
  return copy;
}

}  // namespace baton::files
