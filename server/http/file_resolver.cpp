#include "server/http/file_resolver.hpp"

#include "server/http/listing.hpp"
#include "server/http/media_types.hpp"

namespace baton::http {
namespace {

using Kind = Resolution::Kind;
using Verdict = AccessCheck::Verdict;

Resolution missing(std::string_view reason) {
  return {.error = {404, reason}};
}

/// For all that is not a file.
Resolution without_file(const Found& found) {
  switch (found.kind) {
    case Found::Kind::missing:
      return found.reason.empty() ? Resolution{} : missing(found.reason);
    case Found::Kind::folder:
      return {Kind::folder};
    case Found::Kind::not_yet:
      return {Kind::parked};
    case Found::Kind::forbidden:
      return {.kind = Kind::error, .error = {403, "file permissions"}};
    case Found::Kind::unavailable:
      return {.kind = Kind::error, .error = {503, "short of memory or descriptors"}};
    default:
      return {.kind = Kind::error, .error = {500, "file cannot be read"}};
  }
}

/// For a name that baton has made up, where only a file will do.
Resolution unless_folder(Resolution resolution) {
  if (resolution.kind == Kind::folder) resolution.kind = Kind::missing;
  return resolution;
}

/// Why no file is looked for at all, or empty.
std::string_view why_unserved(const Target& target, const Rules& rules) {
  if (rules.root.path.empty()) return "no root for this path";
  if (target.has_encoded_slash) return "encoded slash in the path";
  return !rules.hidden && is_hidden(target.path) ? "hidden path" : "";
}

/// The start of `path` that `rest` was cut from.
std::string_view before(std::string_view rest, std::string_view path) {
  return path.substr(0, path.size() - rest.size());
}

/// Whether a request is for a page of an app, and not for a script, an image or data.
bool asks_for_page(const Request& request, std::string_view path) {
  if (weight_of_type(request.accept, "text/html") > 0) return true;
  const std::string_view destination = request.fetch_destination;
  if (was_sent(destination)) {
    return destination == "document" || destination == "iframe" || destination == "frame";
  }
  // Crawlers and uptime checks take any type. Programs probe well-known paths, and need the 404.
  const bool has_extension = contains(path.substr(path.rfind('/')), '.');
  return takes_any_type(request.accept) && !has_extension && !path.starts_with("/.well-known/");
}

}  // namespace

Resolution FileResolver::resolve(const Target& target, const Rules& rules) {
  const std::string_view path = target.path;
  Resolution result = missing(why_unserved(target, rules));
  if (result.error.reason.empty()) {
    const bool is_folder = path.ends_with('/');
    result = is_folder ? try_index(rules, path) : try_name(rules, path);
    if (result.kind == Kind::missing && is_folder && rules.listing) {
      result = try_listing(rules, target);
    }
  }
  if (result.kind == Kind::missing && rules.spa) result = try_app(rules, path);
  return result;
}

Resolution FileResolver::resolve_challenge(const Target& target, const Rules& rules) {
  if (rules.root.path.empty()) return {};
  // Past a guard, no link counts: it could lead to anything that the guard is there to protect.
  const bool is_guarded = !access_.is_open(target.path);
  const config::Root confined{rules.root.path, config::Symlinks::inside};
  const Lookup lookup{is_guarded ? confined : rules.root, rules.in_root(target.path),
                      rules.media_type};
  Found found = backend_.find(lookup, context_.wait);
  if (found.kind != Found::Kind::file) return unless_folder(without_file(found));
  const std::string_view real = real_path(*found.file, target.path, lookup.path);
  if (!real.empty() && (is_guarded || !access_.is_open(real))) {
    return missing("link behind a guard");
  }
  return {Kind::file, std::move(found.file), &rules};
}

Found FileResolver::find_error_page(const Rules& rules, int status) {
  const auto entry = rules.error_pages.find(status);
  if (entry == rules.error_pages.end() || entry->second.empty()) return {};
  const std::string_view page = entry->second;
  const Rules& own = router_.rules(*context_.site, page);
  if (own.root.path.empty() || !access_.may_see_error_page(page)) return {};
  const std::string_view in_root = own.in_root(page);
  Found found = backend_.find({own.root, in_root, own.media_type}, context_.wait);
  const std::string_view real = found.file ? real_path(*found.file, page, in_root) : "";
  return real.empty() || access_.may_see_error_page(real) ? found : Found{};
}

Resolution FileResolver::try_name(const Rules& rules, std::string_view path) {
  Resolution exact = try_file(rules, path, path);
  const bool is_no_file = exact.kind == Kind::missing || exact.kind == Kind::folder;
  if (!is_no_file || !rules.clean_urls || rules.in_root(path).empty()) return exact;
  // The page wins over a folder, since generators often write both about.html and about/.
  Resolution page =
      unless_folder(try_file(rules, path, scratch_.candidate.assign(path).append(".html")));
  return page.kind == Kind::missing ? std::move(exact) : std::move(page);
}

Resolution FileResolver::try_index(const Rules& rules, std::string_view folder) {
  for (const std::string& name : rules.index) {
    Resolution index =
        unless_folder(try_file(rules, folder, scratch_.candidate.assign(folder).append(name)));
    if (index.kind != Kind::missing) return index;
  }
  return missing("no index file");
}

Resolution FileResolver::try_listing(const Rules& rules, const Target& target) {
  const Lookup lookup{rules.root, rules.in_root(target.path)};
  Found found =
      backend_.list(lookup, listing_view(*context_.site, request_, target), context_.wait);
  if (found.kind == Found::Kind::missing) return {};
  vary_.accept = true;
  return check(std::move(found), lookup, target.path, rules);
}

Resolution FileResolver::try_app(const Rules& rules, std::string_view path) {
  vary_.accept = vary_.fetch_destination = true;
  if (!asks_for_page(request_, path)) return missing("no such file, and not a request for a page");
  if (const std::string_view page = rules.spa_page; !page.empty()) {
    return unless_folder(try_file(router_.rules(*context_.site, page), page, page));
  }
  const std::string_view rest = config::below_depth(path, rules.spa_depth);
  if (rest.empty()) return {};
  const std::string_view folder = before(rest.substr(1), path);
  return try_index(router_.rules(*context_.site, folder), folder);
}

/// Looks for the file at `path`, to send it for the path `asked` that `rules` belong to.
Resolution FileResolver::try_file(const Rules& rules, std::string_view asked,
                                  std::string_view path) {
  if (rules.root.path.empty()) return {};
  const Rules& both = asked == path ? rules : router_.rules(*context_.site, asked, path);
  const Lookup lookup{rules.root, rules.in_root(path), both.media_type};
  Found found = backend_.find(lookup, context_.wait);
  if (found.kind == Found::Kind::missing || found.kind == Found::Kind::folder) {
    return without_file(found);
  }
  return check(std::move(found), lookup, path, both);
}

/// Takes what was found at `path` through its guards, and picks its coding.
Resolution FileResolver::check(Found found, const Lookup& lookup, std::string_view path,
                               const Rules& rules) {
  if (found.kind == Found::Kind::not_yet) return {Kind::parked};
  Verdict verdict = access_.admit_file(path);
  if (verdict == Verdict::passed && found.kind == Found::Kind::file) {
    const std::string_view real = real_path(*found.file, path, lookup.path);
    if (!real.empty()) verdict = access_.admit_file(real);
    for (const std::string_view name : {path, real}) {
      if (verdict != Verdict::passed || !found.file->ignores_case) break;
      verdict = access_.admit_file_in_any_case(name);
    }
  }
  if (verdict == Verdict::parked) return {Kind::parked};
  if (verdict == Verdict::refused) return {.kind = Kind::error, .error = access_.refusal()};
  if (found.kind != Found::Kind::file) return without_file(found);

  const bool is_gzipped = !rules.is_encoded && is_svgz(path, found.file->media_type);
  vary_.accept_encoding =
      rules.compress && !rules.is_encoded && !is_gzipped && found.file->compressible;
  Found encoded = vary_.accept_encoding ? find_encoded(found, lookup, path) : Found{};
  if (encoded.kind == Found::Kind::not_yet) return {Kind::parked};
  Found& chosen = encoded.kind == Found::Kind::file ? encoded : found;
  return {Kind::file, std::move(chosen.file), &rules, is_gzipped};
}

/// A range is always of the file as it is: a slice of a compressed stream is of use to nobody.
Found FileResolver::find_encoded(const Found& original, const Lookup& lookup,
                                 std::string_view path) {
  if (request_.accept_encoding.empty() || was_sent(request_.range)) return {};
  const AcceptedCodings accepted = accepted_codings(request_.accept_encoding);
  if (accepted.count == 0) return {};
  Found found = backend_.encode(lookup, original.file, accepted.best_first(), context_.wait);
  if (found.kind != Found::Kind::file || !found.file->is_precompressed ||
      !context_.site->has_guards) {
    return found;
  }
  if (!access_.is_open(scratch_.alias.assign(path).append(extension_of(found.file->coding)))) {
    return {};
  }
  const std::string_view real = real_path(*found.file, path, lookup.path);
  return real.empty() || access_.is_open(real) ? found : Found{};
}

/// The path in the site that the links in `path` led to, until the next call. Empty if none did.
std::string_view FileResolver::real_path(const File& file, std::string_view path,
                                         std::string_view in_root) {
  if (file.real_path.empty()) return {};
  return scratch_.alias.assign(before(in_root, path)).append(file.real_path);
}

}  // namespace baton::http
