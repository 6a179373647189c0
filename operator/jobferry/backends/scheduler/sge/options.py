"""qsub's options, as far as they concern jobferry."""

import re
from collections.abc import Sequence
from dataclasses import replace

from jobferry.plan import hazards, native
from jobferry.plan.hazards import Hazard
from jobferry.plan.native import Count, Option, sets
from jobferry.plan.option_parser import OptionParser

PLACEHOLDERS = {
    **{f"${name}": f"${name}" for name in ("HOME", "USER", "HOSTNAME", "JOB_ID", "JOB_NAME")},
    "$TASK_ID": "$SGE_TASK_ID",
}
FILE_NAMES = {
    stream: f"$JOB_NAME.{stream[3]}$JOB_ID${{JOBFERRY_INDEX:+.$SGE_TASK_ID}}"
    for stream in ("stdout", "stderr")
}
HAZARDS = (
    hazards.requeues_itself(r"\bqmod\W{1,6}?(-f\W{1,6}?)?-rj?\b", "-r y"),
    hazards.acts_on_array(
        r"\b(qdel|qalter|qmod|qhold|qrls)\b|\bqstat\b(?=.{0,200}\bwc\b)|\s-hold_jid(_ad)?\b", "JOB_ID"
    ),
    hazards.waits_for_itself(r"\s-hold_jid(_ad)?\s", "JOB_NAME"),
    Hazard(
        r"\bqresub\b",
        "it would copy jobferry's job script, which starts a command only once. Use spec.retry",
        r"\$\{?JOB_ID\b",
    ),
)
_MEMORY = "h_vmem s_vmem h_data h_rss mem mem_free mf m_mem_free mfree virtual_free vf"
_BY_HOST = native.forbidden("jobferry cannot choose a path by the host; give only one")
_SWITCHES = "-clear -cwd -h -hard -help -notify -soft -terse -V -verify"

_PARSER = OptionParser(
    option_specs={
        "-N": native.JOB_NAME,
        **dict.fromkeys(["-q", "-masterq"], sets("queue")),
        "-P": sets("account"),
        "-pe": sets("resources.cpu", "resources.tasksPerNode", "resources.nodes", counts=Count.CPUS_PER_TASK),
        **dict.fromkeys(["-r", "-ckpt"], native.RERUNS),
        "-t": native.MAKES_ARRAY,
        **dict.fromkeys(["-cwd", "-V"], native.NO_EFFECT),
        "-tc": native.CAPS_ARRAY,
        "-sync": native.BLOCKS,
        "-now": native.forbidden("the job would not wait for its turn; leave it out"),
        "-b": native.REPLACES_COMMAND,
        "-wd": native.FOLDER,
        "-i": native.STDIN,
        "-o": native.STDOUT,
        "-e": native.STDERR,
        "-j": native.JOINS_STREAMS,
        **dict.fromkeys(["-help", "-verify"], native.SUBMITS_NOTHING),
        "-S": native.SHELL,
        "-C": native.forbidden("jobferry reads the #$ lines itself; leave it out"),
        "-@": native.forbidden("jobferry cannot check the options in a file; put them in spec.nativeArgs"),
    },
    arity={**dict.fromkeys(_SWITCHES.split(), 0), "-pe": 2},
    lists={
        "-l": {
            "h_rt": native.duration("h:m:s", "s"),
            # Some sites count some of these once for the job. A retry there gets too much, not too little.
            **dict.fromkeys(_MEMORY.split(), native.memory("B", per_cpu=True)),
            **dict.fromkeys(["gpu", "gpus", "ngpus"], sets("resources.gpu")),
            **dict.fromkeys(["q", "qname"], sets("queue")),
        }
    },
)


def split_options(words: Sequence[str]) -> list[Option]:
    """Parse qsub's words into options.

    -soft is bound to each request that it governs, since the options of several sources are merged.
    """
    options, soft = [], False
    for option in map(_by_value, _PARSER.split(_binding_joined(words))):
        if option.words in (("-soft",), ("-hard",)):
            soft = option.words == ("-soft",)
        elif soft and option.words[0] in ("-l", "-q"):
            options.append(replace(option, words=("-soft", *option.words, "-hard")))
        else:
            options.append(option)
    return options


def _binding_joined(words: Sequence[str]) -> list[str]:
    """Join the two values that -binding may take into one word, since the parser expects one."""
    joined: list[str] = []
    for word in words:
        if joined[-2:-1] == ["-binding"] and joined[-1] in ("env", "pe", "set"):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def _by_value(option: Option) -> Option:
    """Adjust an option whose meaning depends on its value, such as `-r n`."""
    match option.words:
        case ("-r" | "-sync" | "-now" | "-b", answer) if answer.lower() in ("n", "no"):
            return replace(option, option_spec=native.PLAIN)
        case ("-hold_jid" | "-hold_jid_ad", jobs) if not re.fullmatch("[0-9,]+", jobs):
            names = jobs.split(",")
            plain = option.words[0] == "-hold_jid" and all(
                re.fullmatch(r"[^0-9*?\[$][^*?\[$]*", one) for one in names
            )
            return replace(
                option, option_spec=native.waits_by_name((one, "Finished") for one in names if plain)
            )
        case ("-w", "v" | "p"):
            return replace(option, option_spec=native.SUBMITS_NOTHING)
        case ("-i" | "-o" | "-e" | "-S", paths):
            if "," in paths:
                return replace(option, option_spec=_BY_HOST)
            return replace(option, value=re.sub(r"^[\w.-]*:", "", paths))
        case ("-wd", path):
            path = re.sub(r"^\$HOME(?=/|$)", "~", path)
            return replace(
                option, value=path, option_spec=native.SETS_FOLDER if "$" in path else native.FOLDER
            )
        case ("-binding", values):
            return replace(option, words=("-binding", *values.split(" ", 1)))
    return option
