"""Workers are confined by default, and deploys and log rotation work all the same."""

import pytest

from harness.system import needs_root, proc_status, relink, wait_for, write
from harness.usage import threads

SECCOMP_FILTER_MODE = "2"


@pytest.fixture(params=["unprivileged", pytest.param("root", marks=needs_root)])
def confined(request, unprivileged):
    if request.param == "root":
        unprivileged.user = "root"
    return unprivileged


def assert_is_confined(worker, master):
    assert proc_status(worker, "NoNewPrivs") == ["1"]
    assert proc_status(worker, "Seccomp") == [SECCOMP_FILTER_MODE]
    # The test run itself may be under a container's filter.
    own, inherited = (int(proc_status(pid, "Seccomp_filters")[0]) for pid in (worker, master))
    assert own > inherited
    for capabilities in ("CapInh", "CapPrm", "CapEff", "CapAmb"):
        assert int(proc_status(worker, capabilities)[0], 16) == 0, capabilities


def test_every_thread_of_every_generation_is_confined(confined, big):
    write(confined.root / "big.bin", big)
    server = confined.serve()
    for change in (lambda: None, server.reload, lambda: server.kill_worker(server.worker())):
        change()
        assert server.get("/big.bin", {"Range": "bytes=0-9"}).body == big[:10]
        for thread in threads(server.worker()):
            assert_is_confined(thread, server.pid)


def test_the_root_link_may_be_swapped_to_a_folder_made_later(confined):
    link = confined.folder / "current"
    link.symlink_to(confined.root)
    server = confined.serve(site={"root": link})
    assert server.get("/f.txt").body == b"first"
    relink(link, confined.second_root())
    assert server.get("/f.txt").body == b"second"


def test_logs_are_reopened(confined):
    log = confined.folder / "access.log"
    server = confined.serve(log={"access": log})
    log.rename(confined.folder / "access.log.1")
    server.must("reopen")
    assert server.get("/f.txt?after").status == 200
    wait_for(lambda: "?after" in log.read_text(), "a line in the new file")
