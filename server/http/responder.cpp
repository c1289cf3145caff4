#include "server/http/responder.hpp"

#include <algorithm>

#include "server/http/forwarded_target.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

/// For a method that cannot be used on a file (RFC 9110 §9.1).
Error error_for_method(const Request& request) {
  return request.has_known_method() ? Error{405, "method is not GET, HEAD or OPTIONS"}
                                    : Error{501, "unknown method"};
}

}  // namespace

Response* Responder::respond(Request& request, const HostTable& hosts, std::time_t now,
                             RequestContext& context) {
  // The backend has acted on the request, so it is too late to ask the guards again.
  if (context.relay && context.relay->head() != nullptr && context.relay->failure() == nullptr) {
    context.reason = "forwarded";
    context.rules = context.relay_rules.get();
    writer_.begin(request, now);
    return &writer_.relayed(*context.relay, *context.rules);
  }
  context.reason = {};
  if (context.trace != nullptr) context.trace->clear();
  inquiry_.begin(request, hosts, context);
  inquiry_.now = now;
  gate_.begin();
  files_.begin();
  writer_.begin(request, now);
  Response* response = decide();
  if (response == nullptr) gate_.park();
  return response;
}

Response& Responder::respond_plainly(const Request& request, int status, std::time_t now,
                                     std::string body, std::string_view media_type) {
  writer_.begin(request, now);
  return body.empty() ? writer_.error({status}, nullptr)
                      : writer_.text(status, std::move(body), media_type);
}

Response* Responder::decide() {
  if (inquiry_.is_challenge) {
    Response* proof = prove_challenge();
    if (proof != nullptr || inquiry_.context->wait.waiting()) return proof;
  }
  if (inquiry_.context->site == nullptr) return fail_outside_site({421, "no site for this host"});
  if (is_misdirected()) return fail_outside_site({421, "certificate of another site"});
  const Site& site = inquiry_.site();
  const Request& request = *inquiry_.request;
  const bool is_well_formed = inquiry_.is_well_formed;
  use(is_well_formed ? inquiry_.rules(inquiry_.target.path) : inquiry_.router.own_rules(site));

  // This comes before the guards, so that no password is asked for in the clear.
  const bool must_use_https = needs_https();
  if (must_use_https && is_well_formed && !inquiry_.origin.host.empty()) {
    if (site.config.client_ca) rules_ = nullptr;
    // Every client knows 301, but only 308 keeps the method.
    return redirect(request.method == Method::other ? 308 : 301,
                    https_location(request.host, site.https_port, inquiry_.target),
                    "redirect_to_https");
  }
  // A client without a certificate gets nothing of the site, not even its headers or error pages.
  if (gate_.admit_client() != Gate::Verdict::passed) return fail_outside_site(gate_.refusal());
  if (!is_well_formed) {
    return fail({request.method == Method::other ? error_for_method(request).status : 400,
                 "malformed path"});
  }
  return must_use_https ? fail({400, "no host to redirect to"}) : follow_rewrites();
}

Response* Responder::prove_challenge() {
  std::string proof =
      services_.key_authorization(inquiry_.origin.host, inquiry_.last_segment(), *inquiry_.context);
  if (proof.empty() || has_token_file() || inquiry_.context->wait.waiting()) return nullptr;
  inquiry_.context->site = nullptr;
  inquiry_.context->reason = "ACME challenge";
  return &writer_.text(200, std::move(proof), {});
}

/// Another client, such as certbot for a mail server, may be proving the same name.
bool Responder::has_token_file() {
  if (inquiry_.context->site == nullptr || inquiry_.site().config.client_ca) return false;
  const Rules& rules = inquiry_.rules(inquiry_.target.path);
  const config::Root* root = inquiry_.root_of(rules, root_);
  return root != nullptr &&
         services_
             .find({*root, rules.in_root(inquiry_.target.path), rules.media_type},
                   inquiry_.context->wait)
             .file;
}

