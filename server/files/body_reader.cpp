#include "server/files/body_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "server/files/file_facts.hpp"

namespace baton::files {
namespace {

using SourceStatus = http::BodySource::Status;

constexpr std::uint64_t chunk_size = 256 * 1024;
// Any read of the same version will do, however early it began.
constexpr std::uint64_t any_turn = 0;

SourceStatus status_of(const Error& error) {
  if (!error) return SourceStatus::ready;
  return error.kind == Error::Kind::changed ? SourceStatus::changed : SourceStatus::unreadable;
}

/// Watches a local file while a reply is sent from it.
class WriteGuard : Pinned {
 public:
  WriteGuard(const BodyReader& reader, const Piece& piece)
      : reader_(reader),
        content_(*piece.content),
        timer_(reader.loop.timers(), [this] { watch(); }) {
    // A short reply has mostly left by the end of the turn, and then needs no watch.
    piece.size > max_short_reply ? watch() : timer_.start(0ms);
  }

  bool is_intact() const {
    const Difference difference = difference_of(reader_.file_system, content_);
    return files::is_intact(reader_.file_system, content_, difference, events());
  }

  /// The kernel reports `touch -m` just as it does a write in the middle, and only the content
  /// tells them apart. This is true once, if the caller is now to compare that with its tag.
  bool hands_over_doubt() {
    if (!watch_.was_granted() || content_.facts->tag.empty() || has_doubted_) return false;
    reader_.watches.look_for(reader_.loop.turn_number());
    has_doubted_ = watch_.is_in_place() && watch_.was_written() &&
                   difference_of(reader_.file_system, content_) == Difference::mtime;
    if (has_doubted_) watch_.forget_events();
    return has_doubted_;
  }

 private:
  static constexpr std::uint64_t max_short_reply = 128 * 1024;

  void watch() {
    watch_ = reader_.watches.watch_open_file(content_.file.get());
    is_refused_ = watch_.is_empty();
    // Events say nothing of what happened before the watch.
    if (!is_refused_ && difference_of(reader_.file_system, content_) != Difference::none)
      watch_ = {};
  }

  Events events() const {
    if (is_refused_) return Events::unwatched;
    if (!watch_.is_empty()) reader_.watches.look();
    if (!watch_.is_in_place()) return Events::unknown;
    if (watch_.was_written()) return Events::writes;
    return watch_.had_attributes_set() || has_doubted_ ? Events::attributes : Events::quiet;
  }

  const BodyReader& reader_;
  const Content& content_;
  PathWatch watch_;
  bool is_refused_ = false;
  bool has_doubted_ = false;
  Timer timer_;
};

/// A file on a local disk. The loop reads only chunks that are warm, which means in the page cache:
/// RWF_NOWAIT has found them there or, where that flag is missing, as on overlayfs, a thread has
/// read them lately. A thread reads a cold chunk just to warm it.
class LocalSource final : public http::BodySource {
 public:
  LocalSource(const BodyReader& reader, const Piece& piece, Waker& waker, const IpAddress& client)
      : reader_(reader),
        content_(piece.content),
        guard_(reader, piece),
        wait_(waker, any_turn, client) {}

  Available available(std::uint64_t offset, std::uint64_t wanted) override {
    if (wait_.waiting()) return {SourceStatus::waiting};
    if (const auto warmed = wait_.result(job_)) {
      wait_.keep(job_, nullptr);
      if (warmed->status != SourceStatus::ready) return {warmed->status};
      mark_warm(fetched_chunk_);
    }
    if (guard_.hands_over_doubt()) {
      compare_with_tag();
      return {SourceStatus::waiting};
    }
    std::uint64_t end = offset;
    while (end < offset + wanted && is_warm(end / chunk_size)) {
      end = (end / chunk_size + 1) * chunk_size;
    }
    if (end > offset) return {SourceStatus::ready, std::min(end - offset, wanted)};
    fetch(offset / chunk_size);
    return {SourceStatus::waiting};
  }

  SourceStatus read(std::uint64_t offset, std::span<char> buffer) override {
    return status_of(reader_.file_system.read(descriptor(), offset, buffer));
  }
  bool is_intact() const override { return guard_.is_intact(); }
  int descriptor() const override { return content_->file.get(); }

 private:
  static constexpr std::uint64_t probe_step = 64 * 1024;
  static constexpr std::uint64_t max_marks = 4096;
  // How long pages are trusted to stay cached. Without a probe, asking again costs a thread hop.
  static constexpr Duration trust_with_probe = 5s;
  static constexpr Duration trust_without_probe = 30s;

  struct Warmed {
    SourceStatus status = SourceStatus::unreadable;
  };

  FileFacts& facts() const { return *content_->facts; }
  std::uint64_t size_of(std::uint64_t chunk) const {
    return std::min(chunk_size, facts().size - chunk * chunk_size);
  }

  FileFacts::WarmChunk& mark_of(std::uint64_t chunk) const {
    facts().warm_chunks.resize(std::min(facts().size / chunk_size + 1, max_marks));
    return facts().warm_chunks[chunk % facts().warm_chunks.size()];
  }

  void mark_warm(std::uint64_t chunk) const {
    const Duration trust = facts().can_probe ? trust_with_probe : trust_without_probe;
    mark_of(chunk) = {chunk, reader_.loop.now() + trust};
  }

  /// The kernel reads ahead and evicts in runs, so a few bytes speak for the chunk.
  bool probe(std::uint64_t chunk) const {
    const std::uint64_t size = size_of(chunk);
    for (std::uint64_t at = 0; at < size + probe_step; at += probe_step) {
      char byte = 0;
      const Error error =
          reader_.file_system.read(descriptor(), chunk * chunk_size + std::min(at, size - 1),
                                   {&byte, 1}, Opened::Reading::cached_only);
      if (!error || error.kind == Error::Kind::changed) continue;
      if (error.number == EOPNOTSUPP) facts().can_probe = false;
      return false;
    }
    return true;
  }

