"""One run, and its verdict."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from rig import http3

from .crowd import crowd
from .server import Server
from .site import Site
from .tally import FAULTS, Tally
from .upheaval import Trend, Upheaval

SECONDS_BETWEEN_NEWS = 30


def keep_going(upheaval: Upheaval, tally: Tally, seconds: float) -> None:
    start, next_news = time.monotonic(), SECONDS_BETWEEN_NEWS
    while (elapsed := time.monotonic() - start) < seconds:
        upheaval.step(elapsed / seconds)
        if elapsed >= next_news:
            next_news += SECONDS_BETWEEN_NEWS
            faults = sum(tally.counts[fault] for fault in FAULTS)
            print(f"{elapsed:.0f} of {seconds:.0f} s: {faults} faults", file=sys.stderr, flush=True)


def report(tally: Tally, trends: list[Trend]) -> None:
    for what in [*sorted(set(tally.counts) - set(FAULTS)), *FAULTS]:
        print(f"{tally.counts[what]:>10,}  {what}")
    for trend in trends:
        print(f"{trend.name}, early and late: "
              f"{trend.early.memory_mib:.1f} and {trend.late.memory_mib:.1f} MiB, "
              f"{trend.early.descriptors:.0f} and {trend.late.descriptors:.0f} descriptors: "
              f"{'flat' if trend.is_flat() else 'GROWING'}")


def soak(binary: Path, seconds: float, kills_workers: bool) -> bool:
    http3.program()  # Builds it, if need be, before the clock starts.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="baton-soak-")))
        site = Site(folder)
        tally = Tally(site)
        server = Server(binary, folder, site.root)
        stack.callback(server.stop)
        upheaval = Upheaval(server, tally, kills_workers)
        with crowd(server, site, tally):
            keep_going(upheaval, tally, seconds)
        upheaval.count_deaths()
    trends = upheaval.trends()
    report(tally, trends)
    return not any(tally.counts[fault] for fault in FAULTS) and all(map(Trend.is_flat, trends))
