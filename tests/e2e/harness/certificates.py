"""Certificates from the openssl command. Each is made once, and kept as text."""

import base64
import functools
import hashlib
import ssl
import subprocess
import tempfile
from collections import namedtuple
from pathlib import Path

from .system import write

KEYS = {"ec": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"], "ed25519": ["ed25519"],
        "rsa": ["rsa:2048"], "weak": ["rsa:1024"]}

# Only `openssl ca` lets us choose the dates.
CA_CONFIG = """
[ca]
default_ca = ours
[ours]
database = index
new_certs_dir = .
rand_serial = yes
default_md = default
copy_extensions = copy
policy = policy
[policy]
commonName = supplied
"""


class Pair(namedtuple("Pair", "certificate key")):
    @property
    def der(self):
        return ssl.PEM_cert_to_DER_cert(self.certificate)

    @property
    def key_hash(self):
        """The SHA-256 of the public key, in base64, by which browsers pin it."""
        lines = openssl("pkey", "-pubout", input=self.key).splitlines()
        digest = hashlib.sha256(base64.b64decode("".join(lines[1:-1]))).digest()
        return base64.b64encode(digest).decode()

    @property
    def traditional_key(self):
        return openssl("pkey", "-traditional", input=self.key)

    def save(self, folder):
        """Writes both files, and returns the settings that name them."""
        return {"certificate": write(folder / "fullchain.pem", self.certificate),
                "key": write(folder / "privkey.pem", self.key)}


def openssl(*args, **options):
    return subprocess.run(["openssl", *args], check=True, capture_output=True, text=True,
                          **options).stdout


@functools.cache
def issue(*names, key="ec", years=(2020, 2090), issuer=None, authority=False):
    """Valid from and to the first of January of `years`. Without an issuer, it signs itself."""
    names = names or ("localhost", "127.0.0.1", "::1")
    alternatives = ",".join(("DNS:" if name.islower() else "IP:") + name for name in names)
    extension = "basicConstraints=CA:TRUE" if authority else f"subjectAltName={alternatives}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder / "config", CA_CONFIG)
        write(folder / "index", "")
        signer = ["-selfsign", "-keyfile", "key"]
        if issuer:
            files = issuer.save(folder)
            signer = ["-cert", files["certificate"], "-keyfile", files["key"]]
        openssl("req", "-newkey", *KEYS[key], "-nodes", "-keyout", "key", "-out", "request",
                "-subj", f"/CN={names[0]}", "-addext", extension, cwd=folder)
        certificate = openssl(
            "ca", "-batch", "-notext", "-config", "config", "-in", "request", *signer,
            "-startdate", f"{years[0]}0101000000Z", "-enddate", f"{years[1]}0101000000Z",
            cwd=folder)
        return Pair(certificate, (folder / "key").read_text())
