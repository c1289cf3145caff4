#include "server/http/gate.hpp"

#include <algorithm>

namespace baton::http {
namespace {

using Verdict = Gate::Verdict;

bool guards_well_known(const config::Route* route) {
  const auto names_it = [](const config::Glob& glob) {
    return glob.segments().front().literals == std::vector<std::string>{".well-known"};
  };
  return (route->has_password() || route->has_allow_list() || route->has_deny_list()) &&
         std::any_of(route->paths.begin(), route->paths.end(), names_it);
}

}  // namespace

Gate::Gate(Services& services, Inquiry& inquiry)
    : services_(services),
      inquiry_(inquiry),
      finder_(inquiry, [this](std::string_view path) { return exists(path); }) {}

void Gate::begin() {
  passed_.clear();
  waived_for_page_.clear();
  counted_rates_ = inquiry_.context->counted_rates;
  tenant_id_.reset();
  has_admitted_ = has_waived_ = is_parked_ = false;
}

Verdict Gate::admit_client() {
  if (!inquiry_.site().config.client_ca) return Verdict::passed;
  const ClientCheck client = services_.check_client(*inquiry_.context);
  if (client.refusal != 0) return refuse({client.refusal, client.reason});
  inquiry_.context->user = client.subject;
  return Verdict::passed;
}

bool Gate::has_checked_client() const {
  return inquiry_.site().config.client_ca || std::ranges::any_of(passed_, [](const Guard& guard) {
           return guard.kind != Guard::Kind::rate;
         });
}

/// A file that cannot be examined counts as one, so that its guards hold.
bool Gate::exists(std::string_view path) {
  config::Root buffer;
  const Rules& rules = inquiry_.rules(path);
  const config::Root* root = inquiry_.root_of(rules, buffer);
  if (root == nullptr || is_parked_) return false;
  const Found found = services_.find({*root, rules.in_root(path)}, inquiry_.context->wait);
  is_parked_ = found.kind == Found::Kind::not_yet;
  return found.kind != Found::Kind::missing;
}

/// Rates count for each tenant apart. All names without a folder count as one, or a client could
/// get a new allowance for guessing passwords by making up a name.
void Gate::find_tenant(const Guards& guards) {
  const auto is_rate = [](const Guard& guard) { return guard.kind == Guard::Kind::rate; };
  if (tenant_id_ || is_parked_ || std::ranges::none_of(guards, is_rate)) return;
  tenant_id_ = 0;
  const Rules& rules = inquiry_.router.own_rules(inquiry_.site());
  config::Root buffer;
  if (rules.tenant_folder.empty() || inquiry_.root_of(rules, buffer) == nullptr) return;
  const Found::Kind kind = services_.find({buffer, ""}, inquiry_.context->wait).kind;
  is_parked_ = kind == Found::Kind::not_yet;
  if (kind == Found::Kind::folder) tenant_id_ = StringHash()(inquiry_.origin.host);
}

Verdict Gate::admit(const Visit& visit) {
  const Guards& guards = finder_.find(visit);
  find_tenant(guards);
  if (is_parked_) return Verdict::parked;
  for (const Guard& guard : guards) {
    if (has_guard(passed_, guard) || is_waived(guard)) continue;
    if (const Verdict verdict = test(guard); verdict != Verdict::passed) {
      waive_for_page(guards, guard);
      return verdict;
    }
    passed_.push_back(guard);
  }
  has_admitted_ = !has_waived_;
  return Verdict::passed;
}

Verdict Gate::offer(const Visit& visit, bool is_error_page) {
  const Guards& guards = finder_.find(visit);
  find_tenant(guards);
  if (is_parked_) return Verdict::parked;
  const auto is_open = [&](const Guard& guard) {
    // A site that forwards all its paths still has pages for when its backend fails.
    const bool is_waived = guard.kind == Guard::Kind::backend || has_guard(waived_for_page_, guard);
    return has_guard(passed_, guard) || (is_error_page && is_waived) ||
           (guard.kind == Guard::Kind::rate && count(*guard.route) <= 0s);
  };
  return std::all_of(guards.begin(), guards.end(), is_open) ? Verdict::passed : Verdict::refused;
}

/// A certificate authority has no password and no fixed address. It gets only to a token's file,
/// and never to an answer in the config.
bool Gate::exempts_tokens(const Rules& rules) {
  return rules.answer == nullptr &&
         std::none_of(rules.routes().begin(), rules.routes().end(), guards_well_known);
}

/// A browser's CORS preflight never has credentials, and its reply says nothing about files.
bool Gate::is_waived(const Guard& guard) {
  const bool is_for_preflight =
      inquiry_.request->method == Method::options && !was_sent(inquiry_.request->authorization) &&
      (guard.kind == Guard::Kind::password || (has_waived_ && guard.kind == Guard::Kind::answer));
  const bool is_for_token = inquiry_.is_challenge && guard.is_about_client() &&
                            guard.kind != Guard::Kind::rate &&
                            exempts_tokens(inquiry_.rules(inquiry_.target.path));
  has_waived_ = has_waived_ || is_for_preflight || is_for_token;
  return is_for_preflight || is_for_token;
}

/// A guard does not hide the page that explains its own refusal. A status can be set on a path
/// that is open to all, though, so its page stays behind the site's addresses and password.
void Gate::waive_for_page(const Guards& guards, const Guard& refusing) {
  const Guards& of_site = inquiry_.router.own_rules(inquiry_.site()).guards;
  waived_for_page_ = guards;
  waived_for_page_.insert(waived_for_page_.end(), of_site.begin(), of_site.end());
  if (refusing.is_about_client()) return;
  std::erase_if(waived_for_page_, [&](const Guard& guard) { return guard.kind < refusing.kind; });
}

Verdict Gate::test(const Guard& guard) {
  const IpAddress& client = inquiry_.context->client;
  switch (guard.kind) {
    case Guard::Kind::deny:
      if (!guard.route->deny->includes(client)) return Verdict::passed;
      return refuse({403, "address is in deny"});
    case Guard::Kind::allow:
      if (guard.route->allow->includes(client)) return Verdict::passed;
      return refuse({403, "address is not in allow"});
    case Guard::Kind::rate:
      if (count(*guard.route) <= 0s) return Verdict::passed;
      return refuse({.status = 429, .reason = "over the rate", .retry_after = count(*guard.route)});
    case Guard::Kind::password:
      return test_password(guard);
    case Guard::Kind::answer:
      if (!guard.route->diverts()) {
        return refuse({guard.route->answer->status, "status in the config"});
      }
      return refuse({403, "another name of the file is redirected"}, Verdict::diverted);
    case Guard::Kind::internal:
      return refuse({404, "internal path"}, Verdict::concealed);
    case Guard::Kind::backend:
      return refuse({404, "file at a path that is forwarded"}, Verdict::concealed);
    case Guard::Kind::closed:
      break;
  }
  return refuse({404, "closed by a rule file"}, Verdict::concealed);
}

Verdict Gate::test_password(const Guard& guard) {
  const config::Auth* auth = guard.route != nullptr ? &*guard.route->auth : nullptr;
  const std::string_view authorization = inquiry_.request->authorization;
  const Login login =
      services_.log_in(auth != nullptr ? services_.users(*auth->users) : *guard.users,
                       authorization, inquiry_.context->wait);
  if (login.kind == Login::Kind::not_yet) return Verdict::parked;
  if (login.kind == Login::Kind::denied) {
    return refuse({401, was_sent(authorization) ? "wrong user or password" : "no password",
                   auth != nullptr ? std::string_view(auth->challenge)
                                   : R"(Basic realm="Restricted", charset="UTF-8")"});
  }
  inquiry_.context->user = login.user;
  return Verdict::passed;
}

/// Counts the request once under each rate. Returns 0, or how long the client must hold off.
Duration Gate::count(const config::Route& rate) {
  const Site& site = inquiry_.site();
  const std::uint64_t id = site.rate_ids[static_cast<std::size_t>(&rate - &site.config.routes[0])] ^
                           tenant_id_.value_or(0);
  for (const auto& [counted, hold_off] : counted_rates_) {
    if (counted == id) return hold_off;
  }
  return counted_rates_.emplace_back(id, services_.charge(id, *rate.rate, inquiry_.context->client))
      .second;
}

Verdict Gate::refuse(const Error& error, Verdict verdict) {
  refusal_ = error;
  has_admitted_ = false;
  return verdict;
}

}  // namespace baton::http
