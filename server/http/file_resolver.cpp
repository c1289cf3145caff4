#include "server/http/file_resolver.hpp"

#include <algorithm>

#include "config/placeholders.hpp"
#include "server/http/listing.hpp"
#include "server/http/locations.hpp"
#include "server/http/media_types.hpp"
#include "server/http/rule_files.hpp"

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
  Resolution result =
      missing(target.has_encoded_slash ? "encoded slash in the path" : why_unserved(path, rules));
  if (!rules.tries.empty()) {
    result = try_each(target, rules);
  } else if (result.error.reason.empty()) {
    const bool is_folder = path.ends_with('/');
    result = is_folder ? try_index(rules, path, path) : try_name(rules, path, path);
    if (result.kind == Kind::missing && is_folder && rules.listing) {
      result = try_listing(rules, target);
    }
  }
  return result;
}

Resolution FileResolver::resolve_rewrite(std::string_view asked, std::string_view path) {
  const Rules& own = router_.rules(*context_.site, path);
  if (const std::string_view why = why_unserved(path, own); !why.empty()) return missing(why);
  if (access_.admit_rewrite(own.rate) == Verdict::refused) {
    return {.kind = Kind::error, .error = access_.refusal()};
  }
  return path.ends_with('/') ? try_index(own, asked, path) : try_name(own, asked, path);
}

Resolution FileResolver::resolve_challenge(const Target& target, const Rules& rules) {
  const config::Root* root = root_of(rules);
  if (root == nullptr) return missing(why_unserved(target.path, rules));
  // Past a guard, no link counts: it could lead to anything that the guard is there to protect.
  const bool is_guarded = !access_.is_open(target.path);
  const config::Root confined{root->path, config::Symlinks::inside};
  const Lookup lookup{is_guarded ? confined : *root, rules.in_root(target.path), rules.media_type};
  Found found = find(lookup);
  if (found.kind != Found::Kind::file) return unless_folder(without_file(found));
  const std::string_view real = real_path(*found.file, target.path, lookup.path);
  if (!real.empty() && (is_guarded || !access_.is_open(real))) {
    return missing("link behind a guard");
  }
  return {Kind::file, std::move(found.file), &rules};
}

Found FileResolver::find_error_page(const Rules& rules, int status) {
  const auto entry = rules.error_pages.find(status);
  return entry == rules.error_pages.end() || entry->second.empty() ? Found{}
                                                                   : find_page(entry->second);
}

Found FileResolver::find_deployed_page(std::string_view path) {
  if (!why_unserved(path, router_.rules(*context_.site, path)).empty()) return {};
  for (const std::string_view ending : {"", ".html", "/index.html"}) {
    std::string page = std::string(without_final_slash(path)).append(ending);
    Found found = make_normal(page) ? find_page(page) : Found{};
    if (found.kind == Found::Kind::file || found.kind == Found::Kind::not_yet) return found;
  }
  return {};
}

const config::Root* FileResolver::root_of(const Rules& rules) {
  if (rules.tenant_folder.empty()) return rules.root.path.empty() ? nullptr : &rules.root;
  if (!is_folder_name(host_)) return nullptr;
  config::Root& root = scratch_.root = rules.root;
  config::expand(rules.tenant_folder, root.path, [&](std::string_view name) {
    if (name != "host") root.path.append("{").append(name).append("}");
    if (name == "host")
      std::transform(host_.begin(), host_.end(), std::back_inserter(root.path), to_lower);
  });
  return &root;
}

/// Why no file is looked for at all, or empty.
std::string_view FileResolver::why_unserved(std::string_view path, const Rules& rules) const {
  if (rules.root.path.empty()) return "no root for this path";
  if (!rules.tenant_folder.empty() && !is_folder_name(host_)) return "host cannot name a folder";
  return !rules.hidden && is_hidden(path) ? "hidden path" : "";
}

Found FileResolver::find(const Lookup& lookup) {
  Found found = backend_.find(lookup, context_.wait);
  if (context_.trace != nullptr) {
    const std::string_view outcome =
        found.kind == Found::Kind::folder ? "a folder" : without_file(found).error.reason;
    context_.trace->push_back(
        fmt::format("{}{}: {}", lookup.root.path, lookup.path, found.file ? "found" : outcome));
  }
  if (found.file && context_.site->has_rule_files &&
      (is_rule_file(lookup.path) || is_rule_file(found.file->real_path))) {
    return {.reason = "rule files are not served"};
  }
  return found;
}

Found FileResolver::find_page(std::string_view page) {
  const Rules& own = router_.rules(*context_.site, page);
  const config::Root* root = root_of(own);
  if (root == nullptr || !access_.may_see_error_page(page)) return {};
  const std::string_view in_root = own.in_root(page);
  Found found = find({.root = *root,
                      .path = in_root,
                      .media_type = own.media_type,
                      .default_type = own.default_type});
  const std::string_view real = found.file ? real_path(*found.file, page, in_root) : "";
  return real.empty() || access_.may_see_error_page(real) ? found : Found{};
}

