"""Reads from sacct what a job was given, and what its steps have used, which its own record lacks."""

import re
from collections import defaultdict
from collections.abc import Iterable

from jobferry.api.units import MEBIBYTE
from jobferry.backends.scheduler.driver import Accounted
from jobferry.lifecycle.evidence import Allotment

SACCT = "sacct -n -p --noconvert -o JobID,State,TotalCPU,NNodes,MaxRSS,TRESUsageInTot,ElapsedRaw,AllocTRES"

_ROW = re.compile(
    r"(?P<job>[0-9_]+)(?:\.(?P<step>\w+))?\|(?P<state>[^|]*)\|(?P<cpu>[^|]*)\|(?P<nodes>[0-9]{1,9})"
    r"\|(?P<peak>[^|]*)\|(?P<total>[^|]*)\|(?P<elapsed>[0-9]{1,10})\|(?P<given>[^|]*)\|",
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
    states = {row["state"] for row in rows}
    return Accounted(
        step_cpu_seconds=sum(_seconds(row["cpu"]) for row in steps),
        max_memory=max(map(_memory, rows)) or None,
        is_behind="PENDING" in states or (spreads and not states.isdisjoint(_UNFINISHED)),
        allotment=_allotment(rows),
    )


def _allotment(rows: list[re.Match[str]]) -> Allotment | None:
    own = next((row for row in rows if not row["step"]), None)
    if not (own and (cpus := _count(own["given"], "cpu"))):
        return None
    # Where Slurm samples GPUs, each step has the sum of their percentages.
    loads = [_count(row["total"], "gres/gpuutil") / 100 for row in rows if "gres/gpuutil=" in row["total"]]
    return Allotment(
        seconds=None if own["state"] in _UNFINISHED else int(own["elapsed"]),
        cpus=cpus,
        mebibytes=_count(own["given"], "mem") / MEBIBYTE,
        gpus=_count(own["given"], "gres/gpu"),
        cpu_seconds=_seconds(own["cpu"]),
        busy_gpus=max(loads, default=None),
    )


def _count(resources: str, name: str) -> int:
    """Return one amount from a list such as cpu=2,mem=100M, or 0."""
    found = re.search(f"(?:^|,){name}=([^,]*)", resources)
    return _bytes(found[1]) if found else 0


def _seconds(text: str) -> float:
    parts = found.groups() if (found := _TIME.fullmatch(text)) else ()
    return sum(float(part or 0) * size for part, size in zip(parts, (86400, 3600, 60, 1), strict=False))


def _memory(row: re.Match[str]) -> int:
    """Return a step's memory on a node: that of its largest task, or its share of all tasks' peaks."""
    return max(_bytes(row["peak"]), _count(row["total"], "mem") // max(1, int(row["nodes"])))


def _bytes(text: str) -> int:
    size = _SIZE.fullmatch(text)
    return int(float(size[1]) * 1024 ** " KMGTP".index(size[2] or " ")) if size else 0
