"""A worker whose loop stands still is replaced; a pause of everything is not held against it."""

import os
import signal

import pytest

from harness.status import metrics, status_listener
from harness.system import alive, state, wait_for

RESTARTS = "baton_worker_restarts_total"


def pause(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: state(pid) == "T", "the process to stop")


@pytest.mark.slow
def test_a_stopped_worker_is_replaced_but_not_if_its_master_stopped_too(baton, folder):
    """One test, so that the first server is the clock for the second's pause."""
    frozen = baton.serve(path=folder / "frozen.toml", status=status_listener())
    server = baton.serve(status=status_listener())
    innocent, stuck = frozen.worker(), server.worker()
    kept = frozen.connect()
    assert kept.get("/f.txt").status == server.get("/f.txt").status == 200
    try:
        pause(frozen.pid, innocent, stuck)
        assert server.get("/f.txt").body == b"first"
        assert str(stuck) in server.wait_for_error("is stuck")
        wait_for(lambda: not alive(stuck), "the stuck worker to be killed")
        assert metrics(server)[RESTARTS] == 1
        # The master wakes first and has a turn, as it may after a suspend.
        frozen.signal(signal.SIGCONT)
        frozen.status()
    finally:
        os.killpg(frozen.pid, signal.SIGCONT)
    assert kept.get("/f.txt").body == b"first"
    assert frozen.worker() == innocent
    assert metrics(frozen)[RESTARTS] == 0
