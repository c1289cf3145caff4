#include "server/http/inquiry.hpp"

#include <algorithm>

#include "config/placeholders.hpp"
#include "server/http/locations.hpp"

namespace baton::http {
namespace {

constexpr std::size_t max_rewrites = 10;

}  // namespace

void Inquiry::begin(Request& asked, const HostTable& hosts, RequestContext& asked_context) {
  request = &asked;
  context = &asked_context;
  const bool is_about_server = asked.method == Method::options && asked.target == "*";
  is_well_formed = parse_target(is_about_server ? "/" : asked.target, target);
  if (!target.authority.empty()) asked.host = target.authority;  // RFC 9112 §3.2.2.
  if (asked.host != sent_host_) {
    origin.host.reserve(asked.host.size());  // Want of memory must not change one of the two alone.
    origin.host = host_name(sent_host_ = asked.host);
    for (char& c : origin.host) c = to_lower(c);
  }
  origin.is_https = context->tls_site != nullptr || context->forwarded_https;
  context->site = hosts.find(asked.host);
  is_read = asked.method == Method::get || asked.method == Method::head;
  is_challenge = is_read && is_well_formed && is_acme_challenge(target);
  sent_path_ = target.sent_path;
  earlier_paths.clear();
  used_rewrites_.clear();
  deployed = nullptr;
  deployed_headers.clear();
  router.begin(asked);
  if (is_well_formed && target.has_encoded_slash && context->site != nullptr) separate_slashes();
}

/// `encoded_slashes` counts where the path leads once it is separated, so it cannot be used to
/// leave its route.
void Inquiry::separate_slashes() {
  text_.clear();
  for (std::string_view rest = target.sent_path; !rest.empty();) {
    const bool is_slash = equals_ignoring_case(rest.substr(0, 3), "%2f");
    text_ += is_slash ? '/' : rest.front();
    rest.remove_prefix(is_slash ? 3 : 1);
  }
  Target separated;
  if (parse_target(text_ += target.query, separated) && rules(separated.path).encoded_slashes) {
    separated.query = target.query;
    target = std::move(separated);
  }
}

const config::Root* Inquiry::root_of(const Rules& rules, config::Root& buffer) const {
  if (rules.tenant_folder.empty()) return rules.root.path.empty() ? nullptr : &rules.root;
  if (!is_folder_name(origin.host)) return nullptr;
  buffer = rules.root;
  config::expand(rules.tenant_folder, buffer.path, [&](std::string_view name) {
    if (name == "host") buffer.path += origin.host;
    if (name != "host") buffer.path.append("{").append(name).append("}");
  });
  return &buffer;
}

const Site::Pattern* Inquiry::next_rewrite(const Rules& rules) const {
  if (is_challenge || used_rewrites_.size() == max_rewrites) return nullptr;
  const auto next = std::find_if(rules.rewrites.rbegin(), rules.rewrites.rend(), [&](auto& each) {
    return std::count(used_rewrites_.begin(), used_rewrites_.end(), each.route) == 0;
  });
  return next != rules.rewrites.rend() ? &*next : nullptr;
}

bool Inquiry::rewrite(const Site::Pattern& pattern) {
  used_rewrites_.push_back(pattern.route);
  std::string path;
  if (target.has_encoded_slash ||
      !expand_path(pattern.route->rewrite, pattern, target.path, origin.host, path)) {
    return false;
  }
  if (context->trace != nullptr) context->trace->push_back(path + ": rewritten to this path");
  move_to(path);
  return true;
}

void Inquiry::move_to(std::string_view path) {
  earlier_paths.append(target.path) += '\0';
  target.sent_path = text_ = encode_path(path);
  target.path = path;
}

}  // namespace baton::http
