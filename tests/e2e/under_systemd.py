"""The package's unit and maintainer scripts under a real systemd. tools/test-systemd runs this.

The name keeps it out of tools/test, since it needs root and a Debian system to boot.
"""

import contextlib
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import tls
from harness.certificates import issue
from harness.system import DEADLINE, alive, children, noise, refuses, wait_for, write
from harness.wire import Connection, Download

TOP = Path(__file__).resolve().parents[2]
BIG = noise(Download.SIZE)

# These take the place of the compiler in debian/rules.
PREBUILT_RULES = """
override_dh_auto_configure execute_before_dh_auto_build override_dh_auto_build:
\ttrue
override_dh_auto_test override_dh_dwz:
override_dh_auto_install:
\tinstall -D baton debian/baton/usr/bin/baton
"""


def build_package(folder, binary, version, source=TOP):
    """Packages a binary that is built already, with the real debhelper and debian folder."""
    tree = folder / "baton"
    shutil.copytree(source / "tools/packaging/debian", tree / "debian")
    shutil.copy(binary, tree / "baton")
    write(tree / "debian/changelog", f"baton ({version}) unstable; urgency=low\n\n  * A test.\n\n"
          " -- Test <test@packages.invalid>  Thu, 01 Jan 2026 00:00:00 +0000\n")
    with open(tree / "debian/rules", "a") as rules:
        rules.write(PREBUILT_RULES)
    subprocess.run(["debian/rules", "binary"], cwd=tree, check=True,
                   env={**os.environ, "DPKG_DEB_COMPRESSOR_TYPE": "none"})
    return next(folder.glob("*.deb"))


class Machine:
    """A container that shares our network namespace, and whose changes go when it ends."""

    def __init__(self, nspawn):
        self.nspawn = nspawn
        self.clients = contextlib.ExitStack()
        self.init = wait_for(self._find_init, "systemd to start")
        self.root = Path(f"/proc/{self.init}/root")
        wait_for((self.root / "run/dbus/system_bus_socket").exists, "the bus")
        self.run("systemctl is-system-running --wait")

    def _find_init(self):
        for pid in children(self.nspawn.pid):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == "systemd\n":
                    return pid

    def run(self, script, check=True):
        result = subprocess.run(
            ["nsenter", f"--target={self.init}", "--all", "sh", "-ec", script], text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, timeout=3 * DEADLINE)
        assert result.returncode == 0 or not check, result.stdout
        return result.stdout.strip()

    def install(self, package):
        shutil.copy(package, self.root / "root/baton.deb")
        write(self.root / "usr/share/baton/example/big.bin", BIG)
        write(self.root / "usr/share/baton/example/f.txt", "first")
        # A binary that was not built for the package looks for its config under /usr/local.
        self.run("ln -sfn /etc/baton /usr/local/etc/baton; dpkg -i /root/baton.deb")

    def show(self, name):
        return self.run(f"systemctl show --value --property={name} baton")

    def processes(self):
        return self.run("pgrep -x baton", check=False).split()

    def download(self):
        return self.clients.enter_context(Download(80, "/big.bin"))


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    return build_package(tmp_path_factory.mktemp("package"), os.environ["BATON"], "99")


@pytest.fixture
def bare_machine():
    assert not subprocess.check_output(["ip", "route"]), (
        "the package takes port 80, so run this through tools/test-systemd")
    with subprocess.Popen(
            ["systemd-nspawn", "--quiet", "--boot", "--volatile=overlay", "--register=no",
             "--keep-unit", "--console=passive", "--directory", os.environ["DEBIAN_ROOT"]],
            stdin=subprocess.DEVNULL) as nspawn:
        try:
            machine = Machine(nspawn)
            with machine.clients:
                yield machine
            if alive(machine.init):
                print(machine.run("journalctl --unit=baton --output=short-precise"))
        finally:
            nspawn.terminate()


@pytest.fixture
def machine(bare_machine, package):
    bare_machine.install(package)
    return bare_machine


@contextlib.contextmanager
def visitors():
    """Makes one new connection after another. Each must get its page within 1 s."""
    done = threading.Event()

    def visit():
        waits = []
        while not done.wait(0.002):
            start = time.monotonic()
            with Connection(80) as connection:
                assert connection.get("/f.txt").body == b"first"
            waits.append(time.monotonic() - start)
        return waits

    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(visit)
        try:
            yield
        finally:
            done.set()
    waits = pending.result()
    print(f"{len(waits)} visits, of which the slowest took {max(waits) * 1000:.0f} ms")
    assert max(waits) < 1


def test_restarts_refuse_nobody_and_let_downloads_finish(machine):
    downloads, masters = [], set()
    with visitors():
        for number in range(12):
            downloads.append(machine.download())
            if number == 6:
                machine.run("systemctl daemon-reexec; systemctl reload baton")
            machine.run("systemctl restart baton")
            masters.add(machine.show("MainPID"))
    assert len(masters) == 12
    assert all(download.arrives_as(BIG) for download in downloads)
    master = machine.show("MainPID")
    current = {master, *machine.run(f"pgrep -P {master}").split()}
    wait_for(lambda: set(machine.processes()) == current, "the old workers to exit")
    stored = machine.show("NFileDescriptorStore")
    machine.run("systemctl stop baton; systemctl start baton")
    assert machine.show("NFileDescriptorStore") == stored


