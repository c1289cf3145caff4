#include "server/http/responder.hpp"

#include "server/http/locations.hpp"

namespace baton::http {
namespace {

bool needs_https(const RequestContext& context) {
  return context.site->config.redirect_to_https && context.tls_site == nullptr &&
         !context.forwarded_https;
}

/// A certificate authority has no password and no fixed address, so it gets past `auth` and
/// `allow`. It gets only to a token's file, and never to a redirect that they guard.
Guard guard_for(const Rules& rules, bool is_challenge) {
  const bool is_exempt = is_challenge && !rules.guards_challenges && rules.answer == nullptr;
  return is_exempt ? Guard{} : rules.guard;
}

}  // namespace

Response* Responder::respond(const Request& request, const HostTable& hosts, std::time_t now,
                             RequestContext& context) {
  router_.trim();
  writer_.begin(request, now);
  const bool is_about_server = request.method == Method::options && request.target == "*";
  const bool is_well_formed = parse_target(is_about_server ? "/" : request.target, target_);
  // RFC 9112 §3.2.2: an absolute target overrides Host.
  const std::string_view host = target_.authority.empty() ? request.host : target_.authority;
  context.site = hosts.find(host);
  if (is_misdirected(host, context)) {
    context.reason =
        context.site == nullptr ? "no site for this host" : "certificate of another site";
    return &writer_.error({421}, nullptr);
  }
  return respond_in_site(request, host, is_well_formed, context);
}

Response& Responder::respond_plainly(const Request& request, int status, std::time_t now,
                                     std::string body, std::string_view media_type) {
  writer_.begin(request, now);
  return body.empty() ? writer_.error({status}, nullptr)
                      : writer_.text(status, std::move(body), media_type);
}

/// RFC 9110 §7.4. Browsers reuse a connection for every name that its certificate covers.
bool Responder::is_misdirected(std::string_view host, const RequestContext& context) {
  const Site* certified = context.sent_sni ? context.tls_site : nullptr;
  return context.site == nullptr || (certified != nullptr && certified != context.site &&
                                     !backend_.certificate_covers(*certified, host_name(host)));
}

Response* Responder::respond_in_site(const Request& request, std::string_view host,
                                     bool is_well_formed, RequestContext& context) {
  const Site& site = *context.site;
  const Rules& rules = is_well_formed ? router_.rules(site, target_.path) : router_.own_rules(site);
  context.rules = &rules;
  AccessCheck access(backend_, router_, request, context);
  FileResolver files(backend_, router_, scratch_, access, request, context);
  const bool is_unsupported = request.method == Method::other;
  if (!is_well_formed)
    return fail({is_unsupported ? 405 : 400, "malformed path"}, rules, files, context);

  const bool is_read = request.method == Method::get || request.method == Method::head;
  const bool is_challenge = is_read && is_acme_challenge(target_);
  const Guard guard = guard_for(rules, is_challenge);
  // This comes before the guard, so that no password is asked for in the clear.
  if (needs_https(context) && (!is_challenge || guard.auth != nullptr)) {
    if (host_name(host).empty())
      return fail({400, "no host to redirect to"}, rules, files, context);
    context.reason = "redirect_to_https";
    // Every client knows 301, but only 308 keeps the method.
    return &writer_.redirect(is_unsupported ? 308 : 301,
                             https_location(host, site.https_port, target_), rules);
  }

  const AccessCheck::Verdict verdict = access.admit(guard, rules.rate);
  if (verdict == AccessCheck::Verdict::parked) return nullptr;
  if (verdict == AccessCheck::Verdict::refused)
    return fail(access.refusal(), rules, files, context);
  // OPTIONS gets here without a password.
  if (rules.answer != nullptr && access.has_passed(guard)) {
    const std::string& pattern = rules.answer->redirect;
    context.reason = pattern.empty() ? "status in the config" : "redirect in the config";
    return &writer_.answer(
        rules.answer->status,
        pattern.empty() ? "" : configured_location(pattern, *rules.answer_glob, target_), rules);
  }
  if (is_unsupported)
    return fail({405, "method is not GET, HEAD or OPTIONS"}, rules, files, context);
  if (!is_read) return &writer_.answer(204, {}, rules);
  return send(
      is_challenge ? files.resolve_challenge(target_, rules) : files.resolve(target_, rules), rules,
      files, context);
}

Response* Responder::send(const Resolution& resolution, const Rules& rules, FileResolver& files,
                          RequestContext& context) {
  switch (resolution.kind) {
    case Resolution::Kind::parked:
      return nullptr;
    case Resolution::Kind::missing:
    case Resolution::Kind::error:
      return fail(resolution.error, rules, files, context);
    case Resolution::Kind::folder:
      context.reason = "folder without its slash";
      return &writer_.redirect(301, folder_location(target_), rules);
    case Resolution::Kind::file:
      break;
  }
  Response& response = writer_.file(resolution, files.vary());
  if (response.status >= 400) {
    const char* reason = response.status == 412 ? "precondition failed" : "range outside the file";
    return fail({response.status, reason}, rules, files, context);
  }
  context.coding = resolution.file->coding;
  return &response;
}

Response* Responder::fail(const Error& error, const Rules& rules, FileResolver& files,
                          RequestContext& context) {
  const Found page = files.find_error_page(rules, error.status);
  if (page.kind == Found::Kind::not_yet) return nullptr;
  context.reason = error.reason;
  return &writer_.error(error, &rules, files.vary(), page.file.get());
}

}  // namespace baton::http
