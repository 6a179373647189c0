"""Finds the directives in a script, by each submit command's own rules."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jobferry.errors import Refusal

_QUOTED = r"""'[^']*'|"[^"]*"|"""
_QUOTED_WITH_ESCAPES = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|"""


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Says how one submit command reads its directives. The rules are those of its source."""

    start: str
    """A pattern for what precedes the options on a directive's line."""
    naming: str
    """What precedes the name, in a directive that names the job."""
    anywhere: bool = False
    """It reads the whole script, and does not stop at the first command."""
    continues: bool = False
    """A backslash at the end of a directive continues it on the next line."""
    word: str
    """A pattern for one word, with its quotes."""
    escapes: str = ""
    """Where a backslash takes the next character as it is: `everywhere`, `unquoted` or nowhere."""
    cut_at_hash: bool = False
    """A # ends the line even between quotes."""


DIALECTS = {
    "#SBATCH": Dialect(
        start=r"#SBATCH(?:\s+|(?=-))(?=\S)|#SLURM\s+(?=-)",
        naming="--job-name=",
        word=rf"""(?:{_QUOTED_WITH_ESCAPES}\\.?|[^\s'"\\#])+""",
        escapes="everywhere",
    ),
    "#BSUB": Dialect(
        start=r"\s*#BSUB\s*(?=-)",
        naming="-J ",
        anywhere=True,
        continues=True,
        word=rf"""(?!#)(?:{_QUOTED}[^\s'"])+""",
    ),
    "#PBS": Dialect(
        start=r"\s*#PBS(?:\s+|(?=-))(?=\S)",
        naming="-N ",
        continues=True,
        word=rf"""(?!#)(?:{_QUOTED}\\.?|[^\s'"\\])+""",
        escapes="unquoted",
    ),
    "#$": Dialect(
        start=r"#\$(?:\s+(?=-)|(?=-[A-Za-z@]))",
        naming="-N ",
        anywhere=True,
        word=rf"""(?:{_QUOTED}[^\s'"])+""",
        cut_at_hash=True,
    ),
}


@dataclass(frozen=True)
class Directive:
    """One directive of a script."""

    prefix: str
    """Such as #SBATCH."""
    lines: range
    """The lines that it takes, from 0."""
    text: str
    """What follows the prefix."""
    is_late: bool
    """It comes after the first command."""

    @property
    def counts(self) -> bool:
        """True if its submit command reads it where it stands."""
        return DIALECTS[self.prefix].anywhere or not self.is_late

    @property
    def only_names(self) -> bool:
        """True if it does nothing but name the job."""
        naming = DIALECTS[self.prefix].naming
        return bool(re.fullmatch(rf"""{naming}(?:[^\s\['"]+|'[^'\[]+')\s*""", self.text))

    def words(self) -> list[str]:
        """Split it into words. Raises `Refusal` for a quote that is not closed."""
        dialect = DIALECTS[self.prefix]
        text = self.text.partition("#")[0] if dialect.cut_at_hash else self.text
        pattern, words, end = re.compile(rf"\s*({dialect.word})"), [], 0
        while found := pattern.match(text, end):
            words.append(_unquoted(found[1], dialect.escapes))
            end = found.end()
        if text[end:].lstrip()[:1] not in ("", "#"):
            raise Refusal(
                f"The directive in line {self.lines[0] + 1} of the script cannot be read, since a quote is"
                f" not closed: {self.prefix} {self.text[:200]}"
            )
        return words


def find(lines: Sequence[str]) -> Iterator[Directive]:
    """Yield the directives for every scheduler, with those that come too late to count."""
    starts = {prefix: re.compile(dialect.start) for prefix, dialect in DIALECTS.items()}
    numbered, is_late = enumerate(lines), False
    for first, line in numbered:
        if not line.lstrip().startswith("#"):
            is_late |= bool(line.strip()) and (first, line.strip()) != (0, ":")
            continue
        for prefix, start in starts.items():
            if found := start.match(line):
                parts, last = [line[found.end() :]], first
                while DIALECTS[prefix].continues and parts[-1].endswith("\\"):
                    parts[-1] = parts[-1][:-1]
                    last, more = next(numbered, (last, ""))
                    parts.append(more)
                yield Directive(prefix, range(first, last + 1), "".join(parts), is_late)


def _unquoted(word: str, escapes: str) -> str:
    """Remove the quotes and the escapes from a word."""

    def plain(piece: re.Match[str]) -> str:
        if piece[0].startswith("\\"):
            return piece[0][1:]
        return re.sub(r"\\(.)", r"\1", piece[0][1:-1]) if escapes == "everywhere" else piece[0][1:-1]

    quoted = _QUOTED_WITH_ESCAPES if escapes == "everywhere" else _QUOTED
    return re.sub(quoted + r"\\.?" if escapes else quoted.removesuffix("|"), plain, word)
