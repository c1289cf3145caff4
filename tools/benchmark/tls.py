"""One certificate, cipher and group for every server. The clients offer nothing else."""

import functools
import ssl
from pathlib import Path

from .processes import run

CIPHER = "TLS_AES_128_GCM_SHA256"
GROUP = "X25519"
CERTIFICATE = "certificate.pem"
KEY = "key.pem"

# wrk has no TLS flags, but the OpenSSL inside it reads this.
CLIENT_CONFIG = f"""\
openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = client
[client]
MinProtocol = TLSv1.3
Ciphersuites = {CIPHER}
Groups = {GROUP}
"""


def write_certificate(folder: Path, key: str) -> None:
    curve = ["-pkeyopt", "ec_paramgen_curve:P-256"] if key == "ec" else []
    run(["openssl", "req", "-x509", "-newkey", key, *curve,
         "-nodes", "-days", "30", "-subj", "/CN=localhost",
         "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1",
         "-keyout", str(folder / KEY), "-out", str(folder / CERTIFICATE)])


@functools.cache
def client_context(protocol: str) -> ssl.SSLContext:
    """It checks no certificate, which keeps thousands of handshakes cheap."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols([protocol])
    return context


def write_client_config(folder: Path) -> Path:
    path = folder / "openssl.cnf"
    path.write_text(CLIENT_CONFIG)
    return path
