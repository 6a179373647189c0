"""sbatch's options, as far as they concern jobferry."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from jobferry.errors import Refusal
from jobferry.plan import hazards, native
from jobferry.plan.hazards import Hazard
from jobferry.plan.native import Count, Option, OptionSpec, sets

_OPTION_SPECS: dict[str, OptionSpec] = {
    "wrap": native.REPLACES_COMMAND,
    "array": native.MAKES_ARRAY,
    "wait": native.BLOCKS,
    **dict.fromkeys(
        ["test-only", "quiet", "help", "usage", "version", "external", "autocomplete"], native.SUBMITS_NOTHING
    ),
    "uid": native.MOVES_JOB,
    "clusters": native.CHOOSES_CLUSTER,
    "chdir": native.FOLDER,
    "input": native.STDIN,
    "output": native.STDOUT,
    "error": native.STDERR,
    "job-name": native.JOB_NAME,
    "dependency": OptionSpec(needs_name=True),
    "requeue": native.RERUNS,
    "signal": native.WARNS,
    "partition": sets("queue"),
    "account": sets("account"),
    "time": native.duration("m", "m:s", "h:m:s", "d-h", "d-h:m", "d-h:m:s"),
    "tmp": sets("resources.disk"),
    "nodes": sets("resources.nodes", counts=Count.NODES),
    **dict.fromkeys(
        ["ntasks-per-node", "tasks-per-node"], sets("resources.tasksPerNode", counts=Count.TASKS_PER_NODE)
    ),
    "cpus-per-task": sets("resources.cpu", counts=Count.CPUS_PER_TASK),
    "cpus-per-gpu": sets("resources.cpu"),
    "mem": native.memory("M"),
    "mem-per-cpu": native.memory("M", per_cpu=True),
    "mem-per-gpu": sets("resources.memory"),
    **dict.fromkeys(
        ["gres", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"],
        sets("resources.gpu", "resources.gpuModel"),
    ),
    "ntasks": OptionSpec(counts=Count.TASKS),
}
_SHORT = {
    "a": "array",
    "A": "account",
    "c": "cpus-per-task",
    "d": "dependency",
    "D": "chdir",
    "e": "error",
    "G": "gpus",
    "h": "help",
    "i": "input",
    "J": "job-name",
    "M": "clusters",
    "n": "ntasks",
    "N": "nodes",
    "o": "output",
    "p": "partition",
    "Q": "quiet",
    "t": "time",
    "V": "version",
    "W": "wait",
}
PLACEHOLDERS = {
    **dict.fromkeys(["%j", "%J"], "$SLURM_JOB_ID"),
    "%A": "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}",
    "%a": "${SLURM_ARRAY_TASK_ID:-4294967294}",
    "%x": "$SLURM_JOB_NAME",
    "%u": "$SLURM_JOB_USER",
    "%N": "$(uname -n | cut -d. -f1)",
    "%s": "batch",
    **dict.fromkeys(["%n", "%t"], "0"),
    "%%": "%",
}
PLACEHOLDERS |= {
    f"%{zero}{width}{letter}": f"$(printf %0{width}d {PLACEHOLDERS[f'%{letter}']})"
    for zero in ("", "0")
    for width in range(1, 11)
    for letter in "AaJjnt"
}
_COMPARED = r"""\}?"?\s{0,9}(?:[!=]?=|-eq|-ne)\s{0,9}"?"""
HAZARDS = (
    hazards.requeues_itself(r"""\bscontrol[\s,'"]+requeue(hold)?\b""", "--requeue"),
    Hazard(
        r"\b(scancel|scontrol\s+(update|requeue|hold|release))",
        "Slurm knows this task by other numbers. Use $SLURM_JOB_ID",
        r"@SLURM_ARRAY_JOB_ID@\}?_",
        hazards.When.IN_ARRAY,
    ),
    # Slurm gives the array's id to the task that starts last, and scripts merge their results there.
    hazards.acts_on_array(
        rf"(?:@SLURM_JOB_ID@|@SLURM_JOBID@){_COMPARED}(?=@SLURM_ARRAY_JOB_ID@)", "SLURM_ARRAY_JOB_ID"
    ),
    hazards.acts_on_array(
        rf"(?=@SLURM_ARRAY_JOB_ID@{_COMPARED}(?:@SLURM_JOB_ID@|@SLURM_JOBID@))", "SLURM_ARRAY_JOB_ID"
    ),
    Hazard(
        r"\bscontrol\s+(-\w+\s+)?show\s+job",
        "Slurm would name jobferry's job script. Use $0 for the script, or spec.workingDir for its folder",
        r"\bCommand\b",
    ),
    hazards.acts_on_array(
        r"\b(scancel|squeue)\b|\bscontrol\s+(update|requeue|hold|release)|\bafter[a-z]*:",
        "SLURM_ARRAY_JOB_ID",
    ),
    hazards.takes_own_id("SLURM_JOB_ID", "SLURM_JOBID"),
    Hazard(
        r"^#(DW|BB|BB_LUA) ",
        "Slurm would look for it in jobferry's job script. Put it in a file on the site, for --bbf",
        in_comment=True,
    ),
)
_SHORT_FLAGS = "hHkOQsvVW"
_NEXT_PART = ("hetjob", "packjob")
_GPU_IN_GRES = re.compile(r"(^|,)(gres[:/])?gpu([:=,]|$)")


