#include "server/http/responder.hpp"

#include <algorithm>

#include "server/http/locations.hpp"

namespace baton::http {
namespace {

constexpr std::size_t max_rewrites = 10;

bool is_read(const Request& request) {
  return request.method == Method::get || request.method == Method::head;
}

bool needs_https(const RequestContext& context) {
  return context.site->config.redirect_to_https && context.tls_site == nullptr &&
         !context.forwarded_https;
}

/// A certificate authority has no password and no fixed address, so it gets past `auth`,
/// `allow` and `deny`. It gets only to a token's file, and never to a redirect that they guard.
Guard guard_for(const Rules& rules, bool is_challenge) {
  const bool is_exempt = is_challenge && !rules.guards_challenges && rules.answer == nullptr;
  return is_exempt ? Guard{} : rules.guard;
}

}  // namespace

std::string_view reason_for_refusal(int status) {
  switch (status) {
    case 408:
      return "header_timeout";
    case 414:
    case 431:
      return "over header_size";
    case 501:
      return "unknown method";
    case 503:
      return "send_timeout while waiting for a thread";
    case 505:
      return "unknown HTTP version";
    default:
      return "malformed request";
  }
}

Response* Responder::respond(const Request& request, const HostTable& hosts, std::time_t now,
                             RequestContext& context) {
  router_.begin(request);
  context.reason = {};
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
  // A client without a certificate gets nothing of the site, not even its error pages. It may only
  // be sent on to HTTPS.
  if (context.site->config.client_ca && (!needs_https(context) || !is_well_formed ||
                                         host_name(host).empty() || is_acme_challenge(target_))) {
    const ClientCheck check = backend_.check_client(*context.site);
    context.reason = check.reason;
    if (check.refusal != 0) return &writer_.error({check.refusal}, nullptr);
    context.user = check.subject;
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
  const Rules* found = is_well_formed ? &find_rules(site, request) : nullptr;
  rewritten_.clear();
  if (found != nullptr && !found->rewrites.empty())
    found = follow_rewrites(*found, host_name(host), context);
  const Rules& rules = found != nullptr ? *found : router_.own_rules(site);
  context.rules = &rules;
  context.access_log = rules.access_log;
  AccessCheck access(backend_, router_, request, context);
  FileResolver files(backend_, router_, scratch_, access, request, host_name(host), context);
  const bool is_unsupported = request.method == Method::other;
  if (found == nullptr)
    return fail({is_unsupported ? 405 : 400, "malformed path"}, rules, files, context);

  const bool is_challenge = is_read(request) && is_acme_challenge(target_);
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

  if (rules.internal && rewritten_.empty())
    return fail({404, "internal path"}, rules, files, context);
  const AccessCheck::Verdict verdict = admit(access, guard, rules);
  if (verdict == AccessCheck::Verdict::parked) return nullptr;
  if (verdict == AccessCheck::Verdict::refused)
    return fail(access.refusal(), rules, files, context);
  // OPTIONS gets here without a password.
  const bool is_preflight_to_internal = rules.internal && request.method == Method::options;
  if (rules.answer != nullptr && access.has_passed(guard) && !is_preflight_to_internal) {
    return answer(rules, host_name(host), files, context);
  }
  if (is_challenge) return send(files.resolve_challenge(target_, rules), rules, files, context);
  if (!site.has_rule_files) return respond_with_file(request, rules, files, context);
  const bool is_https = context.tls_site != nullptr || context.forwarded_https;
  return respond_by_rule_files(request, {target_, host_name(host), is_https}, rules, files,
                               context);
}

/// `encoded_slashes` counts where the path leads once it is separated, so it cannot be used to
/// leave its route.
const Rules& Responder::find_rules(const Site& site, const Request& request) {
  Target separated;
  if (target_.has_encoded_slash &&
      parse_target_with_slashes(request.target, separated_, separated) &&
      router_.rules(site, separated.path).encoded_slashes) {
    separated.last_sent_segment = target_.sent_path.substr(target_.sent_path.rfind('/') + 1);
    target_ = std::move(separated);
  }
  return router_.rules(site, target_.path);
}

/// Changes the target, and returns the rules of the path that it ends at. Null if that is no path.
const Rules* Responder::follow_rewrites(const Rules& asked, std::string_view host,
                                        RequestContext& context) {
  if (needs_https(context) || is_acme_challenge(target_)) return &asked;
  // The redirect from a folder is relative to the path that the client knows.
  const std::string_view last_segment =
      !target_.last_sent_segment.empty()
          ? target_.last_sent_segment
          : target_.sent_path.substr(target_.sent_path.rfind('/') + 1);
  const std::string_view query = target_.query;
  const Rules* rules = &asked;
  guards_before_rewrites_.clear();
  std::array<const config::Route*, max_rewrites> used{};
  for (const config::Route*& route : used) {
    const auto next = std::find_if(
        rules->rewrites.rbegin(), rules->rewrites.rend(),
        [&](auto& each) { return std::count(used.begin(), used.end(), each.route) == 0; });
    if (next == rules->rewrites.rend()) break;
    route = next->route;
    Guard guard = rules->guard.without(router_.own_rules(*context.site).guard);
    // As with any two answers, the later of a status and a rewrite wins.
    if (guard.refusal != nullptr && guard.refusal < route) guard.refusal = nullptr;
    guards_before_rewrites_.push_back(guard);
    std::string path;
    if (target_.has_encoded_slash || !expand_path(route->rewrite, *next, target_.path, host, path))
      return nullptr;
    if (context.trace != nullptr) context.trace->push_back(path + ": rewritten to this path");
    rewritten_ = encode_path(path);
    if (!parse_target(rewritten_, target_)) return nullptr;
    target_.query = query;
    target_.last_sent_segment = last_segment;
    rules = &router_.rules(*context.site, target_.path);
  }
  return rules;
}

/// An internal path is reached only through rewrites, so the routes that guard those guard it too.
/// Any other path is one that the client could have asked for directly.
AccessCheck::Verdict Responder::admit(AccessCheck& access, const Guard& guard,
                                      const Rules& rules) const {
  if (!rules.internal) return access.admit(guard, rules.rate);
  for (const Guard& earlier : guards_before_rewrites_) {
    const AccessCheck::Verdict verdict = access.admit(earlier, nullptr);
    if (verdict != AccessCheck::Verdict::passed) return verdict;
  }
  return access.admit(guard, rules.rate);
}

Response* Responder::answer(const Rules& rules, std::string_view host, FileResolver& files,
                            RequestContext& context) {
  const std::string& pattern = rules.answer->redirect;
  if (host.empty() && pattern.find("{host}") != pattern.npos) {
    return fail({400, "no host to redirect to"}, rules, files, context);
  }
  context.reason = pattern.empty() ? "status in the config" : "redirect in the config";
  return &writer_.answer(
      rules.answer->status,
      pattern.empty() ? "" : configured_location(pattern, rules.answer_from, target_, host), rules);
}

Response* Responder::respond_by_rule_files(const Request& request, const RuleQuery& query,
                                           const Rules& rules, FileResolver& files,
                                           RequestContext& context) {
  const config::Root* root = files.root_of(router_.own_rules(*context.site));
  const auto [kind, deployed] =
      root != nullptr ? rule_files_.find(backend_, *root, context.wait) : RuleFileCache::Result{};
  if (kind == Found::Kind::not_yet) return nullptr;
  if (kind == Found::Kind::missing) return respond_with_file(request, rules, files, context);
  if (deployed == nullptr) {
    const int status = kind == Found::Kind::unavailable ? 503 : 500;
    return fail({status, "rule file cannot be read"}, rules, files, context);
  }
  deployed_headers_.clear();
  deployed->headers.rules.match(query, deployed_headers_);
  files.set_deployed_headers(deployed_headers_);
  const Rules& with_headers = router_.rules(*context.site, target_.path, {}, deployed_headers_);
  const auto rule = is_read(request) ? deployed->redirects.rules.match(query) : std::nullopt;
  if (!rule) return respond_with_file(request, with_headers, files, context);
  if (context.trace != nullptr) {
    context.trace->push_back(
        fmt::format("{}{}:{}: matches", root->path, redirects_path, rule->line));
  }
  if (!rule->is_forced) {
    // A file shadows the rule, and so does a folder if it has an index.
    const Resolution own = files.resolve(target_, with_headers);
    const Resolution shadow = own.kind == Resolution::Kind::folder
                                  ? files.resolve_rewrite(target_.path, target_.path + '/')
                                  : own;
    if (shadow.kind == Resolution::Kind::parked) return nullptr;
    if (shadow.kind != Resolution::Kind::missing) return send(own, with_headers, files, context);
  }
  return obey(*rule, with_headers, files, context);
}

Response* Responder::obey(const RedirectsFile::Match& rule, const Rules& rules, FileResolver& files,
                          RequestContext& context) {
  if (rule.status / 100 == 3) {
    context.reason = "redirect in _redirects";
    return &writer_.redirect(rule.status, rule.destination, rules);
  }
  Target page;
  if (!parse_target(rule.destination, page) || page.has_encoded_slash) {
    return fail({404, "rule in _redirects leads to no path"}, rules, files, context);
  }
  if (rule.status == 200) {
    Resolution file = files.resolve_rewrite(target_.path, page.path);
    if (file.kind == Resolution::Kind::folder)
      file = files.resolve_rewrite(target_.path, page.path + '/');
    context.reason = "rewrite in _redirects";
    return send(file, rules, files, context);
  }
  const Error error{rule.status, "status in _redirects"};
  const Found found = files.find_deployed_page(page.path);
  if (found.kind == Found::Kind::not_yet) return nullptr;
  if (!found.file) return fail(error, rules, files, context);
  context.reason = error.reason;
  return &writer_.error(error, &rules, files.vary(), found.file.get());
}

Response* Responder::respond_with_file(const Request& request, const Rules& rules,
                                       FileResolver& files, RequestContext& context) {
  if (request.method == Method::other) {
    return fail({405, "method is not GET, HEAD or OPTIONS"}, rules, files, context);
  }
  if (!is_read(request)) return &writer_.answer(204, {}, rules);
  Resolution resolution = files.resolve(target_, rules);
  if (resolution.kind == Resolution::Kind::missing && rules.spa) {
    resolution = files.resolve_app(rules, target_.path);
  }
  return send(resolution, rules, files, context);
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
