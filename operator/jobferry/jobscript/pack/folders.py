"""The operator's side of the batches of packed tasks on a site: read them, and seal them or their tasks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from shlex import join, quote

from jobferry.api import indexes
from jobferry.api.token import ISSUED_TOKEN, Token
from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript.layout import FORMAT_MARKS, AttemptFolder, JobFolder
from jobferry.jobscript.pack import records
from jobferry.jobscript.pack.records import Records
from jobferry.jobscript.records import SEAL
from jobferry.lifecycle.array.refill import LARGEST_BATCH
from jobferry.transport.shell import Shell
from jobferry.transport.shell_source import fill, load

# Of one job's records. With so few jobs in a session, a reply stays below its limit whatever jobs write.
_MOST_BYTES, _JOBS_PER_SESSION = 6 * 2**20, 8
_SHARED = [load("jobferry.jobscript", name) for name in ("refresh.sh", "login/caution.sh")]
_OWN = fill(load(__package__, "login.sh"), most_bytes=_MOST_BYTES, largest=LARGEST_BATCH, seal=SEAL)
FUNCTIONS = "\n".join([*_SHARED, load(__package__, "sealing.sh"), _OWN])

_MARKS = re.compile(r"^batch (\S+)(.*)$", re.MULTILINE)
_SEALED = re.compile(r" sealed\.([0-9]{1,4})\b")
_FILE = re.compile(rf"(\w+)/records\.({ISSUED_TOKEN})")


@dataclass
class BatchTraces:
    """What a batch's folder shows."""

    has_files: bool = False
    is_published: bool = False
    is_swept: bool = False
    sealed_from: int | None = None
    records: dict[str, Records] = field(default_factory=dict)
    """By allocation."""
    is_whole: bool = False
    """All of its records have been read."""


class PackFolders:
    """Works on the folders of packed batches. Each method calls the shell functions in login.sh."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    async def read(self, folders: Sequence[AttemptFolder]) -> dict[Token, BatchTraces]:
        batches: dict[JobFolder, list[Token]] = {}
        for one in folders:
            batches.setdefault(one.job, []).append(one.token)
        found: dict[Token, BatchTraces] = {}
        for start in range(0, len(batches), _JOBS_PER_SESSION):
            jobs = [*batches][start : start + _JOBS_PER_SESSION]
            steps = {
                job.path: join(["jf_enter_job", job.root, job.path, *FORMAT_MARKS])
                + f"\n{join(['jf_read_batches', *batches[job]])} | head -c {_MOST_BYTES}"
                for job in jobs
            }
            for job, reply in zip(
                jobs, (await self._shell.run(steps, prelude=FUNCTIONS)).values(), strict=True
            ):
                if reply.status:
                    raise BackendError(
                        NotReadyReason.WORK_ROOT_UNUSABLE, f"Cannot read workRoot: {reply.words}"
                    )
                found |= _parse(reply.out, batches[job])
        return found

    async def seal(self, folders: Sequence[AttemptFolder]) -> None:
        """Keep the workers from claiming further tasks. The next read shows whether that has worked."""
        await self._shell.run(
            {one.token: join(["jf_seal_batch", one.path]) for one in folders}, prelude=FUNCTIONS
        )

    async def claims(self, folders: Sequence[AttemptFolder]) -> dict[Token, dict[str, int]]:
        """Read the positions that each allocation has claimed, leaving out a batch that cannot be read."""
        steps: dict[str, str] = {
            one.token: f"cd {quote(one.path)} && jf_at=0 && jf_list_claims" for one in folders
        }
        replies = await self._shell.run(steps, prelude=FUNCTIONS)
        return {
            Token(token): records.parse_claims(one.out) for token, one in replies.items() if not one.status
        }

    async def seal_tasks(self, wanted: Mapping[AttemptFolder, int]) -> dict[Token, Records]:
        """Keep these positions from starting, and say which were sealed and which had started."""
        steps: dict[str, str] = {
            one.token: f"cd {quote(one.path)} && "
            + join(["jf_seal_tasks", *map(str, indexes.members(positions))])
            for one, positions in wanted.items()
            if positions
        }
        replies = await self._shell.run(steps, prelude=FUNCTIONS)
        return {Token(token): records.parse(reply.out, SEAL) for token, reply in replies.items()}


def _parse(text: str, tokens: Sequence[Token]) -> dict[Token, BatchTraces]:
    head, *parts = re.split(r"(?:^|\n)==> (.+) <==\n", text)
    is_whole, is_swept = parts[-2:] == ["whole", ""], head.startswith("swept")
    found = {token: BatchTraces(is_swept=is_swept, is_whole=is_whole) for token in tokens}
    for token, marks in _MARKS.findall(head):
        if traces := found.get(token):
            traces.has_files, traces.is_published = "job.sh" in marks.split(), "published" in marks.split()
            traces.sealed_from = max(map(int, _SEALED.findall(marks)), default=None)
    for name, content in zip(parts[::2], parts[1::2], strict=True):
        if (file := _FILE.fullmatch(name)) and (traces := found.get(Token(file[1]))):
            traces.records.setdefault(file[2], records.parse(content, file[2]))
    return found
