"""File systems that are not a plain local disk, imitated with FUSE."""

import json

import pytest

from harness.passwords import entry, login
from harness.slow_disk import SlowDisk
from harness.system import MIB, write
from harness.wire import request

ANN = login("ann", "pw")


@pytest.fixture
def mount(folder, root):
    """A slow disk at /mnt/, inside the local root."""
    with SlowDisk(folder / "disk", root / "mnt").mounted() as disk:
        yield disk


@pytest.mark.usefixtures("any_kernel")
@pytest.mark.parametrize("path", ["/mnt/slow", "/mnt/d/slow/x", "/link/slow", "/dangling/x"])
def test_a_repeated_404_under_a_stalled_mount_holds_up_only_itself(server, root, mount, path):
    (mount.files / "d").mkdir()
    (root / "link").symlink_to("mnt")
    (root / "dangling").symlink_to("mnt/slow")
    assert [server.get(path).status for _ in range(2)] == [404, 404]
    with mount.stalled():
        waiting = server.connect()
        waiting.send(request(path))
        mount.wait_for_readers()
        assert server.get("/f.txt").body == b"first"
    assert waiting.read_response().status == 404


def test_a_stalled_mount_leaves_threads_for_the_root_around_it(server, root, mount):
    write(root / "large", bytes(MIB))
    for number in range(40):
        write(mount.files / str(number), "x")
    assert server.get("/mnt/gone").status == 404
    with mount.stalled():
        for number in range(40):
            server.connect().send(request(f"/mnt/{number}"))
        mount.wait_for_readers(32)
        assert server.get("/large").status == 200


@pytest.fixture
def windows_share(baton, mount):
    """A server whose root ignores case and final dots. One guard is spelled unlike its folder."""
    for name in ("staff/pay.txt", "Board/plan.txt", "Open/a.txt", "Open/b.PDF", "Open/lan.txt",
                 "Open/Ünï.txt"):
        write(mount.files / name, name)
    (mount.files / "staff" / "link.txt").symlink_to("../Open/a.txt")
    write(mount.files / "users", entry("ann", "pw"))
    mount.ignore_case()
    auth = {"users": mount.root / "users"}
    return baton.serve(site={"root": mount.root, "listing": True, "route": [
        {"path": ["/staff/**", "/board/**", "/**/*.pdf"], "auth": auth},
        {"path": "/Open/lan.txt", "allow": []}, {"path": "/Open/Ünï.txt", "status": 410}]})


def test_guards_hold_under_every_spelling(windows_share):
    expected = {
        "/staff/pay.txt": 401, "/Staff/pay.txt": 401, "/STAFF/PAY.TXT": 401, "/Staff/": 401,
        "/Board/plan.txt": 401, "/BOARD/plan.txt": 401, "/Board/": 401, "/Open/b.PDF": 401,
        "/open/LAN.txt": 403, "/open/%C3%9Cn%C3%AF.TXT": 410,
        # It cannot be told which entry these stand for, or which guards are on the way.
        "/staff./pay.txt": 404, "/Open/%C3%BCn%C3%AF.txt": 404, "/Staff/link.txt": 404,
        "/users": 404, "/USERS": 404, "/users.": 404}
    for _ in range(2):
        assert {path: windows_share.get(path).status for path in expected} == expected


def test_other_spellings_work_for_those_who_may_have_the_file(windows_share):
    assert windows_share.get("/OPEN/A.txt").body == b"Open/a.txt"
    assert windows_share.get("/Staff/pay.txt", ANN).body == b"staff/pay.txt"
    listing = windows_share.get("/open/", {"Accept": "application/json"})
    names = {item["name"] for item in json.loads(listing.body)}
    assert "a.txt" in names and "lan.txt" not in names
