#include "server/protocol/http3/qpack.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "server/http/fields.hpp"
#include "server/protocol/http3/frames.hpp"

namespace baton::protocol::http3 {
namespace {

struct StaticField {
  std::string_view name;
  std::string_view value;
  std::size_t index;
};

/// The entries of the static table that replies use (appendix A).
constexpr auto static_fields = std::to_array<StaticField>({
    {":status", "200", 25},
    {"date", "", 6},
    {"etag", "", 7},
    {"content-length", "0", 4},
    {"last-modified", "", 10},
    {"accept-ranges", "bytes", 32},
    {"x-content-type-options", "nosniff", 61},
    {"cache-control", "no-cache", 39},
    {"content-type", "text/html; charset=utf-8", 52},
    {"content-encoding", "br", 42},
    {"vary", "accept-encoding", 59},
    {"location", "", 12},
    {"link", "", 11},
    {"set-cookie", "", 14},
    {"access-control-allow-origin", "*", 35},
    {"content-security-policy", "script-src 'none'; object-src 'none'; base-uri 'none'", 85},
    {"strict-transport-security", "max-age=31536000; includesubdomains", 57},
});

void encode_field(std::string_view name, std::string_view value, std::string& out) {
  using http::append_prefixed_integer;
  const auto* known = std::ranges::find_if(
      static_fields, [&](const StaticField& each) { return name == each.name; });
  if (known == static_fields.end()) {
    append_prefixed_integer(out, 0x20, 3, name.size());  // §4.5.6.
    out += name;
  } else if (value == known->value) {
    return append_prefixed_integer(out, 0xc0, 6, known->index);  // §4.5.2.
  } else {
    append_prefixed_integer(out, 0x50, 4, known->index);  // §4.5.4.
  }
  append_prefixed_integer(out, 0, 7, value.size());
  out += value;
}

/// Owns one reference to a name or a value.
class FieldText {
 public:
  explicit FieldText(nghttp3_rcbuf* buffer) : buffer_(buffer, nghttp3_rcbuf_decref) {}

  std::string_view view() const {
    const nghttp3_vec bytes = nghttp3_rcbuf_get_buf(buffer_.get());
    return {reinterpret_cast<const char*>(bytes.base), bytes.len};
  }

 private:
  std::unique_ptr<nghttp3_rcbuf, decltype(&nghttp3_rcbuf_decref)> buffer_;
};

}  // namespace

void encode_fields(int status, std::string_view fields, std::string& out) {
  out.append(2, '\0');  // No entry of a dynamic table is needed (§4.5.1).
  encode_field(":status", std::to_string(status), out);
  while (!fields.empty()) {
    const http::PackedField field = http::take_packed_field(fields);
    encode_field(field.name, field.value, out);
  }
}

void FieldDecoder::renew() {
  nghttp3_qpack_decoder* decoder = nullptr;
  nghttp3_qpack_stream_context* context = nullptr;
  if (nghttp3_qpack_decoder_new(&decoder, 0, 0, nghttp3_mem_default()) != 0) throw std::bad_alloc();
  decoder_.reset(decoder);
  if (nghttp3_qpack_stream_context_new(&context, 0, nghttp3_mem_default()) != 0)
    throw std::bad_alloc();
  context_.reset(context);
}

bool FieldDecoder::decode(std::string_view section, const Take& take) {
  if (!std::exchange(is_usable_, false)) renew();
  nghttp3_qpack_stream_context_reset(context_.get());
  for (std::uint8_t flags = 0; (flags & NGHTTP3_QPACK_DECODE_FLAG_FINAL) == 0;) {
    nghttp3_qpack_nv field{};
    const nghttp3_ssize size = nghttp3_qpack_decoder_read_request(
        decoder_.get(), context_.get(), &field, &flags,
        reinterpret_cast<const std::uint8_t*>(section.data()), section.size(), 1);
    if (size == NGHTTP3_ERR_QPACK_HEADER_TOO_LARGE) return false;
    require(size >= 0 && flags != 0 && (flags & NGHTTP3_QPACK_DECODE_FLAG_BLOCKED) == 0,
            "a field section cannot be decoded", ErrorCode::decompression_failed);
    section.remove_prefix(static_cast<std::size_t>(size));
    if ((flags & NGHTTP3_QPACK_DECODE_FLAG_EMIT) == 0) continue;
    const FieldText name(field.name);
    const FieldText value(field.value);
    take(name.view(), value.view());
  }
  is_usable_ = true;
  return true;
}

}  // namespace baton::protocol::http3
