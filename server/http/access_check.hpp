#pragma once

#include <array>
#include <string_view>

#include "server/http/backend.hpp"
#include "server/http/request.hpp"
#include "server/http/request_context.hpp"
#include "server/http/router.hpp"

namespace baton::http {

/// An error reply, before its page is chosen.
struct Error {
  int status = 0;
  std::string_view reason;     // See RequestContext.
  std::string_view challenge;  // For WWW-Authenticate.
  Duration retry_after{};      // Set by a rate limit.
};

/// Takes one request through the guards on its way, and remembers which of them it has passed.
/// The context's site must be set.
class AccessCheck {
 public:
  enum class Verdict { passed, refused, parked };

  AccessCheck(Backend& backend, Router& router, const Request& request, RequestContext& context)
      : backend_(backend), router_(router), request_(request), context_(context) {}

  /// Checks the path that was asked for. `rate` is the route that limits it, or null.
  Verdict admit(const Guard& guard, const config::Route* rate);
  /// Counts the request under the rate of a path that it is rewritten to, which may be there to
  /// slow the guessing of that path's password.
  Verdict admit_rewrite(const config::Route* rate);
  /// Checks the file that is about to be sent, under each of its names.
  Verdict admit_file(std::string_view path);
  /// The same for a path that opens in any case, which a route may spell otherwise than the disk.
  Verdict admit_file_in_any_case(std::string_view path);
  /// What to answer after the verdict `refused`.
  const Error& refusal() const { return refusal_; }

  bool has_passed(const Guard& guard) const { return guard.is_within(passed_); }
  /// Whether the file at `path` may be sent with no further check.
  bool is_open(std::string_view path) const;
  /// Like is_open(), but a guard does not hide the page that explains its own refusal.
  bool may_see_error_page(std::string_view path) const;

 private:
  Verdict check_address(const Guard& guard);
  Verdict check_rate(const config::Route* rate, const Guard& guard);
  Verdict check_password(const Guard& guard);
  Verdict check_status(const Guard& guard);
  Verdict refuse(const Error& error, const Guard& guard);
  std::uint64_t id_of(const config::Route& rate) const;
  const Guard& site_guard() const;

  Backend& backend_;
  Router& router_;
  const Request& request_;
  RequestContext& context_;
  const config::Route* own_rate_ = nullptr;  // That of the path that was asked for.
  Guard passed_;
  Error refusal_;
  std::array<Guard, 2> waived_for_page_;  // Of the refused path, and of the site as a whole.
};

}  // namespace baton::http
