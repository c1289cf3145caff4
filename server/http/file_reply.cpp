#include "server/http/file_reply.hpp"

#include <fmt/core.h>

#include "server/http/conditions.hpp"
#include "server/http/ranges.hpp"

namespace baton::http {
namespace {

std::string content_range(const Range& range, const File& file) {
  return fmt::format("bytes {}-{}/{}", range.first, range.last, file.size);
}

void add_single_part(const File& file, const Range& range, Response& response) {
  response.add_field("Content-Type", file.media_type);
  response.add_field("Content-Range", content_range(range, file));
  response.body.push_back({file.content, range.first, range.size()});
}

/// RFC 9110 §14.6. The boundary is made of the tag, a hash that the file cannot well contain.
void add_multiple_parts(const File& file, std::span<const Range> ranges, Response& response) {
  const std::string boundary = "baton-" + file.tag.substr(1, file.tag.size() - 2);
  response.add_field("Content-Type", "multipart/byteranges; boundary=" + boundary);
  for (const Range& range : ranges) {
    response.body.push_back(
        make_piece(fmt::format("{}--{}\r\nContent-Type: {}\r\nContent-Range: {}\r\n\r\n",
                               response.body.empty() ? "" : "\r\n", boundary, file.media_type,
                               content_range(range, file))));
    response.body.push_back({file.content, range.first, range.size()});
  }
  response.body.push_back(make_piece(fmt::format("\r\n--{}--\r\n", boundary)));
}

/// Returns false if the whole file should be sent instead.
bool reply_with_ranges(std::string_view header, const File& file, Response& response) {
  const RangeChoice choice = choose_ranges(header, file.size);
  if (choice.kind == RangeChoice::Kind::whole) return false;
  if (choice.kind == RangeChoice::Kind::unsatisfiable) {
    response.status = 416;
    response.add_field("Content-Range", fmt::format("bytes */{}", file.size));
    return true;
  }
  response.status = 206;
  response.add_fields(file.validators);
  if (choice.count == 1) {
    add_single_part(file, choice.ranges().front(), response);
  } else {
    add_multiple_parts(file, choice.ranges(), response);
  }
  response.add_field("Content-Length", response.body_size());
  response.add_field("Accept-Ranges", "bytes");
  return true;
}

}  // namespace

void reply_with_file(const Request& request, const File& file, std::time_t now,
                     Response& response) {
  const Precondition precondition = check_preconditions(request, file);
  if (precondition == Precondition::failed) {
    response.status = 412;
  } else if (precondition == Precondition::not_modified) {
    response.status = 304;
    response.add_fields(file.validators);
  } else if (!range_applies(request, file, now) ||
             !reply_with_ranges(request.range, file, response)) {
    response.status = 200;
    response.add_fields(file.fields);
    response.body.push_back({file.content, 0, file.size});
  }
}

}  // namespace baton::http
