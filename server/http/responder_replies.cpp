#include "server/http/responder.hpp"

namespace baton::http {
namespace {

constexpr std::string_view allowed_methods = "GET, HEAD, OPTIONS";
constexpr std::string_view plain_text = "text/plain; charset=utf-8";

/// `pattern` with {rest} filled in, and the request's query added to its own.
std::string redirect_location(std::string_view pattern, const config::Glob& glob,
                              const Target& target) {
  constexpr std::string_view placeholder = "{rest}";
  std::string location;
  for (auto at = pattern.find(placeholder); at != pattern.npos; at = pattern.find(placeholder)) {
    location.append(pattern.substr(0, at)).append(encode_path(glob.rest_of(target.path)));
    pattern.remove_prefix(at + placeholder.size());
  }
  location += pattern;
  // "/{rest}/x" with an empty rest would name the host "x".
  while (location.starts_with("//")) location.erase(0, 1);
  if (target.query.size() <= 1) return location;
  const std::size_t end = std::min(location.find('#'), location.size());
  std::string query(target.query);
  if (location.find('?') < end) query.front() = '&';
  return location.insert(end, query);
}

}  // namespace

Responder::Step Responder::send_answer(const config::Answer& answer) {
  if (answer.status >= 400) return fail(answer.status);
  if (!answer.redirect.empty()) {
    response_.add_field("Location",
                        redirect_location(answer.redirect, *rules_->answer_glob, target_));
  }
  if (request_->method == Method::options) response_.add_field("Allow", allowed_methods);
  response_.add_fields(add_site_fields(*rules_, plain_text).caching);
  add_text(answer.status, {}, plain_text);
  return Step::answered;
}

Responder::Step Responder::send_redirect(int status, const std::string& location) {
  response_.add_field("Location", location);
  add_site_fields(*rules_, plain_text);
  add_text(status, {}, plain_text);
  return Step::answered;
}

Responder::Step Responder::send_to_https(std::string_view host) {
  if (host.empty()) return fail(400);
  const std::uint16_t port = context_->site->https_port;
  const std::string target = request_->target.starts_with('/')
                                 ? std::string(request_->target)
                                 : encode_path(target_.path).append(target_.query);
  // Every client knows 301, but only 308 keeps the method.
  return send_redirect(
      request_->method == Method::other ? 308 : 301,
      fmt::format("https://{}{}{}", host, port == 443 ? "" : fmt::format(":{}", port), target));
}

Responder::Step Responder::fail(int status) {
  const Found page = find_error_page(status);
  if (page.kind == Found::Kind::not_yet) return Step::parked;
  if (status == 405) response_.add_field("Allow", allowed_methods);
  if (status == 503) response_.add_field("Retry-After", "1");
  response_.add_field("Cache-Control", "no-store");
  if (rules_ == nullptr) {
    response_.add_field("X-Content-Type-Options", "nosniff");
  } else {
    add_site_fields(*rules_, page.file ? page.file->media_type : plain_text);
  }
  if (!page.file) {
    add_text(status, {}, plain_text);
    return Step::answered;
  }
  // Whole, and without validators: conditions and ranges are about the file that was asked for.
  response_.status = status;
  response_.body.push_back({page.file->content, 0, page.file->size});
  response_.add_field("Content-Type", page.file->media_type);
  response_.add_field("Content-Length", page.file->size);
  return Step::answered;
}

Found Responder::find_error_page(int status) {
  if (rules_ == nullptr) return {};
  const auto page = rules_->error_pages.find(status);
  if (page == rules_->error_pages.end() || page->second.empty()) return {};
  const Rules& rules = router_.rules(*context_->site, page->second);
  if (rules.root.path.empty() || !router_.is_open(*context_->site, page->second, passed_))
    return {};
  const std::string_view in_root = rules.in_root(page->second);
  Found found = backend_.find({rules.root, in_root, rules.media_type}, context_->wait);
  const std::string_view real = found.file ? real_path(*found.file, page->second, in_root) : "";
  return real.empty() || router_.is_open(*context_->site, real, passed_) ? found : Found{};
}

void Responder::add_text(int status, std::string body, std::string_view media_type) {
  response_.status = status;
  if (status == 204) return;
  if (body.empty() && status != 205) body = fmt::format("{} {}\n", status, reason_phrase(status));
  response_.add_field("Content-Type", media_type.empty() ? plain_text : media_type);
  response_.add_field("Content-Length", body.size());
  response_.body.push_back(make_piece(std::move(body)));
}

const ConfiguredFields& Responder::add_site_fields(const Rules& rules,
                                                   std::string_view media_type) {
  const ConfiguredFields& fields = rules.fields_for(media_type);
  response_.add_fields(fields.general);
  vary_.clear();
  for (const std::string_view name :
       {std::string_view(varies_by_coding_ ? "Accept-Encoding" : ""),
        std::string_view(varies_by_accept_ ? "Accept" : ""), std::string_view(fields.vary)}) {
    if (!name.empty()) vary_.append(vary_.empty() ? "" : ", ").append(name);
  }
  if (!vary_.empty()) response_.add_field("Vary", vary_);
  return fields;
}

}  // namespace baton::http
