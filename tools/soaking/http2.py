"""An HTTP/2 client that retries only what the server says it did not start (RFC 9113 §8.7)."""

import importlib
import socket
from contextlib import suppress
from typing import Any

from .client import READ_SIZE, Client, Habits, Target
from .exchange import Exchange, random_exchange
from .tally import Tally

# Imported by name, since Debian's version comes without type hints.
h2_connection = importlib.import_module("h2.connection")
h2_events = importlib.import_module("h2.events")
h2_exceptions = importlib.import_module("h2.exceptions")

STREAMS = 5
FRAME_HEAD_SIZE = 9
GOAWAY_FRAME = 7
REFUSED_STREAM = 7
CANCEL = 8


class Http2Client(Client):
    def __init__(self, target: Target, habits: Habits, tally: Tally) -> None:
        super().__init__(target, habits, tally)
        self._h2: Any = None
        self._input = bytearray()
        self._going_away = False
        self._open: dict[int, Exchange] = {}
        self._unsent: list[Exchange] = []

    def fetch(self) -> None:
        self._unsent = [random_exchange(self.habits.large_share) for _ in range(STREAMS)]
        try:
            while self._unsent:
                self._run_batch(self.socket or self._start())
        except (OSError, h2_exceptions.H2Error) as problem:
            for exchange in [*self._open.values()] or self._unsent:
                self.tally.broke(self.link, f"{self.target.protocol} {exchange}: {problem!r}")
            self._open.clear()
            self.close()

    def _start(self) -> socket.socket:
        self._h2 = h2_connection.H2Connection()
        self._h2.initiate_connection()
        self._input.clear()
        self._going_away = False
        return self.connect()

    def _run_batch(self, connection: socket.socket) -> None:
        while self._unsent:
            self._ask(self._unsent.pop().again())
        while self._open:
            # After a failed send, what was received may still hold a GOAWAY.
            with suppress(OSError):
                connection.sendall(self._h2.data_to_send())
            self._take_frame(self._read_frame(connection))
        if self._going_away:
            self.close()

    def _ask(self, exchange: Exchange) -> None:
        stream = self._h2.get_next_available_stream_id()
        self._open[stream] = exchange
        self._h2.send_headers(stream, [
            (":method", "GET"), (":scheme", "https"), (":authority", "localhost"),
            (":path", exchange.path), *exchange.request_fields().items()], end_stream=True)

    def _read_frame(self, connection: socket.socket) -> bytes:
        while len(self._input) < (size := FRAME_HEAD_SIZE + int.from_bytes(self._input[:3], "big")):
            if not (data := connection.recv(READ_SIZE)):
                raise ConnectionError("closed with streams open")
            self._input += data
            self.dawdle(len(data))
        frame = bytes(self._input[:size])
        del self._input[:size]
        return frame

    def _take_frame(self, frame: bytes) -> None:
        if frame[3] != GOAWAY_FRAME:
            for event in self._h2.receive_data(frame):
                self._take_event(event)
            return
        # Kept from the library, which would refuse the rest of the streams under way.
        self._going_away = True
        last_stream = int.from_bytes(frame[FRAME_HEAD_SIZE:FRAME_HEAD_SIZE + 4], "big")
        for stream in [stream for stream in self._open if stream > last_stream]:
            self._retry(stream)

    def _take_event(self, event: Any) -> None:
        if isinstance(event, h2_events.DataReceived):
            self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        if (exchange := self._open.get(getattr(event, "stream_id", 0))) is None:
            return
        if isinstance(event, h2_events.ResponseReceived):
            fields = {name.decode(): value.decode() for name, value in event.headers}
            exchange.begin_reply(int(fields[":status"]), fields)
        elif isinstance(event, h2_events.DataReceived):
            exchange.body += event.data
            if not event.stream_ended and self.wants_to_abort():
                self._cancel(event.stream_id)
        elif isinstance(event, h2_events.StreamEnded):
            self.tally.judge(self.target.protocol, self._open.pop(event.stream_id))
        elif isinstance(event, h2_events.StreamReset):
            if event.error_code != REFUSED_STREAM:
                raise ConnectionError(f"a stream was reset with {event.error_code!r}")
            self._retry(event.stream_id)

    def _retry(self, stream: int) -> None:
        self._unsent.append(self._open.pop(stream))
        self.tally.count("streams retried after GOAWAY")

    def _cancel(self, stream: int) -> None:
        self._h2.reset_stream(stream, CANCEL)
        del self._open[stream]
        self.tally.count("aborted on purpose")
