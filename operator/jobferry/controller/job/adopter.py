"""Acts on what a submission has found in its site's journal: adopts a run, goes on, or holds the job."""

from collections.abc import Mapping

from jobferry import clock
from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.api.token import Token
from jobferry.controller.job.placement import Target
from jobferry.controller.job.state import JobState
from jobferry.controller.writer import Writer
from jobferry.dispatch.worker import Removal
from jobferry.kube.cache import key_of
from jobferry.kube.caches import Caches
from jobferry.kube.client import Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.lifecycle import adoption
from jobferry.lifecycle.decision import BackendView
from jobferry.lifecycle.evidence import Evidence, Found, Retryable


class Adopter:
    """Settles whether a run that the site knows is a job's own, before the lifecycle decides anything."""

    def __init__(self, caches: Caches, writer: Writer, queue: WorkQueue) -> None:
        self._caches, self._writer, self._queue = caches, writer, queue

    async def settle(
        self, job: BatchJob, body: Object, target: Target, evidence: Mapping[Token, Evidence], state: JobState
    ) -> tuple[BatchJob, Target] | None:
        """Return the job and the target to go on with, where a job that is held may submit nothing.

        None says that the job starts afresh in another reconcile, as it does after a restart.
        """
        verdict = self._verdict(job, target, evidence)
        if verdict is None:
            return job, target
        if isinstance(verdict, Retryable) and (left := _time_to_next_look(state)) > 0:
            self._queue.add_later(key_of(body), left)
            return job.but(status=adoption.with_hold(job.status)), target.held_by(verdict)
        state.stop_tracking()
        if isinstance(verdict, adoption.Resolved):
            await self._save(job, body, verdict, target)
        self._queue.add(key_of(body))
        return None

    def _verdict(
        self, job: BatchJob, target: Target, evidence: Mapping[Token, Evidence]
    ) -> adoption.Resolved | Retryable | None:
        """Say what follows from the entries that a submission or a poll has read. None if nothing does."""
        if not (isinstance(target.view, BackendView) and job.status.lineage):
            return None
        errors, here = (known.submit_error for known in evidence.values()), target.view.placement
        found = next((error for error in errors if isinstance(error, Found)), None)
        if found and not job.metadata.deletion_timestamp:
            return adoption.resolve(job, found, here, self._is_ours)
        entries = (known.observation.entry for known in evidence.values() if known.observation)
        return adoption.overtaken(job, next(filter(None, entries), None), here)

    def _is_ours(self, backend_id: str) -> bool:
        """True if this is the id of one of the cluster's backends."""
        caches = self._caches.backends, self._caches.cluster_backends
        bodies = (cache.get(key) for cache in caches for key in cache)
        return any(backend_id.startswith(body["metadata"]["uid"]) for body in bodies if body)

    async def _save(self, job: BatchJob, body: Object, resolved: adoption.Resolved, target: Target) -> None:
        """Save the status to go on with. An adopted run's entry is made this backend's, for others to see."""
        status = adoption.without_hold(resolved.status, clock.now()).in_this_format()
        if status == job.status or not await self._writer.status(self._caches.jobs, body, status.to_json()):
            return
        place = status.latest_placement
        if resolved.adopted and target.worker and place and place.folder:
            self._writer.event(names.JOB, job.metadata, "Adopted", resolved.adopted)
            target.worker.remove(Removal(key_of(body), place.folder, None, entry_of=job.but(status=status)))


def _time_to_next_look(state: JobState) -> float:
    """Return how long a job that is held still waits before it reads the journal again."""
    assert state.progress
    state.progress.look_again_at = state.progress.look_again_at or clock.monotonic() + adoption.LOOK_AGAIN
    return state.progress.look_again_at - clock.monotonic()
