"""The commands that start jobs: `run`, `submit` and `upload`."""

import re
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from jobferry.cli import options
from jobferry.cli.console import Format, show
from jobferry.cli.options import (
    Account,
    ChosenBackend,
    Context,
    Image,
    Name,
    Namespace,
    Output,
    Queue,
    client_of,
)
from jobferry.cli.steering import report
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import say

if TYPE_CHECKING:
    from jobferry.api.job import BatchJob
    from jobferry.client.interface import Client
    from jobferry.client.manifests import RunOptions

_WITH_SOURCE = ("source", "name", "detach", "dry_run", "output", "namespace", "context")


def run(
    ctx: typer.Context,
    command: Annotated[list[str] | None, Argument(metavar="-- COMMAND", help="No shell sees it.")] = None,
    source: Annotated[
        str | None,
        Option("--from", metavar="cronbatchjob/NAME", help="Run that schedule's job now, and no command."),
    ] = None,
    backend: ChosenBackend = None,
    name: Name = None,
    upload: Annotated[
        Path | None, Option(metavar="FOLDER", help="Start in a copy of this local folder.")
    ] = None,
    array: Annotated[int | None, Option(min=1, metavar="N", help="Run it N times, as an array.")] = None,
    items: Annotated[
        Path | None, Option(metavar="FILE", help="Run it for each row of a CSV or TSV file.")
    ] = None,
    columns: Annotated[str | None, Option(metavar="A,B", help="The names of that file's columns.")] = None,
    comment: Annotated[
        str | None, Option(metavar="TEXT", help="What begins a comment line in that file.")
    ] = None,
    key: Annotated[str | None, Option(metavar="COLUMN", help="The column that identifies a row.")] = None,
    parallelism: Annotated[int | None, Option(min=1, metavar="N", help="The most tasks at once.")] = None,
    pack: Annotated[
        str | None,
        Option(metavar="slots=N,...", help="Pack the tasks, with slots, allocations and timeLimit."),
    ] = None,
    result: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="A small file for `jobferry results`. Repeatable.")
    ] = None,
    cpu: Annotated[str | None, Option(metavar="N", help="CPUs per task, such as 4 or 500m.")] = None,
    memory: Annotated[str | None, Option(metavar="SIZE", help="Memory per node, such as 8Gi.")] = None,
    gpu: Annotated[int | None, Option(metavar="N", help="GPUs per node.")] = None,
    nodes: Annotated[int | None, Option(metavar="N", help="The number of nodes.")] = None,
    time_limit: Annotated[str | None, Option(metavar="DURATION", help="Such as 90s or 1h30m.")] = None,
    queue: Queue = None,
    account: Account = None,
    image: Image = None,
    working_dir: Annotated[str | None, Option(metavar="FOLDER", help="An existing folder to run in.")] = None,
    env: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A variable. Repeatable.")] = None,
    native_arg: Annotated[
        list[str] | None, Option(metavar="OPTION", help="An option of the scheduler. Repeatable.")
    ] = None,
    label: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A label. Repeatable.")] = None,
    rm: Annotated[bool, Option("--rm", help="Delete the job, with its files, once it has ended.")] = False,
    detach: Annotated[bool, Option("--detach", "-d", help="Only create the job. -o implies it.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only validate and print the manifest.")] = False,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Run a command as a job, and exit with its code.

    Its output is shown as it comes, or an array's progress. Ctrl-C cancels the job.
    """
    if rm and (detach or output):
        raise JobferryError("--rm needs to see the job end, so it does not go with --detach or -o", 2)
    if rm and result:
        raise JobferryError("--rm would delete the results before `jobferry results` can read them", 2)
    given: RunOptions = {
        "backend": backend,
        "name": name,
        "upload": upload,
        "array": array,
        "items": items,
        "columns": columns.split(",") if columns else None,
        "comment": comment,
        "key": key,
        "parallelism": parallelism,
        "pack": None if pack is None else _pack(pack),
        "results": options.pairs("--result", result, "NAME=FILE"),
        "image": image,
        "working_dir": working_dir,
        "env": options.pairs("--env", env, "NAME=VALUE"),
        "resources": {"cpu": cpu, "memory": memory, "gpu": gpu, "nodes": nodes},
        "time_limit": time_limit,
        "queue": queue,
        "account": account,
        "native_args": native_arg or [],
        "labels": options.pairs("--label", label, "NAME=VALUE"),
        "spec": {"deletionPolicy": "Delete"} if rm else {},
    }
    if not (command or source):
        raise JobferryError("Give a command, such as `-- echo hello`, or --from cronbatchjob/NAME", 2)
    schedule = source and _schedule_name(ctx, source)
    client = client_of(ctx)
    if dry_run:
        manifest = (
            client.from_schedule(schedule, name) if schedule else client.manifest(command or [], **given)
        )
        manifest["metadata"]["name"] = client.create(manifest, dry_run=True).metadata.name
        manifest["metadata"].pop("generateName", None)
        return show(manifest, output or Format.YAML)
    job = (
        client.create(client.from_schedule(schedule, name))
        if schedule
        else client.run(command or [], **given)
    )
    if detach or output:
        return report(client, job.metadata.name, "created", output)
    code = _attached(client, job)
    if rm:
        client.delete(job)
    raise typer.Exit(code)


def _pack(text: str) -> dict[str, object]:
    """Parse --pack. The API server checks the values."""
    fields = options.pairs("--pack", text.split(","), "slots=16,allocations=2,timeLimit=2h")
    if unknown := fields.keys() - {"slots", "allocations", "timeLimit"}:
        raise JobferryError(f"--pack has slots, allocations and timeLimit, but no {min(unknown)!r}", 2)
    return {
        name: int(value) if re.fullmatch("[0-9]{1,9}", value) else value for name, value in fields.items()
    }


def _schedule_name(ctx: typer.Context, source: str) -> str:
    """Parse --from, and refuse the options that would change the job."""
    found = re.fullmatch(r"(?:cbj|cronbatchjobs?(?:\.jobferry\.dev)?)/(.*)", source)
    if not found:
        raise JobferryError(f"--from {source} is not such as cronbatchjob/nightly", 2)
    given = (
        name for name, value in ctx.params.items() if not (value is None or value is False or value == ())
    )
    if other := next((name for name in given if name not in _WITH_SOURCE), None):
        what = "a command" if other == "command" else f"--{other.replace('_', '-')}"
        raise JobferryError(f"--from runs the schedule's template as it is, so it does not go with {what}", 2)
    return options.object_name(found[1])


class _Signalled(BaseException):
    """SIGINT or SIGTERM has come. Its argument is the signal's number."""


