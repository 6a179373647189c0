"""Copies files out of a job's folder."""

import base64
import json
from collections.abc import AsyncIterator, Iterator
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from jobferry.api.job import BatchJob
from jobferry.client import archives, tasks
from jobferry.client.access import Access
from jobferry.client.destination import Destination, File, checked_steps, local_path
from jobferry.client.errors import JobferryError
from jobferry.client.logs import check_index, is_latest, runs_as_pod
from jobferry.client.reporting import Reporter
from jobferry.client.session import Session, patiently
from jobferry.kube.client import ApiError, Object

# What tar adds to each file, with a long name.
_HEADER_BYTES = 2048


async def copy(
    session: Session,
    name: str,
    path: str,
    destination: Path,
    task: int | str | None,
    run: int | None,
    *,
    of_all: bool,
) -> None:
    """Copy from a job's working folder. `task` is an index or a key, and `of_all` stands for every task."""
    job = await session.job(name)
    index, key = (None, task) if isinstance(task, str) else (task, None)
    if latest := is_latest(job, run):
        check_index(job, index, needed=False)
        if runs_as_pod(job):
            raise JobferryError(
                f"BatchJob {name} runs as a pod, whose files go with it. Save them with spec.outputs"
            )
    async with Access(session, job=name) as access:
        if latest and key is not None:
            await tasks.with_key(access, key)
        elif latest and index is not None and job.status.array and job.status.array.key:
            key = await _key_at(access, index, name)
        if of_all and _has_task_folders(job, latest=latest):
            path = "/".join(["*", *checked_steps(path)])
        origin = (
            f"{job.metadata.uid} {run or job.status.run} {job.status.array and job.status.array.revision}"
        )
        try:
            await download(
                session, access, {"index": index, "key": key, "run": run}, path, destination, origin
            )
        except ApiError as error:
            if error.status == HTTPStatus.GONE and job.spec.array and task is None and not of_all:
                raise JobferryError(f"{error}. For a task's file, give --index, --key or --all") from error
            raise
    if of_all and latest and job.status.array and (others := job.status.array.remaining.bit_count()):
        session.reporter.say(
            f"note: {others} tasks have not succeeded, and any files of theirs are in the copy"
        )


async def _key_at(access: Access, index: int, name: str) -> str | None:
    first = next(iter((await access.get("tasks", {"start": index}))["tasks"]), None)
    if not first or first["index"] != index:
        raise JobferryError(f"The row of index {index} has been removed from BatchJob {name}")
    return str(first["key"])


def _has_task_folders(job: BatchJob, *, latest: bool) -> bool:
    array = job.status.array
    if latest and not array:
        raise JobferryError(f"BatchJob {job.metadata.name} has no tasks, so --all does not apply")
    return not latest or bool(array and job.status.works_in_own_folder and not array.from_script)


async def download(
    session: Session, access: Access, where: Object, path: str, destination: Path, origin: str
) -> None:
    """Copy a file, a folder or a glob's matches. `where` tells each request from which folder."""
    steps, copier = checked_steps(path), _Copier(access, where, session.reporter)
    listing = await copier.listing(path)
    if steps and destination.is_dir() and not listing["matched"]:
        destination /= steps[-1]
    if not destination.parent.is_dir():
        raise JobferryError(f"There is no folder {destination.parent}")
    files = [file async for file in copier.files(listing, destination, [])]
    notes = destination if destination.is_dir() else destination.parent
    with Destination(notes, json.dumps([origin, where, path, destination.name])) as local:
        await copier.fetch([file for file in files if not local.has(file)], local)
    if copier.left_out:
        raise JobferryError(f"The copy is incomplete: {copier.left_out} left out")


async def pieces(access: Access, where: Object, path: str, offset: int = 0) -> AsyncIterator[bytes]:
    """Yield a file from an offset on, up to the size that it had at the first request."""
    size = None
    while size is None or offset < size:
        piece = await patiently(partial(access.get, "file", where | {"path": path, "offset": offset}))
        size = piece["size"] if size is None else size
        data = base64.b64decode(piece["data"])[: max(0, size - offset)]
        if not data and offset != size:
            raise JobferryError(f"{path} ended after {offset} of its {size} bytes")
        offset += len(data)
        yield data


