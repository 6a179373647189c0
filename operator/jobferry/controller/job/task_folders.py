"""Does on a site what the reset of tasks calls for: it sets their folders aside, and keeps the rows there."""

from jobferry.api.attempt import Placement
from jobferry.api.job import BatchJob
from jobferry.backends.contract import Backend
from jobferry.backends.scheduler.files import SharedFolderFiles
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.jobscript.reading import Unreadable


class TaskFolders:
    """Works in an array's folders. Each method raises `BackendError` or `Unreadable` if a site cannot."""

    def __init__(self, backends: BackendReconciler) -> None:
        self._backends = backends

    async def set_aside(self, job: BatchJob, names: list[str], revision: int) -> None:
        """Move these tasks' folders out of the run's, so that no later task or job takes them for current."""
        await self._note_in_journal(job)
        for files, folder in self._places(job) if names else ():
            await files.set_aside(folder, job.status.run or 1, revision, names)

    async def keep_rows(self, job: BatchJob, digest: str, packed: bytes) -> bool:
        """Leave a copy of the rows, which outlives the cluster. False if the job has no folder yet."""
        return all([await files.keep_rows(folder, digest, packed) for files, folder in self._places(job)])

    async def rows(self, job: BatchJob, digest: str) -> bytes:
        """Return that copy, or nothing."""
        for files, folder in self._places(job):
            if packed := await files.rows(folder, digest):
                return packed
        return b""

    async def _note_in_journal(self, job: BatchJob) -> None:
        """Record a reset on the site, since it may lead to no submission, and a new cluster must know it."""
        place = job.status.latest_placement
        # Until a task has ended there is no result to lose, and the job may still have a run to adopt.
        has_results = job.status.usage or (
            job.status.start_time and job.status.array and job.status.array.packed
        )
        if not (place and place.folder and has_results):
            return
        backend = self._backend_at(place, job)
        journal = backend and backend.journal
        if journal and (failures := await journal.note({place.folder: job})):
            raise Unreadable(failures[place.folder])

    def _places(self, job: BatchJob) -> list[tuple[SharedFolderFiles, str]]:
        found = []
        for place in job.status.folders:
            backend = self._backend_at(place, job)
            if backend and place.folder and isinstance(backend.files, SharedFolderFiles):
                found.append((backend.files, place.folder))
        return found

    def _backend_at(self, place: Placement, job: BatchJob) -> Backend | None:
        """Return the backend of a place. None if it is gone, and the array has moved on from there."""
        running, latest = self._backends.at(place, job.metadata.namespace), job.status.latest_placement
        if running and running.worker.not_ready:
            raise running.worker.not_ready.with_traceback(None)
        if not running and latest and latest.site == place.site:
            raise Unreadable(f"there is no backend named {place.name}")
        return running.worker.backend if running else None
