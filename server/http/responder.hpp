#pragma once

#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/backend.hpp"
#include "server/http/file_resolver.hpp"
#include "server/http/reply_writer.hpp"
#include "server/http/request.hpp"
#include "server/http/request_context.hpp"
#include "server/http/response.hpp"
#include "server/http/router.hpp"
#include "server/http/rule_file_cache.hpp"
#include "server/http/target.hpp"

namespace baton::http {

/// The reason for a status that a protocol has chosen, before any site was asked.
std::string_view reason_for_refusal(int status);

/// Decides every response: it finds the site and the rules, and then asks an AccessCheck, a
/// FileResolver and the ReplyWriter in turn. It knows no protocol version, and makes no system
/// call. It keeps nothing from one request for the next but buffers, so a cached reply allocates
/// nothing. A response is valid until the next call.
class Responder {
 public:
  explicit Responder(Backend& backend) : backend_(backend) {}

  /// Null if the context was parked. Then the same call is to be made again when it is woken.
  Response* respond(const Request& request, const HostTable& hosts, std::time_t now,
                    RequestContext& context);

  /// A reply from outside any site, such as for a request that the protocol could not accept.
  /// Without `body` it says just the status.
  Response& respond_plainly(const Request& request, int status, std::time_t now,
                            std::string body = {}, std::string_view media_type = {});

  /// Frees what it has worked out for the sites of earlier configs.
  void forget_rules() { router_ = {}; }

 private:
  bool is_misdirected(std::string_view host, const RequestContext& context);
  Response* respond_in_site(const Request& request, std::string_view host, bool is_well_formed,
                            RequestContext& context);
  const Rules& find_rules(const Site& site, const Request& request);
  const Rules* follow_rewrites(const Rules& asked, std::string_view host, RequestContext& context);
  AccessCheck::Verdict admit(AccessCheck& access, const Guard& guard, const Rules& rules) const;
  Response* answer(const Rules& rules, std::string_view host, FileResolver& files,
                   RequestContext& context);
  Response* respond_by_rule_files(const Request& request, const RuleQuery& query,
                                  const Rules& rules, FileResolver& files, RequestContext& context);
  Response* obey(const RedirectsFile::Match& rule, const Rules& rules, FileResolver& files,
                 RequestContext& context);
  Response* respond_with_file(const Request& request, const Rules& rules, FileResolver& files,
                              RequestContext& context);
  Response* send(const Resolution& resolution, const Rules& rules, FileResolver& files,
                 RequestContext& context);
  Response* fail(const Error& error, const Rules& rules, FileResolver& files,
                 RequestContext& context);

  Backend& backend_;
  Router router_;
  RuleFileCache rule_files_;
  Target target_;
  std::string separated_;  // What the target points into, if %2F separates in it.
  std::string rewritten_;  // The same, after a `rewrite`.
  std::vector<Guard> guards_before_rewrites_;
  std::string deployed_headers_;
  FileResolver::Scratch scratch_;
  ReplyWriter writer_;
};

}  // namespace baton::http
