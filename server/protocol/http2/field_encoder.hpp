#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace baton::protocol::http2 {

/// Shortens the fields of one connection's replies with HPACK's dynamic table (RFC 7541).
///
/// Only the client has that table. This keeps just a hash of each of its newest entries, so an idle
/// connection stays small. Fields come as literals, and one that is new needs only another first
/// byte.
class FieldEncoder {
 public:
  /// The client's SETTINGS_HEADER_TABLE_SIZE.
  void limit_table(std::uint32_t size);
  /// Appends a field block. `literals` are in http::FieldFormat::packed.
  void encode(int status, std::string_view literals, std::string& out);

 private:
  static constexpr std::uint32_t default_table_size = 4096;
  static constexpr std::size_t remembered = 32;

  /// How many entries are newer. Nothing if it is not known to be in the table.
  std::optional<std::size_t> age_of(std::uint64_t hash) const;
  void insert(std::uint64_t hash, std::size_t size);

  // The two form a ring, whose next place follows from the count of all insertions.
  std::array<std::uint64_t, remembered> hashes_{};
  std::array<std::uint16_t, remembered> sizes_{};
  std::size_t inserted_ = 0;
  std::size_t known_count_ = 0;
  std::size_t known_size_ = 0;
  std::uint32_t table_size_ = default_table_size;
  bool owes_table_size_ = false;
};

}  // namespace baton::protocol::http2
