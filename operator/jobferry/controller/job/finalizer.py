"""The last steps of a job that is deleted or has expired, once nothing of it runs."""

from collections.abc import Callable

from jobferry import clock
from jobferry.api import names
from jobferry.api.attempt import Placement
from jobferry.api.job import BatchJob, Defaults
from jobferry.api.status import Reason
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.job.attempts import live_attempts
from jobferry.controller.job.state import Cleanup, JobState
from jobferry.controller.pod_finalizer import owner_of
from jobferry.controller.readers import Readers
from jobferry.dispatch.errands import Chore, Errand
from jobferry.kube.cache import Key
from jobferry.kube.caches import Caches
from jobferry.kube.client import JOBS, PODS, Api, Object
from jobferry.kube.writer import Writer
from jobferry.lifecycle.keeping import has_undelivered_outputs, may_have_secrets

_READER_CHECK = 5


class JobFinalizer:
    """Keeps or removes a job's folders, removes its pods, and then its finalizer."""

    def __init__(
        self,
        api: Api,
        caches: Caches,
        backends: BackendReconciler,
        writer: Writer,
        readers: Readers,
        retry_later: Callable[[Key, float], None],
    ) -> None:
        self._api, self._caches, self._backends, self._writer = api, caches, backends, writer
        self._readers, self._retry_later = readers, retry_later

    async def delete(self, body: Object) -> None:
        """Delete a job whose time to live is over, unless it has changed meanwhile."""
        unchanged = {name: body["metadata"][name] for name in ("uid", "resourceVersion")}
        await self._api.delete(JOBS.path_of(body), unchanged)

    async def clean_up(self, job: BatchJob, body: Object, state: JobState, *, is_booked: bool) -> None:
        """Have a deleted job's folders kept or removed, and remove its finalizer once that is done.

        It also waits until the job's usage `is_booked` in the site's ledger.
        """
        if self._release_folders(job, state) and is_booked:
            await self._writer.finalizer(self._caches.jobs, body, present=False)

    def say_if_cancel_waits(self, job: BatchJob, running: RunningBackend, state: JobState) -> None:
        """Say what a deleted job leaves running on a backend that is not ready, and what to do."""
        status, failure = job.status, running.failure
        if not (status.pinned and failure):
            return
        cleanup = state.cleanup = state.cleanup or Cleanup()
        if cleanup.is_news(f"cancel {failure.reason}"):
            which = status.native_id or f"with {' or '.join(status.live_tokens[:5])} in its name"
            self._warn(
                job,
                "CancelWaits",
                f"{running.worker.backend.noun} {which} may still run on {status.pinned.site}."
                f" Mend backend {running.name}, or cancel it there and annotate the job with"
                f" {names.ORPHAN_ANNOTATION}. The backend is not ready: {failure}",
            )

    async def expire(self, job: BatchJob, body: Object, state: JobState) -> None:
        """Remove the pods of an expired job whose object stays, and keep or remove its folders."""
        for pod in self._pods_of(job):
            await self._api.delete(PODS.path_of(pod), {"uid": pod["metadata"]["uid"]})
        if job.status.leftovers and not state.closed and self._release_folders(job, state):
            await self._writer.status(self._caches.jobs, body, job.status.but(leftovers=None).to_json())
            state.cleanup = None

    async def orphan(self, job: BatchJob, body: Object, state: JobState) -> None:
        """Remove a deleted job's finalizer, and leave all but its Secrets where it is."""
        if may_have_secrets(job.spec, job.status) and not self._hand_over_secrets(job, state):
            return
        for pod in self._pods_of(job):
            patch = {"metadata": {"ownerReferences": None}}
            self._caches.pods.refresh(pod, await self._api.merge(PODS.path_of(pod), patch))
        await self._writer.finalizer(self._caches.jobs, body, present=False)

    def _hand_over_secrets(self, job: BatchJob, state: JobState) -> bool:
        """Have an orphan's Secrets removed once it has ended. True if it need wait no longer."""
        cleanup = state.cleanup = state.cleanup or Cleanup()
        answers = [(place, self._why_secrets_stay(job, place, state)) for place in job.status.folders]
        for place, why in answers:
            if why and cleanup.is_news(f"secrets {place.where}"):
                self._warn(
                    job, "SecretsLeft", f"Its Secrets may stay in {place.folder} on {place.site}: {why}"
                )
        return all(why is not None for _, why in answers)

    def _why_secrets_stay(self, job: BatchJob, place: Placement, state: JobState) -> str | None:
        """Hand one folder of an orphan to its backend, and say why that has failed. None until it is known.

        Orphaning is the way past a site that is away, so it waits for no backend that is not ready.
        """
        assert place.folder
        running = self._backends.at(place, job.metadata.namespace)
        if not (running and running.worker.backend.journal and running.placement.site == place.site):
            return "no backend can reach them"
        key = running.worker, place.folder
        if key not in state.orphaning:
            live = [
                handle
                for attempt, handle in live_attempts(job)
                if attempt.placement.where == place.where and not handle.tasks
            ]
            state.orphaning[key] = running.worker.give_up_folder(job, place, live)
        if state.orphaning[key].done:
            return state.orphaning[key].why_not
        return f"the backend is not ready: {running.failure}" if running.failure else None

    def _pods_of(self, job: BatchJob) -> list[Object]:
        pods = (self._caches.pods.get(key) for key in self._caches.pods if key[0] == job.metadata.namespace)
        return [pod for pod in pods if pod and (owner_of(pod) or {}).get("uid") == job.metadata.uid]

    def _release_folders(self, job: BatchJob, state: JobState) -> bool:
        """Ask for each of the job's folders to be kept or removed. True once that is done for all."""
        cleanup = state.cleanup = state.cleanup or Cleanup()
        if not self._close_entry(job, cleanup):
            return False
        for place in job.status.folders:
            if place.where not in cleanup.done and self._release_folder(job, place, cleanup):
                cleanup.done.add(place.where)
                cleanup.pending.pop(place.where, None)
        return all(place.where in cleanup.done for place in job.status.folders)

    def _close_entry(self, job: BatchJob, cleanup: Cleanup) -> bool:
        """Have an expired job's final status put in the journal, or taken out once the job is deleted.

        Once its records have gone, only that status keeps a new cluster from running it again. So they stay
        until it is written, which a full disk can put off. True when done.
        """
        place, deleted = job.status.final_entry, bool(job.metadata.deletion_timestamp)
        running = place and self._backends.at(place, job.metadata.namespace)
        if not (place and place.folder and running and running.worker.backend.journal):
            return True
        name = f"entry {deleted}"
        worker, errand = cleanup.pending.get(name, (None, None))
        if errand and errand.done:
            if errand.why_not and cleanup.is_news(name):
                self._warn(
                    job, "FolderLeft", f"Its entry in the site's journal is out of date: {errand.why_not}"
                )
            if deleted or not errand.why_not:
                return True
            del cleanup.pending[name]
            cleanup.write_again_at = clock.monotonic() + running.worker.interval
        if not deleted and (pause := cleanup.write_again_at - clock.monotonic()) > 0:
            self._retry_later((job.metadata.namespace, job.metadata.name), pause)
        elif worker is not running.worker:
            errand = running.worker.run_errand(
                Errand(Chore.STRIKE if deleted else Chore.NOTE, job, place.folder)
            )
            cleanup.pending[name] = running.worker, errand
        self._say_if_not_ready(job, cleanup, running)
        return False

    def _release_folder(self, job: BatchJob, place: Placement, cleanup: Cleanup) -> bool:
        """Ask for one folder to be kept or removed, and return True once that is done or cannot be.

        An Event tells the user if the folder stays, or why the deletion waits.
        """
        assert place.folder
        key, stays = (job.metadata.namespace, job.metadata.name), f"{place.folder} stays on {place.site}"
        running = self._backends.at(place, job.metadata.namespace)
        if running is None:
            self._warn(job, "FolderLeft", f"{stays}: backend {place.name} is gone")
            return True
        worker, errand = cleanup.pending.get(place.where, (None, None))
        why_kept = _why_kept(job, running.resource.spec.defaults)
        if errand and errand.done:
            if errand.why_not:
                self._warn(job, "FolderLeft", f"{stays}: {errand.why_not}")
            elif errand.note:
                self._writer.event(names.JOB, job.metadata, "FolderKept", f"{stays}, since {why_kept}")
            return True
        note = f"{job.metadata.name} {job.status.reason or Reason.CANCELLED}" if why_kept else ""
        # Even a folder that is kept loses its inputs from Secrets.
        loses_files = not note or any(one.secret_key_ref for one in job.spec.inputs)
        reader = self._readers.one_of(key[0], job.folder_id) if loses_files else None
        if worker and errand and (reader or errand.note != note):
            worker.call_off(errand)
            del cleanup.pending[place.where]
        if reader:
            self._retry_later(key, _READER_CHECK)
            self._say_once(job, cleanup, "reader", f"Job {reader} is reading its folder")
            return False
        if worker is not running.worker or place.where not in cleanup.pending:
            final = job.status.final_entry
            if job.status.lineage and final and final.where != place.where and running.worker.backend.journal:
                running.worker.run_errand(Errand(Chore.STRIKE, job, place.folder))
            errand = Errand(Chore.KEEP if note else Chore.REMOVE, job, place.folder, note)
            cleanup.pending[place.where] = running.worker, running.worker.run_errand(errand)
        self._say_if_not_ready(job, cleanup, running)
        return False

    def _say_if_not_ready(self, job: BatchJob, cleanup: Cleanup, running: RunningBackend) -> None:
        if failure := running.failure:
            self._say_once(job, cleanup, failure.reason, f"Backend {running.name} is not ready: {failure}")

    def _say_once(self, job: BatchJob, cleanup: Cleanup, cause: str, why: str) -> None:
        """Say in an Event why the deletion waits, unless this cause has been given before."""
        if cleanup.is_news(cause):
            advice = (
                f"To delete the job now and leave its files, annotate the job with {names.ORPHAN_ANNOTATION}"
            )
            self._warn(job, "DeletionWaits", f"{why}. {advice}")

    def _warn(self, job: BatchJob, reason: str, message: str) -> None:
        self._writer.event(names.JOB, job.metadata, reason, message, warning=True)


def _why_kept(job: BatchJob, defaults: Defaults) -> str | None:
    """Say why a job's working folders and logs outlive it, or return None if they are to be removed."""
    if (job.spec.deletion_policy or defaults.deletion_policy) != "Delete":
        return "its deletionPolicy is Retain"
    if has_undelivered_outputs(job.spec, job.status):
        return "it may hold an output that was not delivered"
    return None
