"""Reads qacct's records, and works out what ended each job."""

import re
from collections.abc import Mapping

from jobferry.api.status import Reason
from jobferry.backends.scheduler.driver import ListedJob, signal_name, token_in
from jobferry.backends.scheduler.unread import unread
from jobferry.lifecycle.evidence import Observation, Stage

# The values of `failed`, from sge_status(5).
_BEFORE_START = {*range(1, 12), 26, 27, 28, 29, *range(31, 37), 38}
_RUNS_AGAIN = {24, 25}
_NODE_LOST = {19, 21}
_SIGNALLED = {17, 100}
_LIMIT = 37
# Univa and Altair have a code for each limit: h_rt, h_vmem, h_rss and a cgroup's memory.
_NAMED_LIMITS = {44: Reason.DEADLINE_EXCEEDED, **dict.fromkeys([46, 47, 52], Reason.OOM_KILLED)}
_LIMIT_WORDS = {
    r"enforced [hs]_(rt|cpu) limit": Reason.DEADLINE_EXCEEDED,
    r"enforced ([hs]_(vmem|rss|data)|m_mem_free|memory) limit": Reason.OOM_KILLED,
}
_DAEMONS = ("execd@", "qmaster@")

_KILLED = 137
_NEEDED = {"jobname", "jobnumber", "taskid", "failed", "exit_status", "ru_wallclock", "maxvmem"}
_LAST_FIELDS = {"maxvmem", "maxrss", "category"}
_TELLING = r"^(jobnumber|taskid|failed|exit_status|ru_wallclock|maxvmem)\b.*"
_FIELD = re.compile(r"^([a-z_]+) +(\S.*?) *$", re.MULTILINE)
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
_UNITS = {"": 1} | {
    letter: base**power
    for letters, base in (("kmgt", 1000), ("KMGT", 1024))
    for power, letter in enumerate(letters, 1)
}


def ended(output: str) -> list[ListedJob]:
    """Read the jobs whose end qacct shows.

    A job has a record for each try, and for each task of a parallel job. The last one tells its end.
    """
    last: dict[tuple[str, str], list[ListedJob]] = {}
    records = re.split(r"^={20,} *$", output, flags=re.MULTILINE)
    for place, record in enumerate(records, 1):
        pairs = _FIELD.findall(record)
        # The first value of a name counts, since a wrapper's lines can follow the last record.
        values = dict(reversed(pairs))
        names = sum(name == "jobname" for name, _ in pairs)
        task = _task(values)
        token = token_in(values.get("jobname", ""), task - 1 if task else 0)
        # Where the records of a parallel job's tasks are marked, only that of its script counts.
        if names == 1 and (not token or re.match(r"[0-9]+\.", values.get("pe_taskid", ""))):
            continue
        key = token or f"record {place}", values.get("jobnumber", "")
        seen = _observation(values) if names == 1 and values.keys() >= _NEEDED else None
        if seen:
            last[key] = [ListedJob(token, seen)] if seen.stage is Stage.ENDED else []
        else:
            half_written = place == len(records) and not values.keys() & _LAST_FIELDS
            last[key] = [] if half_written else unread(record, _TELLING)
    return [entry for entries in last.values() for entry in entries]


def _task(values: Mapping[str, str]) -> int | None:
    """Read a record's task number: 0 outside an array, and None where it cannot be read."""
    task = values.get("taskid", "")
    return 0 if task == "undefined" else int(task) if re.fullmatch("[0-9]{1,9}", task) else None


def _observation(values: Mapping[str, str]) -> Observation | None:
    """Read one record. The answer is None if it is unreadable, and a waiting job if it runs again."""
    failure = re.fullmatch(r"([0-9]{1,3})(?: *: (.*))?", values["failed"])
    status = re.fullmatch(r"(-?[0-9]{1,10})(?: +\(.*\))?", values["exit_status"])
    number, task = values["jobnumber"], _task(values)
    if not (failure and status and re.fullmatch("[0-9]+", number)) or task is None:
        return None
    failed, words, code = int(failure[1]), failure[2] or "", int(status[1])
    if failed in _RUNS_AGAIN:
        return Observation(stage=Stage.WAITING)
    named = _named_limit(failed, words)
    reason = named or _reason(failed, code, values)
    signalled = code > 128 and (failed in _SIGNALLED or failed == _LIMIT or named)
    if deleter := _deleter(values):
        words = f"deleted by {deleter}"
    elif reason is Reason.CANCELLED:
        words = "killed, as by qdel"
    host = values.get("hostname", "")
    return Observation(
        stage=Stage.ENDED,
        native_id=f"{number}.{task}" if task else number,
        native_state=f"failed {failed}" if failed else "finished",
        reason=reason,
        detail=words[:200],
        node="" if host == "UNKNOWN" else host[:255],
        exit_code=code if 0 <= code <= 255 else None,
        signal=signal_name(code - 128) if signalled else None,
        # A job that -notify has warned can end by itself.
        hides_kill_reason=True,
    )


