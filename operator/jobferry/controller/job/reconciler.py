"""Reconciles one job: gather what is known, decide, save the status, and only then act."""

import base64
import secrets
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from jobferry import clock, metrics
from jobferry.api import formats, names
from jobferry.api.job import BatchJob
from jobferry.api.meta import Metadata
from jobferry.api.status import JobStatus
from jobferry.api.token import Token
from jobferry.backends.contract import Failures
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.job import advice, events, log_tail
from jobferry.controller.job.adopter import Adopter
from jobferry.controller.job.attempts import LiveAttempts
from jobferry.controller.job.bookkeeper import Bookkeeper
from jobferry.controller.job.dependents import Dependents, is_observed
from jobferry.controller.job.finalizer import JobFinalizer
from jobferry.controller.job.placement import Placer, Target
from jobferry.controller.job.preflight import Preflight, may_submit
from jobferry.controller.job.references import References
from jobferry.controller.job.rows import ArrayRows
from jobferry.controller.job.snapshots import Snapshots
from jobferry.controller.job.state import JobState, Progress
from jobferry.controller.job.task_folders import TaskFolders
from jobferry.controller.job.tasks import Revised, TaskReviser
from jobferry.kube.cache import Key, key_of, version_of
from jobferry.kube.caches import Caches
from jobferry.kube.client import Api, Object
from jobferry.kube.work_queue import Priority, WorkQueue
from jobferry.kube.writer import Writer
from jobferry.lifecycle import reruns
from jobferry.lifecycle.decide import decide, is_over
from jobferry.lifecycle.decision import Action, Decision
from jobferry.lifecycle.evidence import Evidence, Retryable

ARRAY_PAUSE = 2
"""The least time between two reconciles of an array, in seconds."""
_LONGEST_REQUEUE = 30.0


