"""An HTTP/2 client that is light enough to run by the thousand. It decodes no fields."""

import struct
import time
from collections.abc import Iterator
from typing import NamedTuple

from .configs import Site
from .console import BenchError
from .verify import connect_tls

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
INITIAL_WINDOW_SIZE = 4
DEFAULT_WINDOW = 65_535
MAX_WINDOW = MAX_STREAM_ID = 2**31 - 1


class Frame(NamedTuple):
    kind: int
    flags: int
    stream: int
    payload: bytes

    def encode(self) -> bytes:
        size_and_kind = len(self.payload) << 8 | self.kind
        return struct.pack(">IBI", size_and_kind, self.flags, self.stream) + self.payload


class Connection:
    """Its windows are wide open, so only TCP holds the server back."""

    def __init__(self, site: Site, is_distant: bool = False) -> None:
        self.last_stream: int | None = None  # from the server's GOAWAY
        self._next_stream = 1
        self._socket = connect_tls(site, "h2", is_distant=is_distant)
        if self._socket.selected_alpn_protocol() != "h2":
            raise BenchError("the server does not offer HTTP/2")
        self._input = self._socket.makefile("rb")
        self._socket.sendall(PREFACE)
        self.send(Frame(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, MAX_WINDOW)),
                  Frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", MAX_WINDOW - DEFAULT_WINDOW)))

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def send(self, *frames: Frame) -> None:
        self._socket.sendall(b"".join(frame.encode() for frame in frames))

    def request(self, path: str, count: int = 1) -> range:
        """Returns the new streams. The path must be under 127 bytes."""
        # GET, https, :authority and :path (RFC 7541, appendix A).
        block = b"\x82\x87\x01\x09localhost\x04" + bytes([len(path)]) + path.encode()
        streams = range(self._next_stream, self._next_stream + 2 * count, 2)
        self._next_stream = streams.stop
        self.send(*(Frame(HEADERS, END_STREAM | END_HEADERS, stream, block) for stream in streams))
        return streams

    def _read(self, size: int) -> bytes:
        if len(data := self._input.read(size)) < size:
            raise ConnectionError("the server closed the connection")
        return data

    def receive(self) -> Frame:
        size_and_kind, flags, stream = struct.unpack(">IBI", self._read(9))
        frame = Frame(size_and_kind & 0xFF, flags, stream, self._read(size_and_kind >> 8))
        if frame.kind in (SETTINGS, PING) and not flags & ACK:
            self.send(Frame(frame.kind, ACK, 0, frame.payload if frame.kind == PING else b""))
        if frame.kind == GOAWAY:
            self.last_stream = int.from_bytes(frame.payload[:4], "big") & MAX_STREAM_ID
        return frame

    def fetch(self, path: str, count: int) -> Iterator[tuple[bytes, float]]:
        """Each body and the time that it ended. Streams that are reset or refused give none."""
        bodies = dict.fromkeys(self.request(path, count), b"")
        while bodies and (self.last_stream is None or min(bodies) <= self.last_stream):
            frame = self.receive()
            if frame.kind == DATA:
                bodies[frame.stream] += frame.payload
            if frame.kind == RST_STREAM:
                bodies.pop(frame.stream, None)
            elif frame.kind in (DATA, HEADERS) and frame.flags & END_STREAM:
                yield bodies.pop(frame.stream), time.monotonic()
