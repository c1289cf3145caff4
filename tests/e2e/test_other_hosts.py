"""Sites that were built for Netlify or Cloudflare Pages behave as they do there."""

import re

import pytest

from harness.outcomes import check
from harness.passwords import entry
from harness.system import write

ON = {"rule_files": True}


def plant(root, *names):
    for name in names:
        write(root / name, name)


@pytest.mark.parametrize("site", [ON, {"clean_urls": True, "spa": True}])
def test_a_page_that_is_asked_for_with_a_slash_redirects(client_for, root, site):
    plant(root, "about.html", "a/b c.html", "both.html", "both/index.html", "blog.html",
          "blog/post.html", "staff.html", ".draft.html")
    write(root / "_redirects", "/* /index.html 200")
    guard = {"path": "/staff.html", "allow": []}
    client = client_for(site={**site, "route": [guard]})
    check(client, {"/about/?a=1": "../about?a=1", "/a/b%20c/": "../b%20c", "/blog/": "../blog",
                   "/a//b%20c/": "/a/b%20c", "/both/": "both/index.html", "/staff/": 403})
    assert client.get("/.draft/").status != 301


def test_the_nearest_404_page_is_sent(baton, root, folder):
    plant(root, "404.html", "de/404.html", "de/docs/a.html", "fr/404.html", "own/404.html",
          "own.html", ".git/404.html")
    users = write(folder / "users", entry("ann", "pw"))
    server = baton.serve(site={**ON, "route": [
        {"path": "/fr/404.html", "auth": {"users": users}},
        {"path": "/own/**", "error_pages": {"404": "/own.html"}}]})
    for path, page in {"/de/gone": "de/404.html", "/de/": "de/404.html", "/dex": "404.html",
                       "/de/docs/" + "a/" * 2000: "de/404.html", "/fr/gone": "404.html",
                       "/own/gone": "own.html", "/.git/x": "404.html"}.items():
        response = server.get(path)
        assert (response.status, response.body.decode()) == (404, page), path


def test_a_later_block_of_headers_wins_unless_the_field_is_a_list(client_for, root):
    write(root / "_headers", """
/*
  X-Frame-Options: DENY
  Cache-Control: max-age=1
  Link: </a>
/f.txt
  X-Frame-Options: SAMEORIGIN
  Cache-Control: public
  Cache-Control: max-age=2
  Link: </b>
/blobs/:digest/*
  Docker-Content-Digest: :digest
  X-Rest: rest is :splat
""")
    client = client_for(site=ON)
    headers = client.get("/f.txt").headers
    assert [headers[name] for name in ("x-frame-options", "cache-control", "link")] == [
        "SAMEORIGIN", "public, max-age=2", "</a>, </b>"]
    headers = client.get("/blobs/sha256:ab/").headers
    assert (headers["docker-content-digest"], headers["x-rest"]) == ("sha256:ab", "rest is")
    assert client.get("/blobs/a;b,c/").headers["docker-content-digest"] == "a%3Bb%2Cc"


def test_patterns_are_read_as_netlify_reads_them(baton, root):
    write(root / "_redirects", "\n".join([
        "old /new", "/u/:user-id /p/:user-id", "/x/:id_big /y/:id_big", "/z/:id /y/:id_big/:idx",
        "/blog* /b/:splat", "/cdn/* //b.test/:splat 302", "/m/*/end /to/:splat", "/n/:1 /y/:1",
        "/out/* /:splat", "* /index.html 200"]))
    server = baton.serve(site=ON)
    check(server, {"/old": "/new", "/u/ann": "/p/ann", "/x/5": "/y/5", "/z/5": "/y/5_big/5x",
                   "/blog": "/b/", "/blog/a/b": "/b/a/b", "/blogx": "/b/x", "/n/7": "/y/7",
                   "/m/end": "/to/", "/out//b.test": "/b.test", "/any/other": "<h1>home</h1>"})
    assert server.get("/cdn/x").headers["location"] == "//b.test/x"
    assert "skipped" not in server.stderr()


