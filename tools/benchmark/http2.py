"""An HTTP/2 connection to a server under test."""

import time
from collections.abc import Iterator

from rig.http2 import Client, frames

from .configs import Site
from .console import BenchError
from .verify import connect_tls


class Connection(Client):
    """Its windows are wide open, so only TCP holds the server back. It decodes no fields."""

    def __init__(self, site: Site, is_distant: bool = False) -> None:
        self._socket = connect_tls(site, "h2", is_distant=is_distant)
        if self._socket.selected_alpn_protocol() != "h2":
            raise BenchError("the server does not offer HTTP/2")
        self._input = self._socket.makefile("rb")
        super().__init__(self._socket.sendall, self._input.read)

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def request(self, path: str, count: int = 1) -> list[int]:
        with self.together():
            return [self.ask(path) for _ in range(count)]

    def fetch(self, path: str, count: int) -> Iterator[tuple[bytes, float]]:
        """Each body and the time that it ended. Streams that are reset or refused give none."""
        bodies = dict.fromkeys(self.request(path, count), b"")
        while bodies and not self.is_refused(min(bodies)):
            frame = self.next_frame()
            if isinstance(frame, frames.DataFrame):
                bodies[frame.stream_id] += frame.data
            if isinstance(frame, frames.RstStreamFrame):
                bodies.pop(frame.stream_id, None)
            elif "END_STREAM" in frame.flags:
                yield bodies.pop(frame.stream_id), time.monotonic()