def test_a_library_update_closes_no_download(machine):
    download, before = machine.download(), machine.show("MainPID")
    with visitors():
        machine.run("cd /usr/lib/*-linux-gnu*; cp libssl.so.3 new; mv new libssl.so.3")
        assert "baton.service" in machine.run("needrestart -l -r a")
    assert machine.show("MainPID") != before
    assert download.arrives_as(BIG)
    wait_for(lambda: "baton" not in machine.run("needrestart -l -b"), "the old library to be free")


def test_a_crash_of_the_master_refuses_nobody(machine):
    download = machine.download()
    with visitors():
        machine.run(f"kill -KILL {machine.show('MainPID')}")
        wait_for(lambda: machine.show("NRestarts") == "1" and machine.show("SubState") == "running",
                 "the next master")
    assert download.arrives_as(BIG)


def test_a_restart_applies_a_changed_listen_and_a_changed_unit(machine):
    def listen_also(address):
        write(machine.root / "etc/baton/sites/more.toml",
              f'[[site]]\nlisten = ["{address}", "unix:/run/baton/s"]\nroot = "/srv"\n')
        machine.run("systemctl restart baton")

    with visitors():
        listen_also(":81")
        inode = (machine.root / "run/baton/s").stat().st_ino
        listen_also("127.0.0.1:81")
        wait_for(lambda: refuses(81, "127.0.0.2"), "the wildcard to be released")
        assert not refuses(81)
        write(machine.root / "etc/systemd/system/baton.service.d/nice.conf", "[Service]\nNice=3\n")
        machine.run("systemctl daemon-reload")
        listen_also(":82")
    wait_for(lambda: refuses(81), "the port to be released")
    assert not refuses(82)
    assert (machine.root / "run/baton/s").stat().st_ino == inode
    machine.run("curl --silent --max-time 5 --unix-socket /run/baton/s http://localhost/")
    assert machine.run(f"ps -o nice= {machine.show('MainPID')}") == "3"


def test_a_restart_with_a_broken_config_fails_and_leaves_nothing(machine):
    machine.download()
    write(machine.root / "etc/baton/sites/broken.toml", "broken")
    assert "failed" in machine.run("systemctl restart baton", check=False)
    wait_for(lambda: refuses(80) and not machine.processes(), "everything to end")
    machine.run("rm /etc/baton/sites/broken.toml; systemctl restart baton")
    assert machine.download().arrives_as(BIG)


def test_a_stop_frees_the_port_at_once_and_leaves_nothing(machine):
    before_restart = machine.download()
    machine.run("systemctl restart baton")
    quick, stalled = machine.download(), machine.download()
    machine.run("systemctl stop --no-block baton")
    wait_for(lambda: refuses(80), "the port to be released", timeout=1)
    assert quick.arrives_as(BIG)
    wait_for(lambda: not machine.processes(), "every process to end", timeout=8)
    assert before_restart.is_cut_short() and stalled.is_cut_short()
    assert (machine.show("ActiveState"), machine.show("Result")) == ("inactive", "success")


def test_downloads_do_not_hold_up_a_shutdown(machine):
    machine.download()
    machine.run("systemctl restart baton")
    machine.download()
    machine.run("systemctl poweroff", check=False)
    machine.nspawn.wait(10)


def test_a_purge_leaves_nothing(machine):
    machine.download()
    machine.run("systemctl restart baton; dpkg --purge baton")
    wait_for(lambda: refuses(80) and not machine.processes(), "everything to end", timeout=1)
    assert machine.run("systemctl is-system-running") == "running"


ACME_SITE = """
[acme]
email = "ops@example.test"
directory = "https://127.0.0.1:1/dir"
[[site]]
listen_tls = [":443"]
hosts = ["a.test"]
root = "/usr/share/baton/example"
certificate = "acme"
"""


def test_a_package_upgrade_refuses_nobody_and_keeps_certificates(bare_machine, package):
    machine, stored = bare_machine, issue("a.test")
    machine.install(os.environ.get("OLD_PACKAGE") or package)
    write(machine.root / "var/lib/baton/127.0.0.1_1_dir/certificates/a.test.pem",
          stored.certificate + stored.key)
    with open(machine.root / "etc/baton/baton.toml", "a") as config:
        config.write(ACME_SITE)
    machine.run("chmod 700 /var/lib/baton/127*; systemctl reload baton")
    download, master = machine.download(), machine.show("MainPID")
    with visitors():
        shutil.copy(package, machine.root / "root/new.deb")
        assert "upgrade done" in machine.run("dpkg -i /root/new.deb")
        assert machine.show("MainPID") == master
        machine.run("systemctl restart baton")
    with tls.Connection(443, "a.test") as connection:
        assert connection.certificate == stored.der
    assert download.arrives_as(BIG)
    machine.run("systemctl stop baton")
    wait_for(lambda: not machine.processes(), "every process to end")
