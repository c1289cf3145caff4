"""Each server's config file for a row."""

import os
import pwd
import resource
from dataclasses import dataclass, replace
from pathlib import Path

from . import tls
from .rows import SITE_NAME, Row

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Site:
    row: Row
    root: Path
    folder: Path  # this server's config, logs and certificate
    port: int

    @property
    def url(self) -> str:
        return f"{'https' if self.row.tls else 'http'}://{HOST}:{self.port}"

    @property
    def config(self) -> Path:
        return self.folder / "server.conf"

    @property
    def access_log(self) -> Path:
        return self.folder / "access.log"

    @property
    def certificate(self) -> Path:
        return self.folder / tls.CERTIFICATE

    @property
    def key(self) -> Path:
        return self.folder / tls.KEY

    @property
    def connection_limit(self) -> int:
        # nginx starts closing idle connections when under a sixteenth of its slots are free.
        # Over HTTP/3 it needs a slot for each stream too, control streams included.
        slots = self.row.connections * (1 + 6 + self.row.streams if self.row.http3 else 1)
        return max(4096 if self.row.http3 else 1024, slots * 11 // 10)


def lines(*parts: str | bool) -> str:
    """Joins the parts that are text, so that `condition and "line"` is an optional line."""
    return "".join(f"{part}\n" for part in parts if isinstance(part, str))


def baton_route(number: int) -> str:
    """Folders, extensions and single files in turn. The first matches the benchmark's files."""
    path = ("/**/*.bin" if number == 0 else
            (f"/section{number}/**", f"/**/*.type{number}", f"/page{number}.html")[number % 3])
    return f'[[site.route]]\npath = "{path}"\nheaders = {{ X-Route = "{number}" }}'


def baton_redirect(number: int) -> str:
    return f'[[site.route]]\npath = "/{number % 20}/post-{number}"\nredirect = "/posts/{number}"'


def baton_regex(number: int) -> str:
    """Anchored at both ends, at the end only and not at all, in turn."""
    regex = (rf"^/section{number}/(\d+)/([^/]+)$", rf"\.(type|kind){number}$",
             rf"/old-{number}/.*")[number % 3]
    return f"[[site.route]]\nregex = '{regex}'\nstatus = 410"


def baton_extra_site(site: Site, number: int) -> str:
    return (f'[[site]]\nroot = "{site.root}"\nlisten = ["{HOST}:{site.port}"]\n'
            f'hosts = ["site{number}.example.com", "*.site{number}.example.com"]')


def baton(site: Site) -> str:
    row = site.row
    return lines(
        f"workers = {row.workers}",
        f'user = "{pwd.getpwuid(os.geteuid()).pw_name}"',
        "[log]",
        f'access = "{site.access_log if row.access_log else "off"}"',
        *(baton_extra_site(site, number) for number in range(row.extra_sites)),
        "[[site]]",
        row.extra_sites > 0 and f'hosts = ["{SITE_NAME}"]',
        f'root = "{site.root}"',
        f'{"listen_tls" if row.tls else "listen"} = ["{HOST}:{site.port}"]',
        row.tls and f'certificate = "{site.certificate}"',
        row.tls and f'key = "{site.key}"',
        row.http3 and "http3 = true",
        row.forwarded and f'proxy = "http://{HOST}:{row.backend_port}"',
        row.for_baton.replace("ROOT", str(site.root)),
        *map(baton_route, range(row.routes)),
        *map(baton_redirect, range(row.redirects)),
        *map(baton_regex, range(row.regexes)),
    )


def baton_one_site(site: Site) -> str:
    row = replace(site.row, extra_sites=0, routes=0, redirects=0, regexes=0)
    return baton(replace(site, row=row))


# It sends the fields that baton does, and keeps a reply of 100 KiB in memory.
NGINX_PROXY = """    location / {
      proxy_pass http://app;
      proxy_http_version 1.1;
      proxy_buffers 4 64k;
      proxy_set_header Connection "";
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-For $remote_addr;
      proxy_set_header X-Forwarded-Proto $scheme;
      proxy_set_header X-Forwarded-Host $http_host;
    }"""


def nginx_with(site: Site, connections: int, settings: str, options: str = "") -> str:
    row = site.row
    options += " ssl" * row.tls + " http2" * bool(row.streams and not row.http3)
    return lines(
        "daemon off;",
        f"worker_processes {row.workers};",
        "error_log stderr;",
        f"pid {site.folder}/nginx.pid;",
        f"events {{ worker_connections {connections}; }}",
        "http {",
        # The built-in paths are writable only by root.
        *(f"  {module}_temp_path {site.folder}/temp;"
          for module in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")),
        "  types_hash_max_size 2048;",
        "  include /etc/nginx/mime.types;",
        "  default_type application/octet-stream;",
        *(f"  {line}" for line in settings.splitlines()),
        row.forwarded and f"  upstream app {{ server {HOST}:{row.backend_port}; keepalive 128;"
                          " keepalive_requests 1000000000; }",
        "  server {",
        row.forwarded and NGINX_PROXY,
        bool(row.for_nginx) and f"    {row.for_nginx.replace('ROOT', str(site.root))}",
        f"    listen {HOST}:{site.port}{options};",
        row.http3 and f"    listen {HOST}:{site.port} quic reuseport rcvbuf=4m sndbuf=4m;",
        f"    root {site.root};",
        row.tls and "    ssl_protocols TLSv1.2 TLSv1.3;",
        row.tls and f"    ssl_certificate {site.certificate};",
        row.tls and f"    ssl_certificate_key {site.key};",
        "  }",
        "}",
    )


def nginx_packaged(site: Site, *additions: str) -> str:
    """The settings of Debian's nginx.conf."""
    return nginx_with(site, 768, lines(
        "sendfile on;",
        "tcp_nopush on;",
        "gzip on;",
        f"access_log {site.access_log if site.row.access_log else 'off'};",
        *additions,
    ))


def nginx_threaded(site: Site) -> str:
    return nginx_packaged(site, "aio threads;")


def nginx_tuned(site: Site) -> str:
    row = site.row
    return nginx_with(site, site.connection_limit, lines(
        "open_file_cache max=12000 inactive=1h;",
        "open_file_cache_valid 1h;",
        "keepalive_requests 1000000000;",
        row.http3 and "quic_gso on;",
        # The default of 64 KiB is all that a stream may have in flight.
        row.http3 and "http3_stream_buffer_size 1m;",
        row.sendfile and "sendfile on;",
        row.sendfile and "sendfile_max_chunk 512k;",
        not row.sendfile and "output_buffers 2 128k;",
        row.compressed and "gzip_static on;",
        row.compressed and "gzip_vary on;",
        f"access_log {site.access_log} combined buffer=64k flush=1s;" if row.access_log
        else "access_log off;",
    ), " reuseport" * (row.workers > 1))


def caddy(site: Site) -> str:
    return lines(
        "{",
        "\tadmin off",
        "\tpersist_config off",
        "\tauto_https off",
        f"\tstorage file_system {site.folder}",
        "}",
        f"https://:{site.port} {{",
        f"\tbind {HOST}",
        f"\ttls {site.certificate} {site.key}",
        f"\troot * {site.root}",
        "\tfile_server",
        "}",
    )


def h2o(site: Site) -> str:
    row = site.row
    return lines(
        "num-threads: 1",
        f"max-connections: {site.connection_limit}",
        row.access_log and f"access-log: {site.access_log}",
        row.compressed and "file.send-compressed: ON",
        "listen:",
        f"  host: {HOST}",
        f"  port: {site.port}",
        row.tls and "  ssl:",
        row.tls and f"    certificate-file: {site.certificate}",
        row.tls and f"    key-file: {site.key}",
        row.tls and "    ocsp-update-interval: 0",
        row.tls and "    neverbleed: OFF",
        "hosts:",
        "  default:",
        "    paths:",
        "      /:",
        f"        file.dir: {site.root}",
    )


# lighttpd has no switch for precompressed files; a rewrite does the same.
LIGHTTPD_GZIP = r"""server.modules += ("mod_rewrite", "mod_setenv")
$REQUEST_HEADER["Accept-Encoding"] =~ "gzip" {
  url.rewrite-once = ("^(.*\.html)$" => "$1.gz")
  setenv.set-response-header = ("Content-Encoding" => "gzip", "Vary" => "Accept-Encoding")
}"""


def lighttpd(site: Site) -> str:
    row = site.row
    return lines(
        f'server.bind = "{HOST}"',
        f"server.port = {site.port}",
        f'server.document-root = "{site.root}"',
        f"server.max-fds = {resource.getrlimit(resource.RLIMIT_NOFILE)[0]}",
        f"server.max-connections = {site.connection_limit}",
        "server.max-keep-alive-requests = 65535  # the most it accepts",
        'server.stat-cache-engine = "inotify"',
        'mimetype.assign = (".html" => "text/html", ".html.gz" => "text/html",'
        ' "" => "application/octet-stream")',
        row.access_log and 'server.modules += ("mod_accesslog")',
        row.access_log and f'accesslog.filename = "{site.access_log}"',
        row.compressed and LIGHTTPD_GZIP,
        row.tls and 'server.modules += ("mod_openssl")',
        row.tls and 'ssl.engine = "enable"',
        row.tls and 'ssl.read-ahead = "enable"',
        row.tls and f'ssl.pemfile = "{site.certificate}"',
        row.tls and f'ssl.privkey = "{site.key}"',
    )


def canned(site: Site) -> str:
    return lines(str(site.port), str(site.root), *site.row.backend_headers)
