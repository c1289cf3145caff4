#include "server/http/file_reply.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "core/text.hpp"
#include "server/http/date.hpp"
#include "server/http/ranges.hpp"

namespace baton::http {
namespace {

enum class Precondition { passed, not_modified, failed };

/// Takes the next entity tag from a list, or nothing at its end. A tag may hold commas.
std::string_view take_tag(std::string_view& list) {
  list.remove_prefix(std::min(list.find_first_not_of(", \t"), list.size()));
  const std::size_t start = list.starts_with("W/") ? 2 : 0;
  const std::size_t end = list.find('"', start + 1);
  if (end == std::string_view::npos || list[start] != '"') return {};
  const std::string_view tag = list.substr(0, end + 1);
  list.remove_prefix(tag.size());
  return tag;
}

/// The strong comparison of RFC 9110 §8.8.3.2.
bool lists_strong_tag(std::string_view list, const File& file) {
  for (std::string_view tag = take_tag(list); !tag.empty(); tag = take_tag(list)) {
    if (tag == file.tag) return true;
  }
  return false;
}

/// The coding of the form of `file` that has this tag, by the weak comparison.
std::optional<Coding> coding_in_tag(std::string_view tag, const File& file) {
  if (tag.starts_with("W/")) tag.remove_prefix(2);
  if (tag == file.tag) return Coding::identity;
  const std::size_t size = file.tag.size() - 1;
  if (!tag.starts_with(std::string_view(file.tag).substr(0, size)) || tag[size] != '-') return {};
  const std::string_view name = tag.substr(size + 1, tag.size() - size - 2);
  for (const Coding coding : {Coding::brotli, Coding::zstd, Coding::gzip, Coding::delta}) {
    if (name == name_of(coding)) return coding;
  }
  return {};
}

bool takes_coding(const Request& request, Coding coding) {
  if (coding == Coding::identity) return true;
  if (coding == Coding::delta) return weight_of_name(request.accept_encoding, name_of(coding)) > 0;
  const AcceptedCodings accepted = accepted_codings(request.accept_encoding);
  return std::ranges::count(accepted.best_first(), coding) > 0;
}

/// The form of `file` that If-None-Match names, if any. A cache may name several, and then one that
/// suits the request goes first.
std::optional<Coding> form_held(const Request& request, const File& file) {
  std::optional<Coding> held;
  std::string_view list = request.if_none_match;
  for (std::string_view tag = take_tag(list); !tag.empty(); tag = take_tag(list)) {
    const std::optional<Coding> coding = coding_in_tag(tag, file);
    if (coding && (!held || !takes_coding(request, *held))) held = coding;
  }
  return held;
}

/// A cache keeps the stored reply whose tag the 304 carries (RFC 9111 §4.3.4), so that is the tag
/// that it sent. But it must not be led to use a coding that this request does not take.
void add_validators_of_held(const Request& request, const File& original, const File& file,
                            Response& response) {
  const std::optional<Coding> held = form_held(request, original);
  if (!held || held == Coding::identity) return response.add_fields(file.validators);
  response.add_field("ETag", takes_coding(request, *held) ? tag_of_form(original.tag, *held)
                                                          : "W/" + original.tag);
}

/// Nix and image builders give every version of a file the time 0 or 1, so it proves nothing.
/// Nor does the date of a file that has just changed, which the loader sets a second early.
bool has_sure_date(const File& file, std::time_t now) {
  return file.modified > 1 && file.modified + 2 < now;
}

/// A client nearly always returns the text of Last-Modified, which is the last of the validators.
/// Parsing that would be a quarter of the cost of a 304 over HTTP/2.
bool is_date_of(const File& file, std::string_view date) {
  std::string_view last = file.validators.bytes(FieldFormat::text);
  last.remove_prefix(last.rfind(": ") + 2);
  return take_line(last) == date || parse_date(date) == file.modified;
}

/// In the order of RFC 9110 §13.2.2.
Precondition check_preconditions(const Request& request, const File& file, std::time_t now) {
  if (was_sent(request.if_match)) {
    if (request.if_match != "*" && !lists_strong_tag(request.if_match, file))
      return Precondition::failed;
  } else if (was_sent(request.if_unmodified_since)) {
    const auto date = parse_date(request.if_unmodified_since);
    if (date && file.modified > *date) return Precondition::failed;
  }
  if (was_sent(request.if_none_match)) {
    if (request.if_none_match == "*" || form_held(request, file)) {
      return Precondition::not_modified;
    }
  } else if (was_sent(request.if_modified_since) && has_sure_date(file, now)) {
    // RFC 9110 §13.1.3 takes any later date too, but after a rollback that is another version's.
    if (is_date_of(file, request.if_modified_since)) return Precondition::not_modified;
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

bool has_use_for_form(const Request& request, const File& original) {
  return !was_sent(request.range) && (!was_sent(request.if_match) || request.if_match == "*") &&
         !form_held(request, original);
}

void reply_with_file(const Request& request, const File& original, const File& file,
                     std::time_t now, Response& response) {
  if (&file != &original) file.stand_for(original);
  const Precondition precondition = check_preconditions(request, original, now);
  if (precondition == Precondition::failed) {
    response.status = 412;
  } else if (precondition == Precondition::not_modified) {
    response.status = 304;
    add_validators_of_held(request, original, file, response);
  } else if (!range_applies(request, file, now) ||
             !reply_with_ranges(request.range, file, response)) {
    response.status = 200;
    response.add_fields(file.validators);
    response.add_fields(file.fields);
    response.body.push_back({file.content, 0, file.size});
  }
}

}  // namespace baton::http
