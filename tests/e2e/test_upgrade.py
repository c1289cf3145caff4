"""Switching to the binary now on disk."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.certificates import issue
from harness.passwords import entry, login
from harness.system import (IS_ROOT, alive, descriptors, free_port, replace, unshare, wait_for,
                            write)

# The state that each release hands to its successor. Keys are blanked.
SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def server(baton):
    """Runs from its own copy, `server.binary`. Verbs still use the original."""
    original = baton.binary
    baton.copy_binary()
    server = baton.serve(workers=2, pid_file="baton.pid", log={"access": "access.log"})
    server.binary, baton.binary = baton.binary, original
    return server


def install(server):
    shutil.copy(server.baton.binary, server.binary.with_name("next"))
    server.binary.with_name("next").replace(server.binary)


def runs(pid, binary):
    return os.path.samefile(f"/proc/{pid}/exe", binary)


@pytest.mark.parametrize("how", ["verb", "signal"])
def test_an_upgrade_keeps_the_pid_and_the_connections(baton, server, how):
    old = server.workers()
    connection = server.connect()
    assert connection.get("/f.txt").body == b"first"
    install(server)
    assert not runs(server.pid, server.binary)
    server.configure(site={"root": baton.second_root()})

    if how == "verb":
        server.must("upgrade")
    else:
        server.signal(signal.SIGUSR2)
        wait_for(lambda: not any(map(alive, old)), "the old workers to exit")

    assert connection.get("/f.txt").body == server.get("/f.txt").body == b"second"
    wait_for(lambda: not old & server.workers(), "the old workers to be reaped")
    assert all(runs(pid, server.binary) for pid in (server.pid, *server.workers(2)))
    assert server.status().fields["pid"] == str(server.pid)
    assert int((baton.folder / "baton.pid").read_text()) == server.pid


def test_the_new_master_looks_after_the_old_workers(baton, server, big):
    download = server.download("/big.bin")
    server.must("upgrade")
    server.workers(3)
    assert sorted(w.state for w in server.status().workers) == ["draining", "serving", "serving"]

    log = baton.folder / "access.log"
    log.rename(baton.folder / "access.log.1")
    server.must("reopen")
    server.reload(site={"root": baton.second_root()})
    assert download.arrives_as(big)
    assert download.get("/f.txt").body == b"second"
    server.workers(2)
    assert "/big.bin" in log.read_text()


BROKEN = {
    "garbage": b"\x7fELF and then nothing of use",
    "exits 0": b"#!/bin/sh\nexit 0\n",
    "exits 1": b"#!/bin/sh\nexit 1\n",
    "killed": b"#!/bin/sh\nkill -KILL $$\n",
}


@pytest.mark.parametrize("fault", [*BROKEN, "missing", "not executable", "bad config"])
def test_a_failed_upgrade_changes_nothing(baton, server, fault):
    workers = server.workers()
    connection = server.connect()
    assert connection.get("/f.txt").body == b"first"
    running = os.stat(server.binary)
    if fault in BROKEN:
        replace(server.binary, BROKEN[fault]).chmod(0o755)
    elif fault == "missing":
        server.binary.unlink()
    elif fault == "not executable":
        server.binary.chmod(0o644)
    else:
        install(server)
        baton.configure(wokers=2)

    result = server.control("upgrade")
    assert result.returncode == 1
    assert ("wokers" if fault == "bad config" else str(server.binary)) in result.output
    assert os.path.samestat(os.stat(f"/proc/{server.pid}/exe"), running)
    assert server.workers(2) == workers
    assert connection.get("/f.txt").body == b"first"

    install(server)
    server.configure()
    server.must("upgrade")
    assert runs(server.pid, server.binary)


def test_an_upgrade_to_a_taken_port_keeps_serving(baton, server):
    other = baton.serve(path=baton.folder / "other.toml")
    server.configure(site={"listen": [f"127.0.0.1:{other.port}"], "root": baton.second_root()})
    result = server.control("upgrade")
    assert result.returncode == 1
    assert "address already in use" in result.output
    assert server.get("/f.txt").body == b"first"

    # Whichever binary is now the master, it must be able to replace these workers.
    for worker in server.workers(2):
        server.kill_worker(worker)
    assert server.get("/f.txt").body == b"first"


def test_a_server_started_with_no_arguments_upgrades(baton):
    server = baton.start(prefix=unshare("--net", setup="ip link set lo up"), cwd="/usr")
    server.signal(signal.SIGUSR2)
    server.wait_for_error("upgrade done")


def test_credentials_that_are_being_rewritten_do_not_stop_an_upgrade(baton):
    users = write(baton.folder / "users", entry("ann", "pw"))
    server = baton.serve_tls(site={"route": [{"path": "/private", "auth": {"users": users}}]})
    write(server.settings["site"]["key"], "-----BEGIN PRIV")
    users.unlink()
    server.upgrade()
    assert server.connect_tls().certificate == issue().der
    wait_for(lambda: server.get("/private", login("ann", "pw")).status == 401, "the revocation")


def test_nothing_is_read_again_once_the_trial_has_passed(baton, server):
    """The new binary is a script that takes the files away when it is run for real."""
    server.tls_port = free_port()
    server.configure(site={"listen_tls": [f"127.0.0.1:{server.tls_port}"],
                           **issue().save(baton.folder / "tls")})
    script = (f'#!/bin/sh\n[ "$1" = -t ] || rm -r "{baton.folder}/tls" "{baton.config}"\n'
              f'exec "{baton.binary}" "$@"\n')
    replace(server.binary, script).chmod(0o755)
    server.must("upgrade")
    assert not baton.config.exists()
    assert server.connect_tls().get("/f.txt").body == b"first"


@pytest.mark.parametrize("how", ["reload", "upgrade", signal.SIGHUP, signal.SIGUSR2])
def test_an_edit_that_comes_after_the_trial_has_read_the_config_is_not_lost(baton, server, how):
    tried, gate = baton.folder / "tried", write(baton.folder / "gate", "")
    script = (f'#!/bin/sh\n[ "$1" = -t ] || exec "{baton.binary}" "$@"\n"{baton.binary}" "$@"\n'
              f'touch "{tried}"\nwhile [ -e "{gate}" ]; do sleep 0.01; done\n')
    replace(server.binary, script).chmod(0o755)
    server.signal(signal.SIGUSR2)
    wait_for(tried.exists, "the trial")
    server.configure(site={"root": baton.second_root()})
    if isinstance(how, str):
        before = descriptors(server.pid)
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(server.must, how)
            wait_for(lambda: descriptors(server.pid) > before, "the command to arrive")
            server.status()
            gate.unlink()
            answer.result()
        assert server.get("/f.txt").body == b"second"
    else:
        server.signal(how)
        server.status()  # The master has now taken the signal.
        gate.unlink()
        wait_for(lambda: server.get("/f.txt").body == b"second", "the edit")


def test_a_pid_file_that_cannot_be_written_fails_the_trial(unprivileged):
    unprivileged.copy_binary()
    if IS_ROOT:
        unprivileged.prefix = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    server = unprivileged.serve()
    server.configure(pid_file="/usr/baton.pid")
    result = server.control("upgrade")
    assert "cannot take over" in result.stderr and "cannot write the pid_file" in result.stderr


def test_an_upgrade_takes_a_certificate_that_was_renamed(baton):
    server = baton.serve_tls()
    moved = (baton.folder / "tls").rename(baton.folder / "moved")
    server.upgrade(site={"certificate": moved / "fullchain.pem", "key": moved / "privkey.pem"})
    assert server.connect_tls().certificate == issue().der


def stand_trial(baton, state):
    baton.configure()
    with open(write(baton.folder / "state", state), "r+b") as file:
        return baton.run("-t", pass_fds=[file.fileno()],
                         env={"BATON_TRIAL_STATE": str(file.fileno())})


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.state")), ids=lambda path: path.stem)
def test_it_can_take_over_from_the_state_of_each_release(baton, sample):
    state = sample.read_bytes()
    assert stand_trial(baton, state).stdout == "baton can take over\n"
    assert "lacks the field pid" in stand_trial(baton, state.replace(b"3:pid,", b"3:xyz,")).stderr


def test_the_state_of_the_first_release_is_refused(baton):
    result = stand_trial(baton, b"1:1,11:workers = 1,1:1,")
    assert result.returncode == 1 and "restart it instead" in result.stderr


def test_signals_during_an_upgrade_are_not_fatal(baton, server):
    old = server.workers()
    server.signal(signal.SIGUSR2)

    def pester():
        server.signal(signal.SIGUSR1)
        return not any(map(alive, old))

    wait_for(pester, "the upgrade")
    server.reload(site={"root": baton.second_root()})
    assert server.get("/f.txt").body == b"second"
