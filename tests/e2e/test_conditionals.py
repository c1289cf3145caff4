"""Validators and conditional requests (RFC 9110 §8.8 and §13)."""

import shutil
from email.utils import parsedate_to_datetime

import pytest

from harness.system import MIB, noise, replace, write

EARLIER = "Tue, 14 Nov 2023 22:13:19 GMT"
MODIFIED = "Tue, 14 Nov 2023 22:13:20 GMT"
LATER = "Tue, 14 Nov 2023 22:13:21 GMT"


@pytest.fixture
def tag(client, root):
    """The tag of /p.html. Its mtime has a fraction of a second, which dates cannot express."""
    write(root / "p.html", "page", mtime=1_700_000_000.5)
    return client.get("/p.html").headers["etag"]


def statuses(client, name, values):
    return {client.get("/p.html", {name: value}).status for value in values}


def test_if_none_match(client, tag):
    assert statuses(client, "If-None-Match", [tag, f"W/{tag}", f'"x", {tag}', "*"]) == {304}
    assert statuses(client, "If-None-Match", [f'"a,b",W/{tag} , "y"']) == {304}
    assert statuses(client, "If-None-Match", ['"x"', '"x", W/"y"', tag[:-2] + '"', '"*"']) == {200}


def test_if_match(client, tag):
    assert statuses(client, "If-Match", [tag, f'"x", {tag}', "*"]) == {200}
    assert statuses(client, "If-Match", ['"x"', f"W/{tag}"]) == {412}


def test_if_modified_since(client, tag):
    obsolete = ["Tuesday, 14-Nov-23 22:13:20 GMT", "Tue Nov 14 22:13:20 2023"]
    assert statuses(client, "If-Modified-Since", [MODIFIED, *obsolete]) == {304}
    assert statuses(client, "If-Modified-Since", [EARLIER, LATER, "nonsense"]) == {200}


def test_if_unmodified_since(client, tag):
    assert statuses(client, "If-Unmodified-Since", [MODIFIED, LATER, "nonsense"]) == {200}
    assert statuses(client, "If-Unmodified-Since", [EARLIER]) == {412}


def test_precedence(client, tag):
    for headers, status in (
            ({"If-None-Match": tag, "If-Modified-Since": EARLIER}, 304),
            ({"If-None-Match": '"x"', "If-Modified-Since": MODIFIED}, 200),
            ({"If-Match": tag, "If-Unmodified-Since": EARLIER}, 200),
            ({"If-Match": '"x"', "If-None-Match": tag}, 412),
            ({"If-None-Match": tag, "Range": "bytes=0-1"}, 304),
            ({"If-Match": '"x"', "Range": "bytes=500-"}, 412)):
        assert client.get("/p.html", headers).status == status, headers


def test_a_304_repeats_what_a_cache_needs(client, tag):
    for method in ("GET", "HEAD"):
        response = client.request(method, "/p.html", {"If-None-Match": tag})
        assert response.status == 304
        assert response.headers["etag"] == tag
        assert response.headers["cache-control"] == "no-cache"
        assert "date" in response.headers
    assert client.get("/p.html").body == b"page"


def test_a_missing_file_ignores_conditions(client):
    for name in ("If-None-Match", "If-Match"):
        assert client.get("/missing", {name: "*"}).status == 404


def test_after_a_roll_back_the_tag_decides(client, root, tag):
    replace(root / "p.html", "older", mtime=1_600_000_000)
    response = client.get("/p.html", {"If-None-Match": tag, "If-Modified-Since": MODIFIED})
    assert (response.status, response.body) == (200, b"older")


@pytest.mark.parametrize("size", [10, MIB, 3 * MIB])
def test_new_content_with_a_fixed_mtime_gets_a_new_tag(client, root, size):
    for mtime in (0, 1, 499_162_500):  # Image builds, Nix and npm.
        content = bytearray(size)
        write(root / f"{mtime}.bin", content, mtime)
        tag = client.request("HEAD", f"/{mtime}.bin").headers["etag"]
        content[size // 3] = 1
        replace(root / f"{mtime}.bin", content, mtime)
        response = client.get(f"/{mtime}.bin", {"If-None-Match": tag})
        assert (response.status, response.body == content) == (200, True), mtime
        assert response.headers["etag"] != tag


@pytest.fixture
def replica_tags(baton, client_for):
    """Gives a path's tags on two servers, one for each root."""
    clients = [client_for(),
               client_for(path=baton.folder / "replica.toml", site={"root": baton.second_root()})]
    return lambda path: [client.request("HEAD", path).headers["etag"] for client in clients]


def test_replicas_agree_on_small_files_whatever_their_mtimes(baton, replica_tags):
    for size in (0, 10, MIB):
        write(baton.root / f"{size}.bin", noise(size), mtime=1_600_000_000)
        write(baton.second_root() / f"{size}.bin", noise(size), mtime=1_700_000_000)
        first, second = replica_tags(f"/{size}.bin")
        assert first == second, size


def test_replicas_agree_on_large_files_that_keep_real_mtimes(baton, replica_tags):
    shutil.copy2(write(baton.root / "large.bin", noise(2 * MIB)), baton.second_root())
    first, second = replica_tags("/large.bin")
    assert first == second


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_after_a_roll_back_the_date_alone_does_not_validate(client, root, coding):
    write(root / "a.js", "new;" * 100, mtime=1_700_000_000)
    headers = {"If-Modified-Since": MODIFIED, "Accept-Encoding": coding}
    assert client.get("/a.js", headers).status == 304
    replace(root / "a.js", "old;" * 100, mtime=1_600_000_000)
    assert client.get("/a.js", headers).status == 200
    assert client.get("/a.js", {"Range": "bytes=1-", "If-Range": MODIFIED}).status == 200


@pytest.mark.parametrize("mtime", [0, 1])
def test_the_date_that_build_tools_give_every_file_validates_nothing(server, root, mtime):
    write(root / "built.txt", "text", mtime)
    date = f"Thu, 01 Jan 1970 00:00:0{mtime} GMT"
    assert server.get("/built.txt", {"If-Modified-Since": date}).status == 200


def test_no_date_stands_for_two_versions(client, root):
    seen = []
    for version in range(20):
        write(root / "a.txt", f"version {version:02}")
        for date in seen:
            for field in "If-Modified-Since", "If-Range":
                reply = client.get("/a.txt", {field: date, "Range": "bytes=0-"})
                assert reply.status == (200 if field == "If-Range" else 206)
        reply = client.get("/a.txt")
        seen = [reply.headers["last-modified"]]
        assert parsedate_to_datetime(seen[0]) <= parsedate_to_datetime(reply.headers["date"])
