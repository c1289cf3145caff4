#include "server/protocol/http2_fields.hpp"

#include <array>
#include <vector>

#include "core/text.hpp"

namespace baton::protocol {
namespace {

struct Name {
  std::string_view as_written;
  std::string_view lower;
};

/// Those of ordinary replies, in their order. nghttp2 copies any other and puts it in lower case.
constexpr auto usual_names = std::to_array<Name>({
    {"Date: ", "date"},
    {"ETag: ", "etag"},
    {"Last-Modified: ", "last-modified"},
    {"Content-Type: ", "content-type"},
    {"Content-Length: ", "content-length"},
    {"Accept-Ranges: ", "accept-ranges"},
    {"Content-Encoding: ", "content-encoding"},
    {"X-Content-Type-Options: ", "x-content-type-options"},
    {"Vary: ", "vary"},
    {"Cache-Control: ", "cache-control"},
});

nghttp2_nv to_field(std::string_view name, std::string_view value, std::uint8_t flags) {
  const auto bytes_of = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes_of(name), bytes_of(value), name.size(), value.size(), flags};
}

nghttp2_nv to_field(std::string_view line) {
#pragma GCC unroll usual_names.size()  // Each comparison is then with a constant.
  for (const auto& [as_written, lower] : usual_names) {
    if (line.starts_with(as_written)) {
      return to_field(lower, line.substr(as_written.size()), NGHTTP2_NV_FLAG_NO_COPY_NAME);
    }
  }
  const std::string_view name = take_until(line, ':');
  return to_field(name, line.substr(1), NGHTTP2_NV_FLAG_NONE);
}

}  // namespace

std::span<const nghttp2_nv> to_http2_fields(const http::Response& response) {
  thread_local std::vector<nghttp2_nv> fields;
  thread_local std::string status;
  status.clear();
  append_number(status, static_cast<std::uint64_t>(response.status));
  fields.assign(1, to_field(":status", status, NGHTTP2_NV_FLAG_NO_COPY_NAME));
  for (std::string_view rest = response.fields; !rest.empty();) {
    fields.push_back(to_field(take_line(rest)));
  }
  return fields;
}

}  // namespace baton::protocol
