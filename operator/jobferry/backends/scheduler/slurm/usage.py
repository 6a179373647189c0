"""Reads from sacct what a job's steps have used. They are not the job script's own children."""

import re
from collections import defaultdict
from collections.abc import Iterable

from jobferry.backends.scheduler.driver import Accounted

SACCT = "sacct -n -p --noconvert -o JobID,State,TotalCPU,NNodes,MaxRSS,TRESUsageInTot"

_ROW = re.compile(
    r"(?P<job>[0-9_]+)(?:\.(?P<step>\w+))?\|(?P<state>[^|]*)\|(?P<cpu>[^|]*)\|(?P<nodes>[0-9]{1,9})"
    r"\|(?P<peak>[^|]*)\|(?P<total>[^|]*)\|",
    re.ASCII,
)
_TIME = re.compile(r"(?:([0-9]{1,9})-)?(?:([0-9]{1,9}):)?([0-9]{1,2}):([0-9]{1,2}(?:\.[0-9]{1,6})?)")
_SIZE = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?)([KMGTP]?)")
_UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED")


def parse(lines: Iterable[str]) -> dict[str, Accounted]:
    """Sum up the rows of jobs and their steps, by the job's id."""
    jobs: dict[str, list[re.Match[str]]] = defaultdict(list)
    for row in filter(None, map(_ROW.fullmatch, lines)):
        jobs[row["job"]].append(row)
    return {job: _accounted(rows) for job, rows in jobs.items()}


def _accounted(rows: list[re.Match[str]]) -> Accounted:
    steps = [row for row in rows if row["step"] not in (None, "batch")]
    spreads = any(row["step"] != "extern" for row in steps) or any(int(row["nodes"]) > 1 for row in rows)
    return Accounted(
        step_cpu_seconds=sum(_seconds(row["cpu"]) for row in steps),
        max_memory=max(map(_memory, rows)) or None,
        is_behind=spreads and any(row["state"] in _UNFINISHED for row in rows),
    )


def _seconds(text: str) -> float:
    parts = found.groups() if (found := _TIME.fullmatch(text)) else ()
    return sum(float(part or 0) * size for part, size in zip(parts, (86400, 3600, 60, 1), strict=False))


def _memory(row: re.Match[str]) -> int:
    """Return a step's memory on a node: that of its largest task, or its share of all tasks' peaks."""
    total = re.search(r"(?:^|,)mem=([^,]*)", row["total"])
    return max(_bytes(row["peak"]), _bytes(total[1]) // max(1, int(row["nodes"])) if total else 0)


def _bytes(text: str) -> int:
    size = _SIZE.fullmatch(text)
    return int(float(size[1]) * 1024 ** " KMGTP".index(size[2] or " ")) if size else 0
