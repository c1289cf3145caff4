"""Loading a config file, its errors, and -t and -T."""

import re
import tomllib

import pytest

from harness.system import CALLER, free_port, write

SITE = '[[site]]\nroot = "public"\n'
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400,
         "B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def amount(text):
    """Seconds or bytes, whichever unit -T chose to print."""
    number, unit = re.fullmatch(r"(\d+)(\w+)", text).groups()
    return int(number) * UNITS[unit]


def check(baton, text):
    """Runs -t. The `user` line comes first, so `text` starts at line 2."""
    return baton.run("-c", baton.configure(f'user = "{CALLER}"\n{text}').name, "-t")


def errors(result):
    """The (line, column, message) of each error."""
    assert result.returncode == 1, result.output
    found = re.findall(r"^\S*baton\.toml:(\d+):(\d+): error: (.+)", result.stderr, re.MULTILINE)
    return [(int(line), int(column), message) for line, column, message in found]


def dump(baton, config):
    result = baton.run("-c", config, "-T")
    assert result.returncode == 0, result.output
    return result.stdout


def test_the_smallest_config_is_valid(baton):
    result = check(baton, SITE)
    assert result.returncode == 0
    assert "baton.toml is valid" in result.output


def test_an_error_shows_its_place_and_the_fix(baton):
    result = check(baton, SITE + '  indx = ["a.html"]\n')
    [(line, column, message)] = errors(result)
    assert (line, column) == (4, 3)
    assert 'did you mean "index"?' in message
    source, caret = result.stderr.split(message + "\n")[1].splitlines()[:2]
    assert source.endswith('  indx = ["a.html"]')
    assert caret.index("^") == source.index("indx")


@pytest.mark.parametrize("text, line, hint", [
    ("wokers = 2\n" + SITE, 2, 'did you mean "workers"?'),
    ("[limts]\n" + SITE, 2, 'did you mean "limits"?'),
    ("workers = 0\n" + SITE, 2, "workers"),
    ("workers = true\n" + SITE, 2, "workers"),
    ("workers = 3.0\n" + SITE, 2, "workers"),
    ('workers = "many"\n' + SITE, 2, "auto"),
    ('[log]\nlevel = "loud"\n' + SITE, 3, "info"),
    ('[log]\naccess = "logs/"\n' + SITE, 3, "not of a folder"),
    ('[log]\nerror = "logs/."\n' + SITE, 3, "not of a folder"),
    (SITE + 'access_log = "logs/"\n', 4, "not of a folder"),
    ('pid_file = "run/"\n' + SITE, 2, "not of a folder"),
    ("[limits]\nidle_timeout = 75\n" + SITE, 3, 's"'),
    ('[limits]\nidle_timeout = "75"\n' + SITE, 3, "ms"),
    ('[limits]\nidle_timeout = "-1s"\n' + SITE, 3, ""),
    ('[limits]\nidle_timeout = "9999999999999999999d"\n' + SITE, 3, ""),
    ('[limits]\ncache_size = "64MB"\n' + SITE, 3, "MiB"),
    ('[limits]\ncache_size = "99999999999GiB"\n' + SITE, 3, ""),
    (SITE + 'symlinks = "all"\n', 4, "any"),
    (SITE + 'hidden = "yes"\n', 4, "true"),
    (SITE + 'index = ["../up.html"]\n', 4, "index"),
    (SITE + 'listen = ["127.0.0.1"]\n', 4, "port"),
    (SITE + 'listen = ["127.0.0.1:70000"]\n', 4, "port"),
    ("[[site]]\nhidden = true\n", 2, "root"),
    ('[site]\nroot = "public"\n', 2, "[[site]]"),
    ('[[site]]\nroot = "public\n', 3, ""),
    (SITE + 'root = "again"\n', 4, "root"),
    ("[.a]\n", 2, ""),
], ids=lambda value: value.replace(SITE, "").strip() if isinstance(value, str) else "")
def test_a_bad_setting_is_an_error_on_its_line(baton, text, line, hint):
    found = errors(check(baton, text))
    assert any(at == line and hint in message for at, _, message in found), found


def test_all_errors_are_reported_in_one_run(baton):
    result = check(baton, 'wokers = 2\n[limits]\nheader_size = "big"\n' + SITE + "hidden = 1\n")
    assert sorted(line for line, _, _ in errors(result)) == [2, 4, 7]


def test_a_bad_config_does_not_start(baton):
    assert errors(baton.run("-c", baton.configure(wokers=2)))


def test_a_config_needs_a_site(baton):
    result = check(baton, "")
    assert result.returncode == 1
    assert "[[site]]" in result.stderr


@pytest.mark.parametrize("content", [b"\xff\xfe[\0[\0", b"a." * 100_000 + b"a = 1",
                                     b"a = " + b"[" * 100_000],
                         ids=["UTF-16", "long dotted key", "deep array"])
def test_an_absurd_file_is_an_error_not_a_crash(baton, content):
    result = baton.run("-c", baton.configure(content), "-t")
    assert result.returncode == 1
    assert "baton.toml" in result.stderr


