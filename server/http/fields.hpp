#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace baton::http {

/// How header fields go on the wire.
enum class FieldFormat : std::uint8_t {
  text,   // Lines of "Name: value" (RFC 9112 §5).
  hpack,  // Literals that leave the dynamic table alone, so they suit any connection (RFC 7541).
};

/// An integer of HPACK and QPACK (RFC 7541 §5.1). `high_bits` stand above its prefix.
void append_prefixed_integer(std::string& out, std::uint8_t high_bits, int prefix_bits,
                             std::size_t value);

void append_field(std::string& out, FieldFormat format, std::string_view name,
                  std::string_view value);

/// Header fields that are built once and sent with many replies. Sending them is one copy.
class FieldBlock {
 public:
  /// Only for building a block, before it is shared.
  FieldBlock& add(std::string_view name, std::string_view value);

  /// The HPACK form is made on first use, so only the loop's thread may ask for it.
  std::string_view bytes(FieldFormat format) const {
    if (format == FieldFormat::text) return text_;
    if (hpack_.empty()) encode_hpack();
    return hpack_;
  }

  /// An upper bound of the memory that it points to, with both forms.
  std::size_t memory_size() const { return text_.capacity() + text_.size(); }

 private:
  void encode_hpack() const;

  std::string text_;
  mutable std::string hpack_;
};

}  // namespace baton::http
