#pragma once

#include <nghttp3/nghttp3.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

// Field sections (RFC 9204). Neither direction has a dynamic table, so a connection keeps no state
// for them, and a lost packet holds up no other stream's head.
namespace baton::protocol::http3 {

/// Appends the section for a reply whose fields are in http::FieldFormat::packed.
void encode_fields(int status, std::string_view fields, std::string& out);

/// One of these serves all connections.
class FieldDecoder {
 public:
  using Take = std::function<void(std::string_view name, std::string_view value)>;

  /// Returns false if a field is too long for nghttp3. Throws ConnectionError.
  bool decode(std::string_view section, const Take& take);

 private:
  struct Free {
    void operator()(nghttp3_qpack_decoder* decoder) const { nghttp3_qpack_decoder_del(decoder); }
    void operator()(nghttp3_qpack_stream_context* context) const {
      nghttp3_qpack_stream_context_del(context);
    }
  };

  void renew();

  std::unique_ptr<nghttp3_qpack_decoder, Free> decoder_;
  std::unique_ptr<nghttp3_qpack_stream_context, Free> context_;
  bool is_usable_ = false;  // A section that does not come to its end leaves both in disorder.
};

}  // namespace baton::protocol::http3
