#include "server/http/file_resolver.hpp"

#include <algorithm>

#include "config/media_types.hpp"
#include "server/http/deploy_paths.hpp"
#include "server/http/file_reply.hpp"
#include "server/http/listing.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

// A client chooses how deep its path is, and each folder costs a lookup.
constexpr std::size_t max_depth_of_404_page = 8;

Resolution missing(std::string_view reason) {
  return {.error = {404, reason}};
}

/// For all that is not a file.
Resolution without_file(const Found& found) {
  switch (found.kind) {
    case Found::Kind::missing:
      return found.reason.empty() ? Resolution{} : missing(found.reason);
    case Found::Kind::folder:
      return {Resolution::Kind::folder};
    case Found::Kind::not_yet:
      return {Resolution::Kind::parked};
    case Found::Kind::forbidden:
      return {.kind = Resolution::Kind::error, .error = {403, "file permissions"}};
    case Found::Kind::unavailable:
      return {.kind = Resolution::Kind::error, .error = {503, "short of memory or descriptors"}};
    default:
      return {.kind = Resolution::Kind::error, .error = {500, "file cannot be read"}};
  }
}

/// For a name that baton has made up, where only a file will do.
Resolution unless_folder(Resolution resolution) {
  if (resolution.kind == Resolution::Kind::folder) resolution.kind = Resolution::Kind::missing;
  return resolution;
}

/// Whether a request is for a page of an app, and not for a script, an image or data.
bool asks_for_page(const Request& request, std::string_view path) {
  if (weight_of_name(request.accept, "text/html") > 0) return true;
  const std::string_view destination = request.fetch_destination;
  if (was_sent(destination)) {
    return destination == "document" || destination == "iframe" || destination == "frame";
  }
  // Crawlers and uptime checks take any type. Programs probe well-known paths, and need the 404.
  const bool has_extension = contains(path.substr(path.rfind('/')), '.');
  return takes_any_type(request.accept) && !has_extension && !path.starts_with("/.well-known/");
}

}  // namespace

Resolution Resolution::of(Gate::Verdict verdict, const Gate& gate) {
  if (verdict == Gate::Verdict::parked) return {Resolution::Kind::parked};
  if (verdict == Gate::Verdict::concealed) return {.error = gate.refusal()};
  return {.kind = verdict == Gate::Verdict::diverted ? Resolution::Kind::diverted
                                                     : Resolution::Kind::error,
          .error = gate.refusal()};
}

Resolution FileResolver::resolve(const Rules& rules) {
  const Target& target = inquiry_.target;
  for (const std::string& pattern : rules.tries) {
    const bool is_fixed = !contains(pattern, '{');
    // No file has an encoded slash in its name, but a fixed fallback is still good.
    if (target.has_encoded_slash && !is_fixed) continue;
    if (!expand_path(pattern, rules.tries_from, target.path, inquiry_.origin.host, tried_))
      continue;
    Resolution result = unless_folder(resolve_other(tried_, is_fixed));
    if (result.kind != Resolution::Kind::missing) return result;
  }
  if (!rules.tries.empty()) return missing("no file of those in try");
  if (target.has_encoded_slash) return missing("encoded slash in the path");
  if (const std::string_view why = why_unserved(target.path, rules); !why.empty()) {
    return missing(why);
  }
  const Candidate own{rules, inquiry_.earlier_paths, target.path, target.path};
  Resolution result = complete(own);
  if (!target.path.ends_with('/')) return result;
  if (result.kind == Resolution::Kind::missing && rules.listing) result = try_listing(own);
  if (result.kind != Resolution::Kind::missing || !inquiry_.site().has_clean_urls) return result;
  Resolution page = try_without_slash();
  return page.kind == Resolution::Kind::missing ? result : page;
}

/// After a rewrite there is no telling which path would lead to the page.
Resolution FileResolver::try_without_slash() {
  const std::string_view path = without_final_slash(inquiry_.target.path);
  const Rules& rules = inquiry_.rules(path);
  if (!rules.clean_urls || !inquiry_.earlier_paths.empty() || rules.in_root(path).size() <= 1 ||
      !why_unserved(path, rules).empty()) {
    return {};
  }
  Resolution page = unless_folder(try_file({rules, {}, path, path}, ".html"));
  return page.kind == Resolution::Kind::file ? Resolution{Resolution::Kind::page} : page;
}

Resolution FileResolver::resolve_other(std::string_view path, bool is_fixed) {
  const Rules& rules = inquiry_.rules(path);
  if (const std::string_view why = why_unserved(path, rules); !why.empty()) return missing(why);
  return complete({rules, way_to(is_fixed), path, inquiry_.target.path});
}

