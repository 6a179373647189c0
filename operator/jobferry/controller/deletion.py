"""The last steps of a job that is deleted or has expired, once nothing of it runs."""

from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.cache import key_of
from jobferry.controller.backends import Backends
from jobferry.controller.caches import Caches
from jobferry.controller.pods import owner_of
from jobferry.controller.writer import Writer
from jobferry.errors import Trouble
from jobferry.kube import JOBS, PODS, Api, Object


class Deletion:
    def __init__(self, api: Api, caches: Caches, backends: Backends, writer: Writer) -> None:
        self._api, self._caches, self._backends, self._writer = api, caches, backends, writer
        self._settled: dict[str, set[str]] = {}
        """By the job's UID: the folders that need nothing more, and the waits that have been announced."""
        caches.jobs.listeners.append(self._forget)

    async def delete(self, body: Object) -> None:
        unchanged = {name: body["metadata"][name] for name in ("uid", "resourceVersion")}
        await self._api.delete(JOBS.path_of(body), unchanged)

    async def clean_up(self, job: BatchJob, body: Object) -> None:
        if self._folders_gone(job, body):
            await self._writer.finalizer(self._caches.jobs, body, present=False)

    async def expire(self, job: BatchJob, body: Object) -> None:
        for pod in self._pods_of(job):
            await self._api.delete(PODS.path_of(pod), {"uid": pod["metadata"]["uid"]})
        if job.status.leftovers and self._folders_gone(job, body):
            await self._writer.status(self._caches.jobs, body, job.status.but(leftovers=None).to_json())

    def _pods_of(self, job: BatchJob) -> list[Object]:
        pods = (self._caches.pods.get(key) for key in self._caches.pods if key[0] == job.metadata.namespace)
        return [pod for pod in pods if pod and (owner_of(pod) or {}).get("uid") == job.metadata.uid]

    def _folders_gone(self, job: BatchJob, body: Object) -> bool:
        settled = self._settled.setdefault(job.metadata.uid, set())
        folders = {place.where: (place, place.folder) for place in job.status.folders if place.folder}
        for where in folders.keys() - settled:
            place, folder = folders[where]
            served = self._backends.at(place, job.metadata.namespace)
            left = served.poller.remove(key_of(body), folder) if served else f"backend {place.name} is gone"
            trouble = served.poller.trouble if served else None
            if left is not None:
                settled.add(where)
            if left:
                self._warn(job, "FolderLeft", f"{folder} stays on {place.site}: {left}")
            elif left is None and trouble and trouble.trouble not in {Trouble.CONNECTING, *settled}:
                settled.add(trouble.trouble)
                advice = f"To leave the folder there, annotate the job with {names.ORPHAN_ANNOTATION}"
                self._warn(job, "DeletionWaits", f"Backend {place.name} is not ready: {trouble}. {advice}")
        return folders.keys() <= settled

    async def orphan(self, job: BatchJob, body: Object) -> None:
        """Let the job go, and leave whatever it started."""
        for pod in self._pods_of(job):
            patch = {"metadata": {"ownerReferences": None}}
            self._caches.pods.refresh(pod, await self._api.merge(PODS.path_of(pod), patch))
        await self._writer.finalizer(self._caches.jobs, body, present=False)

    def _warn(self, job: BatchJob, reason: str, message: str) -> None:
        self._writer.event(names.JOB, job.metadata, reason, message, warning=True)

    def _forget(self, key: tuple[str, str], body: Object) -> None:
        if self._caches.jobs.get(key) is None:
            self._settled.pop(body["metadata"]["uid"], None)
