#include "server/http/file.hpp"

#include "config/media_types.hpp"
#include "server/http/date.hpp"

namespace baton::http {

void File::build_fields() {
  validators = {};
  validators.add("ETag", tag);
  if (modified != 0) validators.add("Last-Modified", format_date(modified));
  fields = validators;
  fields.add("Content-Type", media_type).add("Content-Length", std::to_string(size));
  if (coding == Coding::identity) {
    fields.add("Accept-Ranges", "bytes");
  } else {
    fields.add("Content-Encoding", name_of(coding));
  }
  compressible = config::is_compressible(media_type);
}

}  // namespace baton::http
