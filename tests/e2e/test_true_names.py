"""Guards go by a file's own name, whichever spelling or chain of links led to it."""

import re

import pytest

from harness.server import no_leak_check
from harness.slow_disk import SlowDisk
from harness.system import needs, needs_root, wait_for, write

GUARDS = [{"path": ["/**/staff/**", "/**/board/**", "/**/Ünï"], "allow": []},
          {"regex": r"\.pdf$", "allow": []}]


def statuses(server, expected):
    return {path: server.get(path).status for path in expected}


@pytest.fixture
def folded(folder):
    """A local folder that ignores case, below one that does not.

    Few kernels have casefold. An overlay counts as a local disk, and passes its lookups on to a
    FUSE layer that ignores case.
    """
    disk = SlowDisk(folder / "disk")
    for name in ("staff/pay.txt", "Board/plan.txt", "open/a.txt", "open/b.PDF", "open/Ünï"):
        write(disk.files / name, name)
    disk.ignore_case()
    with disk.mounted(), disk.under_overlay():
        yield disk.root


@needs_root
@pytest.mark.parametrize("top", ["/overlay", ""])
def test_guards_hold_in_a_local_folder_that_ignores_case(baton, folded, top):
    server = baton.serve(site={"root": folded.parent if top else folded, "route": GUARDS,
                               "listing": True})
    expected = {top + path: status for path, status in {
        "/staff/pay.txt": 403, "/Staff/pay.txt": 403, "/STAFF/PAY.TXT": 403,
        "/Board/plan.txt": 403, "/BOARD/plan.txt": 403, "/open/b.PDF": 403, "/open/B.Pdf": 403,
        "/open/%C3%9CN%C3%AF": 403, "/open/a.txt": 200, "/OPEN/A.txt": 200}.items()}
    for _ in range(3):
        assert statuses(server, expected) == expected
    listing = server.get(top + "/").body
    assert b"open/" in listing and b"Board" not in listing


def test_names_that_differ_in_case_stay_apart_on_an_ordinary_disk(baton, root):
    for name in ("staff/a", "STAFF/a", "Staff/a", "b.pdf", "B.PDF", "文書/一", "a b/é.txt", "1/2"):
        write(root / name, name)
    (root / "a b").chmod(0o711)
    server = baton.serve(site={"route": GUARDS})
    expected = {"/staff/a": 403, "/STAFF/a": 200, "/Staff/a": 200, "/b.pdf": 403, "/B.PDF": 200,
                "/%E6%96%87%E6%9B%B8/%E4%B8%80": 200, "/a%20b/%C3%A9.txt": 200, "/1/2": 200}
    for _ in range(3):
        assert statuses(server, expected) == expected


@needs("strace")
def test_with_guards_a_miss_stays_on_the_loop_and_reads_no_folder(baton, root, folder):
    for number in range(51):
        write(root / "docs" / f"page {number}.txt", "x")
    trace = folder / "trace"
    server = baton.serve(site={"route": GUARDS}, log={"access": "off"}, launch={
        "prefix": ["strace", "-D", "-f", "-s40", "-o", trace], "env": no_leak_check()})
    connection = server.connect()
    for number in range(51):
        assert connection.get(f"/docs/page%20{number}.txt").status == 200
    connection.request("OPTIONS", "/end")
    wait_for(lambda: "OPTIONS /end" in trace.read_text(), "the end of the trace")
    calls = trace.read_text().split("GET /docs/page%201.txt")[1]
    opens = re.findall(r'openat2\(\d+, "docs/page.*', calls)
    # The kernel may give up a lookup that meets another program's rename or mount.
    assert len(opens) >= 50 and sum("RESOLVE_CACHED" not in call for call in opens) < 10
    assert "getdents" not in calls


@pytest.fixture
def links_out(baton, root, folder):
    write(folder / "elsewhere" / "file", "secret")
    write(folder / "elsewhere" / "deep" / "other", "secret")
    (folder / "alias").symlink_to(root)
    for name in ("pub", "staff"):
        (root / name).mkdir()
    for link, target in {
            "staff/out": folder / "elsewhere/file", "staff/folder": "../../elsewhere",
            "pub/direct": folder / "elsewhere/file", "pub/relative": "../staff/out",
            "pub/absolute": root / "staff/out", "pub/twice": "relative",
            "pub/out-and-in": folder / "alias/staff/out", "pub/staff-folder": "../staff",
            "pub/folder": "../staff/folder", "pub/deep": "../staff/./folder//deep",
            "pub/open": "direct"}.items():
        (root / link).symlink_to(target)
    return lambda: baton.serve(site={"symlinks": "any", "listing": True,
                                     "route": [{"path": "/staff/**", "allow": []}]})


@pytest.mark.usefixtures("any_kernel")
def test_a_link_out_of_the_root_is_guarded_by_its_last_name_inside(links_out):
    server = links_out()
    expected = {"/pub/direct": 200, "/pub/open": 200, **dict.fromkeys([
        "/pub/relative", "/pub/absolute", "/pub/twice", "/pub/out-and-in", "/pub/staff-folder/out",
        "/pub/folder/file", "/pub/folder/", "/pub/deep/other"], 403)}
    for _ in range(3):
        assert statuses(server, expected) == expected
    listing = server.get("/pub/").body
    assert b"direct" in listing and b"relative" not in listing
