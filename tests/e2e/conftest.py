"""Fixtures for the tests that drive the real binary, whose path is in $BATON."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import trees, wire  # noqa: E402
from harness.backends import Backend, Echo  # noqa: E402
from harness.clients import Clients  # noqa: E402
from harness.deploys import Target  # noqa: E402
from harness.server import CLIENTS, Baton  # noqa: E402
from harness.system import CALLER, IS_ROOT, SANITIZED, noise, write  # noqa: E402
from rig.without import without  # noqa: E402


# What a machine that runs CI may lack, although tools/setup has run on it.
EXPECTED_SKIPS = re.compile("sanitizer|OpenSSL 3.5|this kernel|cgroup|memory controller|IPv6|"
                            "hard limit|the right to mount", re.IGNORECASE)


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true",
                     help="fail a test that is skipped for a reason that CI does not expect")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not report.skipped or not item.config.getoption("strict_skips"):
        return
    if not EXPECTED_SKIPS.search(reason := report.longrepr[2]):
        report.outcome = "failed"
        report.longrepr = f"{reason}; install what it needs, or add this to EXPECTED_SKIPS"


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes seconds")
    config.addinivalue_line("markers", "at_scale: repeats what a smaller test does, many times")
    os.umask(0o022)
    os.environ["PATH"] += ":/usr/sbin"  # Debian puts the other servers there.


def is_redundant(item):
    """How files are opened does not depend on the protocol, so one will do for an old kernel."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    return params.get("any_kernel") == "old kernel" and params.get("protocol", "http1") != "http1"


def over_one_protocol_each(items):
    """The sanitizers are slow, so the protocols take turns at the tests that they share."""
    variants = {}
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        name = item.nodeid
        if isinstance(params.get("protocol"), str):
            name = name.replace(params["protocol"], "")
        variants.setdefault(name, []).append(item)
    return [same[turn % len(same)] for turn, same in enumerate(variants.values())]


def pytest_collection_modifyitems(items):
    """Spreads the slow tests over the early part of the run: xdist deals tests out in runs."""
    items[:] = [item for item in items if not is_redundant(item)]
    if SANITIZED:
        items[:] = over_one_protocol_each(items)
    slow = [item for item in items if item.get_closest_marker("slow")]
    items[:] = [item for item in items if item not in slow]
    step = len(items) // (2 * len(slow) + 1) + 1
    for number, item in enumerate(slow):
        items.insert(number * step, item)


@pytest.fixture(scope="session", autouse=True)
def binary():
    if not os.access(os.environ.get("BATON", ""), os.X_OK):
        pytest.fail("set BATON to the path of the binary to test", pytrace=False)


@pytest.fixture
def folder(tmp_path):
    """Removed even after a failure, since tests make large files. Failures print the log."""
    yield tmp_path
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture
def baton(folder):
    baton = Baton(folder)
    yield baton
    baton.finish()


@pytest.fixture(params=["this kernel", "old kernel"])
def any_kernel(request, baton):
    """Runs a test again without the calls that the fast paths need."""
    if request.param == "old kernel":
        baton.prefix = without("landlock,openat2,inotify")


@pytest.fixture
def unprivileged():
    """Like `baton`, in a folder open to all, with workers that are never root."""
    with tempfile.TemporaryDirectory(prefix="baton-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        baton = Baton(Path(name), "nobody" if IS_ROOT else CALLER)
        yield baton
        baton.finish()


@pytest.fixture
def root(baton):
    """The default document root. It starts with /index.html, and /f.txt holding "first"."""
    return baton.root


@pytest.fixture
def backend():
    with Backend() as listening:
        yield listening


@pytest.fixture
def echo():
    with Echo() as answering:
        yield answering


@pytest.fixture
def target(baton):
    """A path to deploy to, which does not exist yet."""
    return Target(baton)


@pytest.fixture
def big(root):
    """The content of /big.bin, a file large enough to keep a download under way."""
    content = noise(wire.Download.SIZE)
    write(root / "big.bin", content)
    return content


@pytest.fixture
def server(baton):
    """A server with default settings, for tests of the wire and of processes."""
    return baton.serve()


@pytest.fixture(params=CLIENTS)
def protocol(request):
    """A slow test may narrow this, by parametrising it anew."""
    return request.param


@pytest.fixture
def client_for(protocol, baton):
    """Starts a server with the given settings, and returns a client of it for each protocol."""
    def start(**settings):
        server = (baton.serve(**settings) if protocol == "http1" else
                  baton.serve_tls(http3=protocol == "http3" or None, **settings))
        client = server.client(protocol)
        client.server = server
        return client
    return start


@pytest.fixture
def client(client_for):
    """For tests of what is answered, whatever the protocol. `client.server` is its server."""
    return client_for()


@pytest.fixture(scope="session")
def clients(tmp_path_factory):
    """Real clients in Go, node and Java, each built when a test first needs it."""
    base = tmp_path_factory.getbasetemp()
    return Clients(base.parent if "PYTEST_XDIST_WORKER" in os.environ else base)


@pytest.fixture(scope="session", autouse=True)
def nursery(request, tmp_path_factory):
    def wants_aged_tree(item):
        age = item.callspec.params.get("tree") if hasattr(item, "callspec") else None
        return age == "aged" or "aged_tree" in item.fixturenames

    place = tmp_path_factory.mktemp("aged")
    yield trees.Nursery(place, sum(map(wants_aged_tree, request.session.items)))
    shutil.rmtree(place)


@pytest.fixture
def aged_tree(nursery):
    """A folder made by `trees.plant`, whose files the cache will trust."""
    return nursery.take()


@pytest.fixture(params=["fresh", "aged"])
def tree(request, nursery, folder):
    """A folder made by `trees.plant`: once just written, and once old enough to be cached."""
    return nursery.take() if request.param == "aged" else trees.plant(folder / "tree")
