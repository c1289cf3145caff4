"""Content codings, made by baton or found beside the file."""

import gzip
import json
import os
import time

import brotli
import pytest
import zstandard

from harness.codings import get_encoded
from harness.load import repeating
from harness.status import metrics, status_listener
from harness.system import KIB, MIB, noise, replace, wait_for, write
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


def test_the_tag_of_any_form_validates_without_that_form_being_made(baton):
    server = baton.serve(status=status_listener())
    tags = {}
    for coding in ("identity", *CODINGS):
        response = server.get("/a.css", {"Accept-Encoding": coding})
        assert response.headers.get("content-encoding", "identity") == coding
        assert response.headers["content-type"].startswith("text/css")
        assert (decoded(response), response.headers["vary"]) == (TEXT, "Accept-Encoding")
        tags[coding] = response.headers["etag"]
        assert tags[coding].startswith("W/") == (coding != "identity")
    assert len(set(tags.values())) == len(tags)

    server = baton.serve(status=status_listener())
    for coding, tag in tags.items():
        for accept in (coding, "gzip, br, zstd", "identity"):
            again = server.get("/a.css", {"Accept-Encoding": accept, "If-None-Match": tag})
            assert (again.status, again.headers["vary"]) == (304, "Accept-Encoding")
            # A cache must not be told to use a stored coding that this request does not take.
            assert (again.headers["etag"] == tag) == (coding in ("identity", *accept.split(", ")))
    several = {**GZIP, "If-None-Match": ", ".join(tags[name] for name in ("br", "gzip", "zstd"))}
    assert server.get("/a.css", several).headers["etag"] == tags["gzip"]
    assert metrics(server)["baton_compressions_total"] == 0


def test_no_form_s_tag_outlives_its_content(client, style):
    tag = client.get("/a.css", GZIP).headers["etag"]
    for almost in (tag.replace("gzip", "other"), tag.replace("-", ""), tag[:-1], 'W/"', "W/"):
        assert client.get("/a.css", {**GZIP, "If-None-Match": almost}).status == 200
    write(style, OTHER, 1000)
    assert decoded(client.get("/a.css", {**GZIP, "If-None-Match": tag})) == OTHER


def test_if_match_takes_only_the_strong_tag_and_gets_those_bytes(client):
    strong, weak = (client.get("/a.css", accept).headers["etag"] for accept in ({}, GZIP))
    assert client.get("/a.css", {**GZIP, "If-Match": strong}).body == TEXT
    assert client.get("/a.css", {**GZIP, "If-Match": weak}).status == 412


def test_a_precompressed_file_has_the_validators_of_its_original(baton, root):
    made = baton.serve().get("/a.css", GZIP)
    packed = write(root / "a.css.gz", gzip.compress(TEXT), 2000).read_bytes()
    server = baton.serve()
    found = server.get("/a.css", GZIP)
    assert found.body == packed
    assert all(found.headers[name] == made.headers[name] for name in ("etag", "last-modified"))
    again = server.get("/a.css", {**GZIP, "If-Modified-Since": made.headers["last-modified"]})
    assert (again.status, again.headers["etag"]) == (304, made.headers["etag"])


@pytest.mark.parametrize("accept, coding", [
    ("br;q=0", None), ("not-br", None), ("", None), ("gzip;q=0.5, identity", None),
    ("gzip, deflate, br", "gzip"), ("*", "zstd"), ("gzip, br, zstd", "zstd"), ("br", "br"),
    ("zstd;q=0, *", "gzip"), ("zstd;q=0.5, GZIP", "gzip"), ("br, gzip;q=0.9", "br"),
    ("zstd ; q=0.000, gzip", "gzip")])
def test_a_first_request_gets_the_quickest_coding_that_it_likes_best(server, accept, coding):
    response = server.get("/a.css", {"Accept-Encoding": accept})
    assert (response.headers.get("content-encoding"), decoded(response)) == (coding, TEXT)


@pytest.mark.parametrize("accept, coding", [("gzip, br, zstd", "br"), ("gzip, zstd", "zstd"),
                                            ("gzip", "gzip")])
