"""A backend for any batch system: a driver's commands, run over a transport, around a shared folder."""

import itertools
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from jobferry.api.backend import BatchBackend, Capacity
from jobferry.api.job import BatchJob
from jobferry.backends.contract import (
    SUBMISSIONS_PER_CALL,
    Backend,
    Failures,
    Handle,
    Hint,
    Launch,
    Places,
    Report,
    Services,
    record_line,
)
from jobferry.backends.driver import Driver, Entry, Replies, Steps
from jobferry.backends.material import Material
from jobferry.backends.plan import Plan
from jobferry.backends.planning import make_plan
from jobferry.backends.submitting import Submitter, folder_of
from jobferry.backends.tracing import is_plain, trace
from jobferry.lifecycle.evidence import Claim, Observation, Setback, Stage
from jobferry.remote.layout import JobFolder
from jobferry.remote.reading import Reader
from jobferry.remote.records import SEAL, Traces
from jobferry.remote.shell import Shell
from jobferry.remote.site import Site, Submission
from jobferry.remote.transport import Transport

# Keeps a command line far below the system's limit.
_IDS_PER_CANCEL = 5000


class BatchSystem(Backend):
    def __init__(
        self, resource: BatchBackend, driver: Driver, transport: Transport, services: Services
    ) -> None:
        super().__init__(resource)
        self.noun = f"{driver.title} job"
        self._driver, self._meter = driver, services.meter
        self._shell = Shell(transport, self.spec.setup)
        self._site = Site(
            self._shell, self.spec.work_root or "~/.jobferry", resource.metadata.uid + services.suffix
        )
        self._submitter = Submitter(driver, self._site, services.meter)
        self.reader = Reader(self._shell)
        self._live_ids: dict[str, tuple[str, ...]] = {}
        """By token, from the latest listing and receipts. Ids are reused, so only these are cancelled."""
        self._strays: dict[str, float] = {}
        """By id: when a job that lingers and is not followed was first listed."""
        self._own_jobs = Capacity()

    def plan(self, job: BatchJob, material: Material) -> Plan:
        return make_plan(job, self.spec, self._driver.abilities, material)

    async def inspect(self) -> Report:
        problem = await self._site.open()
        self._submitter.forget_limit()
        return replace(
            self._driver.parse_probe(await self._ask("probe", self._driver.probe_steps())), problem=problem
        )

    def places(self, plan: Plan) -> Places:
        if self._site.root is None:
            return Places(None, None, None)
        status = plan.job.status
        folder, run = JobFolder.of(plan.job.metadata, self._site.root, status.expiries), status.run or 1
        return Places(folder.path, plan.working_dir or folder.work_dir(run), folder.failures(run))

    def throttle_group(self, launch: Launch) -> Hashable:
        plan = launch.plan
        # A slow transfer must hold up no other job.
        if self.spec.stage_on == "Login" and (plan.material.sources or plan.job.spec.image):
            return plan.job.metadata.uid
        return plan.queue, plan.account, *plan.native_words

    async def submit(self, launches: Sequence[Launch]) -> dict[str, Observation | Setback]:
        answers = await self._submitter.submit(launches)
        for token, answer in answers.items():
            if isinstance(answer, Observation) and answer.native_id:
                self._live_ids[token] = (*self._live_ids.get(token, ()), answer.native_id)
        return answers

    def preview(self, launches: Sequence[Launch]) -> Submission:
        return self._submitter.preview(launches)

    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        listed = _by_token(await self._list({handle.token for handle in handles}))
        seen = {h.token: listed[h.token][0].observation for h in handles if is_plain(h, listed[h.token])}
        rest = [handle for handle in handles if handle.token not in seen]
        self._live_ids.update((token, (plain.native_id or "",)) for token, plain in seen.items())
        self._note_live_ids(listed, rest)

        traces = await self._site.read([folder_of(handle) for handle in rest])
        history, has_history = await self._history(rest, listed, traces)

        def conclude(handle: Handle) -> Observation:
            entries = [*listed[handle.token], *history[handle.token]]
            return trace(handle, entries, traces[handle.token], has_history=has_history)

        seen |= {handle.token: conclude(handle) for handle in rest}
        # Taking the claim tells a job that never started from a folder that is slow to show one.
        unclaimed = [
            h for h in rest if seen[h.token].stage is Stage.ENDED and seen[h.token].claim is Claim.FREE
        ]
        traces |= await self._site.read([folder_of(handle) for handle in unclaimed], seal=True)
        seen |= {handle.token: conclude(handle) for handle in unclaimed}

        records = {
            h: seen[h.token].record for h in rest if seen[h.token].stage in (Stage.ENDED, Stage.ABSENT)
        }
        due = [h for h, record in records.items() if record and record.outputs and record.outputs.under_way]
        await self._site.stage_outputs([folder_of(handle) for handle in due[:SUBMISSIONS_PER_CALL]])
        await self._cancel(
            native_id
            for handle in rest
            for native_id in self._useless_ids(listed[handle.token], traces[handle.token])
        )
        return seen

    async def capacity(self) -> Capacity:
        cpus = self._driver.parse_capacity(await self._ask("capacity", self._driver.capacity_steps()))
        return self._own_jobs.but(total_cpus=cpus.total, free_cpus=cpus.free) if cpus else self._own_jobs

    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        traces = await self._site.read([folder_of(handle) for handle in handles], seal=True)
        sealed = {token for token, found in traces.items() if found.holder == SEAL}
        tokens = traces if even_if_started else sealed
        await self._cancel(native_id for token in tokens for native_id in self._live_ids.pop(token, ()))
        # A seal in a purged folder does not show that the command never started. The next poll says so.
        return sealed - {handle.token for handle in handles if traces[handle.token].bare and handle.native_id}

    async def hints(self) -> list[Hint]:
        running = Observation(stage=Stage.RUNNING, native_state=self._driver.running_state, claim=Claim.HELD)
        return [
            Hint(hint.token, None if hint.ended else replace(running, native_id=hint.native_id))
            for hint in await self._site.await_hints()
        ]

    async def last_words(self, handle: Handle) -> tuple[list[str], list[str]]:
        return await self._site.last_words(folder_of(handle))

    async def record(self, failures: Sequence[Failures]) -> None:
        texts: dict[str, str] = defaultdict(str)
        for more in failures:
            if (tasks := more.job.status.tasks) and tasks.record:
                texts[tasks.record] += "".join(f"{record_line(*line)}\n" for line in more.lines)
        await self._site.append(texts)

    async def remove(self, folders: Sequence[str]) -> dict[str, str]:
        return await self._site.remove([JobFolder(path) for path in folders])

    async def credentials_changed(self) -> bool:
        return await self._shell.transport.changed()

    async def close(self) -> None:
        await self._shell.transport.close()

    async def _ask(self, call: str, steps: Steps) -> Replies:
        with self._meter.timing(call):
            replies = await self._shell.run(steps, login=True, prelude=self._driver.prelude)
        self._meter.called(call, len(replies))
        return replies

    async def _list(self, tokens: set[str]) -> Sequence[Entry]:
        listing = self._driver.parse_listing(await self._ask("list", self._driver.listing_steps()))
        self._own_jobs = Capacity(queued_jobs=listing.queued, running_jobs=listing.running)
        if self._driver.sweeps:
            await self._sweep(one for one in listing.entries if one.lingers and one.token not in tokens)
        entries = [entry for entry in listing.entries if entry.token in tokens]
        unreadable = {entry.token: entry for entry in listing.entries if entry.token not in tokens}
        for token in tokens - {entry.token for entry in entries} if unreadable else ():
            if stand_in := unreadable.get(token.partition(".")[0]):
                entries.append(replace(stand_in, token=token))
        steps = self._driver.detail_steps(entries) if entries else {}
        return self._driver.with_details(entries, await self._ask("details", steps)) if steps else entries

    async def _sweep(self, strays: Iterable[Entry]) -> None:
        """A twin that comes after its job has gone, or a job whose cancel was lost, would stay for good.

        The delay lets another backend on the same account read its own job's verdict first.
        """
        now, ids = time.monotonic(), filter(None, (entry.observation.native_id for entry in strays))
        self._strays = {native_id: self._strays.get(native_id, now) for native_id in ids}
        await self._cancel(one for one, since in self._strays.items() if now - since >= self.accounting_delay)

    async def _history(
        self, handles: Sequence[Handle], listed: dict[str, list[Entry]], traces: dict[str, Traces]
    ) -> tuple[dict[str, list[Entry]], bool]:
        """Accounting's entries for the jobs that the listing lacks, and whether the site has accounting."""
        missing = []
        for handle in handles:
            holder = traces[handle.token].holder
            ids = [entry.observation.native_id for entry in listed[handle.token]]
            if holder not in (None, SEAL, *ids):
                missing.append(replace(handle, native_id=holder))
            elif not ids:
                missing.append(handle)
        steps = self._driver.history_steps(missing) if missing else {}
        history = self._driver.parse_history(await self._ask("history", steps)) if steps else None
        return _by_token(history.entries if history else []), history is not None

    def _note_live_ids(self, listed: dict[str, list[Entry]], handles: Sequence[Handle]) -> None:
        for handle in handles:
            live = (
                entry.observation
                for entry in listed[handle.token]
                if entry.observation.stage is not Stage.ENDED
            )
            self._live_ids.pop(handle.token, None)
            if ids := {seen.native_id for seen in live if seen.native_id}:
                self._live_ids[handle.token] = tuple(ids)

    @staticmethod
    def _useless_ids(entries: list[Entry], traces: Traces) -> list[str]:
        """Twins that can no longer take the claim, and jobs that are over but stay in the queue."""
        return [
            seen.native_id
            for entry in entries
            if (seen := entry.observation).native_id
            and (
                entry.lingers or (seen.stage is Stage.WAITING and traces.holder not in (None, seen.native_id))
            )
        ]

    async def _cancel(self, native_ids: Iterable[str]) -> None:
        """The reply is not read: only a later listing shows that a job has gone."""
        ids = iter(sorted(set(native_ids)))
        while chunk := list(itertools.islice(ids, _IDS_PER_CANCEL)):
            await self._ask("cancel", {"cancel": self._driver.cancel_command(chunk)})


def _by_token(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    grouped: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        grouped[entry.token].append(entry)
    return grouped
