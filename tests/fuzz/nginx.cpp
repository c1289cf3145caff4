#include "config/load.hpp"
#include "core/text.hpp"
#include "server/nginx/import.hpp"
#include "tests/fuzz/targets.hpp"

namespace baton::fuzz {
namespace {

/// Includes can come only from the input itself, as in the output of `nginx -T`.
void check_import(std::string_view input) {
  const nginx::Files none{
      [](const std::string&) { return std::vector<std::string>(); },
      [](const std::string&) -> std::string { throw std::runtime_error("no such file"); }};
  nginx::Import result;
  try {
    result = nginx::import_config("/etc/nginx/nginx.conf", input, none);
  } catch (const nginx::ImportError& error) {
    return require(nginx::is_text(error.what()), "an error is text");
  }
  config::Diagnostics diagnostics;
  const config::Config loaded =
      config::parse({.folder = "/", .text = result.config}, {}, diagnostics);
  require(diagnostics.empty() && !loaded.sites.empty(), "the output loads");
  require(nginx::is_text(result.report) && !contains(result.report, '\r'), "the report is text");
  const auto says = [&](const char* text) { return result.config.find(text) != std::string::npos; };
  require(result.is_whole != (says("\n# Not translated") || says("\n# Guards that")),
          "the output says if it is not whole");
}

constexpr const char* dump_seed = R"(# configuration file /n/nginx.conf:
user www; worker_processes 2; error_log e.log debug; events { }
http { include *.types; log_format a '$remote_addr ${status} $http_x_a'; access_log /l a;
keepalive_timeout 1m; large_client_header_buffers 4 8k; set_real_ip_from 10.1.0.0/8;
real_ip_header X-Forwarded-For; limit_req_zone $remote_addr zone=z:1m rate=5r/s;
server { listen 80; server_name a.test; return 301 https://$host$request_uri; }
server { listen [::]:443 ssl proxy_protocol; server_name a.test .b.test; ssl_certificate c;
ssl_certificate_key k; ssl_verify_client on; ssl_client_certificate ca; root /r/$host;
limit_req zone=z burst=2; limit_rate 8k; include missing; } }
# configuration file /n/a.types:
types { text/x-a a b; }
)";

constexpr const char* locations_seed = R"(server { root "/r"; error_page 404 /e.html; index a b;
location / { try_files $uri $uri/ /i.html?$args; } location = /e.html { internal; }
location ^~ /a { alias /d; location ~* \.(?!c) { expires 1d; allow ::1; deny ::/120; } }
location ~ ^/b/(?<n>.+)$ { alias /b/$n; auth_basic 'r'; auth_basic_user_file u; }
location ~ ^/(?!(c|d))(e) { try_files /$2.x @n; types { a/b c; } } location @n { rewrite ^ /x; }
location /p/ { proxy_pass http://a; } location /t { return 200 "a\n'b"; } }
)";

constexpr const char* conditions_seed = R"(map $uri $m { /a /b; ~^/c(.*) /d$1; default ""; }
map $sent_http_content_type $e { ~html 1h; } map $host $h { hostnames; *.a 1; }
server { listen unix:/s; server_name x.a y; set $v "a$scheme"; if ($m) { return 302 $m; }
rewrite ^/o(/.*)$ https://n$1 permanent; rewrite ^/l/(.*) /$1 last; if ($h = 1) { return 444; }
location /i { valid_referers none a.*; if ($invalid_referer) { return 403; } expires $e; }
location /j { if ($http_a !~* "b") { add_header A $v; } rewrite ^(.*)$ $1.x break; } }
)";

constexpr const char* guards_seed = R"(server { deny 10.0.0.0/8; add_header A b; index i j.html;
error_page 403 404 /e.html; location /d/ { rewrite ^/d/(.+)$ /f/$1 last; return 403; }
location /f/ { internal; deny ::1; if ($request_uri ~ ^/d/p) { return 403; } }
location ~ \.html$ { root /h; if ($http_a) { return 302 /l; } } location ~ /i$ { return 301 /; }
location /t { try_files $uri $uri.html $uri/ /f/x; } }
)";

}  // namespace

std::vector<Target> nginx_targets() {
  return {{"nginx", check_import, {dump_seed, locations_seed, conditions_seed, guards_seed}}};
}

}  // namespace baton::fuzz
