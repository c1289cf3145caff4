"""One request and its reply, whatever the protocol."""

import gzip
import importlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .site import LARGE, SIZES, SMALL

# Imported by name, since they come without type hints.
brotli = importlib.import_module("brotli")
zstandard = importlib.import_module("zstandard")

DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": gzip.decompress,
    "br": brotli.decompress,
    "zstd": lambda body: bytes(zstandard.ZstdDecompressor().decompressobj().decompress(body)),
}


@dataclass
class Exchange:
    path: str
    coding: str = "identity"
    span: range | None = None
    started: float = field(default_factory=time.monotonic)
    answered: float = 0  # when the head came, by which time the server had chosen a version
    status: int = 0
    fields: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)

    def __str__(self) -> str:
        return f"{self.path} {self.request_fields()}: {self.status}, {len(self.body)} bytes"

    def request_fields(self) -> dict[str, str]:
        span = {"range": f"bytes={self.span.start}-{self.span.stop - 1}"} if self.span else {}
        return {"accept-encoding": self.coding, **span}

    def begin_reply(self, status: int, fields: dict[str, str]) -> None:
        self.answered, self.status, self.fields = time.monotonic(), status, fields

    def again(self) -> "Exchange":
        return Exchange(self.path, self.coding, self.span)

    def succeeded(self) -> bool:
        return self.status == (206 if self.span else 200)

    def carries(self, version: memoryview) -> bool:
        if self.span:
            stated = f"bytes {self.span.start}-{self.span.stop - 1}/{len(version)}"
            return (self.fields.get("content-range") == stated
                    and bytes(self.body) == version[self.span.start:self.span.stop].tobytes())
        coding = self.fields.get("content-encoding", "identity")
        if coding not in ("identity", self.coding):
            return False
        try:
            return DECODERS[coding](bytes(self.body)) == version.tobytes()
        except Exception:  # Each decoder has errors of its own.
            return False


def random_exchange(large_share: float) -> Exchange:
    path = random.choice(LARGE if random.random() < large_share else SMALL)
    start, stop = sorted(random.sample(range(SIZES[path]), 2))
    span = range(start, stop) if random.random() < 0.2 else None
    return Exchange(path, random.choice(list(DECODERS)), span)
