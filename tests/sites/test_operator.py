"""What the operator, its jobs and `doctor` make of such sites."""

import json

import pytest

from jobferry.api.backend import BatchBackend
from jobferry.client import doctor
from jobferry.lifecycle.conditions import condition
from jobferry.sandbox.directories import unused_directory, write_file
from tests.harness.cli import Cli
from tests.harness.cluster import BRISK, Namespace
from tests.harness.waiting import eventually
from tests.servers.sites import PASSWORD, new_key
from tests.unit.builders import NOW


@pytest.fixture
def cli(namespace, tmp_path):
    return Cli.of_account(namespace, tmp_path)


def failed_step(cli):
    *_, last = json.loads(cli("doctor", "site", "-o", "json", code=1).stdout)["steps"]
    return last


def clear(namespace):
    """While the sshds are still there to clean up on."""
    namespace.clear()
    eventually(lambda: not namespace.statuses())


def test_jobs_run_behind_a_jump_host_once_its_secret_is_right(servers, login_node, namespace, operator, cli):
    authority, key = new_key(), new_key()
    trusted = write_file(unused_directory(servers.directory, "ca") / "ca.pub", authority.export_public_key())
    hop = login_node(f"TrustedUserCAKeys {trusted}")
    login = login_node("AuthenticationMethods password", "MaxSessions 1")

    def issue(**dates):
        certificate = authority.generate_user_certificate(key, "test", principals=[hop.user], **dates)
        private = key.export_private_key().decode()
        namespace.secret(
            "hop", {"ssh-privatekey": private, "certificate": certificate.export_certificate().decode()}
        )

    issue(valid_before=86400)
    namespace.secret("key", {"password": "s3cr3t"})
    ssh = login.ssh(jumpHosts=[hop.ssh("hop")])
    backend = namespace.backend({"type": "shell", "ssh": ssh, "shell": {"cpu": 16}, **BRISK})
    jobs = [namespace.job({"backend": "site", "command": ["echo", "hello"]}) for _ in range(12)]
    step = failed_step(cli)
    assert step["message"].startswith("CertificateExpired: ssh.jumpHosts[0]: ")
    assert (step["step"], "put it in Secret hop" in step["remedy"], hop.connections) == ("login", True, 0)

    issue()
    backend.shows("AuthenticationFailed")
    for job in jobs:
        job.until(lambda status: "AuthenticationFailed" in status["message"])
    assert "spec.ssh.user" in failed_step(cli)["remedy"]

    namespace.secret("key", {"password": PASSWORD})
    assert {job.outcome() for job in jobs} == {("Completed", 0)}
    assert cli("logs", jobs[0].name).stdout == "hello\n"
    assert (login.count("Failed password"), login.connections, hop.connections) == (1, 2, 2)

    thief = namespace.job(
        {"backend": "site", "command": ["env"], "envFrom": [{"secretRef": {"name": "hop"}}]}
    )
    assert thief.outcome()[0] == "Rejected"
    assert "holds a backend's credentials" in thief.status["message"]
    shown = operator.output() + namespace.kubectl("get", "bj,bb,events", "-o", "yaml")
    assert ("s3cr3t" in shown, PASSWORD in shown) == (False, False)
    clear(namespace)


def test_allowed_hosts_bind_only_namespaced_backends(cluster, login_node, namespace, operator, cli):
    node = login_node()
    assert "127.0.0.1/8 is no name" in cli.refusal("operator", "--allowed-hosts", "127.0.0.1/8", code=2)
    operator.start("--allowed-hosts", "localhost", "--allowed-hosts", "*.invalid")
    namespace.secret("key", node.secret)
    backend = namespace.backend({"type": "shell", "ssh": node.ssh(), **BRISK})
    step = failed_step(cli)
    assert step["message"] == "HostNotAllowed: 127.0.0.1 matches no name in the operator's --allowed-hosts"
    assert ("--allowed-hosts" in step["remedy"], node.connections) == (True, 0)

    Namespace(cluster, "default").secret(namespace.name, node.secret)
    namespace.cluster_backend({"type": "shell", "ssh": node.ssh(namespace.name), **BRISK}).shows("Ready")
    backend.patch({"ssh": {"host": "localhost"}})
    backend.shows("Ready")


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("HostKeyMismatch", "ssh-keyscan -p 2222 gate.invalid"),
        ("InvalidCredentials", "Secret gate"),
        ("OneTimePasswordRequired", "certificate that gate.invalid takes"),
        ("ForwardingRefused", "forward to gate.invalid:2222"),
        ("SessionRefused", "If gate.invalid only forwards"),
        ("Unreachable", "spec.ssh.jumpHosts[0].host"),
    ],
)
def test_a_remedy_is_about_the_host_that_failed(reason, words):
    login = {"host": "login.invalid", "user": "alice", "secretName": "key", "knownHosts": "#"}
    ssh = login | {"jumpHosts": [login | {"host": "gate.invalid", "port": 2222, "secretName": "gate"}]}
    backend = BatchBackend.model_validate(
        {"metadata": {"name": "site"}, "spec": {"type": "shell", "ssh": ssh}}
    )
    ready = condition("Ready", False, reason, "ssh.jumpHosts[0]: no", earlier=[], generation=1, now=NOW)
    findings = doctor._Findings(print)
    assert not doctor._check_site(backend, ready, findings)
    assert words in findings.steps[-1].remedy
