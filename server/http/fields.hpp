#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace baton::http {

/// How header fields go on the wire.
enum class FieldFormat : std::uint8_t {
  text,    // Lines of "Name: value" (RFC 9112 §5).
  packed,  // Literals of HPACK (RFC 7541 §6.2.2), from which HTTP/2 and HTTP/3 make their own.
};

/// An integer of HPACK and QPACK (RFC 7541 §5.1). `high_bits` stand above its prefix.
void append_prefixed_integer(std::string& out, std::uint8_t high_bits, int prefix_bits,
                             std::size_t value);

void append_field(std::string& out, FieldFormat format, std::string_view name,
                  std::string_view value);

/// The parts of one field in the packed format. The name is in lower case.
struct PackedField {
  std::string_view name;
  std::string_view value;
  std::size_t name_index = 0;  // In HPACK's static table, or 0.
  std::string_view bytes;      // All of it.
  std::string_view strings;    // What follows the index.
};

/// Only for bytes that append_field() has written.
PackedField take_packed_field(std::string_view& bytes);

/// Header fields that are built once and sent with many replies. Sending them is one copy.
class FieldBlock {
 public:
  /// Only for building a block, before it is shared.
  FieldBlock& add(std::string_view name, std::string_view value);

  /// The packed form is made on first use, so only the loop's thread may ask for it.
  std::string_view bytes(FieldFormat format) const {
    if (format == FieldFormat::text) return text_;
    if (packed_.empty()) pack();
    return packed_;
  }

  /// An upper bound of the memory that it points to, with both forms.
  std::size_t memory_size() const { return text_.capacity() + text_.size(); }

 private:
  void pack() const;

  std::string text_;
  mutable std::string packed_;
};

}  // namespace baton::http