  bool is_warm(std::uint64_t chunk) const {
    if (facts().is_in_memory) return true;
    const FileFacts::WarmChunk& mark = mark_of(chunk);
    const bool is_marked = mark.index == chunk && mark.until > reader_.loop.now();
    if (is_marked && facts().can_probe) return true;
    // Without a probe, each use renews the trust, as it renews the pages' place in the cache.
    if (!is_marked && (!facts().can_probe || !probe(chunk))) return false;
    mark_warm(chunk);
    return true;
  }

  void compare_with_tag() {
    fetched_chunk_ = 0;
    job_.name = fmt::format("compare {} {}", static_cast<const void*>(content_.get()),
                            reader_.loop.turn_number());
    const auto work = [&file_system = reader_.file_system, content = content_] {
      const bool is_same = has_same_tag(file_system, *content);
      return std::make_shared<Warmed>(
          Warmed{is_same ? SourceStatus::ready : SourceStatus::changed});
    };
    reader_.disks.hashes.run(job_, wait_, work, {}, facts().disk);
  }

  void fetch(std::uint64_t chunk) {
    fetched_chunk_ = chunk;
    job_.name = fmt::format("warm {} {}", static_cast<const void*>(content_.get()), chunk);
    const auto work = [&file_system = reader_.file_system, content = content_,
                       offset = chunk * chunk_size, size = size_of(chunk)] {
      std::string bytes(size, '\0');
      return std::make_shared<Warmed>(
          Warmed{status_of(file_system.read(content->file.get(), offset, bytes))});
    };
    reader_.disks.reads.run(job_, wait_, work, {}, facts().disk);
  }

  const BodyReader& reader_;
  std::shared_ptr<const Content> content_;
  WriteGuard guard_;
  Wait wait_;
  Key<Warmed> job_;
  std::uint64_t fetched_chunk_ = 0;
};

/// A file on NFS, FUSE or the like, where any call may wait. A thread reads and checks each chunk,
/// and the loop only copies it. Chunks grow while the client uses them up, and one that lies around
/// is dropped, so a paused download holds none.
class RemoteSource final : public http::BodySource {
 public:
  RemoteSource(const BodyReader& reader, const Piece& piece, Waker& waker, const IpAddress& client)
      : reader_(reader),
        content_(piece.content),
        wait_(waker, any_turn, client),
        expiry_(reader.loop.timers(), [this] { chunk_.reset(); }) {}

  Available available(std::uint64_t offset, std::uint64_t wanted) override {
    if (wait_.waiting()) return {SourceStatus::waiting};
    if (auto arrived = wait_.result(job_)) {
      wait_.keep(job_, nullptr);
      chunk_ = std::move(arrived);
      expiry_.start(chunk_lifetime);
    }
    if (chunk_ && chunk_->status != SourceStatus::ready) return {chunk_->status};
    if (chunk_ && offset >= chunk_->offset && offset < chunk_->end()) {
      return {SourceStatus::ready, std::min(chunk_->end() - offset, wanted)};
    }
    const std::uint64_t ahead = chunk_ && offset == chunk_->end() ? 2 * chunk_->bytes.size() : 0;
    chunk_.reset();
    const std::uint64_t size = std::max(wanted, reader_.memory.has_room_for(ahead) ? ahead : 0);
    fetch(offset, std::min({size, chunk_size, content_->facts->size - offset}));
    return {SourceStatus::waiting};
  }

  SourceStatus read(std::uint64_t offset, std::span<char> buffer) override {
    chunk_->bytes.copy(buffer.data(), buffer.size(), offset - chunk_->offset);
    return SourceStatus::ready;
  }
  bool is_intact() const override { return true; }  // Each chunk was checked after it was read.
  int descriptor() const override { return -1; }

 private:
  static constexpr Duration chunk_lifetime = 500ms;

  struct Chunk : SharedBytes {
    std::uint64_t offset = 0;
    SourceStatus status = SourceStatus::unreadable;

    std::uint64_t end() const { return offset + bytes.size(); }
  };

  void fetch(std::uint64_t offset, std::uint64_t size) {
    job_.name =
        fmt::format("read {} {} {}", static_cast<const void*>(content_.get()), offset, size);
    const auto work = [&file_system = reader_.file_system, content = content_,
                       memory = reader_.memory, offset, size] {
      auto chunk = std::make_shared<Chunk>();
      chunk->charge = memory.charge(size);
      chunk->bytes.resize(size);
      chunk->offset = offset;
      chunk->status = status_of(file_system.read(content->file.get(), offset, chunk->bytes));
      if (chunk->status == SourceStatus::ready && !files::is_intact(file_system, *content)) {
        chunk->status = SourceStatus::changed;
      }
      return chunk;
    };
    reader_.disks.reads.run(job_, wait_, work, {}, content_->facts->disk);
  }

  const BodyReader& reader_;
  std::shared_ptr<const Content> content_;
  Wait wait_;
  Key<Chunk> job_;
  std::shared_ptr<const Chunk> chunk_;
  Timer expiry_;
};

}  // namespace

std::unique_ptr<http::BodySource> BodyReader::open(const Piece& piece, Waker& waker,
                                                   const IpAddress& client) const {
  if (piece.content->facts->is_remote) {
    return std::make_unique<RemoteSource>(*this, piece, waker, client);
  }
  return std::make_unique<LocalSource>(*this, piece, waker, client);
}

}  // namespace baton::files
