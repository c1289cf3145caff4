"""Runs docs/tutorial.md from its second step, with a test CA and a folder for each system path.

tools/test-systemd covers the first step, which installs the package.
"""

import getpass
import re
import subprocess
from pathlib import Path

import pytest

from harness.config import to_toml
from harness.pebble import Pebble, http_server
from harness.server import environment
from harness.system import DEADLINE, free_port, needs, write

TOP = Path(__file__).resolve().parents[2]
STEPS = (TOP / "docs" / "tutorial.md").read_text().split("\n## 2. ")[1]
# These stand in for what needs another machine or systemd.
PRELUDE = """set -eo pipefail
sudo() { "$@"; }
ssh() { "${@:2}"; }
systemctl() { baton -s "$1" >/dev/null; }
curl() { command curl -sS --noproxy '*' --cacert ca.pem --connect-to "::127.0.0.1:$TLS_PORT" "$@"; }
baton() {
  case $1 in --deploy | --rollback) "$BATON" "$@" ;; *) "$BATON" -c "$CONFIG" "$@" ;; esac
}
"""


def commands():
    """Each with a pattern for what it prints, in which a line of dots stands for any lines."""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", STEPS, re.DOTALL):
        if language == "sh":
            yield block, ".*"
        for command, printed in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block):
            yield command, ".*".join(map(re.escape, printed.split("...\n")))


@pytest.mark.slow
@needs("pebble")
@needs("lego")
def test_the_tutorial(baton, folder):
    pebble, tls_port = Pebble(folder / "ca"), free_port()
    for name in "etc/baton/sites", "var/log/baton", "usr/share/baton/example":
        (folder / name).mkdir(parents=True)

    def hello(request, body):
        return 200, {}, b"Hello from the API\n" if request.path == "/api/hello" else b""

    with pebble.running(), http_server(hello) as api_port:
        def moved(text):
            text = re.sub(r"/(etc|var|usr/share)/", lambda found: f"{folder}{found[0]}", text)
            text = re.sub("email = .*\n", to_toml(pebble.settings), text)
            text = text.replace('":80"', f'"127.0.0.1:{pebble.http_port}"')
            text = text.replace('":443"', f'"127.0.0.1:{tls_port}"')
            return text.replace(":3000", f":{api_port}").replace("www-data", baton.user)

        write(folder / "ca.pem", pebble.root())
        packaged = (TOP / "tools" / "packaging" / "debian" / "baton.toml").read_text()
        server = baton.serve(moved(packaged), path=folder / "etc" / "baton" / "baton.toml")
        env = environment({"BATON": str(baton.binary), "CONFIG": str(server.config),
                           "TLS_PORT": str(tls_port), "USER": getpass.getuser()})
        for command, pattern in commands():
            result = subprocess.run(["bash", "-c", PRELUDE + moved(command)], cwd=folder, env=env,
                                    capture_output=True, text=True, timeout=2 * DEADLINE)
            assert result.returncode == 0, (command, result.stderr)
            printed = result.stdout.replace(str(folder), "")
            assert re.fullmatch(pattern, printed, re.DOTALL), (command, printed)
