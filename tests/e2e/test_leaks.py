"""Ways round a guard, each with the others of its kind. See also test_guards_property.py."""

import gzip
import json

import pytest

from harness.certificates import issue
from harness.outcomes import check
from harness.passwords import entry, login
from harness.system import write

ANN = login("ann", "pw")
AUTH = {"users": "htpasswd"}
ON = {"rule_files": True}
COOKIE = {"Set-Cookie": "session=secret"}
TOKENS = "/.well-known/acme-challenge"


@pytest.fixture(params=["http1", "http2", "http3"])
def protocol(request):
    return request.param


@pytest.fixture(autouse=True)
def users(folder):
    write(folder / "htpasswd", entry("ann", "pw"))


def plant(root, *names):
    for name in names:
        write(root / name, name)


def listed(client, path, headers=None):
    reply = client.get(path, {"Accept": "application/json", **(headers or {})})
    return {item["name"] for item in json.loads(reply.body)}


@pytest.mark.parametrize("condition", [{"header": {"Host": r"^admin\.test$"}},
                                       {"except_header": {"host": r"^www\.test$"}}], ids=str)
def test_a_condition_sees_the_host_that_chose_the_site(client_for, baton, root, condition):
    plant(root, "d/a", "d/b")
    client = client_for(site={"listing": True, "route": [
        {"path": ["/f.txt", "/d/a"], "auth": AUTH, **condition}]})
    for host in "admin.test", "ADMIN.test", "admin.test.", "admin.test:80", "Admin.Test.:0443":
        check(client, {"/f.txt": 401}, {"Host": host})
        check(client.server, {f"http://{host}/f.txt": 401}, {"Host": "www.test"})
        assert listed(client, "/d/", {"Host": host}) == {"b"}
    check(client, {"/f.txt": "first"}, {"Host": "WWW.test:80"})
    check(client.server, {"http://www.test/f.txt": "first"}, {"Host": "admin.test"})
    assert listed(client, "/d/", {"Host": "www.test"}) == {"a", "b"}


def test_a_condition_may_name_a_port(client_for):
    client = client_for(site={"route": [{"header": {"Host": ":8443$"}, "status": 403}]})
    statuses = [client.get("/", {"Host": host}).status for host in ("a.:8443", "[::1]:8443", "a")]
    assert statuses == [403, 403, 200]


@pytest.mark.parametrize("way", ["rewrite", "try", "rule"])
def test_the_old_path_is_guarded_under_its_other_names(client_for, root, way):
    plant(root, "in/r.html", "in/a/index.html", "in/open.html", "in/p.jpg", "in/p.jpg.avif",
          "in/t.txt")
    write(root / "in/r.html.gz", gzip.compress(b"in/r.html"))
    write(root / "_redirects", "/app/* /in/:splat 200" if way == "rule" else "")
    client = client_for(site={**ON, "variants": ["avif"], "listing": True, "route": [
        {"path": "/in/**", "internal": True},
        {"path": "/app/**", **({} if way == "rule" else {way: "/in/{rest}"})},
        {"path": ["/app/r.html", "/app/a/index.html", "/app/p.jpg.avif", "/app/t.txt"],
         "auth": AUTH}]})
    check(client, {"/app/r": 401, "/app/r.html.gz": 401, "/app/a/": 401, "/app/a/index": 401,
                   "/app/open": "in/open.html", "/app/p.jpg": "in/p.jpg", "/in/r": 404},
          {"Accept": "image/avif"})
    check(client, {"/app/r": "in/r.html", "/app/a/": "in/a/index.html"}, ANN)
    if way == "rewrite":
        assert listed(client, "/app/") == {"a", "open.html", "p.jpg"}


@pytest.mark.parametrize("path", ["/secret", "/link", "/tried", "/ruled", "/rewritten", "/app/x",
                                  "/secret.html.gz"])
