"""An imported config answers as real nginx does. BATON_NGINX_SEEDS="1 50" tries more seeds."""

import os
import random
import re

import pytest

from harness import nginx_locations
from harness.certificates import issue
from harness.nginx import MARK, Pair, plant
from harness.passwords import entry, login
from harness.system import write

SEEDS = range(*map(int, os.environ.get("BATON_NGINX_SEEDS", "0 1").split()))
TREE = """/index.html /404.html /about.html /app.js /app.css /logo.png /robots.txt /docs/index.html
    /docs/guide.html /docs/data.json /docs/v1/index.htm /files/a.zip /files/run.sh /img/a.png
    /img/a.png.webp /img/b.png /private/index.html /private/key.txt /private/open/x.txt""".split()
TREE.append("/docs/v1/a b.txt")
PATHS = [*TREE, "/", "/about", "/docs", "/docs/", "/docs/v1/", "/docs/guide", "/files/", "/private",
         "/private/", "/missing", "/docs/missing", "/app.7.js"]
GUARDED = (401, 402, 403, 410, 451)
BOB = login("bob", "pw")

# Each is the inside of a server, and then the sets of headers to send.
SERVERS = {
    "root and alias": ["""
        index index.htm index.html;
        location / { try_files $uri $uri/ =404; }
        location /docs/ { root @DIR/two; location ~ \\.json$ { add_header X-Json 1; } }
        location /dl/ { alias @DIR/two/files/; autoindex on; }
        location /manual { alias @DIR/two/docs; }
        location = /robots.txt { alias @DIR/two/robots.txt; }
        location /docs/data.json { alias @DIR/one/docs/data.json; }
        location ~ ^/pics/(.+\\.png)$ { alias @DIR/two/img/$1; }
        location /files/ { root @DIR/hosts/$host; }
        # /dl/a.zip /manual/guide.html /manual/v1 /pics/a.png /pics/a.png.webp"""],
    "headers": ["""
        add_header X-A 1; add_header X-B "two words" always;
        location /docs/ { expires 30d; location ~ \\.json$ { add_header X-A 2; add_header X-A 3; } }
        location ~* \\.(JS|css)$ { expires max; add_header Cache-Control "public, immutable"; }
        location = /index.html { expires -1; add_header X-Odd '{a} "b" \\\\ c'; }
        location /img/ { expires "1h 30m"; if ($http_origin = https://b.test) {
            add_header Access-Control-Allow-Origin $http_origin; } }""",
                {"Origin": "https://b.test"}],
    "returns": ["""
        rewrite ^/old/(?<rest_of>.*)$ /docs/$rest_of permanent;
        rewrite ^/away(/.*)$ https://b.test$1;
        location = /health { add_header X-A 1; return 200 "ok\\n"; }
        location = /ping { return 204; }
        location /gone { return 410; }
        location ~ ^/blog/(\\d+)/(.+)$ { return 307 $scheme://$host/posts/$2-$1$is_args$args; }
        location /moved/ { return https://b.test$request_uri; }
        location /docs/ { rewrite ^/docs/(.*)\\.json$ /api/$1 redirect; }
        # /old/a%20b?q=1 /blog/20/x?q=1 /moved/a?q=1 /away/b"""],
    "rewrites": ["""
        rewrite ^/latest/(.*)$ /docs/$1 last;
        location /docs/ { root @DIR/two; add_header X-Docs 1; }
        location /private/ { internal; add_header X-Private 1; }
        location /get/ { rewrite ^/get/(.*)$ /private/$1 last; return 403; }
        location /v2/ { rewrite ^/v2/(.*\\.js)$ /$1 break; }
        location ~ ^/(.+)\\.\\d+\\.(js|css)$ { try_files $uri /$1.$2 =404; }
        # /latest/guide.html /latest/ /get/key.txt /v2/app.js /v2/app.css"""],
    "an app": ["""
        location / { try_files $uri $uri/ /index.html?$args; }
        location = /index.html { add_header Cache-Control no-store; }
        location /docs/ { try_files $uri $uri.html $uri/ /docs/index.html; }
        location /img/ { try_files $uri /logo.png; }
        location /files/ { try_files $uri @page; }
        location @page { rewrite ^(.*)$ /about.html last; }
        location /none/ { if (!-f $request_filename) { rewrite ^ /logo.png break; } }
        location /private/open/ { if (!-e $request_filename) { rewrite ^ /404.html last; } }"""],
    "clean URLs behind a balancer": ["""
        if ($http_x_forwarded_proto = http) { return 301 https://$host$request_uri; }
        if ($request_uri ~ ^/(docs/.*)\\.html(\\?.*)?$) { return 301 /$1$2; }
        location / { try_files $uri $uri/ /index.html; }
        location /docs/ { add_header X-Docs 1; try_files $uri $uri.html $uri/ =404; }
        # /docs/guide.html?q=1""", {"X-Forwarded-Proto": "http"}],
    "error pages": ["""
        error_page 404 403 /404.html;
        location = /404.html { internal; root @DIR/two; }
        location /docs/ { error_page 404 /about.html; }
        location /private/ { deny all; }"""],
    "guards": ["""
        auth_basic "Staff only"; auth_basic_user_file users;
        location /private/ { allow 10.0.0.0/8; deny all; }
        location /private/open/ { auth_basic off; }
        location /docs/ { allow 127.0.0.1; deny 127.0.0.0/8; }
        location /docs/v1/ { deny 127.0.0.0/31; allow 127.0.0.1; }
        location /img/ { satisfy any; allow all; }
        location /files/ { satisfy any; deny all; limit_except GET { deny all; } }
        location /moved { return 301 /docs/; }
        location ~ \\.sh$ { deny all; }""", BOB, login("bob", "no")],
    "conditions": ["""
        if ($request_method !~ ^(GET|HEAD)$) { return 405; }
        if ($http_user_agent ~* (badbot|crawler)) { return 403; }
        if ($http_x_forwarded_proto = "http") { return 301 https://$host$request_uri; }
        set $both "";
        if ($http_x_key) { set $both k; }
        if ($uri ~ ^/docs) { set $both "${both}d"; }
        if ($both = kd) { return 451; }
        location /img/ { valid_referers none blocked server_names *.b.test;
            if ($invalid_referer) { return 403; } }""",
                   {"User-Agent": "BadBot/1"}, {"X-Forwarded-Proto": "http"}, {"X-Key": "1"},
                   {"X-Key": "0"}, {"Referer": "https://x.b.test/"}, {"Referer": "http://a.test:1"},
                   {"Referer": "https://a.test.c.test/"}, {"Referer": "somewhere.else"}],
    "maps": ["""
        if ($bad) { return 403; }
        location /files/ { if ($lacks_key) { return 403; } }
        if ($moved) { return 301 $moved; }
        expires $lifetime; add_header X-Kind $kind; add_header X-Plain $plain;
        location /img/ { try_files $uri$webp $uri =404; }
        # /old /OLD /shop/a /shop/keep""",
             {"User-Agent": "a bot"}, {"User-Agent": "good bot"}, {"Accept": "image/webp"},
             {"X-Key": "k"}],
}
MAPS = """
types { text/html html htm; text/css css; application/javascript js; image/png png;
        image/webp webp; text/plain txt; application/json json; application/zip zip;
        application/x-sh sh; }
map $http_user_agent $bad { default 0; ~good 0; ~*bot 1; ~spider 1; }
map $uri $moved { /old /about.html; /shop/keep ""; ~^/shop/(?<item>.+)$ /store/$item; }
map $sent_http_content_type $lifetime { default off; text/html epoch; ~image/ 7d; }
map $uri $kind { default other; ~^/docs/ docs; }
map $http_x_key $lacks_key { default 1; ~^k?$ 0; }
map $scheme $plain { http yes; }
map $http_accept $webp { default ""; ~webp .webp; }
"""


