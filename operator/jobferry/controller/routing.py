"""Which backend a pass over a job is about, and how much room the job has there."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

from jobferry.api.job import BatchJob
from jobferry.api.status import JobStatus, Reason
from jobferry.cache import Key
from jobferry.controller.backends import Backends, backend_key
from jobferry.controller.outlook import Outlook
from jobferry.controller.pools import Pool
from jobferry.controller.served import Served
from jobferry.controller.slots import Slots
from jobferry.errors import Trouble
from jobferry.lifecycle import overflow
from jobferry.lifecycle.decide import upcoming
from jobferry.lifecycle.decision import BackendView, Decision
from jobferry.lifecycle.evidence import Deferred, Refused

Outlooks = dict[Served, Outlook]


@dataclass(frozen=True)
class Ways:
    """Where a job is, and where its spec leads."""

    pinned: Served | Deferred | None
    chosen: Served | Pool | Deferred

    @property
    def members(self) -> tuple[Served, ...]:
        chosen = self.chosen
        return chosen.members if isinstance(chosen, Pool) else (chosen,) if isinstance(chosen, Served) else ()

    def overflow_time(self, status: JobStatus) -> datetime | None:
        pool, here = self.chosen, self.pinned
        if not (isinstance(pool, Pool) and pool.overflow_after and here in pool.members[:-1]):
            return None
        assert isinstance(here, Served)
        return overflow.due(status, pool.overflow_after) if here.poller.backend.takes_back else None

    def next_members(self, status: JobStatus, now: datetime) -> list[Served]:
        """Those that it could move on to, once that is due."""
        due, left = self.overflow_time(status), status.overflowed_from or []
        # Where it cannot be taken back for now, it must not keep a place from others.
        if due is None or now < due or not isinstance(self.pinned, Served) or self.pinned.poller.trouble:
            return []
        return [one for one in self.members[self.members.index(self.pinned) + 1 :] if one.name not in left]


@dataclass(frozen=True)
class Route:
    view: BackendView | Deferred
    served: Served | None = None
    outlook: Outlook = field(default_factory=Outlook)
    full: tuple[Served, ...] = ()
    """The members of its pool that it waits for."""
    reserved: Served | None = None


class Routing:
    def __init__(self, backends: Backends, wake: Callable[[Key], None]) -> None:
        self._backends, self._slots = backends, Slots(wake)
        self._reserved: dict[Key, Served] = {}

    def arrived(self, key: Key, created: datetime) -> None:
        self._slots.arrived(key, created)

    def left(self, key: Key) -> None:
        self._slots.left(key)
        self._reserve(key, None)

    def stand_aside(self, key: Key) -> None:
        self._slots.wants(key, (), 0)
        self._reserve(key, None)

    def count(self, key: Key, status: JobStatus) -> None:
        place = status.pinned
        count = status.array.live_count if status.array else 1
        self._slots.holds(key, place and _line(backend_key(place, key[0]), key), count if place else 0)

    def ways(self, job: BatchJob) -> Ways:
        place, pinned = job.status.pinned, None
        if place:
            gone = f"{place.kind} {place.name} is gone or has another type, so the job cannot be followed"
            pinned = self._backends.at(place, job.metadata.namespace) or Deferred(
                Reason.BACKEND_NOT_FOUND, gone
            )
        return Ways(pinned, self._backends.chosen_by(job))

    def route(self, key: Key, job: BatchJob, ways: Ways, outlooks: Outlooks, now: datetime) -> Route:
        """`outlooks` has those of the backends where the job could be submitted now."""
        self.count(key, job.status)
        here = ways.pinned or ways.chosen
        if isinstance(here, Deferred):
            return Route(here)
        if isinstance(here, Served) and ways.pinned:
            return self._pinned(key, job, here, ways, outlooks, now)
        if isinstance(here, Pool):
            route = self._first(key, job, here, outlooks)
            return route if outlooks else replace(route, full=())
        return Route(self._view(key, here, outlooks), here, outlooks.get(here, Outlook()))

    def note(self, key: Key, route: Route, decision: Decision) -> None:
        """Take, ask for and give up places as the decision says."""
        status = decision.status
        self.count(key, status)
        self._reserve(key, route.reserved if status.overflowed_from else None)
        waits = route.full and (status.pinned or status.reason == Reason.THROTTLED)
        lines = route.full if waits else [route.served] if route.served else []
        self._slots.wants(key, [_line(one.key, key) for one in lines], 1 if waits else decision.wants)

    def _view(self, key: Key, served: Served, outlooks: Outlooks) -> BackendView:
        outlook = outlooks.get(served, Outlook())
        view = outlook.view(served)
        room = self._slots.room(key, _line(served.key, key), view.max_jobs) if outlook.plan else 0
        return replace(view, room=room + bool(outlook.plan and self._reserved.get(key) is served))

    def _pinned(
        self, key: Key, job: BatchJob, here: Served, ways: Ways, outlooks: Outlooks, now: datetime
    ) -> Route:
        view, array = self._view(key, here, outlooks), job.status.array
        superseded = array is not None and (
            here not in ways.members or array.placement.site != view.placement.site
        )
        later = {
            one: self._view(key, one, outlooks)
            for one in ways.next_members(job.status, now)
            if one in outlooks
        }
        able = [one for one in later if not later[one].obstacle]
        taker = next((one for one in able if later[one].room), None)
        view = replace(
            view, superseded=superseded, overflows=bool(taker) and not overflow.is_leaving(job.status)
        )
        return Route(
            view, here, outlooks.get(here, Outlook()), full=() if taker else tuple(able), reserved=taker
        )

    def _first(self, key: Key, job: BatchJob, pool: Pool, outlooks: Outlooks) -> Route:
        """The first member that is ready, can honour the job and has room. Those that it has left go last."""
        left = job.status.overflowed_from or []
        views: dict[Served, BackendView] = {}
        home = overflow.home(upcoming(job))
        members = [one for one in pool.members if one.name == home] or pool.members
        for member in sorted(members, key=lambda member: member.name in left):
            view = views[member] = self._view(key, member, outlooks)
            outlook, trouble = outlooks.get(member, Outlook()), member.poller.trouble
            # After a restart, the preferred member may be the last to answer.
            connecting = trouble and trouble.trouble is Trouble.CONNECTING and not outlook.obstacle
            if connecting or isinstance(outlook.obstacle, Deferred) or (view.room and not view.obstacle):
                return Route(view, member, outlook)
        return _nowhere(pool, views)

    def _reserve(self, key: Key, member: Served | None) -> None:
        """So that no more jobs give up their place in a queue than the next member has room for."""
        if self._reserved.pop(key, None) is None and member is None:
            return
        if member:
            self._reserved[key] = member
        self._slots.holds((key[0], f"{key[1]}/next"), member and _line(member.key, key), 1 if member else 0)


def _nowhere(pool: Pool, views: dict[Served, BackendView]) -> Route:
    causes = [
        f"{member.name}: {view.obstacle.message if view.obstacle else f'it has maxJobs: {view.max_jobs}'}"
        for member, view in views.items()
    ]
    message = ". ".join([f"No member of pool {pool.name} takes the job", *causes, *map(str, pool.faults)])
    full = tuple(member for member, view in views.items() if not view.obstacle)
    waiting = Deferred(Reason.THROTTLED if full else Reason.BACKEND_NOT_READY, message)
    if not views:
        return Route(waiting)
    refusals = [view.obstacle for view in views.values() if isinstance(view.obstacle, Refused)]
    # A member that is missing may yet come, and take it.
    obstacle = (
        Refused(refusals[0].reason, message) if len(refusals) == len(views) and not pool.faults else waiting
    )
    view = next(iter(views.values()))
    return Route(
        replace(view, placement=view.placement.but(name=pool.name), obstacle=obstacle, room=0), full=full
    )


def _line(backend: Key, job: Key) -> Key:
    """What a job's places are counted in. Pods without a backend have a count in each namespace."""
    return backend if backend[1] else (job[0], "")
