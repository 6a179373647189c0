"""Every part together, with the operator and its backends: what `jobferry sandbox` runs."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shlex import quote
from typing import Any

from jobferry.sandbox import apptainer, commands, ports
from jobferry.sandbox.control_plane import ControlPlane
from jobferry.sandbox.daemon import Daemon
from jobferry.sandbox.directories import make_directory, workspace
from jobferry.sandbox.errors import SandboxError, Unavailable, last_lines
from jobferry.sandbox.node import Node
from jobferry.sandbox.ports import LOOPBACK
from jobferry.sandbox.slurm import Slurm
from jobferry.sandbox.sshd import Sshd

API_VERSION = "jobferry.dev/v1"
JOBFERRY = (sys.executable, "-P", "-m", "jobferry")
SLURM_BACKEND = "slurm"
SHELL_BACKEND = "shell"
POD_BACKEND = "privileged-pods"
NODE_BACKEND = "hpc"

Manifest = dict[str, Any]
Say = Callable[[str], None]


@dataclass(frozen=True)
class Stack:
    """A running sandbox: its cluster, its operator, and which parts it has."""

    control_plane: ControlPlane
    operator: Daemon
    parts: list[str]
    """Those of slurm, pods, virtual-node and memory-limits that work here, and shell in Slurm's place."""
    left_out: dict[str, SandboxError]
    """Why each other part is missing. The error is Unavailable if the part cannot work on this machine."""

    @property
    def env(self) -> dict[str, str]:
        """The variables that tell a command which parts it has, which cannot work here, and which failed."""

        def listing(*, unavailable: bool) -> str:
            return ", ".join(
                f"{name} ({error})"
                for name, error in self.left_out.items()
                if isinstance(error, Unavailable) == unavailable
            )

        return {
            "JOBFERRY_SANDBOX_PARTS": " ".join(self.parts),
            "JOBFERRY_SANDBOX_UNAVAILABLE": listing(unavailable=True),
            "JOBFERRY_SANDBOX_FAILED": listing(unavailable=False),
        }


@contextlib.contextmanager
def running(*, accounting: bool, say: Say) -> Iterator[Stack]:
    """Start all that can run on this machine, and wait until the backends are ready."""
    with contextlib.ExitStack() as cleanup:
        directory = cleanup.enter_context(workspace())
        say("Starting Kubernetes")
        control_plane = cleanup.enter_context(ControlPlane(directory))
        _install_crds(control_plane)
        # It loads while the other parts start.
        logs_port = cleanup.enter_context(ports.reserve()).getsockname()[1]
        operator = _start_operator(control_plane, logs_port, cleanup)
        parts: list[str] = []
        manifests: list[Manifest] = []
        left_out: dict[str, SandboxError] = {}

        def leave_out(name: str, error: SandboxError) -> None:
            say(f"Leaving out {name}: {error}")
            left_out[name] = error

        say("Starting Slurm")
        with _optional(cleanup, partial(leave_out, "Slurm")) as part_cleanup:
            slurm = part_cleanup.enter_context(Slurm(directory, accounting=accounting))
            sshd = part_cleanup.enter_context(Sshd(directory, env=slurm.env))
            manifests += _slurm_backend(sshd)
            parts.append("slurm")
            if slurm.why_no_limits:
                leave_out("Slurm's memory limits", slurm.why_no_limits)
            else:
                parts.append("memory-limits")

        if "slurm" not in parts:
            say("Offering a shell backend in its place")
            manifests.append(_shell_backend(make_directory(directory / "shell", 0o700)))
            parts.append("shell")

        say("Starting the kubelet")
        with _optional(cleanup, partial(leave_out, "pods")) as part_cleanup:
            node = part_cleanup.enter_context(Node(control_plane))
            manifests.append(_for_all_namespaces(POD_BACKEND, type="pod", allowPrivileged=True))
            parts.append("pods")

        # It needs the node's scheduler, and the node's way from the API server to a kubelet.
        if {"slurm", "pods"} <= set(parts):
            say("Offering a virtual node")
            with _optional(cleanup, partial(leave_out, "the virtual node")):
                node.expose(logs_port, LOOPBACK)
                manifests.append(_node_backend(sshd, node))
                parts.append("virtual-node")

        for manifest in manifests:
            _apply(control_plane, json.dumps(manifest))
        for manifest in manifests:
            if manifest["apiVersion"] == API_VERSION:
                _wait_until_ready(control_plane, operator, manifest)
        if "virtual-node" in parts:
            runtime_class = f"/apis/node.k8s.io/v1/runtimeclasses/jobferry-{NODE_BACKEND}"
            operator.wait_until(lambda: control_plane.get(runtime_class) is not None)
        yield Stack(control_plane, operator, parts, left_out)


