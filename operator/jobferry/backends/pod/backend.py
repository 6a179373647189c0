"""Creates, admits and deletes pods. A watch delivers their status, so a poll costs no request."""

import asyncio
import contextlib
from collections.abc import Awaitable, Hashable, Iterable, Sequence
from dataclasses import replace

from jobferry import clock
from jobferry.api import names
from jobferry.api.backend import BatchBackend, Capacity
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.api.token import Token
from jobferry.backends.contract import (
    SUBMISSIONS_PER_CALL,
    BackendContext,
    Handle,
    Hint,
    Launch,
    Places,
    Preview,
    Report,
)
from jobferry.backends.pod import capacity, manifest, reading, records, staging
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.cache import Key
from jobferry.kube.client import EVENTS, PODS, ApiError, Object
from jobferry.lifecycle.evidence import Observation, Refused, Retryable, Stage, SubmitError
from jobferry.plan import fields
from jobferry.plan.builder import make_plan
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan
from jobferry.plan.resolved import ResolvedReferences

_DRY_RUN = {"dryRun": "All"}


class Pods(records.RecordedInCluster):
    """Runs each attempt as a pod, which waits behind a scheduling gate until its UID is recorded."""

    noun = "Pod"
    always_watched = True
    capabilities = Capabilities(
        honours=fields.BY_JOB_SCRIPT | {"pod"} | fields.resources("gpu", "disk"),
        runs_containers=True,
        has_site=False,
        shares_folder=False,
    )

    def __init__(self, resource: BatchBackend, context: BackendContext) -> None:
        super().__init__(resource, context)
        self._pods = context.pods
        self._home = resource.metadata
        self._changed: dict[Key, Object] = {}
        self._change = asyncio.Event()
        self._mount_failures: dict[str, str] = {}
        """By the pod's UID. The kubelet reports these only in Events."""
        self._pods.listeners.append(self._note_change)

    def plan(self, job: BatchJob, resolved: ResolvedReferences) -> Plan:
        plan = make_plan(job, self.spec, self.capabilities, resolved)
        manifest.check(plan, self.spec)
        return plan

    def preview(self, launches: Sequence[Launch]) -> Preview:
        first = launches[0]
        return Preview(pod=manifest.manifest(first.plan, first.handle.token, self.spec, first.handle.index))

    async def inspect(self) -> Report:
        try:
            return Report(version=(await self._api.get("/version") or {}).get("gitVersion"))
        except ApiError as error:
            raise BackendError(NotReadyReason.UNREACHABLE, str(error)) from error

    def places(self, plan: Plan) -> Places:
        return Places(None, staging.work_dir(plan), records.selector(plan.job))

    def throttle_group(self, launch: Launch) -> Hashable:
        spec = launch.plan.job.spec
        return launch.handle.namespace, launch.plan.resources, spec.pod and spec.pod.service_account_name

    async def submit(self, launches: Sequence[Launch]) -> dict[str, Observation | SubmitError]:
        launches = launches[:SUBMISSIONS_PER_CALL]
        answers = await asyncio.gather(*map(self._create, launches))
        return {launch.handle.token: answer for launch, answer in zip(launches, answers, strict=True)}

    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        try:
            pods = {handle.token: await self._find(handle) for handle in handles}
            await self._read_mount_failures(filter(None, pods.values()))
        except ApiError as error:
            raise BackendError(NotReadyReason.UNREACHABLE, str(error)) from error
        return {
            token: self._read(pod) if pod else Observation(stage=Stage.ABSENT) for token, pod in pods.items()
        }

    async def capacity(self) -> Capacity | None:
        if not self._home.uid:
            return None
        own = (self._pods.get(key) or {} for key in self._pods if self._home.namespace in ("", key[0]))
        phases = [pod.get("status", {}).get("phase") for pod in own]
        jobs = Capacity(queued_jobs=phases.count("Pending"), running_jobs=phases.count("Running"))
        try:
            total, free = await capacity.cpus(self._api)
        except ApiError:
            return jobs
        return jobs.but(total_cpus=total, free_cpus=free)

    async def log_tail(self, handle: Handle) -> tuple[list[str], list[str]]:
        path = PODS.path(handle.namespace, manifest.pod_name(handle.name, handle.token))
        query = {"container": manifest.CONTAINER, "tailLines": "200", "limitBytes": str(2**20)}
        chunks = [chunk async for chunk in self._api.stream(f"{path}/log", query)]
        return [b"".join(chunks).decode(errors="replace")], []

    async def collect(self, handles: Sequence[Handle]) -> None:
        async def tell(handle: Handle) -> None:
            if pod := await self._find(handle):
                ending = "succeeded" if reading.command_has_succeeded(pod) else "failed"
                patch = {"metadata": {"annotations": {staging.COLLECT_ANNOTATION: ending}}}
                await self._api.merge(PODS.path_of(pod), patch)

        await _each(map(tell, handles))

    async def admit(self, handles: Sequence[Handle]) -> None:
        await _each(map(self._lift_gate, handles))

    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        gone: set[str] = set()

        async def delete(handle: Handle) -> None:
            pod = await self._find(handle)
            if pod is None:
                # Another pod of this name would have a new UID, and stay behind its gate.
                gone.add(handle.token)
            elif even_if_started:
                await self._api.delete(PODS.path_of(pod), {"uid": pod["metadata"]["uid"]})
            elif reading.can_be_taken_back(self._read(pod)):
                await self._api.delete(
                    PODS.path_of(pod), {"resourceVersion": pod["metadata"]["resourceVersion"]}
                )

        await _each(map(delete, handles))
        return gone

    async def hints(self) -> list[Hint]:
        await self._change.wait()
        self._change.clear()
        changed, self._changed = self._changed, {}
        return [
            Hint(Token(token), self._read(pod) if self._pods.get(key) else None)
            for key, pod in changed.items()
            if (token := pod["metadata"].get("labels", {}).get(names.TOKEN_LABEL))
            and key[1].endswith(Token(token).joined_by("-"))
        ]

    async def close(self) -> None:
        self._pods.listeners.remove(self._note_change)

    def _note_change(self, key: Key, pod: Object) -> None:
        self._changed[key] = pod
        self._change.set()

    def _read(self, pod: Object) -> Observation:
        """Read a pod's state, and add the mount failure that keeps it from starting, if there is one."""
        seen = reading.observe(pod, clock.exact_now())
        failure = self._mount_failures.get(pod["metadata"]["uid"])
        if failure and seen.reason is Reason.STARTING and not seen.detail:
            reason = Reason.MISSING_REFERENCE if "not found" in failure else Reason.STARTING
            return replace(seen, reason=reason, detail=failure)
        return seen

    async def _find(self, handle: Handle) -> Object | None:
        """Find the attempt's recorded pod.

        The cache can lag, so only the API server may say that it is gone.
        """
        key = handle.namespace, manifest.pod_name(handle.name, handle.token)
        pod = self._pods.get(key) or await self._api.get(PODS.path(*key))
        return pod if pod and handle.is_instance(pod["metadata"]["uid"]) else None

    async def _read_mount_failures(self, pods: Iterable[Object]) -> None:
        """Look in the Events for the reason why pods that have a node do not start."""
        now = clock.exact_now()
        stuck = {
            pod["metadata"]["uid"]: pod["metadata"]["namespace"]
            for pod in pods
            if (seen := reading.observe(pod, now)).reason is Reason.STARTING and seen.node and not seen.detail
        }
        events: list[Object] = []
        for namespace in set(stuck.values()):
            events += await self._api.list(EVENTS, fields="reason=FailedMount", namespace=namespace)
        self._mount_failures = {
            uid: event.get("message", "")
            for event in events
            if (uid := event["involvedObject"].get("uid")) in stuck
        }

    async def _create(self, launch: Launch) -> Observation | SubmitError:
        """Create an attempt's pod, or find the one that an earlier try created."""
        handle = launch.handle
        try:
            body = manifest.manifest(launch.plan, handle.token, self.spec, launch.handle.index)
            path = PODS.path(handle.namespace)
            # A dry run shows whether the cluster gives the pod a user, as OpenShift does.
            if staging.lacks_user(body) and staging.lacks_user(await self._api.create(path, body, _DRY_RUN)):
                body = staging.as_root(body)
            return self._read(await self._api.create(path, body))
        except ApiError as error:
            if error.status == 409:
                with contextlib.suppress(ApiError):
                    if pod := await self._find(handle):
                        return self._read(pod)
            return _submit_error(error, privileged=launch.plan.job.spec.privileged)

    async def _lift_gate(self, handle: Handle) -> None:
        """Remove jobferry's scheduling gate from the recorded pod."""
        pod = await self._find(handle)
        if pod and handle.instance:
            # By name: a list of the other gates is refused if Kueue has just lifted its own.
            gates = [manifest.GATE | {"$patch": "delete"}]
            patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "spec": {"schedulingGates": gates}}
            await self._api.merge_by_key(PODS.path_of(pod), patch)


