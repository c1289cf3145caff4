"""Captures, regular expressions, conditions, `try`, variants and tenants."""

import pytest

from harness.outcomes import check, outcomes
from harness.passwords import entry, login
from harness.system import write

STAFF = {"users": "htpasswd"}
IMAGES = {"Accept": "image/avif,image/webp,image/*,*/*;q=0.8"}


def test_captures_are_encoded_for_where_they_go(baton):
    server = baton.serve(site={"route": [
        {"path": "/blog/{year}/{slug}.html", "redirect": "/posts/{year}-{slug}"},
        {"path": "/find/{word}", "redirect": "/search?q={word}"},
        {"path": "/Old/**/v{n}", "ignore_case": True, "redirect": "/{n}/{rest}"},
        {"regex": "^/r(?P<tail>.*)", "redirect": "/{tail}"},
        {"regex": r"^/(\d+)\.PHP$", "ignore_case": True, "redirect": "/n/{1}"},
        {"path": "/tls/**", "redirect": "https://www.{host}{path}"}]})
    check(server, {
        "/blog/2020/a.b.html?x=1": "/posts/2020-a.b?x=1",
        "/blog/2020/.html": 404,
        "/blog/1/%0d%0aX:%20%3F%23%25%C3%A9.html": "/posts/1-%0D%0AX:%20%3F%23%25%C3%A9",
        "/find/a&b=c+d?x": "/search?q=a%26b%3Dc%2Bd&x",
        "/oLD/A/b/VTwo": "/Two/A/b",
        "/r/other.test": "/other.test",
        "/r%5Cother.test": "/%5Cother.test",
        "/ra%2Fb": "/a%2Fb",
        "/12.php": "/n/12",
        "/tls/a%20b/?q": "https://www.a.test/tls/a%20b/?q",
    }, {"Host": "A.test:80"})


def test_a_regex_guard_holds_for_any_bytes_among_many_expressions(baton, root):
    many = [{"regex": rf"/page{n}/.*\.x{n}$", "status": 410} for n in range(500)]
    server = baton.serve(site={"route": [*many, {"regex": r"^/a.*\.key$", "status": 403}]})
    check(server, {"/a%0A.key": 403, "/a%FF.key": 403, "/b.key": 404, "/x/page499/a.x499": 410,
                   "/f.txt": "first"})


def test_try_sends_the_first_file_under_its_own_guards(baton, root, folder):
    for name in "app.css", "real.1.css", "staff/pay.css", ".env.css", "docs/index.html":
        write(root / name, name)
    write(folder / "outside.css", "outside")
    write(folder / "htpasswd", entry("ann", "pw"))
    server = baton.serve(site={"route": [
        {"path": "/staff/**", "auth": STAFF},
        {"regex": r"^/(.+)\.[0-9]+\.(css|js)$", "try": ["{path}", "/{1}.{2}"],
         "headers": {"X-Versioned": "yes"}},
        {"regex": "^/get-(.*)-(.*)", "try": "/{1}/{2}"},
        {"path": "/manual/**", "try": ["/{rest}", "/docs/"]}]})
    check(server, {
        "/app.123.css": "app.css", "/real.1.css": "real.1.css", "/gone.1.css": 404,
        "/get-staff-pay.css": 401, "/get-/staff/-/pay.css": 401, "/get-.-staff/pay.css": 404,
        "/get-..-outside.css": 404, "/get--.env.css": 404,
        "/manual/f.txt": "first", "/manual/docs": "docs/index.html",
        "/manual/a%2Fb": "docs/index.html"})
    check(server, {"/get-staff-pay.css": "staff/pay.css"}, login("ann", "pw"))
    assert server.get("/app.123.css").headers["x-versioned"] == "yes"


def test_a_header_condition_shows_in_vary_whether_or_not_it_holds(client_for):
    client = client_for(site={"compress": False, "route": [
        {"header": {"User-Agent": "(?i)badbot"}, "status": 403},
        {"path": "/", "header": {"X-Beta": "^on$", "Cookie": "b=1"}, "try": "/f.txt"}]})
    assert client.get("/f.txt", {"User-Agent": "a BadBot"}).status == 403
    assert client.get("/f.txt").headers["vary"] == "User-Agent"
    beta, plain = (client.get("/", {"X-Beta": "on", "Cookie": f"b={n}"}) for n in (1, 2))
    assert beta.body == b"first" != plain.body
    for reply in beta, plain:
        assert set(reply.headers["vary"].split(", ")) == {"User-Agent", "X-Beta", "Cookie"}


