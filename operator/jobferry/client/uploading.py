"""Sends a project to a backend's site, through the operator. Only what the site lacks is sent."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from jobferry.client.access import Access
from jobferry.client.errors import JobferryError
from jobferry.client.project import Project
from jobferry.client.session import Session, patiently
from jobferry.kube.client import ApiError, Object
from jobferry.uploads import manifest
from jobferry.uploads.manifest import MAX_BODY, PIECE, Entry

# Somebody may remove an older upload meanwhile, and with it a content that this one counted on.
_ROUNDS = 3
_AT_ONCE = 2
_FILES_PER_REQUEST = 2000
# Long enough for a backend that has just been made or restarted to connect.
_PATIENCE = 20


async def upload(session: Session, project: Project, backend: str | None) -> None:
    """Have the backend keep the project, or each member of a pool that takes uploads and can be reached."""
    job = {"metadata": {"name": "upload"}, "spec": {"backend": backend}}
    async with Access(session, manifest=json.dumps(job)) as access:
        members, failures = (await access.get("members", {}))["members"], []
        for member in members:
            try:
                await _Sender(session, access, project, member).send()
            except ApiError as error:
                failures.append((member, error))
    if len(failures) == len(members):
        raise failures[0][1]
    for member, failure in failures:
        session.reporter.say(
            f"Member {member} lacks the upload, so a job waits if it is placed there: {failure}"
        )


class _Sender:
    """Sends one project to one site."""

    def __init__(self, session: Session, access: Access, project: Project, member: str) -> None:
        self._reporter, self._access, self._project, self._member = session.reporter, access, project, member
        self._files = {one.sha256: one for one in project.entries if one.kind == "f"}
        self._sent = 0

    async def send(self) -> None:
        project, total = self._project, 0
        for rounds_left in range(_ROUNDS, -1, -1):
            answer = await self._post("commit", {"label": project.folder.name}, project.manifest)
            lacking = {
                self._files[one]: offset for one, offset in answer["lacking"].items() if one in self._files
            }
            if not lacking:
                break
            if not rounds_left:
                path = next(iter(lacking)).path
                raise JobferryError(
                    f"{path} has changed while it was being sent, or the site did not keep it"
                )
            await self._send_all(lacking)
            total += self._sent
        count = sum(one.kind == "f" for one in project.entries)
        size = f"{total / 1e6:.1f} MB" if total >= 10**5 else f"{total} bytes" if total else "nothing"
        self._reporter.say(f"Sent {size} to {self._member}, which now has all {count} files")

    async def _send_all(self, lacking: dict[Entry, int]) -> None:
        total, self._sent = sum(one.size - offset for one, offset in lacking.items()), 0
        with self._reporter.progress(in_bytes=True) as show:

            def advance(size: int) -> None:
                self._sent += size
                show(f"Sending {len(lacking)} files", self._sent, total)

            async def work(jobs: Iterator[Callable[[], Awaitable[None]]]) -> None:
                for job in jobs:
                    await job()

            advance(0)
            jobs = self._jobs(lacking, advance)
            workers = [asyncio.create_task(work(jobs)) for _ in range(_AT_ONCE)]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()

    def _jobs(
        self, lacking: dict[Entry, int], advance: Callable[[int], None]
    ) -> Iterator[Callable[[], Awaitable[None]]]:
        """Yield the transfers: one for each large file, and one for each request full of small ones."""
        batch: list[Entry] = []
        room = MAX_BODY
        for entry, offset in lacking.items():
            if entry.size > PIECE:
                yield partial(self._send_large, entry, offset, advance)
                continue
            if entry.size + 4 > room or len(batch) == _FILES_PER_REQUEST:
                yield partial(self._send_small, batch, advance)
                batch, room = [], MAX_BODY
            batch.append(entry)
            room -= entry.size + 4
        if batch:
            yield partial(self._send_small, batch, advance)

    async def _send_small(self, entries: list[Entry], advance: Callable[[int], None]) -> None:
        await self._post("contents", {}, manifest.joined(self._read(one, 0) for one in entries))
        advance(sum(one.size for one in entries))

    async def _send_large(self, entry: Entry, start: int, advance: Callable[[int], None]) -> None:
        for offset in range(start if start < entry.size else 0, entry.size, PIECE):
            query = {
                "sha256": entry.sha256,
                "offset": offset,
                "last": 1 if offset + PIECE >= entry.size else None,
            }
            await self._post("piece", query, data := self._read(entry, offset))
            advance(len(data))

    def _read(self, entry: Entry, offset: int) -> bytes:
        with (self._project.folder / entry.path).open("rb") as file:
            file.seek(offset)
            return file.read(min(PIECE, entry.size - offset))

    async def _post(self, verb: str, query: Object, body: bytes) -> Object:
        request = partial(self._access.request, verb, query | {"member": self._member}, body)
        answer: Object = json.loads(await patiently(request, _PATIENCE))
        return answer
