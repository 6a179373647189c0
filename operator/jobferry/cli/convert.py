"""`jobferry convert`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from jobferry.cli.console import CliError, Format, say


def convert(
    file: Annotated[Path, typer.Argument(help="The script, Job or Pod, or - for standard input.")],
    backend: Annotated[str, typer.Option(help="The backend that is to run the job.")],
    output: Annotated[Format, typer.Option("--output", "-o", help="The format.")] = Format.YAML,
    scheduler: Annotated[
        Literal["slurm", "lsf", "sge", "pbs", "torque", "pod"] | None,
        typer.Option("--type", help="The backend's type. By default, the directives tell."),
    ] = None,
) -> None:
    """Print a BatchJob for an sbatch, bsub or qsub script, or for a Job or a Pod. It needs no cluster."""
    from jobferry.conversion import manifest, printing
    from jobferry.errors import Refusal

    piped = str(file) == "-"
    source = "standard input" if piped else file
    try:
        text = (sys.stdin.buffer.read() if piped else file.read_bytes()).decode()
        job, notes = manifest.convert(text, name="" if piped else file.name, backend=backend, kind=scheduler)
    except OSError as error:
        raise CliError(f"Cannot read {source}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CliError(f"{source}: line {line} is not UTF-8; save the script as UTF-8") from error
    except Refusal as refusal:
        raise CliError(f"{source}: {refusal}") from refusal
    sys.stdout.buffer.write((printing.as_json if output is Format.JSON else printing.as_yaml)(job).encode())
    for note in notes:
        say(f"note: {note}")
