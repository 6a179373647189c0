"""The commands about backends and the cluster: `folders`, `render`, `doctor`, `release` and `board`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from jobferry.cli import options
from jobferry.cli.console import show
from jobferry.cli.options import (
    Account,
    Context,
    Image,
    Namespace,
    Output,
    Queue,
    client_of,
)
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import one_line, say

if TYPE_CHECKING:
    from jobferry.client.trial import Finding

_COLOURS = {"ok": "green", "failed": "red", "skipped": "yellow"}


def folders(
    ctx: typer.Context,
    backend: options.Backend,
    copy: Annotated[
        str | None,
        Option(metavar="FOLDER[:PATH]", help="Copy out its working folders and logs, or one path."),
    ] = None,
    to: Annotated[Path, Option(metavar="DESTINATION", help="Where --copy puts them.")] = Path(),
    remove: Annotated[
        list[str] | None, Option(metavar="FOLDER", help="Remove it, or an upload. Repeatable.")
    ] = None,
    remove_older_than: Annotated[
        str | None,
        Option(metavar="DURATION", help="Remove those that have had no job for this long, such as 30d."),
    ] = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """List, copy out or remove a namespace's folders and uploads on a site."""
    if copy and (remove or remove_older_than):
        raise JobferryError("Copy first, and remove with a second command", 2)
    from jobferry.cli import tables

    age = None if remove_older_than is None else options.seconds(remove_older_than, "--remove-older-than")
    client = client_of(ctx)
    if copy:
        name, _, path = copy.partition(":")
        return client.copy_folder(backend, name, to, path)
    if remove or age is not None:
        return _show_removed(client.remove_folders(backend, remove or [], age))
    found = client.folders(backend)
    if output:
        return show(found, output)
    return tables.show_folders(found) if found else say(f"The namespace has no folders on backend {backend}")


def _show_removed(outcome: dict[str, str | None]) -> None:
    for name, why_not in outcome.items():
        if why_not:
            say(f"{name} stays: {why_not}")
        else:
            print(f"{name} removed")
    if left := sum(map(bool, outcome.values())):
        raise JobferryError(f"{left} of {len(outcome)} folders were not removed")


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

    render(client_of(ctx), subject, output)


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
    limit, on_step = options.seconds(timeout), (lambda _: None) if output else _show_step
    steps = client_of(ctx).doctor(
        backend, queue=queue, account=account, image=image, timeout=limit, on_step=on_step
    )
    well = all(step.result != "failed" for step in steps)
    if output:
        show({"backend": backend, "healthy": well, "steps": [step._asdict() for step in steps]}, output)
    raise typer.Exit(0 if well else 1)


def _show_step(finding: "Finding") -> None:
    mark = typer.style(f"{finding.result:<8}", fg=_COLOURS[finding.result])
    typer.echo(f"{mark} {finding.step}" + (f": {one_line(finding.message)}" if finding.message else ""))
    if finding.remedy:
        typer.echo(f"\n{one_line(finding.remedy)}")


def release(
    ctx: typer.Context,
    all_namespaces: Annotated[
        bool,
        Option(
            "--all-namespaces",
            "-A",
            help="In every namespace, and on ClusterBatchBackends and virtual nodes.",
        ),
    ] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Remove jobferry's finalizers once the operator is gone. Jobs on a site run on."""
    for plural, count in client_of(ctx).release(all_namespaces=all_namespaces).items():
        print(f"{plural}: {count} released")


def board(
    ctx: typer.Context,
    all_namespaces: Annotated[bool, Option("--all-namespaces", "-A", help="Show every namespace.")] = False,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. With 0, any free one.")
    ] = 0,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Serve a live, read-only page of jobs, backends, schedules and usage.

    It prints a URL that works on this machine only, and runs until Ctrl-C.
    """
    if all_namespaces and namespace:
        raise JobferryError("Give --namespace or --all-namespaces, not both", 2)
    from jobferry.cli.board import board

    board(options.namespace_of(ctx), context, port, all_namespaces=all_namespaces)
