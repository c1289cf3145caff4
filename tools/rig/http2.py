"""An HTTP/2 client that works frame by frame, and is light enough to run by the thousand.

The h2 package would neither misbehave on request, nor go on after the first GOAWAY.
"""

import contextlib
import importlib
import ssl
from collections.abc import Callable, Iterator, Mapping
from typing import Any

# Imported by name, since Debian's versions come without type hints.
hpack = importlib.import_module("hpack")
frames = importlib.import_module("hyperframe.frame")

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FRAME_SIZE = 16384
DEFAULT_WINDOW = 65535
MAX_WINDOW = MAX_STREAM_ID = 2**31 - 1

# RFC 9113 §7.
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR = 0, 1, 2
REFUSED_STREAM, CANCEL, ENHANCE_YOUR_CALM = 7, 8, 11


class Client:
    """`read` must wait for as many bytes as it is asked for, unless the connection ends.

    Each stream may receive `window` bytes, and all together `shared_window`, until more is granted.
    """

    def __init__(self, send: Callable[[bytes], object], read: Callable[[int], bytes],
                 window: int = MAX_WINDOW, shared_window: int = MAX_WINDOW) -> None:
        self._send_bytes, self._read_bytes = send, read
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.settings: dict[int, int] = {}
        self.goaways: list[tuple[int, int]] = []  # the last stream and the error code of each
        self.answers_pings = True
        self._last_id = -1
        self._held: list[bytes] | None = None
        send(PREFACE + frames.SettingsFrame(
            settings={frames.SettingsFrame.INITIAL_WINDOW_SIZE: window}).serialize())
        if shared_window > DEFAULT_WINDOW:
            self.put(frames.WindowUpdateFrame(0, shared_window - DEFAULT_WINDOW))

    def put(self, frame: Any) -> None:
        if self._held is None:
            self._send_bytes(frame.serialize())
        else:
            self._held.append(frame.serialize())

    def offer(self, frame: Any) -> None:
        """Like `put`, but if the server has gone, the frames that it left are still to be read."""
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            self.put(frame)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Sends the frames of the block in one write."""
        held: list[bytes] = []
        self._held = held
        yield
        self._held = None
        self._send_bytes(b"".join(held))

    def new_stream_id(self) -> int:
        self._last_id += 2
        return self._last_id

    def header_block(self, path: str, headers: Mapping[str, object] | None = None,
                     method: str = "GET") -> bytes:
        fields = {name.lower(): str(value) for name, value in (headers or {}).items()}
        fields = {":method": method, ":scheme": "https",
                  ":authority": fields.pop("host", "localhost"), ":path": path, **fields}
        return bytes(self.encoder.encode([(name, value.encode("latin-1"))
                                          for name, value in fields.items()], huffman=False))

    def put_headers(self, stream_id: int, block: bytes, end: bool = True) -> None:
        for start in range(0, len(block), FRAME_SIZE):
            kind = frames.ContinuationFrame if start else frames.HeadersFrame
            flags = ["END_STREAM"] if end and not start else []
            flags += ["END_HEADERS"] if start + FRAME_SIZE >= len(block) else []
            self.put(kind(stream_id, block[start:start + FRAME_SIZE], flags=flags))

    def ask(self, path: str, headers: Mapping[str, object] | None = None) -> int:
        """Sends a GET, and returns its stream."""
        self.put_headers(stream_id := self.new_stream_id(), self.header_block(path, headers))
        return stream_id

    def _read_exactly(self, size: int) -> memoryview:
        if len(data := self._read_bytes(size)) < size:
            raise ConnectionError("the server closed the connection")
        return memoryview(data)

    def next_frame(self) -> Any:
        """Answers SETTINGS and PING, and joins CONTINUATION frames to their HEADERS."""
        frame, size = frames.Frame.parse_frame_header(self._read_exactly(9))
        assert size <= FRAME_SIZE
        frame.parse_body(self._read_exactly(size))
        if isinstance(frame, (frames.HeadersFrame, frames.ContinuationFrame)):
            if "END_HEADERS" not in frame.flags:
                frame.data += self.next_frame().data
        elif isinstance(frame, frames.GoAwayFrame):
            self.goaways.append((frame.last_stream_id, frame.error_code))
        elif isinstance(frame, frames.SettingsFrame) and "ACK" not in frame.flags:
            self.settings.update(frame.settings)
            self.offer(frames.SettingsFrame(flags=["ACK"]))
        elif isinstance(frame, frames.PingFrame) and "ACK" not in frame.flags:
            if self.answers_pings:
                self.offer(frames.PingFrame(0, frame.opaque_data, flags=["ACK"]))
        return frame

    def fields_of(self, frame: Any) -> list[tuple[str, str]]:
        """Call this for every HEADERS frame, or for none."""
        return [(name.decode(), value.decode("latin-1"))
                for name, value in self.decoder.decode(frame.data, raw=True)]

    def is_refused(self, stream_id: int) -> bool:
        """Whether a GOAWAY has said that the server did not start the stream."""
        return bool(self.goaways) and stream_id > self.goaways[-1][0]