@pytest.fixture(autouse=True)
def users(folder):
    write(folder / "users", entry("bob", "pw"))


def paths_for(config):
    """The tree's paths, and those that the config names, each with and without an ending."""
    named = re.findall(r"(?:location [=^~ ]*|# | (?=/\S+(?: /|$)))(/[\w./%?=-]*)", config)
    ends = [path.rstrip("/") + end for path in named for end in ("", "/", "/x") if "?" not in path]
    return sorted({path.replace(" ", "%20") or "/" for path in PATHS + named + ends})


@pytest.mark.parametrize("name", SERVERS)
def test_a_server_answers_as_in_nginx(baton, folder, name):
    body, *header_sets = SERVERS[name]
    for root in ("one", "two", "hosts/a.test"):
        plant(folder / root, TREE)
    config = f"{MAPS} server {{ listen @PORT; server_name a.test; root @DIR/one; {body}\n}}"
    with Pair(baton, config) as pair:
        assert pair.result.returncode == 0, pair.result.stderr
        print(pair.result.output)
        differences = [(headers, pair.difference(path, headers))
                       for path in paths_for(body) for headers in ({}, *header_sets)]
        assert not "\n".join(str(each) for each in differences if each[1])


def test_the_same_server_takes_each_name_and_scheme(baton, folder):
    plant(folder / "one", TREE)
    issue("a.test").save(folder / "tls")
    config = """
        ssl_certificate tls/fullchain.pem; ssl_certificate_key tls/privkey.pem; root @DIR/one;
        server { listen @PORT; listen @TLS ssl; server_name .a.test b.test; return 200 first; }
        server { listen @PORT default_server; server_name x.a.test; return 200 default; }
        server { listen @PORT; listen @TLS; server_name *.y.a.test B.test c.test;
                 return 200 "third $scheme $server_name"; }
        server { listen @PORT; listen @TLS; server_name d.test www.d.test;
                 if ($host = www.d.test) { return 301 $scheme://d.test$request_uri; }
                 if ($scheme != https) { return 302 https://$host$request_uri; } }
        server { listen @PORT; server_name *.e.test; if ($host != w.e.test) { return 404; } }
        server { listen @PORT; server_name *.f.test;
                 if ($host ~ ^a.f.test$|^b.f.test$) { return 403; } }"""
    hosts = "a x.a z.a z.y.a y.a b c d www.d w.e v.e other".split()
    with Pair(baton, config) as pair:
        assert pair.result.returncode == 0, pair.result.stderr
        for host in hosts:
            for is_tls in (False, True):
                assert not pair.difference("/app.js?q", None, f"{host}.test", is_tls), host
        for host in ("a.f.test:1", "b.f.test.", "c.f.test", "W.e.test.:1"):
            assert not pair.difference("/app.js", None, host), host


