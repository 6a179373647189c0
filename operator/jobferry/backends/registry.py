"""The types of backend."""

import pkgutil

from jobferry.api.backend import BatchBackend, ClusterBatchBackend
from jobferry.backends.arc import Arc
from jobferry.backends.awsbatch import AwsBatch
from jobferry.backends.batch import BatchSystem
from jobferry.backends.contract import Backend, Services
from jobferry.backends.driver import Driver
from jobferry.backends.pod import Pods
from jobferry.backends.simulated import Simulated
from jobferry.backends.slurmrest import SlurmRest
from jobferry.errors import BackendError, Trouble
from jobferry.remote.ssh import SshTransport
from jobferry.remote.transport import LocalTransport, Transport

DRIVERS: dict[str, type[Driver]] = {
    name: pkgutil.resolve_name(f"jobferry.backends.{driver}")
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
ABILITIES = {name: kind.abilities for name, kind in (DRIVERS | _OTHERS).items()}
"""Of every type that takes jobs itself."""
TYPES = [*ABILITIES, "pool"]
"""The CRDs accept these names."""


class _ForbiddenTransport(LocalTransport):
    async def run(self, command: str, stdin: bytes) -> bytes:
        raise BackendError(
            Trouble.LOCAL_NOT_ALLOWED,
            "Without spec.ssh, commands would run beside the operator. That takes a ClusterBatchBackend"
            " and `jobferry operator --allow-local`",
        )


def create(resource: BatchBackend, services: Services) -> Backend:
    spec = resource.spec
    if spec.type in _OTHERS:
        return _OTHERS[spec.type](resource, services)
    transport: Transport
    if spec.ssh:
        allowed = None if isinstance(resource, ClusterBatchBackend) else services.allowed_hosts
        transport = SshTransport(spec.ssh, services.read_secret, allowed)
    elif services.allow_local and isinstance(resource, ClusterBatchBackend):
        transport = LocalTransport()
    else:
        transport = _ForbiddenTransport()
    return BatchSystem(resource, DRIVERS[spec.type](spec), transport, services)
