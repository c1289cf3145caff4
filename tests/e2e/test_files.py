"""From a request's path to a file, and the headers that come with it."""

import os
import socket
import stat
import time
from email.utils import parsedate_to_datetime

import pytest

from harness.system import KIB, MIB, descriptors, needs_root, noise, wait_for, write

pytestmark = pytest.mark.usefixtures("any_kernel")


def test_a_file_comes_with_its_validators(client, root):
    write(root / "n.txt", "hello", mtime=1_700_000_000)
    response = client.get("/n.txt")
    assert (response.status, response.body) == (200, b"hello")
    assert response.headers["content-length"] == "5"
    assert response.headers["last-modified"] == "Tue, 14 Nov 2023 22:13:20 GMT"
    assert response.headers["etag"][0] == response.headers["etag"][-1] == '"'
    assert response.headers["accept-ranges"] == "bytes"
    assert abs(parsedate_to_datetime(response.headers["date"]).timestamp() - time.time()) < 60


def test_the_date_of_a_cached_reply_moves_on(client_for, aged_tree):
    client = client_for(site={"root": aged_tree / "r1"})
    first = client.get("/small.bin").headers["date"]
    wait_for(lambda: client.get("/small.bin").headers["date"] != first, "a later Date")


def test_last_modified_is_never_in_the_future(client, root):
    write(root / "n.txt", "hello", mtime=time.time() + 86400)
    headers = client.get("/n.txt").headers
    assert parsedate_to_datetime(headers["last-modified"]) <= parsedate_to_datetime(headers["date"])


def test_sizes_around_every_threshold(client, root):
    for size in (0, 1, 4096, 128 * KIB - 1, 128 * KIB, 128 * KIB + 1, MIB, MIB + 1, 5 * MIB + 3):
        content = noise(size, seed=size)
        write(root / f"{size}.bin", content)
        response = client.get(f"/{size}.bin")
        assert (response.status, response.body == content) == (200, True), size


def test_media_types(client, root):
    types = {
        "m.mjs": "text/javascript; charset=utf-8",
        "s.js": "text/javascript; charset=utf-8",
        "n.txt": "text/plain; charset=utf-8",
        "p.html": "text/html; charset=utf-8",
        "s.min.css": "text/css; charset=utf-8",
        "w.wasm": "application/wasm",
        "P.JPG": "image/jpeg",
        "s.webmanifest": "application/manifest+json",
        "d.json": "application/json",
        "i.svg": "image/svg+xml",
        "i.avif": "image/avif",
        "f.woff2": "font/woff2",
        "v.mp4": "video/mp4",
        "u.unheard-of": "application/octet-stream",
        "v1.html/plain": "application/octet-stream",
    }
    for name in types:
        write(root / name, "x")
    assert {name: client.get(f"/{name}").headers["content-type"] for name in types} == types


def test_nothing_may_be_sniffed(client, root):
    (root / "docs").mkdir()
    for path in ("/", "/f.txt", "/docs", "/missing"):
        assert client.get(path).headers["x-content-type-options"] == "nosniff", path


def test_errors_are_short_text_that_nobody_stores(client, root):
    response = client.get("/missing")
    assert response.status == 404
    assert response.headers["content-type"].startswith("text/plain")
    assert response.headers["cache-control"] == "no-store"
    assert 0 < len(response.body) < 1000
    assert os.fsencode(root) not in response.body


@pytest.mark.parametrize("name, path", [
    ("é.txt", "/%C3%A9.txt"),
    ("é.txt", "/%c3%a9.txt"),
    ("a+b.txt", "/a+b.txt"),
    ("x%2Fy.txt", "/x%252Fy.txt"),
    ("a b", "/a%20b"),
    ("a?b#c", "/a%3Fb%23c"),
    ("a..b", "/a..b"),
    (os.fsdecode(b"\xff.txt"), "/%FF.txt"),
], ids=ascii)
def test_names_are_decoded_once(client, root, name, path):
    write(root / name, "found")
    assert client.get(path).body == b"found"


def test_paths_are_normalised(client):
    for path in ("//f.txt", "/./f.txt", "/a/../f.txt", "/a//b/../../f.txt", "/%66.txt",
                 "/f.txt?", "/f.txt?x=/../%zz"):
        assert client.get(path).body == b"first", path


def test_near_misses_are_not_found(client, root):
    write(root / "a b", "x")
    write(root / "x" / "y.txt", "x")
    for path in ("/a+b", "/x%2Fy.txt", "/x%2fy.txt", "/f.txt/more", "/f.txt/", "/F.TXT"):
        assert client.get(path).status == 404, path


