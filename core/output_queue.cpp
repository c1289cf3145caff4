#include "core/output_queue.hpp"

#include <algorithm>

#include "core/invariant.hpp"

namespace baton {
namespace {

// Up to this size, a copy costs less than one more span in a vectored write.
constexpr std::size_t max_copied_run = 4096;
// This bounds the copies that a client who never reads can make us hold.
constexpr std::size_t max_copied_total = 28 * 1024;
constexpr std::size_t max_pool_size = 1024 * 1024;

}  // namespace

class OutputQueue::Pool {
 public:
  std::unique_ptr<Buffers> take() {
    if (spares_.empty()) return std::make_unique<Buffers>();
    std::unique_ptr<Buffers> taken = std::move(spares_.back());
    spares_.pop_back();
    size_ -= taken->memory_size();
    return taken;
  }

  void put_back(std::unique_ptr<Buffers> buffers) {
    if (!buffers || size_ + buffers->memory_size() > max_pool_size) return;
    buffers->runs.clear();
    buffers->text_used = buffers->first = 0;
    size_ += buffers->memory_size();
    spares_.push_back(std::move(buffers));
  }

 private:
  std::vector<std::unique_ptr<Buffers>> spares_;
  std::size_t size_ = 0;
};

OutputQueue::Pool& OutputQueue::pool() {
  thread_local Pool instance;
  return instance;
}

OutputQueue::Buffers& OutputQueue::buffers() {
  if (!buffers_) buffers_ = pool().take();
  return *buffers_;
}

std::span<const OutputQueue::Run> OutputQueue::runs() const {
  if (!buffers_) return {};
  return std::span(buffers_->runs).subspan(buffers_->first);
}

std::span<char> OutputQueue::prepare(std::size_t size) {
  Buffers& own = buffers();
  if (own.text.size() < own.text_used + size) own.text.resize(own.text_used + size);
  return {own.text.data() + own.text_used, size};
}

void OutputQueue::commit(std::size_t size) {
  if (size == 0) return;
  Buffers& own = *buffers_;
  if (own.runs.empty() || own.runs.back().owner) own.runs.push_back({nullptr, own.text_used, 0});
  own.runs.back().size += size;
  own.text_used += size;
  appended_ += size;
}

bool OutputQueue::is_worth_copying(std::size_t size) const {
  return size <= max_copied_run && (!buffers_ || buffers_->text_used < max_copied_total);
}

void OutputQueue::append_shared(std::shared_ptr<const SharedBytes> owner, std::size_t offset,
                                std::size_t size) {
  if (size == 0) return;
  buffers().runs.push_back({std::move(owner), offset, size});
  appended_ += size;
}

void OutputQueue::skip(std::uint64_t count) {
  invariant(empty(), "bytes pass a queue only when it is empty");
  sent_ = appended_ += count;
}

std::span<iovec> OutputQueue::gather(std::span<iovec> spans) const {
  const std::size_t count = std::min(spans.size(), runs().size());
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view bytes = bytes_of(runs()[i]);
    spans[i] = {const_cast<char*>(bytes.data()), bytes.size()};
  }
  return spans.first(count);
}

void OutputQueue::consume(std::size_t count) {
  invariant(count <= size(), "no more is sent than was queued");
  sent_ += count;
  if (empty()) return pool().put_back(std::move(buffers_));
  while (count > 0) {
    Run& run = buffers_->runs[buffers_->first];
    const std::size_t taken = std::min(count, run.size);
    run.offset += taken;
    run.size -= taken;
    count -= taken;
    if (run.size == 0) buffers_->runs[buffers_->first++].owner.reset();
  }
}

void OutputQueue::shrink_to_fit() {
  std::size_t text_left = 0;
  for (const Run& run : runs()) text_left += run.owner ? 0 : run.size;
  if (memory_size() <= 2 * (text_left + runs().size_bytes()) + max_copied_run) return;
  auto fitting = std::make_unique<Buffers>();
  fitting->text.reserve(text_left);
  fitting->runs.assign(runs().begin(), runs().end());
  for (Run& run : fitting->runs) {
    if (run.owner) continue;
    fitting->text += bytes_of(run);
    run.offset = std::exchange(fitting->text_used, fitting->text.size());
  }
  pool().put_back(std::exchange(buffers_, std::move(fitting)));
}

std::size_t OutputQueue::pinned_size() const {
  std::size_t size = 0;
  for (const Run& run : runs()) size += share_of_charge(run.owner);
  return size;
}

}  // namespace baton
