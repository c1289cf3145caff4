#pragma once

#include <memory>
#include <optional>
#include <string_view>

struct nghttp2_hd_inflater;

namespace baton::protocol::http2 {

/// One connection's HPACK decoder (RFC 7541). This is the only unit that sees nghttp2's.
class FieldDecoder {
 public:
  struct Field {
    std::string_view name;
    std::string_view value;
  };

  FieldDecoder();

  /// Takes the next field off a fragment of a block. It lasts until the next call. Call this until
  /// it gives nothing, when the fragment is used up. Throws ConnectionError.
  std::optional<Field> next(std::string_view& fragment, bool is_last_fragment);

 private:
  std::unique_ptr<nghttp2_hd_inflater, void (*)(nghttp2_hd_inflater*)> inflater_;
};

}  // namespace baton::protocol::http2