def test_bad_paths_are_the_clients_fault(client):
    for path in ("/../x", "/%2e%2e/x", "/a/../../x", "/%zz", "/%4", "/%"):
        assert client.get(path).status == 400, path
    for path in ("/f.txt%00", "/f%00", "/" + "n" * 300, "/a" * 3000):
        assert 400 <= client.get(path).status < 500, path[:20]


def test_a_folder_serves_its_index(client, root):
    write(root / "docs" / "index.html", "docs")
    assert client.get("/").body == b"<h1>home</h1>"
    response = client.get("/docs/?v=2")
    assert (response.status, response.body) == (200, b"docs")
    assert response.headers["content-type"].startswith("text/html")


def test_indexes_are_tried_in_order(client_for, root):
    for name in ("both/a.txt", "both/b.html", "later/b.html", "odd/a.txt/x", "odd/b.html"):
        write(root / name, name)
    client = client_for(site={"index": ["a.txt", "b.html"]})
    assert client.get("/both/").body == b"both/a.txt"
    assert client.get("/later/").body == b"later/b.html"
    assert client.get("/odd/").body == b"odd/b.html"


def test_a_folder_without_an_index_is_not_listed(client, root):
    write(root / "docs" / "private.txt", "x")
    response = client.get("/docs/")
    assert response.status in (403, 404)
    assert b"private" not in response.body


@pytest.mark.parametrize("name, path, location", [
    ("docs", "/docs", "./docs/"),
    ("a/docs", "/a/docs?v=2", "./docs/?v=2"),
    ("a b", "/a%20b", "./a%20b/"),
    ("a?b", "/a%3Fb", "./a%3Fb/"),
    ("@a", "/@a", "./@a/"),
    ("a\r\nb", "/a%0D%0Ab", "./a%0D%0Ab/"),
    # Browsers would read //host, /\host and https:host as another site.
    ("other.test", "//other.test", "./other.test/"),
    ("\\other.test", "/\\other.test", "./%5Cother.test/"),
    ("https:other.test", "/https:other.test", "./https:other.test/"),
])
def test_a_folder_redirects_to_its_slash(client, root, name, path, location):
    write(root / name / "index.html", "index")
    response = client.get(path)
    assert (response.status, response.headers["location"]) == (301, location)
    assert client.get(path[:path.rindex("/") + 1] + location[2:]).body == b"index"


def test_a_fifo_or_socket_is_not_found(client, root, monkeypatch):
    os.mkfifo(root / "fifo")
    (root / "docs").mkdir()
    os.mkfifo(root / "docs" / "index.html")
    monkeypatch.chdir(root)
    with socket.socket(socket.AF_UNIX) as unix:
        unix.bind("socket")
    assert client.get("/fifo").status == 404
    assert client.get("/socket").status == 404
    assert client.get("/docs/").status in (403, 404)


@needs_root
def test_a_device_is_not_found(client, root):
    try:
        os.mknod(root / "zero", stat.S_IFCHR | 0o644, os.stat("/dev/zero").st_rdev)
    except PermissionError:
        pytest.skip("cannot make devices here")
    assert client.get("/zero").status == 404


def test_head_is_get_without_the_body(client, root, big):
    (root / "docs").mkdir()
    for name in ("f.txt", "big.bin"):
        os.utime(root / name, (1e9, 1e9))  # A new file's Last-Modified moves with the clock.
    for path, status in (("/f.txt", 200), ("/big.bin", 200), ("/docs", 301), ("/missing", 404)):
        head, get = client.request("HEAD", path), client.get(path)
        del head.headers["date"], get.headers["date"]
        assert (head.status, get.status) == (status, status)
        assert head.headers == get.headers


def test_options_lists_the_methods(client):
    for target in ("/f.txt", "*"):
        response = client.request("OPTIONS", target)
        assert (response.status, response.headers["allow"]) == (204, "GET, HEAD, OPTIONS")
        assert "content-length" not in response.headers


def test_other_methods_are_not_allowed(client):
    for method in ("POST", "PUT", "DELETE", "PATCH", "TRACE"):
        response = client.request(method, "/f.txt")
        assert (response.status, response.headers["allow"]) == (405, "GET, HEAD, OPTIONS"), method
    assert client.get("/f.txt").body == b"first"


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["http1"])
def test_no_reply_leaks_a_descriptor(client, big):
    server = client.server
    assert client.get("/f.txt").status == 200
    worker = server.worker()
    before = descriptors(worker)
    tag = client.request("HEAD", "/big.bin").headers["etag"]
    for _ in range(200):
        assert client.request("HEAD", "/big.bin").status == 200
        assert client.get("/big.bin", {"If-None-Match": tag}).status == 304
        assert client.get("/big.bin", {"Range": f"bytes={len(big)}-"}).status == 416
        server.download("/big.bin").abort()
    wait_for(lambda: descriptors(worker) <= before, "the worker to close its descriptors")
