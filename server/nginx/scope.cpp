#include "server/nginx/scope.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace baton::nginx {
namespace {

constexpr std::size_t many = SIZE_MAX;

/// A directive that some part of the translation reads.
struct Known {
  std::string_view name;
  std::string_view blocks;  // The initials of those that may hold it: http, server, location, if.
  std::size_t max_args;
};

constexpr auto known = std::to_array<Known>({
    {"access_log", "hsli", many},
    {"add_header", "hsli", 3},
    {"alias", "l", 1},
    {"allow", "hsl", 1},
    {"auth_basic", "hsl", 1},
    {"auth_basic_user_file", "hsl", 1},
    {"autoindex", "hsl", 1},
    {"break", "sli", 0},
    {"charset", "hsli", 1},
    {"charset_types", "hsl", many},
    {"client_header_timeout", "h", 1},
    {"default_type", "hsl", 1},
    {"deny", "hsl", 1},
    {"error_log", "h", many},
    {"error_page", "hsli", many},
    {"expires", "hsli", 2},
    {"gzip", "hsli", 1},
    {"if", "sl", many},
    {"index", "hsl", many},
    {"internal", "l", 0},
    {"keepalive_timeout", "h", 2},
    {"large_client_header_buffers", "h", 2},
    {"limit_except", "l", many},
    {"limit_rate", "hsli", 1},
    {"limit_req", "hsl", 3},
    {"limit_req_zone", "h", 4},
    {"listen", "s", many},
    {"location", "sl", 2},
    {"log_format", "h", many},
    {"map", "h", 2},
    {"real_ip_header", "hsl", 1},
    {"real_ip_recursive", "hsl", 1},
    {"return", "sli", 2},
    {"rewrite", "sli", 3},
    {"root", "hsli", 1},
    {"satisfy", "hsl", 1},
    {"send_timeout", "h", 1},
    {"server", "h", 0},
    {"server_name", "s", many},
    {"set", "sli", 2},
    {"set_real_ip_from", "hsl", 1},
    {"ssl", "hs", 1},
    {"ssl_certificate", "hs", 1},
    {"ssl_certificate_key", "hs", 1},
    {"ssl_client_certificate", "hs", 1},
    {"ssl_reject_handshake", "hs", 1},
    {"ssl_verify_client", "hs", 1},
    {"try_files", "sl", many},
    {"types", "hsl", 0},
    {"valid_referers", "sl", many},
});

// In these lists, a * at either end of a name stands for any text.
constexpr std::string_view handlers =
    "*_pass content_by_* js_content perl stub_status empty_gif passenger_enabled";

constexpr std::string_view tuning =
    "absolute_redirect accept_mutex* aio* autoindex_exact_size autoindex_localtime brotli* "
    "chunked_transfer_encoding client_* connection_pool_size daemon debug_* directio* env events "
    "fastcgi_* geo grpc_* gunzip* gzip_* http2* *_hash_bucket_size *_hash_max_size "
    "ignore_invalid_headers keepalive_* large_client_header_buffers limit_conn_log_level "
    "limit_conn_status limit_conn_zone limit_req_log_level limit_req_status lingering_* "
    "load_module "
    "lock_file log_not_found log_subrequest master_process max_headers max_ranges memcached_* "
    "msie_* "
    "open_file_cache* open_log_file_cache output_buffers pcre_jit pid port_in_redirect "
    "postpone_output proxy_* read_ahead request_pool_size "
    "reset_timedout_connection resolver* rewrite_log scgi_* send_lowat send_timeout sendfile* "
    "server_name_in_redirect server_tokens split_clients ssl_buffer_size ssl_ciphers "
    "ssl_certificate_cache ssl_certificate_compression ssl_object_cache_inheritable "
    "ssl_conf_command ssl_dhparam ssl_early_data ssl_ecdh_curve ssl_engine "
    "ssl_prefer_server_ciphers "
    "ssl_protocols ssl_session_* ssl_stapling* ssl_trusted_certificate sub_filter_* tcp_* "
    "thread_pool timer_resolution underscores_in_headers uninitialized_variable_warn upstream "
    "uwsgi_* worker_* working_directory zstd*";

/// These change nothing when they are off.
constexpr std::string_view switches = "auth_request disable_symlinks modsecurity ssi http3";

/// These guard nothing, so files may be served without them.
constexpr std::string_view harmless =
    "add_after_body add_before_body add_header_inherit add_trailer charset_map dav_* "
    "create_full_put_path fancyindex* flv limit_req_dry_run mirror* more_clear_headers "
    "more_set_headers mp4* override_charset random_index source_charset ssl_password_file "
    "sub_filter "
    "userid*";

struct Difference {
  std::string_view names;
  std::string_view how;
};

constexpr auto differences = std::to_array<Difference>({
    {"autoindex_format",
     "A listing is JSON, in baton's own form, if the request's Accept asks for that."},
    {"error_log", "baton has one error log for all sites."},
    {"etag if_modified_since", "baton always sends validators, and always honours them."},
    {"gzip_static",
     "baton sends a .gz file only if its original exists and the client accepts gzip."},
    {"http3* quic_*", "baton has no HTTP/3. Clients will use HTTP/2."},
    {"limit_rate_after", "baton paces a reply from its first byte."},
    {"merge_slashes", "baton always merges slashes."},
    {"recursive_error_pages", "If an error page is missing, baton sends its own."},
});

/// These guard something, and baton serves files without them.
constexpr auto weaker_guards = std::to_array<Difference>({
    {"disable_symlinks", "baton follows a link if it stays inside the root"},
    {"limit_conn", "baton has no limit on connections for a site or a route"},
    {"ssl_verify_depth", "baton accepts a client's chain at any depth"},
});

bool is_among(std::string_view name, std::string_view list) {
  while (!list.empty()) {
    const std::string_view entry = take_until(list, ' ');
    if (entry.starts_with('*') ? name.ends_with(entry.substr(1))
        : entry.ends_with('*') ? name.starts_with(entry.substr(0, entry.size() - 1))
                               : name == entry) {
      return true;
    }
  }
  return false;
}

bool is_known(const Directive& directive, const Directive& block) {
  const auto* entry = std::find_if(known.begin(), known.end(),
                                   [&](auto& each) { return each.name == directive.name; });
  // A server file has no block round it.
  if (entry == known.end() ||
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

/// False if no file may be served where the directive applies.
bool report_other(const Directive& directive, Report& report) {
  const auto names_it = [&](const Difference& each) {
    return is_among(directive.name, each.names);
  };
  const auto* difference = std::find_if(differences.begin(), differences.end(), names_it);
  const auto* guard = std::find_if(weaker_guards.begin(), weaker_guards.end(), names_it);
  if (is_tuning(directive)) {
    report.drop(directive);
  } else if (difference != differences.end()) {
    report.differs(directive, difference->how);
  } else if (guard != weaker_guards.end()) {
    report.weakens(directive, guard->how);
  } else if (is_among(directive.name, harmless)) {
    report.stop(directive, "baton has nothing like it");
  } else {
    report.stop(directive, "baton has nothing like it here, and it could be a guard or a script");
    return false;
  }
  return true;
}

}  // namespace

bool is_tuning(const Directive& directive) {
  if (directive.name == "gzip_static" && directive.has_arg("always")) return false;
  if (is_among(directive.name, handlers)) return false;  // proxy_* would take proxy_pass.
  return is_among(directive.name, tuning) ||
         (is_among(directive.name, switches) && directive.has_arg("off"));
}

Scope Scope::enter(const Directive& block, Report& report) const {
  Scope scope = *this;
  scope.by_name_.erase("try_files");
  if (block.name != "if") {
    scope.by_name_.erase("limit_except");
    scope.handler = nullptr;
  }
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
      report.stop(child, child.name == "stub_status"
                             ? "baton has metrics on an address of their own, under [status]"
                             : "baton is no proxy and runs no scripts");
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
  return std::all_of(names.begin(), names.end(),
                     [&](const char* name) { return all(name) == other.all(name); });
}

bool Scope::is(std::string_view name, std::string_view value) const {
  const Directive* directive = find(name);
  return directive != nullptr && equals_ignoring_case(directive->arg(0), value);
}

}  // namespace baton::nginx
