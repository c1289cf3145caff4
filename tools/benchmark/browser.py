"""Chromium, kept away from everything but loopback."""

import os
from pathlib import Path

from .processes import run


def open_page(url: str, profile: Path, *flags: str) -> str:
    """Returns the page's DOM once it has loaded."""
    return run(["chromium", "--headless", "--disable-gpu", "--no-first-run", "--no-proxy-server",
                "--disable-background-networking", "--disable-component-update", "--disable-sync",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                *(["--no-sandbox"] if os.geteuid() == 0 else []),
                f"--user-data-dir={profile}", *flags, "--dump-dom", url]).decode()