Resolution FileResolver::resolve_app(const Rules& rules) {
  const std::string_view path = inquiry_.target.path;
  vary_.accept = vary_.fetch_destination = true;
  if (!asks_for_page(*inquiry_.request, path)) {
    return missing("no such file, and not a request for a page");
  }
  const std::string_view rest = config::below_depth(path, rules.spa_depth);
  if (rules.spa_page.empty() && rest.empty()) return {};
  const std::string_view page =
      rules.spa_page.empty() ? path.substr(0, path.size() - rest.size() + 1) : rules.spa_page;
  if (rules.spa_page.empty() && !why_unserved(page, rules).empty()) return {};
  return unless_folder(complete({inquiry_.rules(page), Visit::from_nowhere, page, page}));
}

Resolution FileResolver::resolve_challenge(const Rules& rules) {
  const std::string_view path = inquiry_.target.path;
  const config::Root* root = inquiry_.root_of(rules, root_);
  if (root == nullptr) return missing(why_unserved(path, rules));
  // Past a guard, no link counts: it could lead to anything that the guard is there to protect.
  // Rule files may hold one, and are not read for a token, so that no mistake there stops a
  // renewal.
  const bool is_guarded = !gate_.has_admitted() || inquiry_.site().has_rule_files;
  const config::Root confined{root->path, config::Symlinks::inside};
  Found found = find({is_guarded ? confined : *root, rules.in_root(path), rules.media_type});
  if (found.file && !found.file->real_path.empty()) {
    found = is_guarded ? Found{} : offer(std::move(found), {rules, {}, path}, path);
    found.reason = "link behind a guard";
  }
  if (!found.file) return unless_folder(without_file(found));
  return {Resolution::Kind::file, std::move(found.file), &rules};
}

/// A page whose name the client had a hand in gets no waiver, or it could name any guarded file.
Found FileResolver::find_page(std::string_view path, bool is_fixed) {
  const Rules& rules = inquiry_.rules(path);
  const config::Root* root = inquiry_.root_of(rules, root_);
  if (root == nullptr) return {};
  Found found = find({.root = *root,
                      .path = rules.in_root(path),
                      .media_type = rules.media_type,
                      .default_type = rules.default_type});
  return offer(std::move(found), {rules, way_to(is_fixed), path}, path, is_fixed);
}

Found FileResolver::find_nearest_404_page() {
  std::string_view folder = inquiry_.target.path;
  folder.remove_suffix(config::below_depth(folder, max_depth_of_404_page + 1).size());
  while (!(folder = folder.substr(0, folder.rfind('/'))).empty()) {
    const std::string page = std::string(folder).append(default_404_page);
    Found found =
        why_unserved(page, inquiry_.rules(page)).empty() ? find_page(page, false) : Found{};
    if (found.kind != Found::Kind::missing) return found;
  }
  return find_page(default_404_page);
}

Found FileResolver::find_deployed_page(std::string_view path, bool is_fixed) {
  if (!why_unserved(path, inquiry_.rules(path)).empty()) return {};
  for (const std::string_view ending : {"", ".html", "/index.html"}) {
    std::string page = std::string(without_final_slash(path)).append(ending);
    Found found = make_normal(page) ? find_page(page, is_fixed) : Found{};
    if (found.kind == Found::Kind::file || found.kind == Found::Kind::not_yet) return found;
  }
  return {};
}

/// Why no file is looked for at all, or empty.
std::string_view FileResolver::why_unserved(std::string_view path, const Rules& rules) const {
  if (rules.root.path.empty()) return "no root for this path";
  if (!rules.tenant_folder.empty() && !is_folder_name(inquiry_.origin.host)) {
    return "host cannot name a folder";
  }
  if (!is_hidden(path)) return {};
  if (names_deploy_folder(path)) return "data of --deploy";
  return rules.hidden ? "" : "hidden path";
}

/// Visit::earlier, for a path that the target leads to.
std::string_view FileResolver::way_to(bool is_fixed) {
  if (is_fixed) return Visit::from_nowhere;
  return way_.assign(inquiry_.earlier_paths).append(inquiry_.target.path) += '\0';
}

