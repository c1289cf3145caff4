#include "server/files/digest.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <array>
#include <cstring>
#include <new>

namespace baton::files {
namespace {

std::string to_tag(std::uint64_t hash) {
  return fmt::format("\"{:016x}\"", hash);
}

/// Text is mostly ASCII, which this passes over a block at a time.
std::string_view without_ascii_blocks(std::string_view bytes) {
  std::array<std::uint64_t, 4> words{};
  for (; bytes.size() >= sizeof words; bytes.remove_prefix(sizeof words)) {
    std::memcpy(words.data(), bytes.data(), sizeof words);
    if (((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080) != 0) break;
  }
  return bytes;
}

}  // namespace

std::string tag_of_bytes(std::string_view bytes) {
  return to_tag(XXH3_64bits(bytes.data(), bytes.size()));
}

Hasher::Hasher() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Hasher::add(std::string_view bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string Hasher::tag() const {
  return to_tag(XXH3_64bits_digest(state_.get()));
}

void Utf8Check::add(std::string_view bytes) {
  // ISO-2022-JP has only ASCII bytes, and shifts to Japanese with this sequence (RFC 1468).
  if (bytes.find("\x1B$B") != std::string_view::npos) failed_ = true;
  while (!failed_ && !bytes.empty()) {
    if (reader_.is_between_characters()) bytes = without_ascii_blocks(bytes);
    const std::string_view block = bytes.substr(0, 32);
    for (const char byte : block) failed_ |= !reader_.add(byte);
    bytes.remove_prefix(block.size());
  }
}

void Utf8Check::add_sample(std::string_view bytes) {
  for (int i = 0; i < 3 && !bytes.empty() && (bytes.front() & 0xC0) == 0x80; ++i) {
    bytes.remove_prefix(1);
  }
  add(bytes);
  reader_ = {};
}

}  // namespace baton::files
