#include "server/http/guard_finder.hpp"

#include <algorithm>
#include <array>

#include "server/http/coding.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

std::string_view without_extension(std::string_view path) {
  return path.substr(0, path.rfind('.'));
}

/// Changes the end of `earlier` in the way that turns `path` into `name`. If /app/r was rewritten
/// to /in/r and found as /in/r.html, then /app/r.html leads there too. False if they end otherwise.
bool change_alike(std::string_view path, std::string_view name, std::string& earlier) {
  const auto [in_path, in_name] = std::ranges::mismatch(path, name);
  const std::string_view removed(in_path, path.end());
  if (earlier.empty() || !earlier.ends_with(removed)) return false;
  if (removed.empty() && in_name != name.end()) {
    if (earlier.ends_with('/')) earlier.pop_back();
    if (path.ends_with('/')) earlier += '/';
  }
  earlier.resize(earlier.size() - removed.size());
  return earlier.append(in_name, name.end()).starts_with('/');
}

}  // namespace

const Guards& GuardFinder::find(const Visit& visit) {
  guards_.clear();
  answered_path_.clear();
  visit_ = &visit;
  site_ = &inquiry_.site();
  if (site_->has_backends && visit.has_file && is_backends_file())
    insert({Guard::Kind::backend}, false);
  if (!site_->has_guards && !inquiry_.has_deployed_guards()) return guards_;
  if (visit.is_answered) {
    for (const Guard& guard : rules(visit.path).guards) insert(guard, visit.path != visit.asked());
    return guards_;
  }
  for (const std::string_view file : {visit.file, visit.real_path}) {
    if (file.empty()) continue;
    site_ = &inquiry_.site();
    add_file(file);
    if (!visit.ignores_case) continue;
    site_ = &site_->in_any_case();
    add_file(file);
  }
  return guards_;
}

bool GuardFinder::is_backends_file() {
  const Site& site = visit_->ignores_case ? site_->in_any_case() : *site_;
  return std::ranges::any_of(
      std::array{visit_->file, visit_->real_path}, [&](std::string_view file) {
        return !file.empty() && inquiry_.router.rules(site, file).only_forwards();
      });
}

/// The other names are those under which a request would get the same content.
void GuardFinder::add_file(std::string_view file) {
  std::string_view name = file;
  add_name(file, name);
  for (const Coding coding : codings) {
    if (file.ends_with(extension_of(coding))) add_name(file, name = without_extension(name));
  }
  if (!site_->variant_formats.empty()) add_originals(file, name);
  if (site_->has_clean_urls && name.ends_with(".html") &&
      (rules(file).clean_urls || rules(without_extension(name)).clean_urls)) {
    add_name(file, without_extension(name));
  }
  const std::string_view folder = name.substr(0, name.rfind('/') + 1);
  const std::string_view last = name.substr(folder.size());
  const bool is_index = site_->index_names.contains(last) &&
                        (rules(file).has_index(last) || rules(folder).has_index(last));
  if (is_index) add_name(file, folder);
  if ((is_index || last.empty()) && folder != "/") add_name(file, without_final_slash(folder));
}

/// Both a.jpg.avif and a.avif stand for a.jpg. The second could stand for a.png just as well, so
/// there only an image that exists counts. The disk is asked only if its guards would matter.
void GuardFinder::add_originals(std::string_view file, std::string_view variant) {
  const std::string_view stem = without_extension(variant);
  const std::string_view format = variant.substr(std::min(stem.size() + 1, variant.size()));
  if (!site_->variant_formats.contains(format) || stem.ends_with('/')) return;
  if (rules(file).has_variant(format) || rules(stem).has_variant(format)) add_name(file, stem);
  for (const std::string_view extension : replaceable_extensions) {
    const std::string original = std::string(stem).append(extension);
    if (!rules(original).has_variant(format)) continue;
    const Guards before = guards_;
    add_name(file, original);
    if (guards_ != before && !exists_(original)) guards_ = before;
  }
}

/// Adds one name of a file, and the name that matches it below each earlier path.
void GuardFinder::add_name(std::string_view file, std::string_view name) {
  add_guards(file, name, visit_->path != visit_->asked());
  for (std::string_view rest = visit_->earlier; !rest.empty();) {
    const std::string_view earlier = take_until(rest, '\0');
    if (change_alike(visit_->path, file, earlier_file_ = earlier) &&
        change_alike(visit_->path, name, earlier_name_ = earlier)) {
      add_guards(earlier_file_, earlier_name_, earlier != visit_->asked());
    }
  }
}

/// `is_led` if the site chose the path, and not the client.
void GuardFinder::add_guards(std::string_view file, std::string_view name, bool is_led) {
  const Rules& own = rules(file);
  const Rules& named = name == file ? own : rules(name);
  // A route with `except = "^/open/"` matches /open, but does not mean to guard that folder.
  const bool lacks_slash = file.starts_with(name) && file.substr(name.size()).starts_with('/');
  for (const Guard& guard : named.file_guards) {
    // A route that matches the file itself has had its say, and may have been undone on purpose.
    if (name != file && own.is_matched_by(guard.route)) continue;
    if (lacks_slash && !guard.route->except.empty()) continue;
    if (guard.kind == Guard::Kind::answer && guard.route->diverts()) {
      if (!site_->ignores_case && named.answer_from.route == guard.route && leads_back(named, name))
        continue;
      if (answered_path_.empty()) answered_path_ = name;
    }
    insert(guard, is_led);
  }
  if (!inquiry_.has_deployed_guards()) return;
  for (const Guard& guard :
       inquiry_.deployed->guards_of(name, file, inquiry_.origin, site_->ignores_case)) {
    if (!guard.is_only_for_files || !visit_->is_forwarded) insert(guard, is_led);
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
