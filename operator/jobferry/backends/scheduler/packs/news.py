"""Follows the batches of packed tasks on one site, and settles those of allocations that have ended."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from jobferry import clock
from jobferry.api import indexes
from jobferry.api.token import Token
from jobferry.backends.contract import Handle
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.jobscript.pack.folders import BatchTraces, PackFolders
from jobferry.jobscript.pack.records import Records
from jobferry.jobscript.records import SEAL
from jobferry.lifecycle.array.refill import LARGEST_BATCH
from jobferry.lifecycle.evidence import EarlierRun, Observation, PackNews, Stage
from jobferry.transport.shell import Shell

# A node that is cut off may claim further tasks after its allocation has been settled.
_SETTLED_FOR = 600


@dataclass
class _Batch:
    handle: Handle
    seen: Observation | None = None
    settled: dict[str, int] = field(default_factory=dict)
    """By allocation that is over, the size of its records when its claims were last looked at."""
    settled_at: float = 0
    sealed: int = 0
    begun: dict[str, int] = field(default_factory=dict)
    """By allocation, the positions that it may have started, whatever its records say."""
    strangers: frozenset[str] = frozenset()
    """The allocations with open records that the job's status lacks."""
    entry: EarlierRun | None = None
    """The job's entry in the journal, from when the latest of those appeared."""

    @property
    def folder(self) -> AttemptFolder:
        return AttemptFolder(JobFolder(self.handle.folder or ""), self.handle.token)

    @property
    def is_spent(self) -> bool:
        news = self.seen and self.seen.pack
        return bool(news and not self.handle.live & ~(news.succeeded | news.failed | news.returned))


