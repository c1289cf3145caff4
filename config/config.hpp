#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/diagnostics.hpp"
#include "config/glob.hpp"
#include "config/log_template.hpp"
#include "config/regex.hpp"
#include "core/address.hpp"
#include "core/boxed.hpp"
#include "core/cidr.hpp"
#include "core/clock.hpp"
#include "core/log.hpp"

// The settings as plain values. Their defaults are where they are read, and all paths are absolute.
namespace baton::config {

constexpr std::size_t max_workers = 1024;

enum class LogFormat { combined, json, custom };

struct Log {
  std::string access;  // "stdout", "stderr", "off" or a path.
  std::string error;
  LogFormat format{};
  LogTemplate line_template;  // For the custom format.
  log::Level level{};
};

struct Limits {
  std::optional<std::size_t> connections;
  std::size_t header_size = 0;
  Duration header_timeout{};
  Duration idle_timeout{};
  Duration send_timeout{};
  Duration drain_timeout{};
  Duration shutdown_delay{};
  std::optional<std::size_t> cache_size;
  std::optional<std::size_t> buffer_memory;
};

/// What a listener speaks. The numbers are saved across an upgrade.
enum class Purpose { http = 0, https = 1, status = 2 };

/// One address as the user wrote it. ":80" and "localhost:80" each stand for two.
struct Listen {
  std::vector<SocketAddress> addresses;
  Purpose purpose{};
  Position where;
};

enum class Symlinks { inside, any };

struct Root {
  std::string path;
  Symlinks symlinks{};
};

struct Header {
  std::string name;
  std::string value;        // Empty removes the header.
  bool is_guarded = false;  // Only for a client that has passed the guards.
};

/// A file of passwords, certificates or keys. Parsing does not read it.
struct SecretFile {
  enum class Origin {
    file,
    acme,         // baton keeps the file, which may not exist yet.
    self_signed,  // There is no file, and `text` has the names, one on each line.
    config,       // There is no file, and `text` is what it would hold.
  };

  std::string path;  // Without a file, a name that does not start with a slash.
  Position where;
  Origin origin = Origin::file;
  std::string text;
};

/// Password hashes by user name.
using Users = std::map<std::string, std::string, std::less<>>;
/// Marks a password that is no hash. Only a _headers file can have one.
constexpr std::string_view plain_password = "{PLAIN}";

struct Auth {
  std::string challenge;            // The value of WWW-Authenticate.
  std::optional<SecretFile> users;  // Nothing for `auth = false`.
};

/// The clients that `allow` or `deny` names.
struct Clients {
  bool includes(const IpAddress& client) const { return everyone || any_contains(ranges, client); }

  bool everyone = false;
  std::vector<Cidr> ranges;
};

/// A reply that needs no file.
struct Answer {
  int status = 0;  // 0 for `redirect = false` and `status = false`.
  std::string redirect;
  std::string body;  // Empty for baton's own line of text.
  Position where;
};

/// What a single-page app sends for a path that has no file.
struct Spa {
  bool enabled = false;
  std::string page;  // A path in the site. Empty for the app's index.
};

struct Rate {
  std::uint64_t requests = 0;  // 0 for "off".
  Duration period{};
  std::uint64_t burst = 0;  // How many may come at once; 0 for all those of a period.
};

/// Holds if a field of the request matches. One that was not sent counts as empty.
struct Condition {
  std::string name;
  Regex value;
  bool is_negated = false;
};

struct Proxy {
  std::string backend;  // "HOST:PORT" or "unix:PATH". Empty for `proxy = false`.
  std::string target;   // A path with placeholders, or empty for the request's own.
};

/// `proxy` and its companions, each of which a route may set alone.
struct Forwarding {
  std::optional<Proxy> proxy;
  std::vector<Header> headers;
  std::optional<Duration> timeout;
  std::optional<std::uint64_t> max_body;
};

/// Settings for the paths, or media types, that match. Those that it leaves out stay as they were.
struct Route {
  Position where;
  std::string label;  // What it matches, as written. A reload that keeps the route keeps this.
  std::vector<Glob> paths;  // With a regex, just "/**".
  std::optional<Regex> regex;
  std::vector<Regex> only;    // The path must also match each of these.
  std::vector<Regex> except;  // The path must match none of these.
  std::vector<Condition> conditions;
  std::vector<std::string> types;  // "text/html", or "text/" for "text/*".

