"""Which hosts the operator talks to: their keys, the hops between, and --allowed-hosts."""

import asyncio
import base64
import hmac
import socket

import pytest

from jobferry.errors import BackendError
from jobferry.sandbox import ports
from jobferry.sandbox.directories import unused_directory, write_file
from jobferry.transport import ssh
from jobferry.transport.allowed_hosts import AllowedHosts
from tests.harness.link import Link
from tests.servers.sites import PASSWORD, LoginNode, new_key


@pytest.fixture(scope="module")
def nodes(servers):
    """Two jump hosts, of which one takes a password and opens no session, and the login node."""
    with (
        LoginNode(servers.directory, "AuthenticationMethods password\nMaxSessions 0") as first,
        LoginNode(servers.directory) as second,
        LoginNode(servers.directory) as login,
    ):
        yield first, second, login


def through(nodes, *, first=None, second=None, login=None, **more):
    hops = [nodes[0].ssh("first", **first or {}), nodes[1].ssh("second", **second or {})]
    secrets = {"first": {"password": PASSWORD}, "second": nodes[1].secret, "key": nodes[2].secret}
    return Link(nodes[2].ssh(jumpHosts=hops, **login or {}), secrets, **more)


def connections(nodes):
    return [node.connections for node in nodes]


def since(before, nodes):
    return [now - then for now, then in zip(connections(nodes), before, strict=True)]


def named(node, name):
    return {"host": name, "knownHosts": node.known_hosts.replace(node.host, name)}


def test_each_hop_has_its_own_secret_and_host_key(nodes):
    link, before = through(nodes), connections(nodes)
    assert link.run(link.sh("echo $HOME")) == f"{nodes[2].home}\n"
    assert since(before, nodes) == [1, 1, 1]

    others_key = nodes[2].known_hosts.replace(str(nodes[2].port), str(nodes[1].port))
    trouble, message = through(nodes, second={"knownHosts": others_key}).failure()
    assert (trouble, message.startswith("ssh.jumpHosts[1]: ")) == ("HostKeyMismatch", True)
    assert through(nodes, login={"knownHosts": nodes[1].known_hosts}).failure()[0] == "HostKeyMismatch"


def test_a_refusal_further_on_costs_the_hops_no_more_logins(nodes):
    link, before = through(nodes), connections(nodes)
    del link.secrets["key"]
    assert link.failure()[0] == "MissingReference"
    assert since(before, nodes) == [0, 0, 0]

    link.secrets |= {"key": nodes[2].secret, "second": nodes[2].secret}
    ((trouble, message),) = {link.failure() for _ in range(3)}
    assert (trouble, message.startswith("ssh.jumpHosts[1]: ")) == ("AuthenticationFailed", True)
    link.secrets["first"] = {"password": f"{PASSWORD}\n"}
    assert link.failure() == (trouble, message)
    assert since(before, nodes) == [1, 1, 0]
    link.secrets["second"] = nodes[1].secret
    assert link.run(link.transport.changed())
    assert link.works()


def test_a_hop_that_may_not_forward_is_told_from_a_host_that_is_down(nodes, login_node):
    closed, login = login_node("AllowTcpForwarding no"), nodes[2]
    link = Link(login.ssh(jumpHosts=[closed.ssh("hop")]), {"key": login.secret, "hop": closed.secret})
    assert link.failure()[0] == "ForwardingRefused"
    with ports.reserve() as unused:
        assert through(nodes, login={"port": unused.getsockname()[1]}).failure()[0] == "Unreachable"


def test_a_host_that_opens_no_session_is_said_to(nodes, monkeypatch):
    monkeypatch.setattr("jobferry.transport.sessions._PAUSES", (0, 0))
    assert Link(nodes[0].ssh(), {"key": {"password": PASSWORD}}).failure()[0] == "SessionRefused"


def test_reconnecting_after_an_outage_is_no_storm(nodes, login_node, monkeypatch):
    hop, login = nodes[1], login_node()
    link = Link(login.ssh(jumpHosts=[hop.ssh("hop")]), {"key": login.secret, "hop": hop.secret})
    clock = type("Clock", (), {"now": 0, "monotonic": lambda self: self.now})()
    monkeypatch.setattr(ssh, "time", clock)

    async def crowd():
        answers = await asyncio.gather(*(link.sh("echo up") for _ in range(30)), return_exceptions=True)
        return {answer.reason if isinstance(answer, BackendError) else answer for answer in answers}

    async def outage():
        await link.sh("true")
        before = hop.connections
        await asyncio.to_thread(login.daemon.stop)
        for _ in range(5):
            assert await crowd() == {"Unreachable"}
        await asyncio.to_thread(login.daemon.start)
        clock.now += ssh.CONNECT_PAUSE
        assert await crowd() == {"up\n"}
        return hop.connections - before

    assert link.run(outage()) == 2
    assert login.count("Accepted publickey") == 2


