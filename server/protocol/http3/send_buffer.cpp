#include "server/protocol/http3/send_buffer.hpp"

#include <algorithm>

#include "core/invariant.hpp"

namespace baton::protocol::http3 {

void SendBuffer::append(std::shared_ptr<const SharedBytes> owner, std::size_t offset,
                        std::size_t size) {
  const std::string_view bytes = std::string_view(owner->bytes).substr(offset, size);
  runs_.push_back({.owner = std::move(owner), .bytes = bytes});
  size_ += size;
  unsent_ += size;
}

std::span<char> SendBuffer::prepare(std::size_t size) {
  // What follows a head is mostly the header of a frame.
  constexpr std::size_t spare = 16;
  if (runs_.empty() || !runs_.back().text ||
      runs_.back().bytes.size() + size > runs_.back().capacity) {
    Run run{std::make_unique_for_overwrite<char[]>(size + spare),
            size + spare};  // NOLINT(*-avoid-c-arrays)
    run.bytes = {run.text.get(), 0};
    text_size_ += runs_.emplace_back(std::move(run)).capacity;
  }
  return {runs_.back().text.get() + runs_.back().bytes.size(), size};
}

void SendBuffer::commit(std::size_t size) {
  Run& last = runs_.back();
  last.bytes = {last.text.get(), last.bytes.size() + size};
  size_ += size;
  unsent_ += size;
}

std::span<std::string_view> SendBuffer::gather(std::span<std::string_view> parts) const {
  auto run = runs_.end();
  std::size_t behind = 0;  // The bytes from `run` to the end.
  while (behind < unsent_) behind += (--run)->bytes.size();
  std::size_t count = 0;
  for (; run != runs_.end() && count < parts.size(); ++run) {
    if (!run->bytes.empty()) parts[count++] = run->bytes;
  }
  if (count > 0) parts.front().remove_prefix(behind - unsent_);
  return parts.first(count);
}

void SendBuffer::note_sent(std::size_t count) {
  invariant(count <= unsent_, "only what is in a buffer is sent");
  unsent_ -= count;
}

void SendBuffer::note_acknowledged(std::size_t count) {
  invariant(count <= size_ - unsent_, "only what was sent is acknowledged");
  size_ -= count;
  acknowledged_ += count;
  auto run = runs_.begin();
  for (; run != runs_.end() && run->bytes.size() <= acknowledged_; ++run) {
    acknowledged_ -= run->bytes.size();
    text_size_ -= run->capacity;
  }
  runs_.erase(runs_.begin(), run);
}

std::size_t SendBuffer::pinned_size() const {
  std::size_t size = 0;
  for (const Run& run : runs_) size += share_of_charge(run.owner);
  return size;
}

}  // namespace baton::protocol::http3
