"""A UDP relay on loopback that delays and loses datagrams, since not every kernel has netem."""

import random
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

HOST = "127.0.0.1"
BUFFER_BYTES = 4 << 20


def _forward(front: socket.socket, back: socket.socket, delay: float, loss: float,
             done: threading.Event) -> None:
    chance = random.Random(0)
    queue: deque[tuple[float, socket.socket, bytes, Any]] = deque()
    server, client = back.getpeername(), None
    while not done.is_set():
        pause = max(queue[0][0] - time.monotonic(), 0) if queue else 0.05
        for source in select.select([front, back], [], [], pause)[0]:
            with suppress(ConnectionError):
                datagram, sender = source.recvfrom(1 << 16)
                client = sender if source is front else client
                out, receiver = (back, server) if source is front else (front, client)
                if chance.random() >= loss:
                    queue.append((time.monotonic() + delay, out, datagram, receiver))
        while queue and queue[0][0] <= time.monotonic():
            _, out, datagram, receiver = queue.popleft()
            with suppress(ConnectionError):
                out.sendto(datagram, receiver)


@contextmanager
def relay(port: int, delay: float, loss: float) -> Iterator[int]:
    """Yields a port that leads one client to `port`. The seconds and the share are for each way."""
    done = threading.Event()
    with (socket.socket(type=socket.SOCK_DGRAM) as front,
          socket.socket(type=socket.SOCK_DGRAM) as back):
        for side in front, back:
            side.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
        front.bind((HOST, 0))
        back.connect((HOST, port))
        thread = threading.Thread(target=_forward, args=(front, back, delay, loss, done))
        thread.start()
        try:
            yield front.getsockname()[1]
        finally:
            done.set()
            thread.join()
