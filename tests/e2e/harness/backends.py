"""Servers for baton to forward to: one that a test drives step by step, and one that echoes."""

import contextlib
import hashlib
import json
import select
import socket
import threading
from dataclasses import dataclass

from . import wire
from .system import DEADLINE


@dataclass
class Asked:
    method: str
    target: str
    headers: dict  # Names are in lower case.


def reply(body=b"ok", *fields, status="200 OK"):
    head = "".join(f"{line}\r\n" for line in (f"HTTP/1.1 {status}", *fields))
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Call(wire.Connection):
    """The backend's end of a connection."""

    def __init__(self, accepted):
        self.socket, self._buffer = accepted, bytearray()
        self.socket.settimeout(DEADLINE)

    def read_request(self):
        method, target, version = self.read_line().split(" ")
        assert version == "HTTP/1.1"
        fields = [line.split(": ", 1) for line in iter(self.read_line, "")]
        headers = {name.lower(): value for name, value in fields}
        assert len(headers) == len(fields), f"a repeated field: {fields}"
        return Asked(method, target, headers)

    def has_more(self):
        return bool(self._buffer) or self._receive()


class Backend(contextlib.ExitStack):
    def __init__(self, address=("127.0.0.1", 0)):
        super().__init__()
        is_unix = isinstance(address, str)
        self.listener = self.enter_context(socket.create_server(
            address, family=socket.AF_UNIX if is_unix else socket.AF_INET, backlog=256))
        self.listener.settimeout(DEADLINE)
        self.url = f"unix:{address}" if is_unix else "http://%s:%d" % self.listener.getsockname()

    def accept(self):
        return self.enter_context(Call(self.listener.accept()[0]))

    def take_request(self):
        """On a new connection."""
        call = self.accept()
        call.asked = call.read_request()
        return call

    def has_caller(self):
        return bool(select.select([self.listener], [], [], 0)[0])


class Echo(Backend):
    """Answers each request with what it got, as JSON. `asked` has all of them."""

    def __enter__(self):
        self.asked, self.connections = [], 0
        threading.Thread(target=self._accept_all, daemon=True).start()
        self.callback(self.listener.shutdown, socket.SHUT_RDWR)
        return self

    def _accept_all(self):
        self.listener.settimeout(None)
        with contextlib.suppress(OSError):
            while call := Call(self.listener.accept()[0]):
                self.connections += 1
                threading.Thread(target=self._serve, args=(call,), daemon=True).start()

    def _serve(self, call):
        with call, contextlib.suppress(OSError, AssertionError):
            while call.has_more():
                self.asked.append(asked := call.read_request())
                has_body = {"content-length", "transfer-encoding"} & set(asked.headers)
                body = call.read_body(asked.headers) if has_body else b""
                answer = reply(json.dumps({**vars(asked), "body": digest(body)}).encode())
                call.send(answer.partition(b"{")[0] if asked.method == "HEAD" else answer)


def digest(body):
    return hashlib.sha256(body).hexdigest()


def echoed(response):
    assert response.status == 200, response
    return json.loads(response.body)
