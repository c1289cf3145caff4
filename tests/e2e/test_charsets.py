"""Text is labelled as UTF-8 only if it is, so that a page's own meta tag can apply."""

import gzip

import pytest

from harness.codings import get_encoded
from harness.system import KIB, MIB, write

LABELLED, BARE = "text/html; charset=utf-8", "text/html"
PAGE = "<p>한국어 페이지</p>\n"


@pytest.mark.parametrize("size", [100, 200 * KIB, 17 * MIB], ids=["memory", "disk", "sampled"])
def test_the_label_follows_the_bytes(server, root, size):
    connection = server.connect()
    for encoding, text, expected in (
            ("utf-8", PAGE, LABELLED), ("utf-8-sig", PAGE, LABELLED), ("euc-kr", PAGE, BARE),
            ("latin-1", "café", BARE), ("utf-16", PAGE, BARE), ("iso-2022-jp", "日本語", BARE)):
        unit = text.encode(encoding)
        write(root / f"{encoding}.html", unit * (size // len(unit)))
        response = connection.request("HEAD", f"/{encoding}.html")
        assert response.headers["content-type"] == expected, encoding
        (root / f"{encoding}.html").unlink()


def test_every_form_of_a_page_has_the_same_label(client_for, root):
    page = PAGE.encode("euc-kr") * 100
    for name in ("a.html", "packed.html", "404.html"):
        write(root / name, page)
    write(root / "utf8.html", PAGE * 100)
    for name in ("packed.html", "utf8.html"):
        write(root / f"{name}.gz", gzip.compress((root / name).read_bytes()))
    client = client_for(site={"error_pages": {"404": "/404.html"}})
    accept = {"Accept-Encoding": "gzip"}
    for response in (client.get("/a.html", {"Range": "bytes=0-1"}), client.get("/gone"),
                     get_encoded(client, "/a.html", accept),
                     get_encoded(client, "/packed.html", accept)):
        assert response.headers["content-type"] == BARE
    assert get_encoded(client, "/utf8.html", accept).headers["content-type"] == LABELLED


def test_one_late_byte_counts_and_so_does_an_appended_one(server, root):
    log = write(root / "a.html", "x" * MIB)
    assert server.get("/a.html").headers["content-type"] == LABELLED
    with open(log, "ab") as file:
        file.write(b"\xe9\n")
    assert server.get("/a.html").headers["content-type"] == BARE
