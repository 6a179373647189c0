"""Runs each pod of a virtual node as one BatchJob, and shows that job's state as the pod's.

The job is created suspended, the pod's status then records its UID, and only then may it start. So a job
that has gone is never made again, and a pod's command starts once.
"""

from collections import defaultdict
from dataclasses import replace

from jobferry import clock
from jobferry.api import formats, names
from jobferry.api.backend import ClusterBatchBackend
from jobferry.api.job import BatchJob
from jobferry.api.meta import Metadata
from jobferry.api.status import Reason
from jobferry.controller.backend.selection import serves
from jobferry.errors import Refusal
from jobferry.kube.cache import Cache, Key, key_of
from jobferry.kube.caches import Caches
from jobferry.kube.client import JOBS, PODS, Api, ApiError, Object
from jobferry.kube.work_queue import WorkQueue
from jobferry.kube.writer import Writer
from jobferry.server.http import HttpError
from jobferry.virtual_nodes import accepted, jobs, pod_status
from jobferry.virtual_nodes.node_objects import FINALIZER, OUTAGE_TAINTS, PREFIX
from jobferry.virtual_nodes.pod_status import State, is_over, recorded_job
from jobferry.virtual_nodes.site_files import SiteFiles

_RECHECK = 5
_MESSAGE_PATIENCE = 60
_USUAL_GRACE = 30
_INDEX = "batch.kubernetes.io/job-completion-index"
_NOT_STARTED = State.failure(Reason.CANCELLED, "The pod was deleted before its job was submitted")
_VANISHED = State.failure(Reason.LOST, "The pod's BatchJob was deleted before it had a result")
_NEVER_RUN = State(
    Reason.UNSUPPORTED, "A virtual node runs only pods that end, so this one is never submitted"
)


