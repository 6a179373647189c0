"""Credentials from a kubeconfig's exec plugin, which the real API server stops taking."""

import asyncio
import contextlib
import http.client
import json
import ssl
import urllib.request
from pathlib import Path

import pytest
import yaml

from jobferry.kube.client import NAMESPACES, Api, ApiError
from jobferry.sandbox.certificates import Authority
from jobferry.sandbox.directories import unused_directory
from tests.harness.board import Link, board
from tests.harness.cli import Cli
from tests.harness.waiting import PATIENCE, eventually

EXEC_VERSION = "client.authentication.k8s.io/v1"


class Plugin(contextlib.ExitStack):
    """Gives out a token or a client certificate, each of which works until `expire`."""

    def __init__(self, namespace, folder, kind):
        super().__init__()
        self._namespace, self._plane, self._folder = namespace, namespace.cluster.control_plane, folder
        self._issue = {"token": self._token, "certificate": self._certificate}[kind]
        self._authorities = self._plane.ca_certificate.read_text()
        self.callback(self._trust, "")
        config = yaml.safe_load(self._plane.kubeconfig.read_text())
        plugin = {"command": str(Path(__file__).with_name("credential_plugin.sh")), "args": [str(folder)]}
        config["users"][0]["user"] = {"exec": {"apiVersion": EXEC_VERSION, **plugin}}
        config["contexts"][0]["context"]["namespace"] = namespace.name
        self.kubeconfig, self._issued = folder / "kubeconfig", 0
        self.kubeconfig.write_text(yaml.safe_dump(config))
        self._current = self._issue()

    def expire(self):
        """Ends the credential that has been given out, and has another ready."""
        old, self._current = self._current, self._issue()
        self._namespace.kubectl("delete", "secret", f"session-{self._issued - 1}", "--ignore-not-found")
        eventually(lambda: self._status(*old) == 401)

    @contextlib.contextmanager
    def broken(self):
        (self._folder / "broken").touch()
        yield
        (self._folder / "broken").unlink()

    def offer(self, **status):
        answer = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
        _replace(self._folder / "credential", json.dumps(answer))

    def runs(self, process=None):
        path = self._folder / "runs"
        callers = path.read_text().split() if path.exists() else []
        return callers.count(str(process.pid)) if process else len(callers)

    def _token(self):
        """A token ends with the Secret that it is bound to."""
        self._issued += 1
        name, secret = self._namespace.name, f"session-{self._issued}"
        if self._issued == 1:
            role = ("--clusterrole=cluster-admin", f"--serviceaccount={name}:default")
            self._namespace.kubectl("create", "clusterrolebinding", name, *role)
        self._namespace.secret(secret, {})
        bound = ("--bound-object-kind=Secret", f"--bound-object-name={secret}")
        token = self._namespace.kubectl("create", "token", "default", *bound).strip()
        eventually(lambda: self._status(token, None) == 200)
        self.offer(token=token)
        return token, None

    def _certificate(self):
        """A certificate ends when its authority leaves the file that the API server watches."""
        authority = Authority(unused_directory(self._folder, "authority"))
        pair = authority.issue("alice", "CN=alice,O=system:masters")
        self.offer(clientCertificateData=pair.certificate.read_text(), clientKeyData=pair.key.read_text())
        self._trust(authority.certificate.read_text())
        eventually(lambda: self._status(None, pair) == 200)
        return None, pair

    def _trust(self, authority):
        _replace(self._plane.ca_certificate, self._authorities + authority)

    def _status(self, token, pair):
        tls = ssl.create_default_context(cadata=self._authorities)
        if pair:
            tls.load_cert_chain(pair.certificate, pair.key)
        with contextlib.closing(
            http.client.HTTPSConnection("127.0.0.1", self._plane.port, context=tls)
        ) as to:
            to.request(
                "GET", NAMESPACES.path(), headers={"Authorization": f"Bearer {token}"} if token else {}
            )
            return to.getresponse().status


def _replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


@pytest.fixture
def plugin(request, namespace, tmp_path):
    with Plugin(namespace, tmp_path, getattr(request, "param", "certificate")) as made:
        yield made


