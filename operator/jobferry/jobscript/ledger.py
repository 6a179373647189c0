"""A site's record of what each namespace's jobs have used. It outlives the jobs, and the cluster.

ROOT/usage/NAMESPACE/YYYYMM has a line for each charge that ended in that month: its start and its end in
seconds since 1970, and then the job's name and the charge as JSON. A charge may be there more than once.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from shlex import join

from jobferry.api.charges import Charge
from jobferry.api.schema import Model
from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript.layout import JobFolder
from jobferry.jobscript.reading import FileReader, Unreadable
from jobferry.jobscript.site import Site
from jobferry.transport.shell import Shell
from jobferry.transport.shell_source import load

_FUNCTIONS = load(__package__, "login/ledger.sh")
_LINES_PER_PAGE = 10_000


class Posting(Model):
    """A charge, with the job that it is for."""

    job: str
    charge: Charge

    @property
    def file(self) -> str:
        folder = JobFolder(self.charge.backend.folder or "")
        return f"{folder.root}/usage/{folder.namespace}/{_month(self.charge.end)}"

    @property
    def line(self) -> str:
        charge = self.charge
        short = self.but(charge=charge.but(backend=charge.backend.but(site="", folder=None)))
        text = short.model_dump_json(by_alias=True, exclude_none=True)
        return f"{int(charge.start.timestamp())} {int(charge.end.timestamp())} {text}\n"


def parse(line: bytes) -> Posting:
    """Read a line of a ledger. Raises `ValueError` if it is damaged."""
    return Posting.model_validate_json(line.split(b" ", 2)[-1])


def _month(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y%m}"


class Ledger:
    """Writes and reads the ledgers of one site."""

    def __init__(self, shell: Shell, reader: FileReader, site: Site) -> None:
        self._shell, self._reader, self._site = shell, reader, site

    async def post(self, postings: Sequence[Posting]) -> dict[str, str]:
        """Add the postings in one session, and say by file where that failed."""
        texts: dict[str, str] = defaultdict(str)
        for one in postings:
            texts[one.file] += one.line
        steps = {path: join(["jf_post", path, text]) for path, text in texts.items()}
        replies = await self._shell.run(steps, prelude=_FUNCTIONS)
        return {path: reply.words for path, reply in replies.items() if reply.status}

    @property
    def root(self) -> str:
        """The present workRoot. Raises `BackendError` until that is known."""
        if not self._site.root:
            raise BackendError(NotReadyReason.CONNECTING, "The backend has not opened its workRoot yet")
        return self._site.root

    async def pages(
        self, root: str, namespace: str, since: datetime, until: datetime
    ) -> AsyncIterator[list[bytes]]:
        """Yield the lines whose charges touch a period. Raises `Unreadable` or `BackendError`."""
        period, skip = [_month(since), str(int(since.timestamp())), str(int(until.timestamp()) + 1)], 0
        while True:
            call = join(["jf_charges", root, namespace, *period, str(skip), str(_LINES_PER_PAGE)])
            reply, output = await self._reader.pipe(f"{_FUNCTIONS}\n{call}")
            *lines, last = output.removesuffix(b"\n").split(b"\n")
            if last != b"end":
                raise Unreadable(f"{root}/usage/{namespace} cannot be read: {reply.errors.strip()[-300:]}")
            yield lines
            if len(lines) < _LINES_PER_PAGE:
                return
            skip += len(lines)
