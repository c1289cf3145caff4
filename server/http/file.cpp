#include "server/http/file.hpp"

#include "core/text.hpp"
#include "server/http/date.hpp"

namespace baton::http {

void File::build_fields() {
  fields.clear();
  fields.reserve(150 + media_type.size());
  fields.append("ETag: ").append(tag).append("\r\n");
  if (modified != 0) fields.append("Last-Modified: ").append(format_date(modified)).append("\r\n");
  validators_size = fields.size();
  append_number(fields.append("Content-Type: ").append(media_type).append("\r\nContent-Length: "),
                size);
  if (coding == Coding::identity) {
    fields.append("\r\nAccept-Ranges: bytes\r\n");
  } else {
    fields.append("\r\nContent-Encoding: ").append(name_of(coding)).append("\r\n");
  }
  compressible = is_compressible(media_type);
}

}  // namespace baton::http
