"""What the holder of a JobAccess may ask the operator for."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import asdict

from pydantic import ValidationError

from jobferry.api import formats
from jobferry.api.access import JobAccess
from jobferry.api.job import BatchJob
from jobferry.api.token import PATH_SAFE_TOKEN, Token
from jobferry.backends.contract import JobFiles
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.errors import BackendError, Refusal
from jobferry.jobscript.layout import JobFolder
from jobferry.jobscript.reading import FileReader, Unreadable
from jobferry.kube.client import JOBS, Api, ApiError, Object
from jobferry.server.access import JobAccessReconciler
from jobferry.server.folders import FolderRequests
from jobferry.server.http import HttpError, Request
from jobferry.server.reading import Query, absent, encoded, files_of, number, steps_in
from jobferry.server.render import render

Answer = Callable[[BatchJob, Query], Awaitable[Object]]


class JobRequests:
    """Answers requests for a job's attempts, logs, files and preview."""

    def __init__(
        self, api: Api, accesses: JobAccessReconciler, backends: BackendReconciler, folders: FolderRequests
    ) -> None:
        self._api, self._accesses, self._backends, self._folders = api, accesses, backends, folders

    async def answer(self, request: Request) -> Object:
        """Check a request's ticket, and answer it. Raises `HttpError`."""
        answers: dict[str, Answer] = {
            "attempts": self._attempts,
            "logs": self._logs,
            "listing": self._listing,
            "file": self._file,
            "render": lambda job, _: render(self._api, self._backends, job),
        }
        access, verb = self._accesses.admitted(request), request.path["verb"]
        try:
            if backend := access.spec.backend:
                return await self._folders.answer(verb, backend, access.metadata.namespace, request.query)
            if not (answer := answers.get(verb)):
                raise HttpError(404, "This operator does not know that request")
            return await answer(await self._job(access), request.query)
        except (Refusal, Unreadable) as error:
            raise HttpError(422, str(error)) from error
        except (BackendError, ApiError) as error:
            raise HttpError(503, str(error)) from error

    async def _job(self, access: JobAccess) -> BatchJob:
        """Return the job that an access names, or the one in its manifest."""
        namespace = access.metadata.namespace
        if access.spec.job:
            # The cache could be behind what the user has seen.
            if body := await self._api.get(JOBS.path(namespace, access.spec.job)):
                if why := formats.later_status(body):
                    raise HttpError(422, why)
                return BatchJob.model_validate(body)
            raise HttpError(410, f"There is no BatchJob {access.spec.job} in namespace {namespace}")
        try:
            given = BatchJob.model_validate_json(access.spec.manifest or "")
        except ValidationError as error:
            raise HttpError(422, f"The manifest is no BatchJob: {error.errors()[0]['msg']}") from error
        # A manifest's own namespace and status would lead to other people's objects and files.
        return BatchJob(metadata=given.metadata.but(namespace=namespace), spec=given.spec)

    def _site(self, job: BatchJob) -> tuple[JobFiles, JobFolder]:
        """Find the job's latest folder, and what can read it. Raises `HttpError`."""
        status = job.status
        latest = status.latest_placement
        places = [*status.folders, *([latest] if latest and latest.folder else [])]
        if status.expired or not places:
            raise HttpError(
                410,
                f"BatchJob {job.metadata.name} has no folder on a site."
                f" For one that was kept, see `jobferry folders`",
            )
        place = places[-1]
        running = self._backends.at(place, job.metadata.namespace)
        if not (running and place.folder):
            raise HttpError(
                410,
                f"{place.kind} {place.name} is gone. Apply it again, or find the files in {place.folder}",
            )
        return files_of(running, f"See {place.folder} on the site"), JobFolder(place.folder)

    async def _attempts(self, job: BatchJob, query: Query) -> Object:
        (files, folder), run, index = self._site(job), _run(job, query), number(query, "index")
        numbers = await files.attempts(folder.path, run, index)
        if (latest := job.status.attempt) and run == (job.status.run or 1):
            numbers[latest.token] = latest.number
        return {"attempts": list(numbers.items())}

    async def _logs(self, job: BatchJob, query: Query) -> Object:
        """Read on in an attempt's streams.

        The folder's other files are not served, since they hold the values of Secrets.
        """
        files, folder = self._site(job)
        if not re.fullmatch(PATH_SAFE_TOKEN, token := Token(query.get("token", ""))):
            raise HttpError(400, "token must name an attempt")
        offsets = {name: number(query, name) for name in ("stdout", "stdout.file", "stderr", "stderr.file")}
        pieces = await files.logs(folder.path, token, offsets)
        return {name: encoded(piece) for name, piece in pieces.items()}

    async def _listing(self, job: BatchJob, query: Query) -> Object:
        """List what a path leads to, and give the path to it that has no link."""
        (reader, base, folders), asked = self._work_dir(job, query), steps_in(query)
        steps = await reader.resolve(base, folders, asked)
        if steps is None or (entries := await reader.listing(base, folders + steps)) is None:
            raise absent(base, folders + asked)
        return {"path": "/".join(steps), "entries": [asdict(entry) for entry in entries]}

    async def _file(self, job: BatchJob, query: Query) -> Object:
        reader, base, folders = self._work_dir(job, query)
        steps = folders + steps_in(query)
        if (piece := await reader.piece(base, steps, number(query, "offset"))) is None:
            raise absent(base, steps)
        return encoded(piece)

    def _work_dir(self, job: BatchJob, query: Query) -> tuple[FileReader, str, list[str]]:
        """Return a reader, a trusted folder, and the steps from there to the working folder."""
        files, folder = self._site(job)
        reader = files.work_dir_reader()
        own, is_latest = folder.work_dir(run := _run(job, query)), run == (job.status.run or 1)
        # Between two attempts, status has none.
        if is_latest and (chosen := job.status.work_dir or job.spec.working_dir or own) != own:
            return reader, chosen, []
        # The tasks that a script's own directive makes share one folder.
        shared = is_latest and job.status.array and job.status.array.from_script
        # The job could have put a link in its own folder's place, so the way starts above it.
        task = [str(number(query, "index"))] if "index" in query and not shared else []
        return reader, folder.path, [own.rpartition("/")[2], *task]


def _run(job: BatchJob, query: Query) -> int:
    """Return the run that a query asks for, by default the latest."""
    latest = job.status.run or 1
    if (run := number(query, "run") or latest) > latest:
        raise HttpError(410, f"BatchJob {job.metadata.name} has no run {run}; its latest is {latest}")
    return run
