"""A backend for any batch system: a driver's commands, run over a transport, around a shared folder."""

import contextlib
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from jobferry import clock
from jobferry.api import units
from jobferry.api.backend import BatchBackend, Capacity, QueueLimits
from jobferry.api.job import BatchJob
from jobferry.api.token import Token
from jobferry.backends.contract import (
    INSPECTION_INTERVAL,
    SUBMISSIONS_PER_CALL,
    Backend,
    BackendContext,
    Failures,
    Handle,
    Hint,
    Launch,
    Places,
    Preview,
    Report,
    record_line,
)
from jobferry.backends.scheduler import renaming
from jobferry.backends.scheduler.cancels import Cancels, claimed_id, ended_long_ago
from jobferry.backends.scheduler.driver import Driver, ListedJob, Listing, Replies, Steps
from jobferry.backends.scheduler.files import SharedFolderFiles
from jobferry.backends.scheduler.journal import SharedFolderJournal
from jobferry.backends.scheduler.packs import PackedBatches
from jobferry.backends.scheduler.submitting import Submitter, folder_of
from jobferry.backends.scheduler.tracing import is_plain, is_purged, trace
from jobferry.errors import BackendError
from jobferry.jobscript.layout import JobFolder
from jobferry.jobscript.ledger import Ledger
from jobferry.jobscript.reading import MAX_READ
from jobferry.jobscript.records import SEAL, Traces
from jobferry.jobscript.site import FAST, SLOW, HintPace, Site
from jobferry.lifecycle.evidence import Claim, Observation, Stage, SubmitError
from jobferry.plan.builder import make_plan
from jobferry.plan.model import Plan
from jobferry.plan.resolved import ResolvedReferences
from jobferry.transport.base import Transport
from jobferry.transport.shell import Shell

T = TypeVar("T")

# Keeps a command line far below the system's limit.
_IDS_PER_CANCEL = 5000
# The longest that a result waits for accounting to count the job's steps.
_USAGE_DELAY = timedelta(seconds=10)
_QUEUES_INTERVAL = 3600
_CALLS = {
    "queues": "list of queues",
    "probe": "version command",
    "list": "listing",
    "details": "listing",
    "history": "accounting",
    "usage": "accounting",
    "cancel": "cancel command",
    "capacity": "list of nodes",
}