Found FileResolver::find(const Lookup& lookup) {
  RequestContext& context = *inquiry_.context;
  Found found = services_.find(lookup, context.wait);
  if (context.trace != nullptr) {
    const std::string_view outcome =
        found.kind == Found::Kind::folder ? "a folder" : without_file(found).error.reason;
    context.trace->push_back(
        fmt::format("{}{}: {}", lookup.root.path, lookup.path, found.file ? "found" : outcome));
  }
  if (inquiry_.site().has_rule_files &&
      (is_for_host(lookup.path) || (found.file && is_for_host(found.file->real_path))) &&
      found.kind != Found::Kind::not_yet) {
    return {.reason = "file is meant for the host"};
  }
  return found;
}

Resolution FileResolver::complete(const Candidate& candidate) {
  const Rules& rules = candidate.rules;
  if (candidate.path.ends_with('/')) {
    for (const std::string& name : rules.index) {
      Resolution index = unless_folder(try_file(candidate, name));
      if (index.kind != Resolution::Kind::missing) return index;
    }
    return missing("no index file");
  }
  Resolution exact = try_file(candidate, "");
  const bool is_no_file =
      exact.kind == Resolution::Kind::missing || exact.kind == Resolution::Kind::folder;
  if (!is_no_file || !rules.clean_urls || rules.in_root(candidate.path).empty()) return exact;
  // The page wins over a folder, since generators often write both about.html and about/.
  Resolution page = unless_folder(try_file(candidate, ".html"));
  return page.kind == Resolution::Kind::missing ? std::move(exact) : std::move(page);
}

Resolution FileResolver::try_file(const Candidate& candidate, std::string_view ending) {
  const config::Root* root = inquiry_.root_of(candidate.rules, root_);
  if (root == nullptr) return missing(why_unserved(candidate.path, candidate.rules));
  const std::string_view file =
      ending.empty() ? candidate.path : std::string_view(file_.assign(candidate.path) += ending);
  const Rules& rules = candidate.shown_as == file && inquiry_.deployed_headers.empty()
                           ? candidate.rules
                           : inquiry_.reply_rules(candidate.shown_as, file);
  const Lookup lookup{.root = *root,
                      .path = candidate.rules.in_root(file),
                      .media_type = rules.media_type,
                      .default_type = rules.default_type};
  Found found = find(lookup);
  if (found.kind == Found::Kind::missing || found.kind == Found::Kind::folder) {
    return without_file(found);
  }
  return admit(std::move(found), lookup, candidate, file, rules);
}

Resolution FileResolver::try_listing(const Candidate& candidate) {
  const Lookup lookup{*inquiry_.root_of(candidate.rules, root_),
                      candidate.rules.in_root(candidate.path)};
  if (inquiry_.site().has_rule_files && is_for_host(lookup.path)) return {};
  Found found = services_.list(lookup, listing_view(inquiry_), inquiry_.context->wait);
  if (found.kind == Found::Kind::missing) return {};
  vary_.accept = true;
  return admit(std::move(found), lookup, candidate, candidate.path, candidate.rules);
}

/// Takes what was found at `file` through the gate.
Resolution FileResolver::admit(Found found, const Lookup& lookup, const Candidate& candidate,
                               std::string_view file, const Rules& rules) {
  if (found.kind == Found::Kind::not_yet) return {Resolution::Kind::parked};
  const Visit visit = visit_of(found, candidate, file);
  // The responder has taken the target itself through the gate.
  const bool is_target = candidate.earlier.empty() && file == inquiry_.target.path;
  if (!is_target || !visit.real_path.empty() || visit.ignores_case) {
    const Gate::Verdict verdict = gate_.admit(visit);
    if (verdict != Gate::Verdict::passed) return Resolution::of(verdict, gate_);
  }
  if (!found.file) return without_file(found);

  Asset asset;
  const Found::Kind record = release_.find_asset(lookup, *found.file, asset);
  if (record == Found::Kind::not_yet) return {Resolution::Kind::parked};
  if (asset.has_expired) return missing("immutable file that is no longer kept");
  // Any other path that leads here may lead elsewhere after the next deploy.
  const bool is_immutable = record == Found::Kind::file && inquiry_.earlier_paths.empty() &&
                            file == inquiry_.target.path && visit.real_path.empty();
  Resolution resolution = choose_form(std::move(found), lookup, candidate, file, rules);
  resolution.is_immutable = is_immutable;
  if (is_immutable && vary_.accept_encoding) resolution.dictionary = asset.dictionary;
  return resolution;
}

