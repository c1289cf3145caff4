"""_redirects and _headers."""

import json

from harness.outcomes import check
from harness.system import relink, write

ON = {"rule_files": True}


def test_redirects_follow_the_hosts_that_define_them(baton, root):
    for name in ("kept.html", "forced.html", "app/index.html", "app/real.js", "closed.html",
                 "docs/a.html", "guide/index.html", "img/a.png"):
        write(root / name, name)
    write(root / "_redirects", "\ufeff# moved\r\n\r\n" + "\r\n".join([
        "https://old.test/*  https://new.test/:splat  301!",
        "/first\t/one\t302  # comment", "/first /two",
        "/news/* /blog/:splat",
        "/d/:year/:slug /posts/:slug?y=:year",
        "/store id=:id /items/:id",
        "/kept /gone", "/forced /gone 302!", "/docs /docs/a", "/guide /gone",
        "/caf%C3%A9 /é#top", "/slash /slash/", "/wiki/Special:Search /search",
        "/pics/*.jpg /img/:splat.png 200",
        "/app/* /app/index.html 200", "/home /app 200",
        "/shop/* /closed 410", "/out/* /:splat"]))
    server = baton.serve(site=ON)
    check(server, {
        "/first?a=1": "/one?a=1", "/first/": "/one", "/news": "/blog/", "/news/a/b/": "/blog/a/b/",
        "/newsx": 404, "/d/20&20/a%20b": "/posts/a%20b?y=20%2620", "/d/2020": 404,
        "/store?id=%0d%0a7": "/items/%0D%0A7", "/store": 404,
        "/kept": "kept.html", "/forced": "/gone", "/docs": "/docs/a", "/guide": "./guide/",
        "/caf%c3%a9": "/%C3%A9#top", "/slash": "/slash/", "/slash/": 404,
        "/wiki/Special:Search": "/search", "/wiki/Specialx": 404,
        "/pics/a.jpg": "img/a.png", "/app/u/7": "app/index.html", "/app/real.js": "app/real.js",
        "/home": "app/index.html", "/out/%5Cother.test": "/%5Cother.test"})
    check(server, {"/f.txt?q": "https://new.test/f.txt?q"}, {"Host": "old.test"})
    assert [server.get(path).status for path in ("/first", "/news")] == [302, 301]
    assert (server.get("/shop/a").status, server.get("/shop/a").body) == (410, b"closed.html")
    assert "skipped" not in server.stderr()


def test_headers_merge_and_the_config_wins(client_for, root):
    for name in "a/b/x.svg", "film/up", "game.wasm.br":
        write(root / name, "x")
    write(root / "_headers", """
/*
  X-All: 1
  X-Frame-Options: ALLOWALL
  ! Strict-Transport-Security
/*.svg
  cache-control: max-age=60
  cache-control: immutable
  X-All: 2
/film/:title
  ! X-All
  X-Title: is :title
/*.wasm.br
  Content-Type: application/wasm
  Content-Encoding: br
""")
    own = {"x-frame-options": "DENY", "strict-transport-security": "max-age=1"}
    client = client_for(site={**ON, "headers": own})
    for path, expected in {
            "/a/b/x.svg": {**own, "x-all": "2", "cache-control": "max-age=60, immutable"},
            "/gone.svg": {"x-all": "2", "cache-control": "no-store"},
            "/film/up": {"x-all": None, "x-title": "is up"},
            "/film/%0d%0aa:b": {"x-title": "is %0D%0Aa:b"},
            "/game.wasm.br": {"content-type": "application/wasm", "content-encoding": "br"},
    }.items():
        headers = client.get(path).headers
        assert {name: headers.get(name) for name in expected} == expected, path


def test_rules_lift_no_guard_and_are_never_served(baton, root):
    for name in "staff/pay.html", ".env":
        write(root / name, "secret")
    write(root / "_headers", "# secret")
    write(root / "_redirects", "# secret\n/staff/* /f.txt 200!\n/w/* /:splat 200\n/e/* /:splat 404"
                               "\n/q p=:p /a/:p 200\n")
    (root / "link").symlink_to("_redirects")
    (root / "index.html").unlink()
    server = baton.serve(site={**ON, "listing": True,
                               "route": [{"path": "/staff/**", "allow": []}]})
    check(server, {"/staff/x": 403, "/w/staff/pay": 403, "/q?p=../staff/pay": 403, "/w/.env": 404,
                   "/q?p=../../x": 404, "/_redirects": 404, "/_headers": 404, "/link": 404,
                   "/w/_headers": 404})
    for path in "/e/staff/pay", "/e/.env", "/e/_headers":
        assert server.get(path).body == b"404 Not Found\n"
    listing = json.loads(server.get("/", {"Accept": "application/json"}).body)
    assert not {"_headers", "_redirects"} & {item["name"] for item in listing}


