#pragma once

#include <cstdint>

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

}  // namespace baton::protocol::http2