/// RFC 9110 §7.4. Browsers reuse a connection for every name that its certificate covers.
bool Responder::is_misdirected() {
  const RequestContext& context = *inquiry_.context;
  const Site* certified = context.sent_sni ? context.tls_site : nullptr;
  return certified != nullptr && certified != context.site &&
         !services_.certificate_covers(*certified, inquiry_.origin.host);
}

/// A site that has no certificate yet can show a token only over plain HTTP.
bool Responder::needs_https() const {
  if (!inquiry_.site().config.redirect_to_https || inquiry_.origin.is_https) return false;
  const auto is_password = [](const Guard& guard) { return guard.kind == Guard::Kind::password; };
  return !inquiry_.is_challenge ||
         (!Gate::exempts_tokens(*rules_) &&
          std::any_of(rules_->guards.begin(), rules_->guards.end(), is_password));
}

void Responder::use(const Rules& rules) {
  inquiry_.context->rules = rules_ = &rules;
  inquiry_.context->access_log = rules.access_log;
}

Response* Responder::follow_rewrites() {
  while (true) {
    const Site::Pattern* rewrite = inquiry_.next_rewrite(*rules_);
    const bool is_answered = rewrite == nullptr && rules_->answer != nullptr;
    const Gate::Verdict verdict = gate_.admit({.earlier = inquiry_.earlier_paths,
                                               .path = inquiry_.target.path,
                                               .is_answered = is_answered});
    if (verdict != Gate::Verdict::passed) return send(Resolution::of(verdict, gate_));
    if (is_answered && gate_.has_admitted()) return answer();
    if (rewrite == nullptr) break;
    if (!inquiry_.rewrite(*rewrite)) return fail({400, "malformed path"});
    use(inquiry_.rules(inquiry_.target.path));
  }
  if (inquiry_.is_challenge) {
    const Resolution token = files_.resolve_challenge(*rules_);
    if (token.kind != Resolution::Kind::missing || rules_->proxy == nullptr) return send(token);
  }
  return respond_by_rule_files();
}

Response* Responder::answer() {
  const std::string& pattern = rules_->answer->redirect;
  const std::string& host = inquiry_.origin.host;
  if (host.empty() && pattern.find("{host}") != pattern.npos) {
    return fail({400, "no host to redirect to"});
  }
  inquiry_.context->reason = pattern.empty() ? "status in the config" : "redirect in the config";
  return &writer_.answer(
      pattern.empty() ? ""
                      : configured_location(pattern, rules_->answer_from, inquiry_.target, host),
      *rules_);
}

/// Sets the inquiry's `deployed` if the result is `file`. It is `missing` if there are none.
Found::Kind Responder::load_rule_files() {
  if (inquiry_.deployed) return Found::Kind::file;
  if (!inquiry_.site().has_rule_files) return Found::Kind::missing;
  const config::Root* root = inquiry_.root_of(inquiry_.router.own_rules(inquiry_.site()), root_);
  if (root == nullptr) return Found::Kind::missing;
  FoundRules found = services_.find_rules(*root, inquiry_.context->wait);
  inquiry_.deployed = std::move(found.files);
  return found.kind;
}

