"""Does on a site what the reset of tasks calls for: it sets their folders aside, and keeps the rows there."""

from jobferry.api.job import BatchJob
from jobferry.backends.scheduler.files import SharedFolderFiles
from jobferry.controller.backend.reconciler import BackendReconciler


class TaskFolders:
    """Works in an array's folders. Each method raises `BackendError` or `Unreadable` if a site cannot."""

    def __init__(self, backends: BackendReconciler) -> None:
        self._backends = backends

    async def set_aside(self, job: BatchJob, names: list[str], revision: int) -> None:
        """Move these tasks' folders out of the run's, so that no later task or job takes them for current."""
        for files, folder in self._places(job):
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

    def _places(self, job: BatchJob) -> list[tuple[SharedFolderFiles, str]]:
        found = []
        for place in job.status.folders:
            running = self._backends.at(place, job.metadata.namespace)
            if (
                running
                and place.folder
                and isinstance(files := running.worker.backend.files, SharedFolderFiles)
            ):
                if running.worker.not_ready:
                    raise running.worker.not_ready.with_traceback(None)
                found.append((files, place.folder))
        return found
