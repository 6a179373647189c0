"""Finds the commands in a script that would do something else under jobferry, and refuses them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from jobferry.errors import Refusal
from jobferry.plan.script import Script

_SHOWN = 200
_OWN_NAME = "@NAME@"
_ONLY_PRINTS = re.compile(r"\s*(echo|printf)\s([^|;&>`$]|\$(?!\()|>&2)*")
_VARIABLE = re.compile(r"@(\w+)@")
_MOST_COPIES = 20
_TELLS_TASKS_APART = "(?:ARRAY_TASK_ID|ARRAY_?I(?:D|NDEX)|JOBFERRY_(?:INDEX|KEY)|mktemp)"


class When(Enum):
    """Says in which jobs a hazard is one."""

    ALWAYS = auto()
    IN_ARRAY = auto()
    PACKED = auto()
    WITHOUT_RERUNS = auto()
    """No option lets the scheduler start the job again."""


@dataclass(frozen=True)
class Hazard:
    """Describes a kind of line that cannot work as it does under the scheduler's own submit command."""

    command: str
    """A pattern for the line."""
    why: str
    """What would go wrong, and what to write instead."""
    argument: str = ""
    """A pattern for what must follow on that line. @NAME@ stands for the name that the script gives.

    In both patterns, @VARIABLE@ stands for the value of that variable, or of a copy that the script makes.
    """
    when: When = When.ALWAYS
    in_comment: bool = False
    remedy: str = ""
    """An option with which the line works."""

    def line_in(self, script: Script, name: str | None) -> str | None:
        """Return the first line of this kind."""

        def value(variable: re.Match[str]) -> str:
            if variable[0] == _OWN_NAME:
                return re.escape(name) if name else "(?!)"
            copies = re.findall(rf"""\b(\w{{1,60}})="?\$\{{?{variable[1]}\}}?(?:["\s;]|$)""", script.commands)
            return rf"\$\{{?(?:{'|'.join([variable[1], *copies[:_MOST_COPIES]])})\b"

        command, argument = (re.compile(_VARIABLE.sub(value, one)) for one in (self.command, self.argument))
        for line in (script.text if self.in_comment else script.commands).split("\n"):
            found = command.search(line)
            if found and argument.search(line[found.end() :]) and not _ONLY_PRINTS.fullmatch(line):
                return line.strip()[:_SHOWN]
        return None


def requeues_itself(command: str, remedy: str) -> Hazard:
    """Describe the command with which a job has itself started again."""
    why = (
        f"jobferry lets a command start only once. Add the option {remedy}, which waives that, or exit with a"
        " code of your own and name it in spec.retry"
    )
    return Hazard(command, why, when=When.WITHOUT_RERUNS, remedy=remedy)


def acts_on_array(command: str, variable: str) -> Hazard:
    """Describe a command that takes the array's id, which stands for only a part of it in the scheduler."""
    why = (
        f"the scheduler may have the array in several parts, and ${variable} is the id of one of them. Use"
        " spec.dependsOn to wait for the array, and spec.array.maxFailed to stop it"
    )
    return Hazard(command, why, f"@{variable}@", When.IN_ARRAY)


def takes_own_id(*variables: str) -> Hazard:
    """Describe a line that counts on the job's id to differ from task to task, as in a plain array."""
    why = (
        f"packed tasks share ${variables[0]} with the others in their allocation. Use $JOBFERRY_SCRATCH for"
        " temporary files, or add $JOBFERRY_INDEX to the id on that line"
    )
    ids = "|".join(f"@{name}@" for name in variables)
    return Hazard(rf"^(?!.*{_TELLS_TASKS_APART}).*(?:{ids})", why, when=When.PACKED)


def waits_for_itself(command: str, variable: str) -> Hazard:
    """Describe a nested submission's option whose value is this job's name."""
    why = "the scheduler knows this job by another name, so nothing would wait. Use its id, or spec.dependsOn"
    name = rf"@{variable}@|(?<![\w.-]){_OWN_NAME}(?![\w.-])"
    return Hazard(command, why, rf"""^\s*("[^"]*?|'[^']*?|\S*?)({name})""")


def check(hazards: Iterable[Hazard], script: Script, name: str | None, holding: set[When]) -> None:
    """Raise `Refusal` for the first hazard that the script has. `holding` says what kind of job it is."""
    for hazard in hazards:
        if hazard.when in holding and (line := hazard.line_in(script, name)):
            raise Refusal(f"The script's line `{line}` is refused: {hazard.why}")
