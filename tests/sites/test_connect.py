"""`jobferry connect`, with the real OpenSSH client and a user's own configuration."""

import base64
import contextlib
import os
import subprocess

import pytest
import yaml

from jobferry.client.connect.openssh import route_to
from jobferry.client.errors import JobferryError
from jobferry.sandbox import debian
from jobferry.sandbox.directories import write_file
from tests.harness.cli import Cli
from tests.harness.waiting import eventually
from tests.servers.sites import path_without_slurm

HOME_KEYS = "AuthorizedKeysFile .ssh/authorized_keys"


@pytest.fixture
def openssh(servers, monkeypatch, tmp_path):
    programs = debian.unpack("ssh-client", ["openssh-client"], servers.directory / f"ssh-{tmp_path.name}")
    monkeypatch.setenv("PATH", f"{programs.env['PATH']}:{os.environ['PATH']}")
    monkeypatch.setenv("LD_LIBRARY_PATH", programs.env["LD_LIBRARY_PATH"])
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


@pytest.fixture
def cli(openssh, cluster):
    return Cli(cluster.control_plane.kubeconfig)


def configured(folder, more="", **nodes):
    """Write a user's configuration, with hashed host keys. The nodes take the user's key from their homes."""
    known = write_file(folder / "known hosts", "".join(node.known_hosts for node in nodes.values()))
    subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
    entries = []
    for name, node in nodes.items():
        key = write_file(folder / name, node.private_key, 0o600)
        (node.home / ".ssh").mkdir()
        write_file(
            node.home / ".ssh/authorized_keys", (node.directory / "authorized_keys").read_text().strip()
        )
        for path in (node.home / ".ssh", node.home / ".ssh/authorized_keys"):
            os.chown(path, node.account.uid, node.account.gid)
        entries.append(
            f"Host {name}\n HostName {node.host}\n Port {node.port}\n User {node.user}\n IdentityFile {key}\n"
        )
    write_file(folder / "hosts", "".join(entries))
    common = f'Host *\n UserKnownHostsFile "{known}"\n GlobalKnownHostsFile none\n IdentitiesOnly yes\n'
    return write_file(folder / "config", f"Include {folder}/hosts\n{more}\n{common}")


@contextlib.contextmanager
def cleared(namespace):
    yield
    namespace.clear()
    eventually(lambda: not namespace.statuses())


def test_jump_hosts_are_read_as_ssh_reads_them(openssh, tmp_path):
    text = """
        Host hpc
            HostName login.example.org
            ProxyJump inner,bob@last.example.org:2222
        Host inner
            ProxyCommand ssh -W %h:%p gate
        Host odd
            ProxyCommand corkscrew proxy 80 %h %p
        Host loop
            ProxyJump other
        Host other
            ProxyJump loop
        Host *
            User alice
    """
    config = write_file(tmp_path / "config", text)
    assert [f"{one.user}@{one.pattern}" for one in route_to("hpc", config)] == [
        "alice@gate",
        "alice@inner",
        "bob@[last.example.org]:2222",
        "alice@login.example.org",
    ]
    for host, words in (("odd", "ProxyCommand"), ("loop", "or a loop"), ("-oProxyCommand=x", "is no host")):
        with pytest.raises(JobferryError, match=words):
            route_to(host, config)


@pytest.mark.full
def test_it_makes_a_backend_behind_a_jump_host_with_a_key_of_its_own(
    cli, login_node, namespace, slurm, tmp_path
):
    gate, node = login_node(HOME_KEYS), login_node(HOME_KEYS, env=slurm.slurm.env)
    config = configured(tmp_path, "Host hpc\n ProxyJump gate\n RequestTTY force", gate=gate, hpc=node)
    common = "connect", "hpc", "--ssh-config", config, "-n", namespace.name
    before = (node.home / ".ssh/authorized_keys").read_text()

    shown = cli(*common, input="")
    secret, backend = yaml.safe_load_all(shown.stdout)
    assert base64.b64decode(secret["data"]["ssh-privatekey"]).decode() not in (
        node.private_key,
        gate.private_key,
    )
    assert (backend["spec"]["type"], backend["spec"]["ssh"]["jumpHosts"][0]["knownHosts"]) == (
        "slurm",
        gate.known_hosts,
    )
    assert "Queue short: timeLimit 5m" in shown.stderr
    assert ((node.home / ".ssh/authorized_keys").read_text(), node.connections) == (before, 1)
    assert not (node.home / ".jobferry").exists()
    assert "no queue nowhere" in cli.refusal(*common, "--queue", "nowhere", code=2)

    with cleared(namespace):
        assert cli(*common, "--apply", "--install-key", "--queue", "short", input="").stdout.count("ok") == 9
        old, new = (node.home / ".ssh/authorized_keys").read_text().splitlines()
        assert (old, new.startswith("restrict,"), new.endswith(" jobferry-hpc")) == (before, True, True)
        assert "exists in namespace" in cli(*common, "--apply", "--install-key", input="", code=1).stderr
        assert len((node.home / ".ssh/authorized_keys").read_text().splitlines()) == 2


@pytest.mark.full
def test_it_copies_a_key_only_when_asked_and_joins_a_shared_backend(
    cli, login_node, namespace, servers, tmp_path
):
    node = login_node(HOME_KEYS, env={"PATH": str(path_without_slurm(servers.directory))})
    common = "connect", "box", "--ssh-config", configured(tmp_path, box=node), "-n", namespace.name
    assert "--type shell" in cli.refusal(*common)
    assert "is not a private key" in cli.refusal(*common, "--copy-key", tmp_path / "config")
    shared = namespace.cluster_backend(
        {"type": "shell", "ssh": node.ssh(user=None, credentials="PerNamespace")}
    )
    with cleared(namespace):
        cli(*common, "--join", shared.name, "--copy-key", tmp_path / "box", "--apply", input="")
        data = namespace.cluster.core.read_namespaced_secret("key", namespace.name).data
        decoded = {name: base64.b64decode(value).decode() for name, value in data.items()}
        assert decoded == {"username": node.user, "ssh-privatekey": node.private_key}
