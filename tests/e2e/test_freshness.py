"""A request sent after a change has returned sees the change, cached or not."""

import os
import shutil

import pytest

from harness.load import repeating
from harness.system import MIB, relink, replace, sparse, write
from harness.trees import FIXED_MTIME, SIZES
from harness.wire import request

pytestmark = pytest.mark.usefixtures("any_kernel")


@pytest.fixture
def site(tree):
    """The folder that `warm` serves, through the link tree/current."""
    return tree / "r1"


@pytest.fixture
def warm(client_for, tree):
    """A client that has fetched every file, often enough for it to be watched."""
    client = client_for(site={"root": tree / "current"})
    client.tags = {}
    for path in 3 * ["", "docs/", "docs/page.txt", "link.txt", *SIZES]:
        response = client.get(f"/{path}")
        assert (response.status, response.body[:1]) == (200, b"1")
        client.tags[path] = response.headers["etag"]
    return client


def overwrite_the_middle(path):
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size - 1000)
        file.write(b"changed")


def assert_serves(client, name, content):
    response = client.get(f"/{name}", {"If-None-Match": client.tags[name]})
    assert (response.status, response.body == content) == (200, True), name
    assert response.headers["etag"] != client.tags[name]


@pytest.mark.parametrize("change", [write, replace])
def test_new_content_of_the_same_size_and_mtime(warm, site, change):
    for name, size in SIZES.items():
        change(site / name, b"x" * size, FIXED_MTIME)
        assert_serves(warm, name, b"x" * size)


def test_growing_and_shrinking(warm, site):
    os.truncate(site / "large.bin", 3)
    assert_serves(warm, "large.bin", b"111")
    with open(site / "small.bin", "ab") as file:
        file.write(b"1" * MIB)
    assert_serves(warm, "small.bin", b"1" * (SIZES["small.bin"] + MIB))


def test_deleting_and_creating(warm, site):
    for name in SIZES:
        (site / name).unlink()
        assert warm.get(f"/{name}").status == 404
        write(site / name, "back")
        assert_serves(warm, name, b"back")


def test_changing_an_index(warm, site):
    write(site / "index.html", "x")
    assert_serves(warm, "", b"x")
    shutil.rmtree(site / "docs")
    assert warm.get("/docs/").status == 404
    write(site / "docs", "now a file")
    assert warm.get("/docs").body == b"now a file"


def test_writing_through_a_hard_link(warm, site, tree):
    os.link(site / "small.bin", tree / "alias")
    write(tree / "alias", "x" * 100, FIXED_MTIME)
    assert_serves(warm, "small.bin", b"x" * 100)


def test_swapping_the_root_link(warm, tree):
    for digit in "212":
        relink(tree / "current", f"r{digit}")
        for path in warm.tags:
            assert set(warm.get(f"/{path}").body) == {ord(digit)}, path


def test_a_root_that_goes_and_comes_back(warm, site, tree):
    site.rename(tree / "old")
    assert warm.get("/small.bin").status != 200
    (tree / "r2").rename(site)
    assert_serves(warm, "small.bin", b"2" * 100)


def test_swapping_a_folder_above_the_file(warm, site, tree):
    (site / "docs").rename(tree / "old")
    (tree / "r2" / "docs").rename(site / "docs")
    for path in ("docs/page.txt", "docs/", "link.txt"):
        assert_serves(warm, path, b"2")


def test_pointing_a_link_out_of_the_root(warm, site, tree):
    relink(site / "link.txt", tree / "r2" / "docs" / "page.txt")
    assert warm.get("/link.txt").status == 404


def test_moving_a_folder_out_and_linking_to_it(warm, site, tree):
    """The file is the same inode with the same times; only the way to it has changed."""
    (site / "docs").rename(tree / "moved")
    (site / "docs").symlink_to(tree / "moved")
    for path in ("/docs/page.txt", "/docs/", "/link.txt"):
        assert warm.get(path).status == 404, path