def test_a_rate_limits_guessing_under_every_name(client_for, root, path):
    plant(root, "secret.html", "secret.html.gz")
    (root / "link").symlink_to("secret.html")
    write(root / "_redirects", "/ruled /secret 200")
    client = client_for(site={**ON, "route": [
        {"path": "/tried", "try": "/secret"}, {"path": "/rewritten", "rewrite": "/secret"},
        {"path": "/app/**", "spa": "/secret.html"},
        {"path": "/secret.html", "auth": AUTH, "rate": "2/h"}]})
    assert [client.get(path, login("ann", str(n))).status for n in range(3)] == [401, 401, 429]


def test_no_spelling_of_a_token_gets_past_a_client_certificate(baton, folder, root):
    plant(root, TOKENS[1:] + "/x", "404.html")
    authority = issue().save(folder / "ca")["certificate"]
    server = baton.serve_tls(site={
        "client_ca": authority, "redirect_to_https": True, "encoded_slashes": True,
        "error_pages": {"404": "/404.html", "400": "/404.html", "403": "/404.html"},
        "headers": {"X-Site": "1"}, "route": [{"path": "/t/**", "rewrite": TOKENS + "/{rest}"}]})
    for path in (TOKENS + "/x", "/.well-known%2Facme-challenge%2Fx", TOKENS + "%2fgone", "/t/x",
                 "/%2Ewell-known/acme-challenge/x", "http://localhost" + TOKENS + "/x", "/%zz"):
        h2c = [server.connect_http2(port=server.port).get(path)] if path[0] == "/" else []
        for reply in server.get(path), *h2c:
            assert reply.status in (301, 400, 403), path
            assert "x-site" not in reply.headers and b"404.html" not in reply.body, path


def test_only_a_plain_request_for_a_token_is_exempt(client_for, root):
    plant(root, TOKENS[1:] + "/x")
    client = client_for(site={"auth": AUTH, "encoded_slashes": True, "route": [
        {"path": "/t/**", "auth": False, "rewrite": TOKENS + "/{rest}"}]})
    check(client, {TOKENS + "/x": TOKENS[1:] + "/x", "/.well-known%2Facme-challenge%2Fx": 401,
                   "/t/x": 401})


def test_deny_lists_add_up(client_for, root):
    plant(root, "a/x", "a/lifted", "a/reset")
    client = client_for(trusted_proxies=["127.0.0.1"], site={"deny": "192.0.2.1", "route": [
        {"path": "/a/**", "deny": "192.0.2.2"}, {"path": "/a/*", "deny": "192.0.2.3"},
        {"path": "/a/lifted", "deny": []}, {"path": "/a/reset", "reset": True}]})
    for path, refused in ("/a/x", [1, 2, 3]), ("/a/lifted", []), ("/a/reset", [1]), ("/", [1]):
        assert refused == [n for n in range(1, 5) if client.get(
            path, {"X-Forwarded-For": f"192.0.2.{n}"}).status == 403], path


def test_only_a_client_that_has_passed_gets_cookies_and_guarded_headers(client_for, root):
    plant(root, TOKENS[1:] + "/x")
    write(root / "_headers", "/*\n X-Deployed: 1")
    client = client_for(site={
        "auth": AUTH, "headers": {**COOKIE, "X-Open": "1"}, "guarded_headers": {"X-Key": "secret"},
        "route": [{"path": "/403", "allow": []}, {"path": "/410", "status": 410},
                  {"path": "/429", "rate": "1/h"}, {"path": "/in", "internal": True},
                  {"path": "/staff", "except_header": {"Cookie": "s"}, "redirect": "/login"}]})
    refused = [client.get(path) for path in ("/", "/403", "/429", "/429", "/%zz", TOKENS + "/x")]
    refused += [client.get(path, ANN) for path in ("/403", "/410", "/429", "/in", "/staff")]
    refused += [client.request(method, "/") for method in ("OPTIONS", "POST")]
    for reply in refused:
        assert "secret" not in str(reply.headers) and reply.headers["x-open"] == "1", reply
    for path in "/", "/gone":
        headers = client.get(path, ANN).headers
        assert (headers["set-cookie"], headers["x-key"]) == ("session=secret", "secret")


def test_no_cookie_comes_with_the_redirect_to_https(baton):
    server = baton.serve_tls(site={"auth": AUTH, "redirect_to_https": True, "headers": COOKIE})
    assert server.get("/").status == 301 and "set-cookie" not in server.get("/").headers


