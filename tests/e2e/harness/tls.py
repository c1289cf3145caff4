"""HTTP/1.1 over TLS."""

import re
import ssl

from . import wire

VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}


def context(alpn=("http/1.1",), version=None, trust=None):
    """Accepts any certificate, unless `trust` names the Pair of an authority."""
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    if trust:
        made.load_verify_locations(cadata=trust.certificate)
    else:
        made.check_hostname, made.verify_mode = False, ssl.CERT_NONE
    if alpn:
        made.set_alpn_protocols(alpn)
    if version:
        made.minimum_version = made.maximum_version = VERSIONS[version]
    return made


class Connection(wire.Connection):
    """An end without close_notify is an error."""

    def __init__(self, port, name="localhost", tls=None, session=None, **options):
        super().__init__(port, **options)
        self.socket = (tls or context()).wrap_socket(
            self.socket, server_hostname=name, session=session, suppress_ragged_eofs=False)

    @property
    def certificate(self):
        return self.socket.getpeercert(binary_form=True)

    def readable(self, within):
        return self.socket.pending() > 0 or super().readable(within)


class HttpsClient:
    """Like a browser, has a connection for each host, which it names in the handshake."""

    version = "HTTP/1.1"
    connection_type = Connection

    def __init__(self, port):
        self._port = port
        self._connections = {}

    def request(self, method, path, headers=None):
        host = re.match(r"[\w-]+(\.[\w-]+)*", (headers or {}).get("Host", "localhost"))
        name = host and host[0]
        if name not in self._connections:
            self._connections[name] = self.connection_type(self._port, name)
        response = self._connections[name].request(method, path, headers)
        if self._is_last(self._connections[name], response):
            self._connections.pop(name).close()
        return response

    @staticmethod
    def _is_last(connection, response):
        return response.headers.get("connection") == "close"

    def get(self, path, headers=None):
        return self.request("GET", path, headers)

    def close(self):
        while self._connections:
            self._connections.popitem()[1].close()
