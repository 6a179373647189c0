"""The matrix: each type of backend, in each release of its system that can run here."""

import contextlib
import importlib
from dataclasses import dataclass

from jobferry.backends.registry import CAPABILITIES
from tests.harness.servers import Servers
from tests.harness.waiting import eventually
from tests.servers import releases

_VERSIONS = {
    "slurm": releases.SLURM,
    "slurmrest": releases.SLURM,
    "htcondor": releases.HTCONDOR,
    "arc": releases.ARC,
    "pod": releases.KUBERNETES,
}


@dataclass(frozen=True)
class System:
    type: str
    version: str | None = None

    def __str__(self):
        return f"{self.type}-{self.version}" if self.version else self.type

    @property
    def is_usual(self):
        """True for the release of its type that `make test` uses."""
        return self.version == next(iter(_VERSIONS.get(self.type, [None])))

    @property
    def kind(self):
        return importlib.import_module(f"tests.targets.{self.type}").TARGET


MATRIX = [System(name, version) for name in CAPABILITIES for version in _VERSIONS.get(name, [None])]


class Running(contextlib.ExitStack):
    """A system's servers. They stop after its last test, since even idle ones take CPU time."""

    def __init__(self, system, shared):
        super().__init__()
        self.system, self.namespaces, self._target = system, [], None
        own_cluster = system.type == "pod" and system.version not in (None, shared.kubernetes)
        self.servers = self.enter_context(Servers(system.version)) if own_cluster else shared

    def target(self):
        if self._target is None:
            options = (
                {"version": self.system.version} if self.system.type in _VERSIONS.keys() - {"pod"} else {}
            )
            options |= {"accounting": True} if self.system.type.startswith("slurm") else {}
            self._target = self.enter_context(self.system.kind.start(self.servers, **options))
            self.callback(self._await_clean_up)
        return self._target

    def _await_clean_up(self):
        """The operator needs the system to let go of the jobs that the tests have deleted."""
        for namespace in self.namespaces:
            eventually(lambda namespace=namespace: not namespace.statuses(), what=namespace.statuses)
