"""Releases a pod once its result is saved, or once no job will ever ask for it.

Releasing it means removing its finalizer, and stopping any injected sidecar that would keep it running.
"""

from collections import defaultdict

from jobferry.api import formats, indexes, names
from jobferry.api.status import JobStatus
from jobferry.api.token import Token
from jobferry.backends.pod import reading
from jobferry.backends.pod.manifest import GATE
from jobferry.kube.cache import Key
from jobferry.kube.caches import Caches
from jobferry.kube.client import JOBS, PODS, Api, ApiError, Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.kube.writer import Writer

# It counts from the pod's start, so it has passed or is about to.
_PAST_DEADLINE = 1


def owner_of(pod: Object) -> Object | None:
    """Return the pod's owner reference to a BatchJob, or None if it has none."""
    owners = pod["metadata"].get("ownerReferences", [])
    return next((owner for owner in owners if owner["kind"] == names.JOB), None)


class PodFinalizer:
    """Keeps each pod from disappearing until its job has no more need of it."""

    def __init__(self, api: Api, caches: Caches, writer: Writer) -> None:
        self._api, self._caches, self._writer = api, caches, writer
        self._held: dict[Key, set[Key]] = defaultdict(set)
        """The pods with our finalizer, by job."""
        self.queue = WorkQueue("Pod", self._reconcile)
        caches.pods.listeners.append(lambda key, _: self.queue.add(key))
        caches.jobs.listeners.append(self._job_changed)

    def _job_changed(self, key: Key, _: Object) -> None:
        """Reconcile the pods that were kept for this job, since it may no longer need them."""
        for pod in self._held.pop(key, ()):
            self.queue.add(pod)

    async def _reconcile(self, key: Key) -> None:
        """If no job needs the pod any more, delete it, stop its sidecars or remove its finalizer."""
        pod = self._caches.pods.get(key)
        if pod is None:
            return
        owner, deleted = owner_of(pod), "deletionTimestamp" in pod["metadata"]
        held = names.FINALIZER in pod["metadata"].get("finalizers", [])
        outlived = bool(owner) and not deleted and _has_sidecars_to_stop(pod)
        if not (held or outlived):
            return
        if owner:
            job_key = key[0], owner["name"]
            # A stale job in the cache is reason enough to keep a pod, but not to let it go.
            if _awaits(self._caches.jobs.get(job_key), pod):
                self._held[job_key].add(key)
                return
            if _awaits(await self._api.get(JOBS.path(*job_key)), pod):
                self.queue.add_later(key, 1)
                return
        gated = GATE in pod["spec"].get("schedulingGates", [])
        spent = names.DISPOSABLE_LABEL in pod["metadata"]["labels"] and reading.has_succeeded(pod)
        if (gated or spent) and not deleted:
            await self._delete(pod)
        elif outlived:
            await self._stop_sidecars(pod)
        else:
            await self._writer.finalizer(self._caches.pods, pod, present=False)

    async def _stop_sidecars(self, pod: Object) -> None:
        """Have the kubelet end the pod by a deadline, which frees its resources and keeps its logs."""
        patch = {
            "metadata": {"uid": pod["metadata"]["uid"]},
            "spec": {"activeDeadlineSeconds": _PAST_DEADLINE},
        }
        try:
            await self._api.merge(PODS.path_of(pod), patch)
        except ApiError as error:
            # An admission policy can forbid the change.
            if error.status not in (400, 403, 422):
                raise
            await self._delete(pod)

    async def _delete(self, pod: Object) -> None:
        await self._api.delete(PODS.path_of(pod), {"uid": pod["metadata"]["uid"]})


def _has_sidecars_to_stop(pod: Object) -> bool:
    """True if only sidecars keep the pod running, and it has not yet been given its deadline."""
    return reading.only_sidecars_remain(pod) and pod["spec"].get("activeDeadlineSeconds") != _PAST_DEADLINE


def _awaits(job: Object | None, pod: Object) -> bool:
    """True if the job may still need the pod, because the pod belongs to one of its live attempts.

    A status that a later release wrote cannot be read, so such a job keeps all its pods.
    """
    if job and formats.later_status(job):
        return True
    status, token = (job or {}).get("status", {}), Token(pod["metadata"]["labels"][names.TOKEN_LABEL])
    if (position := token.position) is not None:
        # The status of a large array is read for each of its pods, so only the part that matters is parsed.
        batches = (one for one in status.get("array", {}).get("batches", []) if one["token"] == token.batch)
        return any(indexes.unpack(batch["live"]) >> position & 1 for batch in batches)
    attempt = JobStatus.model_validate(status).live_attempt
    return (
        attempt is not None and attempt.token == token and attempt.instance in (None, pod["metadata"]["uid"])
    )
