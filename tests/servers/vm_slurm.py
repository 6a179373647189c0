"""A Slurm site in the virtual machine. Its login node and its nodes n1 and n2 are three NFS clients."""

import contextlib
from pathlib import Path

import asyncssh

from jobferry.sandbox.ports import LOOPBACK
from tests.harness.login import Login
from tests.servers import debian_root
from tests.servers.vm import VirtualMachine

PACKAGES = ["slurmctld", "slurmd", "slurm-client", "munge", "openssh-server", "nfs-kernel-server"]
SCRIPT = Path(__file__).with_suffix(".sh")


@contextlib.contextmanager
def running(directory, suite):
    """A login to the site. There, /mnt/login, /mnt/n1 and /mnt/n2 show /home as each client sees it."""
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    files = {"host_key": host_key.export_private_key(), "authorized_keys": user_key.export_public_key()}
    root = debian_root.cached(suite, PACKAGES)
    with VirtualMachine(directory, root, SCRIPT.read_text(), files=files, forward=[22], cpus=1) as machine:
        machine.wait_for("ready")
        port = machine.ports[22]
        known_hosts = f"[{LOOPBACK}]:{port} {host_key.export_public_key().decode()}"
        ssh = {"host": LOOPBACK, "port": port, "user": "alice", "knownHosts": known_hosts}
        yield Login(ssh, user_key.export_private_key().decode())
