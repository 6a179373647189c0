"""Reads the logs of pods from their sites. However many ask, a login gets one session at a time."""

import asyncio
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from jobferry.api.job import BatchJob
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.errors import BackendError
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.jobscript.reading import FileReader, Piece, Unreadable
from jobferry.server.http import HttpError
from jobferry.server.reading import shared_folder_of
from jobferry.virtual_nodes.jobs import TERMINATION_LOG

MOST_BYTES = 2**20
"""Of one read."""
_ROUND_BYTES, _ROUND_READS = 8 * 2**20, 500
_MESSAGE_BYTES = 4096
_GATHERING = 0.05


@dataclass(frozen=True)
class _Read:
    path: str
    offset: int
    """A negative one counts from the end."""
    length: int


class SiteFiles:
    """Gathers the reads of each login into rounds. Its methods raise `HttpError`."""

    def __init__(self, backends: BackendReconciler) -> None:
        self._backends = backends
        self._rounds = WeakKeyDictionary[FileReader, _Rounds]()

    async def of_attempt(self, job: BatchJob, name: str, offset: int, length: int = MOST_BYTES) -> Piece:
        """Read a part of a file in the folder of a job's attempt. One that is absent is empty."""
        if not (attempt := job.status.attempt) or not attempt.placement.folder:
            return Piece(0, 0, b"")
        folder = AttemptFolder(JobFolder(attempt.placement.folder), attempt.token)
        return await self._read(job, _Read(f"{folder.path}/{name}", offset, length))

    async def termination_message(self, job: BatchJob) -> str:
        if not (attempt := job.status.attempt) or not attempt.placement.folder:
            return ""
        path = f"{JobFolder(attempt.placement.folder).work_dir(job.status.run or 1)}/{TERMINATION_LOG}"
        return (await self._read(job, _Read(path, -_MESSAGE_BYTES, _MESSAGE_BYTES))).data.decode(
            errors="replace"
        )

    async def _read(self, job: BatchJob, read: _Read) -> Piece:
        assert job.status.attempt
        place = job.status.attempt.placement
        await self._backends.reach(job.metadata.namespace, job)
        if not (running := self._backends.at(place, job.metadata.namespace)):
            raise HttpError(410, f"Backend {place.name} is gone. The log is in {place.folder} on the site")
        reader = shared_folder_of(running, "keeps no logs").work_dir_reader()
        try:
            return await self._rounds.setdefault(reader, _Rounds()).read(reader, read)
        except (BackendError, Unreadable) as error:
            raise HttpError(503, f"Backend {place.name} cannot read the log: {error}") from error


class _Rounds:
    """A round measures all files in one session, and in a second reads those that have more to give."""

    def __init__(self) -> None:
        self._waiting: dict[_Read, asyncio.Future[Piece | BackendError | Unreadable]] = {}
        self._task: asyncio.Task[None] | None = None

    async def read(self, reader: FileReader, read: _Read) -> Piece:
        if read not in self._waiting:
            self._waiting[read] = asyncio.get_running_loop().create_future()
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._serve(reader))
        if isinstance(answer := await asyncio.shield(self._waiting[read]), Exception):
            raise answer
        return answer

    async def _serve(self, reader: FileReader) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHERING)
            taken = {read: self._waiting.pop(read) for read in [*self._waiting][:_ROUND_READS]}
            answers: list[Piece | BackendError | Unreadable] = [Unreadable("the read broke off")] * len(taken)
            try:
                answers = [*await _pieces(reader, [*taken])]
            except (BackendError, Unreadable) as error:
                answers = [error] * len(taken)
            finally:
                for future, answer in zip(taken.values(), answers, strict=True):
                    future.set_result(answer)


async def _pieces(reader: FileReader, reads: list[_Read]) -> list[Piece]:
    sizes = await reader.sizes([*{read.path for read in reads}])
    found = {read: sizes.get(read.path, 0) for read in reads}
    starts = {
        read: max(0, read.offset + size) if read.offset < 0 else read.offset for read, size in found.items()
    }
    wanted = [read for read in reads if read.length and starts[read] < found[read]]
    share = _ROUND_BYTES // max(1, len(wanted))
    ranges = [(one.path, starts[one], min(one.length, share, found[one] - starts[one])) for one in wanted]
    data = dict(zip(wanted, await reader.ranges(ranges) if ranges else [], strict=True))
    if not all(data.values()):
        raise Unreadable("the site sent none of a file. Does it have tail, head and base64?")
    return [Piece(found[read], starts[read], data.get(read, b"")) for read in reads]
