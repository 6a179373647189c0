"""A user's script: its text as a shell needs it, its interpreter and its scheduler directives."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from jobferry.errors import Refusal
from jobferry.plan import directives
from jobferry.plan.directives import Directive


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
    outranks_first_line: bool = False
    """`shell` runs it although it has one."""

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
        words = first_line[2:].strip().split(maxsplit=1) if first_line.startswith("#!") else []
        return words if words and not self.outranks_first_line else [self.shell, *words[1:]]

    def run_by(self, shell: str) -> "Script":
        """Apply an option that names the shell, and refuse one that contradicts the #! line.

        Sites differ on which of the two wins. Between sh and bash it is bash, which runs the scripts of both.
        """
        script, name = Script(self.text, shell), PurePosixPath(shell).name
        own = [PurePosixPath(word).name for word in script.interpreter]
        if name == "bash" and own[0] == "sh":
            return Script(self.text, shell, outranks_first_line=True)
        if name not in own and not (name == "sh" and "bash" in own):
            raise Refusal(f"An option names the shell {shell}, but the #! line names another; remove one")
        return script

    @cached_property
    def directives(self) -> list[Directive]:
        """Those for every scheduler, with the ones that come too late to count."""
        return list(directives.find(self.text.split("\n")))

    def directives_for(self, prefix: str | None) -> list[Directive]:
        """Return the directives that the submit command with this prefix would read."""
        return [one for one in self.directives if one.prefix == prefix and one.counts]

    @cached_property
    def commands(self) -> str:
        """The text without its comment lines, and with each continued line joined."""
        lines = (line for line in self.text.split("\n") if not line.lstrip().startswith("#"))
        return "\n".join(lines).replace("\\\n", " ")