def split_options(words: Sequence[str]) -> list[Option]:
    """Parse sbatch's words into options.

    Each option becomes one word, so that sbatch cannot take a value for the script to run.
    """
    options, rest = [], deque(words)
    while rest:
        word = rest.popleft()
        if word.lower() in _NEXT_PART:
            raise Refusal(f"{word} is refused: jobferry runs no heterogeneous jobs. Ask for one allocation")
        if not word.startswith("-") or not word.strip("-"):
            raise native.stray(word)
        option = _long(word, rest) if word.startswith("--") else _short(word, rest)
        is_by_id = option.option_spec.needs_name and "singleton" not in option.value.lower()
        options.append(replace(option, option_spec=native.PLAIN) if is_by_id else option)
    return options


def _long(word: str, rest: deque[str]) -> Option:
    """Parse an option such as --time, and take its value from `rest` if it is not attached."""
    # Sites' plugins add options, so it cannot be known which ones take a value.
    if "=" not in word and rest and not (rest[0].startswith("-") or rest[0].lower() in _NEXT_PART):
        word = f"{word}={rest.popleft()}"
    name, _, value = word[2:].partition("=")
    if name == "gres" and not _GPU_IN_GRES.search(value):
        return Option((word,), native.PLAIN, value)
    if len(name) >= len("tres-p") and "tres-per-task".startswith(name):
        return Option((word,), _tres_option_spec(value), value)
    return Option((word,), _long_option_spec(name), value)


def _tres_option_spec(value: str) -> OptionSpec:
    """Say which fields a value of --tres-per-task sets.

    --tres-per-task can ask for CPUs, GPUs and other resources at once, as in cpu=4,gres/gpu=1.
    """
    cpus = ("resources.cpu",) if re.search(r"(^|,)cpu[:=]", value) else ()
    return sets(*cpus, *(_OPTION_SPECS["gpus"].fields if _GPU_IN_GRES.search(value) else ()))


def _short(word: str, rest: deque[str]) -> Option:
    """Parse an option such as -t. Flags that are joined to it go back to `rest`."""
    flag, value = word[:2], word[2:]
    if flag[1] not in _SHORT_FLAGS:
        value = value or (rest.popleft() if rest else "")
        if not value:
            raise Refusal(f"{flag} needs a value")
    elif value and flag != "-k":
        rest.appendleft(f"-{value}")
        value = ""
    return Option((flag + value,), _OPTION_SPECS.get(_SHORT.get(flag[1], ""), native.PLAIN), value)


def _long_option_spec(name: str) -> OptionSpec:
    """Look up a long option by its name. sbatch accepts any start of a name that is not ambiguous."""
    starts = (option_spec for known, option_spec in _OPTION_SPECS.items() if known.startswith(name))
    return _OPTION_SPECS.get(name) or next(starts, native.PLAIN)
