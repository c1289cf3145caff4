#include "server/protocol/http3/frames.hpp"

#include <algorithm>
#include <utility>

#include "server/protocol/multiplex/flood_guard.hpp"

namespace baton::protocol::http3 {
namespace {

bool is_needed_whole(FrameType type) {
  return type == FrameType::headers || type == FrameType::settings ||
         type == FrameType::priority_update;
}

}  // namespace

void append_varint(std::string& out, std::uint64_t number) {
  const unsigned size_bits = number < 1U << 6    ? 0
                             : number < 1U << 14 ? 1
                             : number < 1U << 30 ? 2
                                                 : 3;
  const unsigned bits = 8U << size_bits;
  number |= std::uint64_t{size_bits} << (bits - 2);
  for (unsigned shift = bits; shift > 0; shift -= 8)
    out += static_cast<char>(number >> (shift - 8));
}

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  if (bytes.empty()) return std::nullopt;
  const auto first = static_cast<std::uint8_t>(bytes.front());
  const std::size_t size = std::size_t{1} << (first >> 6);
  if (bytes.size() < size) return std::nullopt;
  std::uint64_t number = first & 0x3f;
  for (const char byte : bytes.substr(1, size - 1))
    number = number << 8 | static_cast<std::uint8_t>(byte);
  bytes.remove_prefix(size);
  return number;
}

std::string frame_header(FrameType type, std::uint64_t size) {
  std::string header;
  append_varint(header, static_cast<std::uint64_t>(type));
  append_varint(header, size);
  return header;
}

std::optional<std::uint64_t> FrameReader::next_number(std::string_view& input) {
  if (std::exchange(partial_is_used_, false)) std::string().swap(partial_);
  std::optional<std::uint64_t> number = partial_.empty() ? take_varint(input) : std::nullopt;
  for (; !number && !input.empty(); input.remove_prefix(1)) {
    std::string_view so_far = partial_ += input.front();
    number = take_varint(so_far);
  }
  if (number) partial_.clear();
  return number;
}

bool FrameReader::read_header(std::string_view& input) {
  if (!type_) type_ = next_number(input);
  if (type_ && !left_) left_ = next_number(input);
  return left_.has_value();
}

std::optional<Frame> FrameReader::next(std::string_view& input, std::size_t max_size) {
  if (!read_header(input) || (input.empty() && *left_ > 0)) return std::nullopt;
  Frame frame{static_cast<FrameType>(*type_),
              input.substr(0, std::min<std::uint64_t>(*left_, input.size()))};
  if (is_needed_whole(frame.type) && partial_.size() + *left_ > max_size) {
    throw Flood{"a frame is far too large"};
  }
  input.remove_prefix(frame.payload.size());
  const bool is_over = (*left_ -= frame.payload.size()) == 0;
  if (is_over) type_ = left_ = std::nullopt;
  if (!is_needed_whole(frame.type) || (is_over && partial_.empty())) return frame;
  frame.payload = partial_ += frame.payload;
  partial_is_used_ = is_over;
  return is_over ? std::optional(frame) : std::nullopt;
}

}  // namespace baton::protocol::http3
