#include "server/http/file_reply.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "server/http/date.hpp"
#include "server/http/ranges.hpp"

namespace baton::http {
namespace {

enum class Precondition { passed, not_modified, failed };
enum class Comparison { strong, weak };

/// Whether a list of entity tags, or "*", has `tag` (RFC 9110 §8.8.3.2). A tag may hold commas.
bool lists_tag(std::string_view list, std::string_view tag, Comparison comparison) {
  if (list == "*") return true;
  while (true) {
    list.remove_prefix(std::min(list.find_first_not_of(", \t"), list.size()));
    const bool weak = list.starts_with("W/");
    if (weak) list.remove_prefix(2);
    const std::size_t end = list.find('"', 1);
    if (!list.starts_with('"') || end == std::string_view::npos) return false;
    if (list.substr(0, end + 1) == tag && (!weak || comparison == Comparison::weak)) return true;
    list.remove_prefix(end + 1);
  }
}

/// Nix and image builders give every version of a file the time 0 or 1, so it proves nothing.
/// Nor does the date of a file that has just changed, which the loader sets a second early.
bool has_sure_date(const File& file, std::time_t now) {
  return file.modified > 1 && file.modified + 2 < now;
}

/// In the order of RFC 9110 §13.2.2.
Precondition check_preconditions(const Request& request, const File& file, std::time_t now) {
  if (was_sent(request.if_match)) {
    if (!lists_tag(request.if_match, file.tag, Comparison::strong)) return Precondition::failed;
  } else if (was_sent(request.if_unmodified_since)) {
    const auto date = parse_date(request.if_unmodified_since);
    if (date && file.modified > *date) return Precondition::failed;
  }
  if (was_sent(request.if_none_match)) {
    if (lists_tag(request.if_none_match, file.tag, Comparison::weak)) {
      return Precondition::not_modified;
    }
  } else if (was_sent(request.if_modified_since) && has_sure_date(file, now)) {
    // RFC 9110 §13.1.3 takes any later date too, but after a rollback that is another version's.
    if (parse_date(request.if_modified_since) == file.modified) return Precondition::not_modified;
  }
  return Precondition::passed;
}

/// RFC 9110 §13.1.5. A range applies to HEAD too, which is how DuckDB finds out that ranges work.
bool range_applies(const Request& request, const File& file, std::time_t now) {
  if (!was_sent(request.range)) return false;
  if (!was_sent(request.if_range) || request.if_range == file.tag) return true;
  return has_sure_date(file, now) && parse_date(request.if_range) == file.modified;
}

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
  const Precondition precondition = check_preconditions(request, file, now);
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
