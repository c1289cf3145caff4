"""A relay that makes loopback TCP as slow as a visitor's link. It does not imitate slow start."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .configs import HOST

ROUND_TRIP_SECONDS = 0.1
BYTES_PER_SECOND = 20_000_000 / 8


class Direction:
    """All connections share its bandwidth."""

    def __init__(self) -> None:
        self._free_at = 0.0

    async def carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
        delivery = asyncio.create_task(self._deliver(on_the_way, sink))
        with suppress(ConnectionError):
            while data := await source.read(4096):
                self._free_at = max(self._free_at, time.monotonic()) + len(data) / BYTES_PER_SECOND
                on_the_way.put_nowait((self._free_at + ROUND_TRIP_SECONDS / 2, data))
        on_the_way.put_nowait((0, b""))
        await delivery

    @staticmethod
    async def _deliver(on_the_way: asyncio.Queue[tuple[float, bytes]],
                       sink: asyncio.StreamWriter) -> None:
        while (item := await on_the_way.get())[1]:
            await asyncio.sleep(item[0] - time.monotonic())
            sink.write(item[1])
        sink.close()


@contextmanager
def slow_link(port: int) -> Iterator[int]:
    """Yields a port that leads to `port`."""
    up, down = Direction(), Direction()

    async def relay(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        await asyncio.sleep(ROUND_TRIP_SECONDS)  # for TCP's handshake
        from_server, to_server = await asyncio.open_connection(HOST, port)
        await asyncio.gather(up.carry(from_client, to_server), down.carry(from_server, to_client))

    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(asyncio.start_server(relay, HOST, 0))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()
