"""Submits each job with a start time that never comes, and brings that forward for the recorded one."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlencode

from jobferry.api.backend import BatchBackend, Capacity
from jobferry.api.job import BatchJob
from jobferry.backends.contract import SUBMISSIONS_PER_CALL, Handle, Launch, Places, Report, Services, counted
from jobferry.backends.driver import job_name, seconds_back, token_in
from jobferry.backends.material import Material
from jobferry.backends.plan import Plan
from jobferry.backends.planning import make_plan
from jobferry.backends.pod import records
from jobferry.backends.service import bundle
from jobferry.backends.service.gated import Gated, absent, instance_of, is_recorded
from jobferry.backends.slurm import Slurm, states
from jobferry.backends.slurmrest import replies, requests
from jobferry.backends.slurmrest.replies import Job
from jobferry.backends.submitting import setback
from jobferry.errors import BackendError, Trouble
from jobferry.kube import Object
from jobferry.lifecycle.evidence import Observation, Setback, Stage
from jobferry.remote.job_files import shell_path
from jobferry.remote.layout import JobFolder

Shape = TypeVar("Shape", bound=replies.Reply)

# They go in a URL.
_NAMES_PER_QUERY = 100
_FRESH_FOR = 600
_HISTORY_PATIENCE = 3600
_BAD_TOKEN = ("authentication", "Zero Bytes were transmitted")


class SlurmRest(Gated):
    noun = "Slurm job"
    abilities = requests.Traits.abilities

    def __init__(self, resource: BatchBackend, services: Services) -> None:
        super().__init__(resource, services)
        assert self.spec.slurmrest
        self._user, self._traits = self.spec.slurmrest.user, requests.Traits(self.spec)
        self._root = (self.spec.work_root or "~/.jobferry").rstrip("/")
        self._version, self._has_history = replies.NEWEST, False
        self._live_ids: dict[str, set[str]] = {}
        """By token, from the latest listing and submissions. Ids are reused, so only these are acted on."""
        self._strays: dict[str, float] = {}
        """By id: when a gated job that is not followed was first listed."""
        self._refusals: dict[str, str] = {}
        """By token: what Slurm said against letting it start."""
        self._history_failed: float | None = None
        """Since when accounting has not answered."""
        self._history_trouble = ""
        self._fresh: dict[str, tuple[str, float]] = {}
        """By id: the token and the time of a submission that no poll has asked about yet."""
        self._own_jobs = Capacity()

    @property
    def site(self) -> str:
        return f"slurmrest://{self._user}@{self._url.partition('://')[2]}"

    def _token_headers(self, token: str) -> Mapping[str, str]:
        return {"X-SLURM-USER-NAME": self._user, "X-SLURM-USER-TOKEN": token}

    def plan(self, job: BatchJob, material: Material) -> Plan:
        plan = make_plan(job, self.spec, self.abilities, material)
        requests.native_fields(plan)
        return plan

    def places(self, plan: Plan) -> Places:
        folder = JobFolder.of(plan.job.metadata, self._root, plan.job.status.expiries)
        work_dir = plan.working_dir or folder.work_dir(plan.job.status.run or 1)
        return Places(folder.path, work_dir, records.selector(plan.job))

    def preview(self, launch: Launch) -> dict[str, str | bytes | Object]:
        return {**bundle.contents(self._traits, launch), "request": self._request(launch, "the files above")}

    async def inspect(self) -> Report:
        paths = (await self._ask("probe", "GET", "/openapi/v3")).read_as(replies.Paths)
        offered = paths.versions("slurm")
        if not (known := [one for one in offered if replies.OLDEST <= one <= replies.NEWEST]):
            message = (
                f"slurmrestd offers the API versions {sorted(offered)}, and jobferry speaks"
                f" v0.0.{replies.OLDEST} to v0.0.{replies.NEWEST}"
            )
            raise BackendError(Trouble.SCHEDULER_NOT_FOUND, message)
        self._version = max(known)
        self._has_history = self._version in paths.versions("slurmdb")
        release = (await self._call("probe", "GET", "ping", replies.Ping)).release
        return Report(version=f"{release[:30]} (API v0.0.{self._version})")

    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        followed, oldest = {handle.token for handle in handles}, time.monotonic() - _FRESH_FOR
        self._fresh = {
            one: (token, at)
            for one, (token, at) in self._fresh.items()
            if token not in followed and at > oldest
        }
        listing = await self._call("list", "GET", "jobs", replies.Jobs)
        if listing.errors or listing.jobs is None:
            raise _trouble(listing)
        own = [job for job in listing.jobs if job.user_name == self._user]
        self._own_jobs = counted(_stage(job) for job in own)
        listed = self._own_by_token(listing.jobs)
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
        found |= {handle.token: _chosen(handle, (past or {}).get(handle.token, [])) for handle in missing}
        await self._sweep(handles, listed, followed)
        self._refusals = {token: words for token, words in self._refusals.items() if token in followed}
        why = f"not listed, and accounting does not answer: {self._history_trouble[:200]}"
        awaited = Observation(stage=Stage.ENDING, native_state=why)
        seen = {
            handle.token: awaited if past is None and handle.instance else absent(handle)
            for handle in handles
        }
        seen |= {token: job.observation() for token, job in found.items() if job}
        return seen | {
            token: replace(seen[token], detail=f"Slurm refuses to set its start time: {words}")
            for token, words in self._refusals.items()
            if words and seen[token].gated
        }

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
                self._refusals[handle.token] = reply.words

    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        """Only a later listing shows that a job has gone without starting."""
        for native_id in self._recorded_ids(handles):
            if even_if_started or await self._gate_again(native_id):
                await self._cancel(native_id)
        return {handle.token for handle in handles if not handle.instance}

    async def last_words(self, handle: Handle) -> tuple[list[str], list[str]]:
        return [], []

    async def remove(self, folders: Sequence[str]) -> dict[str, str]:
        return dict.fromkeys(folders, "slurmrestd gives no access to files")

    async def _submit(self, launch: Launch) -> Observation | Setback:
        root = shell_path(JobFolder(launch.handle.folder or "").root)
        script = bundle.script(self._traits, launch, root=root, report=requests.REPORT)
        reply = await self._call(
            "submit", "POST", "job/submit", replies.Submitted, self._request(launch, script)
        )
        if not reply.job_id:
            return setback(Slurm.complaint(reply.words), "Slurm", reply.words)
        native_id = str(reply.job_id)
        self._live_ids.setdefault(launch.handle.token, set()).add(native_id)
        self._fresh[native_id] = launch.handle.token, time.monotonic()
        return replace(states.observation(native_id, "PENDING"), instance=instance_of(native_id), gated=True)

    def _request(self, launch: Launch, script: str) -> Object:
        return requests.submission(self._version, self._traits, launch.plan, job_name(launch.handle), script)

    def _recorded_ids(self, handles: Sequence[Handle]) -> list[str]:
        return [one for h in handles for one in self._live_ids.get(h.token, ()) if is_recorded(h, one)]

    async def _gate_again(self, native_id: str) -> bool:
        body = requests.gate(self._version)
        return not (await self._call("cancel", "POST", f"job/{native_id}", replies.Reply, body)).errors

    async def _cancel(self, native_id: str) -> None:
        await self._call("cancel", "DELETE", f"job/{native_id}", replies.Reply)

    async def _sweep(
        self, handles: Sequence[Handle], listed: dict[str, list[Job]], followed: set[str]
    ) -> None:
        """Gated jobs that nobody will admit would stay for good.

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

    async def _history(self, missing: Sequence[Handle]) -> dict[str, list[Job]] | None:
        """None while accounting is down. It can show a job as running long after its end."""
        found: list[Job] = []
        names = map(job_name, missing if self._has_history else ())
        while chunk := list(itertools.islice(names, _NAMES_PER_QUERY)):
            if (jobs := await self._past_jobs(chunk, seconds_back(missing))) is None:
                self._history_failed = self._history_failed or time.monotonic()
                # slurmrestd offers accounting even on some sites that have none.
                return None if time.monotonic() - self._history_failed < _HISTORY_PATIENCE else {}
            found += jobs
        self._history_failed = None
        return self._own_by_token(job for job in found if _stage(job) is Stage.ENDED)

    def _own_by_token(self, jobs: Iterable[Job]) -> dict[str, list[Job]]:
        """Slurm names no user where it cannot resolve one, and accounting none that has no association."""
        grouped: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            if job.user_name in (self._user, "") and (token := token_in(job.name)):
                grouped[token].append(job)
        return grouped

    async def _past_jobs(self, names: Sequence[str], seconds: int) -> Sequence[Job] | None:
        query = urlencode({"start_time": f"now-{seconds}", "job_name": ",".join(names), "skip_steps": "true"})
        try:
            response = await self._ask("history", "GET", f"/slurmdb/v0.0.{self._version}/jobs?{query}")
            reply = response.read_as(replies.PastJobs)
        except BackendError as error:
            self._history_trouble = str(error)
            return None
        self._history_trouble = reply.words
        return None if reply.errors and "Nothing found" not in reply.words else reply.jobs or []

    async def _call(
        self, call: str, method: str, path: str, shape: type[Shape], body: object = None
    ) -> Shape:
        return (await self._ask(call, method, f"/slurm/v0.0.{self._version}/{path}", body)).read_as(shape)


def _stage(job: Job) -> Stage:
    return states.STATES.get(job.job_state, (Stage.UNKNOWN,))[0]


def _chosen(handle: Handle, jobs: list[Job]) -> Job | None:
    """The recorded job or, before one is recorded, the first that can still be."""
    if handle.instance:
        return next((job for job in reversed(jobs) if is_recorded(handle, str(job.job_id))), None)
    usable = (job for job in jobs if not job.observation().lapsed)
    return min(usable, key=lambda job: (job.is_gated, job.job_id), default=None)


def _trouble(reply: replies.Reply) -> BackendError:
    if any(words in reply.words for words in _BAD_TOKEN):
        return BackendError(Trouble.AUTHENTICATION_FAILED, f"Slurm does not accept the token: {reply.words}")
    if not reply.errors:
        return BackendError(Trouble.UNREADABLE_REPLY, "slurmrestd's answer has no list of jobs")
    # Slurm 22.05 says the same in both cases.
    message = f"slurmctld is down, or does not accept the token: {reply.words}"
    return BackendError(Trouble.SCHEDULER_DOWN, message)
