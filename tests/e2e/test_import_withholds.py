"""What real nginx withholds, its imported config withholds too.

BATON_NGINX_SEEDS="0 300" tries more seeds.
"""

import os
import random
import re

import pytest

from harness import nginx_locations
from harness.nginx import MARK, Pair, plant
from harness.passwords import entry, login
from harness.system import write

SEEDS = range(*map(int, os.environ.get("BATON_NGINX_SEEDS", "0 4").split()))
BOB = login("bob", "pw")
CLIENTS = [{}, BOB, {"X-Key": "k"}]
ROOTS = ("one", "two")
# A listing gives itself away by a name that is in no other folder.
NAMES = {(root, folder): f"name-{root}{folder.replace('/', '-')}.txt"
         for root in ROOTS for folder in nginx_locations.FOLDERS}


@pytest.fixture(autouse=True)
def users(folder):
    write(folder / "users", entry("bob", "pw"))


def secrets_in(reply):
    """A file's bytes, or the names in a listing."""
    text = reply.body.decode()
    return {text} if reply.body.startswith(MARK) else set(re.findall(r"name-[\w-]+", text))


def headers_in(reply):
    return {f"X-At: {reply.headers['x-at']}"} if "x-at" in reply.headers else set()


def leak_in(pair, line, client):
    """Something that baton gives this client, and that nginx gives it under no path at all."""
    server = pair.lines[line - 1]
    replies = {path: pair.get(path, client, f"s{line}") for path in nginx_locations.PATHS}
    given = set().union(*(secrets_in(one) | headers_in(one) for one, _ in replies.values()))
    for path, (theirs, ours) in replies.items():
        secrets = secrets_in(ours)
        # For an error that nginx did not have, baton may show a page that nobody can ask for.
        if theirs.status != ours.status >= 400 and re.search("internal|request_uri", server):
            continue
        # Where nginx only lacked a file, it would have sent the header with one.
        if ours.status in (401, 403) and theirs.status >= 400:
            secrets |= headers_in(ours)
        # A tag comes from the content, so it may go only where the content does.
        if "etag" in ours.headers and not secrets_in(ours) and b"<" not in ours.body:
            secrets.add(ours.headers["etag"])
        if secrets - given:
            return path, theirs.status, ours.status, secrets - given
    return None


@pytest.mark.parametrize("seed", SEEDS)
def test_random_servers_give_away_nothing_that_nginx_kept(baton, folder, seed):
    for root in ROOTS:
        plant(folder / root, nginx_locations.FILES)
    for (root, name), file in NAMES.items():
        write(folder / root / name[1:] / file, "")
    generator = nginx_locations.GuardedGenerator(random.Random(seed))
    with Pair(baton, "\n".join(generator.server(f"s{line}") for line in range(1, 31))) as pair:
        for line, server in enumerate(pair.lines, 1):
            for client in CLIENTS:
                if leak := leak_in(pair, line, client):
                    pytest.fail(f"{client} {leak}\n{server}".replace(str(folder), "@DIR"), False)


PASSWORD = nginx_locations.PASSWORD
LOGIN = "if ($http_cookie !~ ok) { return 302 /login; }"
PAID = "if ($request_uri ~ ^/dl/paid) { return 403; }"
REWRITE = "location /dl/ { rewrite ^/dl/(.*)$ /files/$1 last; }"
TREE = """/index.html /error.html /staff/index.html /staff/a.html /files/paid.zip /files/free.zip
    /files/paid/index.html""".split()
COOKIE = {"Cookie": "ok"}

