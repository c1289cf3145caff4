#include "server/nginx/scope.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace baton::nginx {
namespace {

constexpr std::size_t many = SIZE_MAX;

/// Directives that some part of the translation reads.
struct Known {
  std::string_view blocks;  // The initials of those that may hold them: http, server, location, if.
  std::size_t max_args;
  std::string_view names;
};

constexpr auto known_directives = std::to_array<Known>({
    {"h", 0, "server"},
    {"h", 1, "client_header_timeout send_timeout"},
    {"h", 2, "keepalive_timeout large_client_header_buffers map"},
    {"h", 4, "limit_req_zone"},
    {"h", many, "error_log log_format"},
    {"hs", 1, "ssl ssl_certificate ssl_certificate_key ssl_client_certificate"},
    {"hs", 1, "ssl_reject_handshake ssl_verify_client"},
    {"hsl", 0, "types"},
    {"hsl", 1, "allow deny auth_basic auth_basic_user_file satisfy autoindex fancyindex"},
    {"hsl", 1, "default_type real_ip_header real_ip_recursive set_real_ip_from"},
    {"hsl", 1, "client_max_body_size proxy_cache proxy_hide_header proxy_intercept_errors"},
    {"hsl", 1, "proxy_limit_rate proxy_method proxy_pass_request_* proxy_read_timeout"},
    {"hsl", 1, "proxy_set_body proxy_store"},
    {"hsl", 2, "proxy_bind proxy_redirect proxy_set_header"},
    {"hsl", 3, "limit_req"},
    {"hsl", many, "charset_types index proxy_cookie_*"},
    {"hsli", 1, "charset gzip limit_rate root"},
    {"hsli", 2, "expires"},
    {"hsli", 3, "add_header"},
    {"hsli", many, "access_log error_page"},
    {"s", many, "listen server_name"},
    {"sl", 2, "location"},
    {"sl", many, "if try_files valid_referers"},
    {"sli", 0, "break"},
    {"sli", 2, "return set"},
    {"sli", 3, "rewrite"},
    {"l", 0, "internal"},
    {"l", 1, "alias"},
    {"l", many, "limit_except"},
});

constexpr std::string_view handlers =
    "*_pass content_by_* js_content perl stub_status empty_gif passenger_enabled";

constexpr std::string_view tuning =
    "*_hash_bucket_size *_hash_max_size absolute_redirect accept_mutex* aio* autoindex_exact_size "
    "autoindex_localtime brotli* chunked_transfer_encoding client_* connection_pool_size daemon "
    "debug_* directio* env events fancyindex_* fastcgi_* geo grpc_* gunzip* gzip_* http2* http3* "
    "ignore_invalid_headers keepalive_* large_client_header_buffers limit_conn_log_level "
    "limit_conn_status limit_conn_zone limit_req_log_level limit_req_status lingering_* "
    "load_module lock_file log_not_found log_subrequest master_process max_headers max_ranges "
    "memcached_* msie_* open_file_cache* open_log_file_cache output_buffers pcre_jit pid "
    "port_in_redirect postpone_output proxy_* quic_* read_ahead recursive_error_pages "
    "request_pool_size reset_timedout_connection resolver* rewrite_log scgi_* send_lowat "
    "send_timeout sendfile* server_name_in_redirect server_tokens split_clients ssl_buffer_size "
    "ssl_certificate_cache ssl_certificate_compression ssl_ciphers ssl_conf_command ssl_dhparam "
    "ssl_early_data ssl_ecdh_curve ssl_engine ssl_object_cache_inheritable "
    "ssl_prefer_server_ciphers ssl_protocols ssl_session_* ssl_stapling* ssl_trusted_certificate "
    "sub_filter_* tcp_* thread_pool timer_resolution underscores_in_headers "
    "uninitialized_variable_warn upstream uwsgi_* worker_* working_directory zstd*";

/// These change nothing when they are off.
constexpr std::string_view switches = "auth_request disable_symlinks modsecurity ssi";

/// These guard nothing, so files may be served without them.
constexpr std::string_view harmless =
    "add_after_body add_before_body add_header_inherit add_trailer charset_map "
    "create_full_put_path dav_* flv limit_req_dry_run mirror* more_clear_headers more_set_headers "
    "mp4* override_charset random_index source_charset ssl_password_file sub_filter userid*";

/// Directives that baton serves files without, and the part of the report that says so.
struct Unread {
  std::string_view names;
  Report::Part part;
  std::string_view why;
};

constexpr auto unread_directives = std::to_array<Unread>({
    {"disable_symlinks", Report::weaker, "baton follows a link if it stays inside the root"},
    {"limit_conn", Report::weaker, "baton has no limit on connections for a site or a route"},
    {"ssl_verify_depth", Report::weaker, "baton accepts a client's chain at any depth"},
    {harmless, Report::stopped, "baton has nothing like it"},
    {"autoindex_format", Report::different, "baton lists in its own JSON if Accept asks for JSON"},
    {"error_log", Report::different, "baton has one error log"},
    {"etag if_modified_since", Report::different, "baton always sends and honours validators"},
    {"gzip_static", Report::different, "baton sends a .gz file only beside its original"},
    {"limit_rate_after", Report::different, "baton paces a reply from its first byte"},
    {"merge_slashes", Report::different, "baton always merges slashes"},
});

bool is_known(const Directive& directive, const Directive& block) {
  const auto* entry = std::ranges::find_if(
      known_directives, [&](auto& each) { return is_among(directive.name, each.names); });
  // A server file has no block round it.
  if (entry == known_directives.end() ||
      !contains(entry->blocks, block.name.empty() ? 'h' : block.name.front()))
    return false;
  if (directive.args.size() > entry->max_args)
    directive.fail("too many arguments; is a ; missing?");
  if (directive.args.empty() && entry->max_args > 0) directive.fail("an argument is missing");
  if (directive.is_block != is_among(directive.name, "if limit_except location map server types")) {
    directive.fail(directive.is_block ? "it takes no block; is a ; missing?" : "it needs a block");
  }
  return true;
}

void report_handler(const Directive& handler, Report& report) {
  if (handler.name == "proxy_pass") return;
  report.stop(handler, handler.name == "stub_status"
                           ? "baton has metrics on an address of their own, under [status]"
                           : "baton runs no scripts, and forwards only over HTTP");
}

/// False if no file may be served where the directive applies.
bool report_other(const Directive& directive, Report& report) {
  if (is_tuning(directive)) return true;
  for (const Unread& entry : unread_directives) {
    if (!is_among(directive.name, entry.names)) continue;
    report.add(entry.part, directive, entry.why);
    return true;
  }
  report.stop(directive, "baton has nothing like it here, and it could be a guard or a script");
  return false;
}

}  // namespace

