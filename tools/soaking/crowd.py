"""The clients and the deployer, each in a thread."""

import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from .client import Client, Habits, Target
from .http1 import Http1Client
from .http2 import Http2Client
from .http3 import Http3Client
from .server import Server
from .site import Site
from .tally import Tally

HABITS = (
    Habits(pause=0.02, large_share=0.01),
    Habits(pause=0.05, large_share=0.02),
    Habits(pause=0.1, large_share=0.02, reconnect_share=1),
    Habits(pause=0.2, large_share=0.5, read_pause=0.03),
    Habits(pause=0.2, large_share=0.8, abort_share=0.2),
)
SECONDS_BETWEEN_DEPLOYS = 0.3
LINK_SWAP_SHARE = 0.04


def make_clients(server: Server, tally: Tally) -> list[Client]:
    plain = Target("HTTP/1.1", server.port("http"))
    secure = Target("HTTPS", server.port("https"), server.certificate)
    multiplexed = Target("HTTP/2", secure.port, server.certificate, "h2")
    return [*(Http1Client(target, habits, tally)
              for target in (plain, secure) for habits in HABITS),
            *(Http2Client(multiplexed, habits, tally) for habits in HABITS),
            *(Http3Client(Target("HTTP/3", secure.port), habits, tally) for habits in HABITS)]


def deploy(site: Site, tally: Tally) -> None:
    if random.random() < LINK_SWAP_SHARE:
        site.swap_link()
        tally.count("link swaps")
    else:
        site.replace_file()
        tally.count("files replaced")


@contextmanager
def crowd(server: Server, site: Site, tally: Tally) -> Iterator[None]:
    done = threading.Event()

    def repeat(action: Callable[[], None], mean_pause: float) -> None:
        while not done.wait(random.uniform(0, 2 * mean_pause)):
            action()

    clients = make_clients(server, tally)
    with ThreadPoolExecutor(len(clients) + 1) as pool:
        running = [pool.submit(repeat, client.step, client.habits.pause) for client in clients]
        running.append(pool.submit(repeat, lambda: deploy(site, tally), SECONDS_BETWEEN_DEPLOYS))
        try:
            yield
        finally:
            done.set()
    for client in clients:
        client.close()
    for thread in running:
        thread.result()
