"""Chooses the backend that a job is reconciled against, and says how much room it has there."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Reason
from jobferry.controller.backend.pools import Pool
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.job.preflight import Preflight
from jobferry.controller.job.quota import Quota
from jobferry.dispatch.worker import BackendWorker
from jobferry.errors import NotReadyReason
from jobferry.kube.cache import Key
from jobferry.lifecycle import overflow
from jobferry.lifecycle.decide import upcoming
from jobferry.lifecycle.decision import BackendView, Decision
from jobferry.lifecycle.evidence import Refused, Retryable

Preflights = dict[RunningBackend, Preflight]


@dataclass(frozen=True)
class Candidates:
    """Holds the backends that a job could be reconciled against. A `Retryable` says why there is none."""

    pinned: RunningBackend | Retryable | None
    """Where something of the job may be queued or running."""
    chosen: RunningBackend | Pool | Retryable
    """What its spec names."""

    @property
    def members(self) -> tuple[RunningBackend, ...]:
        """Return the backends that the job's spec leads to: a pool's members, or the one that it names."""
        if isinstance(self.chosen, Pool):
            return self.chosen.members
        return (self.chosen,) if isinstance(self.chosen, RunningBackend) else ()

    @property
    def for_submission(self) -> tuple[RunningBackend, ...]:
        """Return the backends that the job's next submission could go to."""
        if self.pinned is None:
            return self.members
        return (self.pinned,) if isinstance(self.pinned, RunningBackend) else ()

    def overflow_time(self, status: JobStatus) -> datetime | None:
        """Return when a job that still waits may move on in its pool, or None if it may not."""
        pool, here = self.chosen, self.pinned
        if not (isinstance(pool, Pool) and pool.overflow_after and here in pool.members[:-1]):
            return None
        assert isinstance(here, RunningBackend)
        return overflow.due(status, pool.overflow_after) if here.worker.backend.takes_back else None

    def next_members(self, status: JobStatus, now: datetime) -> list[RunningBackend]:
        """Return the later members of the job's pool that it may move on to now."""
        due, left = self.overflow_time(status), status.overflowed_from or []
        # Where it cannot be taken back for now, it must not keep a place from others.
        if (
            due is None
            or now < due
            or not isinstance(self.pinned, RunningBackend)
            or self.pinned.worker.not_ready
        ):
            return []
        return [one for one in self.members[self.members.index(self.pinned) + 1 :] if one.name not in left]


@dataclass(frozen=True)
class Target:
    """Describes the backend that was chosen for one reconcile of a job."""

    view: BackendView | Retryable
    """What the lifecycle is told of it, or why there is no backend."""
    running: RunningBackend | None = None
    preflight: Preflight = field(default_factory=Preflight)
    full: tuple[RunningBackend, ...] = ()
    """The members of the job's pool that would take it if they had room."""
    reserved: RunningBackend | None = None
    """The next member of its pool, where a place is kept for it."""
    candidates: Candidates | None = None
    time: datetime | None = None
    """When it was chosen."""

    @property
    def worker(self) -> BackendWorker | None:
        return self.running.worker if self.running else None

    def held_by(self, cause: Retryable) -> "Target":
        """Return the same target, where nothing may be submitted for this cause."""
        return (
            replace(self, view=replace(self.view, obstacle=cause, overflows=False))
            if isinstance(self.view, BackendView)
            else self
        )

    def next_overflow(self, status: JobStatus) -> datetime | None:
        """Return when to consider the job for its pool's next member, unless that has just been done."""
        due = self.candidates and replace(self.candidates, pinned=self.running).overflow_time(status)
        return due if due and self.time and due > self.time else None


