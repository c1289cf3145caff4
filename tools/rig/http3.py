"""Drives the HTTP/3 client in tools/http3: one connection step by step, or load from many."""

import contextlib
import fcntl
import functools
import json
import os
import select
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"
MAX_WINDOW = 2**40

# RFC 9114 §6.2.1 and §7.2, and RFC 9218 §7.2.
CONTROL_STREAM = b"\x00"
DATA, HEADERS, SETTINGS, GOAWAY, PRIORITY_UPDATE = 0, 1, 4, 7, 0xf0700

# RFC 9114 §8.1 and RFC 9204 §6.
(NO_ERROR, GENERAL_PROTOCOL_ERROR, INTERNAL_ERROR, STREAM_CREATION_ERROR, CLOSED_CRITICAL_STREAM,
 FRAME_UNEXPECTED, FRAME_ERROR, EXCESSIVE_LOAD, ID_ERROR, SETTINGS_ERROR, MISSING_SETTINGS,
 REQUEST_REJECTED, REQUEST_CANCELLED, REQUEST_INCOMPLETE, MESSAGE_ERROR) = range(0x100, 0x10f)
QPACK_DECOMPRESSION_FAILED = 0x200


@functools.cache
def program() -> str:
    """$HTTP3_CLIENT, or else it is built, by one process at a time."""
    if given := os.environ.get("HTTP3_CLIENT"):
        return given
    with BUILD.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return subprocess.check_output([BUILD, "client"], text=True).strip()


def varint(number: int) -> bytes:
    """RFC 9000 §16."""
    power = next(power for power in range(4) if number < 1 << (8 << power) - 2)
    return (number | power << (8 << power) - 2).to_bytes(1 << power, "big")


def frame(kind: int, payload: bytes = b"") -> bytes:
    return varint(kind) + varint(len(payload)) + payload


@dataclass(frozen=True)
class Event:
    """What the bridge reports: see the `on_` functions in tools/http3/bridge.cpp."""
    kind: str
    stream: int
    number: int
    payload: bytes


class Client:
    """One connection. `options` are those of `http3-client bridge`.

    Each stream may receive `window` bytes, and all together `shared_window`, until more is granted.
    """

    def __init__(self, port: int, name: str | None = "localhost", host: str = "127.0.0.1",
                 timeout: float = 30, **options: object) -> None:
        options = {"name": name or "", "window": MAX_WINDOW, "shared_window": MAX_WINDOW, **options}
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        self._process = subprocess.Popen([program(), "bridge", host, str(port), *flags],
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._commands, self._events = self._process.stdin, self._process.stdout
        self._timeout = timeout
        self._buffer = bytearray()
        self._is_holding = False
        # The last ID of each kind of stream. The bridge takes 2 and 6 for QPACK.
        self._last_bidirectional, self._last_unidirectional = -4, 6
        self.certificate: bytes | None = None  # once the handshake is complete
        self.is_resumed = self.was_retried = False
        self.session: str | None = None  # once a ticket has come
        self.goaways: list[int] = []  # the first stream that each refuses
        self.closed: tuple[str, int] | None = None  # how, and the code

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._commands.close()
        self._process.wait()
        self._events.close()

    def command(self, word: str, stream: int = 0, number: int = 0, payload: bytes = b"") -> None:
        self._commands.write(f"{word} {stream} {number:d} {len(payload)}\n".encode() + payload)
        if not self._is_holding:
            self._commands.flush()

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """The commands of the block are carried out before any packet is sent."""
        self._is_holding = True
        yield
        self._is_holding = False
        self._commands.flush()

    def open_control_stream(self) -> int:
        stream = self.open_raw(is_bidirectional=False)
        self.write(stream, CONTROL_STREAM + frame(SETTINGS))
        return stream

    def open_raw(self, is_bidirectional: bool = True) -> int:
        """A stream whose bytes are sent and reported as they are."""
        self.command("open", number=is_bidirectional)
        if is_bidirectional:
            self._last_bidirectional += 4
            return self._last_bidirectional
        self._last_unidirectional += 4
        return self._last_unidirectional

    def put_fields(self, fields: Iterable[tuple[str, str]], end: bool = True) -> int:
        texts = (f"{len(text)}:{text}" for pair in fields for text in pair)
        self.command("request", number=not end, payload="".join(texts).encode("latin-1"))
        self._last_bidirectional += 4
        return self._last_bidirectional

    def ask(self, path: str, headers: Mapping[str, object] | None = None, method: str = "GET",
            end: bool = True) -> int:
        fields = {name.lower(): str(value) for name, value in (headers or {}).items()}
        return self.put_fields({":method": method, ":scheme": "https",
                                ":authority": fields.pop("host", "localhost"), ":path": path,
                                **fields}.items(), end)

    def write(self, stream: int, data: bytes, end: bool = False) -> None:
        """Part of a request's body, or of a raw stream."""
        self.command("write", stream, end, data)

    def _receive(self) -> None:
        poll = select.poll()
        poll.register(self._events, select.POLLIN)
        if not poll.poll(self._timeout * 1000):
            raise TimeoutError("the server sent nothing")
        if not (data := os.read(self._events.fileno(), 1 << 16)):
            raise ConnectionError("http3-client has exited")
        self._buffer += data

    def next_event(self) -> Event:
        if self.closed:
            raise ConnectionError(f"closed by {self.closed}, after the GOAWAYs {self.goaways}")
        while (end := self._buffer.find(b"\n") + 1) == 0:
            self._receive()
        kind, stream, number, size = self._buffer[:end].decode().split()
        while len(self._buffer) < end + int(size):
            self._receive()
        event = Event(kind, int(stream), int(number), bytes(self._buffer[end:end + int(size)]))
        del self._buffer[:end + int(size)]
        self._note(event)
        return event

    def _note(self, event: Event) -> None:
        match event.kind:
            case "ready":
                self.certificate, self.is_resumed = event.payload, bool(event.number)
            case "retry":
                self.was_retried = True
            case "ticket":
                self.session = event.payload.hex()
            case "goaway":
                self.goaways.append(event.stream)
            case "closed":
                self.closed = event.payload.decode(), event.number

    def is_refused(self, stream: int) -> bool:
        """Whether a GOAWAY has said that the server did not start the stream."""
        return bool(self.goaways) and stream >= self.goaways[-1]


@dataclass
class Counts:
    succeeded: int = 0
    failed: int = 0
    repeated: int = 0  # after the server had refused them
    connections: int = 0
    dropped: int = 0  # connections that ended without a GOAWAY
    microseconds: int = 0
    p99_microseconds: int = 0
    failures: dict[str, int] = field(default_factory=dict)  # by cause


def load_command(port: int, *arguments: str) -> list[str]:
    return [program(), "load", "127.0.0.1", str(port), *arguments]


def counts_in(output: bytes) -> Counts:
    return Counts(**json.loads(output.splitlines()[-1]))


@contextlib.contextmanager
def load(port: int, *arguments: str) -> Iterator[Counts]:
    """Keeps up load throughout the block. The counts are filled in afterwards."""
    counts = Counts()
    with subprocess.Popen(load_command(port, *arguments), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        try:
            if not process.stdout or process.stdout.readline() != b"ready\n":
                raise ConnectionError("http3-client has exited")
            yield counts
            vars(counts).update(vars(counts_in(process.communicate(timeout=60)[0])))
        finally:
            process.kill()
