"""`jobferry.Executor`: a job for each `submit`, and an array for each `map`."""

import asyncio
import concurrent.futures
import contextlib
import secrets
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, Unpack, cast

from jobferry.api import names
from jobferry.api.campaign import MAX_PACKED_TASKS, MAX_TASKS
from jobferry.api.job import BatchJob
from jobferry.client import creating, folders, manifests
from jobferry.client.access import Access
from jobferry.client.errors import JobferryError, TimedOut
from jobferry.client.executor import payload
from jobferry.client.executor.following import Follower, Unwrap
from jobferry.client.interface import Client
from jobferry.client.manifests import RunOptions, Settings
from jobferry.client.reporting import Reporter
from jobferry.client.session import Session, patiently
from jobferry.client.waiting import until_over
from jobferry.kube.client import ApiError

P = ParamSpec("P")
T = TypeVar("T")

LABEL = f"{names.GROUP}/executor"
# The job and its logs stay this long once its results have been fetched.
_KEPT_SECONDS = 86400
_STARTS_AT_ONCE = 2
_CANCEL_SECONDS = 10


class JobFuture(Future[T]):
    """The future of a call. Unlike others, it can be cancelled while it runs, which cancels its job."""

    def __init__(self, submission: "_Submission") -> None:
        super().__init__()
        self._submission = submission

    @property
    def job(self) -> str | None:
        """The name of its BatchJob, unless that could not be created."""
        return self._submission.job.metadata.name if self._submission.job else None

    def cancel(self) -> bool:
        if self.cancelled():
            return True
        if cancelled := super().cancel():
            self.set_running_or_notify_cancel()
            self._submission.on_cancel()
        return cancelled


@dataclass(eq=False)
class _Submission:
    """One job of an executor, with a future for each of its tasks."""

    folder: Path
    name: str
    array: Mapping[str, object] | None
    unwrap: Unwrap
    futures: list[Future[Any]] = field(default_factory=list)
    on_cancel: Callable[[], None] = lambda: None
    job: BatchJob | None = None
    creating: asyncio.Lock = field(default_factory=asyncio.Lock)
    settled: threading.Event = field(default_factory=threading.Event)
    """Set once the job exists, or never will."""

    @property
    def is_done(self) -> bool:
        return all(future.done() for future in reversed(self.futures))

    def cancel(self) -> None:
        for future in self.futures:
            future.cancel()

    def fail(self, error: BaseException) -> None:
        """Fail the futures that are still open."""
        for future in self.futures:
            with contextlib.suppress(InvalidStateError):
                future.set_exception(error)


