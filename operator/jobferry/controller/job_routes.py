"""What the holder of a JobAccess may ask the operator for."""

import base64
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict

from pydantic import ValidationError

from jobferry.api import formats
from jobferry.api.access import JobAccess
from jobferry.api.job import BatchJob
from jobferry.api.paths import steps_inside
from jobferry.backends.arc import Arc
from jobferry.backends.batch import BatchSystem
from jobferry.controller.accesses import Accesses
from jobferry.controller.backends import Backends
from jobferry.controller.rendering import render
from jobferry.controller.server import Declined, Request
from jobferry.errors import BackendError, Refusal, Trouble
from jobferry.kube import JOBS, Api, ApiError, Object
from jobferry.remote import attempt_index
from jobferry.remote.layout import JobFolder
from jobferry.remote.reading import MAX_READ, Piece, Reader, Unreadable

Query = Mapping[str, str]
Answer = Callable[[BatchJob, Query], Awaitable[Object]]

# Each read would be another connection, and sites ban an address for too many that fail.
_NO_LOGIN = {
    Trouble.AUTHENTICATION_FAILED,
    Trouble.HOST_KEY_MISMATCH,
    Trouble.UNREACHABLE,
    Trouble.FORWARDING_REFUSED,
    Trouble.SESSION_REFUSED,
}


class JobRoutes:
    def __init__(self, api: Api, accesses: Accesses, backends: Backends) -> None:
        self._api, self._accesses, self._backends = api, accesses, backends

    async def answer(self, request: Request) -> Object:
        answers: dict[str, Answer] = {
            "attempts": self._attempts,
            "logs": self._logs,
            "listing": self._listing,
            "file": self._file,
            "render": lambda job, _: render(self._api, self._backends, job),
        }
        if not (answer := answers.get(request.path["verb"])):
            raise Declined(404, "This operator does not know that request")
        access = self._accesses.admitted(request)
        try:
            return await answer(await self._job(access), request.query)
        except (Refusal, Unreadable) as error:
            raise Declined(422, str(error)) from error
        except (BackendError, ApiError) as error:
            raise Declined(503, str(error)) from error

    async def _job(self, access: JobAccess) -> BatchJob:
        namespace = access.metadata.namespace
        if access.spec.job:
            # The cache could be behind what the user has seen.
            if body := await self._api.get(JOBS.path(namespace, access.spec.job)):
                if why := formats.later_status(body):
                    raise Declined(422, why)
                return BatchJob.model_validate(body)
            raise Declined(410, f"There is no BatchJob {access.spec.job} in namespace {namespace}")
        try:
            given = BatchJob.model_validate_json(access.spec.manifest or "")
        except ValidationError as error:
            raise Declined(422, f"The manifest is no BatchJob: {error.errors()[0]['msg']}") from error
        # A manifest's own namespace and status would lead to other people's objects and files.
        return BatchJob(metadata=given.metadata.but(namespace=namespace), spec=given.spec)

    def _site(self, job: BatchJob) -> tuple[BatchSystem | Arc, JobFolder]:
        status = job.status
        latest = status.latest_placement
        places = [*status.folders, *([latest] if latest and latest.folder else [])]
        if status.expired or not places:
            raise Declined(410, f"BatchJob {job.metadata.name} has no folder on a site")
        place = places[-1]
        served = self._backends.at(place, job.metadata.namespace)
        if not (served and place.folder):
            raise Declined(410, f"{place.kind} {place.name} is gone, so the job's files cannot be reached")
        if not isinstance(backend := served.poller.backend, BatchSystem | Arc):
            raise Declined(
                422,
                f"A backend of type {backend.spec.type} cannot read files. See {place.folder} on the site",
            )
        if (trouble := served.poller.trouble) and trouble.trouble in _NO_LOGIN:
            raise Declined(503, f"Backend {place.name} is not ready: {trouble.trouble}: {trouble}")
        return backend, JobFolder(place.folder)

    async def _attempts(self, job: BatchJob, query: Query) -> Object:
        (backend, folder), run, index = self._site(job), job.status.run or 1, _number(query, "index")
        if isinstance(backend, Arc):
            numbers = await backend.sessions.attempts(folder.path, run, index)
        else:
            piece = await backend.reader.piece(folder.path, attempt_index.place(run, index), -MAX_READ)
            numbers = attempt_index.parse(piece.data.decode(errors="replace") if piece else "")
        if latest := job.status.attempt:
            numbers[latest.token] = latest.number
        return {"attempts": list(numbers.items())}

    async def _logs(self, job: BatchJob, query: Query) -> Object:
        """The folder's other files are not served, since they hold the values of Secrets."""
        backend, folder = self._site(job)
        if not re.fullmatch(attempt_index.TOKEN, token := query.get("token", "")):
            raise Declined(400, "token must name an attempt")
        offsets = {name: _number(query, name) for name in ("stdout", "stdout.file", "stderr", "stderr.file")}
        if isinstance(backend, Arc):
            pieces = await backend.sessions.logs(folder.path, token, offsets)
        else:
            pieces = await backend.reader.logs(folder.path, token.split("."), offsets)
        return {name: _encoded(piece) for name, piece in pieces.items()}

    async def _listing(self, job: BatchJob, query: Query) -> Object:
        reader, base, steps = self._in_work_dir(job, query)
        if (entries := await reader.listing(base, steps)) is None:
            raise _absent(base, steps)
        return {"entries": [asdict(entry) for entry in entries]}

    async def _file(self, job: BatchJob, query: Query) -> Object:
        reader, base, steps = self._in_work_dir(job, query)
        if (piece := await reader.piece(base, steps, _number(query, "offset"))) is None:
            raise _absent(base, steps)
        return _encoded(piece)

    def _in_work_dir(self, job: BatchJob, query: Query) -> tuple[Reader, str, list[str]]:
        backend, folder = self._site(job)
        if isinstance(backend, Arc):
            raise Declined(422, "Files cannot be copied from ARC. Save them with spec.outputs, or use arcget")
        reader = backend.reader
        try:
            steps = steps_inside(query.get("path", ""))
        except ValueError as error:
            raise Declined(400, str(error)) from error
        own = folder.work_dir(job.status.run or 1)
        # Between two attempts, status has none.
        if (chosen := job.status.work_dir or job.spec.working_dir or own) != own:
            return reader, chosen, steps
        # The job could have put a link in its own folder's place, so the way starts above it.
        task = [str(_number(query, "index"))] if "index" in query else []
        return reader, folder.path, [own.rpartition("/")[2], *task, *steps]


def _number(query: Query, name: str) -> int:
    if not re.fullmatch("-?[0-9]{1,18}", text := query.get(name, "0")):
        raise Declined(400, f"{name} must be a whole number")
    return int(text)


def _absent(base: str, steps: list[str]) -> Declined:
    return Declined(410, f"There is no {'/'.join([base, *steps])} on the site")


def _encoded(piece: Piece) -> Object:
    return {"size": piece.size, "offset": piece.offset, "data": base64.b64encode(piece.data).decode()}