def test_a_rewrite_counts_once_under_the_rate_of_its_target(baton, root):
    write(root / "_redirects", "/w /f.txt 200")
    server = baton.serve(site={**ON, "route": [{"path": "/f.txt", "rate": "2/h"}]})
    assert [server.get("/w").status for _ in range(3)] == [200, 200, 429]


def test_rules_are_as_fresh_as_the_deploy(baton, folder):
    for n in "12":
        write(folder / n / "_redirects", f"/a /{n}")
    relink(folder / "current", "1")
    server = baton.serve(site={**ON, "root": "current"})
    for _ in range(3):
        check(server, {"/a": "/1"})
    relink(folder / "current", "2")
    check(server, {"/a": "/2"})
    write(folder / "2" / "_redirects", "/a /3")
    check(server, {"/a": "/3"})
    (folder / "2" / "_redirects").unlink()
    write(folder / "2" / "_headers", "/a\n X-New: 1")
    assert (server.get("/a").status, server.get("/a").headers["x-new"]) == (404, "1")


def test_bad_lines_are_logged_by_number_and_skipped(baton, root):
    bad = ["/a", "/a /b 999", "/a /b 302 Country=nz", "/a b",
           "/a b.test/x", "/a //b.test/ 200", "/a //:a/", "/a ftp://b.test/", "htps://a.test/a /b",
           "/*/* /b", "/:a https://:a.test/"]
    write(root / "_redirects", "\n".join([*bad, "/a /good"]))
    write(root / "_headers", "X-Early: 1\n/*\n Content-Length: 1\n Bad Name: a\n X-Good: 1\n"
                             "/*/*\n X-Orphan: 1")
    server = baton.serve(site=ON)
    headers = server.get("/a").headers
    assert (headers["location"], headers["x-good"]) == ("/good", "1")
    assert not {"x-early", "x-orphan"} & set(headers)
    for name, lines in ("_redirects", range(1, len(bad) + 1)), ("_headers", (1, 3, 4, 6, 7)):
        for line in lines:
            server.wait_for_error(f"/{name}:{line}: skipped: ")


def test_a_file_of_up_to_a_mebibyte_is_read(baton, root):
    rules = "".join(f"/old/{n} /new/{n}\n" for n in range(5000))
    write(root / "_redirects", rules.ljust(1 << 20, "#"))
    server = baton.serve(site=ON)
    check(server, {"/old/4999": "/new/4999"})
    write(root / "_redirects", rules.ljust((1 << 20) + 1, "#"))
    check(server, {"/old/4999": 500, "/f.txt": 500})
    server.wait_for_error("has a rule file of over 1 MiB")


def test_rules_with_a_wildcard_are_skipped_after_the_first_thousand(baton, root):
    write(root / "_redirects", "".join(f"/{n}/* /new\n" for n in range(1001)) + "/plain /new\n")
    server = baton.serve(site=ON)
    check(server, {"/999/a": "/new", "/1000/a": 404, "/plain": "/new"})
    server.wait_for_error("_redirects:1001: skipped")


def test_a_file_that_cannot_be_read_fails_requests_until_it_can(unprivileged):
    rules = write(unprivileged.root / "_redirects", "/f.txt /new 302!")
    rules.chmod(0)
    server = unprivileged.serve(site=ON)
    check(server, {"/f.txt": 500})
    rules.chmod(0o644)
    check(server, {"/f.txt": "/new"})


def test_start_up_says_when_they_are_not_obeyed(baton, root):
    write(root / "_redirects", "/a /b")
    server = baton.serve()
    server.wait_for_error("_redirects is served as a file; to obey it, set rule_files = true")
    check(server, {"/a": 404, "/_redirects": "/a /b"})
