"""One pass over a job: gather what is known, decide, save the status, and only then act."""

import base64
import secrets
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from jobferry import metrics
from jobferry.api import formats, names
from jobferry.api.job import BatchJob
from jobferry.api.meta import Metadata
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.backends.contract import Failures
from jobferry.cache import Cache, Key, version_of
from jobferry.controller import last_words
from jobferry.controller.backends import Backends
from jobferry.controller.deletion import Deletion
from jobferry.controller.dependents import Dependents
from jobferry.controller.outlook import Outlook, may_submit
from jobferry.controller.references import References
from jobferry.controller.routing import Outlooks, Routing, Ways
from jobferry.controller.rows import Tables
from jobferry.controller.served import Served
from jobferry.controller.tracking import Tracking
from jobferry.controller.work_queue import WorkQueue
from jobferry.controller.writer import Writer, now
from jobferry.kube import Api, Object
from jobferry.lifecycle.decide import decide, is_over
from jobferry.lifecycle.decision import Action, Decision
from jobferry.lifecycle.evidence import Deferred

ARRAY_PAUSE = 2
"""The least time between two passes over an array, in seconds."""
_FIRST_LOOK_AGAIN, _LONGEST_LOOK_AGAIN = 1.0, 30.0
_WARNINGS = {
    Reason.BACKEND_NOT_FOUND,
    Reason.BACKEND_NOT_READY,
    Reason.MISSING_REFERENCE,
    Reason.UNSCHEDULABLE,
    Reason.RETRY_BACKOFF,
}


@dataclass(slots=True)
class _Memory:
    """What is kept of an unfinished job from one pass to the next."""

    tracking: Tracking
    tables: Tables
    next_pass: float = 0
    look_again: float = _FIRST_LOOK_AGAIN
    settled: bool = False
    """The write under way calls for no further pass."""