class PodReconciler:
    """Brings a pod a step further whenever it or its job changes."""

    def __init__(self, api: Api, caches: Caches, writer: Writer, files: SiteFiles) -> None:
        self._api, self._caches, self._writer, self._files = api, caches, writer, files
        self.queue = WorkQueue("Pod", self._reconcile)
        self._pods: dict[str, Cache] = {}
        """By the name of the backend."""
        self._leaving: dict[tuple[str, str], set[Key]] = defaultdict(set)
        """By owner and index, the pods that their controller has given up, and whose job may still run."""
        self._roles: dict[Key, tuple[str, str]] = {}
        """Where each pod is in `_leaving`, since a pod can lose its owner."""
        self._by_job: dict[Key, Key] = {}
        """Each pod, by the key of its job."""
        self._last_seen: dict[Key, Object] = {}
        """By pod, a job that was removed before the pod showed its end."""
        self._message_deadlines: dict[Key, float] = {}
        caches.jobs.listeners.append(self._job_changed)

    def cache_for(self, backend: str) -> Cache:
        """Make the cache of a node's pods, which the caller fills."""
        cache = self._pods[backend] = Cache(PODS)
        cache.listeners.append(lambda key, pod: self._pod_changed(cache, key, pod))
        return cache

    def drop_cache(self, backend: str) -> None:
        self._pods.pop(backend, None)

    def has_work_on(self, backend: str) -> bool:
        cache = self._pods[backend]
        return any(_is_held(pod) for key in cache if (pod := cache.get(key)))

    def find(self, key: Key) -> Object | None:
        return next((pod for cache in self._pods.values() if (pod := cache.get(key))), None)

    def job_of(self, pod: Object) -> BatchJob | None:
        body = self._caches.jobs.get((pod["metadata"]["namespace"], jobs.job_name(pod)))
        is_its = body and body["metadata"]["uid"] == recorded_job(pod) and not formats.later_status(body)
        return BatchJob.model_validate(body) if is_its else None

    def _pod_changed(self, cache: Cache, key: Key, pod: Object) -> None:
        self.queue.add(key)
        exists, job = cache.version(key), (key[0], jobs.job_name(pod))
        if exists:
            self._by_job[job] = key
        else:
            self._by_job.pop(job, None)
        if exists and _is_held(pod) and _is_unwanted(pod) and recorded_job(pod):
            self._leaving[self._roles.setdefault(key, _role(pod))].add(key)
        elif role := self._roles.pop(key, None):
            self._leaving[role].remove(key)
            if not self._leaving[role]:
                del self._leaving[role]

    def _job_changed(self, key: Key, job: Object) -> None:
        if pod := self._by_job.get(key):
            if not self._caches.jobs.version(key):
                self._last_seen[pod] = job
            self.queue.add(pod)

    async def _reconcile(self, key: Key) -> None:
        pod = self.find(key)
        if pod and recorded_job(pod) and (_is_held(pod) or not is_over(pod)):
            return await self._follow(pod)
        self._last_seen.pop(key, None)
        self._message_deadlines.pop(key, None)
        if not pod:
            return self.queue.forget(key)
        if is_over(pod):
            return await self._let_go(pod)
        if "deletionTimestamp" in pod["metadata"]:
            return await self._show(pod, _NOT_STARTED)
        # Its controller would make a new pod at once for each one that fails.
        if accepted.controller_of(pod) and pod["spec"].get("restartPolicy", "Always") == "Always":
            return await self._show(pod, _NEVER_RUN)
        try:
            return await self._begin(pod)
        except Refusal as refusal:
            return await self._show(pod, State.failure(refusal.reason, str(refusal)))

    async def _begin(self, pod: Object) -> None:
        """Make a pod's job, and record it. Raises `Refusal`."""
        key = key_of(pod)
        if not (backend := self._backend_for(pod)):
            return self.queue.add_later(key, _RECHECK)
        if fields := accepted.refused(pod):
            raise _unsupported(", ".join(fields))
        if not _is_held(pod):
            held = {"finalizers": [*pod["metadata"].get("finalizers", []), FINALIZER]}
            return await self._patch(pod, held, {"tolerations": _bearing_outages(pod)})
        if earlier := _role(pod)[0] and min(self._leaving.get(_role(pod), ()), default=None):
            self.queue.add_later(key, _RECHECK)
            why = f"It replaces pod {earlier[1]}, whose job has not ended yet"
            return await self._show(pod, State(Reason.WAITING_FOR_DEPENDENCY, why))
        referenced = {one: await self._api.get(one[0].path(key[0], one[1])) for one in jobs.references(pod)}
        try:
            job = await self._api.create_once(JOBS, key[0], jobs.batch_job(pod, backend, referenced))
        except Refusal as refusal:
            raise _unsupported(str(refusal)) from refusal
        except jobs.Absent as absent:
            self.queue.add_later(key, _RECHECK)
            return await self._show(pod, State(Reason.MISSING_REFERENCE, str(absent)))
        except ApiError as error:
            if error.status in (400, 413, 422):
                raise Refusal(f"The pod's BatchJob was refused: {error}", Reason.REJECTED) from error
            if error.status != 403:
                raise
            self.queue.add_later(key, 6 * _RECHECK)
            return await self._show(pod, State(Reason.THROTTLED, "A quota or a policy refuses its BatchJob"))
        self._caches.jobs.put(job)
        await self._show(pod, State(Reason.SUBMITTING, ""), job["metadata"]["uid"])
        if (grace := pod["spec"].get("terminationGracePeriodSeconds", 0)) > _USUAL_GRACE:
            why = f"The site's scheduler decides how long a deleted pod may run on, and {grace} s may be more"
            self._event(pod, "GracePeriodIgnored", why, warning=True)
        return self._event(pod, "Created", f"It runs as BatchJob {jobs.job_name(pod)}")

    def _backend_for(self, pod: Object) -> ClusterBatchBackend | None:
        """Return the backend of a pod's node, or None until its namespace is known. Raises `Refusal`."""
        name, namespace = pod["spec"]["nodeName"].removeprefix(PREFIX), pod["metadata"]["namespace"]
        body = self._caches.cluster_backends.get(("", name))
        backend = ClusterBatchBackend.model_validate(body) if body else None
        if not (backend and backend.spec.virtual_node) or backend.metadata.deletion_timestamp:
            raise Refusal(f"Backend {name} no longer offers a virtual node", Reason.REJECTED)
        if not (known := self._caches.namespaces.get(("", namespace))):
            return None
        if not serves(backend, known["metadata"].get("labels", {})):
            why = f"The namespaceSelector of backend {name} leaves out namespace {namespace}"
            raise Refusal(why, Reason.REJECTED)
        return backend

    async def _follow(self, pod: Object) -> None:
        """Let a pod's job start or cancel it, and show its state. The pod ends only once the job has."""
        key, where = key_of(pod), (pod["metadata"]["namespace"], jobs.job_name(pod))
        body = self._caches.jobs.get(where) or await self._api.get(JOBS.path(*where))
        if not body or body["metadata"]["uid"] != recorded_job(pod):
            last = self._last_seen.get(key)
            has_ended = last and last["metadata"]["uid"] == recorded_job(pod) and "exitCode" in last["status"]
            ending = State.of(BatchJob.model_validate(last).status) if has_ended else _VANISHED
            return await self._end(pod, ending)
        if formats.later_status(body):
            return None
        job = BatchJob.model_validate(body)
        if job.status.finished:
            words = "" if is_over(pod) else await self._last_words(pod, job)
            return None if words is None else await self._end(pod, self._ending(pod, job, words))
        # Only the first spec is the gate. Whoever suspends the job later means it.
        is_gated = job.spec.suspend and job.metadata.generation == 1
        if not job.spec.cancel and (_is_unwanted(pod) or self._why_stopped(pod, job)):
            await self._steer(job, {"cancel": True})
        elif is_gated:
            await self._steer(job, {"suspend": False})
        elif names.RESTORED_LABEL in job.metadata.labels.keys() - pod["metadata"].get("labels", {}).keys():
            await self._steer(job, {}, {names.RESTORED_LABEL: None})
        elif job.status.observed_generation > 1 and not is_over(pod):
            await self._show(pod, State.of(job.status))
        if (left := pod_status.time_left(pod, clock.now()) or 0) > 0:
            self.queue.add_later(key, left)
        return None

    def _why_stopped(self, pod: Object, job: BatchJob) -> Refusal | None:
        """Say why a job must end although its pod is wanted: its deadline, or the loss of its backend."""
        left = pod_status.time_left(pod, clock.now())
        if left is not None and left <= 0:
            seconds = pod["spec"]["activeDeadlineSeconds"]
            return Refusal(f"The pod has run for its deadline of {seconds} s", Reason.DEADLINE_EXCEEDED)
        was_submitted = job.status.attempt or job.status.attempts
        if not was_submitted and job.status.reason in (Reason.BACKEND_NOT_FOUND, Reason.CANCELLED):
            try:
                self._backend_for(pod)
            except Refusal as refusal:
                return refusal
        return None

    def _ending(self, pod: Object, job: BatchJob, last_words: str) -> State:
        state = State.of(job.status, last_words)
        why = state.reason == Reason.CANCELLED and not _is_unwanted(pod) and self._why_stopped(pod, job)
        return replace(state, reason=why.reason, message=str(why)) if why else state

    async def _last_words(self, pod: Object, job: BatchJob) -> str | None:
        """Return the termination message, or None to try again. A site that stays away costs only that."""
        key, status = key_of(pod), job.status
        try:
            async with self.queue.aside(key):
                words = await self._files.termination_message(job) if status.start_time else ""
        except HttpError as error:
            deadline = self._message_deadlines.setdefault(key, clock.monotonic() + _MESSAGE_PATIENCE)
            if error.status == 503 and clock.monotonic() < deadline:
                self.queue.add_later(key, _RECHECK)
                return None
            words = ""
        takes_log = pod["spec"]["containers"][0].get("terminationMessagePolicy") == "FallbackToLogsOnError"
        return words or (takes_log and status.log_tail) or ""

    async def _end(self, pod: Object, state: State) -> None:
        await (self._let_go(pod) if is_over(pod) else self._show(pod, state))

    async def _steer(self, job: BatchJob, spec: Object, labels: Object | None = None) -> None:
        path = JOBS.path(job.metadata.namespace, job.metadata.name)
        metadata = {"uid": job.metadata.uid, **({"labels": labels} if labels else {})}
        if stored := await self._api.merge(path, {"metadata": metadata, "spec": spec}):
            self._caches.jobs.put(stored)

    async def _show(self, pod: Object, state: State, job_uid: str = "") -> None:
        status = pod_status.showing(pod, state, job_uid or recorded_job(pod), clock.now())
        if status != pod.get("status"):
            stored = await self._writer.status(self._cache_of(pod), pod, status)
            if stored and state.exit_code:
                self._event(pod, state.reason, state.message, warning=True)

    async def _let_go(self, pod: Object) -> None:
        """Release a pod that is over, and finish its deletion, which only its node can."""
        metadata = pod["metadata"]
        if metadata.get("deletionGracePeriodSeconds"):
            await self._api.delete(PODS.path_of(pod), {"uid": metadata["uid"]}, at_once=True)
        elif _is_held(pod):
            await self._patch(
                pod, {"finalizers": [one for one in metadata["finalizers"] if one != FINALIZER]}, {}
            )

    async def _patch(self, pod: Object, metadata: Object, spec: Object) -> None:
        patch = {"metadata": metadata | {"resourceVersion": pod["metadata"]["resourceVersion"]}, "spec": spec}
        self._cache_of(pod).refresh(pod, await self._api.merge(PODS.path_of(pod), patch))

    def _cache_of(self, pod: Object) -> Cache:
        return self._pods.get(pod["spec"]["nodeName"].removeprefix(PREFIX)) or Cache(PODS)

    def _event(self, pod: Object, reason: str, message: str, *, warning: bool = False) -> None:
        self._writer.event("Pod", Metadata.model_validate(pod["metadata"]), reason, message, warning=warning)


def _unsupported(fields: str) -> Refusal:
    return Refusal(f"A virtual node cannot honour {fields}", Reason.UNSUPPORTED)


def _is_held(pod: Object) -> bool:
    return FINALIZER in pod["metadata"].get("finalizers", [])


def _is_unwanted(pod: Object) -> bool:
    """True if the pod is deleted, or if some controller has declared it over."""
    return "deletionTimestamp" in pod["metadata"] or is_over(pod)


def _role(pod: Object) -> tuple[str, str]:
    """Return what a pod has in common with its replacement: the controller, and the index if it has one."""
    return accepted.controller_of(pod).get("uid", ""), pod["metadata"].get("annotations", {}).get(_INDEX, "")


def _bearing_outages(pod: Object) -> list[Object]:
    """Return the pod's tolerations, changed so that no outage evicts it. Only the first that fits counts."""
    own = [
        {name: value for name, value in one.items() if name != "tolerationSeconds"}
        if one.get("key", "") in ("", *OUTAGE_TAINTS)
        else one
        for one in pod["spec"].get("tolerations", [])
    ]
    wanted = [{"key": key, "operator": "Exists"} for key in OUTAGE_TAINTS]
    return own + [one for one in wanted if one not in own]