Resolution FileResolver::try_each(const Target& target, const Rules& rules) {
  std::string& path = scratch_.rewritten;
  for (const std::string& pattern : rules.tries) {
    // No file has such a name, but a fixed fallback is still good.
    if (target.has_encoded_slash && contains(pattern, '{')) continue;
    if (!expand_path(pattern, rules.tries_from, target.path, host_, path)) continue;
    Resolution result = unless_folder(resolve_rewrite(target.path, path));
    if (result.kind != Kind::missing) return result;
  }
  return missing("no file of those in try");
}

Resolution FileResolver::try_name(const Rules& rules, std::string_view asked,
                                  std::string_view path) {
  Resolution exact = try_file(rules, asked, path);
  const bool is_no_file = exact.kind == Kind::missing || exact.kind == Kind::folder;
  if (!is_no_file || !rules.clean_urls || rules.in_root(path).empty()) return exact;
  // The page wins over a folder, since generators often write both about.html and about/.
  Resolution page =
      unless_folder(try_file(rules, asked, scratch_.candidate.assign(path).append(".html")));
  return page.kind == Kind::missing ? std::move(exact) : std::move(page);
}

Resolution FileResolver::try_index(const Rules& rules, std::string_view asked,
                                   std::string_view folder) {
  for (const std::string& name : rules.index) {
    Resolution index =
        unless_folder(try_file(rules, asked, scratch_.candidate.assign(folder).append(name)));
    if (index.kind != Kind::missing) return index;
  }
  return missing("no index file");
}

Resolution FileResolver::try_listing(const Rules& rules, const Target& target) {
  const Lookup lookup{*root_of(rules), rules.in_root(target.path)};
  Found found =
      backend_.list(lookup, listing_view(*context_.site, request_, target), context_.wait);
  if (found.kind == Found::Kind::missing) return {};
  vary_.accept = true;
  return check(std::move(found), lookup, target.path, rules);
}

Resolution FileResolver::resolve_app(const Rules& rules, std::string_view path) {
  vary_.accept = vary_.fetch_destination = true;
  if (!asks_for_page(request_, path)) return missing("no such file, and not a request for a page");
  if (const std::string_view page = rules.spa_page; !page.empty()) {
    return unless_folder(try_file(router_.rules(*context_.site, page), page, page));
  }
  const std::string_view rest = config::below_depth(path, rules.spa_depth);
  if (rest.empty()) return {};
  const std::string_view folder = before(rest.substr(1), path);
  return try_index(router_.rules(*context_.site, folder), folder, folder);
}

/// Looks for the file at `path`, to send it for the path `asked`. `rules` give its root.
Resolution FileResolver::try_file(const Rules& rules, std::string_view asked,
                                  std::string_view path) {
  const config::Root* root = root_of(rules);
  if (root == nullptr) return missing(why_unserved(path, rules));
  const Rules& both = asked == path && deployed_headers_.empty()
                          ? rules
                          : router_.rules(*context_.site, asked, path, deployed_headers_);
  const Lookup lookup{.root = *root,
                      .path = rules.in_root(path),
                      .media_type = both.media_type,
                      .default_type = both.default_type};
  Found found = find(lookup);
  if (found.kind == Found::Kind::missing || found.kind == Found::Kind::folder) {
    return without_file(found);
  }
  return check(std::move(found), lookup, path, both);
}

/// Takes what was found at `path` through its guards, and picks its format and coding.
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

  if (!rules.variants.empty() && found.file->media_type.starts_with("image/") &&
      !rules.is_encoded && !rules.is_variant(path)) {
    vary_.accept = true;
    Found variant = find_variant(lookup, path, rules);
    if (variant.kind == Found::Kind::not_yet) return {Kind::parked};
    if (variant.file) return {Kind::file, std::move(variant.file), &rules};
  }
  const bool is_gzipped = !rules.is_encoded && is_svgz(path, found.file->media_type);
  vary_.accept_encoding =
      rules.compress && !rules.is_encoded && !is_gzipped && found.file->compressible;
  Found encoded = vary_.accept_encoding ? find_encoded(found, lookup, path) : Found{};
  if (encoded.kind == Found::Kind::not_yet) return {Kind::parked};
  Found& chosen = encoded.kind == Found::Kind::file ? encoded : found;
  return {Kind::file, std::move(chosen.file), &rules, is_gzipped};
}

/// Only a format that the client names counts, since every browser also sends "image/*".
Found FileResolver::find_variant(const Lookup& original, std::string_view path,
                                 const Rules& rules) {
  const std::size_t dot = path.rfind('.');
  const std::string_view stem =
      dot != path.npos && dot > path.rfind('/') + 1 ? path.substr(0, dot) : path;
  const std::size_t mount_size = path.size() - original.path.size();
  for (const std::string& extension : rules.variants) {
    const std::string type = "image/" + extension;
    if (weight_of_type(request_.accept, type) == 0) continue;
    for (const std::string_view base : {path, stem}) {
      const std::string_view name = scratch_.variant.assign(base).append(".").append(extension);
      if (base.size() <= mount_size || !access_.is_open(name)) continue;
      Found found = find({original.root, name.substr(mount_size), type});
      if (found.kind == Found::Kind::not_yet) return found;
      if (!found.file) continue;
      const std::string_view real = real_path(*found.file, path, original.path);
      if (real.empty() || access_.is_open(real)) return found;
    }
  }
  return {};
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