@pytest.mark.parametrize("plugin", ["token", "certificate"], indirect=True)
def test_the_operator_the_board_and_wait_outlive_their_credentials(cluster, namespace, operator, plugin):
    namespace.backend({"type": "simulated", "simulated": {"queueTime": "1s", "runTime": "1s"}})
    job = namespace.job({"backend": "site", "command": ["true"], "suspend": True})
    with Link(cluster.control_plane.port) as link:
        cli = link.used_by(Cli(plugin.kubeconfig))
        operator.start(env={"KUBECONFIG": str(cli.kubeconfig)})
        with cli.started("wait", job.name) as waiting, board(cli) as served:
            assert "waits" in waiting.stderr.readline()
            plugin.expire()
            # `wait` still has a connection that was made with the old credential.
            eventually(lambda: plugin.runs(waiting) == 2)
            # A watch shows its credential only when it starts anew.
            link.cut()
            link.up = True
            job.patch({"suspend": False})
            assert job.outcome() == ("Completed", 0)
            assert waiting.wait(PATIENCE) == 0, waiting.stderr.read()
            with urllib.request.urlopen(f"{served.url}events", timeout=PATIENCE) as events:
                eventually(lambda: b"Succeeded" in events.readline(), pause=0)
            assert [plugin.runs(one) for one in (waiting, served, operator.process)] == [2, 2, 2]


def test_the_operators_watches_wait_for_a_plugin_that_fails(cluster, namespace, operator, plugin):
    with Link(cluster.control_plane.port) as link:
        operator.start(env={"KUBECONFIG": str(link.used_by(Cli(plugin.kubeconfig)).kubeconfig)})
        eventually(lambda: operator.get("/readyz")[0] == 200)
        with plugin.broken():
            plugin.expire()
            link.cut()
            link.up = True
            eventually(lambda: "the identity provider is down" in operator.output())
            assert operator.get("/readyz")[0] == 503
        namespace.backend({"type": "simulated"}).shows("Ready")


@pytest.fixture
def with_api(plugin, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(plugin.kubeconfig))

    async def connected(use):
        api = await Api.connect()
        try:
            await use(api)
        finally:
            await api.close()

    return lambda use: asyncio.run(connected(use))


def test_requests_share_one_renewal_and_a_stream_goes_on_through_two(namespace, plugin, with_api):
    path = f"/api/v1/namespaces/{namespace.name}/configmaps"

    async def use(api):
        await api.create(path, {"metadata": {"name": "first"}})
        events = api.stream(path, {"watch": "true"})
        seen = await anext(events)
        for batch in "ab":
            plugin.expire()
            await asyncio.gather(
                *(api.create(path, {"metadata": {"name": f"{batch}{n}"}}) for n in range(10))
            )
        while b'"b9"' not in seen:
            seen += await anext(events)
        await events.aclose()

    with_api(use)
    assert plugin.runs() == 3


def test_a_renewal_keeps_to_its_cluster_when_the_kubeconfig_changes(cluster, plugin, with_api):
    config = yaml.safe_load(plugin.kubeconfig.read_text())
    own = config["clusters"][0]
    other = {"name": "other", "cluster": own["cluster"] | {"server": own["cluster"]["server"] + "/other"}}
    switched = config | {
        "clusters": [own, other],
        "contexts": [*config["contexts"], {"name": "other", "context": {"cluster": "other"}}],
        "current-context": "other",
    }

    async def use(api):
        plugin.kubeconfig.write_text(yaml.safe_dump(switched))
        plugin.expire()
        assert await api.list(NAMESPACES)
        plugin.kubeconfig.write_text(yaml.safe_dump(config | {"clusters": [other | {"name": own["name"]}]}))
        plugin.expire()
        with pytest.raises(ApiError, match="now names another server"):
            await api.list(NAMESPACES)

    with_api(use)


def test_a_plugin_that_fails_or_is_refused_gets_one_line(plugin):
    cli = Cli(plugin.kubeconfig)
    with plugin.broken():
        line = cli.refusal("wait", "any")
    assert ("credential plugin failed" in line, "the identity provider is down" in line) == (True, True)
    plugin.offer(token="expired")
    assert "Log in to the cluster again" in cli.refusal("wait", "any")
    assert plugin.runs() == 3
