"""The commands that read what a job has left: `logs`, `cp`, `results` and `describe`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from jobferry.cli import options
from jobferry.cli.console import Format
from jobferry.cli.options import (
    Context,
    Index,
    Job,
    Key,
    Namespace,
    Output,
    Run,
    client_of,
)
from jobferry.client.errors import JobferryError


def logs(
    ctx: typer.Context,
    job: Job,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the job or task ends.")] = False,
    index: Index = None,
    key: Key = None,
    failed: Annotated[bool, Option("--failed", help="Of each task that has failed.")] = False,
    run: Run = None,
    attempt: Annotated[int | None, Option(min=1, metavar="N", help="By default, the latest.")] = None,
    tail: Annotated[int | None, Option(min=0, metavar="N", help="Begin with the last N lines.")] = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print a job's output and errors."""
    client_of(ctx).logs(
        job,
        index=index,
        key=key,
        failed=failed,
        run=run,
        attempt=attempt,
        tail=tail,
        follow=follow,
        show=True,
    )


def cp(
    ctx: typer.Context,
    source: Annotated[
        str, Argument(metavar="JOB:PATH", help="A file, a folder or a glob; JOB:. is everything.")
    ],
    destination: Annotated[Path, Argument(metavar="DESTINATION", help="A file or folder here.")],
    index: Index = None,
    key: Key = None,
    all_tasks: Annotated[bool, Option("--all", help="Of every task, each into a folder of its own.")] = False,
    run: Run = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Copy files out of a job's working folder."""
    job, colon, path = source.partition(":")
    if not colon:
        raise JobferryError(f"{source} names no job; give JOB:PATH, such as align:out.bam", 2)
    client_of(ctx).cp(
        options.job_name(job), path, destination, index=index, key=key, all_tasks=all_tasks, run=run
    )


def results(
    ctx: typer.Context,
    job: Job,
    output: Annotated[
        Literal["csv", "json", "yaml"], Option("--output", "-o", help="The format. By default, csv.")
    ] = "csv",
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print an array's results as one table, with each row's values."""
    from jobferry.cli import tables

    tables.show_results(client_of(ctx).results(job), None if output == "csv" else Format(output))


def describe(
    ctx: typer.Context, job: Job, output: Output = None, namespace: Namespace = None, context: Context = None
) -> None:
    """Show what a job has used against what it asked for, and what to ask for next time."""
    from jobferry.cli import tables

    tables.show_description(client_of(ctx).describe(job), output)