def _attached(client: "Client", job: "BatchJob") -> int:
    """Show a job's output, and return its exit code. SIGINT or SIGTERM cancels the job."""
    from jobferry.client.waiting import state_of

    def interrupt(number: int, _: object) -> None:
        for one in (signal.SIGINT, signal.SIGTERM):
            signal.signal(one, signal.SIG_IGN)
        raise _Signalled(number)

    name = job.metadata.name
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)
        say(f"Created BatchJob {name}")
        job = client.attach(job)
    except _Signalled as signalled:
        client.cancel(job)
        say(f"Cancelled BatchJob {name}")
        return 128 + int(signalled.args[0])
    if job.status.exit_code:
        advice = (
            f" See `jobferry logs {name} --failed`." if job.status.tasks and job.status.tasks.failed else ""
        )
        say(f"{name} failed. {state_of(job)}.{advice}" if advice else f"{name} failed. {state_of(job)}")
    return job.status.exit_code or 0


def submit(
    ctx: typer.Context,
    script: Annotated[Path, Argument(metavar="FILE", help="A script for sbatch, bsub or qsub.")],
    args: Annotated[list[str] | None, Argument(metavar="[-- ARGUMENTS]", help="For the script.")] = None,
    backend: ChosenBackend = None,
    name: Name = None,
    upload: Annotated[
        Path, Option(metavar="FOLDER", help="It starts in a copy of this. By default, the current one.")
    ] = Path(),
    no_upload: Annotated[bool, Option("--no-upload", help="It starts in an empty folder.")] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Submit a batch script with the current folder, and print the job's name."""
    job = client_of(ctx).submit(
        script, args or [], backend=backend, name=name, upload=None if no_upload else upload
    )
    print(job.metadata.name)


def upload(
    ctx: typer.Context,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="What .gitignore names is left out.")],
    backend: ChosenBackend = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Send a folder to a backend's site, and print the digest for an input."""
    print(client_of(ctx).upload(folder, backend))