def test_a_file_in_demand_gets_its_best_form(server, style, accept, coding):
    def get():
        return server.get("/a.css", {"Accept-Encoding": accept})

    # On text as regular as TEXT, the top levels gain nothing, and the quick form stays.
    for content in (json.__doc__.encode(), pytest.raises.__doc__.encode()):
        write(style, content, 1000)
        quick = get()
        best = wait_for(lambda: (got := get()).body != quick.body and got, "the best form")
        assert decoded(quick) == decoded(best) == content
        assert best.headers["content-encoding"] == coding
        assert len(best.body) < len(quick.body)
        assert coding != "br" or len(best.body) <= len(brotli.compress(content))


def test_a_cold_file_is_compressed_at_once_even_with_little_memory(baton, root):
    server = baton.serve(limits={"cache_size": "1MiB", "buffer_memory": "16MiB"})
    for name, size in (("script.js", 700 * KIB), ("bundle.js", 1900 * KIB)):
        content = write(root / name, noise(size // 2).hex()).read_bytes()
        response = server.get("/" + name, {"Accept-Encoding": "gzip, br, zstd"})
        assert (response.headers["content-encoding"], decoded(response)) == ("zstd", content)
    write(root / "huge.js", b"x" * 8 * MIB)
    assert "content-encoding" not in server.get("/huge.js", GZIP).headers
    server.wait_for_error("huge.js is sent uncompressed: buffer_memory is short")


def test_a_small_file_that_has_left_the_page_cache_is_still_compressed(baton, root):
    """In a crowded cache baton keeps only the tags of such files, and reads them to compress."""
    text = TEXT * 5
    files = [write(root / f"{number}.css", text, 1000) for number in range(20)]
    server = baton.serve(limits={"cache_size": "512KiB"})
    wait_for(lambda: time.time() - files[-1].stat().st_ctime > 2.1, "the files to settle")
    for file in files:
        assert server.get(f"/{file.name}").body == text
    for file in files:
        with open(file) as opened:
            os.fsync(opened)
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        response = server.get(f"/{file.name}", GZIP)
        assert (response.headers["content-encoding"], decoded(response)) == ("gzip", text)


def test_a_file_of_an_unknown_type_is_compressed_if_it_is_text(server, root):
    files = {"map.topojson": TEXT, "feeds.opml": TEXT * 20, "data.unheard-of": b"\0" + TEXT}
    for name, content in files.items():
        write(root / name, content)
        response = server.get("/" + name, GZIP)
        assert decoded(response) == content
        assert ("content-encoding" in response.headers) == ("vary" in response.headers) == (
            b"\0" not in content), name


def test_a_range_is_of_the_file_as_it_is(client):
    tag = get_encoded(client, "/a.css", GZIP).headers["etag"]
    response = client.get("/a.css", {**GZIP, "Range": "bytes=10-19"})
    assert (response.status, response.body) == (206, TEXT[10:20])
    assert "content-encoding" not in response.headers
    assert response.headers["vary"] == "Accept-Encoding"
    resumed = client.get("/a.css", {**GZIP, "Range": "bytes=10-", "If-Range": tag})
    assert (resumed.status, decoded(resumed)) == (200, TEXT)


def test_what_goes_out_as_it_is(client_for, root):
    files = {"tiny.txt": b"a" * 255, "noise.txt": noise(4 * KIB), "a.png": TEXT, "off.css": TEXT,
             "huge.txt": b"a" * (16 * MIB + 1)}
    client = client_for(site={"route": [{"path": "/off.css", "compress": False}]})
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
            assert all([decoded(c.read_response()) == content for c in crowd])
            assert decoded(get_encoded(server, "/a.css", GZIP)) == content
        # Once quickly, and perhaps by now once more for its best form.
        assert count <= metrics(server)["baton_compressions_total"] <= 2 * count


def test_a_file_that_keeps_changing_is_still_answered(server, style):
    versions = iter(range(10**9))

    def fetch():
        assert decoded(server.get("/a.css", GZIP)).startswith(TEXT)

    with repeating(lambda: replace(style, TEXT * 10 + b"%d" % next(versions)), fetch, fetch):
        for _ in range(10):
            fetch()


@pytest.mark.parametrize("coding", CODINGS)
def test_a_precompressed_file_is_sent_while_it_is_fresh(client, root, style, coding):
    extension, compress, _ = CODINGS[coding]
    accept = {"Accept-Encoding": "gzip, br, zstd"}
    packed = write(root / f"a.css{extension}", compress(TEXT), 1000)
    os.utime(style, (1000.9, 1000.9))
    response = get_encoded(client, "/a.css", accept)
    assert (response.headers["content-encoding"], response.body) == (coding, packed.read_bytes())
    assert response.headers["content-type"].startswith("text/css")
    assert "content-encoding" not in client.get(f"/a.css{extension}", accept).headers
    assert client.get("/a.css").body == TEXT
    write(style, OTHER, 1001)
    assert decoded(get_encoded(client, "/a.css", accept)) == OTHER


def test_a_precompressed_file_does_not_outlive_a_rollback_or_its_original(client, root, style):
    write(root / "a.css.gz", gzip.compress(TEXT), 1000)
    assert decoded(get_encoded(client, "/a.css", GZIP)) == TEXT
    while write(style, OTHER, 500).stat().st_ctime_ns <= (root / "a.css.gz").stat().st_ctime_ns:
        pass
    assert decoded(get_encoded(client, "/a.css", GZIP)) == OTHER
    style.unlink()
    assert client.get("/a.css", GZIP).status == 404


def test_a_precompressed_file_still_being_written_is_not_sent(client, root):
    """`gzip -k` writes its output in place."""
    write(root / "a.css.gz", gzip.compress(TEXT)[:100])
    assert decoded(get_encoded(client, "/a.css", GZIP)) == TEXT


def test_a_stale_precompressed_file_that_was_copied_last_is_not_sent(client, root, style):
    """`cp -r` and `git checkout` give both files new times."""
    write(style, OTHER)
    write(root / "a.css.gz", gzip.compress(TEXT))
    assert decoded(get_encoded(client, "/a.css", GZIP)) == OTHER


@pytest.mark.parametrize("window_log, is_used", [(23, True), (24, False), (27, False)])
def test_a_zstd_window_that_browsers_refuse_is_not_sent(server, root, window_log, is_used):
    """RFC 9659. From a pipe, zstd cannot shrink the window to the size of the file."""
    settings = zstandard.ZstdCompressionParameters(window_log=window_log)
    stream = zstandard.ZstdCompressor(compression_params=settings).compressobj()
    packed = write(root / "a.css.zst", stream.compress(TEXT) + stream.flush()).read_bytes()
    assert zstandard.get_frame_parameters(packed).window_size == 1 << window_log
    assert (get_encoded(server, "/a.css", {"Accept-Encoding": "zstd"}).body == packed) == is_used


@pytest.mark.parametrize("coding", CODINGS)
def test_a_precompressed_file_of_any_size_is_used_only_if_it_matches(server, root, coding):
    """The two versions differ in one byte, which no sample sees."""
    extension, compress, _ = CODINGS[coding]
    options = {"gzip": {"compresslevel": 1}, "br": {"quality": 1}, "zstd": {}}[coding]
    new = b"x" * 17 * MIB
    packed = compress(new, **options)
    write(root / "stale.js", new[:MIB] + b"y" + new[MIB + 1:], 1000)
    write(root / f"stale.js{extension}", packed, 2000)
    write(root / "good.js", new, 1000)
    write(root / f"good.js{extension}", packed, 2000)
    accept, connection = {"Accept-Encoding": coding}, server.connect()

    def coding_of(path):
        return connection.request("HEAD", path, accept).headers.get("content-encoding")

    assert coding_of("/stale.js") is None
    assert connection.get("/good.js", accept).body == packed
    assert coding_of("/stale.js") is None


def test_a_match_in_one_coding_says_nothing_about_another(server, root):
    for extension in (".gz", ".br"):
        write(root / f"a.css{extension}", gzip.compress(TEXT, mtime=0))
    for coding in ("gzip", "br"):
        assert decoded(get_encoded(server, "/a.css", {"Accept-Encoding": coding})) == TEXT