@pytest.mark.parametrize("name", ["absent.toml", "public"])
def test_a_config_that_is_not_a_file_is_named(baton, name):
    result = baton.run("-c", name, "-t")
    assert result.returncode == 1
    assert name in result.stderr and "[[site]]" not in result.stderr


@pytest.mark.parametrize("name", ["absent", "public/f.txt"])
def test_a_root_must_be_a_folder(baton, name):
    result = check(baton, f'[[site]]\nroot = "{name}"\n')
    assert result.returncode == 1
    assert name in result.stderr


def test_a_config_saved_on_windows_works(baton):
    text = baton.configure().read_text()
    server = baton.serve("\ufeff" + text.replace("\n", "\r\n"))
    assert server.get("/f.txt").body == b"first"


def test_errors_in_a_config_saved_on_windows_keep_their_place(baton):
    config = baton.configure("\ufeffwokers = 1\r\n[[site]]\r\nroot = 'public'\r\nhiden = true\r\n")
    found = errors(baton.run("-c", config, "-T"))
    assert sorted((line, column) for line, column, _ in found) == [(1, 1), (4, 1)]


def test_one_run_reports_errors_in_the_text_the_credentials_and_the_roots(baton):
    config = baton.configure(wokers=1, site={"root": "absent", "auth": {"users": "nothing"}})
    messages = baton.run("-c", config, "-t").stderr
    assert all(cause in messages for cause in ("unknown key", "does not exist", "cannot read"))


def test_relative_paths_start_at_the_config(baton):
    write(baton.folder / "etc" / "public" / "f.txt", "beside the config")
    server = baton.serve(path=baton.folder / "etc" / "baton.toml", site={"root": "public"},
                         log={"access": "access.log"})
    assert server.get("/f.txt").body == b"beside the config"
    assert (baton.folder / "etc" / "access.log").exists()


def test_each_site_has_its_own_port(baton):
    port = free_port()
    server = baton.serve(site=[{}, {"listen": [f"127.0.0.1:{port}"], "root": baton.second_root()}])
    [other] = set(server.ports(2)) - {port}
    assert server.get("/f.txt", port=other).body == b"first"
    assert server.get("/f.txt", port=port).body == b"second"


def test_checking_does_not_disturb_a_running_server(baton):
    server = baton.serve(site={"listen": [f"127.0.0.1:{free_port()}"]}, pid_file="baton.pid")
    workers = server.workers()
    for flag in ("-t", "-T"):
        assert baton.run("-c", server.config, flag).returncode == 0
    assert server.get("/f.txt").body == b"first"
    assert {worker.pid for worker in server.status().workers} == workers
    assert int((baton.folder / "baton.pid").read_text()) == server.pid


def test_the_effective_config_has_the_defaults(baton):
    config = tomllib.loads(dump(baton, baton.configure(f'user = "{CALLER}"\n' + SITE)))
    assert config["workers"] == config["limits"]["connections"] == "auto"
    assert config["limits"]["cache_size"] == "auto"
    assert config["log"].items() >= {"access": "stdout", "error": "stderr", "level": "info"}.items()
    for key, value in {"header_size": "32KiB", "header_timeout": "10s", "idle_timeout": "75s",
                       "send_timeout": "60s", "drain_timeout": "1h"}.items():
        assert amount(config["limits"][key]) == amount(value), key
    [site] = config["site"]
    assert site.items() >= {"listen": ["127.0.0.1:8080"], "index": ["index.html"],
                            "symlinks": "inside", "hidden": False}.items()


def test_the_effective_config_loads_again(baton):
    root = write(baton.folder / 'é "odd" \\ name' / "home.txt", "home").parent
    limits = {"header_size": "5000B", "header_timeout": "1500ms", "idle_timeout": "2m",
              "drain_timeout": "2d", "cache_size": "1GiB"}
    site = {"root": root.name, "index": ["home.txt"], "symlinks": "any", "hidden": True}
    text = dump(baton, baton.configure(workers=2, limits=limits, site=site, pid_file="baton.pid"))
    printed = tomllib.loads(text)
    for key, value in limits.items():
        assert amount(printed["limits"][key]) == amount(value), key
    assert (printed["site"][0]["symlinks"], printed["site"][0]["hidden"]) == ("any", True)

    server = baton.serve(text)
    assert dump(baton, server.config) == text
    assert server.get("/").body == b"home"
    assert len(server.workers()) == 2


@pytest.mark.parametrize("address, warns", [("", True), ('listen = "127.0.0.1:8080"', False)])
def test_an_included_site_does_not_take_the_default_address_in_silence(baton, folder, address,
                                                                       warns):
    write(folder / "sites" / "a.toml", f'[[site]]\nroot = "../public"\n{address}\n')
    result = baton.run("-c", baton.configure(include="sites/*.toml"), "-t")
    assert result.returncode == 0
    assert ("a.toml:1: this site has no listen" in result.stderr) == warns
