"""Takes a script apart: its scheduler, its directives and the rest."""

import re
from dataclasses import dataclass

from jobferry.backends.registry import CAPABILITIES
from jobferry.errors import Refusal
from jobferry.plan import native
from jobferry.plan.native import Option
from jobferry.plan.script import Script

_KINDS = {"#SBATCH": "slurm", "#BSUB": "lsf", "#$": "sge", "#PBS": "pbs"}
_ONLY_PBS = re.compile(r"^\s{0,20}#PBS.*(\bselect=|\s-J)|PBS_ARRAY_INDEX", re.MULTILINE)
_ONLY_TORQUE = re.compile(r"^\s{0,20}#PBS[^#\n]*(\b(nodes|procs)=|\s-[tdwL])|PBS_ARRAYID", re.MULTILINE)


@dataclass(frozen=True)
class ScriptSource:
    """A batch script, with the options in its directives."""

    kind: str
    """The type of backend."""
    script: Script
    options: list[Option]
    ignored: list[str]
    """Directives that come too late for the scheduler."""

    def text(self, *directives: str, keeps_own: bool = False) -> str:
        """Put the script together again, with these directives in place of those before its first command."""
        lines, prefix = self.script.text.split("\n"), CAPABILITIES[self.kind].directive
        own = {number for one in self.script.directives if not one.is_late for number in one.lines}
        first = min(own, default=int(lines[0].startswith("#!")))
        rest = (line for number, line in enumerate(lines[first:], first) if keeps_own or number not in own)
        return "\n".join([*lines[:first], *(f"{prefix} {one}" for one in directives), *rest])


def read(saved: str, kind: str | None) -> ScriptSource:
    """Take a script apart. Without `kind`, its directives tell which scheduler it is for."""
    script = Script.clean(saved)
    head = list(dict.fromkeys(one.prefix for one in script.directives if not one.is_late))
    if not (kind or head or script.text.startswith("#!")):
        raise Refusal(
            "It is no script, as far as can be told: it has neither a #! line nor directives such as #SBATCH."
            " If it is one, begin it with a line such as #!/bin/bash"
        )
    kind = kind or _kind(head or [*{one.prefix for one in script.directives if one.counts}], script.text)
    prefix, split = CAPABILITIES[kind].directive, CAPABILITIES[kind].split_options
    assert split
    own = script.directives_for(prefix)
    if head and not own:
        raise Refusal(f"A backend of type {kind} cannot honour {' and '.join(head)} lines")
    return ScriptSource(
        kind=kind,
        script=script,
        options=list(map(native.with_subfolder, split([word for one in own for word in one.words()]))),
        ignored=[
            f"{prefix} {one.text}" for one in script.directives if one.prefix == prefix and not one.counts
        ],
    )


def _kind(prefixes: list[str], text: str) -> str:
    """Tell the type of backend from a script's directives. A script with none counts as Slurm's."""
    if len(prefixes) > 1:
        raise Refusal(
            f"It has {' and '.join(sorted(prefixes))} lines; choose with --type, such as --type slurm"
        )
    kind = _KINDS[next(iter(prefixes), "#SBATCH")]
    return "torque" if kind == "pbs" and _ONLY_TORQUE.search(text) and not _ONLY_PBS.search(text) else kind
