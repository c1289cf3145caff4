#pragma once

#include <string_view>

#include "server/http/guard_finder.hpp"
#include "server/http/services.hpp"

namespace baton::http {

/// An error reply, before its page is chosen.
struct Error {
  int status = 0;
  std::string_view reason;     // See RequestContext.
  std::string_view challenge;  // For WWW-Authenticate.
  Duration retry_after{};      // Set by a rate limit.
};

/// Takes a request through the guards of each visit, and remembers which of them it has passed.
/// Every waiver of a guard is made here.
class Gate : Pinned {
 public:
  enum class Verdict {
    passed,
    refused,
    concealed,  // Refused as if there were no such file.
    diverted,   // The request is to get the config's answer for answered_path().
    parked,
  };

  Gate(Services& services, Inquiry& inquiry);

  void begin();
  /// Leaves in the context what the next try of a parked request must not do again.
  void park() const { inquiry_.context->counted_rates = counted_rates_; }

  /// Checks the client's certificate, for a site that wants one.
  Verdict admit_client();
  Verdict admit(const Visit& visit);
  /// For what the request did not ask for, such as a variant. It passes only guards that it has
  /// passed already, so that a shared cache never gets a guarded file under an open name.
  Verdict offer(const Visit& visit, bool is_error_page = false);

  /// What to answer after any verdict but `passed` and `parked`.
  const Error& refusal() const { return refusal_; }
  const std::string& answered_path() const { return finder_.answered_path(); }
  /// Whether the request has passed all guards so far, with none waived.
  bool has_admitted() const { return has_admitted_; }
  /// Whether another client might have been refused, other than for its rate.
  bool has_checked_client() const;
  /// For a refusal that comes from elsewhere.
  void withdraw_admission() { has_admitted_ = false; }
  /// Whether an ACME token at a path with these rules is exempt from addresses and passwords.
  static bool exempts_tokens(const Rules& rules);

 private:
  bool exists(std::string_view path);
  void find_tenant(const Guards& guards);
  bool is_waived(const Guard& guard);
  Verdict test(const Guard& guard);
  Verdict test_password(const Guard& guard);
  Duration count(const config::Route& rate);
  Verdict refuse(const Error& error, Verdict verdict = Verdict::refused);
  void waive_for_page(const Guards& guards, const Guard& refusing);

  Services& services_;
  Inquiry& inquiry_;
  GuardFinder finder_;
  Guards passed_;
  Guards waived_for_page_;
  RequestContext::CountedRates counted_rates_;
  std::optional<std::uint64_t> tenant_id_;  // Once a rate has needed it. 0 for no tenant.
  Error refusal_;
  bool has_admitted_ = false;
  bool has_waived_ = false;
  bool is_parked_ = false;
};

}  // namespace baton::http
