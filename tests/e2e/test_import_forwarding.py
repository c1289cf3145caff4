"""An imported `proxy_pass` asks its backend what real nginx asks it."""

import json

import pytest

from harness.nginx import Pair, plant
from harness.passwords import entry, login
from harness.system import write

PATHS = ["/", "/app.js", "/missing", "/api/", "/api/a/b?c=1&d", "/api/a%20b",
         "/api/app.js", "/api/static/app.js", "/v1/a", "/ws"]
USUAL = """proxy_set_header Host $host; proxy_redirect off;
    proxy_set_header X-Real-IP $remote_addr; proxy_set_header X-Forwarded-Proto $scheme;
    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $connection_upgrade;"""
SERVERS = {
    "an app and its API": f"""
        location / {{ add_header X-Files 1; expires 1d; try_files $uri $uri/ /index.html; }}
        location /api/ {{ proxy_pass http://@BACKEND; {USUAL} }}
        location /api/static/ {{ alias @DIR/one/; }}""",
    "paths": """
        location /api/ { proxy_pass http://app/; }
        location /v1 { proxy_pass http://app/other/v2; }
        location = /ws { proxy_pass http://app/socket; }
        location /api/static/ { proxy_pass http://app/api/static/; }""",
    "rewrites": """
        rewrite ^/v1/(.*)$ /api/one/$1 last;
        location /api/ { rewrite ^/api/(a.*)$ /inner/$1 break; proxy_pass http://app; }
        location /ws { rewrite ^/(.*)$ /x?name=$1 break; proxy_pass http://app/unused; }""",
    "variables": """
        set $backend http://app;
        location /api/ { proxy_pass $backend; }
        location ~ ^/v1/(.*)$ { proxy_pass http://app/$1$is_args$args; }
        location /ws { proxy_pass http://app$request_uri; }""",
    "files first": f"""
        location / {{ try_files $uri $uri/ @app; }}
        location @app {{ proxy_pass http://app; {USUAL} }}
        location /v1/ {{ if (!-f $request_filename) {{ proxy_pass http://app; break; }} }}
        location /api/static/ {{ }}""",
    "files beside a backend for all else": """
        proxy_set_header X-One 1; add_header X-Site 1;
        location / { proxy_pass http://app; }
        location /api/ { proxy_pass http://app; proxy_set_header X-Two "$http_x_one:$server_name";
                         add_header X-Api 1; }
        location ~ \\.js$ { expires 1d; }""",
    "guards": """
        auth_basic Staff; auth_basic_user_file users;
        location /api/ { proxy_pass http://app; proxy_set_header X-User $remote_user;
                         proxy_set_header Authorization ""; }
        location /api/a/ { deny all; proxy_pass http://app; }
        location /ws { auth_basic off; proxy_pass http://app; }
        location /v1/ { internal; auth_basic off; proxy_pass http://app; }""",
}


def pair_for(baton, echo, body):
    plant(baton.folder / "one", ["/index.html", "/app.js"])
    write(baton.folder / "users", entry("bob", "pw"))
    return Pair(baton, f"""upstream app {{ server @BACKEND max_fails=0; keepalive 4; }}
        map $http_upgrade $connection_upgrade {{ default upgrade; '' close; }}
        server {{ listen @PORT; server_name a.test; root @DIR/one;
                  proxy_http_version 1.1; {body} }}""".replace(
            "@BACKEND", echo.url.removeprefix("http://")))


def asked(reply, like):
    """What the backend saw. baton adds X-Forwarded-* where nginx does not."""
    if not reply.body.startswith(b"{"):
        return None
    request = json.loads(reply.body)
    added = {"connection", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"}
    added -= set(json.loads(like.body)["headers"]) - {"connection"}
    return request["target"], {name: value for name, value in request["headers"].items()
                               if name not in added}, reply.headers.get("cache-control")


@pytest.mark.parametrize("body", SERVERS.values(), ids=SERVERS)
def test_the_backend_is_asked_as_by_nginx(baton, echo, body):
    with pair_for(baton, echo, body) as pair:
        assert pair.result.returncode == 0, pair.result.stderr
        for path in PATHS:
            for headers in {}, {**login("bob", "pw"), "X-One": "mine"}:
                theirs, ours = pair.get(path, headers)
                assert asked(ours, theirs) == asked(theirs, theirs), path
                if asked(theirs, theirs):
                    theirs, ours = theirs._replace(body=b""), ours._replace(body=b"")
                assert pair.compare(path, theirs, ours) is None
    assert echo.asked


@pytest.mark.parametrize("body", [
    "location /api/ { proxy_pass https://@BACKEND; }",
    "location /api/ { proxy_pass http://$http_x_backend; }",
    "location ~ ^/(api)/ { proxy_pass http://app$1; }",
    "location /api/ { proxy_pass http://app; proxy_method GET; }",
    "location /api/ { proxy_pass http://app; limit_except GET { deny all; } }",
    "location /api/ { proxy_pass http://app; auth_request /check; }",
    "location /api/ { proxy_pass http://app; try_files $uri =404; }",
    "if ($request_method !~ ^(GET|HEAD)$) { return 405; } location / { proxy_pass http://app; }",
    """location /api/ { if ($request_method = POST) { return 403; } rewrite ^ /in last; }
       location /in { internal; proxy_pass http://app; }""",
    "location /api/ { rewrite ^ /in?role=guest last; } location /in { proxy_pass http://app; }",
    """location /api/ { try_files $uri @a; }
       location @a { allow ::2; deny all; proxy_pass http://app; }""",
    "location /api/ { proxy_pass http://two; } } upstream two { server @BACKEND; server @BACKEND;"])
def test_what_is_beyond_forwarding_reaches_no_backend(baton, echo, body):
    pair = pair_for(baton, echo, body)
    assert pair.result.returncode == 3
    assert pair.server.connect().request("POST", "/api/a").status in (403, 405)
    assert pair.server.get("/api/a").status in (403, 404)
    assert echo.asked == []


@pytest.mark.parametrize("url", ["http://a:1/", "http://a:1/b/", "http://a:1", "http://a:1/$uri"])
@pytest.mark.parametrize("form", ["server { %s }", "server { if ($http_a) { %s } }",
                                  "http { %s server { } }"])
def test_proxy_pass_outside_a_location_does_not_crash_the_importer(baton, folder, form, url):
    (folder / "nginx.conf").write_text(form % f"proxy_pass {url};")
    result = baton.run("--import-nginx", "nginx.conf")
    assert result.returncode in (0, 1, 3), result.stderr


def test_limits_and_headers_that_keep_something_back(baton, echo):
    pair = pair_for(baton, echo, """client_max_body_size 1k; location / { proxy_pass http://app;
        proxy_read_timeout 2m; proxy_hide_header X-Powered-By;
        proxy_set_header X-Id $request_id; }""")
    for line in 'proxy_timeout = "120s"', 'max_body = "1KiB"', 'X-Powered-By = ""', "$request_id":
        assert line in pair.result.stdout
    assert "x-id" not in json.loads(pair.server.get("/", {"X-Id": "forged"}).body)["headers"]
