"""The workloads. To add one, add an entry to ROWS.

deep: Five levels of folders with three in each, and the files spread over the lowest.

no-landlock: 163,840 files, asked for in order. A seccomp filter hides Landlock from both servers.

resumed: wrk uses its ticket when it reconnects, but often not with H2O, which is left out.

h3-*: The client is tools/http3. nginx also gets quic_gso and a stream buffer of 1 MiB.

proxy*: The backend sends a canned reply from the client's core. nginx keeps 128 connections to it,
and has four buffers of 64 KiB.
"""

from dataclasses import dataclass, replace

from . import files

PEERS = ("nginx", "nginx-tuned", "h2o", "lighttpd")
CADDY = "caddy"
HTTP3_PEERS = ("nginx-tuned", CADDY)
FLOOR = "canned"
THREADED_NGINX = "nginx-threads"
BASELINE = "baseline"  # another build of baton, which enters wherever baton does
ONE_SITE = "baton-one-site"  # without a row's extra sites and routes

# As packaged, nginx closes a connection after 1,000 requests and drops what is queued on it.
UNCAPPED_PEERS = ("nginx-tuned", "h2o", "lighttpd")

SITE_NAME = "www.example.com"
CLOSE = ("Connection: close",)
BROWSER = (
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"
    " Chrome/131.0.0.0 Safari/537.36",
    "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,"
    "image/apng,*/*;q=0.8",
    "Accept-Encoding: gzip, deflate, br, zstd",
    "Accept-Language: en-US,en;q=0.9",
    "Upgrade-Insecure-Requests: 1",
    "Sec-Fetch-Dest: document",
    "Sec-Fetch-Mode: navigate",
    "Sec-Fetch-Site: same-origin",
)
# What Express sends with a JSON reply.
APP = (
    "X-Powered-By: Express",
    "Content-Type: application/json; charset=utf-8",
    'ETag: W/"400-pG6XDxXQ0cDd2u8Zx3mFJkq1V7Y"',
    f"Date: {files.DATE}",
    "Connection: keep-alive",
    "Keep-Alive: timeout=5",
)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    files: files.FileSet
    connections: int = 64
    pipeline: int = 1
    streams: int = 0  # per connection; any number selects HTTP/2, unless `http3` is set
    http3: bool = False
    headers: tuple[str, ...] = ()
    tls: bool = False
    key: str = "ec"  # of the certificate: P-256, or as in "rsa:4096"
    resumes: bool = False  # whether a client that reconnects uses its ticket
    access_log: bool = False
    compressed: bool = False
    forwarded: bool = False  # to a backend that sends a canned reply, on the load tool's core
    backend_headers: tuple[str, ...] = ()  # besides Content-Length
    backend_port: int = 0  # once that runs
    sendfile: bool = False  # for nginx-tuned, which reads small files faster than it splices them
    ramp_seconds: int = 0  # added to each run of the load tool, for it to connect
    workers: int = 1
    landlock: bool = True  # whether the servers find it in the kernel
    extra_sites: int = 0  # for baton
    routes: int = 0  # for baton
    redirects: int = 0  # for baton
    regexes: int = 0  # for baton
    target: str = ""  # what to ask for in place of the files; only its status is checked
    status: int = 200
    for_baton: str = ""  # more settings of the site, in which ROOT stands for its root
    for_nginx: str = ""
    rivals: tuple[str, ...] = PEERS
    # Not where the kernel sends on for a paused server, or where connecting takes much of a run.
    # Nor with QUIC, which would take a pause for a long round trip.
    sliced: bool = True
    charted: bool = True

    @property
    def full_handshakes(self) -> bool:
        return self.tls and self.headers == CLOSE and not self.resumes


def reply_row(name: str, title: str, target: str, status: int = 200, header: str = "",
              for_baton: str = "", for_nginx: str = "") -> Row:
    return Row(name, title, files.SITE, target=target, status=status, charted=False,
               headers=(header,) if header else (), for_baton=for_baton, for_nginx=for_nginx,
               rivals=("nginx-tuned",) if for_nginx else UNCAPPED_PEERS)


REPLY_ROWS = (
    reply_row("304", "Not modified", "/a.bin", 304, f"If-Modified-Since: {files.DATE}"),
    reply_row("range", "100 bytes of a file", "/a.bin", 206, "Range: bytes=100-199"),
    reply_row("404", "A missing file", "/missing", 404, "", "",
              "open_file_cache_errors on; log_not_found off;"),
    reply_row("redirect", "A redirect", "/old/a", 301, "",
              '[[site.route]]\npath = "/old/**"\nredirect = "/new/{rest}"\nstatus = 301',
              "rewrite ^/old/(.*)$ /new/$1 permanent;"),
    reply_row("rule-file", "A redirect from _redirects", "/old/a", 301, "", "rule_files = true",
              "rewrite ^/old/(.*)$ /new/$1 permanent;"),
    reply_row("password", "1 KiB behind a password", "/a.bin", 200, "Authorization: Basic YTpi",
              'auth = { users = "ROOT/.users" }',
              "auth_basic a; auth_basic_user_file ROOT/.users;"),
    reply_row("listing", "A listing of 100 files", "/list/", 200, "", "listing = true",
              "autoindex on;"),
    reply_row("spa", "An app's page for a missing path", "/a/b", 200, "Accept: text/html",
              "spa = true", "open_file_cache_errors on; try_files $uri /index.html;"),
)

