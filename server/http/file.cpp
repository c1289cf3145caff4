#include "server/http/file.hpp"

#include <fmt/core.h>

#include "config/media_types.hpp"
#include "server/http/date.hpp"

namespace baton::http {
namespace {

FieldBlock make_validators(std::string_view tag, std::time_t modified) {
  FieldBlock block;
  block.add("ETag", tag);
  if (modified != 0) block.add("Last-Modified", format_date(modified));
  return block;
}

}  // namespace

std::string tag_of_form(std::string_view tag, Coding coding) {
  return fmt::format("W/{}-{}\"", tag.substr(0, tag.size() - 1), name_of(coding));
}

void File::stand_for(const File& original) const {
  if (validated.first == original.tag && validated.second == original.modified) return;
  validators = make_validators(tag_of_form(original.tag, coding), original.modified);
  validated = {original.tag, original.modified};
}

void File::build_fields() {
  validators = make_validators(tag, modified);
  fields = {};
  fields.add("Content-Type", media_type).add("Content-Length", std::to_string(size));
  if (coding == Coding::identity) {
    fields.add("Accept-Ranges", "bytes");
  } else {
    fields.add("Content-Encoding", name_of(coding));
  }
  compressible = config::is_compressible(media_type);
}

}  // namespace baton::http
