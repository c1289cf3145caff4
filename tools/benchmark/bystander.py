"""One well-behaved client, whose latency shows what the others do to a server."""

import time
from contextlib import closing, suppress

from .configs import Site
from .files import Contents
from .results import Figures
from .verify import TIMEOUT_SECONDS, check_reply, connect

PAUSE_SECONDS = 0.002


def measure_bystander(site: Site, contents: Contents, seconds: float) -> Figures:
    """Unlike wrk, this waits for its last reply, so that a long stall is not left out."""
    [(path, file)] = contents.items()
    times = []
    deadline = time.monotonic() + seconds
    with closing(connect(site)) as connection:
        while (start := time.monotonic()) < deadline:
            with suppress(TimeoutError):  # It counts as a reply that took as long as the timeout.
                check_reply(connection, site, path, file)
            times.append((time.monotonic() - start) * 1000)
            if times[-1] >= TIMEOUT_SECONDS * 1000:
                connection.close()
            time.sleep(PAUSE_SECONDS)
    times.sort()
    return {"requests": len(times), "p99 ms": times[len(times) * 99 // 100], "worst ms": times[-1]}