def test_hashed_known_hosts(nodes):
    login = nodes[2]
    name, key = login.known_hosts.split(maxsplit=1)

    def link(host):
        salt = b"twenty bytes of salt"
        parts = (base64.b64encode(part).decode() for part in (salt, hmac.digest(salt, host.encode(), "sha1")))
        return Link(login.ssh(knownHosts=f"|1|{'|'.join(parts)} {key}"), {"key": login.secret})

    assert link(name).works()
    assert link("another.invalid").failure()[0] == "HostKeyMismatch"


@pytest.mark.parametrize(
    ("fields", "words"),
    [({}, None), ({"principals": ["another.invalid"]}, "principal"), ({"valid_before": 86400}, "expired")],
)
def test_host_certificates(servers, login_node, fields, words):
    authority, key, folder = new_key(), new_key(), unused_directory(servers.directory, "host")
    certificate = authority.generate_host_certificate(key, "login", **{"principals": ["localhost"]} | fields)
    node = login_node(
        f"HostKey {write_file(folder / 'key', key.export_private_key(), 0o600)}",
        f"HostCertificate {write_file(folder / 'key-cert.pub', certificate.export_certificate())}",
    )

    def link(trusted, more="", **options):
        line = f"@cert-authority local* {trusted.export_public_key().decode()}{more}"
        return Link(node.ssh(host="localhost", knownHosts=line), {"key": node.secret}, **options)

    if words:
        trouble, message = link(authority).failure()
        assert (trouble, words in message) == ("HostKeyMismatch", True), message
        return
    assert link(authority).works()
    assert link(authority, allowed="127.0.0.1").works()
    assert link(new_key()).failure()[0] == "HostKeyMismatch"
    assert link(authority, f"@revoked * {key.export_public_key().decode()}").failure()[0] == "HostKeyMismatch"


@pytest.mark.parametrize(
    ("allowed", "host", "passes"),
    [
        ("127.0.0.1", "127.0.0.1", True),
        ("127.0.0.0/8", "localhost", True),
        ("LocalHost.", "localhost", True),
        ("*.invalid, local*", "localhost", True),
        ("local*,127.0.0.0/30", "localhost", True),
        ("local*,127.0.0.0/30", "127.0.0.1", True),
        ("", "127.0.0.1", False),
        ("localhost", "127.0.0.1", False),
        ("*.localhost", "localhost", False),
        ("*.invalid,127.0.0.0/8", "localhost", False),
        ("127.0.1.0/24", "127.0.0.1", False),
        ("127.0.1.0/24", "localhost", False),
        ("127.0.1.0/24,localhost", "localhost", False),
        ("127.0.1.0/24,*", "localhost", False),
        ("127.0.1.0/24,*", "127.0.0.1", False),
        ("127.0.1.0/24,*", "127.1", False),
        ("127.0.1.0/24,*", "2130706433", False),
        ("::ffff:127.0.0.0/120", "::ffff:127.0.0.1", False),
    ],
)
def test_allowed_hosts(nodes, allowed, host, passes):
    login = nodes[2]
    link, before = (
        Link(login.ssh(**named(login, host)), {"key": login.secret}, allowed=allowed),
        login.connections,
    )
    if passes:
        assert link.works()
    else:
        trouble, message = link.failure()
        assert (trouble, host in message, "--allowed-hosts" in message) == ("HostNotAllowed", True, True)
    assert login.connections - before == passes


def test_every_hop_must_be_allowed_before_any_is_reached(nodes):
    names = {
        place: named(node, "localhost")
        for place, node in zip(("first", "second", "login"), nodes, strict=True)
    }
    before = connections(nodes)
    for place, start in (
        ("first", "ssh.jumpHosts[0]: "),
        ("second", "ssh.jumpHosts[1]: "),
        ("login", "127."),
    ):
        trouble, message = through(nodes, **names | {place: None}, allowed="localhost").failure()
        assert (trouble, message.startswith(start)) == ("HostNotAllowed", True)
    assert since(before, nodes) == [0, 0, 0]
    assert through(nodes, **names, allowed="localhost").works()


def test_only_the_addresses_that_were_checked_are_used(nodes, monkeypatch):
    """The name resolves once for each check, and never again."""
    answers, real = [["127.0.1.1", "127.0.0.2", "127.0.0.1"] for _ in range(2)], socket.getaddrinfo

    def resolve(host, *more, **options):
        numeric = options.get("flags", 0) & socket.AI_NUMERICHOST
        hosts = answers.pop() if host == "shifty.localhost" and not numeric else [host]
        return [entry for one in hosts for entry in real(one, *more, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    first, login = (named(node, "shifty.localhost") for node in (nodes[0], nodes[2]))
    assert through(nodes, first=first, login=login, allowed="127.0.0.0/24").works()
    assert not answers
    answers.append(["127.0.1.1", "127.0.0.2"])
    assert asyncio.run(AllowedHosts.parse("127.0.0.0/24").ways_to("shifty.localhost")) == ["127.0.0.2"]


@pytest.mark.parametrize("entry", ["127.0.0.1/8", "127.0.0.0/33", "127.0.*", "127.0.0.256", "localhost:22"])
def test_a_mistyped_entry_is_refused(entry):
    with pytest.raises(ValueError, match="is no name, wildcard or range"):
        AllowedHosts.parse(f"localhost,{entry}")
