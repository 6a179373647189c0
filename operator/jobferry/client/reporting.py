"""What the client tells its user meanwhile, on standard error."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

Show = Callable[[str, int, int], None]
"""Takes a label, how much is done, and how much there is in all."""


def one_line(text: str) -> str:
    """Put text on one line, without control characters.

    A site or a job chose some of these words, and must not steer the terminal with them.
    """
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", " ".join(text.split()))


def say(message: str) -> None:
    """Print a one-line message on standard error."""
    print(f"jobferry: {one_line(message)}", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Reporter:
    """Prints notices and progress, unless it is quiet."""

    quiet: bool = False

    @property
    def has_bars(self) -> bool:
        return not self.quiet and sys.stderr.isatty()

    def say(self, message: str) -> None:
        if not self.quiet:
            say(message)

    @contextlib.contextmanager
    def progress(self, *, in_bytes: bool) -> Iterator[Show]:
        """Give a function that moves a progress bar. The bar shows only on a terminal."""
        if not self.has_bars:
            yield lambda *_: None
            return
        from rich import progress
        from rich.console import Console

        sizes = progress.DownloadColumn(), progress.TransferSpeedColumn()
        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            *(sizes if in_bytes else [progress.MofNCompleteColumn()]),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as bars:
            bar = bars.add_task("", visible=False)
            yield lambda label, done, total: bars.update(
                bar, description=one_line(label), completed=done, total=total, visible=True
            )
