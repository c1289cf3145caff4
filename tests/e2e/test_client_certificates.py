"""A site with `client_ca` serves only clients that its CAs vouch for, however they come."""

import pytest

from harness import tls
from harness.certificates import issue
from harness.system import wait_for, write

STAFF, OTHER = issue("staff ca", authority=True), issue("other ca", authority=True)
ANN = issue("ann", issuer=STAFF)
CLOSED = {"Host": "closed.test"}


@pytest.fixture
def server(baton, folder):
    """One certificate covers all three sites, so a connection to one can ask for another."""
    shared = issue("open.test", "closed.test", "other.test").save(folder / "shared")
    write(baton.root / "403.html", "private")
    return baton.serve_tls(site=[
        {"hosts": ["open.test"], **shared},
        {"hosts": ["closed.test"], "client_ca": write(folder / "staff.pem", STAFF.certificate),
         "error_pages": {"403": "/403.html", "400": "/403.html"}, **shared},
        {"hosts": ["other.test"], "client_ca": write(folder / "other.pem", OTHER.certificate),
         **shared}])


def context(server, pair, *chain, **options):
    made = tls.context(**options)
    if pair:
        text = pair.key + pair.certificate + "".join(each.certificate for each in chain)
        made.load_cert_chain(write(server.baton.folder / "client.pem", text))
    return made


@pytest.mark.parametrize("version", tls.VERSIONS)
def test_only_a_certificate_from_its_ca_gets_in(server, version):
    middle = issue("middle ca", authority=True, issuer=STAFF)
    for pair, chain, status in [
            (ANN, [], 200), (issue("bob", issuer=middle), [middle], 200), (None, [], 403),
            (issue("ann"), [], 403), (issue("ann", issuer=OTHER), [], 403),
            (issue("ann", issuer=STAFF, years=(2020, 2021)), [], 403),
            (issue("eve", issuer=ANN), [ANN], 403)]:
        client = context(server, pair, *chain, version=version)
        session = None
        for _ in range(2):
            connection = server.connect_tls("closed.test", tls=client, session=session)
            response = connection.get("/f.txt", CLOSED)
            assert response.status == status and b"private" not in response.body
            session = connection.socket.session
    wait_for(lambda: '- CN=ann [' in server.stdout(), "the subject in the log")


@pytest.mark.parametrize("version", tls.VERSIONS)
def test_the_handshake_that_first_needs_a_ca_file_succeeds(server, version):
    """A worker parses each file on first use, and here it has parsed the certificate before."""
    client = context(server, ANN, version=version)
    for name, status in [("open.test", 200), ("closed.test", 200), ("other.test", 403)]:
        assert server.connect_tls(name, tls=client).get("/f.txt", {"Host": name}).status == status


@pytest.mark.parametrize("version", tls.VERSIONS)
def test_no_other_name_or_ticket_gets_round_it(server, version):
    nobody = context(server, None, version=version)
    opened = server.connect_tls("open.test", tls=nobody)
    assert opened.get("/f.txt", {"Host": "open.test"}).status == 200
    assert opened.get("/f.txt", CLOSED).status == 421
    assert opened.get("https://closed.test/f.txt", {"Host": "open.test"}).status == 421
    resumed = server.connect_tls("closed.test", tls=nobody, session=opened.socket.session)
    assert resumed.get("/f.txt", CLOSED).status in (403, 421)
    assert server.connect_tls(None, tls=nobody).get("/f.txt", CLOSED).status == 403
    for path in ("/f.txt", "/%zz", "/.well-known/acme-challenge/t"):
        response = server.get(path, CLOSED)
        assert response.status == 403 and b"private" not in response.body


def test_a_coalesced_connection_is_checked_for_each_site_and_as_the_cas_change(server, folder):
    connection = server.connect_http2("closed.test", context=context(server, ANN, alpn=["h2"]))

    def status(host):
        return connection.get("/f.txt", {"Host": host}).status

    assert [status(f"{name}.test") for name in ("closed", "other", "open")] == [200, 403, 200]
    write(folder / "other.pem", OTHER.certificate + STAFF.certificate)
    (folder / "staff.pem").unlink()
    wait_for(lambda: (status("closed.test"), status("other.test")) == (403, 200), "both changes")
    server.wait_for_error("it admits nobody")
