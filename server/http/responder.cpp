#include "server/http/responder.hpp"

#include "server/http/date.hpp"

namespace baton::http {

Response* Responder::respond(const Request& request, const HostTable& hosts, std::time_t now,
                             RequestContext& context) {
  begin(request, now);
  context_ = &context;
  return decide(hosts) == Step::parked ? nullptr : &finish();
}

Response& Responder::respond_plainly(const Request& request, int status, std::time_t now,
                                     std::string body, std::string_view media_type) {
  begin(request, now);
  if (body.empty()) {
    fail(status);
  } else {
    response_.add_field("Cache-Control", "no-store");
    add_text(status, std::move(body), media_type);
  }
  return finish();
}

void Responder::begin(const Request& request, std::time_t now) {
  if (now != now_) {
    now_ = now;
    date_field_ = FieldBlock().add("Date", format_date(now));
  }
  router_.trim();
  request_ = &request;
  rules_ = nullptr;
  passed_ = {};
  varies_by_accept_ = varies_by_coding_ = false;
  response_.format = request.reply_format;
  response_.fields.clear();
  response_.add_fields(date_field_);
  response_.body.clear();
  response_.bytes_per_second = 0;
}

Response& Responder::finish() {
  if (request_->method == Method::head) response_.body.clear();
  return response_;
}

Responder::Step Responder::decide(const HostTable& hosts) {
  const Request& request = *request_;
  const bool is_about_server = request.method == Method::options && request.target == "*";
  const TargetError error = parse_target(is_about_server ? "/" : request.target, target_);
  // RFC 9112 §3.2.2: an absolute target overrides Host.
  const std::string_view host = target_.authority.empty() ? request.host : target_.authority;
  context_->site = hosts.find(host);
  if (is_misdirected(host)) return fail(421);
  rules_ = &router_.rules(*context_->site,
                          error == TargetError::none ? std::string_view(target_.path) : "");
  if (error == TargetError::malformed) return fail(request.method == Method::other ? 405 : 400);
  // Before any guard, so that no password is asked for in the clear.
  if (context_->site->config.redirect_to_https && context_->tls_site == nullptr &&
      !target_.path.starts_with("/.well-known/acme-challenge/")) {
    return send_to_https(host_name(host));
  }
  if (const Step step = admit(); step != Step::go_on) return step;
  if (error == TargetError::encoded_slash) return fail(404);
  const bool is_admitted = rules_->guard.auth == passed_.auth;  // Not so for OPTIONS.
  if (rules_->answer != nullptr && is_admitted) return send_answer(*rules_->answer);
  if (request.method == Method::other) return fail(405);
  if (request.method == Method::options) return send_answer({.status = 204});
  if (rules_->root.path.empty() || (!rules_->hidden && is_hidden(target_.path))) return fail(404);
  return serve_path();
}

/// RFC 9110 §7.4. Browsers reuse a connection for every name that its certificate covers.
bool Responder::is_misdirected(std::string_view host) {
  const Site* certified = context_->sent_sni ? context_->tls_site : nullptr;
  return context_->site == nullptr || (certified != nullptr && certified != context_->site &&
                                       !backend_.certificate_covers(*certified, host_name(host)));
}

/// The rate comes before the password, so that it also limits guessing.
Responder::Step Responder::admit() {
  const Guard& guard = rules_->guard;
  if (const Step step = pass({.allow = guard.allow}); step != Step::go_on) return step;
  if (rules_->rate != nullptr) {
    const Site& site = *context_->site;
    if (!context_->hold_off) {
      const auto route = static_cast<std::size_t>(rules_->rate - site.config.routes.data());
      context_->hold_off =
          backend_.charge(site.number << 32 | route, *rules_->rate->rate, context_->client);
    }
    if (*context_->hold_off > 0s) {
      const auto seconds = std::chrono::ceil<std::chrono::seconds>(*context_->hold_off).count();
      response_.add_field("Retry-After", static_cast<std::uint64_t>(seconds));
      return fail(429);
    }
  }
  // A browser's CORS preflight never has credentials, and its reply says nothing about files.
  if (request_->method == Method::options) return Step::go_on;
  return pass({.auth = guard.auth});
}

Responder::Step Responder::pass(const Guard& guard) {
  if (guard.allow != nullptr && guard.allow != passed_.allow) {
    if (!any_contains(guard.allow->allow->ranges, context_->client)) return fail(403);
    passed_.allow = guard.allow;
  }
  if (guard.auth != nullptr && guard.auth != passed_.auth) {
    const config::Auth& auth = *guard.auth->auth;
    const Login login = backend_.log_in(*auth.users, request_->authorization, context_->wait);
    if (login.kind == Login::Kind::not_yet) return Step::parked;
    if (login.kind == Login::Kind::denied) {
      response_.add_field("WWW-Authenticate", auth.challenge);
      return fail(401);
    }
    context_->user = login.user;
    passed_.auth = guard.auth;
  }
  return guard.refusal != nullptr ? fail(guard.refusal->answer->status) : Step::go_on;
}

Responder::Step Responder::pass_guards_of_file(std::string_view path) {
  for (const Guard guard : router_.guards_of_file(*context_->site, path)) {
    if (const Step step = pass(guard); step != Step::go_on) return step;
  }
  return Step::go_on;
}

}  // namespace baton::http
