#include "server/http/file.hpp"

#include <fmt/core.h>

#include "server/http/date.hpp"

namespace baton::http {

void File::build_fields() {
  fields = fmt::format("ETag: {}\r\nLast-Modified: {}\r\n", tag, format_date(modified));
  validators_size = fields.size();
  fields += fmt::format("Content-Type: {}\r\nContent-Length: {}\r\nAccept-Ranges: bytes\r\n",
                        media_type, size);
}

}  // namespace baton::http
