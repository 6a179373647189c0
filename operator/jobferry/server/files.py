"""What the holder of a JobAccess may ask the operator for."""

import re
from collections.abc import Awaitable, Callable

from pydantic import ValidationError

from jobferry.api import formats
from jobferry.api.access import JobAccess
from jobferry.api.account import AccountStatus
from jobferry.api.job import BatchJob
from jobferry.api.keys import folder_name
from jobferry.api.tasks import ArrayState
from jobferry.api.token import PATH_SAFE_TOKEN, Token
from jobferry.backends.contract import JobFiles
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.backend.status import status_of
from jobferry.controller.job.references import References
from jobferry.controller.job.rows import ArrayRows
from jobferry.controller.job.task_folders import TaskFolders
from jobferry.errors import BackendError, Refusal
from jobferry.jobscript.layout import JobFolder
from jobferry.jobscript.reading import Unreadable
from jobferry.kube.cache import Cache
from jobferry.kube.client import JOBS, Api, ApiError, Object
from jobferry.server import tasks, trees, uploads, usage
from jobferry.server.access import TicketReconciler
from jobferry.server.bodies import Bodies
from jobferry.server.folders import FolderRequests
from jobferry.server.http import HttpError, Request
from jobferry.server.reading import Query, encoded, files_of, number, shared_folder_of
from jobferry.server.render import render
from jobferry.server.trees import Tree
from jobferry.sheets import Rows

_MOST_FAILURES = 200
Answer = Callable[[BatchJob, Query], Awaitable[Object]]


class JobRequests:
    """Answers requests for a job's attempts, logs, files and preview."""

    def __init__(
        self,
        api: Api,
        accesses: TicketReconciler[JobAccess],
        backends: BackendReconciler,
        folders: FolderRequests,
        jobs: Cache,
    ) -> None:
        self._api, self._accesses, self._backends, self._folders = api, accesses, backends, folders
        self._jobs, self._bodies = jobs, Bodies()

    async def answer(self, request: Request) -> Object | bytes:
        """Check a request's ticket, and answer it. Raises `HttpError`."""
        access = self._accesses.admitted(request)
        try:
            async with self._bodies.of(request, access.metadata.namespace) as body:
                return await self._answer(access, request.path["verb"], request.query, body)
        except (Refusal, Unreadable) as error:
            raise HttpError(422, str(error)) from error
        except (BackendError, ApiError) as error:
            raise HttpError(503, str(error)) from error

    async def _answer(self, access: JobAccess, verb: str, query: Query, body: bytes) -> Object | bytes:
        answers: dict[str, Answer] = {
            "attempts": self._attempts,
            "logs": self._logs,
            "tasks": self._tasks,
            "keys": self._keys,
            "failures": self._failures,
            "render": lambda job, _: render(self._api, self._backends, job),
        }
        namespace = access.metadata.namespace
        if access.spec.report:
            return await usage.report(self._jobs, self._backends, namespace, query)
        if backend := access.spec.backend:
            await self._backends.reach(namespace, self._named(backend, namespace))
            running = self._named(backend, namespace)
            if verb == "account":
                return _account_of(running)
            return await self._folders.answer(verb, running, namespace, query, body)
        job = await self._job(access)
        await self._backends.reach(namespace, job)
        if verb in uploads.VERBS:
            return await uploads.answer(self._backends, job, verb, query, body)
        if verb in trees.VERBS:
            return await self._work_dir(job, query).answer(verb, query, body)
        if not (answer := answers.get(verb)):
            raise HttpError(404, "This operator does not know that request")
        return await answer(job, query)

    def _named(self, backend: str, namespace: str) -> RunningBackend:
        if isinstance(running := self._backends.named(backend, namespace), str):
            raise HttpError(410, running)
        return running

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
        running, folder = self._place(job)
        return files_of(running, f"See {folder.path} on the site"), folder

    def _place(self, job: BatchJob) -> tuple[RunningBackend, JobFolder]:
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
        return running, JobFolder(place.folder)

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

    async def _tasks(self, job: BatchJob, query: Query) -> Object:
        """List a page of an array's tasks."""
        state, rows = _array_of(job), await self._rows(job)
        (page, following), results = tasks.chosen(job, state, rows, query), None
        if "results" in query and not job.status.simulated:
            files = shared_folder_of(self._place(job)[0], "keeps no results for an array")
            results = await tasks.reports(files, job, state, page)
        return {"tasks": tasks.described(state, rows, page, results), "next": following}

    async def _rows(self, job: BatchJob) -> Rows:
        references = References(self._api, job, set())
        return (await ArrayRows(self._api, TaskFolders(self._backends)).of_run(job, references)).rows

    async def _keys(self, job: BatchJob, _: Query) -> Object:
        """List the keys of an array's tasks, by index."""
        column = _array_of(job).key
        return {"keys": [row.get(column) for row in await self._rows(job)] if column else []}

    async def _failures(self, job: BatchJob, query: Query) -> Object:
        """Say how some of an array's tasks last failed."""
        place = _array_of(job).placement
        wanted = set(map(int, re.findall("[0-9]{1,7}", query.get("indexes", ""))[:_MOST_FAILURES]))
        if not (running := self._backends.at(place, job.metadata.namespace)):
            raise HttpError(410, f"{place.kind} {place.name} is gone")
        if running.worker.backend.journal:
            files_of(running, "")
        return tasks.failures(await running.worker.backend.recorded(job, wanted), wanted)

    def _work_dir(self, job: BatchJob, query: Query) -> Tree:
        """Return the working folder of the run, and of the task, that a query asks for."""
        files, folder = self._site(job)
        reader = files.work_dir_reader()
        own, is_latest = folder.work_dir(run := _run(job, query)), run == (job.status.run or 1)
        # Between two attempts, status has none.
        if is_latest and (chosen := job.status.work_dir or job.spec.working_dir or own) != own:
            return Tree(reader, chosen, [])
        task = [folder_name(query["key"])] if query.get("key") else []
        task = task or ([str(number(query, "index"))] if "index" in query else [])
        # The tasks that a script's own directive makes share one folder.
        shared = is_latest and job.status.array and job.status.array.from_script
        # The job could have put a link in its own folder's place, so the way starts above it.
        return Tree(reader, folder.path, [own.rpartition("/")[2], *([] if shared else task)])


def _array_of(job: BatchJob) -> ArrayState:
    if not job.status.array:
        raise HttpError(410, f"BatchJob {job.metadata.name} has no tasks yet")
    return job.status.array


def _account_of(running: RunningBackend) -> Object:
    """Return the state of a namespace's login as it is now, which its BackendAccount shows a moment later."""
    return status_of(AccountStatus(), 1, running.worker.not_ready, running).to_json()


def _run(job: BatchJob, query: Query) -> int:
    """Return the run that a query asks for, by default the latest."""
    latest = job.status.run or 1
    if (run := number(query, "run") or latest) > latest:
        raise HttpError(410, f"BatchJob {job.metadata.name} has no run {run}; its latest is {latest}")
    return run
