"""An HTTP/1.1 client that never retries."""

from http.client import HTTPException, HTTPResponse

from .client import READ_SIZE, Client
from .exchange import Exchange, random_exchange


def head_of(exchange: Exchange) -> bytes:
    fields = "".join(f"{name}: {value}\r\n" for name, value in exchange.request_fields().items())
    return f"GET {exchange.path} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n".encode()


class Http1Client(Client):
    def fetch(self) -> None:
        exchange = random_exchange(self.habits.large_share)
        try:
            self._complete(exchange)
        except (OSError, HTTPException) as problem:
            self.tally.broke(self.link, f"{self.target.protocol} {exchange}: {problem!r}")
            self.close()

    def _complete(self, exchange: Exchange) -> None:
        connection = self.socket or self.connect()
        connection.sendall(head_of(exchange))
        with HTTPResponse(connection) as reply:
            reply.begin()
            exchange.begin_reply(reply.status, {k.lower(): v for k, v in reply.getheaders()})
            while piece := reply.read(READ_SIZE):
                exchange.body += piece
                if self.wants_to_abort():
                    return self.abort()
                self.dawdle(len(piece))
        if len(exchange.body) < int(exchange.fields["content-length"]):
            raise ConnectionError("the body was cut short")
        self.tally.judge(self.target.protocol, exchange)
        if reply.will_close:
            self.close()
