"""Submits each job with a start time that never comes, and brings that forward for the recorded one."""

import itertools
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar
from urllib.parse import urlencode

from jobferry.api.backend import BatchBackend, Capacity
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.backends.contract import (
    SUBMISSIONS_PER_CALL,
    BackendContext,
    Handle,
    Launch,
    Places,
    Report,
    counted,
)
from jobferry.backends.pod import records
from jobferry.backends.scheduler.driver import CANCEL_FAILED, seconds_back, token_in
from jobferry.backends.scheduler.slurm import Slurm, states
from jobferry.backends.scheduler.submitting import submit_error
from jobferry.backends.service import bundle
from jobferry.backends.service.gated import Gated, absent, instance_of, is_recorded
from jobferry.backends.service.slurmrest import replies, requests
from jobferry.backends.service.slurmrest.replies import Job
from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript.job_files import shell_path
from jobferry.jobscript.layout import JobFolder
from jobferry.kube.client import Object
from jobferry.lifecycle.evidence import Observation, Retryable, Stage, SubmitError
from jobferry.plan.builder import make_plan
from jobferry.plan.model import Plan
from jobferry.plan.resolved import ResolvedReferences

Shape = TypeVar("Shape", bound=replies.Reply)

# They go in a URL.
_CHECKS_PER_POLL = 20
_NAMES_PER_QUERY = 40
_FRESH_FOR = 600
_HISTORY_PATIENCE = 3600
_POLICY = "Job violates accounting/QOS policy"
_MAYBE_A_CAP = "slurmrestd does not say which limit the job meets, so it waits while the user has other jobs"
_BAD_TOKEN = ("authentication", "Zero Bytes were transmitted")


