#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/exchange.hpp"
#include "server/http/router.hpp"
#include "server/http/rule_files.hpp"
#include "server/http/target.hpp"

namespace baton::http {

/// The request in hand, in the one canonical form that every decision about it is made from.
/// It is reused for each request, so that a cached reply allocates nothing.
class Inquiry {
 public:
  /// Parses the target and sets the context's site, which is null if no site has the host. An
  /// absolute target replaces the request's Host, so conditions and logs see the host that counts.
  void begin(Request& asked, const HostTable& hosts, RequestContext& asked_context);

  const Site& site() const { return *context->site; }
  /// As the client sent it. Relative redirects start from it.
  std::string_view sent_path() const { return sent_path_; }
  std::string_view last_segment() const { return sent_path_.substr(sent_path_.rfind('/') + 1); }
  const Rules& rules(std::string_view path) { return router.rules(site(), path); }
  /// For the reply that sends `file` in answer to `path`.
  const Rules& reply_rules(std::string_view path, std::string_view file) {
    return router.reply_rules(site(), path, file, deployed_headers);
  }
  bool has_deployed_guards() const { return deployed && deployed->has_guards(); }
  /// Null if there is none, or if the host cannot name a folder. It may point to `buffer`.
  const config::Root* root_of(const Rules& rules, config::Root& buffer) const;

  /// The last `rewrite` in `rules` that this request has not used yet, or null.
  const Site::Pattern* next_rewrite(const Rules& rules) const;
  /// False if that leads to no path.
  bool rewrite(const Site::Pattern& pattern);
  /// Goes on at another decoded path, with the same query.
  void move_to(std::string_view path);

  const Request* request = nullptr;
  RequestContext* context = nullptr;
  std::time_t now = 0;
  Router router;
  Origin origin;
  Target target;  // After any rewrites.
  /// The paths that were rewritten, each followed by a NUL, which no path can hold.
  std::string earlier_paths;
  bool is_well_formed = false;
  bool is_read = false;                       // GET or HEAD.
  bool is_challenge = false;                  // A read of an ACME token.
  std::shared_ptr<const RuleFiles> deployed;  // Null until the site's rule files are loaded.
  std::string deployed_headers;               // What _headers gives for the target.

 private:
  void separate_slashes();

  std::string_view sent_path_;
  std::string sent_host_;  // What `origin` was made from. The next request mostly has the same.
  std::string text_;       // What the target points into, once it differs from the request's.
  std::vector<const config::Route*> used_rewrites_;
};

}  // namespace baton::http
