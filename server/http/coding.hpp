#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

// Content codings, and negotiation by the Accept fields (RFC 9110 §12.5).
namespace baton::http {

enum class Coding : std::uint8_t { identity, brotli, zstd, gzip };

/// Best first: for text that is compressed once, brotli gives the fewest bytes.
constexpr std::array codings{Coding::brotli, Coding::zstd, Coding::gzip};

constexpr std::string_view name_of(Coding coding) {
  constexpr std::array<std::string_view, 4> names{"identity", "br", "zstd", "gzip"};
  return names[static_cast<std::size_t>(coding)];
}

/// Of a precompressed file.
constexpr std::string_view extension_of(Coding coding) {
  constexpr std::array<std::string_view, 4> extensions{"", ".br", ".zst", ".gz"};
  return extensions[static_cast<std::size_t>(coding)];
}

struct AcceptedCodings {
  std::array<Coding, codings.size()> storage{};
  std::size_t count = 0;

  std::span<const Coding> best_first() const { return std::span(storage).first(count); }
};

/// The codings that the client takes at least as gladly as identity: by its weights, then ours.
AcceptedCodings accepted_codings(std::string_view accept_encoding);

/// The weight, from 0 to 1000, that Accept gives `media_type` by name. Wildcards do not count.
int weight_of_type(std::string_view accept, std::string_view media_type);

/// Whether Accept prefers no media type to another: it is missing, or just "*/*".
bool takes_any_type(std::string_view accept);

}  // namespace baton::http