/// Picks the format and the coding of a file that the gate has admitted.
Resolution FileResolver::choose_form(Found found, const Lookup& lookup, const Candidate& candidate,
                                     std::string_view file, const Rules& rules) {
  Found better = find_variant(lookup, candidate, file, rules, *found.file);
  const bool is_gzipped =
      !better.file && !rules.is_encoded && config::is_svgz(file, found.file->media_type);
  if (better.kind == Found::Kind::missing) {
    vary_.accept_encoding =
        rules.compress && !rules.is_encoded && !is_gzipped && found.file->compressible;
    if (vary_.accept_encoding) better = find_encoded(found, lookup, candidate, file);
  }
  if (better.kind == Found::Kind::not_yet) return {Resolution::Kind::parked};
  // The conditions that the gate has just looked at belong in Vary too.
  const Rules& final_rules =
      inquiry_.site().has_conditions ? inquiry_.reply_rules(candidate.shown_as, file) : rules;
  Resolution chosen{Resolution::Kind::file, std::move((better.file ? better : found).file),
                    &final_rules, is_gzipped};
  if (chosen.file->coding != Coding::identity) chosen.original = std::move(found.file);
  return chosen;
}

/// Only a format that the client names counts, since every browser also sends "image/*".
Found FileResolver::find_variant(const Lookup& lookup, const Candidate& candidate,
                                 std::string_view file, const Rules& rules, const File& original) {
  if (rules.variants.empty() || rules.is_encoded || !original.media_type.starts_with("image/")) {
    return {};
  }
  const std::string_view extension = file.substr(std::min(file.rfind('.'), file.size()));
  if (!extension.empty() && rules.has_variant(extension.substr(1))) return {};
  vary_.accept = true;
  const bool is_replaceable =
      std::count(replaceable_extensions.begin(), replaceable_extensions.end(), extension) > 0;
  const std::string_view stem = is_replaceable ? file.substr(0, file.rfind('.')) : "";
  const std::size_t mount_size = file.size() - lookup.path.size();
  for (const std::string& format : rules.variants) {
    const std::string type = "image/" + format;
    if (weight_of_name(inquiry_.request->accept, type) == 0) continue;
    for (const std::string_view base : {file, stem}) {
      if (base.size() <= mount_size || base.ends_with('/')) continue;
      const std::string_view name = other_file_.assign(base).append(".").append(format);
      Found found = find({lookup.root, name.substr(mount_size), type});
      // It would show the picture that the original has replaced.
      if (found.file && found.file->written < original.written) continue;
      found = offer(std::move(found), candidate, name);
      if (found.kind != Found::Kind::missing) return found;
    }
  }
  return {};
}

Found FileResolver::find_encoded(const Found& original, const Lookup& lookup,
                                 const Candidate& candidate, std::string_view file) {
  const Request& request = *inquiry_.request;
  if (request.accept_encoding.empty()) return {};
  // A 304 replaces the Vary of a stored delta.
  vary_.available_dictionary = request.if_none_match.find("-dcz\"") != std::string_view::npos;
  if (!has_use_for_form(request, *original.file)) return {};
  const AcceptedCodings accepted = accepted_codings(request.accept_encoding);
  Found found = release_.find_form(lookup, *original.file, accepted.best_first());
  if (found.kind == Found::Kind::missing && accepted.count > 0) {
    found = services_.encode(lookup, original.file, accepted, inquiry_.context->wait);
  }
  if (!found.file || !found.file->is_precompressed) return found;
  vary_.available_dictionary = found.file->coding == Coding::delta;
  other_file_.assign(file).append(extension_of(found.file->coding));
  return offer(std::move(found), candidate, other_file_);
}

/// Gives `missing` for all but `not_yet` and a file that the gate lets by.
Found FileResolver::offer(Found found, const Candidate& candidate, std::string_view file,
                          bool is_error_page) {
  if (found.kind == Found::Kind::not_yet) return found;
  const Gate::Verdict verdict = found.file
                                    ? gate_.offer(visit_of(found, candidate, file), is_error_page)
                                    : Gate::Verdict::refused;
  if (verdict == Gate::Verdict::parked) return {Found::Kind::not_yet};
  return verdict == Gate::Verdict::passed ? std::move(found) : Found{};
}

/// The result lasts until the next call.
Visit FileResolver::visit_of(const Found& found, const Candidate& candidate,
                             std::string_view file) {
  Visit visit{candidate.earlier, candidate.path, file};
  visit.has_file = found.file != nullptr;
  visit.ignores_case = found.file && found.file->ignores_case;
  if (found.file && !found.file->real_path.empty()) {
    visit.real_path =
        real_path_.assign(candidate.rules.mount_of(file)).append(found.file->real_path);
  }
  return visit;
}

}  // namespace baton::http