def test_an_internal_file_is_sent_only_where_the_site_leads(client_for, root):
    plant(root, "d/s.html", "d/s.html.gz", "d/open", "d/sub/x", "i/index.html")
    (root / "d/link").symlink_to("s.html")
    client = client_for(site={"listing": True, "clean_urls": True, "route": [
        {"path": ["/d/s.html", "/d/sub/**", "/i/index.html"], "internal": True},
        {"path": "/d/*", "try": "{path}", "except": "/$"},
        {"path": "/tried", "try": "/d/s"}, {"path": "/rewritten", "rewrite": "/d/link"}]})
    check(client, {"/d/s": 404, "/d/s.html.gz": 404, "/d/link": 404, "/i/index": 404,
                   "/tried": "d/s.html", "/rewritten": "d/s.html"})
    assert (listed(client, "/d/"), listed(client, "/i/")) == ({"open"}, set())


def test_a_redirect_lifts_no_guard_from_its_file(client_for, root):
    plant(root, "a/index.php", "b/index.php", "c/index.html")
    client = client_for(site={"index": ["index.php", "index.html"], "route": [
        {"regex": r"\.php$", "status": 403}, {"path": "/a/index.php", "redirect": "/a/"},
        {"path": "/b/index.php", "reset": True, "redirect": "/b/"},
        {"path": "/c/index.html", "redirect": "/c/"}]})
    check(client, {"/a/index.php": "/a/", "/a/": 403, "/b/": 403, "/c/": "c/index.html"})


def test_a_redirect_for_strangers_guards_every_name(client_for, root, folder):
    plant(root, "staff/index.html", "staff/p.html", "login.html", "old.html")
    (root / "link").symlink_to("staff/p.html")
    client = client_for(site={"clean_urls": True, "compress": False, "route": [
        {"regex": r"\.html$", "except_header": {"Cookie": "s=1"}, "redirect": "/login?to={path}"},
        {"path": "/m/**", "root": "public"}]})
    check(client, {"/staff/": "/login?to=/staff/index.html", "/link": "/login?to=/staff/p.html",
                   "/m/staff/p.html": "/login?to=/m/staff/p.html", "/login": "login.html"})
    reply = client.get("/link", {"Cookie": "s=1"})
    assert (reply.body, reply.headers["vary"]) == (b"staff/p.html", "Cookie")


def test_a_later_redirect_does_not_cancel_one_for_strangers(client_for, root):
    plant(root, "staff/index.html")
    client = client_for(site={"route": [
        {"regex": r"\.html$", "except_header": {"Cookie": "s=1"}, "redirect": "/login"},
        {"regex": r"^(/.*/)index\.html$", "redirect": "/{1}"}]})
    check(client, {"/staff/": 403})
    check(client, {"/staff/": "staff/index.html"}, {"Cookie": "s=1"})


def test_a_name_counts_where_its_own_route_makes_it_one(client_for, root):
    plant(root, "box/start.html", "clean.html", "a.jpg", "a.avif", "b.jpg", "b.avif")
    client = client_for(site={"variants": ["avif"], "listing": True, "route": [
        {"path": "/box/", "index": "start.html", "auth": AUTH},
        {"path": "/clean", "clean_urls": True, "auth": AUTH},
        {"path": ["/a.jpg", "/b.png"], "auth": AUTH}, {"path": "/", "index": []}]})
    check(client, {"/box/start.html": 401, "/clean.html": 401, "/a.avif": 401, "/b.avif": "b.avif"})
    assert listed(client, "/") == {"b.avif", "b.jpg", "f.txt", "index.html"}


@pytest.fixture
def members(root):
    """Every way to the members' page."""
    plant(root, "members/p.html", "members/index.html", "login.html", "d/open")
    (root / "d/link").symlink_to("../members/p.html")
    return ["/members/p.html", "/members/p", "/members/", "//members/%70.html", "/d/link",
            "/tried", "/rewritten"]


MEMBERS_SITE = {**ON, "listing": True, "route": [{"path": "/tried", "try": "/members/p"},
                                                 {"path": "/rewritten", "rewrite": "/members/p"}]}
