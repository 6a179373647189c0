"""The jobs of a compute element by name, and the files in their session folders."""

import itertools
from collections.abc import Awaitable, Callable, Iterable, Mapping

from jobferry.api.token import Token
from jobferry.backends.contract import JobFiles
from jobferry.backends.service import bundle
from jobferry.backends.service.arc import replies, xrsl
from jobferry.errors import BackendError, NotReadyReason, Refusal
from jobferry.jobscript.reading import MAX_READ, FileReader, Piece
from jobferry.transport.http import Response

API = "/rest/1.0"
_IDS_PER_CALL = 5000
_ONE_FILE = {"Accept": "*/*"}


class SessionFolders(JobFiles):
    """Finds a compute element's jobs by name, and reads and writes their session folders."""

    def __init__(self, ask: Callable[..., Awaitable[Response]]) -> None:
        self._ask = ask
        self.names: dict[str, xrsl.Name | None] = {}
        """By id. None for a job that is not jobferry's."""

    async def act(self, call: str, action: str, ids: Iterable[str]) -> dict[str, replies.Job]:
        """Apply an action such as `status` or `kill` to jobs, and return the answer for each id."""
        answers: dict[str, replies.Job] = {}
        rest = iter(ids)
        while chunk := list(itertools.islice(rest, _IDS_PER_CALL)):
            body = {"job": [{"id": one} for one in chunk]}
            response = await self._ask(call, "POST", f"{API}/jobs?action={action}", body)
            answers |= {job.id: job for job in response.read_as(replies.Jobs).job}
            if not answers.keys() >= set(chunk):
                raise BackendError(
                    NotReadyReason.UNREADABLE_REPLY, f"A-REX's answer to {action} leaves out some jobs"
                )
        return answers

    async def all(self) -> list[str]:
        """List the ids of the user's jobs. A name can take a minute to show, unless this process gave it."""
        before = set(self.names)
        response = await self._ask("list", "GET", f"{API}/jobs")
        empty = response.status == 200 and response.body.strip() in (b"", b'""')
        ids = [] if empty else [job.id for job in response.read_as(replies.Jobs).job]
        for native_id in before.difference(ids):
            self.names.pop(native_id, None)
        for one, job in (await self.act("details", "info", set(ids) - self.names.keys())).items():
            if job.activity and job.activity.name:
                self.names[one] = xrsl.Name.parse(job.activity.name)
        return ids

    async def of(self, *folders: str) -> dict[str, xrsl.Name]:
        """Find the ARC jobs of the BatchJobs that have these folders, by id."""
        labels = set(map(xrsl.label, folders))
        return {
            one: name for one in await self.all() if (name := self.names.get(one)) and name.label in labels
        }

    async def put(self, call: str, native_id: str, path: str, content: bytes) -> bool:
        """Upload a file, and return True if A-REX took it."""
        response = await self._ask(call, "PUT", f"{API}/jobs/{native_id}/session/{path}", content)
        return response.status < 300

    async def delete(self, native_id: str, path: str) -> bool:
        """Remove a file, and return True if it is gone."""
        if await self.size(native_id, path) is None:
            return True
        return (await self._ask("clean", "DELETE", f"{API}/jobs/{native_id}/session/{path}")).status < 300

    async def size(self, native_id: str, path: str) -> int | None:
        """Return a file's size, or None if there is no such file."""
        response = await self._ask(
            "files", "HEAD", f"{API}/jobs/{native_id}/session/{path}", headers=_ONE_FILE
        )
        if response.status not in (200, 404):
            raise response.failure()
        return (response.length or 0) if response.status == 200 else None

    async def piece(self, native_id: str, path: str, offset: int, most: int = MAX_READ) -> Piece | None:
        """Read a piece of a file. A negative offset counts from the end."""
        if (size := await self.size(native_id, path)) is None:
            return None
        start = max(0, size + offset) if offset < 0 else offset
        if start >= size:
            return Piece(size, start, b"")
        headers = _ONE_FILE | {"Range": f"bytes={start}-{min(size, start + most) - 1}"}
        where = f"{API}/jobs/{native_id}/session/{path}"
        response = await self._ask("files", "GET", where, headers=headers, limit=most)
        if response.status not in (200, 206):
            raise response.failure()
        return Piece(size, start, response.body)

    async def attempts(self, folder: str, run: int, index: int) -> dict[str, int]:
        """List a task's attempts from the names of its ARC jobs: their numbers by token, oldest first."""
        names = (name for name in (await self.of(folder)).values() if (name.run, name.index) == (run, index))
        return {name.token: name.attempt for name in sorted(names, key=lambda name: name.attempt)}

    async def logs(
        self, folder: str, token: Token, offsets: Mapping[str, int], most: int = MAX_READ
    ) -> dict[str, Piece]:
        """Read on in an attempt's streams, by file name. Of a token's jobs, only the one that ran has any."""
        if not any(name and name.token == token for name in self.names.values()):
            await self.all()
        label, pieces = xrsl.label(folder), {}
        for native_id, name in list(self.names.items()):
            for stream in ("stdout", "stderr") if name and (name.token, name.label) == (token, label) else ():
                for file in (f"{stream}.file", stream):
                    path = f"{bundle.inside_root(folder, token)}/{file}"
                    if piece := await self.piece(native_id, path, offsets[file], most):
                        pieces[file] = piece
                        break
        return pieces

    def work_dir_reader(self) -> FileReader:
        raise Refusal("Files cannot be copied from ARC. Save them with spec.outputs, or use arcget")

    def namespace_folder(self, namespace: str) -> str:
        raise Refusal("ARC's session folders cannot be listed from here. Use arcstat, arcget and arcclean")
