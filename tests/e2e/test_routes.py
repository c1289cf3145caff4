"""Headers, redirects, mounts, error pages, clean URLs and single-page apps."""

import pytest

from harness.system import write
from harness.wire import phrases_of

PAGE = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
YEAR = "public, max-age=31536000, immutable"


def test_headers_merge_by_name(client_for, root):
    write(root / "a" / "b" / "x.txt", "x")
    client = client_for(site={"headers": {"X-A": "site", "X-B": "site", "X-C": "site"}, "route": [
        {"path": "/a/**", "headers": {"x-a": "first", "X-B": "", "X-Content-Type-Options": ""}},
        {"path": ["/none", "/**/*.txt"], "headers": {"X-A": "second"}},
        {"path": "/a/*", "headers": {"X-C": "one segment"}}]})
    headers = client.get("/a/b/x.txt").headers
    assert {k: v for k, v in headers.items() if k.startswith("x-")} == {
        "x-a": "second", "x-c": "site"}
    assert client.get("/").headers["x-a"] == "site"


def test_a_route_by_type_follows_what_is_sent(client_for, root):
    write(root / "a.png", "png")
    client = client_for(site={"route": [{"type": "text/html", "headers": {"X-Kind": "page"}},
                                        {"type": "image/*", "headers": {"X-Kind": "image"}}]})
    kinds = [client.get(path).headers.get("x-kind") for path in ("/", "/a.png", "/f.txt", "/b.png")]
    assert kinds == ["page", "image", None, None]


def test_media_types_can_be_added_and_overridden(client_for, root):
    write(root / "a.trail", "x")
    client = client_for(media_types={"trail": "application/gpx+xml"}, site={
        "route": [{"path": "/f.txt", "headers": {"Content-Type": "application/json"}}]})
    assert client.get("/a.trail").headers["content-type"] == "application/gpx+xml"
    assert client.get("/f.txt").headers["content-type"] == "application/json"


def test_a_missing_asset_is_not_cached_for_a_year(client_for, root):
    write(root / "assets" / "a.js", "a")
    client = client_for(site={"headers": {"X-Frame-Options": "DENY"}, "route": [
        {"path": "/assets/**", "headers": {"Cache-Control": YEAR}}]})
    found, missing = client.get("/assets/a.js"), client.get("/assets/gone.js")
    again = client.get("/assets/a.js", {"If-None-Match": found.headers["etag"]})
    assert found.headers["cache-control"] == again.headers["cache-control"] == YEAR
    assert (missing.status, missing.headers["cache-control"]) == (404, "no-store")
    assert missing.headers["x-frame-options"] == "DENY"


def test_redirects(client_for):
    client = client_for(site={"route": [
        {"path": "/blog/**", "redirect": "https://blog.test/{rest}"},
        {"path": "/old/**", "redirect": "/{rest}", "status": 302},
        {"path": "/q", "redirect": "/find?a=1#top"}]})
    for path, expected in {
        "/blog": (308, "https://blog.test/"),
        "/blog/a/b/?x=%20": (308, "https://blog.test/a/b/?x=%20"),
        "/blog/a%20b%3F%0D%0A": (308, "https://blog.test/a%20b%3F%0D%0A"),
        "/old//other.test": (302, "/other.test"),
        "/old/%5Cother.test": (302, "/%5Cother.test"),
        "/q?b=2": (308, "/find?a=1&b=2#top"),
        "/blogger": (404, None),
    }.items():
        response = client.get(path)
        assert (response.status, response.headers.get("location")) == expected, path


def test_every_error_status_of_rfc_9110_has_its_phrase(client_for):
    statuses = [*range(400, 418), 421, 422, 426, *range(500, 506)]
    client = client_for(site={"route": [{"path": f"/{each}", "status": each} for each in statuses]})
    for status in statuses:
        assert client.get(f"/{status}").body.decode() in [
            f"{status} {phrase}\n" for phrase in phrases_of(status)]


def test_a_status_alone_and_lifting_it(client_for):
    client = client_for(site={"status": 410, "route": [
        {"path": "/ping", "status": 204}, {"path": "/f.txt", "redirect": False}]})
    assert [client.get(path).status for path in ("/", "/ping", "/f.txt")] == [410, 204, 200]


