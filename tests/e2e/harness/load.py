"""Keeps a server busy while a test does things to it. Any failed request fails the test."""

import contextlib
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from .system import DEADLINE, proc_status, wait_for


@contextlib.contextmanager
def wrk(server, path, *flags, secure=False):
    url = server.tls_url(path) if secure else server.url(path)
    command = ["wrk", "-t1", "-c64", "-d300s", f"--timeout={DEADLINE}s", *flags, url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True) as process:
        def catches_interrupt():
            return int(proc_status(process.pid, "SigCgt")[0], 16) >> (signal.SIGINT - 1) & 1

        try:
            wait_for(catches_interrupt, "wrk to start")
            yield
            assert process.poll() is None, "wrk ended early"
            process.send_signal(signal.SIGINT)
            report = process.communicate(timeout=DEADLINE)[0]
        finally:
            process.kill()
    assert "Socket errors" not in report and "Non-2xx" not in report, report
    assert int(re.search(r"(\d+) requests in", report)[1]) >= 64, report


@contextlib.contextmanager
def h2load(server, path, *flags):
    """It cannot be interrupted with a report, so it runs again and again."""
    def run():
        report = subprocess.run(["h2load", "-c4", "-m10", "-n4000", *flags, server.tls_url(path)],
                                capture_output=True, text=True, timeout=DEADLINE).stdout
        assert "4000 succeeded, 0 failed, 0 errored" in report, report

    with repeating(run):
        yield


@contextlib.contextmanager
def repeating(*actions):
    """Calls each action over and over in a thread of its own. Unlike wrk, this notices a hang."""
    done = threading.Event()
    started = threading.Barrier(len(actions) + 1)

    def repeat(action):
        started.wait()
        while not done.is_set():
            action()
        action()

    with ThreadPoolExecutor(len(actions)) as pool:
        futures = [pool.submit(repeat, action) for action in actions]
        try:
            started.wait()
            yield
        finally:
            done.set()
    for future in futures:
        future.result()