def test_only_a_redirect_that_keeps_the_method_answers_a_post(client_for, root):
    write(root / "_redirects", "/a /new 307\n/b /new 308\n/c /new 301\n/f.txt /new 308")
    client = client_for(site=ON)
    statuses = [client.request("POST", path).status for path in ("/a", "/b", "/c", "/f.txt")]
    assert statuses == [307, 308, 405, 405]


def test_a_check_names_each_skipped_line_once_and_strict_fails_on_it(baton, root, folder):
    write(root / "_redirects", "/good /new\n" + "/bad\n" * 30)
    write(folder / "sites" / "a.test" / "_headers", "Stray: 1")
    config = baton.configure(site=[{**ON, "hosts": "a.test"}, {**ON, "hosts": "b.test"},
                                   {**ON, "root": "sites/{host}"}])
    result = baton.run("-c", config, "-t")
    assert result.returncode == 0
    assert re.findall(r"(\w+/_\w+:\d+): skipped", result.stderr) == [
        *(f"public/_redirects:{line}" for line in range(2, 32)), "test/_headers:1"]
    strict = baton.run("-c", config, "-t", "--strict")
    assert (strict.returncode, "is valid" in strict.output) == (1, False)
    assert baton.run("-c", baton.configure(site={**ON, "root": baton.second_root()}), "-t",
                     "--strict").returncode == 0


def test_a_flag_previews_a_build(baton, root):
    plant(root, "about.html")
    write(root / "_redirects", "/old /about")
    server = baton.start(root, "--rule-files", "-p", "0", "--user", baton.user)
    check(server, {"/old": "/about", "/about": "about.html", "/_redirects": 404})


def test_a_variant_that_is_older_than_its_picture_is_not_sent(baton, root):
    for name in "a.jpg", "a.jpg.webp", "a.avif":
        write(root / name, name, mtime=1_700_000_000)
    server = baton.serve(site={"variants": ["avif", "webp"]})
    accept = {"Accept": "image/avif,image/webp"}
    check(server, {"/a.jpg": "a.avif"}, accept)
    write(root / "a.jpg", "new")
    check(server, {"/a.jpg": "new"}, accept)
    write(root / "a.jpg.webp", "new webp")
    check(server, {"/a.jpg": "new webp"}, accept)


@pytest.mark.parametrize("authority, host, status", [
    ("a.test:80", "a.test", 200), ("A.test", "a.test:443", 200), ("a.test:81", "a.test", 400),
    ("a.test", "b.test", 400)])
def test_authority_and_host_may_differ_in_a_default_port(baton, authority, host, status):
    connection = baton.serve_tls().connect_http2()
    block = connection.encoder.encode([(":method", "GET"), (":scheme", "https"), (":path", "/"),
                                       (":authority", authority), ("host", host)])
    assert connection.finish(connection.put_block(connection.new_stream(), block)).status == status


def test_a_log_for_each_host_is_refused_with_the_way_to_get_one(baton):
    result = baton.run("-c", baton.configure(site={"access_log": "{host}.log"}), "-t")
    assert (result.returncode, "put {host} in the format" in result.stderr) == (1, True)


@pytest.mark.parametrize("fault", ["closed", "dangling"])
def test_explain_and_status_say_what_is_wrong_with_a_root(unprivileged, fault):
    broken = unprivileged.folder / "broken"
    if fault == "closed":
        write(broken / "index.html", "x").parent.chmod(0)
    else:
        broken.symlink_to("releases/7")
    cause = "may not enter" if fault == "closed" else "a link to releases/7"
    server = unprivileged.serve(site=[{"hosts": "a.test"}, {"hosts": "b.test", "root": broken}])
    explained = unprivileged.run("-c", server.config, "--explain", "b.test/").stdout
    assert re.search(f"^status +{server.get('/', {'Host': 'b.test'}).status} ", explained, re.M)
    assert cause in explained and cause in server.must("status").stdout
