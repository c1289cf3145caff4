#include "server/http/guard_finder.hpp"

#include <algorithm>

#include "server/http/coding.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

std::string_view without_extension(std::string_view path) {
  return path.substr(0, path.rfind('.'));
}

/// Gives `name` the ending that turned the visit's path into its file: if /app/r was rewritten to
/// /in/r and found as /in/r.html, then /app/r.html leads there too. False if it has no such form.
bool take_ending(const Visit& visit, std::string& name) {
  if (visit.file == visit.path) return !name.empty();
  const auto [in_path, in_file] =
      std::mismatch(visit.path.begin(), visit.path.end(), visit.file.begin(), visit.file.end());
  const std::string_view removed(in_path, visit.path.end());
  if (name.empty() || !name.ends_with(removed)) return false;
  name.resize(name.size() - removed.size());
  if (name.ends_with('/')) name.pop_back();
  if (visit.path.ends_with('/')) name += '/';
  return name.append(in_file, visit.file.end()).starts_with('/');
}

}  // namespace

const Guards& GuardFinder::find(const Visit& visit) {
  guards_.clear();
  answered_path_.clear();
  if (!inquiry_.site().has_guards && !inquiry_.has_deployed_guards()) return guards_;
  add_visit(inquiry_.site(), visit);
  if (visit.ignores_case) add_visit(inquiry_.site().in_any_case(), visit);
  return guards_;
}

void GuardFinder::add_visit(const Site& site, const Visit& visit) {
  const std::string_view asked =
      visit.earlier.empty() ? visit.path : visit.earlier.substr(0, visit.earlier.find('\0'));
  if (visit.is_answered) {
    for (const Guard& guard : inquiry_.rules(visit.path).guards) insert(guard, visit.path != asked);
    return;
  }
  for (std::string_view rest = visit.earlier; !rest.empty();) {
    const std::string_view earlier = take_until(rest, '\0');
    if (take_ending(visit, renamed_ = earlier)) {
      add_with_other_names({site, renamed_, visit.file, earlier != asked});
    }
  }
  for (const std::string_view path : {visit.file, visit.real_path}) {
    if (!path.empty()) add_with_other_names({site, path, path, visit.path != asked});
  }
}

/// The other names are those under which a request would get the same content.
void GuardFinder::add_with_other_names(const Path& path) {
  own_rules_ = &rules(path, path.text);
  std::string_view name = path.text;
  add(path, name);
  for (const Coding coding : codings) {
    if (path.text.ends_with(extension_of(coding))) add(path, name = without_extension(name));
  }
  if (!path.site.variant_formats.empty()) add_originals(path, name);
  if (path.site.has_clean_urls && name.ends_with(".html") &&
      (own_rules_->clean_urls || rules(path, without_extension(name)).clean_urls)) {
    add(path, without_extension(name));
  }
  const std::string_view folder = name.substr(0, name.rfind('/') + 1);
  const std::string_view last = name.substr(folder.size());
  const bool is_index = path.site.index_names.contains(last) &&
                        (own_rules_->has_index(last) || rules(path, folder).has_index(last));
  if (is_index) add(path, folder);
  if ((is_index || last.empty()) && folder != "/") add(path, without_final_slash(folder));
}

/// Both a.jpg.avif and a.avif stand for a.jpg. The second could stand for a.png just as well, so
/// there only an image that exists counts. The disk is asked only if its guards would matter.
void GuardFinder::add_originals(const Path& path, std::string_view variant) {
  const std::string_view stem = without_extension(variant);
  const std::string_view format = variant.substr(std::min(stem.size() + 1, variant.size()));
  if (!path.site.variant_formats.contains(format) || stem.ends_with('/')) return;
  if (own_rules_->has_variant(format) || rules(path, stem).has_variant(format)) add(path, stem);
  for (const std::string_view extension : replaceable_extensions) {
    const std::string original = std::string(stem).append(extension);
    if (!rules(path, original).has_variant(format)) continue;
    const Guards before = guards_;
    add(path, original);
    if (guards_ != before &&
        !exists_(std::string(without_extension(path.on_disk)).append(extension))) {
      guards_ = before;
    }
  }
}

void GuardFinder::add(const Path& path, std::string_view name) {
  const bool is_own_name = name == path.text;
  const Rules& named = is_own_name ? *own_rules_ : rules(path, name);
  for (const Guard& guard : named.file_guards) {
    // A route that matches the path itself has had its say, and may have been undone on purpose.
    if (!is_own_name && own_rules_->is_matched_by(guard.route)) continue;
    if (guard.kind == Guard::Kind::answer && guard.route->diverts()) {
      if (!path.site.ignores_case && named.answer_from.route == guard.route &&
          leads_back(named, name))
        continue;
      if (answered_path_.empty()) answered_path_ = name;
    }
    insert(guard, path.is_led);
  }
  if (!inquiry_.has_deployed_guards()) return;
  for (const Guard& guard :
       inquiry_.deployed->guards_of(name, path.text, inquiry_.origin, path.site.ignores_case)) {
    insert(guard, path.is_led);
  }
}

void GuardFinder::insert(const Guard& guard, bool is_led) {
  if ((guard.kind == Guard::Kind::internal && is_led) || has_guard(guards_, guard)) return;
  const auto is_later = [&](const Guard& other) { return other.kind > guard.kind; };
  guards_.insert(std::find_if(guards_.begin(), guards_.end(), is_later), guard);
}

/// A redirect from /a.html to /a does not guard /a, or it would loop.
bool GuardFinder::leads_back(const Rules& rules, std::string_view name) const {
  std::string location;
  std::string_view pattern = rules.answer_from.route->answer->redirect;
  return expand_path(take_until(pattern, '?'), rules.answer_from, name, inquiry_.origin.host,
                     location) &&
         location == inquiry_.target.path;
}

}  // namespace baton::http