class _Copier:
    """Copies files and folders. In the place of a link, it puts what the link leads to."""

    def __init__(self, access: Access, where: Object, reporter: Reporter) -> None:
        self._access, self._where, self._reporter = access, where, reporter
        self.left_out = 0

    async def listing(self, path: str) -> Object:
        return await self._access.get("listing", self._where | {"path": path})

    async def files(self, listing: Object, destination: Path, links: list[str]) -> AsyncIterator[File]:
        """Make the folders that a listing names, and yield its files. `links` were followed to get there."""
        start, folders = checked_steps(listing["path"]), dict[str, Path]()

        def folder(listed: str) -> Path:
            if listed not in folders:
                folders[listed] = local_path(destination, listed)
                folders[listed].mkdir(parents=True, exist_ok=True)
            return folders[listed]

        for entry in listing["entries"]:
            steps, kind = checked_steps(entry["path"]), entry["kind"]
            source = "/".join(start + steps)
            target = folder("/".join(steps[:-1])) / steps[-1] if steps else destination
            if kind == "d":
                folder("/".join(steps))
            elif kind in ("f", "x"):
                yield File(source, target, entry["size"], entry["time"], 0o777 if kind == "x" else 0o666)
            elif kind == "l" and steps:
                async for file in self._follow([*links, source], local_path(destination, entry["path"])):
                    yield file
            else:
                self._leave_out(source, "it is a special file, a loop of links, or its name is not UTF-8")

    async def _follow(self, links: list[str], target: Path) -> AsyncIterator[File]:
        """Yield the files that the last of these links leads to."""
        try:
            listing = await self.listing(links[-1])
        except ApiError as error:
            if error.status not in (HTTPStatus.GONE, HTTPStatus.UNPROCESSABLE_ENTITY):
                raise
            self._leave_out(links[-1], str(error))
            return
        if listing["matched"] or any(PurePosixPath(link).is_relative_to(listing["path"]) for link in links):
            self._leave_out(links[-1], "it is a link to a folder that holds it")
            return
        async for file in self.files(listing, target, links):
            yield file

    async def fetch(self, files: list[File], local: Destination) -> None:
        """Fetch small files many at a time, and any that remain one by one."""
        total, done, left = sum(file.size for file in files), 0, dict.fromkeys(files)
        with self._reporter.progress(in_bytes=True) as show:
            for batch in _batches(files):
                async for source, content in archives.fetch(self._access, self._where, [*batch]):
                    file = batch[source]
                    with open(local.open(file, goes_on=False), "wb") as output:
                        output.write(content)
                    local.finish(file)
                    del left[file]
                    show(f"{len(files) - len(left)}/{len(files)} files", done := done + file.size, total)
                local.save()
            for file in left:
                with open(local.open(file, goes_on=True), "ab") as output:
                    done += output.tell()
                    async for data in pieces(self._access, self._where, file.source, output.tell()):
                        output.write(data)
                        show(file.target.name, done := done + len(data), total)
                local.finish(file)
                local.save()

    def _leave_out(self, source: str, why: str) -> None:
        self.left_out += 1
        self._reporter.say(f"Left out {source}: {why}")


def _batches(files: list[File]) -> Iterator[dict[str, File]]:
    """Yield the small files by source, as many at a time as fit in an archive."""
    batch: dict[str, File] = {}
    room = archives.ARCHIVE_BYTES
    for file in files:
        if file.size > archives.LARGEST_MEMBER:
            continue
        if file.size + _HEADER_BYTES > room:
            yield batch
            batch, room = {}, archives.ARCHIVE_BYTES
        batch.setdefault(file.source, file)
        room -= file.size + _HEADER_BYTES
    yield batch
