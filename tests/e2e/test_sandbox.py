"""Workers are confined by default, and deploys and log rotation work all the same."""

import contextlib
import re
from pathlib import Path

import pytest

from harness.server import no_leak_check
from harness.system import needs, needs_root, proc_status, relink, wait_for, write
from harness.usage import threads
from rig.without import without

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
        worker = server.worker()
        assert_is_confined(worker, server.pid)
        for thread in threads(worker):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # Idle threads exit.
                assert_is_confined(thread, server.pid)


def confinement_lines(server):
    return re.findall(r"workers are confined by (.*)", server.stderr())


def test_the_confinement_is_logged_once(baton):
    server = baton.serve(workers=3)
    server.reload()
    assert len(confinement_lines(server)) == 1


@pytest.mark.parametrize("feature", ["inotify", "openat2"])
def test_the_log_says_when_a_slower_path_is_in_use(baton, feature):
    [line] = confinement_lines(baton.serve(launch={"prefix": without(feature)}))
    assert f"{feature} is not" in line and line.endswith("which is slower")


def test_no_path_is_slower_without_landlock(baton):
    [line] = confinement_lines(baton.serve(launch={"prefix": without("landlock")}))
    assert line == "seccomp, without Landlock; files are opened on the fast path"


@needs("strace")
@pytest.mark.parametrize("answer, abi", [("error=EINVAL:when=2", None), ("retval=2:when=1", 2)],
                         ids=["refuses what it reports", "Debian 12"])
def test_a_kernel_with_less_landlock_is_used_as_far_as_it_goes(baton, root, answer, abi):
    newest = re.search(r"ABI (\d+)", confinement_lines(baton.serve())[0])
    if not newest or int(newest[1]) < 2:
        pytest.skip("needs Landlock")
    write(root / "v2" / "a.txt", "a")
    (root / "latest").symlink_to("v2")
    strace = ["strace", "-D", "-f", "-o/dev/null", f"-einject=landlock_create_ruleset:{answer}"]
    server = baton.serve(site={"listing": True}, launch={"prefix": strace, "env": no_leak_check()})
    assert f"Landlock ABI {abi or int(newest[1]) - 1};" in confinement_lines(server)[0]
    assert b"a.txt" in server.get("/latest/").body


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


def test_a_worker_maps_no_memory_that_is_another_workers(baton):
    server = baton.serve(workers=3)

    def shared_by(pid):
        rows = (line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
        return {row[4] for row in rows if row[1] == "rw-s"}

    maps = [shared_by(pid) for pid in server.workers(3)]
    common = set.intersection(*maps)  # The rates and the ticket keys.
    assert [len(each - common) for each in maps] == [3, 3, 3]
    assert len(set.union(*maps) - common) == 9
