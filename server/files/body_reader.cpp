#include "server/files/body_reader.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <cerrno>

#include "server/files/read.hpp"

namespace baton::files {
namespace {

constexpr std::uint64_t chunk_size = 256 * 1024;
constexpr std::uint64_t probe_step = 64 * 1024;
constexpr std::uint64_t max_marks = 4096;
// How long pages are trusted to stay cached. Without a probe, asking again costs a thread hop.
constexpr Duration trust_with_probe = 1s;
constexpr Duration trust_without_probe = 30s;

struct Chunk {
  bool ok = false;
  int error = 0;

  std::shared_ptr<const Content> bytes;  // Only for a remote file.
};

std::uint64_t size_of_chunk(const FileFacts& facts, std::uint64_t chunk) {
  return std::min(chunk_size, facts.size - chunk * chunk_size);
}

FileFacts::WarmChunk& mark_of(FileFacts& facts, std::uint64_t chunk) {
  facts.warm_chunks.resize(std::min(facts.size / chunk_size + 1, max_marks));
  return facts.warm_chunks[chunk % facts.warm_chunks.size()];
}

/// The kernel reads ahead and evicts in runs, so a few bytes speak for the chunk.
bool probe(const Content& content, std::uint64_t chunk) {
  const std::uint64_t size = size_of_chunk(*content.facts, chunk);
  for (std::uint64_t at = 0; at < size + probe_step; at += probe_step) {
    char byte = 0;
    const iovec span{&byte, 1};
    const auto offset = static_cast<off_t>(chunk * chunk_size + std::min(at, size - 1));
    if (::preadv2(content.file.get(), &span, 1, offset, RWF_NOWAIT) >= 0) continue;
    if (errno == EOPNOTSUPP) content.facts->can_probe = false;
    return false;
  }
  return true;
}

Chunk read_chunk(const Content& content, std::uint64_t chunk) {
  std::string bytes(size_of_chunk(*content.facts, chunk), '\0');
  Chunk result;
  result.ok = read_exactly(content.file.get(), chunk * chunk_size, bytes, Thread::pool);
  result.error = errno;
  if (result.ok && content.facts->is_remote) {
    result.ok = content.file_is_intact();
    result.bytes = make_piece(std::move(bytes)).content;
  }

  return result;
}

}  // namespace

std::uint64_t BodyReader::warm_size(const Piece& slice, std::uint64_t max_size) {
  const std::uint64_t end = slice.offset + std::min(slice.size, max_size);
  if (slice.content->facts->is_in_memory) return end - slice.offset;
  std::uint64_t at = slice.offset;
  while (at < end && is_warm(*slice.content, at / chunk_size)) {
    at = (at / chunk_size + 1) * chunk_size;
  }
  return std::min(at, end) - slice.offset;
}

bool BodyReader::read(const Piece& slice, std::span<char> buffer) {
  return read_exactly(slice.content->file.get(), slice.offset, buffer, Thread::pool) &&
         (buffer.size() < slice.size || slice.content->file_is_intact());
}

bool BodyReader::is_warm(const Content& content, std::uint64_t chunk) {
  FileFacts& facts = *content.facts;
  if (facts.is_remote) return false;
  const FileFacts::WarmChunk& mark = mark_of(facts, chunk);
  const bool is_marked = mark.index == chunk && mark.until > loop_.now();
  if (is_marked && facts.can_probe) return true;
  // Without a probe, each use renews the trust, as it renews the pages' place in the cache.
  if (!is_marked && (!facts.can_probe || !probe(content, chunk))) return false;
  mark_warm(facts, chunk);
  return true;
}

void BodyReader::mark_warm(FileFacts& facts, std::uint64_t chunk) const {
  mark_of(facts, chunk) = {
      chunk, loop_.now() + (facts.can_probe ? trust_with_probe : trust_without_probe)};
}

BodyReader::Fetch BodyReader::fetch(OutputQueue& output, Wait& wait) {
  if (wait.waiting()) return Fetch::parked;
  const std::shared_ptr<const Content> content = output.next_file()->content;
  const std::uint64_t chunk = output.next_file()->offset / chunk_size;
  const std::string key =
      fmt::format("chunk {} {}", static_cast<const void*>(content.get()), chunk);
  const auto result = wait.result<Chunk>(key);
  if (!result) {
    const auto work = [content, chunk] {
      return std::make_shared<Chunk>(read_chunk(*content, chunk));
    };
    disks_.reads.run(key, wait, work, {}, content->facts->disk);
    return Fetch::parked;
  }

  if (!result->ok) {
    if (result->error != 0) {
      error_reports_.write(log::Level::error, loop_.now(),
                           "a download was cut off by a read error: " + error_text(result->error));
    }
    return Fetch::failed;
  }
  if (result->bytes) {
    output.substitute(content.get(), chunk * chunk_size, result->bytes);
  } else {
    mark_warm(*content->facts, chunk);
  }
  return Fetch::done;
}

}  // namespace baton::files
