"""Submits each job with an input file missing, and uploads that file for the recorded one."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from jobferry.api.backend import BatchBackend, Capacity
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.api.token import Token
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
from jobferry.backends.service import bundle
from jobferry.backends.service.arc import replies, xrsl
from jobferry.backends.service.arc.sessions import API, SessionFolders
from jobferry.backends.service.gated import Gated, absent, instance_of, is_recorded
from jobferry.errors import NotReadyReason, Refusal, Unanswered
from jobferry.jobscript.job_files import MASKS
from jobferry.jobscript.layout import JobFolder
from jobferry.jobscript.records import parse_record
from jobferry.kube.client import Object
from jobferry.lifecycle.evidence import (
    NO_REPORT,
    Ambiguous,
    Claim,
    Observation,
    Refused,
    Retryable,
    Stage,
    SubmitError,
)
from jobferry.plan.builder import make_plan
from jobferry.plan.model import Plan
from jobferry.plan.resolved import ResolvedReferences

_ROOT = "SESSION"
"""Stands for the session folder of each attempt."""
_RECORD_BYTES, _TAIL_BYTES = 2**17, 2**14
_FULL = "No more jobs allowed"
_REFUSALS = ("description", "parse", "queue", "runtime environment", "not supported", "unsupported")


@dataclass
class _Known:
    """What this process has learnt of an attempt's ARC job."""

    native_id: str
    admitted: bool = False
    has_run: bool = False
    verdict: Observation | None = None

    @property
    def is_settled(self) -> bool:
        """True if the verdict is final.

        A-REX answers 404 for any file that it fails to open, so a missing one is looked for again.
        """
        seen, record = self.verdict, self.verdict.record if self.verdict else None
        if seen and seen.claim is Claim.SEALED:
            return True
        return bool(record and not (record.outputs and record.outputs.error == NO_REPORT))