def test_variants_go_by_accept_and_keep_guards(baton, root):
    for name in ("a.jpg", "a.jpg.avif", "a.webp", "a.html", "b.png", "b.avif", "c.jpg",
                 "c.jpg.avif", "d.avif"):
        write(root / name, name)
    server = baton.serve(site={"variants": ["avif", "webp"], "route": [
        {"path": ["/b.avif", "/c.jpg"], "status": 403}]})
    check(server, {"/a.jpg": "a.jpg.avif", "/a.html": "a.html", "/b.png": "b.png", "/c.jpg": 403,
                   "/c.jpg.avif": 403, "/d.jpg": 404}, IMAGES)
    for accept, kind in ("image/webp", "webp"), ("image/avif;q=0,image/*", "jpeg"):
        headers = server.get("/a.jpg", {"Accept": accept}).headers
        assert (headers["content-type"], headers["vary"]) == (f"image/{kind}", "Accept")


def test_deny_wins_over_allow_and_reset_drops_earlier_routes(baton, root):
    for name in "a/x", "a/lifted", "a/reset":
        write(root / name, "x")
    (root / "link").symlink_to("a/x")
    server = baton.serve(site={"headers": {"X-Site": "1"}, "route": [
        {"path": "/a/**", "allow": "127.0.0.0/8", "deny": "127.0.0.1", "headers": {"X-A": "1"}},
        {"path": "/a/lifted", "deny": []},
        {"path": "/a/reset", "reset": True},
        {"path": "/f.txt", "deny": "192.0.2.7"}]})
    check(server, {"/a/x": 403, "/link": 403, "/a/lifted": "x", "/a/reset": "x", "/f.txt": "first"})
    assert {"x-site", "x-a"} & set(server.get("/a/reset").headers) == {"x-site"}


def test_a_burst_is_used_up_and_stays_so_when_its_route_moves(baton):
    limited = {"path": "/f.txt", "rate": "1/h", "burst": 3}
    server = baton.serve(site={"route": [limited]})
    assert [server.get("/f.txt").status for _ in range(4)] == [200, 200, 200, 429]
    server.reload(site=[{"hosts": "new.test"}, {"route": [{"path": "/a", "status": 410}, limited]}])
    assert server.get("/f.txt").status == 429


def test_default_type_is_only_for_unknown_extensions(baton, root):
    for name in "a/notes", "a/x.bin", "notes":
        write(root / name, "x")
    server = baton.serve(site={"route": [{"path": "/a/**", "default_type": "text/plain"}]})
    types = [server.get(path).headers["content-type"]
             for path in ("/a/notes", "/a/x.bin", "/notes")]
    assert types == ["text/plain; charset=utf-8", *["application/octet-stream"] * 2]


def test_encoded_slashes_separate_before_guards(baton, root):
    for name in "npm/@a/b", "npm/closed/x", "other/x":
        write(root / name, name)
    server = baton.serve(site={"route": [{"path": "/npm/**", "encoded_slashes": True},
                                         {"path": "/npm/closed/**", "status": 403}]})
    check(server, {"/npm/@a%2fb?%2F": "npm/@a/b", "/npm/closed%2Fx": 403, "/other%2Fx": 404,
                   "/npm/@a%2F..%2Fclosed%2Fx": 403, "/npm/..%2Ff.txt": 404,
                   "/npm/..%2F..%2Fx": 404, "/npm%2F@a": "./npm%2F@a/"})


def test_no_host_reaches_outside_its_own_folder(baton, folder):
    for name in "a.test", "b.test", ".git", "":
        write(folder / "sites" / name / "www" / "x", name)
    write(folder / "www" / "x", "outside")
    (folder / "sites/a.test/www/other").symlink_to("../../b.test/www/x")
    server = baton.serve(site={"root": "sites/{host}/www", "listing": True})
    check(server, {"/x": "a.test", "/other": 404, "/../../b.test/www/x": 400},
          {"Host": "A.Test.:80"})
    check(server, {"http://b.test/x": "b.test"}, {"Host": "a.test"})
    for host in "", ".", "..", "...", ".git", "%2e%2e", "[::1]", "a.test/../b.test", "a" * 300:
        assert set(outcomes(server, ["/x", "/"], {"Host": host}).values()) <= {400, 404}, host


@pytest.mark.parametrize("accept, kind", [("text/html,*/*;q=0.8", "html"), ("*/*", "plain")])
def test_only_browsers_get_an_error_page(server, accept, kind):
    reply = server.get("/<script>", {"Accept": accept})
    assert (reply.status, reply.headers["content-type"]) == (404, f"text/{kind}; charset=utf-8")
    assert b"404 Not Found" in reply.body and b"script" not in reply.body
    assert (b'content="light dark"' in reply.body) == (kind == "html")


