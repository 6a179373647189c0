"""The types of backend."""

import pkgutil

from jobferry.api.backend import BatchBackend, ClusterBatchBackend
from jobferry.backends.contract import Backend, BackendContext
from jobferry.backends.pod import Pods
from jobferry.backends.scheduler.backend import BatchSystem
from jobferry.backends.scheduler.driver import Driver
from jobferry.backends.service.arc import Arc
from jobferry.backends.service.awsbatch import AwsBatch
from jobferry.backends.service.slurmrest import SlurmRest
from jobferry.backends.simulated import Simulated
from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.base import LocalTransport, Transport
from jobferry.transport.ssh import SshTransport

DRIVERS: dict[str, type[Driver]] = {
    name: pkgutil.resolve_name(f"jobferry.backends.scheduler.{driver}")
    for name, driver in (
        ("slurm", "slurm:Slurm"),
        ("lsf", "lsf:Lsf"),
        ("sge", "sge:GridEngine"),
        ("pbs", "pbs:Pbs"),
        ("torque", "torque:Torque"),
        ("htcondor", "htcondor:HTCondor"),
        ("shell", "shell:Host"),
    )
}
_OTHERS: dict[str, type[Pods | SlurmRest | Arc | AwsBatch | Simulated]] = {
    "pod": Pods,
    "slurmrest": SlurmRest,
    "arc": Arc,
    "awsbatch": AwsBatch,
    "simulated": Simulated,
}
CAPABILITIES = {name: kind.capabilities for name, kind in (DRIVERS | _OTHERS).items()}
"""Of every type that takes jobs itself."""
TYPES = [*CAPABILITIES, "pool"]
"""The CRDs accept these names."""


class _ForbiddenTransport(LocalTransport):
    """Refuses every command, for a backend without `ssh` that may not run beside the operator."""

    async def run(self, command: str, stdin: bytes) -> bytes:
        raise BackendError(
            NotReadyReason.LOCAL_NOT_ALLOWED,
            "Without spec.ssh, commands would run beside the operator. That takes a ClusterBatchBackend"
            " and `jobferry operator --allow-local`",
        )


def can_take_over(new_type: str, old_type: str) -> bool:
    """True if a backend can still read its jobs after this edit of its type, as all batch systems can."""
    return new_type == old_type or {new_type, old_type} <= DRIVERS.keys()


def create(resource: BatchBackend, context: BackendContext) -> Backend:
    """Make the backend for a resource, with the transport that its spec asks for."""
    spec = resource.spec
    if spec.type in _OTHERS:
        return _OTHERS[spec.type](resource, context)
    transport: Transport
    if context.transport:
        transport = context.transport.shared()
    elif spec.ssh:
        allowed = None if isinstance(resource, ClusterBatchBackend) else context.allowed_hosts
        transport = SshTransport(spec.ssh, context.read_secret, allowed, context.restraint)
    elif context.allow_local and isinstance(resource, ClusterBatchBackend):
        transport = LocalTransport()
    else:
        transport = _ForbiddenTransport()
    return BatchSystem(resource, DRIVERS[spec.type](spec), transport, context)
