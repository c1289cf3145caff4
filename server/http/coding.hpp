#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

// Content codings, and negotiation by the Accept fields (RFC 9110 §12.5).
namespace baton::http {

enum class Coding : std::uint8_t {
  identity,
  brotli,
  zstd,
  gzip,
  delta,  // zstd, with an earlier version of the file as its dictionary (RFC 9842).
};

/// Best first: for text that is compressed once, brotli gives the fewest bytes.
constexpr std::array codings{Coding::brotli, Coding::zstd, Coding::gzip};

constexpr std::string_view name_of(Coding coding) {
  constexpr std::array<std::string_view, 5> names{"identity", "br", "zstd", "gzip", "dcz"};
  return names[static_cast<std::size_t>(coding)];
}

/// Of a precompressed file.
constexpr std::string_view extension_of(Coding coding) {
  constexpr std::array<std::string_view, 5> extensions{"", ".br", ".zst", ".gz", ".dcz"};
  return extensions[static_cast<std::size_t>(coding)];
}

struct AcceptedCodings {
  std::array<Coding, codings.size()> storage{};
  std::size_t count = 0;
  Coding quickest{};  // Of those with the highest weight, the one that is cheapest to make.

  std::span<const Coding> best_first() const { return std::span(storage).first(count); }
};

/// The codings that the client takes at least as gladly as identity: by its weights, then ours.
AcceptedCodings accepted_codings(std::string_view accept_encoding);

/// The weight, from 0 to 1000, that an Accept field gives a type or coding by name. Wildcards do
/// not count.
int weight_of_name(std::string_view field, std::string_view wanted);

/// Whether Accept prefers no media type to another: it is missing, or just "*/*".
bool takes_any_type(std::string_view accept);

}  // namespace baton::http
