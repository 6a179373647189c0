"""The options that each qsub of the family has, as far as they concern jobferry."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from jobferry.plan import hazards, native
from jobferry.plan.model import Plan
from jobferry.plan.native import Count, Option, OptionSpec, Splitter, sets
from jobferry.plan.option_parser import OptionParser

LAYOUT = ("resources.nodes", "resources.tasksPerNode", "resources.cpu", "resources.gpu")
MEMORY = native.memory("B")
REQUEUES = hazards.requeues_itself(r"\bqrerun\b", "-r y")
TAKES_OWN_ID = hazards.takes_own_id("PBS_JOBID")
TAKES_ARRAY_ID = r"\b(qdel|qalter|qhold|qrls)\b|\bqstat\b(?=.{0,200}\bwc\b)|\bdepend="
_OPTION_SPECS = {
    "-N": native.JOB_NAME,
    "-q": sets("queue"),
    "-A": sets("account"),
    "-r": native.RERUNS,
    "-u": native.MOVES_JOB,
    "-S": native.SHELL,
    "-C": native.forbidden("jobferry reads the #PBS lines itself; leave it out"),
    "-o": native.STDOUT,
    "-e": native.STDERR,
    "-j": native.JOINS_STREAMS,
    "-k": native.NO_EFFECT,
    **dict.fromkeys(["-I", "-X"], native.BLOCKS),
    **dict.fromkeys(["-z", "--version", "--about"], native.SUBMITS_NOTHING),
}
_FLAGS = ("-f", "-h", "-I", "-V", "-X", "-z", "--version", "--about")
_RESOURCES = {
    "walltime": native.duration("s", "m:s", "h:m:s", "d:h:m:s"),
    "ncpus": sets("resources.cpu", counts=Count.CPUS_PER_TASK),
    "mem": MEMORY,
    "pmem": sets("resources.memory"),
}
# -W sets any attribute of a job. Its values hold commas of their own, so it cannot be split at those.
_ATTRIBUTES = {
    "block|interactive": native.BLOCKS,
    "array_indices_submitted|max_run_subjobs|job_array_request": native.forbidden(
        native.MAKES_ARRAY.forbidden or ""
    ),
    "Output_Path|Error_Path|Join_Path|Keep_Files": native.SETS_STREAM,
    "User_List": native.MOVES_JOB,
    r"Job_Name|Account_Name|Rerunable|Shell_Path_List|Resource_List[\w.]*": native.forbidden(
        "that attribute has an option of its own; use that"
    ),
}


def splitter(
    option_specs: Mapping[str, OptionSpec], resources: Mapping[str, OptionSpec], flags: Sequence[str] = ()
) -> Splitter:
    """Make the parser for one qsub, from its own options, resources for -l, and flags without a value."""
    option_parser = OptionParser(
        option_specs={**_OPTION_SPECS, **option_specs},
        arity=dict.fromkeys([*_FLAGS, *flags], 0),
        lists={"-l": {**_RESOURCES, **resources}},
        attached=True,
    )
    return lambda words: [_by_value(option) for option in option_parser.split(words)]


def resource(plan: Plan, name: str) -> str | None:
    """Return the value that the job's own -l options give to a resource."""
    pairs = (option.words[1].partition("=") for option in plan.options if option.words[0] == "-l")
    return {key.strip(): value for key, _, value in pairs}.get(name)


def size(layout: str) -> tuple[int, int]:
    """Count the nodes and all of the CPUs in a value such as 2:ncpus=4+1:ncpus=8 or 2:ppn=4."""
    nodes = cpus = 0
    for part in layout.split("+"):
        count = re.match(r"[0-9]{1,6}(?=:|$)", part)
        each = re.search(r"\b(?:ncpus|ppn)=([0-9]{1,6})", part)
        copies = max(1, int(count[0])) if count else 1
        nodes, cpus = nodes + copies, cpus + copies * max(1, int(each[1]) if each else 1)
    return nodes, cpus


def _by_value(option: Option) -> Option:
    """Adjust an option whose meaning depends on its value, such as `-r n`."""
    match option.words:
        case ("-r", "n"):
            return replace(option, option_spec=native.PLAIN)
        case ("-o" | "-e", path):
            return replace(option, value=re.sub(r"^[\w.-]+:", "", path))
        case ("-q", queue) if "@" in queue:
            return replace(option, option_spec=native.MOVES_JOB)
        case ("-l", item) if re.match(r"(select|nodes)\s*=", item):
            return replace(option, value=str(size(option.value)[1]))
        case ("-W", text) if cap := re.fullmatch("max_run_subjobs=([0-9]+)", text):
            return replace(option, option_spec=native.CAPS_ARRAY, value=cap[1])
        case ("-W", text):
            for names, option_spec in _ATTRIBUTES.items():
                if re.search(rf"(?:^|,)\s*(?:{names})\s*=", text, re.IGNORECASE):
                    return replace(option, option_spec=option_spec)
    return option
