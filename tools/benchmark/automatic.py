"""Automatic certificates for a folder of tenants, from Pebble on loopback.

acme-new: Pebble is the CA, without its own delays. Ten new tenants are visited one by one, and then
200 by 32 clients at once. Ten of those names lead to a closed port.

acme-stored: Start is the time until a stored tenant's first reply, and the survey lasts until `-s
status` counts them all. Then 100,000 handshakes each name another host that has no folder. Memory
is the anonymous PSS of master and worker.
"""

import json
import os
import socket
import ssl
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection
from pathlib import Path

from . import files, many_sites, processes, tls
from .configs import HOST, Site, lines
from .console import BenchError, progress
from .plan import Plan
from .results import Figures
from .roots import scratch_folder
from .rows import Row
from .servers import BATON, Running, free_port

MIB = 1024 * 1024
ALERT = b"\x15"  # The type of a TLS record.
FIRST_VISITS, NEW_FOLDERS, ELSEWHERE, STRANGERS = 10, 200, 10, 100_000
NEW = Row("acme-new", f"{NEW_FOLDERS} new tenants, of which {ELSEWHERE} point elsewhere",
          files.SMALL, tls=True, rivals=())
STORED = Row("acme-stored", f"10,000 stored tenants, and {STRANGERS:,} unknown names", files.SMALL,
             tls=True, extra_sites=10_000, rivals=())


@dataclass(frozen=True)
class Host:
    """A folder with tenants and their storage, and the ports of their CA."""
    folder: Path
    ports: dict[str, int] = field(default_factory=lambda: {
        name: free_port() for name in ("ca", "http", "dns", "dns-admin")})

    @property
    def certificates(self) -> Path:
        return self.folder / "storage" / f"{HOST}_{self.ports['ca']}_dir" / "certificates"

    def config(self, site: Site) -> str:
        return lines(
            'workers = 1\nuser = "root"\nlog.access = "off"\n[acme]\nemail = "ops@example.test"',
            f'directory = "https://{HOST}:{self.ports["ca"]}/dir"',
            f'ca_file = "{self.folder / tls.CERTIFICATE}"\nstorage = "{self.folder}/storage"',
            f'[[site]]\nlisten = "{HOST}:{self.ports["http"]}"\nlisten_tls = "{HOST}:{site.port}"',
            f'root = "{self.folder}/sites/{{host}}"\ncertificate = "acme"')

    def add(self, name: str) -> None:
        files.write_root(self.folder / "sites" / name, {"/index.html": name.encode()})

    def point_elsewhere(self, name: str) -> None:
        dns = HTTPConnection(HOST, self.ports["dns-admin"])
        dns.request("POST", "/add-a", json.dumps({"host": name + ".", "addresses": ["127.0.0.2"]}))
        dns.getresponse().close()

    def measure(self, row: Row, plan: Plan,
                measure: Callable[[Running, "Host"], Figures]) -> dict[str, Figures]:
        """Only the first build of baton runs, since it uses up what is new."""
        servers = [replace(server, config=self.config)
                   for server in plan.servers if server.kind == BATON][:1]
        return replace(plan, servers=servers).on_each_server(row, lambda on: measure(on, self))


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def pebble(host: Host) -> Iterator[None]:
    address = {name: f"{HOST}:{port}" for name, port in host.ports.items()}
    certificate, key = (str(host.folder / name) for name in (tls.CERTIFICATE, tls.KEY))
    processes.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=ca",
                   "-addext", f"subjectAltName=IP:{HOST}", "-out", certificate, "-keyout", key])
    (config := host.folder / "pebble.json").write_text(json.dumps({"pebble": {
        "listenAddress": address["ca"], "httpPort": host.ports["http"],
        "certificate": certificate, "privateKey": key}}))
    commands = {"dns-admin": ["pebble-challtestsrv", "-dns01", address["dns"], "-http01=",
                              "-https01=", "-tlsalpn01=", "-defaultIPv6=",
                              "-management", address["dns-admin"]],
                "ca": ["pebble", "-config", str(config), "-dnsserver", address["dns"]]}
    with ExitStack() as stack:
        for name, (program, *arguments) in commands.items():
            process = stack.enter_context(subprocess.Popen(
                [processes.find_program(program), *arguments], stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}))
            stack.callback(process.kill)
            many_sites.seconds_until(lambda: is_listening(host.ports[name]), program)
        yield


