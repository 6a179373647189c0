"""The last work of a backend that is deleted: to remove the Secrets that nothing could reach afterwards."""

from jobferry import clock
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.backend.usage import folders_with_secrets
from jobferry.controller.readers import Readers
from jobferry.dispatch.errands import Errand
from jobferry.kube.cache import Cache

_FOLDERS_SHOWN = 3


class Leaving:
    """Follows the removal of the Secrets of one backend's finished jobs and orphans."""

    def __init__(self, running: RunningBackend, jobs: Cache, readers: Readers) -> None:
        self.running, self._jobs, self._readers = running, jobs, readers
        self._errands: list[Errand] | None = None
        self._elsewhere: list[str] = []
        """The folders under an address or a user that the backend no longer has."""
        self._began = clock.monotonic()

    async def is_done(self) -> bool:
        """Start the work if need be. True once it is done, or cannot be."""
        running, worker = self.running, self.running.worker
        if not (journal := worker.backend.journal):
            return True
        if self._errands is None:
            folders = await folders_with_secrets(self._jobs, running.key)
            own = [pair for pair in folders if running.account in ("", pair[0].metadata.namespace)]
            site = running.placement.site
            self._errands = [worker.give_up_folder(job, place) for job, place in own if place.site == site]
            self._elsewhere = [f"{place.folder} on {place.site}" for _, place in own if place.site != site]
        if running.failure:
            return True
        if any(self._readers.one_of(one.job.metadata.namespace, one.job.folder_id) for one in self._errands):
            self._began = clock.monotonic()
            return False
        # One more poll finds the orphans that have ended.
        if journal.orphans and worker.last_good_poll <= self._began:
            worker.poll_soon()
            return False
        return all(errand.done for errand in self._errands)

    def warning(self) -> str | None:
        """Say where Secrets may stay, if anywhere."""
        journal = self.running.worker.backend.journal
        failed = [one.folder for one in self._errands or () if one.why_not or not one.done]
        here = [*failed, *(journal.orphans if journal else ())]
        if not (folders := [*(f"{one} on {self.running.placement.site}" for one in here), *self._elsewhere]):
            return None
        more = f" and {len(folders) - _FOLDERS_SHOWN} more" if len(folders) > _FOLDERS_SHOWN else ""
        shown = ", ".join(folders[:_FOLDERS_SHOWN])
        return f"Secrets may stay in {shown}{more}"
