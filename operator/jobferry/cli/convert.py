"""`jobferry convert`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from jobferry.cli.console import Format
from jobferry.client.reporting import say


def convert(
    file: Annotated[Path, typer.Argument(help="The script, Job, CronJob or Pod, or - for standard input.")],
    backend: Annotated[str, typer.Option(help="The backend that is to run the job.")],
    output: Annotated[Format, typer.Option("--output", "-o", help="The format.")] = Format.YAML,
    scheduler: Annotated[
        Literal["slurm", "lsf", "sge", "pbs", "torque", "pod"] | None,
        typer.Option("--type", help="The backend's type. By default, the directives tell."),
    ] = None,
) -> None:
    """Print a BatchJob for a batch script, a Job or a Pod, or a CronBatchJob for a CronJob.

    It needs no cluster.
    """
    from jobferry.client.interface import Client
    from jobferry.conversion import printing

    job, notes = Client.convert(sys.stdin.buffer.read() if str(file) == "-" else file, backend, scheduler)
    sys.stdout.buffer.write((printing.as_json if output is Format.JSON else printing.as_yaml)(job).encode())
    for note in notes:
        say(f"note: {note}")