class Arc(Gated):
    """Runs jobs on an ARC compute element. A job's gate is an input file that is uploaded last."""

    noun = "ARC job"
    capabilities = xrsl.Traits.capabilities

    def __init__(self, resource: BatchBackend, context: BackendContext) -> None:
        super().__init__(resource, context)
        assert self.spec.arc
        self.takes_back, self._traits = self.spec.arc.shared_session_dir, xrsl.Traits(self.spec)
        self.sessions = SessionFolders(self._ask)
        self.files = self.sessions
        self._known: dict[str, _Known] = {}
        """By token."""
        self._polled: set[Token] = set()
        self._own_jobs = Capacity()

    @property
    def site(self) -> str:
        return f"arc://{self._url.partition('://')[2]}"

    def _token_headers(self, token: str) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {token}"}

    def plan(self, job: BatchJob, resolved: ResolvedReferences) -> Plan:
        if job.spec.queue_timeout and not self.takes_back:
            message = "A backend of type arc cannot honour spec.queueTimeout without arc.sharedSessionDir"
            raise Refusal(message, Reason.UNSUPPORTED)
        return make_plan(job, self.spec, self.capabilities, resolved)

    def places(self, plan: Plan) -> Places:
        folder = JobFolder.of(plan.job, _ROOT)
        return Places(folder.path, plan.working_dir, records.selector(plan.job))

    def request_parts(self, launch: Launch) -> dict[str, str | bytes | Object]:
        return {**bundle.contents(self._traits, launch), "request": xrsl.description(launch)}

    async def inspect(self) -> Report:
        return Report(
            version=(await self._site("probe")).find("ComputingEndpoint", "ImplementationVersion") or None
        )

    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        known = await self._identify(handles)
        jobs = await self.sessions.act("list", "status", (one.native_id for one in known.values()))
        if not known:
            await self.sessions.all()
        await self._confirm_starts([(one, jobs[one.native_id]) for one in known.values() if not one.has_run])
        seen = {
            token: replies.live(job.id, job.state, admitted=one.admitted)
            for token, one in known.items()
            if (job := jobs[one.native_id]).code != 404 and job.state != replies.GONE
        }
        due = [h for h in handles if h.token in seen and seen[h.token].stage is Stage.ENDED]
        await self._read_verdicts([(h, known[h.token]) for h in due if not known[h.token].is_settled])
        seen |= {h.token: known[h.token].verdict or replace(seen[h.token], stage=Stage.ENDING) for h in due}
        self._own_jobs = counted(one.stage for one in seen.values())
        return {handle.token: seen.get(handle.token) or absent(handle) for handle in handles}

    async def capacity(self) -> Capacity:
        site = await self._site("capacity")
        if (total := site.count("TotalSlots")) is None:
            return self._own_jobs
        used = sum(site.count(f"SlotsUsedBy{kind}Jobs") or 0 for kind in ("Grid", "Local"))
        return self._own_jobs.but(total_cpus=total, free_cpus=max(0, total - used))

    async def admit(self, handles: Sequence[Handle]) -> None:
        for _, known in self._recorded(handles):
            known.admitted = await self.sessions.put("admit", known.native_id, xrsl.GATE, b"1")

    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        sealed: set[str] = {handle.token for handle in handles if not handle.instance}
        ids = []
        for handle, known in self._recorded(handles):
            if even_if_started or await self._take_back(handle, known):
                ids.append(known.native_id)
        await self.sessions.act("cancel", "kill", ids)
        return sealed

    async def log_tail(self, handle: Handle) -> tuple[list[str], list[str]]:
        offsets = defaultdict[str, int](lambda: -_TAIL_BYTES)
        read = partial(self.sessions.logs, handle.folder or "", handle.token, offsets, _TAIL_BYTES)
        # A job that ran has both streams, and A-REX's 404 does not prove that one is missing.
        if len(pieces := await read()) < 2:
            pieces = await read()
        masks = (
            await self._text(handle, self._known[handle.token], "masks")
            if handle.token in self._known
            else ""
        )
        return [piece.data.decode(errors="replace") for piece in pieces.values()], masks.splitlines()

    async def remove(self, folders: Sequence[str]) -> dict[str, str]:
        """Clean the ARC jobs of these folders."""
        await self.sessions.act("clean", "clean", await self._without_twins(folders))
        return {}

    async def keep(self, notes: Mapping[str, str]) -> dict[str, str]:
        """Leave the ARC jobs of these folders to the site's own expiry, less the values of Secrets."""
        left, folders = {}, {xrsl.label(folder): folder for folder in notes}
        for native_id, name in (await self._without_twins(list(notes))).items():
            folder = folders[name.label]
            for path in (f"{bundle.inside_root(folder, Token(name.token))}/{MASKS}", xrsl.SCRIPT):
                if not await self.sessions.delete(native_id, path):
                    left[folder] = (
                        f"ARC did not let {path}, which can hold Secrets, be removed from job {native_id}"
                    )
        return left

    async def _without_twins(self, folders: Sequence[str]) -> dict[str, xrsl.Name]:
        """Find the ARC jobs of these folders, and kill each twin that still waits at its gate."""
        ids = await self.sessions.of(*folders)
        states = await self.sessions.act("clean", "status", ids)
        await self.sessions.act(
            "clean", "kill", (one for one in ids if states[one].state in replies.BEFORE_QUEUE)
        )
        return ids

    async def _submit(self, launch: Launch) -> Observation | SubmitError:
        text, headers = xrsl.description(launch).encode(), {"Content-Type": "application/rsl"}
        response = await self._ask("submit", "POST", f"{API}/jobs?action=new", text, headers=headers)
        if _FULL in response.phrase:
            return Retryable(Reason.THROTTLED, f"ARC takes no more jobs for now: {_FULL}")
        job, *_ = [*response.read_as(replies.Jobs).job, replies.Job()]
        if job.code != 201 or not job.id:
            if any(words in job.reason.lower() for words in _REFUSALS):
                return Refused(Reason.REJECTED, f"ARC refused the job: {job.reason}")
            return Ambiguous(job.reason or "ARC gave no reason", transient=False)
        self.sessions.names[job.id] = xrsl.Name.of(launch)
        limit = math.ceil(launch.plan.time_limit or 0)
        script = bundle.script(self._traits, launch, root='"$PWD"', time_limit=limit, keeps_masks=True)
        if not await self.sessions.put("upload", job.id, xrsl.SCRIPT, script.encode()):
            return Ambiguous("ARC did not take the job's script", transient=False)
        self._known.setdefault(launch.handle.token, _Known(job.id))
        return replies.live(job.id, job.state, admitted=False)

    async def _site(self, call: str) -> replies.Site:
        return (await self._ask(call, "GET", f"{API}/info")).read_as(replies.Site)

    async def _identify(self, handles: Sequence[Handle]) -> dict[str, _Known]:
        """Find the ARC job of each attempt, by token.

        A job that is not recorded is never adopted, since its script may not have arrived.
        """
        tokens = {handle.token for handle in handles}
        for token in self._polled - tokens:
            self._known.pop(token, None)
        self._polled, known = tokens, self._known
        sought = {
            h.instance: h
            for h in handles
            if h.instance and not (h.token in known and is_recorded(h, known[h.token].native_id))
        }
        ids = [handle.native_id for handle in sought.values() if handle.native_id]
        if not all(handle.native_id and is_recorded(handle, handle.native_id) for handle in sought.values()):
            ids += await self.sessions.all()
        for handle in sought.values():
            known.pop(handle.token, None)
        for one in ids:
            name, wanted = self.sessions.names.get(one), sought.get(instance_of(one))
            if wanted and (name is None or name.token == wanted.token):
                known[wanted.token] = _Known(one)
        return {token: known[token] for token in tokens if token in known}

    def _recorded(self, handles: Sequence[Handle]) -> list[tuple[Handle, _Known]]:
        """Pair each attempt with its ARC job, where that is the recorded one."""
        pairs = ((handle, self._known.get(handle.token)) for handle in handles)
        return [(handle, known) for handle, known in pairs if known and is_recorded(handle, known.native_id)]

    async def _take_back(self, handle: Handle, known: _Known) -> bool:
        """Make sure that the command never starts, and return True if that worked.

        A job takes its claim and then looks for a tombstone. This leaves the tombstone and then looks for the
        claim.
        """
        native_id = known.native_id
        if not self.takes_back:
            return not known.admitted and await self.sessions.size(native_id, xrsl.GATE) is None
        if not await self.sessions.put("cancel", native_id, _tombstone(handle), b"1"):
            return False
        return await self.sessions.size(native_id, _path(handle, "claim")) is None

    async def _read_verdicts(self, ended: list[tuple[Handle, _Known]]) -> None:
        """Read how these jobs ended. If there are very many, the rest wait for the next poll."""
        ended = ended[: 4 * SUBMISSIONS_PER_CALL]
        jobs = await self.sessions.act("details", "info", (known.native_id for _, known in ended))
        for handle, known in ended:
            activity = jobs[known.native_id].activity
            if activity and activity.name and replies.STAGES.get(activity.state) is Stage.ENDED:
                try:
                    known.verdict = await self._with_record(
                        handle, known, replies.ended(known.native_id, activity)
                    )
                except Unanswered as error:
                    # One job's file must not hold up the others.
                    if error.reason is NotReadyReason.UNREACHABLE:
                        raise

    async def _confirm_starts(self, jobs: list[tuple[_Known, replies.Job]]) -> None:
        """Check that the jobs which are listed as RUNNING have started.

        A-REX calls any job in the batch system RUNNING, until its information provider has looked.
        """
        new = [(known, job) for known, job in jobs if job.state == "RUNNING"]
        details = await self.sessions.act("details", "info", (job.id for _, job in new))
        for known, job in new:
            activity = details[job.id].activity
            job.state = activity.state if activity and activity.name else "OTHER"
            known.has_run = job.state == "RUNNING"

    async def _with_record(self, handle: Handle, known: _Known, seen: Observation) -> Observation:
        """Add the exit record from the job's session folder, or find that the job was sealed."""
        if seen.claim is Claim.SEALED:
            return seen
        text = await self._text(handle, known, "exit")
        if "\noutputs Node\n" in text:
            text += await self._text(handle, known, "staged-outputs")
        if record := parse_record(text, xrsl.JOB_ID):
            return bundle.with_record(seen, record)
        sealed = (
            self.takes_back
            and await self.sessions.size(known.native_id, _tombstone(handle)) is not None
            and await self.sessions.size(known.native_id, _path(handle, "claim")) is None
        )
        return replace(seen, claim=Claim.SEALED) if sealed else seen

    async def _text(self, handle: Handle, known: _Known, name: str) -> str:
        piece = await self.sessions.piece(known.native_id, _path(handle, name), 0, _RECORD_BYTES)
        return piece.data.decode(errors="replace") if piece else ""


def _path(handle: Handle, name: str) -> str:
    return f"{bundle.inside_root(handle.folder or '', handle.token)}/{name}"


def _tombstone(handle: Handle) -> str:
    return JobFolder(handle.folder or "").tombstone.removeprefix(f"{_ROOT}/")
