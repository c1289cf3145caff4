"""An HTTP/2 client that works frame by frame.

The h2 package would neither misbehave on request, nor go on after the first GOAWAY.
"""

import contextlib
import ssl
from dataclasses import dataclass, field

import hpack
from hyperframe import frame as frames

from . import tls, wire
from .wire import Response

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FRAME_SIZE = 16384
DEFAULT_WINDOW = 65535
MAX_WINDOW = MAX_STREAM_ID = 2**31 - 1

# RFC 9113 §7 and §8.2.2.
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR = 0, 1, 2
REFUSED_STREAM, CANCEL, ENHANCE_YOUR_CALM = 7, 8, 11
FORBIDDEN_FIELDS = {"connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"}


@dataclass(repr=False)
class Stream(Response):
    id: int = 0
    method: str = "GET"
    window: int = 0
    body: bytearray = field(default_factory=bytearray)
    ended: bool = False
    reset: int = None  # The error code.

    @property
    def over(self):
        return self.ended or self.reset is not None


class Connection(tls.Connection):
    """Each stream may receive `window` bytes, and no more until `grant` is called."""

    def __init__(self, port, name="localhost", window=MAX_WINDOW, shared_window=MAX_WINDOW,
                 is_plain=False, context=None, **options):
        if is_plain:
            wire.Connection.__init__(self, port, **options)
        else:
            super().__init__(port, name, context or tls.context(["h2", "http/1.1"]), **options)
            assert self.socket.selected_alpn_protocol() == "h2"
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.streams, self.settings, self.goaways = {}, {}, []
        self.answers_pings = True
        self._stream_window, self._window = window, DEFAULT_WINDOW
        self._held = None
        self.send(PREFACE + frames.SettingsFrame(
            settings={frames.SettingsFrame.INITIAL_WINDOW_SIZE: window}).serialize())
        if shared_window > DEFAULT_WINDOW:
            self.grant(shared_window - DEFAULT_WINDOW)

    # Sending

    def put(self, frame):
        if self._held is None:
            self.send(frame.serialize())
        else:
            self._held.append(frame.serialize())

    @contextlib.contextmanager
    def together(self):
        """Sends the frames of the block in one write."""
        self._held = held = []
        yield
        self._held = None
        self.send(b"".join(held))

    def new_stream(self, method="GET"):
        number = 2 * len(self.streams) + 1
        self.streams[number] = Stream(0, {}, id=number, method=method, window=self._stream_window)
        return self.streams[number]

    def header_block(self, path, headers=None, method="GET"):
        fields = {name.lower(): str(value) for name, value in (headers or {}).items()}
        fields = {":method": method, ":scheme": "https",
                  ":authority": fields.pop("host", "localhost"), ":path": path, **fields}
        return self.encoder.encode([(name, value.encode("latin-1"))
                                    for name, value in fields.items()], huffman=False)

    def put_block(self, stream, block, end=True):
        for start in range(0, len(block), FRAME_SIZE):
            kind = frames.ContinuationFrame if start else frames.HeadersFrame
            flags = ["END_STREAM"] if end and not start else []
            flags += ["END_HEADERS"] if start + FRAME_SIZE >= len(block) else []
            self.put(kind(stream.id, block[start:start + FRAME_SIZE], flags=flags))
        return stream

    def start(self, path, headers=None, method="GET", end=True):
        return self.put_block(self.new_stream(method), self.header_block(path, headers, method),
                              end)

    def grant(self, size, stream=None):
        """Widens the window of a stream, or else that of the connection."""
        if stream:
            stream.window += size
        else:
            self._window += size
        self.put(frames.WindowUpdateFrame(stream.id if stream else 0, size))

    def cancel(self, stream):
        self.put(frames.RstStreamFrame(stream.id, CANCEL))

    # Receiving

    def _read_frame(self):
        frame, size = frames.Frame.parse_frame_header(memoryview(self.read(9)))
        assert size <= FRAME_SIZE
        frame.parse_body(memoryview(self.read(size)))
        return frame

    def step(self):
        """Handles one frame and returns it, or None after close_notify."""
        if not self._buffer and not self._receive():
            return None
        frame = self._read_frame()
        stream = self.streams.get(frame.stream_id)
        if isinstance(frame, frames.HeadersFrame):
            self._take_head(stream, frame)
        elif isinstance(frame, frames.DataFrame):
            stream.body += frame.data
            stream.window -= frame.flow_controlled_length
            self._window -= frame.flow_controlled_length
            assert min(stream.window, self._window) >= 0, "a window was overrun"
        elif isinstance(frame, frames.RstStreamFrame) and stream:
            stream.reset = frame.error_code
        elif isinstance(frame, frames.GoAwayFrame):
            self.goaways.append((frame.last_stream_id, frame.error_code))
        elif isinstance(frame, frames.SettingsFrame) and "ACK" not in frame.flags:
            self.settings.update(frame.settings)
            self._acknowledge(frames.SettingsFrame(flags=["ACK"]))
        elif isinstance(frame, frames.PingFrame) and "ACK" not in frame.flags:
            if self.answers_pings:
                self._acknowledge(frames.PingFrame(0, frame.opaque_data, flags=["ACK"]))
        if "END_STREAM" in frame.flags:
            has_body = stream.method != "HEAD" and stream.status not in (204, 304)
            assert len(stream.body) == (int(stream.headers["content-length"]) if has_body else 0)
            stream.body, stream.ended = bytes(stream.body), True
        return frame

    def _acknowledge(self, frame):
        """If the server has gone, the frames that it left say why."""
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            self.put(frame)

    def _take_head(self, stream, frame):
        block = frame.data
        while "END_HEADERS" not in frame.flags:
            frame = self._read_frame()
            block += frame.data
        (first, status), *fields = self.decoder.decode(block, raw=True)
        assert first == b":status" and not stream.status
        stream.status = int(status)
        for name, value in ((n.decode(), v.decode("latin-1")) for n, v in fields):
            assert name.islower() and name not in FORBIDDEN_FIELDS, f"malformed field: {name}"
            assert value == value.strip(" \t"), f"malformed value: {value!r}"
            assert name not in stream.headers, f"repeated field: {name}"
            stream.headers[name] = value

    def until(self, condition):
        while not condition():
            assert self.step() is not None, f"closed early, after the GOAWAYs {self.goaways}"

    def until_closed(self):
        while self.step() is not None:
            pass

    def sync(self):
        """Returns once the server has acted on all that was sent. A PING overtakes, hence two."""
        for _ in range(2):
            self.put(frames.PingFrame(0, b"syncsync"))
            while not isinstance(frame := self.step(), frames.PingFrame):
                assert frame is not None, f"closed early, after the GOAWAYs {self.goaways}"

    def finish(self, stream):
        self.until(lambda: stream.over)
        assert stream.ended, f"reset with code {stream.reset}"
        return stream

    def request(self, method, path, headers=None):
        stream = self.finish(self.start(path, headers, method))
        return Response(stream.status, stream.headers, stream.body)


class Http2Client(tls.HttpsClient):
    version = "HTTP/2.0"
    connection_type = Connection

    @staticmethod
    def _is_last(connection, response):
        return bool(connection.goaways)
