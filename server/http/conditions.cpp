#include "server/http/conditions.hpp"

#include <algorithm>

#include "server/http/date.hpp"

namespace baton::http {
namespace {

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
bool has_real_date(const File& file) {
  return file.modified > 1;
}

}  // namespace

Precondition check_preconditions(const Request& request, const File& file) {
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
  } else if (was_sent(request.if_modified_since) && has_real_date(file)) {
    // RFC 9110 §13.1.3 takes any later date too, but after a rollback that is another version's.
    if (parse_date(request.if_modified_since) == file.modified) return Precondition::not_modified;
  }
  return Precondition::passed;
}

bool range_applies(const Request& request, const File& file, std::time_t now) {
  if (!was_sent(request.range)) return false;
  if (!was_sent(request.if_range) || request.if_range == file.tag) return true;
  // A date is a strong validator only once its second has passed (RFC 9110 §8.8.2.2).
  return has_real_date(file) && file.modified < now &&
         parse_date(request.if_range) == file.modified;
}

}  // namespace baton::http