@contextlib.contextmanager
def _cancelled_by_ctrl_c(submissions: Iterable[_Submission]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        for submission in submissions:
            submission.cancel()
        raise


class Executor(concurrent.futures.Executor):
    """Runs functions on a site. Loading a result trusts the site, since a pickle can run code."""

    def __init__(
        self,
        *,
        python: str | Sequence[str] = "python3",
        client: Client | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        """`python` is the site's program, of the same minor version as this one. It needs no packages."""
        self._command = [*([python] if isinstance(python, str) else python), *payload.ARGUMENTS]
        if unknown := settings.keys() - Settings.__optional_keys__:
            raise TypeError(f"There is no option {min(unknown)}")
        if taken := {"workingDir", "array", "command", "script"} & settings.get("spec", {}).keys():
            raise JobferryError(f"An Executor's jobs need their own spec.{min(taken)}, so leave that out")
        self._client, self._owns_client = client or Client(), client is None
        self._settings, self._id = settings, secrets.token_hex(6)
        self._follower = Follower(f"{LABEL}={self._id}")
        self._starts = asyncio.Semaphore(_STARTS_AT_ONCE)
        self._under_way: dict[_Submission, Future[None]] = {}
        self._spent: dict[str, list[str]] = defaultdict(list)
        """By backend, the uploads of the calls that have ended."""
        self._lock, self._is_shut_down = threading.Lock(), False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> JobFuture[T]:
        """Run one call as a job. It returns once the job exists, so later changes do not reach the call."""
        (future,) = self._start(fn, [[(args, kwargs)]], itemgetter(0), array=None)
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        pack: Mapping[str, object] | None = None,
    ) -> Iterator[T]:
        """Run the calls as one array, `chunksize` to a task. Leaving the results early cancels the rest.

        `pack` is as in `spec.array.pack`, such as {"allocations": 2, "slots": 16}.
        """
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        if not isinstance(pack, Mapping | None):
            raise TypeError("pack must be a dictionary, such as {'slots': 16, 'timeLimit': '2h'}")
        calls = [(args, dict[str, Any]()) for args in zip(*iterables, strict=False)]
        tasks = [calls[start : start + chunksize] for start in range(0, len(calls), chunksize)]
        if len(tasks) > (most := MAX_TASKS if pack is None else MAX_PACKED_TASKS):
            raise JobferryError(f"An array has at most {most} tasks; give a larger chunksize")
        array = {"count": len(tasks)} | ({} if pack is None else {"pack": dict(pack)})
        futures = self._start(fn, tasks, list, array=array) if tasks else []
        end = None if timeout is None else time.monotonic() + timeout

        def results() -> Iterator[T]:
            try:
                for future in futures:
                    yield from future.result(None if end is None else end - time.monotonic())
            finally:
                for future in futures:
                    future.cancel()

        return results()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. With `cancel_futures`, the jobs that have not ended are cancelled."""
        with self._lock:
            self._is_shut_down, under_way = True, dict(self._under_way)
        for submission in under_way if cancel_futures else ():
            submission.cancel()
        if not wait:
            return
        with _cancelled_by_ctrl_c(under_way):
            concurrent.futures.wait(under_way.values())
        # What cannot be removed now shows in `jobferry folders`.
        with contextlib.suppress(JobferryError):
            if self._spent:
                self._client.loop.call(self._remove_spent)
        if self._owns_client:
            self._client.close()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.shutdown(cancel_futures=kind is KeyboardInterrupt)

    def _start(
        self,
        function: Callable[..., object],
        tasks: Sequence[payload.Calls],
        unwrap: Unwrap,
        *,
        array: Mapping[str, object] | None,
    ) -> list[JobFuture[Any]]:
        folder = Path(tempfile.mkdtemp(prefix="jobferry-call-"))
        submission = _Submission(folder, getattr(function, "__name__", "call"), array, unwrap)
        futures = [JobFuture[Any](submission) for _ in tasks]
        submission.futures, submission.on_cancel = [*futures], lambda: self._cancelled(submission)
        try:
            payload.write(folder, function, tasks)
            with self._lock:
                if self._is_shut_down:
                    raise RuntimeError("cannot schedule new futures after shutdown")
                work = self._client.loop.start(lambda session: self._carry_out(session, submission))
                self._under_way[submission] = work
        except BaseException:
            shutil.rmtree(folder)
            raise
        work.add_done_callback(lambda _: self._ended(submission, work))
        with _cancelled_by_ctrl_c([submission]):
            submission.settled.wait()
        return futures

    async def _carry_out(self, session: Session, submission: _Submission) -> None:
        try:
            await self._run(session, submission)
        except Exception as error:
            failure = JobferryError(str(error)) if isinstance(error, ApiError) else error
            # A future's callbacks may call the client, which this thread serves.
            await asyncio.to_thread(submission.fail, failure)

    async def _run(self, session: Session, submission: _Submission) -> None:
        quiet = replace(session, reporter=Reporter(quiet=True))
        async with self._starts:
            if submission.is_done:
                return
            digest, manifest = await self._sent(quiet, submission)
        async with submission.creating:
            if submission.is_done:
                return
            job = submission.job = await creating.create(session, manifest)
        submission.settled.set()
        job = await self._follower.follow(session, job, submission.futures, submission.unwrap)
        await patiently(lambda: session.patch(job.metadata.name, {"ttlSecondsAfterFinished": _KEPT_SECONDS}))
        # Its upload cannot be removed before it has ended.
        with contextlib.suppress(TimedOut):
            job = await until_over(quiet, job, _CANCEL_SECONDS)
        if backend := job.status.backend or job.spec.backend:
            self._spent[backend].append(digest)

    async def _sent(self, session: Session, submission: _Submission) -> tuple[str, dict[str, Any]]:
        """Upload the call and the project, and return the call's digest and the job to create."""
        settings = self._settings
        digest = await creating.upload(session, submission.folder, settings.get("backend"))
        more = dict(settings.get("spec", {}))
        inputs = [{"path": payload.FOLDER, "upload": digest, "shared": True}, *more.pop("inputs", [])]
        options = cast(RunOptions, dict(settings))
        more |= {"array": submission.array} if submission.array else {}
        options["spec"] = {"deletionPolicy": "Delete", **more, "inputs": inputs}
        spec = (await creating.for_command(session, self._command, options, send=True))["spec"]
        return digest, manifests.job_of(
            spec, None, submission.name, {**settings.get("labels", {}), LABEL: self._id}
        )

    def _ended(self, submission: _Submission, work: Future[None]) -> None:
        """Tidy up, and fail the futures if the client could not connect or has been closed."""
        shutil.rmtree(submission.folder, ignore_errors=True)
        if error := JobferryError("The client has been closed") if work.cancelled() else work.exception():
            submission.fail(error)
        with self._lock:
            del self._under_way[submission]
        submission.settled.set()

    def _cancelled(self, submission: _Submission) -> None:
        """Cancel the job once none of its futures is waited for."""

        async def cancel(session: Session) -> None:
            async with submission.creating:
                if job := submission.job:
                    await patiently(lambda: session.patch(job.metadata.name, {"cancel": True}))

        if submission.is_done:
            patched = self._client.loop.start(cancel)
            if not self._client.loop.is_current:
                patched.result()

    async def _remove_spent(self, session: Session) -> None:
        while self._spent:
            backend, digests = self._spent.popitem()
            with contextlib.suppress(ApiError):
                async with Access(session, backend=backend) as access:
                    await folders.remove_by_name(access, digests)