ROWS = (
    Row("small", "1 KiB, 64 keep-alive connections", files.SMALL, rivals=(*PEERS, FLOOR)),
    Row("logged", "1 KiB, access log to a file", files.SMALL, access_log=True),
    Row("pipelined", "1 KiB, 16 pipelined", files.SMALL, pipeline=16, rivals=(*PEERS, FLOOR)),
    Row("many", "10,000 files of 4 KiB", files.MANY),
    Row("deep", "2,000 files of 4 KiB, five folders deep", files.DEEP),
    Row("deep-one", "One connection, one file five folders deep", files.ONE_DEEP, connections=1),
    Row("medium", "100 KiB", files.MEDIUM, sendfile=True),
    Row("large", "10 MiB, 8 connections", files.LARGE, connections=8, sendfile=True, sliced=False),
    Row("connect", "1 KiB, a new connection per request", files.SMALL, headers=CLOSE),

    # Scale
    Row("busy-1k", "1 KiB, 1,000 busy connections", files.SMALL, connections=1000,
        rivals=UNCAPPED_PEERS, sliced=False, charted=False),
    # lighttpd takes no more connections than a third of its descriptors.
    Row("busy-10k", "1 KiB, 10,000 busy connections", files.SMALL, connections=10_000,
        ramp_seconds=3, rivals=("nginx-tuned", "h2o"), sliced=False, charted=False),
    Row("uncached", "640 MiB in 64 KiB files, ten times the cache", files.TEN_CACHES,
        rivals=("nginx",), charted=False),
    Row("no-landlock", "640 MiB in 4 KiB files, without Landlock", files.TEN_CACHES_SMALL,
        landlock=False, rivals=("nginx",), charted=False),
    Row("sites", "1 KiB, 1,000 sites and 1,000 routes", files.SMALL, extra_sites=999, routes=1000,
        headers=(f"Host: {SITE_NAME}",), rivals=(ONE_SITE,)),
    Row("redirects", "1 KiB, beside 5,000 redirects", files.SMALL, redirects=5000,
        rivals=(ONE_SITE,), charted=False),
    Row("regexes", "1 KiB, beside 500 regular expressions", files.SMALL, regexes=500,
        rivals=(ONE_SITE,), charted=False),

    # Compression
    Row("pages", "100 HTML pages, browser headers", files.PAGES, headers=BROWSER, compressed=True),

    # TLS and HTTP/2
    Row("https", "HTTPS, 1 KiB keep-alive", files.SMALL, tls=True),
    Row("handshake", "HTTPS, a full handshake per request", files.SMALL, tls=True, headers=CLOSE),
    Row("handshake-rsa", "HTTPS, a full handshake with RSA-2048", files.SMALL, tls=True,
        headers=CLOSE, key="rsa:2048", charted=False),
    Row("resumed", "HTTPS, a resumed handshake per request", files.SMALL, tls=True, headers=CLOSE,
        resumes=True, rivals=("nginx-tuned",), charted=False),
    Row("h2-small", "HTTP/2, 1 KiB, 32 connections of 32 streams", files.SMALL,
        tls=True, connections=32, streams=32, rivals=UNCAPPED_PEERS),
    Row("h2-medium", "HTTP/2, 100 KiB, 32 connections of 8 streams", files.MEDIUM,
        tls=True, connections=32, streams=8, rivals=UNCAPPED_PEERS),

    # HTTP/3
    Row("h3-small", "HTTP/3, 1 KiB, 32 connections of 32 streams", files.SMALL,
        tls=True, http3=True, connections=32, streams=32, rivals=HTTP3_PEERS, sliced=False),
    Row("h3-medium", "HTTP/3, 100 KiB, 32 connections of 8 streams", files.MEDIUM,
        tls=True, http3=True, connections=32, streams=8, rivals=HTTP3_PEERS, sliced=False),
    Row("h3-large", "HTTP/3, 10 MiB, 8 connections", files.LARGE,
        tls=True, http3=True, connections=8, streams=1, rivals=HTTP3_PEERS, sliced=False),
    Row("h3-handshake", "HTTP/3, a full handshake per request", files.SMALL, headers=CLOSE,
        tls=True, http3=True, connections=32, streams=1, rivals=HTTP3_PEERS, sliced=False),

    # Forwarding
    Row("proxy", "Forwarded, 1 KiB", files.SMALL, forwarded=True, rivals=("nginx-tuned",)),
    Row("proxy-app", "Forwarded, 1 KiB, with a browser's and an app's headers", files.SMALL,
        headers=BROWSER, forwarded=True, backend_headers=APP, rivals=("nginx-tuned",),
        charted=False),
    Row("proxy-wide", "Forwarded, with 900 fields and 1,500 options in Connection", files.SMALL,
        headers=("Connection: " + ",".join(f"o{n}" for n in range(1500)),
                 *(f"f{n}: 1" for n in range(900))),
        connections=8, forwarded=True, rivals=("nginx-tuned",), charted=False),
    Row("proxy-medium", "Forwarded, 100 KiB", files.MEDIUM, forwarded=True, rivals=("nginx-tuned",),
        charted=False),
    Row("proxy-h2", "Forwarded from HTTP/2, 1 KiB, 8 connections of 8 streams", files.SMALL,
        forwarded=True, tls=True, connections=8, streams=8, rivals=("nginx-tuned",), charted=False),

    # Other kinds of reply
    *REPLY_ROWS,
    *(replace(row, name=f"h2-{row.name}", title=f"HTTP/2: {row.title}", tls=True, connections=32,
              streams=8) for row in REPLY_ROWS),
    *(replace(row, name=f"h3-{row.name}", title=f"HTTP/3: {row.title}", tls=True, connections=32,
              streams=8, http3=True, rivals=("nginx-tuned",), sliced=False) for row in REPLY_ROWS),
)
