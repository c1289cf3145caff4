#include "server/net/hot_bodies.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace baton::net {
namespace {

constexpr std::size_t huge_page_size = 2 * 1024 * 1024;
// Since Linux 6.1, and not yet in Debian 12's C library. See madvise(2).
constexpr int madv_collapse = 25;
// A body that is sent less often between two reviews does not repay its copy.
constexpr std::size_t min_sends = 16;

/// On huge pages the kernel sends a body as one fragment, and not as one for each 4 KiB. This may
/// wait for memory to be compacted. If it fails, the file is as good, only slower.
void collapse(int file, std::size_t size) {
  std::size_t room = size + huge_page_size;
  void* const reserved = ::mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) return;
  void* aligned = reserved;
  std::align(huge_page_size, size, aligned, room);
  if (::mmap(aligned, size, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED) {
    ::madvise(aligned, size, madv_collapse);
  }
  ::munmap(reserved, size + huge_page_size);
}

/// The bodies end to end, in a file of `size` bytes. Not open if memory or descriptors are short.
UniqueFd write_file(std::span<const std::shared_ptr<const SharedBytes>> bodies, std::size_t size) {
  UniqueFd file(::memfd_create("baton-hot-bodies", MFD_CLOEXEC));
  if (::lseek(file.get(), static_cast<off_t>(size - 1), SEEK_SET) < 0 ||
      !write_all(file.get(), std::string(1, '\0')) || ::lseek(file.get(), 0, SEEK_SET) < 0) {
    return {};
  }
  for (const auto& body : bodies) {
    if (!write_all(file.get(), body->bytes)) return {};
  }
  collapse(file.get(), size);
  return file;
}

}  // namespace

std::optional<HotBodies::Place> HotBodies::look_up(const OutputQueue::Run& run) const {
  const auto found = entries_.find(run.owner.get());
  if (found == entries_.end()) return std::nullopt;
  const Entry& entry = found->second;
  if (!entry.offset || entry.body.expired()) return std::nullopt;
  return Place{file_.fd.get(), *entry.offset + run.offset};
}

void HotBodies::tally(std::span<const OutputQueue::Run> runs, std::size_t count) {
  for (const OutputQueue::Run& run : runs) {
    const std::size_t sent = std::min(count, run.size);
    count -= sent;
    if (!run.owner || sent < min_size) continue;
    Entry& entry = entries_[run.owner.get()];
    if (entry.body.expired()) entry = {run.owner};
    entry.bytes_sent += sent;
    bytes_sent_ += sent;
  }
  if (bytes_sent_ >= bytes_between_reviews && !thread_->full()) review();
}

std::vector<HotBodies::Body> HotBodies::hottest() const {
  std::vector<std::pair<std::size_t, Body>> by_sends;
  for (const auto& [address, entry] : entries_) {
    Body body = entry.body.lock();
    const std::size_t sends = body ? entry.bytes_sent / body->bytes.size() : 0;
    if (sends >= min_sends) by_sends.emplace_back(sends, std::move(body));
  }
  std::sort(by_sends.begin(), by_sends.end(), std::greater());
  std::vector<Body> chosen;
  std::size_t left = room() / huge_page_size * huge_page_size;
  for (auto& [sends, body] : by_sends) {
    if (body->bytes.size() > left) continue;
    left -= body->bytes.size();
    chosen.push_back(std::move(body));
  }
  return chosen;
}

void HotBodies::review() {
  std::vector<Body> bodies = hottest();
  std::erase_if(entries_, [](const auto& each) { return !each.second.offset; });
  for (auto& [address, entry] : entries_) entry.bytes_sent = 0;
  bytes_sent_ = 0;
  const auto has_place = [&](const Body& body) { return entries_.contains(body.get()); };
  if (std::all_of(bodies.begin(), bodies.end(), has_place)) return;

  std::size_t size = 0;
  for (const Body& body : bodies) size += body->bytes.size();
  size = (size + huge_page_size - 1) / huge_page_size * huge_page_size;
  if (!memory_.has_room_for(size)) return;
  const auto made = std::make_shared<MemoryFile>(MemoryFile{.charge = memory_.charge(size)});
  thread_->submit([made, bodies, size] { made->fd = write_file(bodies, size); },
                  [this, made, bodies] { use(std::move(*made), bodies); });
}

void HotBodies::release() {
  file_ = {};
  entries_.clear();
  bytes_sent_ = 0;
}

/// Sockets hold on to the pages of the old file for as long as they need them.
void HotBodies::use(MemoryFile file, std::span<const Body> bodies) {
  if (!file.fd) return;
  release();
  file_ = std::move(file);
  std::uint64_t offset = 0;
  for (const Body& body : bodies) {
    entries_[body.get()] = {.body = body, .offset = offset};
    offset += body->bytes.size();
  }
}

}  // namespace baton::net
