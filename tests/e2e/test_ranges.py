"""Range requests (RFC 9110 §14)."""

import re

import pytest

from harness.system import MIB, noise, replace, sparse, write

HUNDRED = bytes(range(100))
MODIFIED = "Tue, 14 Nov 2023 22:13:20 GMT"


@pytest.fixture
def ask(client, root):
    """Asks for ranges of a 100-byte file."""
    write(root / "r.bin", HUNDRED, mtime=1_700_000_000)
    return lambda ranges, headers=None: client.get("/r.bin", {"Range": ranges, **(headers or {})})


def parts(response):
    """The (headers, bytes) of each part of a multipart/byteranges body."""
    match = re.fullmatch(r"multipart/byteranges; boundary=(\S+)", response.headers["content-type"])
    preamble, *chunks, end = (b"\r\n" + response.body).split(b"\r\n--" + match[1].encode())
    assert (preamble.strip(), end.strip()) == (b"", b"--")
    found = []
    for chunk in chunks:
        head, _, data = chunk.partition(b"\r\n\r\n")
        found.append((dict(line.lower().split(": ") for line in head.decode().split("\r\n")[1:]),
                      data))
    return found


def test_one_range(ask):
    for ranges, first, last in (("0-0", 0, 0), ("10-19", 10, 19), ("40-5000", 40, 99),
                                ("99-", 99, 99), ("0-", 0, 99), ("-3", 97, 99),
                                ("5-9,200-300", 5, 9)):
        response = ask(f"bytes={ranges}")
        assert response.status == 206, ranges
        assert response.headers["content-range"] == f"bytes {first}-{last}/100"
        assert response.body == HUNDRED[first:last + 1]


def test_a_range_carries_the_headers_of_the_whole(client, ask):
    whole, part = client.get("/r.bin"), ask("bytes=1-2")
    for name in ("etag", "last-modified", "content-type", "x-content-type-options"):
        assert part.headers[name] == whole.headers[name]


def test_bounds_past_the_file_select_all_of_it(ask):
    for ranges in ("bytes=-5000", "bytes=0-" + "9" * 30, "bytes=-" + "9" * 30):
        response = ask(ranges)
        assert response.status in (200, 206), ranges
        assert response.body == HUNDRED


def test_a_range_that_selects_nothing_is_416(ask):
    for ranges in ("100-", "100-200", "-0", "200-300,400-"):
        response = ask(f"bytes={ranges}")
        assert (response.status, response.headers["content-range"]) == (416, "bytes */100"), ranges


def test_an_unusable_header_selects_the_whole_file(ask):
    for ranges in ("bytes=", "bytes=-", "bytes=a-b", "bytes=9-1", "bytes=1-2-3", "lines=1-2", "1"):
        response = ask(ranges)
        assert (response.status, response.body) == (200, HUNDRED), ranges


def test_an_empty_file_ignores_ranges(client, root):
    write(root / "empty", "")
    for ranges in ("bytes=0-", "bytes=-1"):
        response = client.get("/empty", {"Range": ranges})
        assert (response.status, response.body) == (200, b""), ranges


def test_errors_ignore_ranges(client):
    response = client.get("/missing", {"Range": "bytes=0-1"})
    assert (response.status, response.body) == (404, client.get("/missing").body)


@pytest.mark.parametrize("size, ranges", [
    (1000, [(0, 9), (990, 999)]),
    (3 * MIB, [(1, 9), (5000, MIB + 7), (3 * MIB - 10, 3 * MIB - 1)]),
])
def test_several_ranges(client, root, size, ranges):
    content = noise(size)
    write(root / "v.mp4", content)
    response = client.get("/v.mp4", {"Range": "bytes=" + ", ".join(f"{a}-{b}" for a, b in ranges)})
    assert response.status == 206
    assert "content-range" not in response.headers
    assert parts(response) == [
        ({"content-type": "video/mp4", "content-range": f"bytes {a}-{b}/{size}"}, content[a:b + 1])
        for a, b in ranges]


def test_a_range_of_a_large_file(client, big):
    response = client.get("/big.bin", {"Range": f"bytes={MIB + 1}-{3 * MIB}"})
    assert (response.status, response.body == big[MIB + 1:3 * MIB + 1]) == (206, True)


def test_ranges_cannot_multiply_a_file(ask):
    def single_bytes(count):
        return "bytes=" + ",".join(f"{3 * n}-{3 * n}" for n in range(count))

    assert len(parts(ask(single_bytes(32)))) == 32
    for ranges in (single_bytes(33), "bytes=0-,0-", "bytes=0-60,40-99"):
        response = ask(ranges)
        assert (response.status, response.body) == (200, HUNDRED), ranges


def test_if_range_needs_an_exact_validator(client, ask):
    tag = client.get("/r.bin").headers["etag"]
    for validator, status in ((tag, 206), (MODIFIED, 206), (f"W/{tag}", 200), ('"other"', 200),
                              ("Tue, 14 Nov 2023 22:13:21 GMT", 200),
                              ("Tue, 14 Nov 2023 22:13:19 GMT", 200), ("nonsense", 200)):
        assert ask("bytes=0-9", {"If-Range": validator}).status == status, validator


def test_resuming_a_changed_file_gets_all_of_the_new_one(client, root, ask):
    tag = client.get("/r.bin").headers["etag"]
    replace(root / "r.bin", HUNDRED[::-1], mtime=1_700_000_000)
    for ranges in ("bytes=50-", "bytes=500-"):
        response = ask(ranges, {"If-Range": tag})
        assert (response.status, response.body) == (200, HUNDRED[::-1])


def test_offsets_past_four_gibibytes(client, root):
    size = 5 * 1024 * MIB
    sparse(root / "huge.bin", size, tail=b"end")
    assert client.request("HEAD", "/huge.bin").headers["content-length"] == str(size)
    response = client.get("/huge.bin", {"Range": "bytes=-3"})
    assert (response.status, response.body) == (206, b"end")
    assert response.headers["content-range"] == f"bytes {size - 3}-{size - 1}/{size}"


def test_head_gets_the_head_of_a_ranged_get(client, root):
    write(root / "r.txt", "0123456789" * 100, mtime=1_700_000_000)
    for value, status in (("0-", 206), ("-5", 206), ("0-1,5-6", 206), ("5000-", 416)):
        headers = {"Range": f"bytes={value}", "Accept-Encoding": "gzip"}
        head, get = client.request("HEAD", "/r.txt", headers), client.get("/r.txt", headers)
        del head.headers["date"], get.headers["date"]
        assert (head.status, head.headers) == (status, get.headers)
    assert client.request("HEAD", "/r.txt", {"Range": "bytes=0-", "If-Range": '"x"'}).status == 200
