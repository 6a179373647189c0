"""The users' commands: their arguments and their help. The work is in a module for each."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jobferry.cli import options
from jobferry.cli.console import CliError
from jobferry.cli.options import Account, Context, Image, Index, Job, Namespace, Output, Queue, Run, connected


def run(
    ctx: typer.Context,
    command: Annotated[list[str], Argument(metavar="-- COMMAND", help="No shell sees it.")],
    backend: Annotated[
        str | None,
        Option(metavar="NAME", help="By default, the default backend.", autocompletion=options.backend_names),
    ] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The BatchJob's name.")] = None,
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
    rm: Annotated[bool, Option("--rm", help="Delete the job, with its files, once it has ended.")] = False,
    detach: Annotated[bool, Option("--detach", "-d", help="Only create the job. -o implies it.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only validate and print the manifest.")] = False,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Run a command as a job, and exit with its code.

    Its output is shown as it comes. Ctrl-C cancels the job.
    """
    variables = [variable.partition("=") for variable in env or []]
    if bare := [key for key, equals, _ in variables if not equals]:
        raise CliError(f"--env {bare[0]} lacks a value; give NAME=VALUE", 2)
    if rm and (detach or output):
        raise CliError("--rm needs to see the job end, so it does not go with --detach or -o", 2)
    from jobferry.cli.run import attached, detached, manifest

    spec = {
        "backend": backend,
        "command": command,
        "image": image,
        "workingDir": working_dir,
        "env": [{"name": key, "value": value} for key, _, value in variables],
        "resources": {"cpu": cpu, "memory": memory, "gpu": gpu, "nodes": nodes},
        "timeLimit": time_limit,
        "queue": queue,
        "account": account,
        "nativeArgs": native_arg,
        "deletionPolicy": "Delete" if rm else None,
    }
    body = manifest(name, spec)
    if detach or dry_run or output:
        return connected(ctx, lambda session: detached(session, body, output, dry_run=dry_run))
    raise typer.Exit(connected(ctx, lambda session: attached(session, body, remove=rm)))


def logs(
    ctx: typer.Context,
    job: Job,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the job or task ends.")] = False,
    index: Index = None,
    run: Run = None,
    attempt: Annotated[int | None, Option(min=1, metavar="N", help="By default, the latest.")] = None,
    tail: Annotated[int | None, Option(min=0, metavar="N", help="Begin with the last N lines.")] = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print a job's output and errors."""
    from jobferry.cli.log_sources import Wanted
    from jobferry.cli.logs import logs

    wanted = Wanted(follow=follow, index=index, run=run, attempt=attempt, tail=tail)
    connected(ctx, lambda session: logs(session, job, wanted))


def cp(
    ctx: typer.Context,
    source: Annotated[str, Argument(metavar="JOB:PATH", help="A file or folder; JOB:. is everything.")],
    destination: Annotated[Path, Argument(metavar="DESTINATION", help="A file or folder here.")],
    index: Index = None,
    run: Run = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Copy files out of a job's working folder."""
    job, colon, path = source.partition(":")
    if not colon:
        raise CliError(f"{source} names no job; give JOB:PATH, such as align:out.bam", 2)
    from jobferry.cli.cp import copy

    connected(ctx, lambda session: copy(session, options.job_name(job), path, destination, index, run))


def folders(
    ctx: typer.Context,
    backend: options.Backend,
    copy: Annotated[
        str | None,
        Option(metavar="FOLDER[:PATH]", help="Copy out its working folders and logs, or one path."),
    ] = None,
    to: Annotated[Path, Option(metavar="DESTINATION", help="Where --copy puts them.")] = Path(),
    remove: Annotated[list[str] | None, Option(metavar="FOLDER", help="Remove it. Repeatable.")] = None,
    remove_older_than: Annotated[
        str | None,
        Option(metavar="DURATION", help="Remove those whose job was deleted this long ago, such as 30d."),
    ] = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """List, copy out or remove the folders that a namespace's jobs have on a site."""
    if copy and (remove or remove_older_than):
        raise CliError("Copy first, and remove with a second command", 2)
    from jobferry.cli import folders

    age = None if remove_older_than is None else options.seconds(remove_older_than, "--remove-older-than")
    if copy:
        return connected(ctx, lambda session: folders.copy(session, backend, copy, to))
    if remove or age is not None:
        return connected(ctx, lambda session: folders.remove(session, backend, remove or [], age))
    return connected(ctx, lambda session: folders.list_all(session, backend, output))


def wait(
    ctx: typer.Context,
    job: Job,
    timeout: Annotated[str | None, Option(metavar="DURATION", help="Past it, exit with 124.")] = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Wait for a job to end, and exit with its code."""
    from jobferry.cli.wait import wait

    limit = None if timeout is None else options.seconds(timeout)
    raise typer.Exit(connected(ctx, lambda session: wait(session, job, limit, output)))


def cancel(
    ctx: typer.Context, job: Job, output: Output = None, namespace: Namespace = None, context: Context = None
) -> None:
    """Cancel a job, by setting spec.cancel."""
    from jobferry.cli.control import cancel

    connected(ctx, lambda session: cancel(session, job, output))


def rerun(
    ctx: typer.Context,
    job: Job,
    failed: Annotated[bool, Option("--failed", help="Only what failed, by changing spec.retryId.")] = False,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Run a job again, by changing spec.runId."""
    from jobferry.cli.control import rerun

    connected(ctx, lambda session: rerun(session, job, output, failed=failed))


def render(
    ctx: typer.Context,
    subject: Annotated[
        str, Argument(metavar="FILE|JOB", help="A manifest, - for standard input, or a BatchJob's name.")
    ],
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print what would be submitted, and submit nothing."""
    from jobferry.cli.render import render

    connected(ctx, lambda session: render(session, subject, output))


def doctor(
    ctx: typer.Context,
    backend: options.Backend,
    queue: Queue = None,
    account: Account = None,
    image: Image = None,
    timeout: Annotated[str, Option(metavar="DURATION", help="How long to wait for each step.")] = "5m",
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Check a backend, and say how to mend what fails.

    The last steps run a one-line job, and another that is listed and cancelled. Both are then deleted.
    """
    from jobferry.cli.doctor import doctor

    spec, limit = {"queue": queue, "account": account, "image": image}, options.seconds(timeout)
    raise typer.Exit(connected(ctx, lambda session: doctor(session, backend, spec, limit, output)))


def release(
    ctx: typer.Context,
    all_namespaces: Annotated[
        bool, Option("--all-namespaces", "-A", help="In every namespace, and on ClusterBatchBackends.")
    ] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Remove jobferry's finalizers once the operator is gone. Jobs on a site run on."""
    from jobferry.cli.release import release

    connected(ctx, lambda session: release(session, everywhere=all_namespaces))


def board(
    ctx: typer.Context,
    all_namespaces: Annotated[bool, Option("--all-namespaces", "-A", help="Show every namespace.")] = False,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. With 0, any free one.")
    ] = 0,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Serve a live, read-only page of jobs and backends.

    It prints a URL that works on this machine only, and runs until Ctrl-C.
    """
    if all_namespaces and namespace:
        raise CliError("Give --namespace or --all-namespaces, not both", 2)
    from jobferry.cli.board import board

    connected(ctx, lambda session: board(session, port, context, all_namespaces=all_namespaces))