def test_only_and_except_narrow_a_route(baton):
    server = baton.serve(site={"route": [
        {"path": "/a/**", "only": [r"\.json$", "/v[0-9]/"], "except": "/open", "status": 410},
        {"regex": "^/b", "except": ["^/bc", "z$"], "ignore_case": True, "status": 451}]})
    check(server, {"/a/v1/x.json": 410, "/a/x.json": 404, "/a/v1/x.txt": 404, "/v1/x.json": 404,
                   "/a/v1/open.json": 404, "/B": 451, "/BC": 404, "/bZ": 404})


def test_except_header_holds_unless_the_header_matches(baton):
    server = baton.serve(site={"route": [{"except_header": {"X-Key": "^a$"}, "status": 403}]})
    replies = [server.get("/f.txt", fields) for fields in ({}, {"X-Key": "b"}, {"X-Key": "a"})]
    assert [reply.status for reply in replies] == [403, 403, 200]
    assert "X-Key" in replies[2].headers["vary"]


def test_a_status_can_have_a_body(baton):
    server = baton.serve(site={"route": [
        {"path": "/ok", "status": 200, "body": "fine\n"},
        {"path": "/j", "status": 200, "body": "{}", "headers": {"Content-Type": "text/json"}}]})
    replies = [server.get(path) for path in ("/ok", "/j")]
    assert [(reply.body, reply.headers["content-type"]) for reply in replies] == [
        (b"fine\n", "text/plain; charset=utf-8"), (b"{}", "text/json")]


def test_a_rewrite_is_answered_as_its_new_path_is(baton, root):
    write(root / "in" / "a b.txt", "inner")
    write(root / "in" / "folder" / "index.html", "index")
    write(root / "in" / "shut.txt", "secret")
    server = baton.serve(site={"error_pages": {"410": "/in/a b.txt"}, "route": [
        {"path": "/in/**", "internal": True, "headers": {"X-In": "1"}},
        {"path": "/in/shut.txt", "allow": []},
        {"path": "/in/moved", "redirect": "/new"},
        {"path": "/gone", "status": 410},
        {"regex": "^/out(.*)", "rewrite": "/in/{1}"},
        {"path": "/twice", "rewrite": "/out/a b.txt"},
        {"path": "/loop/**", "rewrite": "/loop{path}"}]})
    check(server, {"/in/a%20b.txt": 404, "/out/shut.txt": 403, "/out/moved?q": "/new?q",
                   "/out/folder?q": "./folder/?q", "/out../f.txt": 400, "/out/a%2Fb": 400,
                   "/loop/a": 404})
    replies = [server.get(path) for path in ("/out/a%20b.txt", "/twice", "/out/folder/")]
    assert [(reply.body, reply.headers["x-in"]) for reply in replies] == [
        (b"inner", "1"), (b"inner", "1"), (b"index", "1")]
    assert server.get("/gone").body == b"inner"


GUARDS = [{"auth": {"realm": "r", "users": {"ann": "{SHA}" + "A" * 27 + "="}}}, {"allow": []},
          {"deny": ["127.0.0.1"]}, {"status": 403}]
REWRITE = {"path": "/members/**", "rewrite": "/in/{rest}"}


@pytest.mark.parametrize("guard", GUARDS, ids=str)
@pytest.mark.parametrize("place", ["before", "after", "beside"])
@pytest.mark.parametrize("internal", [False, True])
def test_a_guard_on_the_way_of_a_rewrite_holds(baton, root, guard, place, internal):
    write(root / "in" / "a.txt", "secret")
    pair = [{"path": "/members/**"} | guard, REWRITE]
    first = {"before": pair, "after": pair[::-1], "beside": [REWRITE | guard]}[place]
    site = {"route": [
        *first, {"path": "/in/**", "internal": internal},
        {"path": "/in/text", "status": 200, "body": "secret"},
        {"regex": "^/club/(.*)", "rewrite": "/members/{1}"},
        {"regex": "^/open/(.*)", "rewrite": "/in/{1}"}]}
    if place == "beside" and "status" in guard:
        result = baton.run("-t", "-c", baton.configure(site=site))
        assert result.returncode == 1 and "both a status and a rewrite" in result.output
        return
    server = baton.serve(site=site)
    for name in ("a.txt", "text"):
        assert server.get(f"/open/{name}").body == b"secret"
        for path in (f"/members/{name}", f"/club/{name}"):
            assert server.get(path).status == (401 if "auth" in guard else 403)
            assert b"secret" not in server.connect().request("OPTIONS", path).body


def test_a_reset_may_take_away_a_whole_redirect(baton):
    check(baton.serve(site={"route": [{"path": "/f.txt", "redirect": "/new"},
                                      {"path": "/**", "reset": True}]}), {"/f.txt": "first"})