def _named_limit(failed: int, words: str) -> Reason | None:
    reasons = (reason for pattern, reason in _LIMIT_WORDS.items() if re.search(pattern, words))
    return next(reasons, _NAMED_LIMITS.get(failed))


def _deleter(values: Mapping[str, str]) -> str:
    """Return the user or the daemon that ended the job, where the record tells."""
    deleter = values.get("deleted_by", "NONE")
    return "" if deleter == "NONE" else deleter


def _reason(failed: int, code: int, values: Mapping[str, str]) -> Reason | None:
    """Work out why a job ended from its `failed` code, its exit status and its usage."""
    # Grid Engine may since have started it elsewhere, and not yet have written that try's record.
    if failed in _BEFORE_START or not (failed or code):
        return None
    if failed in _NODE_LOST:
        return Reason.NODE_LOST
    if failed == _LIMIT or _deleter(values).startswith(_DAEMONS):
        return _enforced_limit(values)
    if _deleter(values):
        return Reason.CANCELLED
    if failed in _SIGNALLED and code == _KILLED:
        # Open Cluster Scheduler, which prints no category, starts its clock before the job's own.
        return _passed_limit(values, "h", slack=0 if "category" in values else 1) or Reason.CANCELLED
    return _passed_limit(values, "s") or Reason.ERROR


def _enforced_limit(values: Mapping[str, str]) -> Reason:
    """Work out which limit Grid Engine enforced.

    One code stands for three limits, and the record shows only those that the job asked for.
    """
    if passed := _passed_limit(values, "h", slack=1):
        return passed
    # If its time was not up, that leaves memory. Otherwise a queue's own h_rt is by far the likeliest.
    return Reason.OOM_KILLED if _seconds(_asked(values, "h_rt")) else Reason.DEADLINE_EXCEEDED


def _passed_limit(values: Mapping[str, str], kind: str, slack: int = 0) -> Reason | None:
    """Find a hard (h) or soft (s) limit that the job reached. Those on CPU time and memory are per slot."""
    slots = _size(values.get("slots", "")) or 1
    time, cpu = (_seconds(_asked(values, f"{kind}_{name}")) for name in ("rt", "cpu"))
    elapsed = max(_seconds(values.get(name, "")) for name in ("ru_wallclock", "wallclock"))
    if time and elapsed + slack >= time:
        return Reason.DEADLINE_EXCEEDED
    if cpu and _seconds(values.get("cpu", "")) + slack >= cpu * slots:
        return Reason.DEADLINE_EXCEEDED
    for name in ("vmem", "rss"):
        memory = _size(_asked(values, f"{kind}_{name}"))
        if memory and _size(values.get(f"max{name}", "")) >= memory * slots:
            return Reason.OOM_KILLED
    return None


def _asked(values: Mapping[str, str], resource: str) -> str:
    """Return the job's hard request for a resource. A record without a category has qsub's words instead."""
    options = values.get("category") or values.get("submit_cmd_line") or values.get("submit_cmd", "")
    hard = re.sub(r"(?<!\S)-soft\b.*?(?= -hard\b|$)", "", options)
    requests = re.findall(rf"""[ ,'"]{resource}=([^ ,'"]+)""", hard)
    return requests[-1] if requests else ""


def _seconds(text: str) -> float:
    """Read a duration, or return 0 if it is unreadable."""
    if clock := re.fullmatch(r"([0-9]{0,9}):([0-9]{0,9}):([0-9]{0,9})", text):
        return sum(int(part or 0) * unit for part, unit in zip(clock.groups(), (3600, 60, 1), strict=True))
    plain = re.fullmatch(f"({_NUMBER})s?", text)
    return float(plain[1]) if plain else 0


def _size(text: str) -> float:
    """Read a size, or return 0 if it is unreadable."""
    size = re.fullmatch(f"({_NUMBER})([kmgtKMGT]?)B?", text)
    return float(size[1]) * _UNITS[size[2]] if size else 0