class JobReconciler:
    """Brings each BatchJob one step further whenever it, its backend or a job that it needs changes."""

    def __init__(self, api: Api, caches: Caches, backends: BackendReconciler, writer: Writer) -> None:
        self._api, self._cache, self._backends, self._writer = api, caches.jobs, backends, writer
        self.queue = WorkQueue(names.JOB, self._reconcile)
        self._states: dict[Key, JobState] = {}
        self.readers = backends.readers
        self._finalizer = JobFinalizer(api, caches, backends, writer, self.readers, self.queue.add_later)
        self._placer = Placer(backends, self.queue.add)
        self.dependents = Dependents(self._cache, self.queue.add, self.queue.add_later)
        self._adopter = Adopter(caches, backends, writer, self.queue)
        self._task_folders = TaskFolders(backends)
        self._bookkeeper = Bookkeeper(backends, self.queue)
        self._cache.listeners.append(self._job_changed)

    async def _reconcile(self, key: Key) -> None:
        """Bring one job a step further: choose its backend, decide, save the status, and then act."""
        body = self._cache.get(key)
        if body is None:
            return None
        state = self._states[key]
        if why := formats.later_status(body):
            return self._leave_alone(body, state, why)
        progress = state.progress = state.progress or Progress(
            LiveAttempts(key), ArrayRows(self._api, self._task_folders), Snapshots(self._api)
        )
        if (pause := progress.not_before - clock.monotonic()) > 0:
            return self.queue.add_later(key, pause)

        job = BatchJob.model_validate(body)
        await self._backends.prepare(job)
        deleted, has_finalizer = job.metadata.deletion_timestamp, names.FINALIZER in job.metadata.finalizers
        if state.closed or (deleted and not has_finalizer):
            return state.stop_all_work()
        if deleted and names.ORPHAN_ANNOTATION in job.metadata.annotations:
            state.stop_all_work()
            self._bookkeeper.settle(job, state)
            return await self._finalizer.orphan(job, body, state)
        if not has_finalizer:
            return await self._writer.finalizer(self._cache, body, present=True)

        self._adopter.note_run_of_format_1(job, state)
        stored, job = job.status, self.dependents.with_outdated_inputs(reruns.applied(job))
        references = self._references(job)
        revised = await self._revise(job, references, progress)
        job = revised.job
        target = await self._find_target(revised, body, references, progress)
        if target is None or state.closed:
            return self.queue.add(key)
        evidence = progress.attempts.track(job, body, target.worker)
        evidence = await advice.added(evidence, job, target, references, progress)
        settled = None if state.closed else await self._adopter.settle(job, body, target, evidence, state)
        if settled is None:
            return None
        job, target = settled
        decision = self._decide(job, revised, evidence, target, state)
        # Until that job has its run, nothing could tell whether a result that this one adopts is stale.
        if not (job.status.pinned or (self.dependents.reads_a_new_job(job) and not decision.status.pinned)):
            searched = await self._adopter.search(
                job, body, target, state, submits=bool(decision.status.pinned)
            )
            if searched is None:
                return None
            if searched is not target:
                target, decision = searched, self._decide(job, revised, evidence, searched, state)
        self._placer.decided(key, target, decision)
        if decision.status != stored:
            saved = await self._save(job, body, decision, target, progress, state)
            if saved is None or state.closed:
                return None
            job, body = saved
            progress.attempts.track(job, body, target.worker, own_write=True)
            events.announce_rows(self._writer, job, revised.note)
        self._set_timers(key, decision, target, progress, look_again=revised.look_again)
        return await self._act(job, body, decision, target, state)

    def _leave_alone(self, body: Object, state: JobState, why: str) -> None:
        """Stop working on a job whose status a later release wrote, and say so once in an Event.

        A write from this release would lose what the later one has recorded.
        """
        state.stop_tracking()
        self._placer.stand_aside(key_of(body))
        if not state.later_format_announced:
            state.later_format_announced = True
            about = Metadata.model_validate(body["metadata"])
            self._writer.event(names.JOB, about, "LaterFormat", why, warning=True)

    async def _revise(self, job: BatchJob, references: References, progress: Progress) -> Revised:
        """Ask what the job's dependencies allow, and bring an array's tasks up to date."""
        key, verdict = (job.metadata.namespace, job.metadata.name), self.dependents.verdict(job)
        if not (job.spec.array or job.status.array):
            return Revised(job, verdict)
        progress.reviser = progress.reviser or TaskReviser(self._api, progress.array_rows, self._task_folders)
        return await progress.reviser.revise(job, verdict, references, lambda: self.queue.aside(key))

    async def _find_target(
        self, revised: Revised, body: Object, references: References, progress: Progress
    ) -> Target | None:
        """Choose the backend, and plan what would be submitted there. None if anything changed meanwhile."""
        job = revised.job
        key, now, candidates = key_of(body), clock.now(), self._placer.candidates(job)
        if job.metadata.deletion_timestamp or is_over(job, revised.verdict):
            return self._placer.target(key, job, candidates, {}, now)
        backends = candidates.next_members(job.status, now)
        if may_submit(job.status) and not progress.attempts.is_accepted(job):
            backends += candidates.for_submission
        preflights = {}
        if backends:
            for backend in backends:
                preflights[backend] = await Preflight.of(
                    job, backend, references, progress.array_rows, progress.snapshots
                )
            if self._cache.version(key) != version_of(body) or self._placer.candidates(job) != candidates:
                return None
        return self._placer.target(key, job, candidates, preflights, now)

    def _decide(
        self,
        job: BatchJob,
        revised: Revised,
        evidence: Mapping[Token, Evidence],
        target: Target,
        state: JobState,
    ) -> Decision:
        """Ask the lifecycle for the next status and actions."""
        key = job.metadata.namespace, job.metadata.name
        return decide(
            job,
            target.view,
            evidence,
            now=clock.now(),
            token=_new_token(),
            # Planning has taken a while, in which a job that this one needs may have been edited.
            upstream=self.dependents.verdict(job) or revised.verdict,
            tasks=revised.view,
            needed=self.dependents.is_needed(key) or self._adopter.is_searching(job, target, state),
        )

    async def _save(
        self,
        job: BatchJob,
        body: Object,
        decision: Decision,
        target: Target,
        progress: Progress,
        state: JobState,
    ) -> tuple[BatchJob, Object] | None:
        """Write the new status, and return the job as it is then stored. None if it is gone."""
        key, status, preflight = key_of(body), decision.status.in_this_format(), target.preflight
        if target.running:
            reader, references = target.running.log_tails, self._references(job)
            status = await log_tail.added(job, status, reader, references, lambda: self.queue.aside(key))
        settles = progress.ignore_own_write = _is_settled(job, decision)
        try:
            if status.array and preflight.rows:
                await progress.array_rows.keep(job, preflight.rows)
            if status.pinned and preflight.version:
                await progress.snapshots.keep(job, preflight.version)
            stored = await self._writer.status(self._cache, body, status.to_json())
        finally:
            progress.ignore_own_write = False
        if stored is None:
            return None
        # Somebody else's edit came during the write, and was ignored along with it.
        if settles and self._cache.version(key) != version_of(stored):
            self.queue.add(key)
        metrics.note_change(job.status, status)
        self._bookkeeper.saved(job, status, state)
        events.announce(self._writer, job, status, preflight)
        job = job.but(status=status)
        if target.worker and decision.failures:
            target.worker.record(Failures(job, decision.failures))
        return job, stored

    def _set_timers(
        self, key: Key, decision: Decision, target: Target, progress: Progress, *, look_again: bool
    ) -> None:
        """Arrange the reconciles that no change of an object would bring."""
        if decision.status.array and not decision.status.finished:
            progress.not_before = clock.monotonic() + ARRAY_PAUSE
        for moment in (decision.wake, target.next_overflow(decision.status)):
            if moment:
                self.queue.add_later(key, clock.seconds_until(moment))
        # Secrets and ConfigMaps are not watched.
        if look_again or isinstance(target.preflight.obstacle, Retryable):
            self.queue.add_later(key, progress.requeue_after)
            progress.requeue_after = min(progress.requeue_after * 1.5, _LONGEST_REQUEUE)

    async def _act(
        self, job: BatchJob, body: Object, decision: Decision, target: Target, state: JobState
    ) -> None:
        """Carry out the decision, now that the status records it."""
        assert state.progress
        attempt, plan = job.status.live_attempt, target.preflight.plan
        actions = {attempt.token: decision.action} if attempt and decision.action else decision.task_actions
        if plan:
            resolved = replace(plan.resolved, copies=state.progress.snapshots.copies(job))
            plan = replace(plan, job=job.but(spec=plan.job.spec), resolved=resolved)
        state.progress.attempts.act(job, actions, plan)
        if job.status.finished:
            state.stop_tracking()
        if decision.action is Action.CLEAN_UP:
            await self._finalizer.clean_up(job, body, state, is_booked=self._bookkeeper.settle(job, state))
        elif job.metadata.deletion_timestamp and target.running:
            self._finalizer.say_if_cancel_waits(job, target.running, state)
        elif decision.action is Action.DELETE:
            await self._finalizer.delete(body)
        elif decision.action is Action.EXPIRE:
            await self._finalizer.expire(job, body, state)

    def _references(self, job: BatchJob) -> References:
        return References(self._api, job, self._backends.credentials_in(job.metadata.namespace))

    def backends_changed(self, namespace: str | None = None) -> None:
        """Reconcile the jobs that a backend can still affect, in one namespace or in all."""
        for key, state in self._states.items():
            if state.on_backend_change is not None and namespace in (None, key[0]):
                self.queue.add(key, state.on_backend_change)

    def _job_changed(self, key: Key, body: Object) -> None:
        """Keep the job's state in step with the cache, and put the job in the queue."""
        metadata, status, exists = body["metadata"], body.get("status", {}), self._cache.version(key) > 0
        if key in self._states and not (exists and self._states[key].uid == metadata["uid"]):
            self._forget(key)
        if not exists:
            return
        state = self._states.setdefault(key, JobState(metadata["uid"]))
        finished, deleted = "exitCode" in status, "deletionTimestamp" in metadata
        self._placer.arrived(key, datetime.fromisoformat(metadata["creationTimestamp"]))
        # After a restart, every job's places must be counted before any job is decided.
        if not (state.progress or finished or formats.later_status(body)):
            self._placer.count(key, JobStatus.model_validate(status))
        if finished and not deleted and "expired" not in status:
            # One that has ended without a submission may yet find its run in a journal.
            state.on_backend_change = None if "attempt" in status or "array" in status else Priority.ROUTINE
        else:
            state.on_backend_change = Priority.ROUTINE if "nativeId" in status else Priority.NORMAL
        if not (state.progress and state.progress.ignore_own_write):
            self.queue.add(key, _priority(body))

    def _forget(self, key: Key) -> None:
        """Free all that is kept for a job that is gone."""
        self._states.pop(key).close()
        self._placer.left(key)
        self.queue.forget(key)


def _priority(body: Object) -> Priority:
    """Return how urgently a job that the cache has just received needs its reconcile.

    An edit or a deletion of a job that may be running goes first, and an unchanged job that is submitted or
    finished goes last.
    """
    metadata, status = body["metadata"], body.get("status", {})
    finished, in_scheduler = "exitCode" in status, "nativeId" in status or "array" in status
    if not is_observed(body):
        return Priority.URGENT if in_scheduler and not finished else Priority.NORMAL
    quiet = (finished or "nativeId" in status) and "deletionTimestamp" not in metadata
    return Priority.ROUTINE if quiet else Priority.NORMAL


def _is_settled(job: BatchJob, decision: Decision) -> bool:
    """True if the job needs no further reconcile until its backend reports a change.

    A job with a queueTimeout needs one more, which sets its timer.
    """
    submitted = decision.status.live_attempt and decision.status.native_id and decision.action is None
    return bool(submitted or decision.action is Action.SUBMIT) and not job.spec.queue_timeout


def _new_token() -> Token:
    """Make a token of 60 random bits, in a form that every scheduler and Kubernetes accept in a name."""
    return Token("jf" + base64.b32encode(secrets.token_bytes(8)).decode().lower()[:12])
