#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "server/http/backend.hpp"
#include "server/http/request.hpp"
#include "server/http/request_context.hpp"
#include "server/http/response.hpp"
#include "server/http/router.hpp"
#include "server/http/target.hpp"

namespace baton::http {

/// Decides every response. It knows no protocol version, and makes no system call.
/// It keeps nothing from one request for the next but buffers, so a cached reply allocates nothing.
/// A response is valid until the next call.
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

 private:
  enum class Step { go_on, answered, parked };

  // responder.cpp: the order of decisions.
  void begin(const Request& request, std::time_t now);
  Response& finish();
  Step decide(const HostTable& hosts);
  bool is_misdirected(std::string_view host);
  Step admit();
  Step pass(const Guard& guard);
  Step pass_guards_of_file(std::string_view path);

  // responder_files.cpp: which file a path stands for.
  Step serve_path();
  Step serve_name();
  Step serve_index(const Rules& rules, std::string_view folder);
  Step serve_listing();
  Step serve_app();
  Step try_file(const Rules& rules, std::string_view asked, std::string_view path);
  Step send_found(const Found& found, const Lookup& lookup, std::string_view path,
                  const Rules& rules);

  /// The path in the site that the links in `path` led to, until the next call. Empty if none did.
  std::string_view real_path(const File& file, std::string_view path, std::string_view in_root);
  Found find_encoded(const Found& original, const Lookup& lookup, std::string_view path);

  // responder_replies.cpp: replies that are not the file that was asked for.
  Step send_answer(const config::Answer& answer);
  Step send_redirect(int status, const std::string& location);
  Step send_to_https(std::string_view host);
  Step fail(int status);
  Found find_error_page(int status);
  void add_text(int status, std::string body, std::string_view media_type);
  const ConfiguredFields& add_site_fields(const Rules& rules, std::string_view media_type);

  Backend& backend_;
  Router router_;
  Response response_;
  std::time_t now_ = -1;
  FieldBlock date_field_;

  // Of the request in hand.
  const Request* request_ = nullptr;
  RequestContext* context_ = nullptr;
  Target target_;
  const Rules* rules_ = nullptr;  // For the path as it was asked for.
  Guard passed_;
  bool saw_folder_ = false;
  bool varies_by_accept_ = false;
  bool varies_by_coding_ = false;
  std::string vary_;
  std::string file_path_;
  std::string other_path_;
};

}  // namespace baton::http
