"""Acts on what a submission has found in its site's journal: adopts a run, goes on, or holds the job."""

from collections.abc import Mapping

from jobferry import clock
from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.api.token import Token
from jobferry.controller.job.placement import Target
from jobferry.controller.job.state import JobState
from jobferry.controller.writer import Writer
from jobferry.kube.cache import Cache, key_of
from jobferry.kube.client import Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.lifecycle import adoption
from jobferry.lifecycle.decision import BackendView
from jobferry.lifecycle.evidence import Evidence, Found, Retryable


class Adopter:
    """Settles whether a run that the site knows is a job's own, before the lifecycle decides anything."""

    def __init__(self, jobs: Cache, writer: Writer, queue: WorkQueue) -> None:
        self._jobs, self._writer, self._queue = jobs, writer, queue

    async def settle(
        self, job: BatchJob, body: Object, target: Target, evidence: Mapping[Token, Evidence], state: JobState
    ) -> Target | None:
        """Return the target to go on with, where a job that is held may submit nothing.

        None says that the job starts afresh in another reconcile, as it does after a restart.
        """
        errors = (known.submit_error for known in evidence.values())
        found = next((error for error in errors if isinstance(error, Found)), None)
        if not (found and isinstance(target.view, BackendView)) or job.metadata.deletion_timestamp:
            return target
        verdict = adoption.resolve(job, found, target.view.placement)
        if isinstance(verdict, Retryable) and (left := _time_to_next_look(state)) > 0:
            self._queue.add_later(key_of(body), left)
            return target.held_by(verdict)
        state.stop_tracking()
        if isinstance(verdict, adoption.Resolved) and verdict.status != job.status:
            stored = await self._writer.status(self._jobs, body, verdict.status.in_this_format().to_json())
            if stored and verdict.adopted:
                self._writer.event(names.JOB, job.metadata, "Adopted", verdict.adopted)
        self._queue.add(key_of(body))
        return None


def _time_to_next_look(state: JobState) -> float:
    """Return how long a job that is held still waits before it reads the journal again."""
    assert state.progress
    state.progress.look_again_at = state.progress.look_again_at or clock.monotonic() + adoption.LOOK_AGAIN
    return state.progress.look_again_at - clock.monotonic()
