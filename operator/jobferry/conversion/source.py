"""Takes a script apart: its scheduler, its directives and the rest."""

import re
from dataclasses import dataclass
from itertools import takewhile

from jobferry.backends.registry import CAPABILITIES
from jobferry.errors import Refusal
from jobferry.plan.native import Option
from jobferry.plan.script import Script

_KINDS = {"#SBATCH": "slurm", "#BSUB": "lsf", "#$": "sge", "#PBS": "pbs"}
_ONLY_PBS = re.compile(r"^#PBS.*(\bselect=|\s-J)|PBS_ARRAY_INDEX", re.MULTILINE)
_ONLY_TORQUE = re.compile(r"^#PBS[^#\n]*(\b(nodes|procs)=|\s-[tdwL])|PBS_ARRAYID", re.MULTILINE)


@dataclass(frozen=True)
class ScriptSource:
    """A batch script, split into its directives and its other lines."""

    kind: str
    """The type of backend."""
    options: list[Option]
    before: list[str]
    """The lines above the first directive."""
    after: list[str]
    """The other lines, less the directives that jobferry would read."""
    ignored: list[str]
    """Directives that come too late for the scheduler."""

    def text(self, *directives: str) -> str:
        """Put the script together again, with these directives in place of the original ones."""
        return "\n".join([*self.before, *directives, *self.after])


def read(saved: str, kind: str | None) -> ScriptSource:
    """Take a script apart. Without `kind`, its directives tell which scheduler it is for."""
    text = Script.clean(saved).text
    lines = text.split("\n")
    size = len(list(takewhile(lambda line: line.lstrip()[:1] in ("", "#"), lines)))
    head, body = lines[:size], lines[size:]
    # Grid Engine alone reads the whole script. Such lines stay too, since they may be part of some text.
    found = _directives([*head, *(line for line in body if line.startswith("#$"))])
    kind = kind or _kind(_directives(head) or found, text)
    prefix, split = CAPABILITIES[kind].directive or "", CAPABILITIES[kind].split_options
    assert split
    if _directives(head) and prefix not in found:
        raise Refusal(f"A backend of type {kind} cannot honour {' and '.join(found)} lines")
    first = next((number for number, line in enumerate(head) if _directives([line])), size)
    return ScriptSource(
        kind=kind,
        options=split(found.get(prefix, [])),
        before=head[:first],
        after=[*(line for line in head[first:] if not _directives([line])), *body],
        ignored=[line for line in body if kind != "sge" and line.startswith(f"{prefix} -")],
    )


def _directives(lines: list[str]) -> dict[str, list[str]]:
    """Return the directives among these lines by their prefix, such as #SBATCH."""
    # qsub needs no blank after #$.
    return Script("\n".join(re.sub(r"^#\$(?=-[A-Za-z])", "#$ ", line) for line in lines)).directives()


def _kind(found: dict[str, list[str]], text: str) -> str:
    """Tell the type of backend from a script's directives. A script with none counts as Slurm's."""
    if len(found) > 1:
        raise Refusal(f"It has {' and '.join(found)} lines; choose with --type, such as --type slurm")
    kind = _KINDS[next(iter(found), "#SBATCH")]
    return "torque" if kind == "pbs" and _ONLY_TORQUE.search(text) and not _ONLY_PBS.search(text) else kind
