#include "server/protocol/http2/field_encoder.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "core/resources.hpp"
#include "server/http/fields.hpp"
#include "server/protocol/multiplex/request_head.hpp"

namespace baton::protocol::http2 {
namespace {

constexpr std::size_t first_dynamic_index = 62;

/// These differ from reply to reply, or are secrets that the size of a block must not give away
/// (§7.1).
bool stays_out_of_table(std::string_view name) {
  return name == "etag" || name == "content-length" || name == "content-range" ||
         name == "location" || name == "set-cookie";
}

}  // namespace

void FieldEncoder::limit_table(std::uint32_t size) {
  table_size_ = std::min(size, default_table_size);
  owes_table_size_ = true;
  known_count_ = known_size_ = 0;
}

void FieldEncoder::encode(int status, std::string_view literals, std::string& out) {
  using http::append_prefixed_integer;
  // A backend may echo a client's text, which must not be made to pass for another field.
  static const std::uint64_t seed = random_number();
  // The limit may have been lower in between, so the table is emptied first (§4.2).
  if (std::exchange(owes_table_size_, false)) {
    append_prefixed_integer(out, 0x20, 5, 0);
    if (table_size_ > 0) append_prefixed_integer(out, 0x20, 5, table_size_);
  }
  if (status == 200) {
    append_prefixed_integer(out, 0x80, 7, 8);
  } else {
    http::append_field(out, http::FieldFormat::packed, ":status", std::to_string(status));
  }
  while (!literals.empty()) {
    const http::PackedField field = http::take_packed_field(literals);
    const std::size_t size = field.name.size() + field.value.size() + field_overhead;
    if (size > table_size_ / 2 || stays_out_of_table(field.name)) {
      out += field.bytes;
      continue;
    }
    const std::uint64_t hash = XXH3_64bits_withSeed(field.bytes.data(), field.bytes.size(), seed);
    if (const auto age = age_of(hash)) {
      append_prefixed_integer(out, 0x80, 7, first_dynamic_index + *age);  // §6.1.
    } else {
      append_prefixed_integer(out, 0x40, 6, field.name_index);  // §6.2.1.
      out += field.strings;
      insert(hash, size);
    }
  }
}

std::optional<std::size_t> FieldEncoder::age_of(std::uint64_t hash) const {
  for (std::size_t age = 0; age < known_count_; ++age) {
    if (hashes_[(inserted_ - 1 - age) % remembered] == hash) return age;
  }
  return std::nullopt;
}

/// The client evicts its oldest entries to make room (§4.4), and those that are forgotten here are
/// older still.
void FieldEncoder::insert(std::uint64_t hash, std::size_t size) {
  while (known_count_ == remembered || known_size_ + size > table_size_) {
    known_size_ -= sizes_[(inserted_ - known_count_--) % remembered];
  }
  hashes_[inserted_ % remembered] = hash;
  sizes_[inserted_++ % remembered] = static_cast<std::uint16_t>(size);
  ++known_count_;
  known_size_ += size;
}

}  // namespace baton::protocol::http2
