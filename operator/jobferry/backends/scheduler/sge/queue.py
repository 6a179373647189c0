"""Reads what qstat says of the jobs in the queue."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice

from jobferry.api.status import Reason
from jobferry.backends.scheduler.driver import ListedJob, token_in, unreadable
from jobferry.backends.scheduler.unread import unread
from jobferry.lifecycle.array.refill import LARGEST_BATCH
from jobferry.lifecycle.evidence import Observation, Stage

# A state is a set of letters, such as hRq. The first row that has one of them decides.
STATES: dict[str, tuple[Stage, Reason | None]] = {
    "dx": (Stage.ENDING, None),
    "E": (Stage.ENDED, Reason.ERROR),
    "sST": (Stage.SUSPENDED, None),
    "r": (Stage.RUNNING, None),
    "t": (Stage.WAITING, Reason.STARTING),
    "h": (Stage.WAITING, Reason.HELD),
    "qw": (Stage.WAITING, Reason.QUEUED),
}
_LETTERS = {"R", *"".join(STATES)}

# Not an XML parser: qstat passes on control characters, and one job's would hide all the others.
_DOCUMENT = re.compile(
    r"<job_info\b[^>]*>\s*(<queue_info\b.*)(?:</job_info>|<job_info ?/>)\s*</job_info>", re.DOTALL
)
_JOB = re.compile(r"<job_list\b[^>]*>((?:(?!<job_list\b).)*?)</job_list>", re.DOTALL)
_RANGE = re.compile(r"([1-9][0-9]{0,8})(?:-([1-9][0-9]{0,8}):([1-9][0-9]{0,8}))?")
_TELLING = r"<(JB_job_number|state|tasks)\b.*"
_ERROR = re.compile(r"^error[ _]reason +(\d+): +(?:[\d/-]+ [\d:.]+ \[[\d:]+\]: )?(.+)\n", re.MULTILINE)
_SCHEDULING = re.compile(r"^scheduling info: +(.+\n(?: {20,}\S.*\n)*)", re.MULTILINE)
# These change at every turn of the scheduler, and each change would be a write to the job's status.
_READINGS = re.compile(r"(?:(offers only \w+:\w+|overloaded: \w+)=| because it only offers ).*")
_NEVER = re.compile(r"does not request .*'forced'|no matching PE|no access to PE", re.IGNORECASE)


def entries(output: str) -> list[ListedJob]:
    """Read the jobs in the output of `qstat -xml`."""
    document = _DOCUMENT.search(output)
    if not document:
        raise unreadable("qstat", output)
    read = {record: _entries(record) for record in _JOB.findall(document[1])}
    rest = _JOB.sub(lambda record: "" if read.get(record[1]) else record[0], output)
    damaged = (unread(record, _TELLING) for record in re.split(r"(?=<job_list\b)", rest))
    return list(chain(*read.values(), *damaged))


def job_numbers(listed: Iterable[ListedJob]) -> list[str]:
    """Return each job number once. The tasks of an array share one."""
    return list(dict.fromkeys(map(_job_number, listed)))


def explained(listed: list[ListedJob], output: str) -> list[ListedJob]:
    """Add the causes that `qstat -j` gives to the listed jobs."""
    records = {}
    for record in re.split(r"^(?=job_number:)", output, flags=re.MULTILINE):
        if number := re.match(r"job_number: +([0-9]+)\s", record):
            records[number[1]] = record
    return [_explained(entry, records.get(_job_number(entry), "")) for entry in listed]


def _job_number(entry: ListedJob) -> str:
    return (entry.observation.native_id or "").partition(".")[0]


def _entries(record: str) -> list[ListedJob]:
    """Read one record, which an array's waiting tasks share. Empty if it is unreadable."""
    fields = [re.findall(f"<{tag}>([^<]*)</{tag}>", record) for tag in ("JB_job_number", "JB_name", "state")]
    if any(len(values) != 1 for values in fields) or not re.fullmatch("[0-9]+", fields[0][0]):
        return []
    (number,), (name,), (state,) = fields
    rows = (row for letters, row in STATES.items() if {*state} & {*letters} and {*state} <= _LETTERS)
    stage, reason = next(rows, (Stage.UNKNOWN, None))
    host = re.search(r"<queue_name>[^<@]*@([^<]{1,255})<", record)
    seen = Observation(
        stage=stage, native_id=number, native_state=state[:40], reason=reason, node=host[1] if host else ""
    )
    needs_cancel = stage is Stage.ENDED
    if not re.search("<tasks|tasks>", record):
        return [ListedJob(token_in(name), seen, needs_cancel)]
    return [
        ListedJob(token_in(name, task - 1), replace(seen, native_id=f"{number}.{task}"), needs_cancel)
        for task in _tasks(record)
    ]


def _tasks(record: str) -> list[int]:
    """Read a list of tasks such as 2,5-9:2. Only an array that is not jobferry's is long enough to be cut."""
    lists = re.findall("<tasks>([^<]*)</tasks>", record)
    parts = [_RANGE.fullmatch(part) for part in lists[0].split(",")] if len(lists) == 1 else []
    ranges = [range(int(one[1]), int(one[2] or one[1]) + 1, int(one[3] or 1)) for one in parts if one]
    return list(islice(chain(*ranges), LARGEST_BATCH)) if all(parts) and all(ranges) else []


def _explained(entry: ListedJob, record: str) -> ListedJob:
    """Add the cause of one job's error, or of its wait."""
    seen = entry.observation
    if entry.needs_cancel:
        task = (seen.native_id or "").partition(".")[2]
        errors = (words for number, words in _ERROR.findall(record) if task in ("", number))
        seen = replace(seen, detail="; ".join(dict.fromkeys(errors))[:400])
    elif seen.reason is Reason.QUEUED and (info := _SCHEDULING.search(record)):
        lines = [_READINGS.sub(r"\1", line.strip()) for line in info[1].splitlines()]
        # Those about queues that are full or closed are the same for every job.
        own = [line for line in lines if not line.startswith("queue instance")] or lines
        if "information is turned off" not in info[1]:
            reason = Reason.UNSCHEDULABLE if all(map(_NEVER.search, lines)) else Reason.QUEUED
            seen = replace(seen, reason=reason, detail="; ".join(own[:3])[:400])
    return replace(entry, observation=seen)