class SlurmRest(Gated):
    """Runs jobs on Slurm through slurmrestd."""

    noun = "Slurm job"
    capabilities = requests.Traits.capabilities

    def __init__(self, resource: BatchBackend, context: BackendContext) -> None:
        super().__init__(resource, context)
        assert self.spec.slurmrest
        self._user, self._traits = self.spec.slurmrest.user, requests.Traits(self.spec)
        self._traits.cluster_name = context.cluster_name
        self._root = (self.spec.work_root or "~/.jobferry").rstrip("/")
        self._version, self._has_history = replies.NEWEST, False
        self._live_ids: dict[str, set[str]] = {}
        """By token, from the latest listing and submissions. Ids are reused, so only these are acted on."""
        self._ended: set[str] = set()
        """The tokens whose jobs the latest good poll showed as over, or whose ids as other jobs'."""
        self._cancelled: dict[str, float] = {}
        """The ids whose cancel Slurm has taken, with the time at which each was last asked about."""
        self._strays: dict[str, float] = {}
        """By id: when a gated job that is not followed was first listed."""
        self._refusals: dict[str, str] = {}
        """By token: what Slurm said against letting it start, or against cancelling it."""
        self._history_failed: float | None = None
        """Since when accounting has not answered."""
        self._history_error = ""
        self._fresh: dict[str, tuple[str, float]] = {}
        """By id: the token and the time of a submission that no poll has asked about yet."""
        self._own_jobs = Capacity()

    @property
    def site(self) -> str:
        return f"slurmrest://{self._user}@{self._url.partition('://')[2]}"

    def _token_headers(self, token: str) -> Mapping[str, str]:
        return {"X-SLURM-USER-NAME": self._user, "X-SLURM-USER-TOKEN": token}

    def plan(self, job: BatchJob, resolved: ResolvedReferences) -> Plan:
        plan = make_plan(job, self.spec, self.capabilities, resolved)
        requests.native_fields(plan)
        return plan

    def places(self, plan: Plan) -> Places:
        folder = JobFolder.of(plan.job, self._root)
        work_dir = plan.working_dir or folder.work_dir(plan.job.status.run or 1)
        return Places(folder.path, work_dir, records.selector(plan.job))

    def throttle_group(self, launch: Launch) -> Hashable:
        # Too large a job is refused in the same words as one at a cap, and must not hold up the others.
        return super().throttle_group(launch), launch.plan.resources, launch.plan.time_limit

    def request_parts(self, launch: Launch) -> dict[str, str | bytes | Object]:
        return {**bundle.contents(self._traits, launch), "request": self._request(launch, "the files above")}

    async def inspect(self) -> Report:
        paths = (await self._ask("probe", "GET", "/openapi/v3")).read_as(replies.Paths)
        offered = paths.versions("slurm")
        if not (known := [one for one in offered if replies.OLDEST <= one <= replies.NEWEST]):
            message = (
                f"slurmrestd offers the API versions {sorted(offered)}, and jobferry speaks"
                f" v0.0.{replies.OLDEST} to v0.0.{replies.NEWEST}"
            )
            raise BackendError(NotReadyReason.SCHEDULER_NOT_FOUND, message)
        self._version = max(known)
        self._has_history = self._version in paths.versions("slurmdb")
        release = (await self._call("probe", "GET", "ping", replies.Ping)).release
        self._traits.version = release
        return Report(version=f"{release[:30]} (API v0.0.{self._version})")

    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        followed: set[str] = {handle.token for handle in handles}
        oldest = time.monotonic() - _FRESH_FOR
        self._fresh = {
            one: (token, at)
            for one, (token, at) in self._fresh.items()
            if token not in followed and at > oldest
        }
        jobs = await self._list()
        listed = self._own_by_token(jobs)
        live = {
            token: {str(job.job_id) for job in jobs if _stage(job) is not Stage.ENDED}
            for token, jobs in listed.items()
        }
        for native_id, (token, _) in self._fresh.items():
            live.setdefault(token, set()).add(native_id)
        self._live_ids = {token: ids for token, ids in live.items() if ids}
        found = {handle.token: _chosen(handle, listed.get(handle.token, [])) for handle in handles}
        missing = [handle for handle in handles if handle.instance and not found[handle.token]]
        past = await self._history(missing)
        ended = self._own_by_token(
            job for job in past or () if isinstance(job, Job) and _stage(job) is Stage.ENDED
        )
        found |= {handle.token: _chosen(handle, ended.get(handle.token, [])) for handle in missing}
        await self._sweep(handles, listed, followed)
        self._refusals = {token: words for token, words in self._refusals.items() if token in followed}
        why = f"not listed, and accounting does not answer: {self._history_error[:200]}"
        awaited = Observation(stage=Stage.ENDING, native_state=why)
        seen: dict[str, Observation] = {
            handle.token: awaited if past is None and handle.instance else absent(handle)
            for handle in handles
        }
        garbled: dict[str, replies.Garbled] = {
            token_in(job.name): job for job in (*(past or ()), *jobs) if isinstance(job, replies.Garbled)
        }
        seen |= {token: garbled[token].observation() for token in followed & garbled.keys()}
        seen |= {token: job.observation() for token, job in found.items() if job}
        for token in followed & garbled.keys():
            self._live_ids.setdefault(token, set()).add(str(garbled[token].job_id))
        self._ended = {token for token, one in seen.items() if one.stage is Stage.ENDED}
        in_use = {str(job.job_id) for job in jobs if isinstance(job, Job)}
        self._ended |= {h.token for h in missing if h.native_id in in_use}
        # A job that is seen to live on is cancelled again.
        unread = {str(job.job_id) for job in garbled.values()}
        self._cancelled = {one: at for one, at in self._cancelled.items() if one in unread}
        return seen | {
            token: replace(seen[token], detail=words)
            for token, words in self._refusals.items()
            if words and (seen[token].gated or (words.startswith(CANCEL_FAILED) and seen[token].is_live))
        }

    async def _list(self) -> Sequence[Job | replies.Garbled]:
        """Fetch the listing, and count the user's jobs in it."""
        # By default, a running job lists every core of its nodes. Earlier versions have no such flag.
        path = "jobs?flags=ALL" if self._version >= replies.FIRST_WITH_FLAGS else "jobs"
        listing = await self._call("list", "GET", path, replies.Jobs)
        if listing.errors or listing.jobs is None:
            raise _listing_error(listing)
        own = (job for job in listing.jobs if isinstance(job, Job) and job.user_name == self._user)
        self._own_jobs = counted(map(_stage, own))
        return listing.jobs

    async def capacity(self) -> Capacity:
        nodes = [
            node for node in (await self._call("capacity", "GET", "nodes", replies.Nodes)).nodes if node.is_up
        ]
        total, taken = sum(node.cpus for node in nodes), sum(node.alloc_cpus for node in nodes)
        return (
            self._own_jobs.but(total_cpus=total, free_cpus=max(0, total - taken)) if nodes else self._own_jobs
        )

    async def admit(self, handles: Sequence[Handle]) -> None:
        for handle in handles:
            for native_id in self._recorded_ids([handle]):
                body = requests.release(self._version)
                reply = await self._call("admit", "POST", f"job/{native_id}", replies.Reply, body)
                self._refusals[handle.token] = (
                    reply.words and f"Slurm refuses to set its start time: {reply.words}"
                )

    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        """Cancel the recorded jobs. Only a later listing shows that a job has gone without starting."""
        ids = {one: handle.token for handle in handles for one in self._recorded_ids([handle])}
        if even_if_started:
            ids |= {
                one: h.token
                for h in handles
                if (one := h.native_id) and is_recorded(h, one) and h.token not in self._ended
            }
        for native_id, token in ids.items():
            if native_id not in self._cancelled and (even_if_started or await self._gate_again(native_id)):
                words = await self._cancel(native_id)
                self._refusals[token] = words and f"{CANCEL_FAILED}: {words}"
                if not words:
                    self._cancelled[native_id] = 0
        return {handle.token for handle in handles if not handle.instance}

    async def confirm_ends(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        """Ask about cancelled jobs one by one.

        Each takes a request, so those that were asked about longest ago take turns.
        """
        ends: dict[str, Observation] = {}
        by_id = {one: h for h in handles for one in (*self._recorded_ids([h]), h.native_id) if one}
        for native_id in sorted(by_id, key=lambda one: self._cancelled.get(one, 0))[:_CHECKS_PER_POLL]:
            handle = by_id[native_id]
            if native_id in self._cancelled:
                self._cancelled[native_id] = time.monotonic()
            reply = await self._call("details", "GET", f"job/{native_id}", replies.Jobs)
            job = _chosen(handle, self._own_by_token(reply.jobs or ()).get(handle.token, []))
            if job and _stage(job) is Stage.ENDED:
                ends[handle.token] = job.observation()
        return ends

    async def log_tail(self, handle: Handle) -> tuple[list[str], list[str]]:
        return [], []

    async def remove(self, folders: Sequence[str]) -> dict[str, str]:
        return dict.fromkeys(folders, "slurmrestd gives no access to files")

    async def _submit(self, launch: Launch) -> Observation | SubmitError:
        root = shell_path(JobFolder(launch.handle.folder or "").root)
        script = bundle.script(self._traits, launch, root=root, report=requests.REPORT)
        submit = partial(
            self._call, "submit", "POST", "job/submit", replies.Submitted, self._request(launch, script)
        )
        reply = await submit()
        if _POLICY in reply.words and not reply.job_id:
            if await self._has_live_jobs():
                return Retryable(Reason.THROTTLED, f"{_MAYBE_A_CAP}: {reply.words}")
            # The last of them may have ended just now.
            reply = await submit()
        if not reply.job_id:
            return submit_error(
                Slurm.complaint(reply.words), "Slurm", reply.words, gave_up=bool(reply.errors)
            )
        native_id = str(reply.job_id)
        self._live_ids.setdefault(launch.handle.token, set()).add(native_id)
        self._fresh[native_id] = launch.handle.token, time.monotonic()
        return replace(states.observation(native_id, "PENDING"), instance=instance_of(native_id), gated=True)

    async def _has_live_jobs(self) -> bool:
        if not (self._fresh or self._own_jobs.queued_jobs or self._own_jobs.running_jobs):
            jobs = (job for job in await self._list() if isinstance(job, Job))
            return any(job.user_name == self._user and _stage(job) is not Stage.ENDED for job in jobs)
        return True

    def _request(self, launch: Launch, script: str) -> Object:
        name = self._traits.job_name(launch.handle)
        return requests.submission(self._version, self._traits, launch.plan, name, script)

    def _recorded_ids(self, handles: Sequence[Handle]) -> list[str]:
        return [one for h in handles for one in self._live_ids.get(h.token, ()) if is_recorded(h, one)]

    async def _gate_again(self, native_id: str) -> bool:
        body = requests.gate(self._version)
        return not (await self._call("cancel", "POST", f"job/{native_id}", replies.Reply, body)).errors

    async def _cancel(self, native_id: str) -> str:
        """Cancel one job, and return Slurm's error, if any."""
        reply = await self._call("cancel", "DELETE", f"job/{native_id}", replies.Reply)
        return reply.words if reply.errors else ""

    async def _sweep(
        self, handles: Sequence[Handle], listed: dict[str, list[Job]], followed: set[str]
    ) -> None:
        """Cancel the gated jobs that nobody will admit, since they would stay for good.

        The delay lets another backend on the same account admit its own.
        """
        now = time.monotonic()
        gated = {
            token: [str(job.job_id) for job in jobs if job.is_gated and _stage(job) is Stage.WAITING]
            for token, jobs in listed.items()
        }
        twins = [
            one for h in handles if h.instance for one in gated.get(h.token, ()) if not is_recorded(h, one)
        ]
        strays = (one for token, ids in gated.items() if token not in followed for one in ids)
        self._strays = {one: self._strays.get(one, now) for one in strays if one not in self._fresh}
        ripe = [one for one, since in self._strays.items() if now - since >= self.accounting_delay]
        for native_id in [*twins, *ripe][:SUBMISSIONS_PER_CALL]:
            if await self._gate_again(native_id):
                await self._cancel(native_id)

    async def _history(self, missing: Sequence[Handle]) -> list[Job | replies.Garbled] | None:
        """Ask accounting about these attempts, or return None while it is down.

        Accounting can show a job as running long after its end.
        """
        found: list[Job | replies.Garbled] = []
        names = itertools.chain.from_iterable(
            map(self._traits.possible_names, missing if self._has_history else ())
        )
        while chunk := list(itertools.islice(names, _NAMES_PER_QUERY)):
            if (jobs := await self._past_jobs(chunk, seconds_back(missing))) is None:
                self._history_failed = self._history_failed or time.monotonic()
                # slurmrestd offers accounting even on some sites that have none.
                return None if time.monotonic() - self._history_failed < _HISTORY_PATIENCE else []
            found += jobs
        self._history_failed = None
        return found

    def _own_by_token(self, jobs: Iterable[Job | replies.Garbled]) -> dict[str, list[Job]]:
        """Group the user's jobs by token. A job without a user counts too.

        Slurm names no user where it cannot resolve one, and accounting none that has no association.
        """
        grouped: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            if isinstance(job, Job) and job.user_name in (self._user, "") and job.token:
                grouped[job.token].append(job)
        return grouped

    async def _past_jobs(self, names: Sequence[str], seconds: int) -> Sequence[Job | replies.Garbled] | None:
        """Query accounting by name, or return None if it fails."""
        query = urlencode({"start_time": f"now-{seconds}", "job_name": ",".join(names), "skip_steps": "true"})
        try:
            response = await self._ask("history", "GET", f"/slurmdb/v0.0.{self._version}/jobs?{query}")
            reply = response.read_as(replies.PastJobs)
        except BackendError as error:
            self._history_error = str(error)
            return None
        self._history_error = reply.words
        return None if reply.errors and "Nothing found" not in reply.words else reply.jobs or []

    async def _call(
        self, call: str, method: str, path: str, shape: type[Shape], body: object = None
    ) -> Shape:
        return (await self._ask(call, method, f"/slurm/v0.0.{self._version}/{path}", body)).read_as(shape)


def _stage(job: Job) -> Stage:
    return states.STATES.get(job.job_state, (Stage.UNKNOWN,))[0]


def _chosen(handle: Handle, jobs: list[Job]) -> Job | None:
    """Pick the recorded job or, before one is recorded, the first that can still be recorded."""
    if handle.instance:
        return next((job for job in reversed(jobs) if is_recorded(handle, str(job.job_id))), None)
    usable = (job for job in jobs if not job.observation().removed_while_gated)
    return min(usable, key=lambda job: (job.is_gated, job.job_id), default=None)


def _listing_error(reply: replies.Reply) -> BackendError:
    """Explain an answer that has no list of jobs."""
    if any(words in reply.words for words in _BAD_TOKEN):
        return BackendError(
            NotReadyReason.AUTHENTICATION_FAILED, f"Slurm does not accept the token: {reply.words}"
        )
    if not reply.errors:
        return BackendError(NotReadyReason.UNREADABLE_REPLY, "slurmrestd's answer has no list of jobs")
    # Slurm 22.05 says the same in both cases.
    message = f"slurmctld is down, or does not accept the token: {reply.words}"
    return BackendError(NotReadyReason.SCHEDULER_DOWN, message)
