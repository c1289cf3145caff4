"""Content codings, made by baton or found beside the file."""

import gzip
import os

import brotli
import pytest
import zstandard

from harness.load import repeating
from harness.status import metrics, status_listener
from harness.system import KIB, MIB, noise, replace, write
from harness.wire import request

TEXT = b"".join(b".rule%d { color: red }\n" % n for n in range(500))
OTHER = TEXT.replace(b"red", b"tan")
CODINGS = {
    "gzip": (".gz", gzip.compress, gzip.decompress),
    "br": (".br", brotli.compress, brotli.decompress),
    "zstd": (".zst", zstandard.compress, zstandard.decompress),
}
GZIP = {"Accept-Encoding": "gzip"}


def decoded(response):
    coding = response.headers.get("content-encoding")
    return CODINGS[coding][2](response.body) if coding else response.body


@pytest.fixture(autouse=True)
def style(root):
    return write(root / "a.css", TEXT, 1000)


def test_each_coding_has_its_own_tag(client):
    tags = {}
    for coding in ("identity", *CODINGS):
        accept = {"Accept-Encoding": coding}
        response = client.get("/a.css", accept)
        assert response.headers.get("content-encoding", "identity") == coding
        assert response.headers["content-type"].startswith("text/css")
        assert decoded(response) == TEXT
        head = client.request("HEAD", "/a.css", accept)
        assert head.headers["content-length"] == str(len(response.body))
        for other in tags.values():
            assert client.get("/a.css", {**accept, "If-None-Match": other}).status == 200
        tag = tags[coding] = response.headers["etag"]
        again = client.get("/a.css", {**accept, "If-None-Match": tag})
        assert (again.status, again.headers["etag"]) == (304, tag)
        assert response.headers["vary"] == again.headers["vary"] == "Accept-Encoding"


def test_negotiation(client):
    expected = {"br;q=0": None, "not-br": None, "gzip, deflate, br": "br", "": None, "*": "br",
                "gzip, zstd": "zstd", "br;q=0, *": "zstd", "br;q=0.5, GZIP": "gzip",
                "gzip;q=0.5, identity": None, "br ; q=0.000, gzip": "gzip"}
    assert {accept: client.get("/a.css", {"Accept-Encoding": accept}).headers.get(
        "content-encoding") for accept in expected} == expected


def test_a_range_is_of_the_file_as_it_is(client):
    tag = client.get("/a.css", GZIP).headers["etag"]
    response = client.get("/a.css", {**GZIP, "Range": "bytes=10-19"})
    assert (response.status, response.body) == (206, TEXT[10:20])
    assert "content-encoding" not in response.headers
    assert response.headers["vary"] == "Accept-Encoding"
    resumed = client.get("/a.css", {**GZIP, "Range": "bytes=10-", "If-Range": tag})
    assert (resumed.status, decoded(resumed)) == (200, TEXT)


def test_what_goes_out_as_it_is(client_for, root):
    files = {"tiny.txt": b"a" * 255, "noise.txt": noise(4 * KIB), "a.png": TEXT, "off.css": TEXT,
             "huge.txt": b"a" * (MIB + 1)}
    client = client_for(limits={"cache_size": "4MiB"},
                        site={"route": [{"path": "/off.css", "compress": False}]})
    for name, content in files.items():
        write(root / name, content)
        assert client.get("/" + name, GZIP).body == content, name


@pytest.mark.parametrize("repeats", [1, 100], ids=["small", "large"])
def test_a_version_is_compressed_once(baton, style, repeats):
    server = baton.serve(status=status_listener())
    crowd = [server.connect() for _ in range(20)]
    for count, content in enumerate((TEXT * repeats, OTHER * repeats), 1):
        write(style, content, 1000)
        for _ in range(2):
            for connection in crowd:
                connection.send(request("/a.css", GZIP))
            assert all([gzip.decompress(c.read_response().body) == content for c in crowd])
        assert metrics(server)["baton_compressions_total"] == count


def test_a_file_that_keeps_changing_is_still_answered(server, style):
    versions = iter(range(10**9))

    def fetch():
        assert decoded(server.get("/a.css", GZIP)).startswith(TEXT)

    with repeating(lambda: replace(style, TEXT * 10 + b"%d" % next(versions)), fetch, fetch):
        for _ in range(10):
            fetch()


@pytest.mark.parametrize("coding", CODINGS)
def test_a_neighbour_is_sent_while_it_is_fresh(client, root, style, coding):
    extension, compress, _ = CODINGS[coding]
    accept = {"Accept-Encoding": "gzip, br, zstd"}
    neighbour = write(root / f"a.css{extension}", compress(TEXT), 1000)
    os.utime(style, (1000.9, 1000.9))
    response = client.get("/a.css", accept)
    assert (response.headers["content-encoding"], response.body) == (coding, neighbour.read_bytes())
    assert response.headers["content-type"].startswith("text/css")
    assert "content-encoding" not in client.get(f"/a.css{extension}", accept).headers
    assert client.get("/a.css").body == TEXT
    write(style, OTHER, 1001)
    assert decoded(client.get("/a.css", accept)) == OTHER


def test_a_neighbour_does_not_outlive_a_rollback_or_its_original(client, root, style):
    write(root / "a.css.gz", gzip.compress(TEXT), 1000)
    assert decoded(client.get("/a.css", GZIP)) == TEXT
    while write(style, OTHER, 500).stat().st_ctime_ns <= (root / "a.css.gz").stat().st_ctime_ns:
        pass
    assert decoded(client.get("/a.css", GZIP)) == OTHER
    style.unlink()
    assert client.get("/a.css", GZIP).status == 404


def test_a_neighbour_still_being_written_is_not_sent(client, root):
    """`gzip -k` writes its output in place."""
    write(root / "a.css.gz", gzip.compress(TEXT)[:100])
    assert decoded(client.get("/a.css", GZIP)) == TEXT


def test_a_stale_neighbour_that_was_copied_last_is_not_sent(client, root, style):
    """`cp -r` and `git checkout` give both files new times."""
    write(style, OTHER)
    write(root / "a.css.gz", gzip.compress(TEXT))
    assert decoded(client.get("/a.css", GZIP)) == OTHER