class Placer:
    """Finds each job's target, and keeps the quota in step with where jobs are and what they wait for."""

    def __init__(self, backends: BackendReconciler, wake: Callable[[Key], None]) -> None:
        self._backends, self._quota = backends, Quota(wake)
        self._reserved: dict[Key, RunningBackend] = {}

    def arrived(self, key: Key, created: datetime) -> None:
        self._quota.arrived(key, created)

    def left(self, key: Key) -> None:
        self._quota.left(key)
        self._reserve(key, None)

    def stand_aside(self, key: Key) -> None:
        """Take a job out of all waiting lines, and drop its reservation. It keeps its other places."""
        self._quota.wants(key, (), 0)
        self._reserve(key, None)

    def count(self, key: Key, status: JobStatus) -> None:
        """Tell the quota how many places the job holds according to its status."""
        place = status.pinned
        count = status.array.places if status.array else 1
        self._quota.holds(
            key, place and _line(self._backends.line_of(place, key[0]), key), count if place else 0
        )

    def candidates(self, job: BatchJob) -> Candidates:
        """Look up the backend that the job is pinned to, and the one that its spec names."""
        place, pinned = job.status.pinned, None
        if place:
            gone = f"{place.kind} {place.name} is gone or has another type, so the job cannot be followed"
            pinned = self._backends.at(place, job.metadata.namespace) or Retryable(
                Reason.BACKEND_NOT_FOUND, gone
            )
            if isinstance(pinned, RunningBackend) and not pinned.knows_site:
                message = f"Backend {place.name} is not ready: {pinned.worker.not_ready}"
                pinned = Retryable(Reason.BACKEND_NOT_READY, message)
        return Candidates(pinned, self._backends.chosen_by(job))

    def target(
        self, key: Key, job: BatchJob, candidates: Candidates, preflights: Preflights, now: datetime
    ) -> Target:
        """Choose the job's backend among the candidates.

        `preflights` has an entry for each backend that the job could be submitted to now.
        """
        self.count(key, job.status)
        return replace(self._choose(key, job, candidates, preflights, now), candidates=candidates, time=now)

    def _choose(
        self, key: Key, job: BatchJob, candidates: Candidates, preflights: Preflights, now: datetime
    ) -> Target:
        """Pick the backend that the job is pinned to, or else a member of its pool, or the one it names."""
        here = candidates.pinned or candidates.chosen
        if isinstance(here, Retryable):
            return Target(here)
        if isinstance(here, RunningBackend) and candidates.pinned:
            return self._pinned(key, job, here, candidates, preflights, now)
        if isinstance(here, Pool):
            target = self._first(key, job, here, preflights)
            return target if preflights else replace(target, full=())
        return Target(self._view(key, here, preflights), here, preflights.get(here, Preflight()))

    def decided(self, key: Key, target: Target, decision: Decision) -> None:
        """Take, ask for and give up places as the decision says."""
        status = decision.status
        self.count(key, status)
        self._reserve(key, target.reserved if status.overflowed_from else None)
        waits = target.full and (status.pinned or status.reason == Reason.THROTTLED)
        lines = target.full if waits else [target.running] if target.running else []
        self._quota.wants(key, [_line(one.line, key) for one in lines], 1 if waits else decision.wants)

    def _view(self, key: Key, running: RunningBackend, preflights: Preflights) -> BackendView:
        """Describe a backend for the lifecycle, with the room that the job has there."""
        preflight = preflights.get(running, Preflight())
        view = preflight.view(running)
        room = self._quota.room(key, _line(running.line, key), view.max_jobs) if preflight.plan else 0
        return replace(view, room=room + bool(preflight.plan and self._reserved.get(key) is running))

    def _pinned(
        self,
        key: Key,
        job: BatchJob,
        here: RunningBackend,
        candidates: Candidates,
        preflights: Preflights,
        now: datetime,
    ) -> Target:
        """Keep the job where it is, and see whether a later member of its pool would take it."""
        view, array = self._view(key, here, preflights), job.status.array
        superseded = array is not None and (
            here not in candidates.members or array.placement.site != view.placement.site
        )
        later = {
            one: self._view(key, one, preflights)
            for one in candidates.next_members(job.status, now)
            if one in preflights
        }
        able = [one for one in later if not later[one].obstacle]
        taker = next((one for one in able if later[one].room), None)
        view = replace(
            view, superseded=superseded, overflows=bool(taker) and not overflow.is_leaving(job.status)
        )
        return Target(
            view, here, preflights.get(here, Preflight()), full=() if taker else tuple(able), reserved=taker
        )

    def _first(self, key: Key, job: BatchJob, pool: Pool, preflights: Preflights) -> Target:
        """Pick the pool's first member that is ready, can honour the job and has room.

        Members that the job has left go last. The job waits at an earlier member that is still connecting, or
        whose preflight asks for a wait.
        """
        left = job.status.overflowed_from or []
        views: dict[RunningBackend, BackendView] = {}
        home = overflow.home(upcoming(job))
        members = [one for one in pool.members if one.name == home] or pool.members
        for member in sorted(members, key=lambda member: member.name in left):
            view = views[member] = self._view(key, member, preflights)
            preflight, failure = preflights.get(member, Preflight()), member.worker.not_ready
            # After a restart, the preferred member may be the last to answer.
            connecting = failure and failure.reason is NotReadyReason.CONNECTING and not preflight.obstacle
            if connecting or isinstance(preflight.obstacle, Retryable) or (view.room and not view.obstacle):
                return Target(view, member, preflight)
        return _nowhere(pool, views)

    def _reserve(self, key: Key, member: RunningBackend | None) -> None:
        """Reserve a place for the job on the member that it moves to, or with None give that place up.

        This way, no more jobs leave a queue than the next member has room for.
        """
        if self._reserved.pop(key, None) is None and member is None:
            return
        if member:
            self._reserved[key] = member
        self._quota.holds((key[0], f"{key[1]}/next"), member and _line(member.line, key), 1 if member else 0)


def _nowhere(pool: Pool, views: dict[RunningBackend, BackendView]) -> Target:
    """Build the target of a job that no member of its pool takes, with each member's reason."""
    causes = [
        f"{member.name}: {view.obstacle.message if view.obstacle else f'it has maxJobs: {view.max_jobs}'}"
        for member, view in views.items()
    ]
    message = ". ".join([f"No member of pool {pool.name} takes the job", *causes, *map(str, pool.faults)])
    full = tuple(member for member, view in views.items() if not view.obstacle)
    waiting = Retryable(Reason.THROTTLED if full else Reason.BACKEND_NOT_READY, message)
    if not views:
        return Target(waiting)
    refusals = [view.obstacle for view in views.values() if isinstance(view.obstacle, Refused)]
    # A member that is missing may yet come, and take it.
    obstacle = (
        Refused(refusals[0].reason, message) if len(refusals) == len(views) and not pool.faults else waiting
    )
    view = next(iter(views.values()))
    return Target(
        replace(view, placement=view.placement.but(name=pool.name), obstacle=obstacle, room=0), full=full
    )


def _line(backend: Key, job: Key) -> Key:
    """Return the key of the quota that a job's places count in.

    That is the backend's key, except that pods without a backend have a quota in each namespace.
    """
    return backend if backend[1] else (job[0], "")
