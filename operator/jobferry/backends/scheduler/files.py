"""Works on the files of users' jobs in the shared folder of a batch system."""

from collections.abc import Mapping, Sequence
from itertools import islice
from shlex import join, quote

from jobferry.api.token import Token
from jobferry.backends.contract import JobFiles
from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript import attempt_index, records
from jobferry.jobscript.layout import uploads_folder
from jobferry.jobscript.reading import MAX_READ, FileReader, Piece, Unreadable
from jobferry.jobscript.site import Site
from jobferry.lifecycle.evidence import Staged
from jobferry.transport.shell import Shell
from jobferry.transport.shell_source import load
from jobferry.uploads.store import UploadStore

_TASKS = load("jobferry.jobscript", "login/tasks.sh")
_LINE_BYTES, _REPORT_BYTES, _LIST_BYTES = 100, 8192, 4 * MAX_READ
_MOST_ATTEMPTS = 2000
# Each may take a program of its own to move.
_FOLDERS_PER_CALL = 2000


class SharedFolderFiles(JobFiles):
    """Reads jobs' files, and keeps uploads and arrays' folders, through a shell on the login node."""

    def __init__(self, shell: Shell, site: Site) -> None:
        self._reader, self._site = FileReader(shell), site
        self._uploads: dict[str, UploadStore] = {}

    async def attempts(self, folder: str, run: int, index: int) -> dict[str, int]:
        piece = await self._reader.piece(folder, attempt_index.place(run, index), -MAX_READ)
        own = attempt_index.parse(piece.data.decode(errors="replace") if piece else "")
        submitted = attempt_index.submitted(await self._submissions(folder, run), [index])
        numbers = {str(token): number for _, token, number in islice(submitted, _MOST_ATTEMPTS)}
        if not numbers:
            return own
        script = f"{_TASKS}\ncd {quote(folder)} && {join(['jf_have_started', *numbers])}"
        started = (await self._reader.pipe(script))[1].decode(errors="replace").split()
        return own | {token: numbers[token] for token in reversed(numbers) if token in started}

    async def _submissions(self, folder: str, run: int) -> str:
        """Read the end of the list of an array's submissions."""
        piece = await self._reader.piece(folder, attempt_index.list_place(run), -_LIST_BYTES)
        data = piece.data if piece else b""
        while (
            piece and piece.data and len(data) < _LIST_BYTES and piece.offset + len(piece.data) < piece.size
        ):
            piece = await self._reader.piece(
                folder, attempt_index.list_place(run), piece.offset + len(piece.data)
            )
            data += piece.data if piece else b""
        return data.decode(errors="replace")

    async def logs(self, folder: str, token: Token, offsets: Mapping[str, int]) -> dict[str, Piece]:
        return await self._reader.logs(folder, token.steps, offsets)

    def work_dir_reader(self) -> FileReader:
        return self._reader

    def namespace_folder(self, namespace: str) -> str:
        return f"{self._root()}/jobs/{namespace}"

    def uploads(self, namespace: str) -> UploadStore:
        folder = uploads_folder(self._root(), namespace)
        return self._uploads.setdefault(folder, UploadStore(self._reader, folder))

    async def reports(self, folder: str, run: int, indexes: Sequence[int]) -> dict[int, Staged]:
        """Read, by index, what each task's latest attempt has reported of its outputs."""
        submitted = attempt_index.submitted(await self._submissions(folder, run), indexes, latest_only=True)
        latest = {index: token for index, token, _ in submitted}
        notes = {index: "/".join(attempt_index.place(run, index)) for index in indexes if index not in latest}
        ends = await self._reader.ends(folder, [*notes.values()], "tail", _LINE_BYTES) if notes else {}
        for index, note in notes.items():
            if tokens := attempt_index.parse(ends.get(note, "")):
                latest[index] = Token([*tokens][-1])
        paths = {index: f"{token.joined_by('/')}/staged-outputs" for index, token in latest.items()}
        texts = await self._reader.ends(folder, [*paths.values()], "head", _REPORT_BYTES)
        found = {index: records.parse_report(texts.get(path, "")) for index, path in paths.items()}
        return {index: report for index, report in found.items() if report}

    async def set_aside(self, folder: str, run: int, revision: int, names: Sequence[str]) -> None:
        """Move these tasks' folders out of the run's. It is safe to repeat under the same revision."""
        for start in range(0, len(names), _FOLDERS_PER_CALL):
            lines = "".join(f"{name}\n" for name in names[start : start + _FOLDERS_PER_CALL])
            await self._change(folder, f"jf_set_aside {run} {revision}", lines.encode())

    async def keep_rows(self, folder: str, digest: str, packed: bytes) -> bool:
        """Leave a copy of an array's rows in its folder. False if that does not exist."""
        return await self._change(folder, join(["jf_keep_rows", f"rows-{digest}"]), packed)

    async def rows(self, folder: str, digest: str) -> bytes:
        piece = await self._reader.piece(folder, [f"rows-{digest}"], 0)
        return piece.data if piece else b""

    async def _change(self, folder: str, call: str, data: bytes) -> bool:
        """Call a function of login/tasks.sh in a job's folder. False if the job has none."""
        # A file system that is away must not pass for a folder that was never made.
        lines = [
            join(["cd", f"{self._root()}/jobs"]) + " || exit",
            join(["cd", folder]) + " 2>/dev/null || exit 0",
        ]
        reply, output = await self._reader.pipe("\n".join([_TASKS, *lines, f"{call} && echo done"]), data)
        if reply.status:
            raise Unreadable(reply.words)
        return bool(output)

    def _root(self) -> str:
        if not self._site.root:
            raise BackendError(NotReadyReason.CONNECTING, "The backend has not opened its workRoot yet")
        return self._site.root
