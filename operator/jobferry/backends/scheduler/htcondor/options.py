"""The lines of a submit description, as far as they concern jobferry."""

import re
from collections.abc import Sequence

from jobferry.errors import Refusal
from jobferry.plan import native
from jobferry.plan.native import Count, Option, OptionSpec, forbidden, sets

PLACEHOLDERS = dict.fromkeys(["$(Process)", "$(process)", "$(ProcId)"], "${JOBFERRY_INDEX:-0}")

_RESTARTS = forbidden("HTCondor would start the job again, but its command runs only once; leave it out")
_HIDES_END = forbidden("it would hide how the job ended; leave it out")
_OWN = forbidden("jobferry follows the job by it; leave it out")
_ELSEWHERE = forbidden("the job script must run on a node that sees workRoot; leave it out")
_MOVES_FILES = forbidden("the job works in a shared folder, and HTCondor moves none of its files")

# Commands and the attributes that they set, in lower case and without underscores.
_NAMES = {
    native.REPLACES_COMMAND: "executable cmd arguments arguments2 args shell transferexecutable",
    native.MAKES_ARRAY: "queue iterate maxmaterialize maxidle materializemaxidle"
    " jobmaterializelimit jobmaterializemaxidle",
    native.SUBMITS_NOTHING: "noopjob isnoopjob skipifdataflow",
    native.SETS_FOLDER: "initialdir iwd jobiwd remoteinitialdir remoteiwd",
    native.SETS_STREAM: "input output error stdin stdout stderr in out err",
    native.JOB_NAME: "batchname jobbatchname",
    _RESTARTS: "maxretries jobmaxretries retryuntil onexitremove checkpointexitcode successcheckpointexitcode"
    " cronminute cronhour crondayofmonth cronmonth crondayofweek"
    " retryrequestmemory retryrequestmemorymax retryrequestmemoryincrease retryrequestdisk",
    _HIDES_END: "onexithold leaveinqueue leavejobinqueue successexitcode jobsuccessexitcode"
    " killsig removekillsig holdkillsig",
    _OWN: "cluster clusterid process procid owner user jobstatus numjobstarts dollar",
    _ELSEWHERE: "universe jobuniverse gridresource dockerimage containerimage machinecount",
    _MOVES_FILES: "transferinputfiles transferinput transferoutputfiles transferoutput transferoutputremaps"
    " outputdestination",
    sets("account"): "accountinggroup acctgroup",
    native.duration("s"): "allowedjobduration allowedexecuteduration",
    sets("resources.cpu", counts=Count.CPUS_PER_TASK): "requestcpus",
    native.memory("M"): "requestmemory",
    sets("resources.disk"): "requestdisk",
    sets("resources.gpu"): "requestgpus",
    sets("resources.gpuModel"): "requiregpus",
}
_OPTION_SPECS = {name: option_spec for option_spec, names in _NAMES.items() for name in names.split()}
_PATHS = {"initialdir": native.FOLDER, "input": native.STDIN, "output": native.STDOUT, "error": native.STDERR}
_LINE = re.compile(r"((?:\+|my\.)?[a-z_]\w*)[ \t]*=[ \t]*([^\r\n]*)", re.IGNORECASE | re.ASCII)
# condor_submit acts on a line that starts with one of these.
_STATEMENTS = ("if", "elif", "else", "endif", "include", "use", "warning")


def split_options(lines: Sequence[str]) -> list[Option]:
    """Parse `name = value` lines into options. Raises `Refusal` for any other line."""
    options = []
    for line in lines:
        match = _LINE.fullmatch(line)
        if match is None or match[1].lower() in _STATEMENTS:
            raise Refusal(f"{line!r} is not of the form `name = value`, such as `priority = 5`")
        if line.endswith("\\"):
            raise Refusal(f"{line!r} ends in a backslash, which would join the next line to it")
        options.append(Option((line,), _option_spec(match[1], match[2]), match[2]))
    return options


def _option_spec(name: str, value: str) -> OptionSpec:
    """Say what a line means to jobferry.

    jobferry takes over a path, unless it has a macro that only condor_submit can expand.
    """
    path = _PATHS.get(name.lower().replace("_", ""))
    known = () if path is native.FOLDER else tuple(PLACEHOLDERS)
    if path and all(f"${rest}".startswith(known) for rest in value.split("$")[1:]):
        return path
    return _OPTION_SPECS.get(_key(name), native.PLAIN)


def last_value(options: Sequence[Option], key: str) -> str:
    """Return the value that the options give to a command. The key is in lower case, without underscores."""
    return next((option.value for option in reversed(options) if _key(option.words[0]) == key), "")


def lines_without(options: Sequence[Option], key: str) -> list[str]:
    return [option.words[0] for option in options if _key(option.words[0]) != key]


def _key(line: str) -> str:
    name = line.partition("=")[0].strip().lower()
    return name.removeprefix("+").removeprefix("my.").replace("_", "")
