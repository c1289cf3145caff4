#include "server/files/compress.hpp"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <brotli/encode.h>
#include <libdeflate.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <memory>
#include <new>
#include <stdexcept>

namespace baton::files {
namespace {

using http::Coding;

// Browsers refuse a window of over 8 MiB (RFC 9659 §3).
constexpr int max_zstd_window_log = 23;
// These keep the window within that limit.
constexpr std::array zstd_levels{1, 6, 19};
constexpr std::size_t max_working_memory = 16 * 1024 * 1024;
constexpr std::size_t buffer_size = 64 * 1024;

const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::uint8_t* bytes_of(std::string& text) {
  return reinterpret_cast<std::uint8_t*>(text.data());
}

template <class T, class Free>
std::unique_ptr<T, Free> own(T* made, Free free) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, free};
}

/// Brotli's encoder exits the process if an allocation returns null. So this throws instead, and
/// owns every block, because the encoder cannot then be destroyed.
class BrotliMemory {
 public:
  static void* allocate(void* self, std::size_t size) {
    auto block = std::make_unique_for_overwrite<char[]>(size);
    void* address = block.get();
    static_cast<BrotliMemory*>(self)->blocks_.emplace(address, std::move(block));
    return address;
  }

  static void free(void* self, void* address) {
    static_cast<BrotliMemory*>(self)->blocks_.erase(address);
  }

 private:
  std::map<void*, std::unique_ptr<char[]>> blocks_;
};

int level_for(Effort effort, std::array<int, 3> levels) {
  return levels.at(static_cast<std::size_t>(effort));
}

// Each of these three returns the size of the result, or 0 if it does not fit.

std::size_t compress_brotli(std::string_view in, std::string& out, Effort effort) {
  BrotliMemory memory;
  BrotliEncoderState* encoder =
      BrotliEncoderCreateInstance(BrotliMemory::allocate, BrotliMemory::free, &memory);
  BrotliEncoderSetParameter(encoder, BROTLI_PARAM_QUALITY,
                            static_cast<std::uint32_t>(level_for(effort, {1, 5, 11})));
  // The window only needs to span the file, and the encoder's memory follows it.
  BrotliEncoderSetParameter(encoder, BROTLI_PARAM_LGWIN,
                            static_cast<std::uint32_t>(level_for(effort, {18, 22, 24})));
  BrotliEncoderSetParameter(encoder, BROTLI_PARAM_SIZE_HINT, static_cast<std::uint32_t>(in.size()));
  std::size_t in_left = in.size();
  std::size_t out_left = out.size();
  const std::uint8_t* next_in = bytes_of(in);
  std::uint8_t* next_out = bytes_of(out);
  BrotliEncoderCompressStream(encoder, BROTLI_OPERATION_FINISH, &in_left, &next_in, &out_left,
                              &next_out, nullptr);
  return BrotliEncoderIsFinished(encoder) == BROTLI_TRUE ? out.size() - out_left : 0;
}

bool is_zstd_error(std::size_t result) {
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  return ZSTD_isError(result) != 0;
}

// A thread keeps the contexts for quick forms, which are small, and saves setting them up anew.

std::size_t compress_zstd(std::string_view in, std::string& out, Effort effort) {
  if (effort != Effort::quick) {
    const std::size_t size =
        ZSTD_compress(out.data(), out.size(), in.data(), in.size(), level_for(effort, zstd_levels));
    return is_zstd_error(size) ? 0 : size;
  }
  thread_local const auto kept = own(ZSTD_createCCtx(), ZSTD_freeCCtx);
  const std::size_t size = ZSTD_compressCCtx(kept.get(), out.data(), out.size(), in.data(),
                                             in.size(), zstd_levels.front());
  return is_zstd_error(size) ? 0 : size;
}

std::size_t compress_gzip(std::string_view in, std::string& out, Effort effort) {
  const auto make = [effort] {
    return own(libdeflate_alloc_compressor(level_for(effort, {1, 7, 12})),
               libdeflate_free_compressor);
  };
  const auto run = [&](const auto& gzip) {
    return libdeflate_gzip_compress(gzip.get(), in.data(), in.size(), out.data(), out.size());
  };
  if (effort != Effort::quick) return run(make());
  thread_local const auto kept = make();
  return run(kept);
}

/// What one call of a decoder did.
struct DecoderStep {
  enum class State { going, finished, failed };

  std::size_t consumed = 0;
  std::size_t produced = 0;
  State state = State::going;
};

using Decoder = std::function<DecoderStep(std::string_view in, std::string& out)>;

Decoder brotli_decoder() {
  const std::shared_ptr state =
      own(BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance);
  return [state](std::string_view in, std::string& out) {
    std::size_t in_left = in.size();
    std::size_t out_left = out.size();
    const std::uint8_t* next_in = bytes_of(in);
    std::uint8_t* next_out = bytes_of(out);
    const BrotliDecoderResult result = BrotliDecoderDecompressStream(
        state.get(), &in_left, &next_in, &out_left, &next_out, nullptr);
    const BrotliDecoderErrorCode code = BrotliDecoderGetErrorCode(state.get());
    if (code <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES &&
        code >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES) {
      throw std::bad_alloc();
    }
    DecoderStep step{in.size() - in_left, out.size() - out_left};
    if (result == BROTLI_DECODER_RESULT_SUCCESS) step.state = DecoderStep::State::finished;
    if (result == BROTLI_DECODER_RESULT_ERROR) step.state = DecoderStep::State::failed;
    return step;
  };
}

