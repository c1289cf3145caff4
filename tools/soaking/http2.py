"""An HTTP/2 client that retries only what the server says it did not start (RFC 9113 §8.7)."""

import socket
from contextlib import suppress
from typing import Any

from rig import http2
from rig.http2 import frames

from .client import READ_SIZE, Client, Habits, Target
from .exchange import Exchange, random_exchange
from .tally import Tally

STREAMS = 5


class Http2Client(Client):
    def __init__(self, target: Target, habits: Habits, tally: Tally) -> None:
        super().__init__(target, habits, tally)
        self._h2: http2.Client
        self._open: dict[int, Exchange] = {}
        self._unsent: list[Exchange] = []

    def fetch(self) -> None:
        self._unsent = [random_exchange(self.habits.large_share) for _ in range(STREAMS)]
        try:
            while self._unsent:
                if not self.socket:
                    self._start(self.connect())
                self._run_batch()
        except OSError as problem:
            for exchange in [*self._open.values()] or self._unsent:
                self.tally.broke(self.link, f"{self.target.protocol} {exchange}: {problem!r}")
            self._open.clear()
            self.close()

    def _start(self, connection: socket.socket) -> None:
        def send(data: bytes) -> None:
            # After a failed send, what was received may still hold a GOAWAY.
            with suppress(OSError):
                connection.sendall(data)

        def read(size: int) -> bytes:
            data = b""
            while len(data) < size and (more := connection.recv(min(size - len(data), READ_SIZE))):
                data += more
            self.dawdle(len(data))
            return data

        self._h2 = http2.Client(send, read, http2.DEFAULT_WINDOW, http2.DEFAULT_WINDOW)

    def _run_batch(self) -> None:
        with self._h2.together():
            while self._unsent:
                exchange = self._unsent.pop().again()
                self._open[self._h2.ask(exchange.path, exchange.request_fields())] = exchange
        while self._open:
            self._take_frame(self._h2.next_frame())
            for stream in [stream for stream in self._open if self._h2.is_refused(stream)]:
                self._retry(stream)
        if self._h2.goaways:
            self.close()

    def _take_frame(self, frame: Any) -> None:
        stream = frame.stream_id
        # These two keep the connection's state, so they count for a cancelled stream too.
        fields = dict(self._h2.fields_of(frame)) if isinstance(frame, frames.HeadersFrame) else {}
        if isinstance(frame, frames.DataFrame) and frame.data:
            self._h2.put(frames.WindowUpdateFrame(0, len(frame.data)))
        if (exchange := self._open.get(stream)) is None:
            return
        if fields:
            exchange.begin_reply(int(fields[":status"]), fields)
        if isinstance(frame, frames.DataFrame):
            exchange.body += frame.data
        if "END_STREAM" in frame.flags:
            self.tally.judge(self.target.protocol, self._open.pop(stream))
        elif isinstance(frame, frames.RstStreamFrame):
            if frame.error_code != http2.REFUSED_STREAM:
                raise ConnectionError(f"a stream was reset with code {frame.error_code}")
            self._retry(stream)
        elif isinstance(frame, frames.DataFrame) and self.wants_to_abort():
            self._cancel(stream)
        elif isinstance(frame, frames.DataFrame):
            self._h2.put(frames.WindowUpdateFrame(stream, len(frame.data)))

    def _retry(self, stream: int) -> None:
        self._unsent.append(self._open.pop(stream))
        self.tally.count("streams retried after GOAWAY")

    def _cancel(self, stream: int) -> None:
        self._h2.put(frames.RstStreamFrame(stream, http2.CANCEL))
        del self._open[stream]
        self.tally.count("aborted on purpose")
