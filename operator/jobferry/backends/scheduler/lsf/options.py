"""bsub's options, as far as they concern jobferry."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from jobferry.plan import hazards, native
from jobferry.plan.hazards import Hazard
from jobferry.plan.native import Count, Option, OptionSpec, sets
from jobferry.plan.option_parser import OptionParser

PLACEHOLDERS = {"%J": "$LSB_JOBID", "%I": "$LSB_JOBINDEX"}
FILE_NAMES = {
    stream: f"$LSB_JOBID${{JOBFERRY_INDEX:+.$LSB_JOBINDEX}}.{stream[3:]}" for stream in ("stdout", "stderr")
}
HAZARDS = (
    hazards.requeues_itself(r"\bbrequeue\b", "-r"),
    hazards.acts_on_array(
        r"\b(bkill|bmod|bstop|brequeue)\b|\bbjobs\b(?=.{0,200}\bwc\b)|\b(done|ended|exit)\(", "LSB_JOBID"
    ),
    hazards.waits_for_itself(r"\bbsub\b.{0,1000}?\s-w\s", "LSB_JOBNAME"),
    Hazard(
        r"^\s*#\s+BSUB\s+-",
        "some releases of bsub read it as a directive. Begin it with #BSUB, or with ##BSUB to leave it out",
        in_comment=True,
    ),
)

_WAITING = ["-K", "-I", "-Ip", "-Is", "-IS", "-ISp", "-ISs", "-IX", "-XF", "-tty"]
_SWITCHES = [
    "-B",
    "-H",
    "-N",
    "-Ne",
    "-ar",
    "-h",
    "-help",
    "-hl",
    "-r",
    "-rn",
    "-ti",
    "-ul",
    "-V",
    "-x",
    "-Zs",
]
_SHAPE = ("resources.nodes", "resources.tasksPerNode")
_GPUS = sets("resources.gpu", "resources.gpuModel")

_PARSER = OptionParser(
    option_specs={
        **dict.fromkeys(_WAITING, native.BLOCKS),
        **dict.fromkeys(["-h", "-help", "-V"], native.SUBMITS_NOTHING),
        **dict.fromkeys(["-pack", "-json", "-yaml", "-jsdl", "-jsdl_strict", "-Zs"], native.REPLACES_COMMAND),
        **dict.fromkeys(["-i", "-is"], native.STDIN),
        **dict.fromkeys(["-o", "-oo"], native.STDOUT),
        **dict.fromkeys(["-e", "-eo"], native.STDERR),
        "-outdir": native.SETS_STREAM,
        "-cwd": native.FOLDER,
        "-J": native.JOB_NAME,
        **dict.fromkeys(["-r", "-Q"], native.RERUNS),
        **dict.fromkeys(["-wa", "-wt"], native.WARNS),
        "-q": sets("queue"),
        "-P": sets("account"),
        "-W": native.duration("m", "h:m"),
        "-M": native.memory(""),
        "-gpu": _GPUS,
        "-n": sets("resources.cpu", *_SHAPE, counts=Count.TASKS),
        "-nnodes": sets("resources.cpu", *_SHAPE, counts=Count.NODES),
    },
    arity=dict.fromkeys([*_WAITING, *_SWITCHES], 0),
)
# bsub takes -qlong for -q long, unless the whole word is an option.
_ATTACHED = re.compile(r"(-[eiJMnoPqQRW])(.+)", re.DOTALL)
_WHOLE_WORDS = {
    *_PARSER.option_specs,
    "-env",
    "-eptl",
    "-ext",
    "-extsched",
    "-Jd",
    "-network",
    "-notify",
    "-We",
}

_CONDITIONS = {"done": "Succeeded", "ended": "Finished", "exit": "Failed"}
_NAME = r"""["']?([A-Za-z_][\w.-]*)["']?"""
_TERM = re.compile(rf"(done|ended|exit)\s*\(\s*{_NAME}\s*\)|{_NAME}")
_SECTION = re.compile(r"\b(select|order|rusage|span|same|cu|affinity) *\[([^][]*)\]")
_RESERVED = {"mem": sets("resources.memory"), "tmp": sets("resources.disk"), "ngpus": _GPUS}


def split_options(words: Sequence[str]) -> list[Option]:
    """Parse bsub's words into options. Raises `Refusal`."""
    options, rest = [], deque(words)
    while rest:
        word = rest.popleft()
        if word not in _WHOLE_WORDS and (attached := _ATTACHED.fullmatch(word)):
            word = attached[1]
            rest.appendleft(attached[2])
        values = [rest.popleft()] if rest and _PARSER.arity.get(word, 1) else []
        (option,) = _PARSER.split([word, *values])
        if word == "-J" and "[" in option.value:
            option = replace(option, option_spec=replace(native.MAKES_ARRAY, names_job=True))
        elif word == "-w":
            option = replace(option, option_spec=_dependency(option.value))
        elif word == "-cwd" and "%" in option.value:
            option = replace(option, option_spec=native.SETS_FOLDER)
        options += _requirements(option.value) if word == "-R" else [option]
    return options


def _dependency(expression: str) -> OptionSpec:
    """Describe a value of -w. One that has only ids is passed on."""
    rest = re.sub(r"\b[a-z_]+\s*\(", "(", expression)
    if not re.search(r"[A-Za-z_'\"]", rest):
        return native.PLAIN
    terms = [_TERM.fullmatch(term.strip()) for term in expression.split("&&")]
    needs = [(one[2] or one[3], _CONDITIONS[one[1] or "done"]) for one in terms if one]
    return native.waits_by_name(needs if all(terms) else ())


def one_requirement(requirements: Sequence[str]) -> str:
    """Merge resource requirements into one, for a bsub that takes only one -R."""
    sections: dict[str, list[str]] = {}
    others = []
    for text in requirements:
        if section := _SECTION.fullmatch(text):
            sections.setdefault(section[1], []).append(section[2])
        else:
            others.append(text)
    if len(sections.get("select", ())) > 1:
        sections["select"] = [" && ".join(f"({test})" for test in sections["select"])]
    return " ".join([*others, *(f"{name}[{':'.join(parts)}]" for name, parts in sections.items())])


def _requirements(text: str) -> list[Option]:
    """Split a value of -R into an option for each section.

    A field of the spec then outranks only the part that it contradicts.
    """
    bare = _SECTION.sub("", text).strip()
    first = _SECTION.search(text)
    # Compound and alternative requirements cannot be taken apart.
    if re.search(r"[][{}]", bare) or (first and bare != text[: first.start()].strip()):
        fields = _reserves(text).fields + (("resources.cpu", *_SHAPE) if re.search(r"\{|span", text) else ())
        return [Option(("-R", text), sets(*fields), text)]
    options = [Option(("-R", f"select[{bare}]"))] if bare else []
    for name, body in _SECTION.findall(text):
        if name == "rusage":
            parts = [body] if re.search(r"\|\||duration|decay", body) else re.split("[:,]", body)
            options += [Option(("-R", f"rusage[{part.strip()}]"), _reserves(part)) for part in parts]
        elif name == "span":
            kind, _, number = (part.strip() for part in body.partition("="))
            counts = {"hosts": Count.NODES, "ptile": Count.TASKS_PER_NODE}.get(kind)
            options.append(Option(("-R", f"span[{body}]"), sets(*_SHAPE, counts=counts), number))
        else:
            options.append(Option(("-R", f"{name}[{body}]")))
    return options


def _reserves(text: str) -> OptionSpec:
    names = dict.fromkeys(re.findall(r"\b(mem|tmp|ngpus)(?:_\w+)? *=(?!=)", text))
    return sets(*(field for name in names for field in _RESERVED[name].fields))
