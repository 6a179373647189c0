"""What the commands print. Results go to standard output, and all else to standard error."""

import re
import sys
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn


class CliError(Exception):
    """Ends the command with a one-line message and an exit code."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


class Format(StrEnum):
    """The values of --output."""

    YAML = "yaml"
    JSON = "json"


def one_line(text: str) -> str:
    """Put text on one line, without control characters.

    A site or a job chose some of these words, and must not steer the terminal with them.
    """
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", " ".join(text.split()))


def say(message: str) -> None:
    """Print a one-line message on standard error."""
    print(f"jobferry: {one_line(message)}", file=sys.stderr, flush=True)


def show(value: object, output: Format) -> None:
    """Print a result on standard output, as YAML or JSON."""
    import json

    import yaml

    if output is Format.JSON:
        print(json.dumps(value, indent=2))
    else:
        print(yaml.safe_dump(value, sort_keys=False, allow_unicode=True), end="")


def progress_bar(*columns: "ProgressColumn") -> "Progress":
    """Make a progress bar on standard error, which shows only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