FILLER = "".join(f"/{n}/* /404.html 404!\n" for n in range(1000))


@pytest.mark.parametrize("rules", [
    "/members/* 200! Role=member", "/members/* /members/:splat 200 role=a,b",
    "/members/* Role=member", "/members/* /members/:splat 200! Rolle=member",
    "/members/*/* 200! Role=member", "/members/* /login 403! Country=nz",
    "/members/*\xa0200!\xa0Role=member", "/members/* /404.html 404 !", "/members/*/* /login 302!",
    "# old\r/members/* 200! Role=member\r",
    FILLER + "/members/* 200! Role=member", FILLER + "/members/* /login 302!",
], ids=lambda rules: rules[-40:])
def test_a_rule_that_might_be_a_guard_closes_its_paths(client_for, root, members, rules):
    write(root / "_redirects", "/m/* /members/:splat 200\n/e/* /members/:splat 404\n" + rules)
    client = client_for(site=MEMBERS_SITE)
    for path in *members, "/m/p", "/e/p":
        reply = client.get(path)
        assert reply.status == 404 and b"members" not in reply.body, path
    check(client, {"/f.txt": "first"})
    assert listed(client, "/d/") == {"open"}
    client.server.wait_for_error("its paths are closed")


def test_a_forced_proxy_line_answers_502_and_closes_its_files(client_for, root, members):
    write(root / "_redirects", "/members/* https://api.test/:splat 200!")
    client = client_for(site=MEMBERS_SITE)
    check(client, {path: 404 if path in ("/d/link", "/tried") else 502 for path in members})
    client.server.wait_for_error("set `proxy` on a route")


@pytest.mark.parametrize("fallback, status, body", [
    ("/members/* /login 401", 401, b"login.html"), ("/* /login 200", 200, b"login.html"),
    ("/members/* /members/index.html 403", 403, b"members/index.html"),
    ("/members/* /members/:splat 403", 403, b"403 Forbidden\n"),
    ("/* /login 401!", 401, b"login.html"),
    ("/* 200! Role=b\n/members/* /login 403", 403, b"login.html"),
    ("/l* 200! Role=b\n/members/* /login 403", 403, b"403 Forbidden\n"),
    ("/* /:splat 200", 404, b"404 Not Found\n")])
def test_after_a_role_the_next_rule_is_forced(client_for, root, members, fallback, status, body):
    write(root / "_redirects", "/members/* 200! Role=member\n" + fallback)
    reply = client_for(site=ON).get("/members/p.html")
    assert (reply.status, reply.body) == (status, body)


def test_a_forced_error_hides_a_file_from_all_but_a_rewrite(client_for, root, members):
    write(root / "_redirects", "/p /members/p 200\n/members/ /members/ 200!\n"
                               "/members/p.html /login 403!\n/members/* /login 403!")
    client = client_for(site=ON)
    check(client, {"/members/p": 403, "/d/link": 404, "/p": "members/p.html"})
    assert b"members" not in client.get("/members/p").body


def test_a_rule_that_only_chooses_closes_nothing(client_for, root):
    write(root / "_redirects", "/* /de/:splat 302! Language=de\n/* /b/:splat 200! Cookie=b\n"
                               "https://*.old.test/* https://new.test/:splat 301!\n"
                               "/?p=1 /a 301!\n/f.txt?a /b 301!\nwww.a.test/* /:splat 301!\n"
                               "/*/amp/* /:splat 301!\n/a/*/* /b 301!\n/g/*/* /b 404!")
    check(client_for(site=ON), {"/f.txt": "first"})


def test_basic_auth_in_headers_asks_for_that_password(client_for, root, members):
    write(root / "_headers", "/members/*\n  basic-auth: ann:pw  bob:a:b # eve:pw\n"
                             "  Set-Cookie: a=secret\n")
    write(root / "_redirects", "/m/* /members/:splat 200\n/members/old /new")
    client = client_for(site=MEMBERS_SITE)
    for path in *members, "/m/p":
        for sent in {}, login("ann", "p"), login("ann", "{PLAIN}pw"), login("eve", "pw"):
            reply = client.get(path, sent)
            assert reply.status == 401 and "secret" not in str(reply.headers), path
        for sent in ANN, login("bob", "a:b"):
            reply = client.get(path, sent)
            assert reply.body.startswith(b"members/") and "basic-auth" not in reply.headers, path
    check(client, {"/f.txt": "first", "/members/old": 401, "/members/gone": 401})
    assert listed(client, "/d/") == {"open"}
    assert client.request("OPTIONS", "/members/p").status == 204


