"""An HTTP/2 connection that keeps each stream, and checks all that the server sends."""

from dataclasses import dataclass, field

from rig.http2 import (CANCEL, DEFAULT_WINDOW, ENHANCE_YOUR_CALM, FRAME_SIZE,  # noqa: F401
                       INTERNAL_ERROR, MAX_STREAM_ID, MAX_WINDOW, NO_ERROR, PREFACE, PROTOCOL_ERROR,
                       REFUSED_STREAM, Client, frames)

from . import tls, wire
from .wire import Response

# RFC 9113 §8.2.2.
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


class Connection(tls.Connection, Client):
    """Each stream may receive `window` bytes, and no more until `grant` is called."""

    def __init__(self, port, name="localhost", window=MAX_WINDOW, shared_window=MAX_WINDOW,
                 is_plain=False, context=None, **options):
        if is_plain:
            wire.Connection.__init__(self, port, **options)
        else:
            super().__init__(port, name, context or tls.context(["h2", "http/1.1"]), **options)
            assert self.socket.selected_alpn_protocol() == "h2"
        Client.__init__(self, self.send, self.read, window, shared_window)
        self.streams = {}
        self._stream_window, self._window = window, max(shared_window, DEFAULT_WINDOW)

    # Sending

    def new_stream(self, method="GET"):
        number = self.new_stream_id()
        self.streams[number] = Stream(0, {}, id=number, method=method, window=self._stream_window)
        return self.streams[number]

    def put_block(self, stream, block, end=True):
        self.put_headers(stream.id, block, end)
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

    def step(self):
        """Handles one frame and returns it, or None after close_notify."""
        if not self._buffer and not self._receive():
            return None
        frame = self.next_frame()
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
        if "END_STREAM" in frame.flags:
            has_body = stream.method != "HEAD" and stream.status not in (204, 304)
            length = stream.headers.get("content-length", len(stream.body))
            assert len(stream.body) == (int(length) if has_body else 0)
            stream.body, stream.ended = bytes(stream.body), True
        return frame

    def _take_head(self, stream, frame):
        (first, status), *fields = self.fields_of(frame)
        assert first == ":status" and not stream.status
        stream.status = int(status)
        for name, value in fields:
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
