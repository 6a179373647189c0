"""Who a pool's members are. Each is looked up as if the job had named it, so a pool grants nothing more."""

from collections.abc import Callable
from dataclasses import dataclass, field

from jobferry.api import units
from jobferry.api.attempt import SIMULATED
from jobferry.api.backend import BatchBackend
from jobferry.controller.served import Served
from jobferry.errors import BackendError, Trouble


@dataclass(frozen=True)
class Pool:
    resource: BatchBackend = field(compare=False)
    members: tuple[Served, ...]
    faults: tuple[BackendError, ...] = field(compare=False)
    """Why the other names lead to no member."""

    @classmethod
    def of(cls, resource: BatchBackend, look_up: Callable[[str], Served | BatchBackend | str]) -> "Pool":
        """`look_up` gives a backend, another pool, or why there is neither."""
        assert resource.spec.pool
        found = {name: look_up(name) for name in resource.spec.pool.members}
        kinds = {one.resource.spec.type for one in found.values() if isinstance(one, Served)}
        maybe_real = len(kinds) > 1 or any(isinstance(one, str) for one in found.values())
        members, faults = [], []
        for name, one in found.items():
            if isinstance(one, str):
                faults.append(BackendError(Trouble.MEMBER_NOT_FOUND, one))
            elif isinstance(one, BatchBackend):
                what = "the pool itself" if one.metadata.uid == resource.metadata.uid else "another pool"
                faults.append(BackendError(Trouble.INVALID, f"The member {name} is {what}"))
            elif one.resource.spec.type == SIMULATED and maybe_real:
                faults.append(
                    BackendError(Trouble.INVALID, f"The member {name} is simulated, and not all others are")
                )
            else:
                members.append(one)
        return cls(resource, tuple(members), tuple(faults))

    @property
    def name(self) -> str:
        return self.resource.metadata.name

    @property
    def overflow_after(self) -> float | None:
        settings = self.resource.spec.pool
        return units.seconds(settings.overflow_after) if settings and settings.overflow_after else None

    @property
    def trouble(self) -> BackendError | None:
        """Why it is not ready. Its jobs still go to the members that it has."""
        if self.faults:
            return BackendError(self.faults[0].trouble, "; ".join(map(str, self.faults)))
        troubles = {
            member.name: trouble.trouble for member in self.members if (trouble := member.poller.trouble)
        }
        if len(troubles) < len(self.members):
            return None
        kind = Trouble.CONNECTING if Trouble.CONNECTING in troubles.values() else Trouble.NO_MEMBER_READY
        return BackendError(kind, ", ".join(f"{name}: {trouble}" for name, trouble in troubles.items()))
