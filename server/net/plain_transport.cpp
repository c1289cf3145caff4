#include "server/net/plain_transport.hpp"

#include <algorithm>
#include <array>

namespace baton::net {
namespace {

// Larger slices let one fast download delay every other client of this worker.
constexpr std::uint64_t max_sendfile_per_turn = 1024 * 1024;

}  // namespace

void PlainTransport::send(protocol::Session& session, bool is_last) {
  OutputQueue& output = session.output();
  protocol::Body* body = session.unframed_body();
  for (std::uint64_t share = max_sendfile_per_turn; socket_.can_send();) {
    const std::uint64_t available =
        body != nullptr && body->next_slice() ? body->available(share, workspace_.loop.now()) : 0;
    // Holding back lets a head travel with its file, and a last reply with the FIN.
    send_queued(output, is_last || available > 0);
    if (available == 0 || !socket_.can_send()) return;
    const std::size_t count = send_slice(*body, available);
    if (count == 0) return;
    output.skip(count);
    share -= count;
  }
}

void PlainTransport::send_queued(OutputQueue& output, bool more) {
  while (!output.empty() && socket_.can_send()) {
    const std::size_t count = send_runs(output, more);
    workspace_.hot_bodies.note_sent(output.runs(), count);
    output.consume(count);
  }
}

/// Sends the first run if it is of a hot body, or else those up to the next such run.
std::size_t PlainTransport::send_runs(const OutputQueue& output, bool more) {
  const HotBodies& hot = workspace_.hot_bodies;
  const std::span<const OutputQueue::Run> runs = output.runs();
  if (const auto place = hot.find(runs[0])) {
    if (const auto sent = socket_.send_file(place->descriptor, place->offset, runs[0].size)) {
      return *sent;
    }
  }
  std::array<iovec, 128> storage;
  std::size_t count = 1;
  std::size_t size = runs[0].size;
  while (count < std::min(runs.size(), storage.size()) && !hot.find(runs[count])) {
    size += runs[count++].size;
  }
  const std::span<iovec> spans = output.gather(std::span(storage).first(count));
  return socket_.send(spans, size, more || size < output.size());
}

std::size_t PlainTransport::send_slice(protocol::Body& body, std::uint64_t available) {
  const protocol::Body::FileSlice slice = body.next_slice().value();
  const std::uint64_t size = std::min(available, depth_.prepare(socket_.fd(), slice.size));
  if (size == slice.size && !body.check_file()) return 0;
  const std::optional<std::size_t> count = socket_.send_file(slice.descriptor, slice.offset, size);
  if (!count) {
    // Reading the file either works, or tells what is wrong with it.
    if (body.check_file()) body.give_up_sendfile();
    depth_.finish(socket_.fd());
    return 0;
  }
  depth_.note_sent(*count);
  if (*count == slice.size) depth_.finish(socket_.fd());
  body.advance(*count, workspace_.loop.now());
  return *count;
}

}  // namespace baton::net