Response* Responder::respond_by_rule_files() {
  const Target& target = inquiry_.target;
  const Found::Kind kind = load_rule_files();
  if (kind == Found::Kind::not_yet) return nullptr;
  if (kind == Found::Kind::missing) return respond_with_file();
  if (kind != Found::Kind::file) {
    return fail({kind == Found::Kind::unavailable ? 503 : 500, "rule file cannot be read"});
  }
  const RuleFiles& deployed = *inquiry_.deployed;
  deployed.headers.match(target.path, inquiry_.origin, inquiry_.deployed_headers);
  if (!inquiry_.deployed_headers.empty()) rules_ = &inquiry_.reply_rules(target.path, target.path);

  if (rules_->proxy != nullptr) return respond_by_backend();
  const Gate::Verdict verdict = deployed.has_guards()
                                    ? gate_.admit({inquiry_.earlier_paths, target.path})
                                    : Gate::Verdict::passed;
  const bool is_concealed = verdict == Gate::Verdict::concealed;
  const bool may_obey = inquiry_.request->method != Method::options &&
                        (verdict == Gate::Verdict::passed || is_concealed);
  const auto rule = may_obey ? deployed.redirects.match(target, inquiry_.origin) : std::nullopt;
  // Only these two redirects keep the method (RFC 9110 §15.4).
  if (!rule ||
      (!inquiry_.is_read && !rule->is_proxy && rule->status != 307 && rule->status != 308)) {
    return verdict == Gate::Verdict::passed ? respond_with_file()
                                            : send(Resolution::of(verdict, gate_));
  }
  if (inquiry_.context->trace != nullptr) {
    inquiry_.context->trace->push_back(fmt::format("{}:{}: matches", redirects_path, rule->line));
  }
  if (rule->is_forced || is_concealed) return obey(*rule);
  // A file shadows the rule, and so does a folder if it has an index.
  const Resolution own = files_.resolve(*rules_);
  const Resolution::Kind shadow = own.kind == Resolution::Kind::folder
                                      ? files_.resolve_other(target.path + '/', true).kind
                                      : own.kind;
  if (shadow == Resolution::Kind::parked) return nullptr;
  if (shadow == Resolution::Kind::missing) return obey(*rule);
  return inquiry_.is_read ? send(own) : respond_with_file();
}

Response* Responder::obey(const RedirectsFile::Match& rule) {
  if (rule.status / 100 == 3) {
    return redirect(rule.status, rule.destination, "redirect in _redirects");
  }
  if (rule.is_proxy) return fail({502, "proxy line in _redirects; set proxy in the config"});
  if (rule.destination.empty()) return fail({404, "rule in _redirects leads to no path"});
  if (rule.status != 200) {
    if (rule.is_forced) gate_.withdraw_admission();
    return fail({rule.status, "status in _redirects"},
                files_.find_deployed_page(rule.destination, rule.is_fixed));
  }
  Resolution file = files_.resolve_other(rule.destination, rule.is_fixed);
  if (file.kind == Resolution::Kind::folder) {
    file = files_.resolve_other(rule.destination + '/', rule.is_fixed);
  }
  inquiry_.context->reason = "rewrite in _redirects";
  return send(file);
}

Response* Responder::respond_with_file() {
  if (rules_->proxy != nullptr) return respond_by_backend();
  if (inquiry_.request->method == Method::options) return &writer_.options(*rules_);
  if (!inquiry_.is_read) return fail(error_for_method(*inquiry_.request));
  const Resolution own = files_.resolve(*rules_);
  const bool is_for_app = own.kind == Resolution::Kind::missing && rules_->spa;
  return is_for_app ? send(files_.resolve_app(*rules_)) : send(own);
}

Response* Responder::respond_by_backend() {
  if (inquiry_.context->relay) return await_backend();
  const Request& request = *inquiry_.request;
  const auto readings = other_readings(inquiry_.target);
  if (!readings) return fail({400, "a backend could read a dot segment in the path"});
  Gate::Verdict verdict = admit_to_backend(inquiry_.target.path);
  for (const std::string& path : *readings) {
    if (verdict == Gate::Verdict::passed) verdict = admit_to_backend(path);
  }
  if (verdict != Gate::Verdict::passed) return send(Resolution::of(verdict, gate_));
  // A guard is waived only for what baton answers itself.
  if (!gate_.has_admitted() || request.target == "*") {
    return inquiry_.is_read ? fail({404, "no such file"}) : &writer_.options(*rules_);
  }
  if (inquiry_.is_read && !rules_->tries.empty() && !request.asks_for_websocket()) {
    const Resolution file = files_.resolve(*rules_);
    if (file.kind != Resolution::Kind::missing) return send(file);
  }
  return forward();
}

/// Many frameworks route without regard to case.
Gate::Verdict Responder::admit_to_backend(std::string_view path) {
  return gate_.admit({.earlier = inquiry_.earlier_paths,
                      .path = path,
                      .ignores_case = true,
                      .is_forwarded = true});
}

