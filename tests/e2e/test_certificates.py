"""Reading certificates and keys, what is said about bad ones, and renewal."""

import calendar
import os
import re
import textwrap

import pytest

from harness import tls
from harness.certificates import Pair, issue, openssl
from harness.status import metrics, status_listener
from harness.system import needs_root, relink, wait_for, write


def check(baton, **site):
    config = baton.configure(site={"listen_tls": ["127.0.0.1:8443"], **site})
    return baton.run("-c", config, "-t")


def error_of(result):
    assert result.returncode == 1, result.output
    return "\n".join(re.findall(r"baton\.toml:\d+:\d+: error: (.+)", result.stderr))


def with_key(key):
    return issue()._replace(key=key)


def with_certificate(certificate):
    return issue()._replace(certificate=certificate)


def encrypted(*flags):
    return with_key(openssl("pkey", "-aes128", "-passout", "pass:word", *flags, input=issue().key))


FAULTS = {
    "another key": (lambda: with_key(issue("a.test").key), r"privkey\.pem does not match"),
    "another kind of key": (lambda: with_key(issue(key="rsa").key), "does not match"),
    "encrypted": (encrypted, r"privkey\.pem is encrypted"),
    "encrypted the old way": (lambda: encrypted("-traditional"), r"privkey\.pem is encrypted"),
    "weak": (lambda: issue(key="weak"), "too small"),
    "half a key": (lambda: with_key(issue().key[:100]), r"privkey\.pem is malformed"),
    "empty": (lambda: with_certificate(""), r"fullchain\.pem holds no certificate"),
    "swapped": (lambda: Pair(*reversed(issue())), "no certificate.*\n.*no private key"),
    "half a chain": (lambda: with_certificate(issue().certificate + issue().certificate[:200]),
                     r"fullchain\.pem .*cut short"),
    "half a trusted chain": (
        lambda: with_certificate(issue().certificate + trusted(issue())[:200]), "cut short"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_pair_is_a_config_error(baton, folder, fault):
    make, message = FAULTS[fault]
    result = check(baton, **make().save(folder))
    assert re.search(message, error_of(result))
    assert issue().key.splitlines()[1] not in result.output


@pytest.mark.parametrize("name", ["certificate", "key"])
def test_a_file_that_cannot_be_read_is_a_config_error(baton, folder, name):
    files = issue().save(folder)
    assert "gone.pem: no such file" in error_of(check(baton, **{**files, name: "gone.pem"}))
    assert f"needs a {name}" in error_of(check(baton, **{**files, name: None}))
    os.mkfifo(folder / "pipe")
    for path in ("public", "pipe"):
        assert path in error_of(check(baton, **{**files, name: path}))


def test_settings_that_belong_together(baton, folder):
    files = issue().save(folder)
    assert "without listen_tls" in error_of(check(baton, **files, listen_tls=None))
    assert "needs both" in error_of(check(baton, **files, listen=None, redirect_to_https=True))
    assert "8443" in error_of(check(baton, **files, listen=["127.0.0.1:8443"]))


@pytest.mark.parametrize("years, host, warning", [
    ((2020, 2021), "a.test", "expired on .*2021"),
    ((2089, 2090), "a.test", "is not valid until .*2089"),
    ((2020, 2090), "b.test", "does not cover b.test"),
    ((2020, 2090), "*.a.test", r"does not cover \*.a.test")])
def test_a_doubtful_certificate_is_reported_by_name(baton, folder, years, host, warning):
    site = {"hosts": [host], **issue("a.test", years=years).save(folder)}
    pattern = rf"fullchain\.pem .*{re.escape(host)} {warning}"
    result = check(baton, **site)
    assert result.returncode == 0 and re.search(pattern, result.output)
    assert re.search(pattern, baton.serve_tls(site=site).wait_for_error("fullchain.pem"))


def test_a_good_certificate_draws_no_warning(baton, folder):
    result = check(baton, hosts=["a.test", "*.b.test", "x.b.test"],
                   **issue("a.test", "*.b.test").save(folder))
    assert result.returncode == 0 and "fullchain.pem" not in result.output


STYLES = {
    "as issued": lambda text: text,
    "from Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "pasted": lambda text: textwrap.indent(text, "  ").replace("\n", " \n\n").rstrip(),
    "joined by cat": lambda text: text.replace("-----\n-----", "-" * 10),
    "from PKCS 12": lambda text: text.replace("-----BEGIN", "Bag Attributes\n  a: b\n-----BEGIN"),
}


@pytest.mark.parametrize("style", STYLES)
def test_a_chain_verifies_however_it_was_saved(baton, folder, style):
    top = issue("top", authority=True)
    middle = issue("middle", authority=True, issuer=top)
    own = issue(issuer=middle)
    pair = Pair(*map(STYLES[style], (own.certificate + middle.certificate, own.key)))
    server = baton.serve_tls(site=pair.save(folder))
    assert server.connect_tls(tls=tls.context(trust=top)).get("/f.txt").status == 200


def trusted(pair):
    return openssl("x509", "-trustout", "-addtrust", "serverAuth", input=pair.certificate)


@pytest.mark.parametrize("order", ["2 1 0", "1 0 2", "0 2 1"])
@pytest.mark.parametrize("form", [lambda pair: pair.certificate, trusted], ids=["plain", "trusted"])
def test_a_chain_is_sent_in_order_whatever_its_file_has(baton, folder, order, form):
    top = issue("top", authority=True)
    middle = issue("middle", authority=True, issuer=top)
    chain = [issue(issuer=middle), middle, top]
    text = "".join(form(chain[int(place)]) for place in order.split())
    server = baton.serve_tls(site=Pair(text, chain[0].key).save(folder))
    shown = openssl("s_client", "-connect", f"127.0.0.1:{server.tls_port}", "-showcerts", input="")
    assert re.findall(r"-----BEGIN CERT.*?END CERTIFICATE-----\n", shown, re.DOTALL) == [
        pair.certificate for pair in chain]


def test_one_file_may_hold_parameters_an_old_style_key_and_the_certificate(baton, folder):
    both = write(folder / "both.pem", openssl("ecparam", "-name", "prime256v1")
                 + openssl("pkey", "-traditional", input=issue().key) + issue().certificate)
    server = baton.serve_tls(site={"certificate": both, "key": both})
    assert server.connect_tls().certificate == issue().der


def test_a_key_inside_the_root_is_never_served(baton, root):
    files = issue().save(root)
    (root / "link.txt").symlink_to("privkey.pem")
    os.link(files["key"], root / "hard.txt")
    server = baton.serve_tls(site=files)
    assert {server.get(path).status for path in ("/privkey.pem", "/link.txt", "/hard.txt")} == {404}


@needs_root
def test_keys_may_be_closed_to_the_workers(unprivileged):
    closed = unprivileged.folder / "closed"
    files = issue().save(closed)
    closed.chmod(0o700)
    server = unprivileged.serve_tls(site=files)
    for event in (server.reload, lambda: server.kill_worker(server.worker())):
        event()
        assert server.client("https").get("/f.txt").status == 200
        server.close_clients()


def serves(server, pair):
    with server.connect_tls() as connection:
        return connection.certificate == pair.der


def test_a_reload_with_a_bad_pair_keeps_the_old_one(baton):
    server = baton.serve_tls()
    write(server.settings["site"]["key"], issue("a.test").key)
    result = server.control("reload")
    assert result.returncode == 0 and "does not match" in result.output
    assert serves(server, issue())


def expiry(server):
    [value] = (value for name, value in metrics(server).items() if "certificate_expiry" in name)
    return value


@pytest.mark.slow
def test_a_link_swap_renews_and_takes_no_other_edit(baton, folder):
    old, new = issue(), issue(years=(2020, 2091))
    old.save(folder / "1")
    new.save(folder / "2")
    relink(folder / "live", "1")
    server = baton.serve_tls(status=status_listener(),
                             site={"certificate": "live/fullchain.pem", "key": "live/privkey.pem"})
    assert expiry(server) == calendar.timegm((2090, 1, 1, 0, 0, 0))
    server.configure(site={"root": baton.second_root()})
    relink(folder / "live", "2")
    wait_for(lambda: serves(server, new), "the new certificate")
    assert server.client("https").get("/f.txt").body == b"first"
    wait_for(lambda: expiry(server) == calendar.timegm((2091, 1, 1, 0, 0, 0)), "the metric")
    server.must("reload")
    assert server.client("https").get("/f.txt").body == b"second"


@pytest.mark.slow
def test_a_half_written_pair_is_left_until_it_is_whole(baton):
    server = baton.serve_tls()
    files, new = server.settings["site"], issue(years=(2020, 2091))
    baton.configure("not a config")
    write(files["certificate"], new.certificate)
    server.wait_for_error("does not match")
    server.kill_worker(server.worker())
    assert serves(server, issue())
    write(files["key"], new.key)
    wait_for(lambda: serves(server, new), "the new certificate")
