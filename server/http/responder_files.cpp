#include "server/http/file_reply.hpp"
#include "server/http/listing.hpp"
#include "server/http/responder.hpp"

namespace baton::http {
namespace {

using Kind = Found::Kind;

int status_for(Kind kind) {
  if (kind == Kind::forbidden) return 403;
  return kind == Kind::unavailable ? 503 : 500;
}

/// The start of `path` that `rest` was cut from.
std::string_view before(std::string_view rest, std::string_view path) {
  return path.substr(0, path.size() - rest.size());
}

}  // namespace

Responder::Step Responder::serve_path() {
  const bool is_folder = target_.path.ends_with('/');
  Step step = is_folder ? serve_index(*rules_, target_.path) : serve_name();
  if (step == Step::go_on && is_folder && rules_->listing) step = serve_listing();
  if (step == Step::go_on && rules_->spa) step = serve_app();
  return step == Step::go_on ? fail(404) : step;
}

Responder::Step Responder::serve_name() {
  const std::string& path = target_.path;
  Step step = try_file(*rules_, path, path);
  const bool is_folder = saw_folder_;
  // Before the redirect, since generators often write both about.html and about/.
  if (step == Step::go_on && rules_->clean_urls && !rules_->in_root(path).empty()) {
    step = try_file(*rules_, path, file_path_.assign(path).append(".html"));
  }
  if (step != Step::go_on || !is_folder) return step;
  return send_redirect(301, encode_path(path).append("/").append(target_.query));
}

Responder::Step Responder::serve_index(const Rules& rules, std::string_view folder) {
  for (const std::string& name : rules.index) {
    const Step step = try_file(rules, folder, file_path_.assign(folder).append(name));
    if (step != Step::go_on) return step;
  }
  return Step::go_on;
}

Responder::Step Responder::serve_listing() {
  const Lookup lookup{rules_->root, rules_->in_root(target_.path)};
  const Found found =
      backend_.list(lookup, listing_view(*context_->site, *request_, target_), context_->wait);
  if (found.kind == Kind::missing) return Step::go_on;
  varies_by_accept_ = true;
  return send_found(found, lookup, target_.path, *rules_);
}

/// Only a page navigation gets the app, so a missing script or image is still a 404.
Responder::Step Responder::serve_app() {
  varies_by_accept_ = true;
  if (weight_of_type(request_->accept, "text/html") == 0) return Step::go_on;
  const std::string_view rest = config::below_depth(target_.path, rules_->spa_depth);
  if (rest.empty()) return Step::go_on;
  const std::string_view folder = before(rest.substr(1), target_.path);
  return serve_index(router_.rules(*context_->site, folder), folder);
}

/// Sends the file at `path`, if there is one, for the path `asked` that `rules` belong to.
Responder::Step Responder::try_file(const Rules& rules, std::string_view asked,
                                    std::string_view path) {
  saw_folder_ = false;
  if (rules.root.path.empty()) return Step::go_on;
  const Rules& both = asked == path ? rules : router_.rules(*context_->site, asked, path);
  const Lookup lookup{rules.root, rules.in_root(path), both.media_type};
  const Found found = backend_.find(lookup, context_->wait);
  saw_folder_ = found.kind == Kind::folder;
  if (found.kind == Kind::missing || saw_folder_) return Step::go_on;
  return send_found(found, lookup, path, both);
}

Responder::Step Responder::send_found(const Found& found, const Lookup& lookup,
                                      std::string_view path, const Rules& rules) {
  if (found.kind == Kind::not_yet) return Step::parked;
  if (const Step step = pass_guards_of_file(path); step != Step::go_on) return step;
  if (found.kind != Kind::file) return fail(status_for(found.kind));
  const File* file = found.file.get();
  if (const std::string_view real = real_path(*file, path, lookup.path); !real.empty()) {
    if (const Step step = pass_guards_of_file(real); step != Step::go_on) return step;
  }

  varies_by_coding_ = rules.compress && file->compressible;
  const Found encoded = find_encoded(found, lookup, path);
  if (encoded.kind == Kind::not_yet) return Step::parked;
  if (encoded.kind == Kind::file) file = encoded.file.get();

  reply_with_file(*request_, *file, now_, response_);
  if (response_.status >= 400) return fail(response_.status);
  const ConfiguredFields& fields = add_site_fields(rules, file->media_type);
  response_.add_fields(fields.caching);
  if (response_.status != 304) response_.add_fields(fields.describing);
  response_.bytes_per_second = rules.bandwidth;
  context_->coding = file->coding;
  return Step::answered;
}

std::string_view Responder::real_path(const File& file, std::string_view path,
                                      std::string_view in_root) {
  if (file.real_path.empty()) return {};
  return other_path_.assign(before(in_root, path)).append(file.real_path);
}

/// A range is always of the file as it is: a slice of a compressed stream is of use to nobody.
Found Responder::find_encoded(const Found& original, const Lookup& lookup, std::string_view path) {
  if (!varies_by_coding_ || request_->accept_encoding.empty() || was_sent(request_->range))
    return {};
  const AcceptedCodings accepted = accepted_codings(request_->accept_encoding);
  if (accepted.count == 0) return {};
  Found found = backend_.encode(lookup, original.file, accepted.best_first(), context_->wait);
  if (found.kind != Kind::file || !found.file->is_neighbour || !context_->site->has_guards) {
    return found;
  }
  other_path_.assign(path).append(extension_of(found.file->coding));
  if (!router_.is_open(*context_->site, other_path_, passed_)) return {};
  const std::string_view real = real_path(*found.file, path, lookup.path);
  return real.empty() || router_.is_open(*context_->site, real, passed_) ? found : Found{};
}

}  // namespace baton::http
