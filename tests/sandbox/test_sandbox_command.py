"""`jobferry sandbox`, as a user runs it."""

import base64
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest
import yaml

from jobferry.sandbox import SandboxError, Unavailable, stack

SANDBOX = [sys.executable, "-m", "jobferry", "sandbox"]

SLEEPERS = {
    "shell": {"backend": "shell"},
    "slurm": {"backend": "slurm"},
    "pods": {
        "backend": "privileged-pods",
        "backendKind": "ClusterBatchBackend",
        "image": "localhost/busybox:sandbox",
    },
}


@contextlib.contextmanager
def started(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*SANDBOX, *arguments], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def start_sleepers(kubeconfig, parts):
    """Leave a job running on each backend."""
    directory = kubeconfig.parent
    kubectl = [directory / "bin/kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={directory / 'cache'}"]
    for name in SLEEPERS.keys() & parts:
        spec = {**SLEEPERS[name], "command": ["sleep", "600"]}
        job = {"apiVersion": "jobferry.dev/v1", "kind": "BatchJob", "metadata": {"name": name}, "spec": spec}
        subprocess.run([*kubectl, "create", "--filename=-"], input=json.dumps(job), text=True, check=True)
    wait = ["wait", "batchjobs", "--all", "--for=jsonpath={.status.phase}=Running", "--timeout=90s"]
    subprocess.run([*kubectl, *wait], check=True)


class Footprint:
    """What a running sandbox has put on the machine."""

    def __init__(self, pid, kubeconfig):
        self.directory = kubeconfig.parent.parent
        self.processes = psutil.Process(pid).children(recursive=True)
        self.cgroups = set()
        for process in self.processes:
            with contextlib.suppress(OSError):
                membership = Path(f"/proc/{process.pid}/cgroup").read_text()
                self.cgroups.update(re.findall(r"jobferry-[0-9a-f]{8}", membership))

    def remains(self):
        found = [process for process in self.processes if alive(process)]
        found += [self.directory] if self.directory.exists() else []
        found += [
            line for line in Path("/proc/mounts").read_text().splitlines() if str(self.directory) in line
        ]
        # Unlike rglob, os.walk passes over a directory that vanishes.
        return found + [path for path, _, _ in os.walk("/sys/fs/cgroup") if Path(path).name in self.cgroups]


def client_key(kubeconfig):
    return base64.b64decode(yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]["client-key-data"])


def temporary_copies(key):
    """The Kubernetes client hands a kubeconfig's key to OpenSSL in a temporary file."""
    copies = []
    for path in Path("/tmp").glob("tmp*"):
        with contextlib.suppress(OSError):
            if path.stat().st_size == len(key) and path.read_bytes() == key:
                copies.append(path)
    return copies


def command_line(process):
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.servers
@pytest.mark.full
def test_a_command_gets_the_cluster_and_its_end_leaves_nothing():
    script = """
        echo "$KUBECONFIG"
        echo "$JOBFERRY_SANDBOX_PARTS"
        kubectl get batchbackends --output=name
        read -r _
        exit 7
    """
    with started("--", "sh", "-c", script) as process:
        kubeconfig, parts = Path(process.stdout.readline().strip()), process.stdout.readline().split()
        assert "slurm" in parts
        assert set(parts) <= {"slurm", "pods", "memory-limits", "virtual-node"}
        assert process.stdout.readline() == "batchbackend.jobferry.dev/slurm\n"
        start_sleepers(kubeconfig, parts)
        footprint, key = Footprint(process.pid, kubeconfig), client_key(kubeconfig)
        assert footprint.remains()
        process.stdin.close()
        assert process.wait() == 7
        assert footprint.remains() == []
        assert temporary_copies(key) == []


@pytest.mark.servers
@pytest.mark.full
def test_kill_9_leaves_nothing():
    with started() as process:
        exports = process.stdout.readline() + process.stdout.readline()
        script = f'{exports}kubectl get nodes --output=name --cache-dir=""; echo "$KUBECONFIG"'
        *nodes, kubeconfig = subprocess.check_output(["sh", "-ec", script], text=True).split()
        start_sleepers(Path(kubeconfig), {"slurm", "pods"} if nodes else {"slurm"})
        footprint = Footprint(process.pid, Path(kubeconfig))
        process.kill()
    deadline = time.monotonic() + 45
    while footprint.remains() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert footprint.remains() == []


@pytest.mark.servers
@pytest.mark.full
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_start_leaves_nothing(number):
    with started() as process:
        servers = []
        while not servers:
            assert process.poll() is None
            time.sleep(0.05)
            with contextlib.suppress(psutil.NoSuchProcess):
                children = psutil.Process(process.pid).children(recursive=True)
                servers = [child for child in children if child.name() == "etcd"]
        footprint = Footprint(process.pid, Path(servers[0].cwd(), "kubeconfig"))
        process.send_signal(number)
        assert process.wait() == 0
        assert footprint.remains() == []


@pytest.mark.servers
@pytest.mark.full
def test_a_shell_backend_stands_in_for_slurm_and_its_jobs_end_with_the_sandbox(monkeypatch):
    monkeypatch.setattr(stack, "Slurm", mock.Mock(side_effect=SandboxError("munged ended")))
    monkeypatch.setattr(stack, "Node", mock.Mock(side_effect=Unavailable("it needs root")))
    said, before = [], set(psutil.Process().children(recursive=True))
    with stack.running(accounting=False, say=said.append) as running:
        assert running.env == {
            "JOBFERRY_SANDBOX_PARTS": "shell",
            "JOBFERRY_SANDBOX_FAILED": "Slurm (munged ended)",
            "JOBFERRY_SANDBOX_UNAVAILABLE": "pods (it needs root)",
        }
        start_sleepers(running.control_plane.kubeconfig, running.parts)
        own = [
            process
            for process in set(psutil.Process().children(recursive=True)) - before
            if str(running.control_plane.sandbox_directory) in command_line(process)
        ]
        assert any(command_line(process).endswith("/job.sh") for process in own)
    assert "Leaving out Slurm: munged ended" in said
    assert not any(map(alive, own))


def test_a_mistyped_command_fails_before_anything_starts():
    result = subprocess.run([*SANDBOX, "--", "no-such-program"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (127, "jobferry: no-such-program: command not found\n")


def test_help_loads_none_of_the_servers():
    script = "import sys, jobferry.cli.sandbox; sys.exit('jobferry.sandbox' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
