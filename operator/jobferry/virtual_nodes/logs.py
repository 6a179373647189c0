"""Streams a pod's log as a kubelet does."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from jobferry import clock
from jobferry.api.job import BatchJob
from jobferry.jobscript.container import LOG, TIMES
from jobferry.server.http import HttpError
from jobferry.server.reading import number
from jobferry.virtual_nodes.log_lines import Stamper, Times
from jobferry.virtual_nodes.site_files import MOST_BYTES, SiteFiles

TICK = 2
"""All followers look at the same moments, so that they share their sessions."""
_FIRST_WINDOW = 16384


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The options of a request for a log."""

    follow: bool = False
    timestamps: bool = False
    tail: int | None = None
    since: float | None = None
    limit: int | None = None

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "Wanted":
        since = clock.timestamp() - number(query, "sinceSeconds") if "sinceSeconds" in query else None
        try:
            since = datetime.fromisoformat(query["sinceTime"]).timestamp() if "sinceTime" in query else since
        except ValueError:
            raise HttpError(400, "sinceTime must be a time such as 2030-01-31T12:00:00Z") from None
        return cls(
            follow=query.get("follow") == "true",
            timestamps=query.get("timestamps") == "true",
            tail=number(query, "tailLines") if "tailLines" in query else None,
            since=since,
            limit=number(query, "limitBytes") if "limitBytes" in query else None,
        )


class LogStream:
    """Reads one pod's log for one caller. `latest` returns its job, and whether more can come."""

    def __init__(
        self, files: SiteFiles, wanted: Wanted, latest: Callable[[], tuple[BatchJob | None, bool]]
    ) -> None:
        self._files, self._wanted, self._latest = files, wanted, latest
        self._times = Times()
        self._stamper = Stamper(self._times)
        self._offset: int | None = None
        self._end: int | None = None
        """Where the log ended at the first read, since a job may write faster than this reads."""

    async def open(self) -> AsyncIterator[bytes]:
        """Read the first piece, so that an error still has a status, and return the whole stream."""
        return self._stream(*await self._next())

    async def _stream(self, data: bytes, is_last: bool) -> AsyncIterator[bytes]:
        left = self._wanted.limit
        while True:
            if data:
                yield data[:left]
            left = None if left is None else left - len(data)
            if is_last or (left is not None and left <= 0):
                return
            data, is_last = await self._next_patiently()

    async def _next_patiently(self) -> tuple[bytes, bool]:
        """Wait for more, unless there is some left. A follower outlasts an outage of the site."""
        if self._wanted.follow and (self._offset or 0) >= (self._end or 0):
            await _tick()
        try:
            return await self._next()
        except HttpError as error:
            if not (self._wanted.follow and error.status == 503):
                raise
            await _tick()
            return b"", False

    async def _next(self) -> tuple[bytes, bool]:
        """Read the next piece, and say whether it is the last."""
        # Decided before the read, so that the read has the last lines.
        job, may_grow = self._latest()
        if not (job and job.status.start_time):
            return b"", not (may_grow and self._wanted.follow)
        if self._offset is None:
            self._offset = await self._start(job)
        piece, _ = await asyncio.gather(self._files.of_attempt(job, LOG, self._offset), self._read_times(job))
        self._offset += len(piece.data)
        self._end = piece.size if self._wanted.follow or self._end is None else min(self._end, piece.size)
        is_last = self._offset >= self._end and not (may_grow and self._wanted.follow)
        if not self._wanted.timestamps:
            return piece.data, is_last
        return self._stamper.stamped(piece.data, piece.offset, _latest_time(job)), is_last

    async def _read_times(self, job: BatchJob) -> None:
        while self._wanted.timestamps or self._wanted.since is not None:
            before = self._times.read
            piece = await self._files.of_attempt(job, TIMES, before)
            self._times.add(piece.data)
            if self._times.read in (before, piece.size):
                return

    async def _start(self, job: BatchJob) -> int:
        """Find the offset of the first wanted line."""
        since, tail, start = self._wanted.since, self._wanted.tail, 0
        if since is not None:
            await self._read_times(job)
            if job.status.finished and _latest_time(job) < int(since):
                return await self._size(job)
            start = await self._line_start(job, self._times.first_since(since), 1)
        if tail is None:
            return start
        size = await self._size(job)
        # The break that ends the last line begins no other.
        return max(start, await self._line_start(job, size - 1, tail) if tail else size)

    async def _size(self, job: BatchJob) -> int:
        return (await self._files.of_attempt(job, LOG, 0, 0)).size

    async def _line_start(self, job: BatchJob, end: int, count: int) -> int:
        """Return the offset that follows the `count`th line break before `end`, or 0."""
        window = _FIRST_WINDOW
        while end > 0:
            start = max(0, end - window)
            data = (await self._files.of_attempt(job, LOG, start, end - start)).data
            if data and len(data) < end - start:
                # A round that many share gives each less.
                window = len(data)
                continue
            if (breaks := data.count(b"\n")) >= count:
                return start + len(data.rsplit(b"\n", count)[0]) + 1
            count, end, window = count - breaks, start, min(window * 4, MOST_BYTES)
        return 0


def _latest_time(job: BatchJob) -> int:
    return int((job.status.finish_time or clock.now()).timestamp())


async def _tick() -> None:
    await asyncio.sleep(TICK - clock.monotonic() % TICK)