bool is_left_out(const Directive& directive) {
  if (directive.name == "proxy_set_header") return false;
  return is_tuning(directive) || is_among(directive.name, harmless);
}

bool is_tuning(const Directive& directive) {
  if (directive.name == "etag" && directive.has_arg("on")) return true;
  if (directive.name == "gzip_static" && directive.has_arg("always")) return false;
  if (is_among(directive.name, handlers)) return false;  // proxy_* would take proxy_pass.
  return is_among(directive.name, tuning) ||
         (is_among(directive.name, switches) && directive.has_arg("off"));
}

Scope Scope::enter(const Directive& block, Report& report) const {
  Scope scope = *this;
  scope.by_name_.erase("try_files");
  if (block.name != "if") scope.handler = nullptr;
  decltype(by_name_) own;
  for (const Directive& child : block.children) {
    if (is_known(child, block)) {
      auto& list = own[child.name == "alias"  ? "root"
                       : child.name == "deny" ? "allow"
                                              : child.name];
      if (!list) list = std::make_shared<Directives>();
      list->push_back(&child);
      if (child.name == "alias") scope.alias_location = &block;
    } else if (is_among(child.name, handlers)) {
      report_handler(child, report);
      scope.handler = &child;
    } else if (!report_other(child, report)) {
      scope.obstacle = &child;
    }
  }
  if (block.name == "location" && own.contains("types")) scope.location_types = *own["types"];
  for (auto& [name, list] : own) scope.by_name_[name] = std::move(list);
  return scope;
}

const Directives& Scope::all(std::string_view name) const {
  static const Directives none;
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() ? none : *entry->second;
}

const Directive* Scope::find(std::string_view name) const {
  return all(name).empty() ? nullptr : all(name).front();
}

bool Scope::serves_like(const Scope& other) const {
  constexpr auto names = std::to_array(
      {"root", "allow", "auth_basic", "auth_basic_user_file", "satisfy", "add_header", "expires"});
  return std::ranges::all_of(names, [&](const char* name) { return all(name) == other.all(name); });
}

bool Scope::is(std::string_view name, std::string_view value) const {
  const Directive* directive = find(name);
  return directive != nullptr && equals_ignoring_case(directive->arg(0), value);
}

}  // namespace baton::nginx