  bool reset = false;       // Whether it drops the routes between the site's keys and itself.
  bool rule_files = false;  // Only in a site's own settings.
  std::string rewrite;      // A path in the site, with placeholders; or empty.
  std::optional<std::string> root;  // With {host}, the fixed folder above it.
  std::string tenant_folder;        // The rest of such a root, as in "/{host}/public".
  Position root_where;
  std::optional<Symlinks> symlinks;
  std::optional<std::vector<std::string>> index;
  std::optional<bool> hidden;
  std::optional<bool> internal;
  std::optional<Spa> spa;
  std::optional<bool> clean_urls;
  std::optional<bool> listing;
  std::optional<bool> compress;
  std::optional<bool> encoded_slashes;
  Boxed<std::string> default_type;
  Boxed<std::string> access_log;  // As Log::access.
  Boxed<std::vector<std::string>> tries;
  Boxed<std::vector<std::string>> variants;  // Extensions, without the dot.
  std::vector<std::pair<int, std::string>> error_pages;
  std::vector<Header> headers;
  Boxed<Auth> auth;
  Boxed<Clients> allow;
  Boxed<Clients> deny;
  Boxed<Answer> answer;
  Boxed<Rate> rate;
  Boxed<Forwarding> forwarding;
  std::optional<std::uint64_t> bandwidth;  // Bytes a second; 0 for "off".

  bool has_filters() const { return !only.empty() || !except.empty(); }
  bool forwards() const {
    return forwarding && forwarding->proxy && !forwarding->proxy->backend.empty();
  }
  bool has_password() const { return auth && auth->users; }
  bool has_allow_list() const { return allow && !allow->everyone; }
  bool has_deny_list() const { return deny && (deny->everyone || !deny->ranges.empty()); }
  /// Whether it gives a redirect or a success of its own in place of the file at its path.
  bool diverts() const { return answer && answer->status != 0 && answer->status < 400; }
  /// If only some clients get that answer, it is a guard, as a redirect to a login is. The Accept
  /// fields only choose a language or a format.
  bool diverts_some() const;
  bool can_refuse() const {
    return auth || allow || deny || rate || internal || diverts_some() ||
           (answer && answer->status >= 400);
  }
};

struct Host {
  std::string name;  // In lower case and ASCII. A wildcard starts with "*.".
  Position where;
};

struct Tls {
  SecretFile certificate;
  SecretFile key;

  /// What the pair is known by, in all sites that use it.
  std::string name() const { return certificate.path + '\0' + key.path; }
};

struct Site {
  Position where;
  std::vector<Listen> listen;
  std::vector<Host> hosts;
  Boxed<Tls> tls;
  std::vector<Tls> acme_pairs;  // With ACME, one for each host, and `tls` names no file.
  Boxed<SecretFile> client_ca;
  bool redirect_to_https = false;
  bool has_http3 = false;
  /// The first has the site's own settings, and matches every path.
  std::vector<Route> routes;

  /// For metrics and messages.
  std::string name() const { return hosts.empty() ? "default" : hosts.front().name; }
  bool has_http3_at(const SocketAddress& address) const;
  bool uses_acme() const { return tls && tls->certificate.origin == SecretFile::Origin::acme; }
  /// Whether every name that has a folder gets a certificate.
  bool has_tenant_certificates() const { return uses_acme() && hosts.empty(); }
  /// The site's own root as it was written, if that has {host} in it.
  std::string tenant_root() const { return routes[0].root.value_or("") + routes[0].tenant_folder; }
  /// The certificates that it has among the credentials.
  std::span<const Tls> pairs() const {
    return tls && !uses_acme() ? std::span(&*tls, 1) : std::span(acme_pairs);
  }
};

/// How certificates are ordered. Empty means none.
struct Acme {
  Position where;
  std::string email;
  std::string directory;
  std::string ca_file;
  std::string storage;
  std::string folder;  // The part of `storage` that belongs to this directory.
  std::string user;
  std::string eab_id;
  std::string eab_key_file;
  std::string dns;
  std::string dns_env_file;
  std::vector<std::string> dns_resolvers;
};

/// What each address in a config stands for, by its text. A name is looked up once, in the master.
using Resolved = std::map<std::string, std::vector<SocketAddress>, std::less<>>;

struct Config {
  std::optional<std::size_t> workers;
  std::string user;
  Position user_where;
  std::string pid_file;
  std::vector<Cidr> trusted_proxies;
  std::vector<SocketAddress> proxy_protocol;
  std::vector<std::pair<std::string, std::string>> media_types;  // By extension.
  Log log;
  Limits limits;
  std::vector<Listen> status_listen;
  std::vector<Site> sites;
  std::optional<Acme> acme;

  /// All of the above as TOML that loads to the same settings from any folder.
  std::string effective;
  Resolved resolved;
};

/// What a `client_ca` is known by, among credentials.
constexpr std::string_view client_ca_prefix = "client_ca ";

/// The password files, certificate pairs and client CAs by name, each with its files where they
/// first appear.
std::map<std::string, std::vector<const SecretFile*>> credentials_of(const Config& config);

/// The target of each log, by its name. The logs of [log] are named "access" and "error". Any other
/// that a site or a route writes to is named by its target.
std::map<std::string, std::string> logs_of(const Config& config);
/// Each once, in order.
std::vector<std::string> backends_of(const Config& config);

}  // namespace baton::config