@contextlib.contextmanager
def _optional(
    cleanup: contextlib.ExitStack, on_error: Callable[[SandboxError], None]
) -> Iterator[contextlib.ExitStack]:
    """If the block fails, stop what it has started and go on without it."""
    try:
        with contextlib.ExitStack() as started:
            yield started
            cleanup.enter_context(started.pop_all())
    except SandboxError as error:
        on_error(error)


def _python_env() -> dict[str, str]:
    # No more than Python needs: a proxy or another cluster in the caller's variables must not apply.
    return {
        name: os.environ[name] for name in ("HOME", "PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ
    }


def _apply(control_plane: ControlPlane, manifests: str) -> None:
    result = control_plane.run("apply", "--server-side", "--filename", "-", stdin=manifests)
    if result.returncode:
        raise SandboxError(f"kubectl apply failed: {last_lines(result.stderr)}")


def _install_crds(control_plane: ControlPlane) -> None:
    """Apply the CRDs, and wait until the API server serves them."""
    _apply(control_plane, commands.output([*JOBFERRY, "crds"], _python_env()))
    control_plane.await_crds()


def _start_operator(control_plane: ControlPlane, logs_port: int, cleanup: contextlib.ExitStack) -> Daemon:
    directory = control_plane.sandbox_directory
    # The Kubernetes client copies its key to a temporary file, which a killed operator leaves behind.
    temporary = make_directory(directory / "operator-tmp", 0o700)
    env = {**_python_env(), "KUBECONFIG": str(control_plane.kubeconfig), "TMPDIR": str(temporary)}
    argv = [*JOBFERRY, "operator", "--allow-local", "--listen", f"{LOOPBACK}:0"]
    argv += ["--virtual-nodes", f"{LOOPBACK}:{logs_port}"]
    operator = Daemon("operator", argv, directory=directory, env=env)
    cleanup.callback(operator.close)
    operator.start()
    return operator


def _slurm_backend(sshd: Sshd) -> list[Manifest]:
    """Return the manifests of the Slurm backend and its Secret."""
    secret_name = f"{SLURM_BACKEND}-ssh"
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": secret_name, "namespace": "default"},
        "type": "kubernetes.io/ssh-auth",
        "stringData": {"ssh-privatekey": sshd.private_key},
    }
    ssh = {
        "host": sshd.host,
        "port": sshd.port,
        "user": sshd.user,
        "secretName": secret_name,
        "knownHosts": sshd.known_hosts,
    }
    backend = {
        "apiVersion": API_VERSION,
        "kind": "BatchBackend",
        "metadata": {"name": SLURM_BACKEND, "namespace": "default"},
        "spec": {"type": "slurm", "ssh": ssh},
    }
    return [secret, backend]


def _node_backend(sshd: Sshd, node: Node) -> Manifest:
    """Return a second backend for Slurm, with Apptainer and a virtual node. Its image is ~/busybox.sif."""
    program, image = apptainer.install(node.sandbox_directory), sshd.home / "busybox.sif"
    env = {"HOME": str(node.directory), "PATH": f"{program.parent}:{os.defpath}"}
    commands.output([program, "--silent", "pull", image, f"docker-archive:{node.image_archive}"], env)
    image.chmod(0o644)
    return _for_all_namespaces(
        NODE_BACKEND,
        **_slurm_backend(sshd)[1]["spec"],
        setup=f"export PATH=$PATH:{quote(str(program.parent))}",
        # /dev/fuse is often root's, so the image cannot be mounted.
        apptainer={"args": ["--unsquash"]},
        virtualNode={},
    )


def _shell_backend(work_root: Path) -> Manifest:
    """Return a shell backend without SSH. Whatever keeps Slurm from starting usually stops sshd too."""
    return _for_all_namespaces(SHELL_BACKEND, type="shell", workRoot=str(work_root))


def _for_all_namespaces(name: str, **spec: object) -> Manifest:
    """Return the manifest of a ClusterBatchBackend that serves every namespace."""
    return {
        "apiVersion": API_VERSION,
        "kind": "ClusterBatchBackend",
        "metadata": {"name": name},
        "spec": {**spec, "namespaceSelector": {}},
    }


def _wait_until_ready(control_plane: ControlPlane, operator: Daemon, backend: Manifest) -> None:
    kind, metadata = backend["kind"], backend["metadata"]
    scope = f"namespaces/{metadata['namespace']}/" if "namespace" in metadata else ""
    path = f"/apis/{API_VERSION}/{scope}{kind.lower()}s/{metadata['name']}"

    def condition() -> Manifest:
        conditions = json.loads(control_plane.get(path) or b"{}").get("status", {}).get("conditions", [])
        return next((entry for entry in conditions if entry["type"] == "Ready"), {})

    try:
        operator.wait_until(lambda: condition().get("status") == "True")
    except SandboxError as error:
        cause = condition().get("message") if operator.running else None
        raise SandboxError(f"{kind} {metadata['name']} is not ready: {cause or error}") from None
