"""SubmitJob cannot be repeated safely, and has no gate. So each number is sent once, and then looked for."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from jobferry.api.backend import BatchBackend, Capacity
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.api.token import Token
from jobferry.backends.contract import BackendContext, Handle, Launch, Places, Report, counted
from jobferry.backends.pod import records
from jobferry.backends.scheduler.driver import seconds_back
from jobferry.backends.service.awsbatch import requests, states
from jobferry.backends.service.awsbatch.client import Client, Denied, listed
from jobferry.backends.service.backend import Service
from jobferry.backends.service.gated import absent, instance_of
from jobferry.errors import BackendError, NotReadyReason, Unanswered
from jobferry.kube.client import Object
from jobferry.lifecycle.evidence import Ambiguous, Observation, Refused, Retryable, SubmitError
from jobferry.plan import fields
from jobferry.plan.builder import make_plan
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan
from jobferry.plan.resolved import ResolvedReferences

_IDS_PER_CALL = 100
_LOG_GROUP, _LOG_LINES = "/aws/batch/job", 200


@dataclass
class _Known:
    """What this process has learnt of an attempt's job in AWS Batch."""

    native_id: str | None = None
    log_stream: str | None = None
    sent: float | None = None
    """When a submission whose answer was lost was sent."""
    first_missed: float | None = None


