"""Finds a pool's members. Each is looked up as if the job had named it, so a pool grants nothing more."""

from collections.abc import Callable
from dataclasses import dataclass, field

from jobferry.api import units
from jobferry.api.backend import BatchBackend
from jobferry.backends.registry import CAPABILITIES
from jobferry.controller.backend.running import RunningBackend
from jobferry.errors import BackendError, NotReadyReason


@dataclass(frozen=True)
class Pool:
    """Holds a pool's usable members, in order of preference, and says what is wrong with the others."""

    resource: BatchBackend = field(compare=False)
    members: tuple[RunningBackend, ...]
    faults: tuple[BackendError, ...] = field(compare=False)
    """Why the other names lead to no member."""
    has_accounts: bool = False
    """No namespace was given, and a further member has a login for each."""

    @classmethod
    def of(
        cls, resource: BatchBackend, look_up: Callable[[str], RunningBackend | BatchBackend | str]
    ) -> "Pool":
        """Build a pool by looking up each member that its spec lists.

        `look_up` returns a backend, another pool, or why there is neither. A simulated member is left out if
        another member may be real.
        """
        assert resource.spec.pool
        found = {name: look_up(name) for name in resource.spec.pool.members}
        kinds = {one.resource.spec.type for one in found.values() if isinstance(one, RunningBackend)}
        maybe_real = len(kinds) > 1 or any(
            isinstance(one, str) or (isinstance(one, BatchBackend) and one.spec.has_accounts)
            for one in found.values()
        )
        members, faults, has_accounts = [], [], False
        for name, one in found.items():
            if isinstance(one, str):
                faults.append(BackendError(NotReadyReason.MEMBER_NOT_FOUND, one))
            elif isinstance(one, BatchBackend) and one.spec.has_accounts:
                has_accounts = True
            elif isinstance(one, BatchBackend):
                what = "the pool itself" if one.metadata.uid == resource.metadata.uid else "another pool"
                faults.append(BackendError(NotReadyReason.INVALID, f"The member {name} is {what}"))
            elif CAPABILITIES[one.resource.spec.type].runs_nothing and maybe_real:
                faults.append(
                    BackendError(
                        NotReadyReason.INVALID, f"The member {name} is simulated, and not all others are"
                    )
                )
            else:
                members.append(one)
        return cls(resource, tuple(members), tuple(faults), has_accounts)

    @property
    def name(self) -> str:
        return self.resource.metadata.name

    @property
    def overflow_after(self) -> float | None:
        settings = self.resource.spec.pool
        return units.seconds(settings.overflow_after) if settings and settings.overflow_after else None

    @property
    def not_ready(self) -> BackendError | None:
        """Return why the pool is not ready, or None. Its jobs still go to the members that it has."""
        if self.faults:
            return BackendError(self.faults[0].reason, "; ".join(map(str, self.faults)))
        # An account that has had no work yet does not connect.
        failures = {
            member.name: failure.reason
            for member in self.members
            if (failure := member.failure if member.account else member.worker.not_ready)
        }
        if self.has_accounts or len(failures) < len(self.members):
            return None
        kind = (
            NotReadyReason.CONNECTING
            if NotReadyReason.CONNECTING in failures.values()
            else NotReadyReason.NO_MEMBER_READY
        )
        return BackendError(kind, ", ".join(f"{name}: {failure}" for name, failure in failures.items()))
