"""The commands that steer jobs: `wait`, `cancel` and `rerun`."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from jobferry.cli import options
from jobferry.cli.console import Format, show
from jobferry.cli.options import (
    Context,
    Job,
    Namespace,
    Output,
    client_of,
)
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import say

if TYPE_CHECKING:
    from jobferry.client.interface import Client


def report(client: "Client", name: str, what: str, output: Format | None) -> None:
    """Print the job in the chosen format, or else its name and what happened, as kubectl does."""
    if output:
        show(client.stored(name), output)
    else:
        print(f"batchjob.jobferry.dev/{name} {what}")


def wait(
    ctx: typer.Context,
    jobs: Annotated[
        list[str] | None,
        Argument(
            metavar="JOB...",
            help="BatchJobs' names.",
            parser=options.job_name,
            autocompletion=options.job_names,
        ),
    ] = None,
    selector: Annotated[
        str | None,
        Option("--selector", "-l", metavar="LABELS", help="Also those with these labels, such as app=sweep."),
    ] = None,
    timeout: Annotated[str | None, Option(metavar="DURATION", help="Past it, exit with 124.")] = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Wait for jobs to end, and exit with the code of the first that has failed."""
    if not (jobs or selector):
        raise JobferryError("Give a JOB, or a --selector", 2)
    from jobferry.client.waiting import state_of

    limit = None if timeout is None else options.seconds(timeout)
    client = client_of(ctx)
    ended = client.wait_all(jobs or [], selector, limit)
    if output:
        items = [client.stored(job) for job in ended]
        is_list = selector or len(jobs or []) > 1
        show({"apiVersion": "v1", "kind": "List", "items": items} if is_list else items[0], output)
    for job in () if output else ended:
        say(f"{job.metadata.name} has ended. {state_of(job)}")
    raise typer.Exit(next((job.status.exit_code for job in ended if job.status.exit_code), 0))


def cancel(
    ctx: typer.Context, job: Job, output: Output = None, namespace: Namespace = None, context: Context = None
) -> None:
    """Cancel a job, by setting spec.cancel."""
    client = client_of(ctx)
    report(client, job, "cancelled" if client.cancel(job) else "has already finished", output)


def rerun(
    ctx: typer.Context,
    job: Job,
    failed: Annotated[bool, Option("--failed", help="Only what failed, by changing spec.retryId.")] = False,
    index: Annotated[
        list[str] | None,
        Option(metavar="N", help="Only these tasks, such as 3,7-9, by setting spec.rerunTasks."),
    ] = None,
    key: Annotated[
        list[str] | None, Option("--key", metavar="KEY", help="The same, by key. Repeatable.")
    ] = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Run a job again, by changing spec.runId."""
    indexes = options.numbers("--index", index)
    client = client_of(ctx)
    again = client.rerun(job, failed=failed, indexes=indexes, keys=key or [])
    report(client, job, "runs again" if again else "has nothing that failed", output)
