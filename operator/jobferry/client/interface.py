"""`jobferry.Client`: the one door to all that a user does with jobs."""

import builtins
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from jobferry import clock
from jobferry.api.job import BatchJob
from jobferry.client import (
    backends,
    control,
    copying,
    creating,
    description,
    folders,
    logs,
    manifests,
    rendering,
    tasks,
    usage,
    waiting,
)
from jobferry.client.access import Access
from jobferry.client.description import Description
from jobferry.client.errors import JobferryError
from jobferry.client.log_sources import Wanted, to_console
from jobferry.client.loop import Loop
from jobferry.client.manifests import Command, Folder, RunOptions
from jobferry.client.release import release
from jobferry.client.reporting import Reporter
from jobferry.client.session import Session, parsed
from jobferry.client.tasks import Table, Task
from jobferry.client.usage import Grouping, UsageReport
from jobferry.kube.client import JOBS, Object

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from jobferry.client.connect import Proposal
    from jobferry.client.login import Ask
    from jobferry.client.trial import Finding

Job = str | BatchJob
"""A job, or its name."""


class Client:
    """Runs and follows the jobs of one namespace, with the user's own kubeconfig.

    Its methods block, work in a notebook and from several threads, and raise `JobferryError`.
    """

    def __init__(
        self, namespace: str | None = None, context: str | None = None, *, quiet: bool = False
    ) -> None:
        """Unless it is `quiet`, it says on standard error why a job waits, and how far a transfer is."""
        self.loop = Loop(namespace, context, Reporter(quiet))
        self._finalizer = weakref.finalize(self, self.loop.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connection. Jobs go on."""
        self._finalizer()

    # Starting jobs.

    def run(self, command: Command, **options: Unpack[RunOptions]) -> BatchJob:
        """Create a job for a command, and return it at once."""
        return self.create(
            self.loop.call(lambda session: creating.for_command(session, command, options, send=True))
        )

    def manifest(self, command: Command, **options: Unpack[RunOptions]) -> Object:
        """Return the job that `run` would create. It sends and creates nothing."""
        return self.loop.call(lambda session: creating.for_command(session, command, options, send=False))

    def submit(
        self,
        script: Folder,
        args: Sequence[str] = (),
        *,
        backend: str | None = None,
        name: str | None = None,
        upload: Folder | None = ".",
    ) -> BatchJob:
        """Create a job for an sbatch, bsub or qsub script, which starts in a copy of the folder `upload`."""
        return self.create(
            self.loop.call(lambda session: creating.for_script(session, script, args, backend, name, upload))
        )

    def from_schedule(self, schedule: str, name: str | None = None) -> Object:
        """Return the manifest of a job that runs a CronBatchJob's template now. `create` takes it."""
        return self.loop.call(lambda session: creating.for_schedule(session, schedule, name))

    def create(self, manifest: Mapping[str, Any], *, dry_run: bool = False) -> BatchJob:
        """Create a job from its manifest, or with `dry_run` only have the API server check it."""
        return self.loop.call(lambda session: creating.create(session, dict(manifest), dry_run=dry_run))

    def upload(self, folder: Folder, backend: str | None = None) -> str:
        """Send a folder to a backend's site, and return the digest by which an input names it."""
        return self.loop.call(lambda session: creating.upload(session, folder, backend))

    @staticmethod
    def convert(
        source: Folder | bytes, backend: str | None = None, scheduler: str | None = None
    ) -> tuple[Object, builtins.list[str]]:
        """Return the manifest for a script, Job, CronJob or Pod, with notes. It takes a file or its bytes."""
        if isinstance(source, bytes):
            return manifests.converted(source, "", backend, scheduler)
        return manifests.converted(manifests.contents(source), str(source), backend, scheduler)

    # Following them.

    def get(self, job: Job) -> BatchJob:
        return self.loop.call(lambda session: session.job(_name(job)))

    def stored(self, job: Job) -> Object:
        """Return a job as the API server has it."""
        return self.loop.call(lambda session: session.body(_name(job)))

    def list(self, selector: str = "") -> builtins.list[BatchJob]:
        """Return the namespace's jobs, or those with the labels of a selector such as app=sweep."""
        return [*map(parsed, self.loop.call(lambda session: session.bodies(selector)))]

    def wait(self, job: Job, timeout: float | None = None) -> BatchJob:
        """Return a job once it has ended, however it did. Past `timeout` seconds it raises `TimedOut`."""
        return self.wait_all([job], timeout=timeout)[0]

    def wait_all(
        self, jobs: Iterable[Job] = (), selector: str | None = None, timeout: float | None = None
    ) -> builtins.list[BatchJob]:
        """Return these jobs, and those that the selector finds now, once all have ended."""
        names = [*map(_name, jobs)]
        if not (names or selector):
            return []
        return self.loop.call(lambda session: waiting.until_all_over(session, names, selector, timeout))

    def attach(self, job: Job) -> BatchJob:
        """Print a job's output as it comes, or an array's progress, and return the job once it has ended."""
        return self.loop.call(lambda session: creating.attach(session, _name(job)))

    def logs(
        self,
        job: Job,
        *,
        index: int | None = None,
        key: str | None = None,
        failed: bool = False,
        run: int | None = None,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = False,
        show: bool = False,
    ) -> str:
        """Return a job's output and errors, or with `show` print them as they come."""
        wanted = Wanted(
            follow=follow, index=index, key=key, failed=failed, run=run, attempt=attempt, tail=tail
        )
        text = bytearray()
        write = to_console if show else lambda _, data: text.extend(data)
        self.loop.call(lambda session: logs.logs(session, _name(job), wanted, write))
        return text.decode(errors="replace")

    def describe(self, job: Job) -> Description:
        """Return what a job has used, against what it asked for, with what to ask for next time."""
        return description.describe(self.get(job))

    # Their results.

    def tasks(self, job: Job) -> builtins.list[Task]:
        """Return an array's tasks, each with its row and its state."""

        async def listed(session: Session) -> builtins.list[Task]:
            async with Access(session, job=_name(job)) as access:
                return await tasks.listed(access, {})

        return self.loop.call(listed)

    def results(self, job: Job) -> Table:
        """Return a row for each task with its values, its results and its state, as pandas takes them."""
        return self.loop.call(lambda session: tasks.table(session, _name(job)))

    def cp(
        self,
        job: Job,
        path: str,
        destination: Folder,
        *,
        index: int | None = None,
        key: str | None = None,
        all_tasks: bool = False,
        run: int | None = None,
    ) -> None:
        """Copy a file, a folder or a glob's matches out of a job's working folder."""
        if (index is not None) + (key is not None) + all_tasks > 1:
            raise JobferryError("Give only one of --index, --key and --all", 2)
        task, target = index if key is None else key, Path(destination).expanduser()
        self.loop.call(
            lambda session: copying.copy(session, _name(job), path, target, task, run, of_all=all_tasks)
        )

    def usage(
        self,
        since: datetime | timedelta = timedelta(days=30),
        until: datetime | None = None,
        *,
        by: Grouping = "team",
        all_namespaces: bool = False,
    ) -> UsageReport:
        """Return what jobs have used in a period, deleted ones too. A time without a zone is local."""
        # A job that has ended in this very second counts.
        end = until.astimezone() if until else clock.now() + timedelta(seconds=1)
        start = end - since if isinstance(since, timedelta) else since.astimezone()
        return self.loop.call(
            lambda session: usage.report(session, start, end, by, everywhere=all_namespaces)
        )

    # Steering them.

    def cancel(self, job: Job) -> bool:
        """Cancel a job. False if it has already finished."""
        return self.loop.call(lambda session: control.cancel(session, _name(job)))

    def rerun(
        self, job: Job, *, failed: bool = False, indexes: Iterable[int] = (), keys: Iterable[str] = ()
    ) -> bool:
        """Run a job again: all of it, what has failed, or some tasks. False if there is nothing to run."""
        numbers, names = [*indexes], [keys] if isinstance(keys, str) else [*keys]
        if not (numbers or names):
            return self.loop.call(lambda session: control.rerun(session, _name(job), failed=failed))
        if failed:
            raise JobferryError("Give --failed or some tasks, not both", 2)
        return self.loop.call(lambda session: control.rerun_tasks(session, _name(job), numbers, names))

    def delete(self, job: Job) -> None:
        """Delete a job, which cancels it. One that is gone already is no error."""
        same = {} if isinstance(job, str) else {"uid": job.metadata.uid}
        self.loop.call(lambda session: session.api.delete(JOBS.path(session.namespace, _name(job)), same))

    # Sites.

    def login(self, backend: str, ask: "Ask | None" = None) -> bool:
        """Log the operator in to a backend's site. False if it was connected already.

        `ask` gets each prompt and whether its answer may be shown. By default the terminal is asked.
        """
        from jobferry.client import login

        return login.log_in(self.loop, backend, ask or login.on_terminal)

    def connect(
        self, host: str, *, join: str | None = None, **options: Any
    ) -> "AbstractContextManager[Proposal]":
        """Look at a site with the user's own `ssh`, and propose a backend. The options are the command's."""
        from jobferry.client.connect import propose

        joins = self.loop.call(lambda session: backends.with_accounts(session, join)) if join else None
        return propose(host, joins=joins, **options)

    def create_backend(self, proposal: "Proposal", *, dry_run: bool = False) -> None:
        """Create a proposal's Secrets and backend. It replaces none that exists."""
        self.loop.call(lambda session: backends.create(session, proposal.manifests, dry_run=dry_run))

    def folders(self, backend: str) -> builtins.list[Object]:
        """Return the namespace's folders and uploads on a backend's site."""
        return self.loop.call(lambda session: folders.listed(session, backend))

    def copy_folder(self, backend: str, folder: str, destination: Folder, path: str = "") -> None:
        """Copy out the working folders and logs in one of those folders, or one path."""
        self.loop.call(lambda session: folders.copy(session, backend, folder, path, Path(destination)))

    def remove_folders(
        self, backend: str, names: Sequence[str] = (), older_than: float | None = None
    ) -> dict[str, str | None]:
        """Remove folders and uploads by name, or by seconds of age. Gives by name None, or why one stays."""
        return self.loop.call(lambda session: folders.remove(session, backend, names, older_than))

    def render(self, job: Job | Object) -> Object:
        """Return what would be submitted for a stored job or for a manifest."""
        subject = job if isinstance(job, dict) else _name(job)
        return self.loop.call(lambda session: rendering.render(session, subject))

    def doctor(
        self,
        backend: str,
        *,
        queue: str | None = None,
        account: str | None = None,
        image: str | None = None,
        timeout: float = 300,
        on_step: "Callable[[Finding], None]" = lambda _: None,
    ) -> "builtins.list[Finding]":
        """Check a backend with test jobs, and return each step's result up to the first that fails."""
        # It needs every type of backend, which takes long to import.
        from jobferry.client.doctor import doctor

        spec = {"queue": queue, "account": account, "image": image}
        return self.loop.call(lambda session: doctor(session, backend, spec, timeout, on_step))

    def release(self, *, all_namespaces: bool = False) -> dict[str, int]:
        """Remove jobferry's finalizers once the operator is gone, and count the objects by resource."""
        return self.loop.call(lambda session: release(session, everywhere=all_namespaces))


def _name(job: Job) -> str:
    return job if isinstance(job, str) else job.metadata.name
