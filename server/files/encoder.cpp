#include "server/files/encoder.hpp"

#include "core/loop_executor.hpp"
#include "server/files/compress.hpp"

namespace baton::files {
namespace {

using http::Coding;
using http::File;
using http::Found;
using Kind = Found::Kind;
using Reading = Opened::Reading;

// The best form costs hundreds of times the quick one, so a few requests do not earn it.
constexpr std::uint8_t requests_for_best_form = 4;
// Such a file takes about as long as a TLS handshake, and a thread would add a fifth to that.
constexpr std::uint64_t max_size_on_loop = 128 * 1024;
constexpr Duration time_per_turn = 2ms;
constexpr std::uint64_t max_small_size = 512 * 1024;
constexpr std::size_t compared_chunk_size = 64 * 1024;
// A precompressed file that appears later need not be noticed at once: the original is still right.
constexpr Duration precompressed_recheck = 10s;
// A log would be compressed again after each line.
constexpr std::time_t seconds_until_grown = 60;
constexpr std::string_view no_room = "buffer_memory is short";
constexpr std::string_view needs_disk = "it has to be read from the disk";

struct Derived {
  Found found{Kind::unavailable};
};

/// Reads a file from its start. After a read error it seems to end.
class FileStream {
 public:
  FileStream(FileSystem& file_system, const File& file) : file_system_(file_system), file_(file) {}

  std::string_view next() {
    const std::uint64_t left = file_.size - offset_;
    if (left == 0 || error_) return {};
    if (!file_.content->file) {
      offset_ = file_.size;
      return file_.content->bytes;
    }
    chunk_.resize(std::min<std::uint64_t>(left, compared_chunk_size));
    error_ = file_system_.read(file_.content->file.get(), offset_, chunk_);
    offset_ += chunk_.size();
    return error_ ? std::string_view() : chunk_;
  }

  /// Whether what was read is of the version that the file stands for.
  bool is_sound() const {
    return !error_ && (!file_.content->file || is_intact(file_system_, *file_.content));
  }

