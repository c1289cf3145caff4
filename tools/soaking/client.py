"""What the clients of all protocols share."""

import random
import socket
import ssl
import struct
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from .tally import Link, Tally

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 30
READ_SIZE = 64 * 1024


@dataclass(frozen=True)
class Habits:
    pause: float  # seconds between requests, on average
    large_share: float
    read_pause: float = 0
    abort_share: float = 0
    reconnect_share: float = 0.02


@dataclass(frozen=True)
class Target:
    protocol: str
    port: int
    certificate: Path | None = None
    alpn: str = "http/1.1"


class Client(ABC):
    def __init__(self, target: Target, habits: Habits, tally: Tally) -> None:
        self.target, self.habits, self.tally = target, habits, tally
        self.link: Link | None = None
        self.socket: socket.socket | None = None
        self._tls = None
        if target.certificate:
            self._tls = ssl.create_default_context(cafile=target.certificate)
            self._tls.set_alpn_protocols([target.alpn])

    @abstractmethod
    def fetch(self) -> None:
        """Makes a request or a few, and tells the tally how they went."""

    def step(self) -> None:
        self.fetch()
        if random.random() < self.habits.reconnect_share:
            self.close()

    def connect(self) -> socket.socket:
        self.link, opened = None, time.monotonic()
        self.socket = socket.socket()
        self.socket.settimeout(TIMEOUT_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.habits.read_pause:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, READ_SIZE)
        try:
            self.socket.connect((HOST, self.target.port))
        finally:
            self.link = Link((self.target.port, self.socket.getsockname()[1]), opened)
        if self._tls:
            self.socket = self._tls.wrap_socket(self.socket, server_hostname="localhost")
        return self.socket

    def dawdle(self, bytes_read: int) -> None:
        if self.habits.read_pause:
            time.sleep(self.habits.read_pause * bytes_read / READ_SIZE)

    def wants_to_abort(self) -> bool:
        return random.random() < self.habits.abort_share

    def abort(self) -> None:
        if self.socket and random.random() < 0.5:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.tally.count("aborted on purpose")
        self.close()

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        self.socket = None