def test_a_mount_serves_its_own_folder_and_nothing_beside_it(client_for, folder):
    write(folder / "static" / "a" / "index.html", "mounted")
    write(folder / "private.txt", "private")
    client = client_for(site={"route": [{"path": "/static/**", "root": "static"}]})
    assert client.get("/static/a/").body == b"mounted"
    assert client.get("/static").headers["location"] == "./static/"
    assert client.get("/static/a").headers["location"] == "./a/"
    assert client.get("/static/../f.txt").body == b"first"
    for path in ("/static../private.txt", "/static/../private.txt", "/static/%2e%2e/private.txt",
                 "/static/..%2fprivate.txt", "/static/f.txt"):
        assert client.get(path).status == 404, path


def test_an_error_page_is_always_whole(client_for, root):
    page = write(root / "404.html", "<p>not here</p>").read_bytes()
    client = client_for(site={"error_pages": {"404": "/404.html"}})
    tag = client.get("/404.html").headers["etag"]
    for headers in ({}, {"Range": "bytes=0-1"}, {"If-None-Match": tag}, {"If-Match": '"x"'}):
        response = client.get("/gone.png", headers)
        assert (response.status, response.body) == (404, page)
        assert response.headers["content-type"].startswith("text/html")
    assert client.request("HEAD", "/gone").headers["content-length"] == str(len(page))
    write(root / "404.html", "edited")
    assert client.get("/gone").body == b"edited"
    (root / "404.html").unlink()
    assert client.get("/gone").body == b"404 Not Found\n"


def test_clean_urls(client_for, root):
    write(root / "about.html", "about")
    write(root / "about" / "team.html", "team")
    write(root / "docs" / "index.html", "docs")
    client = client_for(site={"clean_urls": True})
    assert client.get("/about").body == client.get("/about.html").body == b"about"
    assert client.get("/about").headers["content-type"].startswith("text/html")
    assert client.get("/about/team").body == b"team"
    assert client.get("/docs").headers["location"] == "./docs/"
    assert client.get("/gone").status == 404


def test_an_app_gets_navigations_but_not_missing_assets(client_for):
    client = client_for(site={"spa": True, "route": [
        {"path": "/assets/**", "headers": {"Cache-Control": YEAR}},
        {"path": "/index.html", "headers": {"X-Index": "yes"}}]})
    missing = client.get("/assets/gone.js", {"Accept": "*/*"})
    assert missing.status == 404
    for path in ("/u/j.doe", "/u/", "/assets/gone.js", "/f.txt/x"):
        response = client.get(path, PAGE)
        assert (response.status, response.body) == (200, b"<h1>home</h1>"), path
        assert response.headers["cache-control"] == "no-cache"
        assert response.headers["x-index"] == "yes"
        assert "Accept" in response.headers["vary"].split(", ")
    assert client.get("/f.txt", PAGE).body == b"first"


@pytest.mark.parametrize("settings", [{}, {"root": "public/app"}], ids=["folder", "mount"])
def test_an_app_below_a_path(client_for, root, settings):
    write(root / "app" / "index.html", "app")
    client = client_for(site={"route": [{"path": "/app/**", "spa": True, **settings}]})
    assert client.get("/app/u/1", PAGE).body == b"app"
    assert client.get("/other", PAGE).status == 404


def test_the_flags_for_a_site(baton, root):
    (root / "out.txt").symlink_to(baton.second_root() / "f.txt")
    write(root / "files" / "a.txt", "a")
    common = (root, "--listen", "127.0.0.1:0", "--workers", "1", "--user", baton.user)
    plain = baton.start(*common)
    assert [plain.get(path, PAGE).status for path in ("/u/1", "/files/", "/out.txt")] == [404] * 3
    server = baton.start(*common, "--spa", "--listing", "--symlinks", "any")
    assert server.get("/u/1", PAGE).body == b"<h1>home</h1>"
    assert b'href="a.txt"' in server.get("/files/", PAGE).body
    assert server.get("/out.txt").body == b"second"


def test_raw_utf8_in_a_query_is_accepted(client):
    assert client.get("/f.txt?q=" + "é€".encode().decode("latin-1")).body == b"first"


def test_a_redirect_passes_the_path_on_as_it_was_sent(client_for):
    client = client_for(site={"redirect": "https://a.test/{rest}", "route": [
        {"path": "/in/**/edit", "redirect": "/{rest}/x"},
        {"path": "/find/**", "redirect": "/?q={rest}"}]})
    for path in ("/x%2Fy", "/x%2fy/", "/@a/(b)", "/%40a/%28b%29", "/a:b,c;d=e+f", "/caf%c3%a9",
                 "/web/https://b.test/", "/.git/x?a=%2F"):
        assert client.get(path).headers["location"] == "https://a.test" + path
    for path, expected in {
        "/a/%2e%2e/@b/./c": "https://a.test/@b/c",
        "/%69n/@a/b%2Fc/edit": "/@a/b%2Fc/x",
        "/in/\\other.test/edit": "/%5Cother.test/x",
        "/in//%2Fother.test/edit": "/%2Fother.test/x",
        "/find/a&b=c+d%2F": "/?q=a%26b%3Dc%2Bd%2F",
    }.items():
        assert client.get(path).headers["location"] == expected