class AwsBatch(Service):
    """Runs jobs as containers in AWS Batch."""

    noun = "AWS Batch job"
    capabilities = Capabilities(
        honours=fields.BASIC | {"queue"} | fields.resources("gpu"), runs_containers=True
    )

    def __init__(self, resource: BatchBackend, context: BackendContext) -> None:
        super().__init__(resource, context)
        assert self.spec.awsbatch
        self._settings = self.spec.awsbatch
        self.client = Client(self._settings, context, namespaced=bool(resource.metadata.namespace))
        self._definitions: dict[str, str] = {}
        """ARNs by name."""
        self._known: dict[str, _Known] = {}
        """By token."""
        self._polled: set[Token] = set()
        self._own_jobs = Capacity()

    @property
    def site(self) -> str:
        return f"awsbatch://{self._settings.region}"

    def plan(self, job: BatchJob, resolved: ResolvedReferences) -> Plan:
        plan = make_plan(job, self.spec, self.capabilities, resolved)
        requests.check(plan, self.spec)
        return plan

    def places(self, plan: Plan) -> Places:
        return Places(None, plan.working_dir, records.selector(plan.job))

    def request_parts(self, launch: Launch) -> dict[str, str | bytes | Object]:
        definition = requests.definition(launch.plan, self.spec)
        submission = requests.submission(launch, self.spec, definition["jobDefinitionName"])
        return {"definition": definition, "request": submission}

    async def credentials_changed(self) -> bool:
        return await self.client.changed()

    async def inspect(self) -> Report:
        self._definitions.clear()
        await self._queues()
        return Report()

    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        tokens = {handle.token for handle in handles}
        for token in self._polled - tokens:
            self._known.pop(token, None)
        self._polled = tokens
        known = {handle.token: self._known.setdefault(handle.token, _Known()) for handle in handles}
        for handle in handles:
            own = known[handle.token]
            own.native_id = next(
                (one for one in (handle.native_id, own.native_id) if _fits(handle, one)), None
            )
        await self._look_for([handle for handle in handles if not known[handle.token].native_id])
        jobs = await self._describe([one.native_id for one in known.values() if one.native_id])
        seen: dict[str, Observation] = {}
        for handle in handles:
            own = known[handle.token]
            job = jobs.get(own.native_id or "")
            seen[handle.token] = states.observation(job) if job else absent(handle)
            own.log_stream = (job or {}).get("container", {}).get("logStreamName")
            own.first_missed = None if job else own.first_missed or time.monotonic()
        self._own_jobs = counted(one.stage for one in seen.values())
        return seen

    async def capacity(self) -> Capacity:
        return self._own_jobs

    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        """Terminate jobs, or only cancel them. CancelJob leaves a job that has started alone."""
        given_up: set[str] = set()
        for handle in handles:
            own = self._known.get(handle.token, _Known())
            if own.native_id:
                operation = "terminate_job" if even_if_started else "cancel_job"
                await self._answer("cancel", operation, jobId=own.native_id, reason=states.STOP_REASON)
            elif (
                not handle.instance
                and own.first_missed
                and self._is_long_ago(max(own.first_missed, own.sent or 0))
            ):
                given_up.add(handle.token)
        return given_up

    async def log_tail(self, handle: Handle) -> tuple[list[str], list[str]]:
        if not (stream := self._known.get(handle.token, _Known()).log_stream):
            return [], []
        wanted = {
            "logGroupName": _LOG_GROUP,
            "logStreamName": stream,
            "limit": _LOG_LINES,
            "startFromHead": False,
        }
        reply = await self._answer("logs", "get_log_events", service="logs", **wanted)
        return ["".join(f"{event.get('message', '')}\n" for event in reply.get("events", []))], []

    async def _submit(self, launch: Launch) -> Observation | SubmitError:
        """Send SubmitJob, unless an earlier request for this submission may have arrived."""
        own = self._known.setdefault(launch.handle.token, _Known())
        if own.native_id or not launch.recorded_here or (own.sent and not self._is_long_ago(own.sent)):
            return Ambiguous("An earlier submission may have reached AWS Batch")
        try:
            arn = await self._definition(launch.plan)
            before, own.sent = own.sent, time.monotonic()
            try:
                reply = await self.client.call(
                    "submit", "submit_job", **requests.submission(launch, self.spec, arn)
                )
            except (BackendError, Denied) as error:
                own.sent = own.sent if isinstance(error, Unanswered) else before
                raise
        except Denied as error:
            # Somebody may have deregistered it.
            if self._definitions.pop(
                requests.definition(launch.plan, self.spec)["jobDefinitionName"], None
            ) and ("JobDefinition" in str(error) and "not found" in str(error).lower()):
                return Retryable(Reason.SUBMITTING, str(error), own=True)
            return Refused(Reason.REJECTED, f"AWS Batch refused the job: {error}")
        except BackendError as error:
            if error.reason is not NotReadyReason.RATE_LIMITED:
                raise
            return Retryable(Reason.THROTTLED, str(error))
        if "jobId" not in reply:
            return Ambiguous("The answer to SubmitJob has no jobId")
        own.native_id = reply["jobId"]
        return replace(states.observation({"jobId": reply["jobId"], "status": "SUBMITTED"}), privileged=None)

    async def _definition(self, plan: Plan) -> str:
        """Return the ARN of the plan's job definition, which is registered if it does not exist."""
        wanted = requests.definition(plan, self.spec)
        if (name := wanted["jobDefinitionName"]) not in self._definitions:
            found = await self.client.pages(
                "definitions",
                "describe_job_definitions",
                "jobDefinitions",
                jobDefinitionName=name,
                status="ACTIVE",
            )
            # Anybody in the account can add a revision to a name.
            own = (one for one in found if requests.is_same(one, wanted))
            stored = next(own, None) or await self.client.call(
                "definitions", "register_job_definition", **wanted
            )
            if "jobDefinitionArn" not in stored:
                raise BackendError(NotReadyReason.UNREADABLE_REPLY, "The answer has no jobDefinitionArn")
            self._definitions[name] = stored["jobDefinitionArn"]
        return self._definitions[name]

    async def _queues(self) -> list[str]:
        queues = await self._pages("probe", "describe_job_queues", "jobQueues")
        return [queue["jobQueueArn"] for queue in queues]

    async def _look_for(self, handles: Sequence[Handle]) -> None:
        """Search by name for attempts that have no id, among the jobs that any queue has taken since."""
        if not handles:
            return
        since = (int(datetime.now(UTC).timestamp()) - seconds_back(handles)) * 1000
        sought = {requests.job_name(handle.token): handle for handle in handles}
        for queue in await self._queues():
            filters = [{"name": "AFTER_CREATED_AT", "values": [str(since)]}]
            for job in await self._pages(
                "list", "list_jobs", "jobSummaryList", jobQueue=queue, filters=filters
            ):
                handle = sought.get(job["jobName"].partition("-")[0])
                if handle and _fits(handle, job["jobId"]):
                    own = self._known[handle.token]
                    own.native_id = own.native_id or job["jobId"]

    async def _describe(self, ids: Sequence[str]) -> dict[str, Object]:
        """Fetch these jobs, by id. Without any, it only checks that AWS answers."""
        jobs: list[Object] = []
        rest = iter(ids)
        while chunk := list(itertools.islice(rest, _IDS_PER_CALL)):
            jobs += listed(await self._answer("list", "describe_jobs", jobs=chunk), "jobs")
        if not ids:
            await self._queues()
        return {job["jobId"]: job for job in jobs if "jobId" in job}

    async def _answer(self, call: str, operation: str, service: str = "batch", **arguments: object) -> Object:
        """Make a call, and return an empty answer if AWS refuses this one request."""
        try:
            return await self.client.call(call, operation, service, **arguments)
        except Denied:
            return {}

    async def _pages(self, call: str, operation: str, key: str, **arguments: object) -> list[Object]:
        try:
            return await self.client.pages(call, operation, key, **arguments)
        except Denied as error:
            raise BackendError(NotReadyReason.SCHEDULER_DOWN, f"{operation} failed: {error}") from error

    def _is_long_ago(self, moment: float) -> bool:
        return time.monotonic() - moment >= self.accounting_delay


def _fits(handle: Handle, native_id: str | None) -> bool:
    return native_id is not None and handle.is_instance(instance_of(native_id))
