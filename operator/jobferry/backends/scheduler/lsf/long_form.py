"""Reads the long form that `bjobs -l`, `bhist -l` and `bacct -l` share."""

import re
from dataclasses import replace

from jobferry.api.status import Reason
from jobferry.api.token import Token
from jobferry.backends.scheduler.driver import ListedJob, token_in
from jobferry.backends.scheduler.lsf import states
from jobferry.backends.scheduler.unread import unread
from jobferry.lifecycle.evidence import Observation, Stage

ID = r"[0-9]+(?:\[[1-9][0-9]{0,9}\])?"


def _wrapped(pattern: str) -> re.Pattern[str]:
    """Compile a pattern in which each blank is optional, since LSF can drop the one at a line break."""
    return re.compile(pattern.replace(" ", " *"), re.MULTILINE)


# Lines break in mid-word, and go on under the end of a time that may have a year.
_WRAP = re.compile(r"\n(?: {26}| {21})")
_RECORD_START = _wrapped(r"^(?=Job <[^>\n]*>,)")
_HEAD = _wrapped(rf"Job <({ID})>, (?:Job Name <(.*?)>, )?User <(?:.*?, Status <(\w+)>)?")
_EVENT = _wrapped(r"^\w{3} \w{3} \d+ \d\d:\d\d:\d\d(?: \d{4})?: (?:\[\d+\] )?(.*)")
_START = _wrapped(r"(?i:started|dispatched)[^<]*((?:<[^>]*> )+)")
_GOES_ON = re.compile(r"submitted|dispatched|start|running|pending", re.IGNORECASE)
_END = _wrapped(r"^(?:(Done successfully|Completed <done>)|Exited|Completed <exit>)")
_CODE = _wrapped(r"^Exited with exit code ([0-9]{1,3})\.")
_SIGNAL = _wrapped(r"^Exited by (?:LSF )?signal ([0-9]{1,2})\.")
_TERMINATION = _wrapped(r"^Completed <\w+>; (TERM_.*)")
_KILL = _wrapped(r"^Signal <KILL> requested[^;\n]*")
_WHY = re.compile(r"^ ?(?:PENDING|SUSPENDING) REASONS:\n((?: \S.*\n)+)", re.MULTILINE)
_AFTER_EVENTS = re.compile(
    r"^(Summary of time in seconds|Accounting information about this job)", re.MULTILINE
)
_LIMITS = re.compile(r"^( [A-Z ]*MEMLIMIT[A-Z ]*)\n(.*)", re.MULTILINE)
_PEAK = re.compile(r"^ MAX MEM: ([0-9]+(?:\.[0-9]+)?) ([KMGT])bytes", re.MULTILINE)
# INT, TERM and KILL, with which LSF ends a job.
_STOPPED = (130, 143, 137)


def listed(output: str, *, gives_reasons: bool) -> list[ListedJob]:
    """Read the jobs in the output of bjobs."""
    return [entry for record in _records(output) for entry in _listed(record, gives_reasons)]


def ended(output: str) -> list[ListedJob]:
    """Read our jobs whose end bhist or bacct shows, and those whose whole record cannot be read."""
    found = []
    for record in filter(_AFTER_EVENTS.search, _records(output)):
        head, end = _HEAD.match(record), _END.search(_last_events(record))
        if head and not _token(head):
            continue
        if not (head and _EVENT.search(record)):
            # Without a head that is the fault. Otherwise the lines with a time are.
            found += unread(record, r"^.*\d:\d\d.*" if head else ".+")
        elif end:
            found.append(ListedJob(_token(head), _observation(head[1], "DONE" if end[1] else "EXIT", record)))
    return found


def _records(output: str) -> list[str]:
    """Split the output into records. The first is whatever precedes the first job."""
    return _RECORD_START.split(_WRAP.sub("", output))


def _listed(record: str, gives_reasons: bool) -> list[ListedJob]:
    """Read one record of bjobs. Where LSF gives no reason for an end, infer it from the record."""
    head = _HEAD.match(record)
    if not (head and head[3]):
        return [] if head and not _token(head) else unread(record)
    seen = _observation(head[1], head[3], record)
    if not gives_reasons and seen.reason is Reason.ERROR:
        if seen.exit_code in _STOPPED and _passed_memory_limit(record):
            seen = replace(seen, reason=Reason.OOM_KILLED, detail="stopped while past its memory limit")
        elif not seen.node and "Exited" in _last_events(record).splitlines():
            seen = replace(seen, reason=Reason.CANCELLED, detail="removed while it waited")
    return [ListedJob(_token(head), seen)]


def _token(head: re.Match[str]) -> Token:
    index, name = head[1].partition("[")[2].rstrip("]"), head[2] or ""
    if index:
        return token_in(name, int(index) - 1)
    # A record for a whole array says nothing of its first task.
    return Token("") if "[" in name and token_in(name).is_task else token_in(name)


def _last_events(record: str) -> str:
    """Return the events that followed the job's latest submission, start or requeue."""
    events: list[str] = []
    for event in _EVENT.findall(record):
        events = [] if _GOES_ON.match(event) else [*events, event.strip()]
    return "\n".join(events)


def _observation(native_id: str, state: str, record: str) -> Observation:
    """Read a job's hosts, exit code and reason from the events in its record."""
    last = _last_events(record)
    starts = [start[1] for start in map(_START.match, _EVENT.findall(record)) if start]
    code, signal = _CODE.search(last), _SIGNAL.search(last)
    why = _TERMINATION.search(last) or _WHY.search(record)
    seen = states.observation(
        native_id,
        state,
        why=why[1] if why else "",
        hosts=tuple(re.findall("<([^>]*)>", starts[-1])) if starts else (),
        code=int(code[1]) if code else None,
        signal=int(signal[1]) if signal else None,
    )
    killed = _KILL.search(last)
    if killed and seen.stage is Stage.ENDED and seen.hides_kill_reason:
        return replace(seen, reason=Reason.CANCELLED, detail=killed[0][:200])
    return seen


def _passed_memory_limit(record: str) -> bool:
    limits, peak = _LIMITS.search(record), _PEAK.search(record)
    if not (limits and peak):
        return False
    names, values = limits[1].split(), re.findall(r"([0-9]+(?:\.[0-9]+)?) +(\w+)", limits[2])
    number, unit = dict(zip(names, values, strict=False)).get("MEMLIMIT", ("", "none"))
    return unit in ("K", "M", "G", "T") and _kibibytes(*peak.groups()) >= _kibibytes(number, unit)


def _kibibytes(number: str, unit: str) -> float:
    return float(number) * (1 << 10 * "KMGT".index(unit))
