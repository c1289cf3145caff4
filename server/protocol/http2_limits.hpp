#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace baton::protocol::http2 {

constexpr std::uint32_t max_streams = 128;

// Floods of every kind meet one account. Each frame from the client costs, and a reset in either
// direction costs more. Replies and time earn, so an honest client never runs out.
constexpr std::int64_t max_credit = 2000;
constexpr std::int64_t frame_cost = 1;
constexpr std::int64_t reset_cost = 4;
constexpr std::int64_t reply_frame_reward = 3;
constexpr std::int64_t credit_per_second = 100;

// One connection's share of a turn: eight full TLS records.
constexpr std::uint64_t max_queued_bytes = 128 * 1024;
constexpr std::uint64_t frugal_queued_bytes = 4 * 1024;

// Larger bodies take turns, and wait for smaller ones.
constexpr std::uint64_t max_urgent_body = 256 * 1024;

constexpr std::size_t frame_header_size = 9;

/// Prices a client's bytes. It follows the frames by itself, because nghttp2 does not report those
/// that it ignores.
class FrameMeter {
 public:
  std::int64_t cost_of(std::string_view bytes) {
    constexpr unsigned char reset_type = 3;
    std::int64_t cost = 0;
    while (!bytes.empty()) {
      if (header_position_ == 0 && payload_left_ > 0) {
        const std::size_t count = std::min(payload_left_, bytes.size());
        bytes.remove_prefix(count);
        payload_left_ -= count;
        continue;
      }
      const auto byte = static_cast<unsigned char>(bytes.front());
      if (header_position_ < 3) payload_left_ = payload_left_ << 8 | byte;
      if (header_position_ == 3) cost += byte == reset_type ? reset_cost : frame_cost;
      if (++header_position_ == frame_header_size) header_position_ = 0;
      bytes.remove_prefix(1);
    }
    return cost;
  }

 private:
  std::size_t payload_left_ = 24;  // The client's preface comes first.
  std::size_t header_position_ = 0;
};

}  // namespace baton::protocol::http2
