#include "server/http/access_check.hpp"

#include <algorithm>

namespace baton::http {
namespace {

/// `path` with each part that a literal of `glob` matches but for case, spelled as that literal.
std::string spelled_as(const config::Glob& glob, std::string_view path) {
  const std::string searched = lower_case(path) + '/';
  std::string spelled(path);
  for (const config::Glob::Segment& segment : glob.segments()) {
    for (const std::string& literal : segment.literals) {
      // A literal that is a whole segment only matches a whole segment.
      const std::string_view edge = segment.literals.size() == 1 ? "/" : "";
      const std::string wanted = std::string(edge).append(lower_case(literal)).append(edge);
      for (auto at = searched.find(wanted); !literal.empty() && at != searched.npos;
           at = searched.find(wanted, at + 1)) {
        spelled.replace(at + edge.size(), literal.size(), literal);
      }
    }
  }
  return spelled;
}

Error too_many(Duration hold_off) {
  return {.status = 429, .reason = "over the rate", .retry_after = hold_off};
}

}  // namespace

using Verdict = AccessCheck::Verdict;

/// The rate comes before the password, so that it also limits guessing.
Verdict AccessCheck::admit(const Guard& guard, const config::Route* rate) {
  Verdict verdict = check_address(guard);
  if (verdict == Verdict::passed) verdict = check_rate(rate, guard);
  // A browser's CORS preflight never has credentials, and its reply says nothing about files.
  if (request_.method == Method::options && guard.auth != nullptr) return verdict;
  if (verdict == Verdict::passed) verdict = check_password(guard);
  return verdict == Verdict::passed ? check_status(guard) : verdict;
}

Verdict AccessCheck::admit_rewrite(const config::Route* rate) {
  if (rate == nullptr || rate == own_rate_) return Verdict::passed;
  const std::uint64_t id = id_of(*rate);
  auto& known = context_.rewrite_hold_offs;
  auto entry =
      std::find_if(known.begin(), known.end(), [&](auto& each) { return each.first == id; });
  if (entry == known.end()) {
    entry = known.emplace(known.end(), id, backend_.charge(id, *rate->rate, context_.client));
  }
  return entry->second <= 0s ? Verdict::passed : refuse(too_many(entry->second), {});
}

Verdict AccessCheck::admit_file(std::string_view path) {
  for (const Guard guard : router_.guards_of_file(*context_.site, path)) {
    Verdict verdict = check_address(guard);
    if (verdict == Verdict::passed) verdict = check_password(guard);
    if (verdict == Verdict::passed) verdict = check_status(guard);
    if (verdict != Verdict::passed) return verdict;
  }
  return Verdict::passed;
}

Verdict AccessCheck::admit_file_in_any_case(std::string_view path) {
  for (const auto& [route, glob] : context_.site->patterns) {
    if (!route->can_refuse()) continue;
    const std::string spelled = route->regex ? lower_case(path) : spelled_as(*glob, path);
    const Verdict verdict = spelled == path ? Verdict::passed : admit_file(spelled);
    if (verdict != Verdict::passed) return verdict;
  }
  return Verdict::passed;
}

bool AccessCheck::is_open(std::string_view path) const {
  return router_.is_open(*context_.site, path, passed_);
}

bool AccessCheck::may_see_error_page(std::string_view path) const {
  const std::span<const Guard> guards = router_.guards_of_file(*context_.site, path);
  return std::all_of(guards.begin(), guards.end(), [&](const Guard& guard) {
    return has_passed(guard.without(waived_for_page_[0]).without(waived_for_page_[1]));
  });
}

Verdict AccessCheck::check_address(const Guard& guard) {
  if (guard.deny != nullptr && guard.deny != passed_.deny) {
    const config::Clients& denied = *guard.deny->deny;
    if (denied.everyone || any_contains(denied.ranges, context_.client)) {
      return refuse({403, "address is in deny"}, guard);
    }
    passed_.deny = guard.deny;
  }
  if (guard.allow == nullptr || guard.allow == passed_.allow) return Verdict::passed;
  if (!any_contains(guard.allow->allow->ranges, context_.client)) {
    return refuse({403, "address is not in allow"}, guard);
  }
  passed_.allow = guard.allow;
  return Verdict::passed;
}

Verdict AccessCheck::check_rate(const config::Route* rate, const Guard& guard) {
  if (rate == nullptr) return Verdict::passed;
  own_rate_ = rate;
  if (!context_.hold_off) {
    context_.hold_off = backend_.charge(id_of(*rate), *rate->rate, context_.client);
  }
  if (*context_.hold_off <= 0s) return Verdict::passed;
  return refuse(too_many(*context_.hold_off), guard);
}

Verdict AccessCheck::check_password(const Guard& guard) {
  if (guard.auth == nullptr || guard.auth == passed_.auth) return Verdict::passed;
  const config::Auth& auth = *guard.auth->auth;
  const Login login = backend_.log_in(*auth.users, request_.authorization, context_.wait);
  if (login.kind == Login::Kind::not_yet) return Verdict::parked;
  if (login.kind == Login::Kind::denied) {
    const bool has_tried = was_sent(request_.authorization);
    return refuse({401, has_tried ? "wrong user or password" : "no password", auth.challenge},
                  guard);
  }
  context_.user = login.user;
  passed_.auth = guard.auth;
  return Verdict::passed;
}

/// A status can be set on a path that is open to all, so its page stays behind auth and allow.
Verdict AccessCheck::check_status(const Guard& guard) {
  if (guard.refusal == nullptr) return Verdict::passed;
  refusal_ = {guard.refusal->answer->status, "status in the config"};
  waived_for_page_ = {Guard{.refusal = guard.refusal}, Guard{.refusal = site_guard().refusal}};
  return Verdict::refused;
}

Verdict AccessCheck::refuse(const Error& error, const Guard& guard) {
  refusal_ = error;
  waived_for_page_ = {guard, site_guard()};
  return Verdict::refused;
}

std::uint64_t AccessCheck::id_of(const config::Route& rate) const {
  const Site& site = *context_.site;
  return site.rate_ids[static_cast<std::size_t>(&rate - site.config.routes.data())];
}

const Guard& AccessCheck::site_guard() const {
  return router_.own_rules(*context_.site).guard;
}

}  // namespace baton::http
