"""Runs Chromium, whose pages report through the access log."""

import contextlib
import os
import re
import signal
import subprocess

from .system import DEADLINE, IS_ROOT, wait_for


@contextlib.contextmanager
def chromium(server, url, flags=("--ignore-certificate-errors",)):
    command = [
        "chromium", "--headless", "--disable-gpu", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync",
        "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *flags, *(["--no-sandbox"] if IS_ROOT else []),
        f"--user-data-dir={server.baton.folder / 'profile'}", url]
    with subprocess.Popen(command, start_new_session=True) as browser:
        try:
            yield
        finally:
            server.has_killed_clients = True
            with contextlib.suppress(ProcessLookupError):
                os.killpg(browser.pid, signal.SIGKILL)


def report(server, path="/report"):
    """The query with which the page asks for `path`."""
    return wait_for(lambda: re.search(rf"GET {path}\?(\S+) ", server.stdout()),
                    "the page to report", timeout=3 * DEADLINE)[1]
