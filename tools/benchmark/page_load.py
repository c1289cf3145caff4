"""How long a visitor waits for a page, with each server as it comes."""

import base64
import hashlib
import re
import statistics
import time
from dataclasses import replace
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from . import files
from .browser import open_page
from .configs import HOST
from .console import BenchError
from .plan import Plan
from .results import Figures
from .roots import SETTLE_SECONDS, scratch_folder
from .rows import CADDY, Row
from .servers import Running
from .slow_link import slow_link
from .visits import PAGE, page_with_files, rooted_at

ROW = Row("page-load", "Chromium loads that page, with a round trip of 100 ms and 20 Mbit/s",
          files.SMALL, tls=True, streams=100, rivals=("nginx", CADDY))
STOPWATCH = b"<script>onload = () => document.title = `loaded in ${performance.now()}`</script>"


def trust_flag(certificate: Path) -> str:
    """If it were merely told to ignore errors, Chromium would cache nothing."""
    key = x509.load_pem_x509_certificate(certificate.read_bytes()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    return "--ignore-certificate-errors-spki-list=" + base64.b64encode(digest.digest()).decode()


def milliseconds_to_load(running: Running, port: int, profile: Path) -> float:
    page = open_page(f"https://{HOST}:{port}{PAGE}", profile, trust_flag(running.site.certificate))
    if (found := re.search(r"<title>loaded in ([\d.]+)", page)) is None:
        raise BenchError("the page did not load")
    return float(found[1])


def measure(row: Row, plan: Plan) -> dict[str, Figures]:
    def measure_one(running: Running) -> Figures:
        with slow_link(running.site.port) as port:
            rounds = [[milliseconds_to_load(running, port, running.site.folder / f"profile{number}")
                       for _ in range(2)] for number in range(plan.rounds)]
        return {"first visit, ms": statistics.median(first for first, _ in rounds),
                "repeat, ms": statistics.median(repeat for _, repeat in rounds)}

    contents = dict(page_with_files())
    contents[PAGE] += STOPWATCH
    with scratch_folder() as folder:
        root = files.write_root(folder / "root", contents)
        time.sleep(SETTLE_SECONDS)
        servers = [rooted_at(server, root) for server in plan.servers]
        return replace(plan, servers=servers).on_each_server(row, measure_one)