def visit(site: Site, name: str, context: ssl.SSLContext) -> float | None:
    """The seconds until the tenant's page has come, or None if the handshake fails."""
    start = time.monotonic()
    try:
        with context.wrap_socket(socket.create_connection((HOST, site.port), 120),
                                 server_hostname=name) as connection:
            connection.sendall(f"GET / HTTP/1.0\r\nHost: {name}\r\n\r\n".encode())
            if not connection.makefile("rb").read().endswith(name.encode()):
                raise BenchError(f"{name} got another page")
    except (ssl.SSLError, ConnectionError):
        return None
    return time.monotonic() - start


def orders_of(running: Running) -> int:
    return (running.site.folder / "output.log").read_text().count("ordering a certificate")


def measure_new_tenants(running: Running, host: Host) -> Figures:
    context = tls.client_context("http/1.1")
    names = [f"t{number}.test" for number in range(FIRST_VISITS + NEW_FOLDERS)]
    for name in names:
        host.add(name)
    for name in names[FIRST_VISITS::NEW_FOLDERS // ELSEWHERE]:
        host.point_elsewhere(name)
    alone = [visit(running.site, name, context) or float("inf") for name in names[:FIRST_VISITS]]
    start = time.monotonic()
    with ThreadPoolExecutor(32) as pool:
        served = sum(map(bool, pool.map(lambda name: visit(running.site, name, context),
                                        names[FIRST_VISITS:])))
    return {"first request s": statistics.median(alone), "slowest s": max(alone),
            "all s": time.monotonic() - start, "served at first try": served,
            "certificates": len(list(host.certificates.iterdir())) - FIRST_VISITS,
            "orders": orders_of(running) - FIRST_VISITS}


def knock(site: Site, numbers: range) -> None:
    """Sends one ClientHello under many names, since making each anew would take minutes."""
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        tls.client_context("http/1.1").wrap_bio(ssl.MemoryBIO(), outgoing, False,
                                                "stranger0000000.test").do_handshake()
    hello = outgoing.read()
    for number in numbers:
        with socket.create_connection((HOST, site.port), 10) as connection:
            connection.sendall(hello.replace(b"stranger0000000", b"stranger%07d" % number))
            if connection.recv(100)[:1] != ALERT:
                raise BenchError("a name without a folder was not refused")


def measure_stored_tenants(running: Running, host: Host) -> Figures:
    def is_surveyed() -> bool:
        time.sleep(0.5)  # Asking costs the master time too.
        status = processes.run([*running.server.command, str(running.site.config), "-s", "status"])
        return f"{running.site.row.extra_sites} in all".encode() in status

    context = tls.client_context("http/1.1")
    if not visit(running.site, many_sites.host_names(running.site.row)[-1], context):
        raise BenchError("a stored tenant was refused")
    start = time.monotonic() - running.started
    survey = many_sites.seconds_until(is_surveyed, "the master to read the storage")
    pids = running.pids()
    knock(running.site, range(STRANGERS // 10))
    early = processes.memory_bytes(pids, "Pss_Anon")
    before = sum(map(processes.cpu_nanoseconds, pids))
    knock(running.site, rest := range(STRANGERS // 10, STRANGERS))
    used = sum(map(processes.cpu_nanoseconds, pids)) - before
    return {"start s": start, "survey s": survey, "CPU µs/stranger": used / 1000 / len(rest),
            "MiB after a tenth": early / MIB,
            "after all": processes.memory_bytes(pids, "Pss_Anon") / MIB,
            "orders": orders_of(running)}


def measure_new(row: Row, plan: Plan) -> dict[str, Figures]:
    with scratch_folder() as folder, pebble(host := Host(folder)):
        (folder / "sites").mkdir()
        return host.measure(row, plan, measure_new_tenants)


def measure_stored(row: Row, plan: Plan) -> dict[str, Figures]:
    with scratch_folder() as folder:
        progress(f"{row.name}: making certificates")
        (host := Host(folder)).certificates.mkdir(parents=True)
        for name in many_sites.host_names(row):
            host.add(name)
            many_sites.write_pair(host.certificates, name)
            key = host.certificates / f"{name}.key"
            with key.with_suffix(".pem").open("ab") as chain:
                chain.write(key.read_bytes())
            key.unlink()
        return host.measure(row, plan, measure_stored_tenants)