class BatchSystem(Backend):
    """Runs a driver's commands on a login node, and checks their answers against the shared folder."""

    needs_folder = has_slow_hints = True
    journal: SharedFolderJournal

    def __init__(
        self, resource: BatchBackend, driver: Driver, transport: Transport, context: BackendContext
    ) -> None:
        super().__init__(resource)
        self.noun = f"{driver.title} job"
        self._driver, self._meter, self.transport = driver, context.meter, transport
        driver.cluster_name = context.cluster_name
        self._shell = Shell(transport, self.spec.setup)
        self._site = Site(
            self._shell, self.spec.work_root or "~/.jobferry", resource.metadata.uid + context.suffix
        )
        self._submitter = Submitter(driver, self._site, context.meter)
        self._packs = PackedBatches(self._shell, self._site.entries)
        self.files = SharedFolderFiles(self._shell, self._site)
        self.ledger = Ledger(self._shell, self.files.work_dir_reader(), self._site)
        self.journal = SharedFolderJournal(self._site, self.site, self.accounting_delay, context.is_read)
        self._live_ids: dict[str, tuple[str, ...]] = {}
        """By token, from the latest listing and receipts. Ids are reused, so these are cancelled first."""
        self._followed: set[Token] = set()
        """The attempts that this object has submitted, or has seen before their end."""
        self._cancels = Cancels()
        self._strays: dict[str, float] = {}
        """By id: when a job that needs a cancel and is not followed was first listed."""
        self._own_jobs = Capacity()
        self._queues: Sequence[QueueLimits] = ()
        self._queues_due = -math.inf

    def plan(self, job: BatchJob, resolved: ResolvedReferences) -> Plan:
        return make_plan(job, self.spec, self._driver.capabilities, resolved)

    async def inspect(self) -> Report:
        # One inspection may fail, and an operator may restart, before other clusters take this one for lost.
        interval = max(INSPECTION_INTERVAL, units.seconds(self.spec.poll_interval))
        survey = await self._site.open(alive_for=2.5 * interval)
        self.journal.surveyed(survey)
        self._submitter.forget_limit()
        with self._noting_failure():
            report = self._driver.parse_probe(await self._ask("probe", self._driver.probe_steps()))
            await self._refresh_queues()
        return replace(report, problem=survey.problem or report.problem, queues=self._queues)

    async def _refresh_queues(self) -> None:
        """Read the queues' limits if that is due. An answer of no use leaves those that are known."""
        if clock.monotonic() >= self._queues_due and (steps := self._driver.queue_steps()):
            self._queues = self._driver.parse_queues(await self._ask("queues", steps)) or self._queues
            self._queues_due = clock.monotonic() + (_QUEUES_INTERVAL if self._queues else INSPECTION_INTERVAL)

    def places(self, plan: Plan) -> Places:
        if self._site.root is None:
            return Places(None, None, None)
        folder, run = JobFolder.of(plan.job, self._site.root), plan.job.status.run or 1
        return Places(folder.path, plan.working_dir or folder.work_dir(run), folder.failures(run))

    def throttle_group(self, launch: Launch) -> Hashable:
        plan = launch.plan
        # No limit of the scheduler's concerns a batch of packed tasks.
        if launch.handle.tasks:
            return "packed"
        # A slow transfer must hold up no other job.
        if self.spec.stage_on == "Login" and (plan.resolved.sources or plan.job.spec.image):
            return plan.job.metadata.uid
        return plan.queue, plan.account, *plan.native_words

    async def submit(self, launches: Sequence[Launch]) -> dict[str, Observation | SubmitError]:
        for launch in launches:
            self.journal.will_write(launch.handle.namespace, launch.handle.name)
            self._followed.add(launch.handle.token)
        answers = await self._submitter.submit(launches)
        self._packs.add(launch.handle for launch in launches if launch.handle.token in answers)
        for token, answer in answers.items():
            if isinstance(answer, Observation) and answer.native_id not in (None, token):
                assert answer.native_id
                self._live_ids[token] = (*self._live_ids.get(token, ()), answer.native_id)
        return answers

    def preview(self, launches: Sequence[Launch]) -> Preview:
        packed, jobs = _split(launches, lambda launch: launch.handle.tasks)
        first = self._submitter.preview(jobs)
        tasks = (
            {f"batch/{name}": text for name, text in self._submitter.preview(packed).files.items()}
            if packed
            else {}
        )
        return Preview(parts={**first.files, **tasks}, folder=first.folder.path, command=first.command)

    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        self.journal.forget_orphans(handle.folder for handle in handles)
        self._packs.keep_only(handles)
        self._followed &= {handle.token for handle in handles}
        batches, jobs = _split(handles, _is_packed)
        with self._noting_failure():
            seen = await self._observe([*jobs, *self.journal.orphans_attempts()])
        await self.journal.clean_up_orphans(seen)
        return seen | await self._packs.observe(batches, seen)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Tell the record of cancels when a poll fails, since its ids are then out of date."""
        try:
            yield
        except BackendError:
            self._cancels.poll_failed()
            raise

    async def _observe(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        """Poll: list the jobs, then read folders and accounting for those that the listing leaves open.

        It also seals attempts that ended without a claim, starts the staging that is due on the login node,
        and cancels jobs that can no longer do anything.
        """
        entries, listing = await self._list({handle.token for handle in handles})
        listed = _by_token(entries)
        seen: dict[str, Observation] = {
            h.token: listed[h.token][0].observation for h in handles if is_plain(h, listed[h.token])
        }
        rest = [handle for handle in handles if handle.token not in seen]
        self._live_ids.update((token, (plain.native_id or "",)) for token, plain in seen.items())

        traces = await self._site.read([folder_of(handle) for handle in rest])
        namesakes = renaming.namesakes([h for h in rest if not listed[h.token]], listing, traces)
        renamed = (
            renaming.moved(rest, namesakes, traces)
            if self._driver.lists_folders
            else renaming.renamed(namesakes, traces)
        )
        listed |= {token: [replace(namesakes[token], token=token)] for token in renamed}
        self._note_live_ids(listed, rest)
        history = await self._history(rest, listed, traces)
        past, gap = (_by_token(history.entries), history.gap) if history else ({}, "")

        def conclude(handle: Handle) -> Observation:
            entries = [*listed[handle.token], *past.get(handle.token, ())]
            return trace(handle, entries, traces[handle.token], has_history=bool(history), gap=gap)

        seen |= {handle.token: conclude(handle) for handle in rest}
        # Taking the claim tells a job that never started from a folder that is slow to show one.
        unclaimed = [
            h for h in rest if seen[h.token].stage is Stage.ENDED and seen[h.token].claim is Claim.FREE
        ]
        traces |= await self._site.read([folder_of(handle) for handle in unclaimed], seal=True)
        seen |= {handle.token: conclude(handle) for handle in unclaimed}

        over = {h.token for h in rest if seen[h.token].stage in (Stage.ENDED, Stage.ABSENT)}
        self._followed.update(handle.token for handle in handles if handle.token not in over)
        # A status from a backup does not know that its attempt was taken back, expired or replaced.
        odd = [
            h
            for h in rest
            if h.token not in self._followed or (not h.withdrawing and _was_given_up(seen[h.token]))
        ]
        journal = await self._site.entries({folder_of(handle).job for handle in odd})
        seen |= {h.token: replace(seen[h.token], entry=journal[folder_of(h).job]) for h in odd}

        seen |= await self._with_usage({handle.token: seen[handle.token] for handle in rest})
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
        return self._cancels.polled(seen, [handle.token for handle in rest], namesakes.keys() - renamed)

    async def _with_usage(self, seen: Mapping[str, Observation]) -> dict[str, Observation]:
        """Add what accounting has counted to the jobs that have run and ended, in one call for all."""
        ended = {
            token: one
            for token, one in seen.items()
            if one.native_id
            and one.claim is Claim.HELD
            and (one.stage is Stage.ENDED or (one.record and one.stage is Stage.ABSENT))
        }
        steps = self._driver.usage_steps([one.native_id or "" for one in ended.values()])
        counted = self._driver.parse_usage(await self._ask("usage", steps)) if steps else None
        if counted is None:
            return {}
        found = {}
        for token, one in ended.items():
            usage = counted.get(one.native_id or "")
            finished = one.record and one.record.finished
            # A job that accounting has not heard of at all may have had steps too.
            if (not usage or usage.is_behind) and finished and abs(clock.now() - finished) < _USAGE_DELAY:
                found[token] = replace(one, stage=Stage.ENDING)
            if usage:
                found[token] = replace(
                    found.get(token, one),
                    step_cpu_seconds=usage.step_cpu_seconds,
                    max_memory=usage.max_memory,
                    allotment=usage.allotment,
                )
        return found

    async def capacity(self) -> Capacity:
        cpus = self._driver.parse_capacity(await self._ask("capacity", self._driver.capacity_steps()))
        return self._own_jobs.but(total_cpus=cpus.total, free_cpus=cpus.free) if cpus else self._own_jobs

    async def stop(self, handles: Sequence[Handle], *, even_if_started: bool) -> set[str]:
        batches, handles = _split(handles, _is_packed)
        await self._packs.seal(batches)
        traces = await self._site.read([folder_of(handle) for handle in handles], seal=True)
        sealed = {token for token, found in traces.items() if found.holder == SEAL}
        ids = await self._ids([h for h in handles if even_if_started or h.token in sealed], traces)
        # Some cancel commands fail for a job that has ended, which must not hide that the others were taken.
        for has_ended in (False, True):
            group = {token: traces[token] for token in ids if bool(traces[token].record) == has_ended}
            error = await self._cancel(native_id for token in group for native_id in ids[token])
            self._cancels.sent(group, error)
            for token in () if error else group:
                self._live_ids.pop(token, None)
        # A seal in a purged folder does not show that the command never started. The next poll says so.
        return sealed - {handle.token for handle in handles if is_purged(handle, traces[handle.token])}

    async def confirm_ends(self, handles: Sequence[Handle]) -> dict[str, Observation]:
        batches, jobs = _split(handles, _is_packed)
        traces = await self._site.read([folder_of(handle) for handle in jobs])
        ends = {token: end for token, found in traces.items() if (end := self._cancels.end(token, found))}
        self._packs.add(jobs)
        return ends | await self._packs.observe(batches, ends)

    async def _ids(self, handles: Sequence[Handle], traces: dict[str, Traces]) -> dict[str, set[str]]:
        """Find the ids to cancel, by token: those last listed, or the one in the claim, status or receipt."""
        ids: dict[str, set[str]] = {}
        nameless = []
        for handle in handles:
            found = traces[handle.token]
            if listed := self._live_ids.get(handle.token):
                if self._cancels.is_seeing or not ended_long_ago(found):
                    ids[handle.token] = set(listed)
            elif self._cancels.needs_recorded_id(handle.token, found):
                if native_id := claimed_id(found) or handle.native_id:
                    ids[handle.token] = {native_id}
                else:
                    nameless.append(handle)
        ids |= await self._submitter.announced_ids(nameless)
        return {token: own for token, own in ids.items() if own}

    async def hints(self) -> list[Hint]:
        return await self._hints(FAST)

    async def slow_hints(self) -> list[Hint]:
        return await self._hints(SLOW)

    async def _hints(self, pace: HintPace) -> list[Hint]:
        running = Observation(stage=Stage.RUNNING, native_state=self._driver.running_state, claim=Claim.HELD)
        of_workers, hints = _split(await self._site.await_hints(pace), lambda hint: hint.is_news)
        news = await self._packs.news({hint.token for hint in of_workers})
        return [
            *(
                Hint(Token(one.token), None if one.ended else replace(running, native_id=one.native_id))
                for one in hints
            ),
            *(Hint(Token(token), seen) for token, seen in news.items()),
        ]

    async def log_tail(self, handle: Handle) -> tuple[list[str], list[str]]:
        return await self._site.log_tail(folder_of(handle))

    async def record(self, failures: Sequence[Failures]) -> None:
        texts: dict[str, str] = defaultdict(str)
        for more in failures:
            if (tasks := more.job.status.tasks) and tasks.record:
                texts[tasks.record] += "".join(f"{record_line(*line)}\n" for line in more.lines)
        await self._site.append(texts)

    async def recorded(self, job: BatchJob, indexes: Collection[int]) -> str:
        assert self.files
        folder, _, name = ((job.status.tasks and job.status.tasks.record) or "").rpartition("/")
        piece = await self.files.work_dir_reader().piece(folder, [name], -MAX_READ) if folder else None
        text = piece.data.decode(errors="replace") if piece else ""
        return text.partition("\n")[2] if piece and piece.offset else text

    async def remove(self, folders: Sequence[str]) -> dict[str, str]:
        self.journal.forget_orphans(folders)
        return await self._site.remove([JobFolder(path) for path in folders])

    async def keep(self, notes: Mapping[str, str]) -> dict[str, str]:
        return await self._site.keep({JobFolder(path): note for path, note in notes.items()})

    async def credentials_changed(self) -> bool:
        return await self._shell.transport.changed()

    async def close(self) -> None:
        await self._shell.transport.close()

    async def _ask(self, call: str, steps: Steps) -> Replies:
        """Run a driver's steps in a login shell. `call` names them in the metrics and in errors."""
        with self._meter.timing(call):
            replies = await self._shell.run(
                steps, login=True, prelude=self._driver.prelude, what=f"{self._driver.title}'s {_CALLS[call]}"
            )
        self._meter.called(call, len(replies))
        return replies

    async def _list(self, tokens: set[Token]) -> tuple[Sequence[ListedJob], Listing]:
        """List the user's jobs, and return the rows with these tokens and the whole listing."""
        listing = self._driver.parse_listing(await self._ask("list", self._driver.listing_steps()))
        self._own_jobs = Capacity(queued_jobs=listing.queued, running_jobs=listing.running)
        if self._driver.sweeps:
            await self._sweep(one for one in listing.entries if one.needs_cancel and one.token not in tokens)
        entries = _with_stand_ins(listing.entries, tokens)
        steps = self._driver.detail_steps(entries) if entries else {}
        detailed = self._driver.with_details(entries, await self._ask("details", steps)) if steps else entries
        return detailed, listing

    async def _sweep(self, strays: Iterable[ListedJob]) -> None:
        """Cancel jobs that are over but stay in the queue, and that this backend does not follow.

        A twin that comes after its job has gone, or a job whose cancel was lost, would stay for good. The
        delay lets another backend on the same account read its own job's verdict first.
        """
        now, ids = clock.monotonic(), filter(None, (entry.observation.native_id for entry in strays))
        self._strays = {native_id: self._strays.get(native_id, now) for native_id in ids}
        await self._cancel(one for one, since in self._strays.items() if now - since >= self.accounting_delay)

    async def _history(
        self, handles: Sequence[Handle], listed: dict[str, list[ListedJob]], traces: dict[str, Traces]
    ) -> Listing | None:
        """Ask accounting about the jobs that the listing lacks. None where the site has no accounting."""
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
        tokens = {handle.token for handle in missing}
        return history and replace(history, entries=_with_stand_ins(history.entries, tokens))

    def _note_live_ids(self, listed: dict[str, list[ListedJob]], handles: Sequence[Handle]) -> None:
        """Remember which ids of these attempts the listing shows as live, for a later cancel."""
        for handle in handles:
            if any(entry.observation.is_garbled for entry in listed[handle.token]):
                continue
            live = (
                entry.observation
                for entry in listed[handle.token]
                if entry.observation.stage is not Stage.ENDED
            )
            self._live_ids.pop(handle.token, None)
            if ids := {seen.native_id for seen in live if seen.native_id}:
                self._live_ids[handle.token] = tuple(ids)

    @staticmethod
    def _useless_ids(entries: list[ListedJob], traces: Traces) -> list[str]:
        """Return the ids of twins that cannot take the claim, and of jobs that are over but still queued."""
        return [
            seen.native_id
            for entry in entries
            if (seen := entry.observation).native_id
            and (
                entry.needs_cancel
                or (seen.stage is Stage.WAITING and traces.holder not in (None, seen.native_id))
            )
        ]

    async def _cancel(self, native_ids: Iterable[str]) -> str:
        """Cancel these ids, and return the scheduler's error, or nothing if it accepted all of them.

        The jobs may not have ended yet.
        """
        ids, error = iter(sorted(set(native_ids))), ""
        while chunk := list(itertools.islice(ids, _IDS_PER_CANCEL)):
            replies = await self._ask("cancel", {"cancel": self._driver.cancel_command(chunk)})
            if replies["cancel"].status:
                error = replies["cancel"].words[-300:]
        return error


def _split(items: Sequence[T], test: Callable[[T], object]) -> tuple[list[T], list[T]]:
    """Return the items that pass a test, and the others."""
    return [*filter(test, items)], [*itertools.filterfalse(test, items)]


def _is_packed(handle: Handle) -> bool:
    return bool(handle.tasks)


def _was_given_up(seen: Observation) -> bool:
    return not seen.record and (seen.purged or seen.claim is Claim.SEALED)


def _with_stand_ins(listed: Sequence[ListedJob], tokens: set[Token]) -> list[ListedJob]:
    """Pick the entries for these tokens. An array's unreadable row stands for each task that has none."""
    entries = [entry for entry in listed if entry.token in tokens]
    unreadable = {entry.token: entry for entry in listed if entry.observation.is_garbled}
    for token in tokens - {entry.token for entry in entries} if unreadable else ():
        if stand_in := unreadable.get(token.batch):
            entries.append(replace(stand_in, token=token))
    return entries


def _by_token(entries: Iterable[ListedJob]) -> dict[str, list[ListedJob]]:
    grouped: dict[str, list[ListedJob]] = defaultdict(list)
    for entry in entries:
        grouped[entry.token].append(entry)
    return grouped