class Jobs:
    def __init__(
        self, api: Api, cache: Cache, backends: Backends, writer: Writer, deletion: Deletion
    ) -> None:
        self._api, self._cache, self._backends = api, cache, backends
        self._writer, self._deletion = writer, deletion
        self._memories: dict[Key, _Memory] = {}
        self._left_alone: set[Key] = set()
        self._open: dict[Key, bool] = {}
        """The jobs that a backend's change concerns, and whether the scheduler has them."""
        self.queue = WorkQueue(names.JOB, self._reconcile)
        self._routing = Routing(backends, self.queue.add)
        self._dependents = Dependents(cache, self.queue.add)
        cache.listeners.append(self._changed)

    def reconsider_unfinished(self) -> None:
        for key, submitted in self._open.items():
            self.queue.add(key, routine=submitted)

    def _changed(self, key: Key, body: Object) -> None:
        """After a restart, every job's places must be counted before any job is decided."""
        if not self._cache.version(key):
            self._routing.left(key)
            self._left_alone.discard(key)
            self._open.pop(key, None)
            return self.queue.add(key)
        metadata, status, memory = body["metadata"], body.get("status", {}), self._memories.get(key)
        self._routing.arrived(key, datetime.fromisoformat(metadata["creationTimestamp"]))
        finished, deleted = "exitCode" in status, "deletionTimestamp" in metadata
        if not (memory or finished or formats.later_status(body)):
            self._routing.count(key, JobStatus.model_validate(status))
        if not finished or deleted or "expired" in status:
            self._open[key] = "nativeId" in status
        else:
            self._open.pop(key, None)
        if not (memory and memory.settled):
            current = status.get("observedGeneration") == metadata.get("generation") and not deleted
            self.queue.add(key, routine=current and (finished or "nativeId" in status))
        return None

    def _drop(self, key: Key) -> None:
        if memory := self._memories.pop(key, None):
            memory.tracking.stop()

    def _leave_alone(self, key: Key, body: Object, why: str) -> None:
        """A write would lose what this operator does not know, so only an Event says so."""
        self._drop(key)
        self._routing.stand_aside(key)
        if key not in self._left_alone:
            self._left_alone.add(key)
            about = Metadata.model_validate(body["metadata"])
            self._writer.event(names.JOB, about, "LaterFormat", why, warning=True)

    async def _reconcile(self, key: Key) -> None:
        body = self._cache.get(key)
        if body is None:
            return self._drop(key)
        if why := formats.later_status(body):
            return self._leave_alone(key, body, why)
        memory = self._memories.setdefault(key, _Memory(Tracking(key), Tables(self._api)))
        if (early := memory.next_pass - time.monotonic()) > 0:
            return self.queue.add_later(key, early)
        job = BatchJob.model_validate(body)
        deleted, held = job.metadata.deletion_timestamp, names.FINALIZER in job.metadata.finalizers
        if deleted and (not held or names.ORPHAN_ANNOTATION in job.metadata.annotations):
            self._drop(key)
            return await self._deletion.orphan(job, body) if held else None
        if not held:
            return await self._writer.finalizer(self._cache, body, present=True)
        return await self._pass(key, job, body, memory)

    async def _pass(self, key: Key, job: BatchJob, body: Object, memory: _Memory) -> None:
        ways, moment = self._routing.ways(job), now()
        upstream = self._dependents.verdict(job)
        idle = job.metadata.deletion_timestamp or is_over(job, upstream)
        outlooks = {} if idle else await self._outlooks(job, ways, memory, moment)
        if outlooks and (self._cache.version(key) != version_of(body) or self._routing.ways(job) != ways):
            return self.queue.add(key)
        route = self._routing.route(key, job, ways, outlooks, moment)
        served, outlook = route.served, route.outlook
        poller = served.poller if served else None
        decision = decide(
            job,
            route.view,
            memory.tracking.follow(job, body, poller),
            now=now(),
            token=_new_token(),
            upstream=upstream,
            needed=self._dependents.is_needed(key),
        )
        status = decision.status
        self._routing.note(key, route, decision)
        if (due := replace(ways, pinned=served).overflow_time(status)) and due > moment:
            self.queue.add_later(key, (due - datetime.now(UTC)).total_seconds())
        if status != job.status:
            if served:
                status = await last_words.added(
                    job, status, served.listener, self._references(job), lambda: self.queue.aside(key)
                )
            settled = memory.settled = _is_settled(job, decision)
            try:
                stored = await self._save(job, body, status, memory, outlook)
            finally:
                memory.settled = False
            if settled and stored and self._cache.version(key) != version_of(stored):
                self.queue.add(key)
            if stored is None:
                return None
            job, body = job.but(status=status), stored
            memory.tracking.follow(job, body, poller, own_write=True)
            if poller and decision.failures:
                poller.record(Failures(job, decision.failures))
        self._schedule(key, decision, memory, outlook)
        return await self._act(key, job, body, decision, memory, outlook)

    def _references(self, job: BatchJob) -> References:
        return References(self._api, job, self._backends.credentials_in(job.metadata.namespace))

    async def _outlooks(self, job: BatchJob, ways: Ways, memory: _Memory, moment: datetime) -> Outlooks:
        """For each backend that the job could be submitted to in this pass."""
        here, candidates = ways.pinned, ways.next_members(job.status, moment)
        if may_submit(job.status) and not memory.tracking.is_accepted(job):
            candidates += [here] if isinstance(here, Served) else () if here else ways.members
        references = self._references(job) if candidates else None
        return {
            one: await Outlook.of(job, one, references, memory.tables) for one in candidates if references
        }

    async def _save(
        self, job: BatchJob, body: Object, status: JobStatus, memory: _Memory, outlook: Outlook
    ) -> Object | None:
        before = job.status
        if status.array and outlook.table:
            await memory.tables.keep(job, outlook.table)
        stored = await self._writer.status(self._cache, body, status.to_json())
        if stored is None:
            return None
        metrics.note_change(before, status)
        first_of_array = status.array and not before.array
        if outlook.plan and (
            first_of_array or (status.live_attempt and not (before.live_attempt or status.retries))
        ):
            for notice in outlook.plan.notices:
                self._writer.event(names.JOB, job.metadata, "OptionDropped", notice, warning=True)
        # The Event that follows in a moment says more.
        routine = status.reason == Reason.SUBMITTING and status.live_attempt and not before.live_attempt
        if (before.phase, before.reason) != (status.phase, status.reason) and not routine:
            warning = status.phase is Phase.FAILED or status.reason in _WARNINGS
            self._writer.event(
                names.JOB, job.metadata, status.reason or "", status.message or "", warning=warning
            )
        return stored

    def _schedule(self, key: Key, decision: Decision, memory: _Memory, outlook: Outlook) -> None:
        if decision.status.array and not decision.status.finished:
            memory.next_pass = time.monotonic() + ARRAY_PAUSE
        if decision.wake:
            self.queue.add_later(key, (decision.wake - datetime.now(UTC)).total_seconds())
        if isinstance(outlook.obstacle, Deferred):
            self.queue.add_later(key, memory.look_again)
            memory.look_again = min(memory.look_again * 1.5, _LONGEST_LOOK_AGAIN)

    async def _act(
        self, key: Key, job: BatchJob, body: Object, decision: Decision, memory: _Memory, outlook: Outlook
    ) -> None:
        attempt = job.status.live_attempt
        actions = {attempt.token: decision.action} if attempt and decision.action else decision.task_actions
        memory.tracking.act(job, actions, outlook.plan and replace(outlook.plan, job=job))
        if job.status.finished:
            self._drop(key)
        if decision.action is Action.CLEAN_UP:
            await self._deletion.clean_up(job, body)
        elif decision.action is Action.DELETE:
            await self._deletion.delete(body)
        elif decision.action is Action.EXPIRE:
            await self._deletion.expire(job, body)


def _is_settled(job: BatchJob, decision: Decision) -> bool:
    """Whether only news can change the decision. A queueTimeout gets its timer in the pass that follows."""
    submitted = decision.status.live_attempt and decision.status.native_id and decision.action is None
    return bool(submitted or decision.action is Action.SUBMIT) and not job.spec.queue_timeout


def _new_token() -> str:
    """60 random bits, in a form that every scheduler and Kubernetes accept in a name."""
    return "jf" + base64.b32encode(secrets.token_bytes(8)).decode().lower()[:12]