async def _each(requests: Iterable[Awaitable[None]]) -> None:
    """Send requests side by side, and raise only if the API server as a whole fails.

    One pod's refusal does not hold up the others. The lifecycle asks again after the next poll.
    """
    turns = asyncio.Semaphore(SUBMISSIONS_PER_CALL)

    async def in_turn(request: Awaitable[None]) -> None:
        async with turns:
            await request

    for result in await asyncio.gather(*map(in_turn, requests), return_exceptions=True):
        if isinstance(result, ApiError) and (result.status == 0 or result.status >= 500):
            raise BackendError(NotReadyReason.UNREACHABLE, str(result))
        if result is not None and not isinstance(result, ApiError):
            raise result


def _submit_error(error: ApiError, *, privileged: bool) -> SubmitError:
    """Classify a failure to create a pod. Creating it by name is safe to repeat, so none is ambiguous."""
    said = str(error)
    if error.status == 403 and ("exceeded quota" in said or "status unknown for quota" in said):
        return Retryable(Reason.THROTTLED, said)
    if error.status == 403 and "error looking up service account" in said:
        return Retryable(Reason.MISSING_REFERENCE, said)
    if error.status == 403 and "cannot create resource" in said:
        return Retryable(Reason.BACKEND_NOT_READY, said)
    if error.status not in (400, 403, 413, 422):
        return Retryable(Reason.SUBMITTING, f"The pod has not been created yet: {said}")
    denied = privileged and error.status != 413 and "privileged" in said.lower().partition(":")[2]
    return Refused(
        Reason.PRIVILEGED_DENIED if denied else Reason.REJECTED, f"Kubernetes refused the pod: {said}"
    )
