"""Acts on what the sites' journals know of a job: adopts a run, goes on, or holds the job."""

from collections.abc import Callable, Mapping

from jobferry import clock
from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.api.token import Token
from jobferry.controller.backend.pools import Pool
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.job import search
from jobferry.controller.job.placement import Target
from jobferry.controller.job.state import JobState
from jobferry.dispatch.errands import Chore, Errand
from jobferry.kube.cache import key_of
from jobferry.kube.caches import Caches
from jobferry.kube.client import Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.kube.writer import Writer
from jobferry.lifecycle import adoption
from jobferry.lifecycle.decision import BackendView
from jobferry.lifecycle.evidence import EarlierRun, Evidence, Found, Retryable


class Adopter:
    """Settles whether a run that a site knows is a job's own, before anything of the job is submitted."""

    def __init__(self, caches: Caches, backends: BackendReconciler, writer: Writer, queue: WorkQueue) -> None:
        self._caches, self._backends, self._writer, self._queue = caches, backends, writer, queue

    async def settle(
        self, job: BatchJob, body: Object, target: Target, evidence: Mapping[Token, Evidence], state: JobState
    ) -> tuple[BatchJob, Target] | None:
        """Return the job and the target to go on with, where a job that is held may submit nothing.

        None says that the job starts afresh in another reconcile, as it does after a restart.
        """
        verdict = self._verdict(job, target, evidence)
        if verdict is None:
            return job, target
        if isinstance(verdict, Retryable) and self._waits(body, state):
            return job.but(status=adoption.with_hold(job.status)), target.held_by(verdict)
        await self._start_afresh(job, body, verdict, state, lambda _: target.running)
        return None

    async def search(
        self, job: BatchJob, body: Object, target: Target, state: JobState, *, submits: bool
    ) -> Target | None:
        """Look for the run of a job that has no live attempt, where its next submission would not.

        `submits` says that it is about to get one. The answer is `target` itself if the job may go ahead, and
        otherwise as that of `settle`.
        """
        if not target.candidates or job.metadata.deletion_timestamp or not (submits or search.may_adopt(job)):
            return target
        pool, chosen = target.candidates.chosen, target.running if submits else None
        blind = search.blind_spot(job, pool) if isinstance(pool, Pool) else None
        runs = blind or search.runs_of(job, target.candidates.members, chosen, state.looks, self._is_ours)
        if isinstance(runs, Retryable):
            self._queue.add_later(key_of(body), adoption.LOOK_AGAIN)
            return target.held_by(runs) if submits else target
        verdict = self._choice(job, runs) if runs else None
        if verdict is None:
            if submits:
                state.looks.clear()
            elif state.looks and not state.found_no_run:
                state.found_no_run = True
                self._queue.add(key_of(body))
            return target
        if isinstance(verdict, Retryable) and self._waits(body, state):
            if not submits and state.hold_announced != verdict.message:
                state.hold_announced = verdict.message
                self._writer.event(names.JOB, job.metadata, "AdoptionWaits", verdict.message)
            return target.held_by(verdict) if submits else target
        await self._start_afresh(job, body, verdict, state, {one.name: one for one in runs.values()}.get)
        return None

    def is_searching(self, job: BatchJob, target: Target, state: JobState) -> bool:
        """True if a job that has ended without a submission may yet adopt a run, and so must not expire."""
        members = target.candidates.members if target.candidates else ()
        return job.status.finished and not state.found_no_run and search.may_find(job, members)

    def _choice(
        self, job: BatchJob, runs: Mapping[EarlierRun, RunningBackend]
    ) -> adoption.Resolved | Retryable | None:
        """Adopt one of these runs, or say why the job is held. None if none of them is the job's."""
        lineage = adoption.lineage_of(job)
        searching, found = job.but(status=job.status.but(lineage=lineage)), Found(tuple(runs))
        verdict = adoption.resolve(searching, found, lambda run: runs[run].placement, self._is_ours)
        return verdict if isinstance(verdict, Retryable) or verdict.adopted else None

    def note_run_of_format_1(self, job: BatchJob, state: JobState) -> None:
        """Have a run that was submitted before there was a journal put into it, once for each restart."""
        place = job.status.latest_placement
        if job.status.lineage or state.entry_asked or job.metadata.deletion_timestamp:
            return
        running = place and self._backends.at(place, job.metadata.namespace)
        if place and place.folder and running and running.worker.backend.journal:
            state.entry_asked = True
            if running.placement.site == place.site:
                running.worker.run_errand(Errand(Chore.NOTE, job, place.folder))

    def _verdict(
        self, job: BatchJob, target: Target, evidence: Mapping[Token, Evidence]
    ) -> adoption.Resolved | Retryable | None:
        """Say what follows from the entries that a submission or a poll has read. None if nothing does."""
        if not (isinstance(target.view, BackendView) and job.status.lineage):
            return None
        errors, here = (known.submit_error for known in evidence.values()), target.view.placement
        found = next((error for error in errors if isinstance(error, Found)), None)
        if found and not job.metadata.deletion_timestamp:
            return adoption.resolve(job, found, lambda _: here, self._is_ours)
        entries = (known.observation.entry for known in evidence.values() if known.observation)
        return adoption.overtaken(job, next(filter(None, entries), None), here)

    def _is_ours(self, backend_id: str) -> bool:
        """True if this is the id of one of the cluster's backends."""
        caches = self._caches.backends, self._caches.cluster_backends
        bodies = (cache.get(key) for cache in caches for key in cache)
        return any(backend_id.startswith(body["metadata"]["uid"]) for body in bodies if body)

    def _waits(self, body: Object, state: JobState) -> bool:
        """True if a job that is held is not yet due to read the journal again. It is woken once it is."""
        # All look at the same moments, so that they share their sessions.
        turn = (clock.monotonic() // adoption.LOOK_AGAIN + 1) * adoption.LOOK_AGAIN
        state.look_again_at = state.look_again_at or turn
        if (left := state.look_again_at - clock.monotonic()) > 0:
            self._queue.add_later(key_of(body), left)
        return left > 0

    async def _start_afresh(
        self,
        job: BatchJob,
        body: Object,
        verdict: adoption.Resolved | Retryable,
        state: JobState,
        backend_named: Callable[[str], RunningBackend | None],
    ) -> None:
        """Save the status to go on with, if there is one, and have the job reconciled anew."""
        state.stop_tracking()
        state.looks, state.look_again_at = {}, None
        if isinstance(verdict, adoption.Resolved):
            await self._save(job, body, verdict, backend_named(verdict.status.backend or ""))
        self._queue.add(key_of(body))

    async def _save(
        self, job: BatchJob, body: Object, resolved: adoption.Resolved, running: RunningBackend | None
    ) -> None:
        """Save the status to go on with. An adopted run's entry is made this backend's, for others to see."""
        status = adoption.without_hold(resolved.status, clock.now()).in_this_format()
        if status == job.status or not await self._writer.status(self._caches.jobs, body, status.to_json()):
            return
        place = status.latest_placement
        if resolved.adopted and running and place and place.folder:
            self._writer.event(names.JOB, job.metadata, "Adopted", resolved.adopted)
            running.worker.run_errand(Errand(Chore.NOTE, job.but(status=status), place.folder))
