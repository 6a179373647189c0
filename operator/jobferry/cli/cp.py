"""`jobferry cp`."""

import base64
import secrets
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

from jobferry.api.paths import steps_inside
from jobferry.cli.access import Access
from jobferry.cli.console import CliError, one_line, progress_bar, say
from jobferry.cli.logs import check_index, is_latest, runs_as_pod
from jobferry.cli.session import Session
from jobferry.kube.client import ApiError, Object


async def copy(
    session: Session, name: str, path: str, destination: Path, index: int | None, run: int | None
) -> None:
    """Copy a file or folder from a job's working folder to `destination`."""
    job = await session.job(name)
    if is_latest(job, run):
        check_index(job, index, needed=False)
        if runs_as_pod(job):
            raise CliError(
                f"BatchJob {name} runs as a pod, whose files go with it. Save them with spec.outputs"
            )
    async with Access(session, job=name) as access:
        await download(access, {"index": index, "run": run}, path, destination)


async def download(access: Access, where: Object, path: str, destination: Path) -> None:
    """Copy a file or folder from the site. `where` tells each request from which folder."""
    if (steps := _steps(path)) and destination.is_dir():
        destination /= steps[-1]
    if not destination.parent.is_dir():
        raise CliError(f"There is no folder {destination.parent}")
    with progress_bar(DownloadColumn(), TransferSpeedColumn()) as progress:
        copier = _Copier(access, where, progress)
        await copier.copy(await copier.listing(path), destination, [])
    if copier.left_out:
        raise CliError(f"The copy is incomplete: {copier.left_out} left out")


class _Copier:
    """Copies files and folders. In the place of a link, it puts what the link leads to."""

    def __init__(self, access: Access, where: Object, progress: Progress) -> None:
        self._access, self._where, self._progress = access, where, progress
        self.left_out = 0

    async def listing(self, path: str) -> Object:
        return await self._access.get("listing", self._where | {"path": path})

    async def copy(self, listing: Object, destination: Path, links: list[str]) -> None:
        """Copy all that a listing names. `links` are those that were followed to get there."""
        entries = listing["entries"]
        for number, entry in enumerate(entries, 1):
            target = local_path(destination, entry["path"])
            source = "/".join(_steps(listing["path"]) + _steps(entry["path"]))
            if entry["kind"] == "d":
                target.mkdir(exist_ok=True)
            elif entry["kind"] in ("f", "x"):
                label = one_line(f"{number}/{len(entries)} {target.name}")
                mode = 0o777 if entry["kind"] == "x" else 0o666
                where = self._where | {"path": source}
                await _fetch(self._access, where, target, mode, self._progress, label)
            elif entry["kind"] == "l" and entry["path"]:
                await self._follow([*links, source], target)
            else:
                self._leave_out(source, "it is a special file, a loop of links, or its name is not UTF-8")

    async def _follow(self, links: list[str], target: Path) -> None:
        """Copy what the last of these links leads to."""
        try:
            listing = await self.listing(links[-1])
        except ApiError as error:
            if error.status not in (HTTPStatus.GONE, HTTPStatus.UNPROCESSABLE_ENTITY):
                raise
            return self._leave_out(links[-1], str(error))
        if any(PurePosixPath(link).is_relative_to(listing["path"]) for link in links):
            return self._leave_out(links[-1], "it is a link to a folder that holds it")
        return await self.copy(listing, target, links)

    def _leave_out(self, source: str, why: str) -> None:
        self.left_out += 1
        say(f"Left out {source}: {why}")


def local_path(destination: Path, listed: str) -> Path:
    """Return where a listed file goes.

    The site chose the name, so it is refused if it leads out of the destination, even through a local
    symbolic link.
    """
    target = destination.joinpath(*_steps(listed))
    if not target.resolve().is_relative_to(destination.resolve()):
        raise CliError(f"{target} leads out of {destination} by a symbolic link")
    return target


def _steps(path: str) -> list[str]:
    try:
        return steps_inside(path)
    except ValueError as error:
        raise CliError(str(error)) from error


async def _fetch(
    access: Access, where: Object, target: Path, mode: int, progress: Progress, label: str
) -> None:
    """Download one file, up to the size that it had at the first request. It ends up whole or absent."""
    if target.exists() and not target.is_file():
        raise CliError(f"{target} exists, and is no plain file")
    partial, bar = target.with_name(f".jobferry-{secrets.token_hex(8)}"), progress.add_task(label)
    try:
        partial.touch(mode, exist_ok=False)
    except OSError as error:
        raise CliError(f"Cannot write {target}: {error.strerror}") from error
    try:
        with partial.open("wb") as file:
            size = None
            while size is None or file.tell() < size:
                piece = await access.get("file", where | {"offset": file.tell()})
                size = piece["size"] if size is None else size
                if not file.write(base64.b64decode(piece["data"])[: size - file.tell()]) and size:
                    raise CliError(f"{where['path']} ended after {file.tell()} of its {size} bytes")
                progress.update(bar, completed=file.tell(), total=size)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
        progress.remove_task(bar)
