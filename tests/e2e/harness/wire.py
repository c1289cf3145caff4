"""HTTP clients that are strict about framing and never retry, so that no failure is hidden."""

import re
import select
import socket
import struct
from dataclasses import dataclass
from http.client import responses

from .system import DEADLINE, KIB, MIB


@dataclass
class Response:
    status: int
    headers: dict  # Names are in lower case.
    body: bytes = b""

    def __repr__(self):
        return f"<{self.status} {self.headers} {len(self.body)} bytes: {self.body[:60]!r}>"


def phrases_of(status):
    """Before 3.13, Python has some as they were before RFC 9110."""
    renamed = {413: "Content Too Large", 414: "URI Too Long", 416: "Range Not Satisfiable",
               422: "Unprocessable Content"}
    return responses.get(status), renamed.get(status)


def request(path, headers=None, method="GET", version="1.1"):
    """The bytes of a request head."""
    fields = {"Host": "localhost", **(headers or {})}
    lines = [f"{method} {path} HTTP/{version}", *(f"{k}: {v}" for k, v in fields.items())]
    return ("\r\n".join(lines) + "\r\n\r\n").encode("latin-1")


class Connection:
    """One TCP connection that carries HTTP/1."""

    def __init__(self, port, host="127.0.0.1", receive_buffer=None, segment_size=None):
        self.socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self._buffer = bytearray()
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        if segment_size:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, segment_size)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(DEADLINE)
        self.socket.connect((host, port))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def abort(self):
        """Closes with a reset."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def send(self, data):
        self.socket.sendall(data)

    def readable(self, within):
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return bool(self._buffer or poll.poll(within * 1000))

    def _receive(self):
        data = self.socket.recv(64 * KIB)
        self._buffer += data
        return bool(data)

    def read(self, size):
        while len(self._buffer) < size:
            assert self._receive(), f"closed after {len(self._buffer)} of {size} bytes"
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def read_some(self):
        return self.read(1) + self.read(len(self._buffer))

    def read_to_end(self, allow_reset=False):
        """Everything up to the server's close, which must be orderly unless `allow_reset`."""
        try:
            while self._receive():
                pass
        except ConnectionResetError:
            if not allow_reset:
                raise
        return self.read(len(self._buffer))

    def read_head(self):
        while (end := self._buffer.find(b"\r\n\r\n")) < 0:
            assert self._receive(), f"closed before a whole head: {bytes(self._buffer[:200])!r}"
        first, *lines = self.read(end + 4)[:-4].decode("latin-1").split("\r\n")
        status = re.fullmatch(r"HTTP/1\.1 (\d{3}) ([ -~]*)", first)
        assert status, f"not a status line: {first[:200]!r}"
        assert status[2] in ("", *phrases_of(int(status[1]))), f"a wrong phrase: {first!r}"
        headers = {}
        for line in lines:
            field = re.fullmatch(r"([\w-]+): ([^\r\n\0]*)", line)
            assert field, f"not a header: {line!r}"
            assert field[1].lower() not in headers, f"repeated header: {line!r}"
            headers[field[1].lower()] = field[2]
        return Response(int(status[1]), headers)

    def read_response(self, method="GET"):
        response = self.read_head()
        if method != "HEAD" and response.status not in (204, 304):
            response.body = self.read_body(response.headers)
        return response

    def read_line(self):
        while (end := self._buffer.find(b"\r\n")) < 0:
            assert self._receive(), f"closed before a line's end: {bytes(self._buffer[:200])!r}"
        return self.read(end + 2)[:-2].decode("latin-1")

    def read_chunk(self):
        chunk = self.read(int(self.read_line(), 16))
        assert self.read(2) == b"\r\n"
        return chunk

    def read_body(self, headers):
        if headers.get("transfer-encoding") != "chunked":
            return self.read(int(headers["content-length"]))
        assert "content-length" not in headers
        return b"".join(iter(self.read_chunk, b""))

    def request(self, method, path, headers=None):
        self.send(request(path, headers, method))
        return self.read_response(method)

    def get(self, path, headers=None):
        return self.request("GET", path, headers)


class Download(Connection):
    """A response that has begun, and stays under way until the test reads the rest."""

    # Well past what the kernel buffers for a socket.
    SIZE = 16 * MIB

    def __init__(self, port, path, queued=b""):
        super().__init__(port, receive_buffer=64 * KIB)
        self.send(request(path) + queued)
        self.head = self.read_head()
        assert self.head.status == 200
        self.length = int(self.head.headers["content-length"])
        self.body = bytearray()

    def advance(self, size):
        self.body += self.read(min(size, self.length - len(self.body)))

    def arrives_as(self, content):
        """Reads the rest. Returns a bool, which spares pytest a diff of megabytes."""
        self.advance(self.length)
        return self.body == content

    def is_cut_short(self):
        self.body += self.read_to_end(allow_reset=True)
        return len(self.body) < self.length


class Http1Client:
    """The interface that the `client` fixture gives for any protocol: request, get and close."""

    version = "HTTP/1.1"

    def __init__(self, port):
        self._port = port
        self._connection = None

    def request(self, method, path, headers=None):
        self._connection = self._connection or Connection(self._port)
        response = self._connection.request(method, path, headers)
        if response.headers.get("connection") == "close":
            self.close()
        return response

    def get(self, path, headers=None):
        return self.request("GET", path, headers)

    def close(self):
        if self._connection:
            self._connection.close()
        self._connection = None