@pytest.mark.parametrize("text", [
    "/members/*\n Basic-Auth: ann", "/members/*\n Basic-Auth ann:pw", "Basic-Auth: ann:pw",
    "/members/*\n BasicAuth: ann:pw", "/members/* Basic-Auth: ann:pw",
    "/members/*/*\n Basic-Auth: ann:pw",
    "/members/*\n Basic-Auth: ann:pw".encode("utf-16"),
    "/members/*\n Basic-Auth: ann:pw\n".ljust((1 << 20) + 1, "#")], ids=lambda text: str(text[:40]))
def test_a_password_that_cannot_be_read_admits_nobody(client_for, root, members, text):
    write(root / "_headers", text)
    client = client_for(site=MEMBERS_SITE)
    for path in members:
        for sent in {}, ANN, login("ann", ""):
            reply = client.get(path, sent)
            assert reply.status in (401, 404, 500) and "ann" not in str(reply.headers), path


@pytest.mark.parametrize("above", ["/members/*\xa0\n\xa0\xa0", "/a/* /members/*\n", "members/*\n",
                                   "/a\nmembers/:page\n", "/members/*\n script-src 'self'\n"])
def test_a_password_covers_whatever_may_be_meant_as_its_path(client_for, root, members, above):
    write(root / "_headers", above + "Basic-Auth: ann:pw")
    client = client_for(site=ON)
    check(client, {"/members/p.html": 401, "/f.txt": "first"})
    check(client, {"/members/p.html": "members/p.html"}, ANN)


def test_an_old_path_has_the_other_names_that_its_file_has(client_for, root):
    plant(root, "b/r.html", "b/x.jpg", "b/x.jpg.avif", "b/x.avif", "b/d/home.html", "b/s/f", "b/o")
    (root / "b/l").symlink_to("s/f")
    client = client_for(site={"route": [
        {"path": "/a/**", "rewrite": "/b/{rest}"},
        {"path": ["/a/r", "/a/x.jpg", "/a/d/", "/a/s/**"], "auth": AUTH},
        {"path": "/b/**", "internal": True, "clean_urls": True, "variants": ["avif"],
         "index": "home.html", "listing": True}]})
    check(client, {f"/a/{name}": 401
                   for name in ("r.html", "x.jpg.avif", "x.avif", "d/home.html", "l")})
    assert listed(client, "/a/") == {"o"}


def test_exceptions_and_languages_refuse_no_honest_client(client_for, root):
    plant(root, "de/index.html", "pub/x")
    client = client_for(site={"listing": True, "spa": True, "route": [
        {"path": "/p*/**", "except": "^/pub/", "allow": []},
        {"path": "/", "header": {"Accept-Language": "^de"}, "redirect": "/de/"}]})
    check(client, {"/": "/de/", "/de/": "de/index.html", "/deep/link": "<h1>home</h1>"},
          {"Accept-Language": "de"})
    assert listed(client, "/pub/") == {"x"}


def test_files_that_are_meant_for_the_host_are_not_served(client_for, root):
    names = ["_worker.js", "_worker.js.map", "_worker.js.gz", "netlify.toml", "_routes.json",
             "wrangler.toml", "wrangler.jsonc"]
    plant(root, *names, "docs/netlify.toml")
    (root / "link").symlink_to("_worker.js")
    client = client_for(site={**ON, "listing": True, "index": []})
    check(client, {f"/{name}": 404 for name in [*names, "link"]})
    check(client, {"/docs/netlify.toml": "docs/netlify.toml"})
    assert listed(client, "/") == {"docs", "f.txt", "index.html"}
    (root / "_worker.js").unlink()
    plant(root, "_worker.js/index.js")
    check(client, {"/_worker.js/index.js": 404, "/_worker.js/": 404, "/_worker.js": 404})
