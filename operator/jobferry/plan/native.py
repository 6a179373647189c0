"""A scheduler's own options, and the vocabulary for saying what each means to jobferry."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from jobferry.errors import Refusal

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class Count(Enum):
    """What the number in a native option counts."""

    CPUS_PER_TASK = auto()
    TASKS_PER_NODE = auto()
    TASKS = auto()
    NODES = auto()


@dataclass(frozen=True)
class OptionSpec:
    """Says what one of a scheduler's options means to jobferry."""

    fields: tuple[str, ...] = ()
    """The spec fields that set the same thing."""
    forbidden: str | None = None
    """Why it would break a promise, and what to use."""
    names_job: bool = False
    reruns: bool = False
    """It lets the scheduler start the job again."""
    warns: bool = False
    """It has the scheduler signal the job before its time limit."""
    counts: Count | None = None
    """What its value is the number of."""
    amount: Callable[[str], float | None] | None = None
    """Reads its value as MiB or as seconds."""
    per_cpu: bool = False
    taken_over: bool = False
    """jobferry does what it asks, and the scheduler never sees it."""
    makes_array: bool = False
    caps_array: bool = False
    """Its value is the most tasks that run at once."""
    needs_name: bool = False
    """It goes by the job's name, and so does nothing for a job that gives none."""
    waits_for: tuple[tuple[str, str], ...] = ()
    """The names of the jobs that it waits for, each with its condition in `spec.dependsOn`."""


def sets(*fields: str, counts: Count | None = None) -> OptionSpec:
    """Describe an option that sets the same as these spec fields, so that the two cannot both apply."""
    return OptionSpec(fields=fields, counts=counts)


def memory(unit: str, *, per_cpu: bool = False) -> OptionSpec:
    """Describe an option that sets the memory.

    `unit` is that of a bare number: B, K, M or G, or empty where it depends on the site.
    """

    def mebibytes(value: str) -> float | None:
        size = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?([KMGT]?)(B?)", value.strip().upper())
        scale = size and (size[2] or size[3] or unit)
        return float(size[1]) * 1024.0 ** ("BKMGT".index(scale) - 2) if size and scale else None

    return OptionSpec(fields=("resources.memory",), amount=mebibytes, per_cpu=per_cpu)


def duration(*forms: str) -> OptionSpec:
    """Describe an option that sets the time limit.

    `forms` are those that the scheduler reads, such as h:m:s and d-h.
    """

    def seconds(value: str) -> float | None:
        for form in forms:
            if parts := re.fullmatch(re.sub("[dhms]", "([0-9]{0,9})", form), value.strip()):
                sizes = (_SECONDS[letter] for letter in form if letter in _SECONDS)
                return sum(int(part or 0) * size for part, size in zip(parts.groups(), sizes, strict=True))
        return None

    return OptionSpec(fields=("timeLimit",), amount=seconds)


def taken_over(field: str) -> OptionSpec:
    return OptionSpec(fields=(field,), taken_over=True)


def forbidden(why: str) -> OptionSpec:
    return OptionSpec(forbidden=why)


def waits_by_name(needs: Iterable[tuple[str, str]] = ()) -> OptionSpec:
    """Describe an option that waits for jobs by name. `needs` is empty if `dependsOn` cannot say the same."""
    why = "the scheduler knows jobferry's jobs by other names, so nothing would wait; use spec.dependsOn"
    return OptionSpec(forbidden=why, waits_for=tuple(needs))


PLAIN = OptionSpec()
JOB_NAME = OptionSpec(names_job=True, taken_over=True)
RERUNS = OptionSpec(reruns=True)
WARNS = OptionSpec(warns=True)
REPLACES_COMMAND = forbidden("it would replace jobferry's job script; use spec.command or spec.script")
MAKES_ARRAY = OptionSpec(
    forbidden="it would run the command more than once; use spec.array", makes_array=True, taken_over=True
)
CAPS_ARRAY = OptionSpec(caps_array=True, taken_over=True)
BLOCKS = forbidden("it would block the submission; use `kubectl wait --for=condition=Finished`")
SUBMITS_NOTHING = forbidden("no job would be submitted, or its id would be hidden; leave it out")
MOVES_JOB = forbidden("the operator would lose sight of the job; use spec.backend")
CHOOSES_CLUSTER = forbidden(
    "the operator would lose sight of the job; use a backend that has this cluster in slurm.cluster"
)
SETS_FOLDER = forbidden("jobferry changes the folder itself; use spec.workingDir")
SETS_STREAM = forbidden("jobferry opens the job's streams itself; use spec.stdout and spec.stderr")
FOLDER, STDIN, STDOUT, STDERR = map(taken_over, ("workingDir", "stdin", "stdout", "stderr"))
SUBFOLDER = taken_over("subfolder")
SHELL = taken_over("shell")
JOINS_STREAMS = taken_over("join")
NO_EFFECT = OptionSpec(taken_over=True)


@dataclass(frozen=True)
class Option:
    """One native option of a job, with its words and its meaning."""

    words: tuple[str, ...]
    option_spec: OptionSpec = PLAIN
    value: str = ""

    def __str__(self) -> str:
        return shlex.join(self.words)


def job_name(options: Iterable[Option]) -> str | None:
    """Return the name that the last option gives to the job. LSF's may have an array's indexes after it."""
    names = [
        one.value.rpartition("[")[0] if one.option_spec.makes_array else one.value
        for one in options
        if one.option_spec.names_job
    ]
    return names[-1] or None if names else None


def allow_reruns(options: Iterable[Option]) -> bool:
    """True if one of the options lets the scheduler start the job again."""
    return any(one.option_spec.reruns for one in options)


def with_subfolder(option: Option) -> Option:
    """Mark an option that names a relative folder, which starts where the job was submitted."""
    is_relative = option.option_spec == FOLDER and not option.value.startswith(("/", "~"))
    return replace(option, option_spec=SUBFOLDER) if is_relative else option


Splitter = Callable[[Sequence[str]], list[Option]]
"""Groups words into options, and raises `Refusal` for a word that belongs to none."""


def stray(word: str) -> Refusal:
    return Refusal(f"{word!r} is neither an option nor the value of one")


def words_of(arguments: Iterable[str]) -> list[str]:
    """Split the items of `nativeArgs` into words.

    People write an option and its value as one item, such as "-q long", as often as two.
    """
    words: list[str] = []
    for argument in filter(None, map(str.strip, arguments)):
        try:
            words += shlex.split(argument) if re.match(r"-[\w-]+\s", argument) else [argument]
        except ValueError as error:
            raise Refusal(f"{argument!r} cannot be read: {error}") from error
    return words