class PackedBatches:
    """Remembers the live batches and allocations, so that a worker's hint can be answered without a poll."""

    def __init__(
        self, shell: Shell, entries: Callable[[Collection[JobFolder]], Awaitable[dict[JobFolder, EarlierRun]]]
    ) -> None:
        self._folders, self._entries = PackFolders(shell), entries
        self._batches: dict[Token, _Batch] = {}
        self._allocations: dict[str, Handle] = {}
        self._over: set[str] = set()
        # A later read must never be overtaken by an earlier one.
        self._reading = asyncio.Lock()

    def keep_only(self, handles: Sequence[Handle]) -> None:
        """Go by the attempts of a poll that begins now."""
        tokens = {handle.token for handle in handles if handle.pack}
        self._batches = {token: batch for token, batch in self._batches.items() if token in tokens}
        self._allocations = {}
        self._over &= tokens
        self.add(handles)

    def add(self, handles: Iterable[Handle]) -> None:
        for handle in handles:
            if handle.slots:
                self._allocations[handle.token] = handle
            elif handle.tasks:
                batch = self._batches.setdefault(handle.token, _Batch(handle))
                # An adopted status brings back tasks that had been counted, and that no settling has covered.
                if handle.live & ~batch.handle.live:
                    batch.settled, batch.settled_at = {}, 0
                batch.handle = handle

    async def observe(
        self, batches: Sequence[Handle], seen: Mapping[str, Observation]
    ) -> dict[str, Observation]:
        """Read these batches. `seen` is what has just been learned of allocations, among other attempts."""
        if not batches and not self._allocations:
            return {}
        async with self._reading:
            self.add(batches)
            for token in self._allocations.keys() & seen.keys():
                is_over = seen[token].stage in (Stage.ENDED, Stage.ABSENT)
                (self._over.add if is_over else self._over.discard)(token)
            return await self._read([self._batches[handle.token] for handle in batches])

    async def news(self, allocations: Collection[str]) -> dict[str, Observation]:
        """Read the batches of these allocations' jobs, and return those that have changed."""
        folders = {self._allocations[token].folder for token in allocations if token in self._allocations}
        if not folders:
            return {}
        async with self._reading:
            batches = [
                one for one in self._batches.values() if one.handle.folder in folders and not one.is_spent
            ]
            before = {one.handle.token: one.seen for one in batches}
            after = await self._read(batches)
        return {
            token: seen for token, seen in after.items() if seen.native_id and seen != before[Token(token)]
        }

    async def seal(self, batches: Sequence[Handle]) -> None:
        await self._folders.seal([_Batch(handle).folder for handle in batches])

    async def _read(self, batches: Sequence[_Batch]) -> dict[str, Observation]:
        traces = await self._folders.read([one.folder for one in batches])
        if due := [one for one in batches if self._needs_settling(one, traces[one.handle.token])]:
            await self._settle(due, traces)
            # A task that ended before its seal has had its log removed, and shows only in the records.
            traces |= await self._folders.read([one.folder for one in due])
        await self._look_up_strangers(batches, traces)
        found: dict[str, Observation] = {}
        for batch in batches:
            token = batch.handle.token
            found[token] = batch.seen = replace(self._observation(batch, traces[token]), entry=batch.entry)
        return found

    async def _look_up_strangers(
        self, batches: Sequence[_Batch], traces: Mapping[Token, BatchTraces]
    ) -> None:
        """Read the journal, since an allocation that a status lacks has either ended or followed a backup."""
        strangers = [
            frozenset(owner for owner, one in found.items() if not one.is_closed) - self._allocations.keys()
            for found in (traces[batch.handle.token].records for batch in batches)
        ]
        pairs = [*zip(batches, strangers, strict=True)]
        entries = await self._entries({batch.folder.job for batch, own in pairs if own - batch.strangers})
        for batch, own in pairs:
            batch.strangers, batch.entry = own, entries.get(batch.folder.job, batch.entry)

    def _is_over(self, allocation: str) -> bool:
        return allocation in self._over or allocation not in self._allocations

    def _unsettled(self, batch: _Batch, traces: BatchTraces) -> set[str]:
        """Return the allocations that are over, and may have claimed tasks that their records do not show."""
        return {
            owner
            for owner, records in traces.records.items()
            if self._is_over(owner) and not records.is_closed and batch.settled.get(owner) != records.size
        }

    def _needs_settling(self, batch: _Batch, traces: BatchTraces) -> bool:
        if not (traces.is_whole and traces.has_files):
            return False
        is_old = not batch.settled_at or clock.monotonic() > batch.settled_at + _SETTLED_FOR
        has_failed = any(self._is_over(owner) and not one.is_closed for owner, one in traces.records.items())
        # Where the records have been purged, only the claims tell of the tasks that a seal did not return.
        has_gaps = traces.sealed_from is not None and _unaccounted(batch, traces)
        is_alone = not any(one.folder == batch.handle.folder for one in self._running())
        return bool(self._unsettled(batch, traces) or (is_old and has_failed) or (has_gaps and is_alone))

    def _running(self) -> list[Handle]:
        return [handle for token, handle in self._allocations.items() if token not in self._over]

    async def _settle(self, batches: Sequence[_Batch], traces: Mapping[Token, BatchTraces]) -> None:
        """Seal the tasks that allocations have claimed before they ended, and note which had started."""
        claims = await self._folders.claims([one.folder for one in batches])
        open_claims: dict[Token, dict[str, int]] = {token: {} for token in claims}
        for batch in batches:
            found = traces[token := batch.handle.token]
            for owner, claimed in claims.get(token, {}).items():
                left, records = claimed & _unaccounted(batch, found), found.records.get(owner)
                if owner == SEAL or not self._is_over(owner):
                    continue
                if records and not records.is_closed:
                    open_claims[token][owner] = left
                else:
                    batch.begun[owner] = batch.begun.get(owner, 0) | left
        wanted = {one.folder: sum(open_claims.get(one.handle.token, {}).values()) for one in batches}
        answers = await self._folders.seal_tasks(wanted)
        for batch in batches:
            if (token := batch.handle.token) not in claims:
                continue
            answer = answers.get(token, Records())
            batch.sealed, batch.settled_at = batch.sealed | answer.returned, clock.monotonic()
            for owner, records in traces[token].records.items():
                left = open_claims[token].get(owner, 0)
                batch.begun[owner] = batch.begun.get(owner, 0) | left & answer.started
                if self._is_over(owner) and not left & ~(answer.started | answer.returned):
                    batch.settled[owner] = records.size

    def _observation(self, batch: _Batch, traces: BatchTraces) -> Observation:
        ends = {position: end for one in traces.records.values() for position, end in one.ends.items()}
        failed = indexes.of(ends)
        succeeded = _union(one.succeeded for one in traces.records.values()) & ~failed
        started, taken = {}, succeeded | failed
        for owner in {**traces.records, **batch.begun}:
            own = traces.records.get(owner, Records()).started | batch.begun.get(owner, 0)
            if own := own & ~taken:
                started[owner], taken = own, taken | own
        # Without all of the records, a sealed task may be one that has ended and left nothing.
        returned = _union(one.returned for one in traces.records.values()) | batch.sealed
        returned = (returned if traces.is_whole else 0) | _sealed_rest(traces)
        own_job = {token for token in self._over if self._allocations[token].folder == batch.handle.folder}
        over = {*own_job, *filter(self._is_over, {**traces.records, **batch.begun})}
        is_published = traces.has_files and (traces.is_published or bool(traces.records))
        unsettled = self._unsettled(batch, traces) if traces.has_files else set()
        news = PackNews(
            is_sealed=traces.sealed_from is not None,
            is_bare=traces.is_whole and not traces.has_files,
            is_swept=traces.is_swept,
            succeeded=succeeded,
            failed=failed,
            returned=returned & ~taken,
            started=started,
            ends=ends,
            settled=frozenset(over - unsettled if traces.is_whole else ()),
        )
        if is_published:
            return Observation(stage=Stage.WAITING, native_id=batch.handle.token, pack=news)
        return Observation(stage=Stage.ABSENT, pack=news)


def _unaccounted(batch: _Batch, traces: BatchTraces) -> int:
    """Return the live positions that no record and no seal tells of."""
    told = (
        one.started | one.returned | one.succeeded | indexes.of(one.ends) for one in traces.records.values()
    )
    return batch.handle.live & ~_union([*told, *batch.begun.values(), batch.sealed, _sealed_rest(traces)])


def _sealed_rest(traces: BatchTraces) -> int:
    return (
        0 if traces.sealed_from is None else indexes.below(LARGEST_BATCH) & ~indexes.below(traces.sealed_from)
    )


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)