def test_rewrites_within_one_tick_of_the_clock(client, root):
    with open(root / "n.txt", "wb", buffering=0) as file:
        for number in range(300):
            os.pwrite(file.fileno(), b"%03d" % number, 0)
            assert client.get("/n.txt").body == b"%03d" % number


def test_length_tag_and_bytes_come_from_one_version(client, root):
    versions = [b"a" * 10, b"b" * 5000, b"c" * 200_000]
    tags = {}
    for content in versions:
        replace(root / "v.bin", content)
        tags[client.get("/v.bin").headers["etag"]] = content

    with repeating(lambda: [replace(root / "v.bin", content) for content in versions]):
        for _ in range(300):
            response = client.get("/v.bin")
            assert (response.status, response.body == tags[response.headers["etag"]]) == (200, True)


def test_a_cache_smaller_than_the_site_serves_it_all(client_for, aged_tree):
    for size in ("0B", "1KiB"):
        client = client_for(site={"root": aged_tree}, limits={"cache_size": size})
        for digit in "1212":
            for name, length in {**SIZES, "index.html": 1, "docs/page.txt": 1}.items():
                assert client.get(f"/r{digit}/{name}").body.count(digit.encode()) == length
        client.server.quit()


def test_truncating_a_download_closes_the_connection(server, root):
    sparse(root / "big.bin", 64 * MIB)
    download = server.download("/big.bin", queued=request("/f.txt"))
    download.advance(MIB)
    os.truncate(root / "big.bin", 20 * MIB)
    assert download.is_cut_short()
    assert download.body.count(0) == len(download.body), "a reply landed inside the body"
    assert server.get("/f.txt").body == b"first"


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 0), overwrite_the_middle],
                         ids=["truncated", "overwritten"])
def test_a_reply_arrives_whole_though_the_next_is_cut_short(baton, aged_tree, change):
    server = baton.serve(site={"root": aged_tree / "r1"})
    first, second = (server.get(path).body for path in ("/photo.bin", "/medium.bin"))
    connection = server.connect(receive_buffer=4096, segment_size=1400)
    # A connection's first pipelined requests are answered one at a time.
    connection.send(request("/small.bin") * 2)
    assert [connection.read_response().status for _ in range(2)] == [200, 200]
    connection.send(request("/photo.bin") + request("/medium.bin"))
    connection.read_head()
    change(aged_tree / "r1" / "medium.bin")
    # In small steps, so that the end of the first reply is still unsent when the second fails.
    received = b""
    while len(received) < len(first):
        received += connection.read(min(4096, len(first) - len(received)))
        assert server.get("/small.bin").status == 200
    assert received == first
    assert len(connection.read_to_end(allow_reset=True)) < len(second)


def test_rewriting_a_download_in_place_closes_the_connection(server, root, big):
    os.utime(root / "big.bin", (1_700_000_000, 1_700_000_000))
    download = server.download("/big.bin")
    with open(root / "big.bin", "r+b") as file:
        file.write(bytes(len(big)))
    assert download.is_cut_short()


@pytest.mark.parametrize("change", [lambda path: replace(path, "new"), os.unlink],
                         ids=["renamed over", "deleted"])
def test_a_download_outlives_its_name(server, root, big, change):
    download = server.download("/big.bin")
    change(root / "big.bin")
    assert server.get("/big.bin").headers["content-length"] != str(len(big))
    assert download.arrives_as(big)


def test_a_file_sent_from_memory_is_one_version_even_if_rewritten_in_place(baton, tree):
    server = baton.serve(site={"root": tree / "r1"})
    connection = server.connect(receive_buffer=4096)
    connection.send(request("/photo.bin"))
    size = int(connection.read_head().headers["content-length"])
    with open(tree / "r1" / "photo.bin", "r+b") as file:
        file.write(b"2" * size)
    assert set(connection.read(size)) == set(b"1")