 private:
  FileSystem& file_system_;
  const File& file_;
  std::uint64_t offset_ = 0;
  std::string chunk_;
  Error error_;
};

Found compress_file(FileSystem& file_system, const File& original, Coding coding,
                    const MemoryBudget& memory, Reading reading) {
  std::string_view bytes = original.content->bytes;
  std::string from_disk;
  if (original.content->file) {
    from_disk.resize(original.size);
    const Error error = file_system.read(original.content->file.get(), 0, from_disk, reading);
    if (error.kind == Error::Kind::would_block) return {Kind::unavailable, nullptr, needs_disk};
    if (error || tag_of_bytes(from_disk) != original.tag) return {Kind::unavailable};
    bytes = from_disk;
  }
  std::string compressed = compress(coding, bytes, Effort::quick);
  if (compressed.empty()) return {};
  return {Kind::file,
          make_derived_file(std::move(compressed), memory, original.media_type, 0, coding)};
}

/// For a match the kind is `file`, but there is no file: only the verdict is to be cached.
Found compare(FileSystem& file_system, const File& original, const File& precompressed) {
  FileStream expected(file_system, original);
  FileStream compressed(file_system, precompressed);
  const bool matches = decompresses_to(
      precompressed.coding, [&] { return compressed.next(); }, [&] { return expected.next(); });
  if (!expected.is_sound() || !compressed.is_sound()) return {Kind::unavailable};
  return {matches ? Kind::file : Kind::missing};
}

/// A group has one thread. So no file waits behind a much larger one, or for another's disk.
std::uint64_t group_of(const File& file) {
  if (!file.content->facts) return 0;
  const std::uint64_t size_class = file.size <= max_small_size    ? 1
                                   : file.size <= max_hashed_size ? 2
                                                                  : 3;
  return file.content->facts->disk * 4 + size_class;
}

bool is_brief_to_compress(const File& file) {
  return file.size <= max_size_on_loop && !(file.content->facts && file.content->facts->is_remote);
}

/// The result is cached under a hash of the content.
bool is_worth_compressing(const File& file) {
  if (file.is_growing && std::time(nullptr) - file.changed < seconds_until_grown) return false;
  return file.size >= min_size_to_compress && file.size <= max_hashed_size;
}

}  // namespace

Encoder::Encoder(EventLoop& loop, Store& store, FileCache& cache)
    : loop_(loop),
      store_(store),
      cache_(cache),
      jobs_(loop, {.threads = 32, .is_background = true}, 1),
      brief_jobs_(loop, std::make_unique<LoopExecutor>(loop, time_per_turn), 1),
      refiner_(cache.memory()) {}

Found Encoder::encode(const http::Lookup& lookup, const FilePointer& original,
                      const http::AcceptedCodings& accepted, Wait& wait) {
  for (const Coding coding : accepted.best_first()) {
    TimePoint& absent_until = original->no_precompressed_until[static_cast<std::size_t>(coding)];
    if (absent_until > loop_.now() || lookup.path.ends_with('/')) continue;
    Found precompressed = find_precompressed(lookup, original, coding, wait);
    if (precompressed.file || precompressed.kind == Kind::not_yet) return precompressed;
    absent_until = loop_.now() + precompressed_recheck;
  }
  if (!is_worth_compressing(*original)) return {};
  Found found = find_or_make(lookup, original, accepted, wait);
  if (found.reason == no_room) {
    shortage_reports_.write(
        log::Level::warn, loop_.now(),
        fmt::format("{}{} is sent uncompressed: {}", lookup.root.path, lookup.path, no_room));
  }
  return found;
}

Found Encoder::find_or_make(const http::Lookup& lookup, const FilePointer& original,
                            const http::AcceptedCodings& accepted, Wait& wait) {
  refiner_.collect([this](const Refiner::Task& task) { take_best_form(task); });
  const Coding wanted = accepted.best_first().front();
  make_key(lookup, *original, extension_of(wanted));
  if (const Found* best = cache_.find_derived(key_)) return *best;
  const Coding coding = accepted.quickest;
  make_key(lookup, *original, name_of(coding));
  Found quick = derive(*original, memory_to_compress(original->size, Effort::quick),
                       is_brief_to_compress(*original), wait,
                       [&file_system = store_.file_system(), original, coding](
                           const MemoryBudget& memory, Reading reading) {
                         return compress_file(file_system, *original, coding, memory, reading);
                       });
  if (quick.file) note_demand(lookup, *original, quick.file, wanted);
  return quick;
}

/// The count is in the quick form, so a file that was evicted has to earn its best form anew.
void Encoder::note_demand(const http::Lookup& lookup, const File& original,
                          const FilePointer& quick, Coding wanted) {
  std::uint8_t& requests = quick->requests_wanting[static_cast<std::size_t>(wanted)];
  if (requests == requests_for_best_form || ++requests < requests_for_best_form) return;
  make_key(lookup, original, extension_of(wanted));
  if (!refiner_.add({key_, quick, original.size, wanted}, loop_.now())) --requests;
}

void Encoder::take_best_form(const Refiner::Task& task) {
  if (!task.best) return;
  ++compressions_;
  cache_.put_derived(task.key, {Kind::file, task.best});
  if (const FilePointer quick = task.quick.lock()) {
    quick->requests_wanting[static_cast<std::size_t>(task.coding)] = 0;
  }
}

Found Encoder::find_precompressed(const http::Lookup& lookup, const FilePointer& original,
                                  Coding coding, Wait& wait) {
  path_.assign(lookup.path).append(extension_of(coding));
  Found found = store_.find({lookup.root, path_, original->media_type, coding}, wait);
  if (found.kind == Kind::not_yet) return found;
  // In whole seconds, because some compressors copy only those.
  if (found.kind != Kind::file || found.file->written < original->written) return {};
  // Times prove little after a copy, a checkout or a rollback. The bytes do.
  Found verdict = verify(lookup, original, found.file, wait);
  return verdict.kind == Kind::file ? std::move(found) : std::move(verdict);
}

Found Encoder::verify(const http::Lookup& lookup, const FilePointer& original,
                      const FilePointer& precompressed, Wait& wait) {
  make_key(lookup, *original, precompressed->tag);
  key_ += extension_of(precompressed->coding);
  for (const File* file : {original.get(), precompressed.get()}) {
    // The tag of so large a file covers only samples of it.
    if (file->size > max_hashed_size)
      append_number(key_ += '\0', static_cast<std::uint64_t>(file->changed));
  }
  return derive(
      *original, memory_to_decompress(original->size), false, wait,
      [&file_system = store_.file_system(), original, precompressed](const MemoryBudget&, Reading) {
        return compare(file_system, *original, *precompressed);
      });
}

void Encoder::make_key(const http::Lookup& lookup, const File& original, std::string_view suffix) {
  key_.assign(original.tag).append(suffix).append(original.media_type);
  key_.append(lookup.root.path).append(lookup.path);
}

/// The result for key_: from the cache, or else from `work`. It is `unavailable` if there is no
/// memory for that. Brief work runs on the loop, unless it turns out to need the disk.
template <class Work>
Found Encoder::derive(const File& original, std::size_t memory_needed, bool is_brief, Wait& wait,
                      Work work) {
  if (const Found* cached = cache_.find_derived(key_)) return *cached;
  const Key<Derived> job{key_};
  if (const auto awaited = wait.result(job)) {
    if (awaited->found.reason != needs_disk) return awaited->found;
    wait.keep(job, nullptr);
    is_brief = false;
  }
  if (!cache_.memory().has_room_for(memory_needed)) return {Kind::unavailable, nullptr, no_room};
  const Reading reading = is_brief ? Reading::cached_only : Reading::normal;
  (is_brief ? brief_jobs_ : jobs_)
      .run(
          job, wait,
          [work = std::move(work), memory = cache_.memory(), memory_needed, reading] {
            // Other work may have taken the room while this was queued.
            if (!memory.has_room_for(memory_needed)) {
              return std::make_shared<Derived>(Derived{{Kind::unavailable, nullptr, no_room}});
            }
            const MemoryBudget::Charge charge = memory.charge(memory_needed);
            return std::make_shared<Derived>(Derived{work(memory, reading)});
          },
          [this, key = key_](const Derived& derived) {
            if (derived.found.file) ++compressions_;
            if (derived.found.kind != Kind::unavailable) cache_.put_derived(key, derived.found);
          },
          group_of(original), original.size);
  return {Kind::not_yet};
}

}  // namespace baton::files
