"""Who the workers are, and who may control the master."""

import os
import pwd

import pytest

from harness.system import needs_root, proc_status, write

AS_NOBODY = {"user": "nobody", "group": 65534, "extra_groups": []}


def assert_runs_as(pid, name):
    user = pwd.getpwnam(name)
    assert proc_status(pid, "Uid") == [str(user.pw_uid)] * 4
    assert proc_status(pid, "Gid") == [str(user.pw_gid)] * 4
    assert set(map(int, proc_status(pid, "Groups"))) <= set(os.getgrouplist(name, user.pw_gid))
    assert int(proc_status(pid, "CapPrm")[0], 16) == 0


@needs_root
def test_workers_become_nobody_by_default(unprivileged):
    server = unprivileged.serve(user=None, workers=2, launch={"extra_groups": [0, 4]})
    assert server.get("/f.txt").body == b"first"
    for worker in server.workers(2):
        assert_runs_as(worker, "nobody")
    assert proc_status(server.pid, "Uid") == ["0"] * 4


@needs_root
def test_a_reload_may_change_the_user(unprivileged):
    server = unprivileged.serve()
    connection = server.connect()
    assert connection.get("/f.txt").status == 200
    server.reload(user="daemon")
    assert connection.get("/f.txt").status == 200
    assert_runs_as(server.worker(), "daemon")


@needs_root
@pytest.mark.parametrize("flags", [[], ["-t"]], ids=["start", "check"])
def test_a_root_that_the_user_cannot_reach_is_explained(unprivileged, flags):
    closed = unprivileged.folder / "closed"
    root = write(closed / "open" / "site" / "f.txt", "x").parent
    closed.chmod(0o700)
    result = unprivileged.run("-c", unprivileged.configure(site={"root": root}), *flags)
    assert result.returncode == 1
    assert str(closed) in result.stderr.replace(str(root), "")
    assert "user" in result.stderr and "nobody" in result.stderr


@needs_root
def test_a_reload_to_an_unreachable_root_changes_nothing(unprivileged):
    server = unprivileged.serve()
    closed = unprivileged.second_root()
    closed.chmod(0o700)
    server.configure(site={"root": closed})
    result = server.control("reload")
    assert result.returncode == 1
    assert str(closed) in result.output
    assert server.get("/f.txt").body == b"first"


@needs_root
def test_an_unknown_user_is_named(baton):
    result = baton.run("-c", baton.configure(user="no-such-user"))
    assert result.returncode == 1
    assert "no-such-user" in result.stderr


def test_an_unreadable_file_is_forbidden(unprivileged):
    server = unprivileged.serve()
    assert server.get("/f.txt").status == 200
    (unprivileged.root / "f.txt").chmod(0)
    assert server.get("/f.txt").status == 403


@needs_root
def test_other_users_may_not_control_the_master(unprivileged):
    unprivileged.copy_binary()
    server = unprivileged.serve()
    workers = server.workers()
    for verb in ("status", "reload", "stop"):
        assert server.control(verb, **AS_NOBODY).returncode == 1, verb
    assert {worker.pid for worker in server.status().workers} == workers


@needs_root
def test_an_ordinary_users_master_obeys_that_user_and_root(unprivileged):
    unprivileged.copy_binary()
    server = unprivileged.serve(user=None, launch=AS_NOBODY)
    assert server.control("reload", **AS_NOBODY).returncode == 0
    assert server.control("reload").returncode == 0
    assert server.control("reload", **{**AS_NOBODY, "user": "daemon"}).returncode == 1
    assert server.get("/f.txt").body == b"first"