def random_pair(baton, seed, bodies, count):
    for root in ("one", "two"):
        plant(baton.folder / root, nginx_locations.FILES)
    generator = nginx_locations.Generator(random.Random(seed), bodies)
    return Pair(baton, "\n".join(generator.server(f"s{line}") for line in range(1, count + 1)))


def reported_lines(pair):
    """The servers, one to a line, for which the report foretells a difference that we compare."""
    return {int(line) for line, why in re.findall(r"site.conf:(\d+): (.*)", pair.result.stderr)
            if "no request can reach" not in why}


def fault_in(pair, line, is_reported):
    server = pair.lines[line - 1]
    for path in nginx_locations.PATHS:
        for headers in ({}, {**BOB, "X-Key": "k"}):
            theirs, ours = pair.get(path, headers, f"s{line}")
            is_exposed = theirs.status in GUARDED and ours.status == 200 and MARK in ours.body
            # A guard of baton's also covers a file's other names, as each report says.
            was_open = theirs.status in (200, 404) or path.endswith("/")
            is_refused = ours.status in GUARDED or (ours.status == 404 and "internal" in server)
            is_stricter = is_refused and was_open
            has_other_name = path.endswith(("/", ".html", "/y.js")) or "try_files" in server
            may_differ = is_reported or (is_stricter and has_other_name)
            difference = (is_exposed or not may_differ) and pair.compare(path, theirs, ours)
            if difference:
                return headers, difference
    return None


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("goes_onward", [False, True])
def test_random_locations_differ_only_where_the_report_says(baton, seed, goes_onward):
    bodies = nginx_locations.PLAIN + (nginx_locations.ONWARD if goes_onward else [])
    with random_pair(baton, seed, bodies, 40) as pair:
        reported = reported_lines(pair)
        assert len(reported) < (39 if goes_onward else 30)
        for line, server in enumerate(pair.lines, 1):
            if fault := fault_in(pair, line, line in reported):
                site = pair.result.stdout.split(": server\n")[line]
                pytest.fail(f"{fault}\n{server}\n{site}".replace(str(baton.folder), ""), False)