def test_an_encoded_slash_never_names_a_file(client, root):
    write(root / "a%2Fb", "x")
    write(root / "a" / "b", "x")
    assert [client.get(path).status for path in ("/a%2Fb", "/a%252Fb")] == [404, 200]


def test_an_app_gets_paths_that_no_file_may_have(client_for, root):
    write(root / "repo" / ".gitignore", "private")
    write(root / "u" / "a" / "b", "private")
    client = client_for(site={"spa": True, "listing": True})
    for path in ("/u/a%2Fb", "/repo/.gitignore", "/repo/.missing", "/.git/", "/" + "x" * 300):
        response = client.get(path, PAGE)
        assert (response.status, response.body) == (200, b"<h1>home</h1>"), path
    assert client.get("/repo/.gitignore").status == 404


def test_an_app_answers_crawlers_but_not_its_own_scripts(client_for):
    client = client_for(site={"spa": True})
    for path, headers, status in (
            ("/users/7", {}, 200),
            ("/users/7", {"Accept": "*/*"}, 200),
            ("/v1.2/users/", {"Accept": "*/*;q=0.8"}, 200),
            ("/u/j.doe", {"Accept": "*/*", "Sec-Fetch-Dest": "document"}, 200),
            ("/users/7", {**PAGE, "Sec-Fetch-Dest": "empty"}, 200),
            ("/main.js", {"Accept": "*/*"}, 404),
            ("/.well-known/webfinger", {"Accept": "*/*"}, 404),
            ("/users/7", {"Accept": "*/*", "Sec-Fetch-Dest": "empty"}, 404),
            ("/users/7", {"Accept": "*/*", "Sec-Fetch-Dest": "script"}, 404),
            ("/users/7", {"Accept": "application/json, text/plain, */*"}, 404),
            ("/users/7", {"Accept": "image/avif,image/*,*/*;q=0.8"}, 404),
            ("/users/7", {"Accept": "text/html;q=0, */*"}, 404)):
        response = client.get(path, headers)
        assert response.status == status, (path, headers)
        assert {"Accept", "Sec-Fetch-Dest"} <= set(response.headers["vary"].split(", "))


def test_an_app_may_name_its_fallback(client_for, root):
    write(root / "200.html", "shell")
    write(root / "admin" / "index.html", "admin")
    write(root / "staff" / "200.html", "staff")
    client = client_for(site={"spa": "/200.html", "route": [
        {"path": "/200.html", "headers": {"X-Shell": "yes"}},
        {"path": "/admin/**", "spa": True},
        {"path": "/lost/**", "spa": "/gone.html"},
        {"path": "/team/**", "spa": "/staff/200.html"}, {"path": "/staff/**", "allow": []}]})
    assert [client.get(path, PAGE).body for path in ("/", "/u/1", "/admin/u")] == [
        b"<h1>home</h1>", b"shell", b"admin"]
    assert client.get("/u/1", PAGE).headers["x-shell"] == "yes"
    assert [client.get(path, PAGE).status for path in ("/lost/1", "/team/1")] == [404, 403]


def test_a_site_under_maintenance_shows_its_page_and_says_once_when_to_retry(client_for, root):
    write(root / "503.html", "back soon")
    write(root / "410.html", "gone")
    client = client_for(site={
        "status": 503, "error_pages": {"503": "/503.html", "410": "/410.html"},
        "headers": {"Retry-After": "3600"}, "route": [
            {"path": "/f.txt", "status": False}, {"path": "/old", "status": 410},
            {"path": "/quiet", "headers": {"Retry-After": ""}}, {"path": "/once", "rate": "1/m"}]})
    for path in ("/", "/503.html", "/a%2Fb", "/.env", "/once"):
        response = client.get(path)
        assert (response.status, response.body) == (503, b"back soon"), path
        assert response.headers["retry-after"] == "3600"
    assert client.get("/f.txt").body == b"first"
    assert client.get("/old").body == b"gone"
    assert "retry-after" not in client.get("/quiet").headers
    limited = client.get("/once")
    assert limited.status == 429 and int(limited.headers["retry-after"]) <= 60
