"""The command line."""

import argparse
import signal
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/soak", description="Send mixed load over loopback while files are replaced and "
        "baton is reloaded and upgraded. Exits 1 on a wrong body, a failed request, or growth in "
        "memory or descriptors.")
    add = parser.add_argument
    add("--minutes", type=float, default=10, metavar="N", help="length of the run (default: 10)")
    add("--kill-workers", action="store_true",
        help="also kill workers; only their own connections may fail")
    add("--baton", type=Path, metavar="PATH", help="run this binary, and install and build nothing")
    arguments = parser.parse_args()
    if not arguments.minutes >= 0.5:
        parser.error("--minutes must be at least 0.5, or the workers are still warming up")
    return arguments


def set_up_and_build() -> Path:
    subprocess.run([TOOLS / "setup", "test"], stdout=sys.stderr, check=True)
    return Path(subprocess.check_output([TOOLS / "build"], text=True).strip())


def run(arguments: argparse.Namespace) -> int:
    binary = arguments.baton or set_up_and_build()
    # These need the packages that were just installed.
    from .run import soak
    from .server import SoakError
    try:
        passed = soak(binary, arguments.minutes * 60, arguments.kill_workers)
    except SoakError as problem:
        sys.exit(f"soak: {problem}")
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


def main() -> int:
    # The server is in a session of its own, so only unwinding stops it.
    for stop_signal in signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        return run(parse_arguments())
    except (OSError, subprocess.SubprocessError) as problem:
        sys.exit(f"soak: {problem}")
    except KeyboardInterrupt:
        return 130
