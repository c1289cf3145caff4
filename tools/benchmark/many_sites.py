"""What it costs to run, reload and upgrade thousands of sites, each with its own certificate.

P-256 pairs, one root and one worker. Start is the time until the first reply; reload (a median) and
upgrade are the time that `-s` takes; renewal is from writing one pair until a handshake shows it.
Memory is the PSS of master and worker, and idle CPU is taken over 10 s.
"""

import datetime
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from . import configs, files, processes
from .configs import HOST, Site
from .console import BenchError, progress
from .plan import Plan
from .results import Figures
from .roots import SETTLE_SECONDS, scratch_folder
from .rows import Row
from .servers import Running
from .verify import check_site, connect_tls

LIMIT_SECONDS = 60
MIB = 1024 * 1024
ROWS = tuple(Row(f"certs-{count // 1000}k", f"{count:,} sites, each with its own certificate",
                 files.SMALL, tls=True, extra_sites=count - 1, rivals=())
             for count in (1000, 10_000))


def host_names(row: Row) -> list[str]:
    return [f"site{number}.example.com" for number in range(row.extra_sites)]


def write_pair(folder: Path, host: str) -> bytes:
    """Writes a new key and certificate, and returns the certificate as a client would see it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.oid.NameOID.COMMON_NAME, host)])
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    certificate = (x509.CertificateBuilder().subject_name(name).issuer_name(name)
                   .public_key(key.public_key()).serial_number(x509.random_serial_number())
                   .not_valid_before(now - day).not_valid_after(now + 90 * day)
                   .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
                   .sign(key, hashes.SHA256()))
    (folder / f"{host}.key").write_bytes(key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption()))
    (folder / f"{host}.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    return certificate.public_bytes(serialization.Encoding.DER)


def config(site: Site, folder: Path) -> str:
    return configs.baton_one_site(site) + configs.lines(*(
        f'[[site]]\nhosts = ["{host}"]\nroot = "{site.root}"\nlisten_tls = ["{HOST}:{site.port}"]\n'
        f'certificate = "{folder}/{host}.pem"\nkey = "{folder}/{host}.key"'
        for host in host_names(site.row)))


def seconds_until(condition: Callable[[], bool], what: str) -> float:
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > LIMIT_SECONDS:
            raise BenchError(f"waited {LIMIT_SECONDS} s for {what}")
        time.sleep(0.02)
    return time.monotonic() - start


def renewal_seconds(site: Site, folder: Path) -> float:
    def is_served() -> bool:
        with connect_tls(site, "http/1.1", host) as connection:
            return connection.getpeercert(binary_form=True) == renewed

    host = host_names(site.row)[-1]
    renewed = write_pair(folder, host)
    return seconds_until(is_served, "the renewed certificate")


def upgrade_seconds(running: Running) -> float | None:
    try:
        return running.command("upgrade")
    except BenchError as problem:
        progress(f"{running.site.row.name}: {running.server.name}: {problem}")
        return None


def idle_cpu_percent(pids: list[int], seconds: int) -> float:
    before = sum(map(processes.cpu_nanoseconds, pids))
    time.sleep(seconds)
    return (sum(map(processes.cpu_nanoseconds, pids)) - before) / 1e9 / seconds * 100


def measure_server(running: Running, folder: Path, plan: Plan) -> Figures:
    check_site(running.site, running.site.row.files())
    start = time.monotonic() - running.started
    pids = running.pids()
    time.sleep(SETTLE_SECONDS)  # The master sets its watches on the files just after the start.
    idle = idle_cpu_percent(pids, plan.hold_seconds)
    before = processes.memory_bytes(pids, "Pss")
    reloads = [running.command("reload") for _ in range(plan.rounds)]
    seconds_until(lambda: len(running.pids()) <= len(pids), "the old workers to exit")
    after = processes.memory_bytes(running.pids(), "Pss")
    figures = {"start s": start, "reload s": statistics.median(reloads),
               "renewal s": renewal_seconds(running.site, folder),
               "upgrade s": upgrade_seconds(running), "MiB, PSS": before / MIB,
               f"after {plan.rounds} reloads": after / MIB, "idle CPU %": idle}
    check_site(running.site, running.site.row.files())
    return figures


def measure(row: Row, plan: Plan) -> dict[str, Figures]:
    with scratch_folder() as folder:
        progress(f"{row.name}: making certificates")
        for host in host_names(row):
            write_pair(folder, host)
        time.sleep(SETTLE_SECONDS)
        servers = [replace(server, config=lambda site: config(site, folder))
                   for server in plan.servers]
        return replace(plan, servers=servers).on_each_server(
            row, lambda running: measure_server(running, folder, plan))
