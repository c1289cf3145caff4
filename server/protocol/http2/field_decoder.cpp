#include "server/protocol/http2/field_decoder.hpp"

#include <nghttp2/nghttp2.h>

#include <new>

#include "server/protocol/http2/frames.hpp"

namespace baton::protocol::http2 {

FieldDecoder::FieldDecoder() : inflater_(nullptr, nghttp2_hd_inflate_del) {
  nghttp2_hd_inflater* made = nullptr;
  if (nghttp2_hd_inflate_new(&made) != 0) throw std::bad_alloc();
  inflater_.reset(made);
}

std::optional<FieldDecoder::Field> FieldDecoder::next(std::string_view& fragment,
                                                      bool is_last_fragment) {
  nghttp2_nv field;
  int flags = 0;
  const ssize_t used = nghttp2_hd_inflate_hd2(
      inflater_.get(), &field, &flags, reinterpret_cast<const std::uint8_t*>(fragment.data()),
      fragment.size(), is_last_fragment ? 1 : 0);
  require(used >= 0, "a field block cannot be decoded", ErrorCode::compression_error);
  fragment.remove_prefix(static_cast<std::size_t>(used));
  if ((flags & NGHTTP2_HD_INFLATE_FINAL) != 0) nghttp2_hd_inflate_end_headers(inflater_.get());
  if ((flags & NGHTTP2_HD_INFLATE_EMIT) == 0) return std::nullopt;
  return Field{{reinterpret_cast<const char*>(field.name), field.namelen},
               {reinterpret_cast<const char*>(field.value), field.valuelen}};
}

}  // namespace baton::protocol::http2