Response* Responder::forward() {
  const Request& request = *inquiry_.request;
  // A backend could leave HTTP/1 after either of these.
  if (request.method_name == "CONNECT" || request.method_name == "PRI") {
    return fail({405, "CONNECT and PRI are not forwarded"});
  }
  // Some backends would take "get" for GET, and its body for the next request.
  if (std::ranges::any_of(request.method_name, [](char c) { return c >= 'a' && c <= 'z'; })) {
    return fail({501, "method is not in upper case"});
  }
  if (request.body_size > rules_->max_body) return fail({413, "body is over max_body"});
  if (!request.body_size && contains(request.field("transfer-encoding"), ',')) {
    return fail({501, "transfer coding is not just chunked"});
  }
  const std::string target = forwarded_target(inquiry_, *rules_);
  if (target.empty()) return fail({400, "malformed path"});
  inquiry_.context->relay = services_.forward(inquiry_, *rules_, target);
  inquiry_.context->relay_rules = rules_->shared_from_this();
  return await_backend();
}

/// The trace expects an answer, since a failure starts it anew. An import's trial makes no relay.
Response* Responder::await_backend() {
  RequestContext& context = *inquiry_.context;
  const Relay::Failure* failure = context.relay ? context.relay->failure() : nullptr;
  if (context.trace != nullptr) {
    context.trace->push_back(fmt::format("{} at {}: {}", forwarded_target(inquiry_, *rules_),
                                         rules_->proxy->backend,
                                         failure != nullptr ? failure->cause : "answers"));
  }
  return failure != nullptr ? fail({failure->status, failure->reason}) : nullptr;
}

Response* Responder::send(const Resolution& resolution) {
  switch (resolution.kind) {
    case Resolution::Kind::parked:
      return nullptr;
    case Resolution::Kind::diverted:
      inquiry_.move_to(gate_.answered_path());
      use(inquiry_.rules(inquiry_.target.path));
      if (rules_->answer != nullptr && rules_->answer_from.route->diverts_some()) return answer();
      [[fallthrough]];
    case Resolution::Kind::missing:
    case Resolution::Kind::error:
      return fail(resolution.error);
    case Resolution::Kind::folder:
      return redirect(301, folder_location(inquiry_.last_segment(), inquiry_.target),
                      "folder without its slash");
    case Resolution::Kind::page:
      return redirect(301, page_location(inquiry_.sent_path(), inquiry_.target),
                      "page with a slash");
    case Resolution::Kind::file:
      break;
  }
  Response& response = writer_.file(resolution, files_.vary());
  if (response.status == 412) return fail({412, "precondition failed"});
  if (response.status == 416) return fail({416, "range outside the file"});
  inquiry_.context->coding = resolution.file->coding;
  return &response;
}

Response* Responder::redirect(int status, std::string_view location, std::string_view reason) {
  inquiry_.context->reason = reason;
  return &writer_.redirect(status, location, rules_);
}

/// The page may be behind a guard in a rule file, so there is none unless those can be read.
Found Responder::find_error_page(int status) {
  const auto named = rules_->error_pages.find(status);
  if (named == rules_->error_pages.end() || named->second.empty()) return {};
  const Found::Kind kind = load_rule_files();
  const bool knows_guards = kind == Found::Kind::file || kind == Found::Kind::missing;
  if (!knows_guards) return {kind};
  const bool takes_nearest =
      inquiry_.site().has_rule_files && status == 404 && named->second == default_404_page;
  return takes_nearest ? files_.find_nearest_404_page() : files_.find_page(named->second);
}

Response* Responder::fail(const Error& error, const Found& own_page) {
  const Found page =
      own_page.kind == Found::Kind::missing ? find_error_page(error.status) : own_page;
  if (page.kind == Found::Kind::not_yet) return nullptr;
  inquiry_.context->reason = error.reason;
  return &writer_.error(error, rules_, files_.vary(), page.file.get());
}

Response* Responder::fail_outside_site(const Error& error) {
  inquiry_.context->reason = error.reason;
  return &writer_.error(error, nullptr);
}

}  // namespace baton::http
