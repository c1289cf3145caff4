"""An HTTP/3 client that retries only what the server says it did not start (RFC 9114 §5.2)."""

import random
import time

from rig import http3

from .client import READ_SIZE, TIMEOUT_SECONDS, Client, Habits, Target
from .exchange import Exchange, random_exchange
from .tally import Tally

STREAMS = 5
MIGRATION_SHARE = 0.02


class Http3Client(Client):
    def __init__(self, target: Target, habits: Habits, tally: Tally) -> None:
        super().__init__(target, habits, tally)
        self._h3: http3.Client | None = None
        self._opened = 0.0
        self._open: dict[int, Exchange] = {}
        self._unsent: list[Exchange] = []

    def fetch(self) -> None:
        self._unsent = [random_exchange(self.habits.large_share) for _ in range(STREAMS)]
        try:
            while self._unsent:
                self._run_batch(self._h3 or self._start())
        except OSError as problem:
            for exchange in [*self._open.values()] or self._unsent:
                self.tally.broke_over_quic(self._opened, f"HTTP/3 {exchange}: {problem!r}")
            self._open.clear()
            self.close()

    def close(self) -> None:
        if self._h3:
            self._h3.close()
        self._h3 = None

    def _start(self) -> http3.Client:
        self._opened = time.monotonic()
        self._h3 = http3.Client(self.target.port, timeout=TIMEOUT_SECONDS, window=READ_SIZE)
        self._h3.open_control_stream()
        return self._h3

    def _run_batch(self, h3: http3.Client) -> None:
        with h3.together():
            while self._unsent:
                exchange = self._unsent.pop().again()
                self._open[h3.ask(exchange.path, exchange.request_fields())] = exchange
        while self._open:
            self._take_event(h3, h3.next_event())
            for stream in [stream for stream in self._open if h3.is_refused(stream)]:
                self._retry(stream)
        if h3.goaways:
            self.close()
        elif random.random() < MIGRATION_SHARE:
            h3.command("migrate", payload=f"127.0.0.{random.randint(1, 9)}".encode())
            self.tally.count("changes of address")

    def _take_event(self, h3: http3.Client, event: http3.Event) -> None:
        if (exchange := self._open.get(event.stream)) is None:
            return
        match event.kind:
            case "field" if not exchange.status:
                exchange.begin_reply(int(event.payload[event.number:]), {})
            case "field":
                text = event.payload.decode("latin-1")
                exchange.fields[text[:event.number]] = text[event.number:]
            case "data":
                self._take_data(h3, event, exchange)
            case "end":
                self.tally.judge(self.target.protocol, self._open.pop(event.stream))
            case "reset" if event.number == http3.REQUEST_REJECTED:
                self._retry(event.stream)
            case "reset":
                raise ConnectionError(f"a stream was reset with code {event.number:#x}")

    def _take_data(self, h3: http3.Client, event: http3.Event, exchange: Exchange) -> None:
        """An event holds one packet's bytes, so it acts only as each half of the window fills."""
        step = READ_SIZE // 2
        before = len(exchange.body) // step
        exchange.body += event.payload
        if len(exchange.body) // step == before:
            return
        if self.wants_to_abort():
            h3.command("cancel", event.stream, http3.REQUEST_CANCELLED)
            del self._open[event.stream]
            self.tally.count("aborted on purpose")
        else:
            self.dawdle(step)
            h3.command("grant", event.stream, step)

    def _retry(self, stream: int) -> None:
        self._unsent.append(self._open.pop(stream))
        self.tally.count("streams retried after GOAWAY")
