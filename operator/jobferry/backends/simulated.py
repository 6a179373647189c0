"""A backend that runs nothing. An attempt's state follows from its token and the time, so it keeps none."""

import asyncio
import hashlib
import heapq
from collections.abc import Hashable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from jobferry import clock
from jobferry.api import units
from jobferry.api.attempt import SIMULATED
from jobferry.api.backend import BatchBackend, Capacity
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.backends.contract import BackendContext, Handle, Hint, Launch, Places, Preview, Report, counted
from jobferry.backends.pod import records
from jobferry.errors import Refusal
from jobferry.lifecycle.evidence import Claim, Observation, Record, Stage, SubmitError
from jobferry.plan import fields
from jobferry.plan.builder import make_plan
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan
from jobferry.plan.resolved import ResolvedReferences

_CODES = {Reason.COMPLETED: 0, Reason.ERROR: 1, Reason.OOM_KILLED: 137}
_STOPPED = 143
_TICK = 0.2
_LONGEST = 100 * 365 * 86400


class Simulated(records.RecordedInCluster):
    """Pretends to run jobs, with the times and outcomes that its spec gives."""

    noun = "Job"
    capabilities = Capabilities(
        honours=fields.WITH_LOGIN
        | {"queue", "account", "nativeArgs", "pod"}
        | fields.resources("gpu", "gpuModel", "disk", "nodes", "tasksPerNode"),
        runs_nothing=True,
        has_site=False,
    )

    def __init__(self, resource: BatchBackend, context: BackendContext) -> None:
        super().__init__(resource, context)
        self._name = resource.metadata.name
        self._settings = self.spec.simulated
        self._queue_time, self._run_time = (
            min(units.seconds(time), _LONGEST)
            for time in (self._settings.queue_time, self._settings.run_time)
        )
        self._stopped: dict[str, Observation] = {}
        self._changes: list[tuple[datetime, str, int, Handle]] = []
        """A heap of the starts and ends to come."""
        self._own_jobs = Capacity()

    @property
    def site(self) -> str:
        return SIMULATED

    def plan(self, job: BatchJob, resolved: ResolvedReferences) -> Plan:
        return make_plan(job, self.spec, self.capabilities, resolved)

    def preview(self, launches: Sequence[Launch]) -> Preview:
        raise Refusal(f"Backend {self._name} is simulated, so nothing would be submitted")

    async def inspect(self) -> Report:
        return Report()

    def places(self, plan: Plan) -> Places:
        return Places(None, None, records.selector(plan.job))

    def throttle_group(self, launch: Launch) -> Hashable:
        return None

    async def submit(self, launches: Sequence[Launch]) -> dict[str, Observation | SubmitError]:
        for handle in (launch.handle for launch in launches):
            for moment in self._times(handle):
                heapq.heappush(self._changes, (moment, handle.token, id(handle), handle))
        return {launch.handle.token: self._look(launch.handle) for launch in launches}

    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        seen: dict[str, Observation] = {handle.token: self._look(handle) for handle in handles}
        self._stopped = {token: one for token, one in self._stopped.items() if token in seen}
        self._own_jobs = counted(one.stage for one in seen.values())
        return seen

    async def capacity(self) -> Capacity:
        return self._own_jobs

    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        for handle in handles:
            seen = self._look(handle)
            if seen.stage is Stage.WAITING or (even_if_started and seen.stage is Stage.RUNNING):
                claim = Claim.SEALED if seen.stage is Stage.WAITING else Claim.HELD
                self._stopped[handle.token] = replace(_ended(seen, Reason.CANCELLED, _STOPPED), claim=claim)
        return set()

    async def hints(self) -> list[Hint]:
        await asyncio.sleep(_TICK)
        now, due = clock.exact_now(), []
        while self._changes and self._changes[0][0] <= now:
            due.append(heapq.heappop(self._changes)[-1])
        return [Hint(handle.token, self._look(handle)) for handle in due]

    async def log_tail(self, handle: Handle) -> tuple[list[str], list[str]]:
        return [], []

    async def close(self) -> None:
        """It has no connection."""

    def _times(self, handle: Handle) -> tuple[datetime, datetime]:
        """Return when an attempt starts and when it ends."""
        assert handle.submit_time
        start = handle.submit_time + timedelta(seconds=self._queue_time)
        return start, start + timedelta(seconds=min(self._run_time, handle.time_limit or self._run_time))

    def _look(self, handle: Handle) -> Observation:
        """Work out an attempt's state at this moment."""
        now, (start, end) = clock.exact_now(), self._times(handle)
        seen = Observation(stage=Stage.WAITING, native_id=f"simulated-{handle.token}", native_state="Queued")
        if handle.token in self._stopped or now < start:
            return self._stopped.get(handle.token, seen)
        seen = replace(seen, stage=Stage.RUNNING, native_state="Running", claim=Claim.HELD)
        if now < end:
            return seen
        reason, code = self._outcome(handle)
        return replace(_ended(seen, reason, code), record=Record(exit_code=code, started=start, finished=end))

    def _outcome(self, handle: Handle) -> tuple[Reason, int]:
        """Choose how an attempt ends. The choice is a hash of its token, so it never changes."""
        if handle.time_limit and handle.time_limit < self._run_time:
            return Reason.DEADLINE_EXCEEDED, _STOPPED
        for place, outcome in enumerate(self._settings.outcomes):
            lot = int.from_bytes(hashlib.sha256(f"{handle.token} {place}".encode()).digest()) % 100
            if fnmatchcase(handle.name, outcome.names) and lot < outcome.percent:
                reason = Reason(outcome.reason)
                return reason, outcome.exit_code or _CODES.get(reason, _STOPPED)
        return Reason.COMPLETED, 0


def _ended(seen: Observation, reason: Reason, code: int) -> Observation:
    verdict = None if reason is Reason.COMPLETED else reason
    return replace(seen, stage=Stage.ENDED, native_state=reason.value, reason=verdict, exit_code=code)
