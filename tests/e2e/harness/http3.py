"""An HTTP/3 connection that keeps each stream, with the interface of the one for HTTP/2."""

from rig.http3 import PRIORITY_UPDATE, REQUEST_CANCELLED, Client, frame, varint

from . import tls
from .http2 import FORBIDDEN_FIELDS, Stream
from .system import DEADLINE
from .wire import Response


class Connection(Client):
    """With `is_bare`, it leaves the control stream to the test. nghttp3 checks the framing."""

    def __init__(self, port, name="localhost", is_bare=False, **options):
        super().__init__(port, name, timeout=DEADLINE, **options)
        self.streams = {}
        self.control = None if is_bare else self.open_control_stream()

    # Sending

    def _keep(self, number, method="GET"):
        self.streams[number] = Stream(0, {}, id=number, method=method)
        return self.streams[number]

    def start(self, path, headers=None, method="GET", end=True):
        return self._keep(self.ask(path, headers, method, end), method)

    def start_with(self, fields):
        return self._keep(self.put_fields(fields))

    def start_raw(self, data, end=True):
        """The stream's `body` will hold the reply's frames."""
        stream = self._keep(self.open_raw())
        self.write(stream.id, data, end)
        return stream

    def grant(self, size, stream=None):
        """Widens the window of a stream, or else that of the connection."""
        self.command("grant", stream.id if stream else -1, size)

    def cancel(self, stream):
        self.command("cancel", stream.id, REQUEST_CANCELLED)

    def prioritise(self, stream, priority):
        self.write(self.control, frame(PRIORITY_UPDATE, varint(stream.id) + priority.encode()))

    # Receiving

    def step(self):
        event = self.next_event()
        stream = self.streams.get(event.stream)
        if event.kind == "field":
            text = event.payload.decode("latin-1")
            self._take_field(stream, text[:event.number], text[event.number:])
        elif event.kind == "data":
            stream.body += event.payload
        elif event.kind == "end":
            stream.body, stream.ended = bytes(stream.body), True
        elif event.kind == "reset" and stream:
            stream.reset = event.number
        return event

    @staticmethod
    def _take_field(stream, name, value):
        if name == ":status":
            assert not stream.status
            stream.status = int(value)
            return
        assert name.islower() and name not in FORBIDDEN_FIELDS, f"malformed field: {name}"
        assert value == value.strip(" \t"), f"malformed value: {value!r}"
        assert name not in stream.headers, f"repeated field: {name}"
        stream.headers[name] = value

    def until(self, condition):
        while not condition():
            self.step()

    def until_closed(self):
        self.until(lambda: self.closed)
        return self.closed

    def handshake(self):
        """Whether it succeeded, as far as a client can tell."""
        self.until(lambda: self.closed or self.certificate is not None)
        return not self.closed

    def finish(self, stream):
        self.until(lambda: stream.over)
        assert stream.ended, f"reset with code {stream.reset:#x}"
        return stream

    def request(self, method, path, headers=None, body=None):
        stream = self.start(path, headers, method, end=body is None)
        if body is not None:
            self.write(stream.id, body, end=True)
        self.finish(stream)
        return Response(stream.status, stream.headers, stream.body)

    def get(self, path, headers=None):
        return self.request("GET", path, headers)


class Http3Client(tls.HttpsClient):
    version = "HTTP/3.0"
    connection_type = Connection

    @staticmethod
    def _is_last(connection, response):
        return bool(connection.goaways)
