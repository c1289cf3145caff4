#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "server/http/reply_writer.hpp"

namespace baton::http {

/// Decides every response. It makes the request canonical, takes it through the Gate at each path
/// that it visits, and has the FileResolver choose a file and the ReplyWriter write the fields. It
/// knows no protocol version, and makes no system call. A response is valid until the next call.
class Responder : Pinned {
 public:
  explicit Responder(Services& services) : services_(services) {}

  /// Null if the context was parked. Then the same call is to be made again when it is woken.
  Response* respond(Request& request, const HostTable& hosts, std::time_t now,
                    RequestContext& context);

  /// A reply from outside any site, such as for a request that the protocol could not accept.
  /// Without `body` it says just the status.
  Response& respond_plainly(const Request& request, int status, std::time_t now,
                            std::string body = {}, std::string_view media_type = {});

  /// As Router::reset.
  void reset_routes(std::size_t capacity) { inquiry_.router.reset(capacity); }

 private:
  Response* decide();
  Response* prove_challenge();
  bool has_token_file();
  bool is_misdirected();
  bool needs_https() const;
  void use(const Rules& rules);
  Response* follow_rewrites();
  Response* answer();
  Found::Kind load_rule_files();
  Response* respond_by_rule_files();
  Response* obey(const RedirectsFile::Match& rule);
  Response* respond_with_file();
  Response* respond_by_backend();
  Gate::Verdict admit_to_backend(std::string_view path);
  Response* forward();
  Response* await_backend();
  Response* send(const Resolution& resolution);
  Response* redirect(int status, std::string_view location, std::string_view reason);
  Found find_error_page(int status);
  Response* fail(const Error& error, const Found& own_page = {});
  Response* fail_outside_site(const Error& error);

  Services& services_;
  Inquiry inquiry_;
  const Rules* rules_ = nullptr;  // Of the inquiry's target.
  Gate gate_{services_, inquiry_};
  FileResolver files_{services_, inquiry_, gate_};
  config::Root root_;  // A buffer.
  ReplyWriter writer_{gate_};
};

}  // namespace baton::http