Decoder zstd_decoder() {
  const std::shared_ptr state = own(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_DCtx_setParameter(state.get(), ZSTD_d_windowLogMax, max_zstd_window_log);
  return [state](std::string_view in, std::string& out) {
    ZSTD_inBuffer input{in.data(), in.size(), 0};
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    const std::size_t result = ZSTD_decompressStream(state.get(), &output, &input);
    DecoderStep step{input.pos, output.pos};
    if (result == 0) step.state = DecoderStep::State::finished;  // Another frame may follow.
    if (is_zstd_error(result)) step.state = DecoderStep::State::failed;
    return step;
  };
}

/// libdeflate cannot stream. Browsers do not agree on a second member, so it is not decoded.
Decoder gzip_decoder() {
  const std::shared_ptr<z_stream> state(new z_stream{}, [](z_stream* stream) {
    inflateEnd(stream);
    delete stream;
  });
  if (inflateInit2(state.get(), MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  return [state](std::string_view in, std::string& out) {
    state->next_in = bytes_of(in);
    state->avail_in = static_cast<uInt>(in.size());
    state->next_out = bytes_of(out);
    state->avail_out = static_cast<uInt>(out.size());
    const int result = inflate(state.get(), Z_NO_FLUSH);
    if (result == Z_MEM_ERROR) throw std::bad_alloc();
    DecoderStep step{in.size() - state->avail_in, out.size() - state->avail_out};
    if (result != Z_OK)
      step.state =
          result == Z_STREAM_END ? DecoderStep::State::finished : DecoderStep::State::failed;
    return step;
  };
}

Decoder decoder_for(Coding coding) {
  return coding == Coding::brotli ? brotli_decoder()
         : coding == Coding::zstd ? zstd_decoder()
                                  : gzip_decoder();
}

/// Takes `bytes` from the front of a stream, of which `rest` has been read already.
bool consume(std::string_view bytes, std::string_view& rest, const ByteSource& source) {
  while (!bytes.empty()) {
    if (rest.empty()) rest = source();
    const std::size_t size = std::min(bytes.size(), rest.size());
    if (size == 0 || bytes.substr(0, size) != rest.substr(0, size)) return false;
    bytes.remove_prefix(size);
    rest.remove_prefix(size);
  }
  return true;
}

}  // namespace

std::string compress(Coding coding, std::string_view bytes, Effort effort) {
  std::string out(bytes.size() - bytes.size() / 20, '\0');  // It must save a twentieth.
  const auto compress_into = coding == Coding::brotli ? compress_brotli
                             : coding == Coding::zstd ? compress_zstd
                                                      : compress_gzip;
  out.resize(compress_into(bytes, out, effort));
  return out;
}

std::string decompress(Coding coding, std::string_view bytes, std::size_t size) {
  std::string out(size, '\0');
  const DecoderStep step = decoder_for(coding)(bytes, out);
  if (step.state != DecoderStep::State::finished || step.produced != size) {
    throw std::runtime_error("a compressed form does not decompress");
  }
  return out;
}

std::string compress_with_dictionary(std::string_view bytes, std::string_view dictionary,
                                     Effort effort) {
  const auto context = own(ZSTD_createCCtx(), ZSTD_freeCCtx);
  const auto log_of_room =
      static_cast<int>(std::bit_width((dictionary.size() + dictionary.size() / 4) / 2));
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level_for(effort, zstd_levels));
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog,
                         std::max(max_zstd_window_log, log_of_room));
  // The usual search does not reach back to the start of a large dictionary.
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_enableLongDistanceMatching, 1);
  ZSTD_CCtx_refPrefix(context.get(), dictionary.data(), dictionary.size());
  std::string out(bytes.size(), '\0');
  const std::size_t size =
      ZSTD_compress2(context.get(), out.data(), out.size(), bytes.data(), bytes.size());
  out.resize(is_zstd_error(size) ? 0 : size);
  return out;
}

std::size_t memory_to_compress(std::size_t size, Effort effort) {
  if (effort == Effort::quick) return 2 * size + std::min(2 * size, max_working_memory / 8);
  if (effort == Effort::low) return 2 * size + std::min(16 * size, max_working_memory);
  return 12 * size + std::min(64 * size, max_working_memory);
}

bool decompresses_to(Coding coding, const ByteSource& compressed, const ByteSource& expected) {
  const Decoder decode = decoder_for(coding);
  std::string out(buffer_size, '\0');
  std::string_view in;
  std::string_view unmatched;
  for (bool is_finished = false;;) {
    if (in.empty()) in = compressed();
    if (in.empty() && is_finished) return unmatched.empty() && expected().empty();
    const DecoderStep step = decode(in, out);
    if (step.state == DecoderStep::State::failed || step.consumed + step.produced == 0)
      return false;
    if (!consume({out.data(), step.produced}, unmatched, expected)) return false;
    in.remove_prefix(step.consumed);
    is_finished = step.state == DecoderStep::State::finished;
  }
}

std::size_t memory_to_decompress(std::uint64_t size) {
  return 4 * buffer_size +
         static_cast<std::size_t>(std::min<std::uint64_t>(size, max_working_memory / 2));
}

}  // namespace baton::files
