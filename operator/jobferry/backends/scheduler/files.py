"""Reads a job's logs and files from the shared folder of a batch system."""

from collections.abc import Mapping

from jobferry.api.token import Token
from jobferry.backends.contract import JobFiles
from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript import attempt_index
from jobferry.jobscript.reading import MAX_READ, FileReader, Piece
from jobferry.jobscript.site import Site
from jobferry.transport.shell import Shell


class SharedFolderFiles(JobFiles):
    """Reads a job's files through the backend's shell on the login node."""

    def __init__(self, shell: Shell, site: Site) -> None:
        self._reader, self._site = FileReader(shell), site

    async def attempts(self, folder: str, run: int, index: int) -> dict[str, int]:
        piece = await self._reader.piece(folder, attempt_index.place(run, index), -MAX_READ)
        return attempt_index.parse(piece.data.decode(errors="replace") if piece else "")

    async def logs(self, folder: str, token: Token, offsets: Mapping[str, int]) -> dict[str, Piece]:
        return await self._reader.logs(folder, token.steps, offsets)

    def work_dir_reader(self) -> FileReader:
        return self._reader

    def namespace_folder(self, namespace: str) -> str:
        if not self._site.root:
            raise BackendError(NotReadyReason.CONNECTING, "The backend has not opened its workRoot yet")
        return f"{self._site.root}/jobs/{namespace}"
