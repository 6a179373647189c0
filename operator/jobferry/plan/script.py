"""A user's script: its text as a shell needs it, its interpreter and its scheduler directives."""

import re
import shlex
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath

from jobferry.errors import Refusal

_DIRECTIVE = re.compile(r"(#SBATCH|#BSUB|#PBS)(?:\s+|(?=-))(\S.*)|(#\$)\s+(-.*)")


def unix_lines(saved: str) -> str:
    """Remove a byte-order mark, and turn line ends into LF.

    A lone CR ends a line only in a text that has no other line ends.
    """
    return saved.removeprefix("\ufeff").replace("\r\n" if "\n" in saved else "\r", "\n")


@dataclass(frozen=True)
class Script:
    """The text of a user's script, and the shell that runs it if it has no #! line."""

    text: str
    shell: str = "/bin/sh"
    """Runs it if it has no #! line."""

    @classmethod
    def clean(cls, saved: str) -> "Script":
        """Make a script without a byte-order mark, CRLF line ends, or blank space before the #! line."""
        if not (text := unix_lines(saved).lstrip()):
            raise Refusal("The script is blank")
        return cls(text)

    @property
    def interpreter(self) -> list[str]:
        """The program of the #! line, with at most one argument, as on Linux.

        The script is not executed itself, since a shared folder may be mounted noexec.
        """
        first_line = self.text.partition("\n")[0]
        return (first_line[2:].strip().split(maxsplit=1) if first_line.startswith("#!") else []) or [
            self.shell
        ]

    def run_by(self, shell: str) -> "Script":
        """Apply an option that names the shell, and refuse one that contradicts the #! line.

        Sites differ on which of the two wins.
        """
        script = Script(self.text, shell)
        if PurePosixPath(shell).name not in (PurePosixPath(word).name for word in script.interpreter):
            raise Refusal(f"An option names the shell {shell}, but the #! line names another; remove one")
        return script

    def directives(self) -> dict[str, list[str]]:
        """Return the words of the directives before the first command, by their prefix, such as #SBATCH."""
        head = takewhile(lambda line: line.lstrip()[:1] in ("", "#"), self.text.split("\n"))
        found: dict[str, list[str]] = {}
        for match in filter(None, map(_DIRECTIVE.fullmatch, head)):
            prefix, rest = filter(None, match.groups())
            try:
                found.setdefault(prefix, []).extend(shlex.split(rest, comments=True))
            except ValueError as error:
                raise Refusal(
                    f"spec.script has a directive that cannot be read ({error}): {match[0]}"
                ) from error
        return found