# Each has the inside of a server, a path that nginx keeps from a stranger, and then a request that
# must get the same file from both.
CASES = {
    "page behind the site's password":
        (f"{PASSWORD} error_page 401 403 /index.html;", "/x", "/", BOB),
    "page behind the same addresses":
        ("location /staff/ { allow 10.0.0.0/8; deny all; error_page 403 /staff/a.html; }",
         "/staff/x", "/", {}),
    "page behind the same status":
        ("location /staff/ { return 410; error_page 410 /staff/a.html; }", "/staff/x", "/", {}),
    "page behind the same header":
        ("if ($http_cookie !~ ok) { return 403; } error_page 403 /index.html;", "/x", "/", COOKIE),
    "page behind a password that the refused path lacks":
        (f"{PASSWORD} error_page 403 /index.html; location /x {{ auth_basic off; deny all; }}",
         "/x", "/", BOB),
    "page behind the status that refuses an index":
        (r"error_page 404 /error.html; location ~ \.html$ { return 404; }",
         "/staff/", "/files/free.zip", {}),
    "page behind a guard that a test of $request_uri lies over":
        ("if ($request_uri !~ ^/staff/) { return 404; } "
         "location ~ index { deny 127.0.0.1; error_page 403 /index.html; }",
         "/staff/index.html", "/staff/a.html", {}),
    "open page for a refusal":
        (f"{PASSWORD} error_page 401 /error.html; location = /error.html {{ auth_basic off; }}",
         "/", "/", {}),
    "guarded page for a missing file":
        (f"{PASSWORD} error_page 401 404 /error.html;", "/x", "/x", BOB),
    "$request_uri after a rewrite":
        (f"{REWRITE} location /files/ {{ internal; {PAID} }}", "/dl/paid.zip", "/dl/free.zip", {}),
    "$request_uri after two rewrites":
        ("location /dl/ { rewrite ^/dl/(.*)$ /on/$1 last; } "
         f"location /on/ {{ rewrite ^/on/(.*)$ /files/$1 last; }} location /files/ {{ {PAID} }}",
         "/dl/paid.zip", "/dl/free.zip", {}),
    "$request_uri after a server's rewrite":
        (f"rewrite ^/dl/(.*)$ /files/$1; {PAID}", "/dl/paid.zip", "/dl/free.zip", {}),
    "$request_uri after a fallback":
        (f"location /dl/ {{ try_files $uri /files/paid.zip; }} location /files/ {{ {PAID} }}",
         "/dl/paid", "/dl/other", {}),
    "$request_uri after an index":
        (r"location ~ \.html$ { if ($request_uri ~ ^/staff/$) { return 403; } }",
         "/staff/", "/", {}),
    "$request_uri in a map":
        (f"{REWRITE} location /files/ {{ if ($is_paid) {{ return 403; }} }}",
         "/dl/paid.zip", "/dl/free.zip", {}),
    "$request_uri in a variable":
        (f"{REWRITE} location /files/ {{ set $ok 0; if ($request_uri ~ ^/files/) {{ set $ok 1; }} "
         "if ($ok = 0) { return 403; } }", "/dl/paid.zip", "/files/free.zip", {}),
    "$request_uri chooses a password":
        (f"{REWRITE} location /files/ {{ auth_basic $realm; auth_basic_user_file users; }}",
         "/dl/paid.zip", "/files/free.zip", {}),
    "header behind a password":
        (f"location /staff/ {{ {PASSWORD} add_header X-At 1; }}", "/staff/", "/staff/", BOB),
    "site's header behind a test":
        ("add_header X-At 1; if ($http_cookie !~ ok) { return 403; }", "/", "/", COOKIE),
    "header that only one location sends always":
        (f"{PASSWORD} add_header X-At 1; location /staff/ {{ add_header X-At 2 always; }}",
         "/", "/staff/", BOB),
    "header of an internal location":
        (f"{REWRITE} location /files/ {{ internal; add_header X-At 1; }}",
         "/files/free.zip", "/dl/free.zip", {}),
    "login for an index": (rf"location ~ \.html$ {{ {LOGIN} }}", "/staff/", "/staff/", COOKIE),
    "redirect for an index":
        ("location = /staff/index.html { return 302 /login; }", "/staff/", "/", {}),
    "redirect for an index in an unusual folder":
        (r"location ~ '^/(s[a-u]{3}f|x)/[^/]{9,}$' { return 302 /login; }", "/staff/", "/", {}),
    "internal index after one that is dropped":
        (r"index a.html index.html; location ~ ^/staff/a\. { return 302 /login; } "
         "location ~ index { internal; }", "/staff/", "/", {}),
    "redirected index after one that is dropped":
        (r"index a.html index.html; location ~ ^/staff/a\. { return 302 /login; } "
         "if ($request_uri ~ index) { return 302 /; }", "/staff/", "/", {}),
    "fallback to a closed folder whose index is open":
        ("location ~ index { } location /staff { return 403; } "
         "location /x { try_files $uri /staff/; }", "/x", "/", {}),
    "internal fallback after an index that is dropped":
        ("location = /staff/ { try_files $uri $uri/ /staff/a.html; } "
         "location = /staff/a.html { internal; } location /staff/ { return 302 /; }",
         "/staff/", "/", {}),
    "redirected index of a folder that a rewrite names":
        ("location /dl/ { rewrite ^/dl/(.*)$ /staff/$1 break; } location /staff/ { return 302 /; } "
         "location ~ ^/dl/.*html$ { return 302 /; }", "/dl/", "/", {}),
    "internal page for the refusal of an index":
        ("location /staff/ { return 403; } location = /staff/a.html { internal; } "
         "location = /staff/ { error_page 403 /staff/a.html; }", "/staff/", "/", {}),
    "rewrite for an index":
        (r"location ~ ^/staff/.+\.html$ { rewrite ^ /none last; }", "/staff/", "/", {}),
    "another root for an index":
        (r"location ~ \.html$ { root @DIR/two; }", "/none/", "/staff/", {}),
    "internal index": (r"location ~ \.html$ { internal; }", "/staff/index.html", "/staff/", {}),
    "internal page with a clean URL":
        (r"location / { try_files $uri $uri.html $uri/ =404; } location ~ \.html$ { internal; }",
         "/staff/a.html", "/staff/a", {}),
    "rewrite from a closed path":
        (f"location / {{ deny all; }} {REWRITE} location /files/ {{ }}", "/", "/dl/free.zip", {}),
    "rewrite that limit_except skips":
        (f"location /dl/ {{ rewrite ^/dl/(.*)$ /files/$1 last; limit_except POST {{ {PASSWORD} }}"
         " } location /files/ { internal; }", "/dl/paid.zip", "/", {}),
    "rewrite that matches its new path":
        (f"rewrite ^/(.*)$ /files/$1; location /files/paid {{ {PASSWORD} }}",
         "/paid.zip", "/free.zip", {}),
    "rewrite that loops":
        ("location ~ zip { rewrite ^/(.*)$ /files/$1 last; }", "/free.zip", "/", {}),
    "fallback to a closed folder whose index is rewritten":
        ("location ~ index { rewrite ^/staff/ /none last; } location /staff { return 403; } "
         "location /x { try_files $uri /staff/; }", "/x", "/", {}),
    "a location's list replaces the site's":
        ("deny 127.0.0.1; location /files/ { deny 10.0.0.1; }", "/", "/files/free.zip", {}),
    "an inner list replaces an outer one":
        ("location /files/ { deny 127.0.0.1; } location /files/free { deny 10.0.0.1; }",
         "/files/paid.zip", "/files/free.zip", {}),
}
MAPS = """map $request_uri $is_paid { ~^/dl/paid 1; }
    map $request_uri $realm { default off; ~^/dl/paid Paid; }"""


@pytest.mark.parametrize("name", CASES)
def test_a_guard_holds_over_http1_and_http2(baton, folder, name):
    body, closed, open_path, client = CASES[name]
    for root in ROOTS:
        plant(folder / root, TREE)
    with Pair(baton, f"{MAPS} server {{ listen @PORT; root @DIR/one; {body} }}") as pair:
        print(pair.result.output)
        http2 = pair.server.connect_http2(port=pair.server.port)

        def shown(path, headers):
            """What nginx, baton over HTTP/1 and baton over HTTP/2 give away."""
            over_http2 = http2.request("GET", path, {"Accept": "text/html", **headers})
            replies = [*pair.get(path, headers), over_http2]
            return [(secrets_in(reply), headers_in(reply)) for reply in replies]

        theirs, *ours = shown(closed, {})
        assert theirs[0] <= {"file one:/error.html"} and ours == [theirs] * 2
        theirs, *ours = shown(open_path, client)
        assert theirs[0] and ours == [theirs] * 2
