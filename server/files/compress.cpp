#include "server/files/compress.hpp"

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <libdeflate.h>
#include <zstd.h>

#include <memory>

namespace baton::files {
namespace {

using http::Coding;

// The first client waits for the result, so larger files get quicker settings.
constexpr std::size_t max_size_for_high_levels = 256 * 1024;

const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::uint8_t* bytes_of(std::string& text) {
  return reinterpret_cast<std::uint8_t*>(text.data());
}

/// Returns the size of the result, or 0 if it does not fit.
std::size_t compress_into(Coding coding, std::string_view in, std::string& out) {
  const bool high = in.size() <= max_size_for_high_levels;
  std::size_t size = out.size();
  if (coding == Coding::brotli) {
    // The window only needs to span the file, and the encoder's memory follows it.
    const bool ok =
        BrotliEncoderCompress(high ? 7 : 5, high ? 18 : 22, BROTLI_MODE_GENERIC, in.size(),
                              bytes_of(in), &size, bytes_of(out)) == BROTLI_TRUE;
    return ok ? size : 0;
  }
  if (coding == Coding::zstd) {
    // These levels keep the window within the 8 MiB of RFC 9659.
    size = ZSTD_compress(out.data(), size, in.data(), in.size(), high ? 12 : 6);
    return ZSTD_isError(size) != 0 ? 0 : size;
  }
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> gzip(
      libdeflate_alloc_compressor(high ? 9 : 7), libdeflate_free_compressor);
  return gzip ? libdeflate_gzip_compress(gzip.get(), in.data(), in.size(), out.data(), size) : 0;
}

/// Whether the result fills `out` exactly.
bool decompress_into(Coding coding, std::string_view in, std::string& out) {
  std::size_t size = out.size();
  if (coding == Coding::brotli) {
    return BrotliDecoderDecompress(in.size(), bytes_of(in), &size, bytes_of(out)) ==
               BROTLI_DECODER_RESULT_SUCCESS &&
           size == out.size();
  }
  if (coding == Coding::zstd)
    return ZSTD_decompress(out.data(), size, in.data(), in.size()) == size;
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> gzip(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  return gzip && libdeflate_gzip_decompress(gzip.get(), in.data(), in.size(), out.data(), size,
                                            nullptr) == LIBDEFLATE_SUCCESS;
}

}  // namespace

std::string compress(Coding coding, std::string_view bytes) {
  std::string out(bytes.size() - bytes.size() / 20, '\0');  // It must save a twentieth.
  out.resize(compress_into(coding, bytes, out));
  out.shrink_to_fit();
  return out;
}

bool decompresses_to(Coding coding, std::string_view compressed, std::string_view expected) {
  std::string out(expected.size(), '\0');
  return decompress_into(coding, compressed, out) && out == expected;
}

}  // namespace baton::files
