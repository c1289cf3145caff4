#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "server/http/coding.hpp"

// These throw std::bad_alloc if a library runs out of memory.
namespace baton::files {

/// Smaller files gain less than the extra field costs.
constexpr std::uint64_t min_size_to_compress = 256;

enum class Effort {
  quick,  // Hundreds of MiB a second, so a request can wait for it.
  low,
  highest,  // Over a second for each MiB, so only for work that nobody waits for.
};

/// Empty if the result would not be worth sending.
std::string compress(http::Coding coding, std::string_view bytes, Effort effort);
/// Undoes compress(), for an original of `size` bytes. Throws if that fails.
std::string decompress(http::Coding coding, std::string_view bytes, std::size_t size);
/// A zstd frame that needs `dictionary` to be decoded, within the window of RFC 9842 §5.
std::string compress_with_dictionary(std::string_view bytes, std::string_view dictionary,
                                     Effort effort);

/// About the most memory that compressing so many bytes takes, the bytes included.
std::size_t memory_to_compress(std::size_t size, Effort effort);

/// Gives the next part of a stream, which lasts until the next call. It is empty at the end.
using ByteSource = std::function<std::string_view()>;

/// Whether a browser would decode `compressed` to just `expected`, whatever their size.
bool decompresses_to(http::Coding coding, const ByteSource& compressed, const ByteSource& expected);

/// About the most memory that this takes for an original of that size.
std::size_t memory_to_decompress(std::uint64_t size);

}  // namespace baton::files
