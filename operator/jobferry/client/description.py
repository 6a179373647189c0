"""Sets what a job has used against what it asked for, and says what to ask for next time."""

import math
from dataclasses import dataclass

from jobferry.api.job import BatchJob
from jobferry.api.status import Phase, Reason, Requested, Usage
from jobferry.api.units import format_duration, format_mebibytes, mebibytes, seconds

_MEMORY_MARGIN, _TIME_MARGIN, _CPU_MARGIN = 1.25, 1.5, 1.1
# Less than this share of a request is waste that is worth an edit, and more than the other is too close.
_LOW, _HIGH = 0.5, 0.9
# A shorter run is mostly its start.
_TELLING_SECONDS = 10


@dataclass(frozen=True)
class Use:
    """How much of one resource a job has used, in the units of a manifest."""

    used: str | None
    requested: str | None
    share: float | None
    """Of the request, from 0 to 1."""
    advice: str | None = None
    """What to ask for next time. None if the request fits, or too little is known."""


@dataclass(frozen=True)
class Description:
    """A job with its use of CPUs, memory and time."""

    job: BatchJob
    cpus: Use
    """The mean number of busy CPUs, on all nodes together."""
    memory: Use
    """The highest peak on a node."""
    time: Use
    """The longest attempt."""


def describe(job: BatchJob) -> Description:
    status = job.status
    usage = status.usage or Usage()
    asked = usage.requested or Requested()
    reasons = (
        {status.reason, *(past.reason for past in status.attempts or ())} if not _went_well(job) else set()
    )
    # A job that broke off has not shown all that it needs.
    is_whole = _went_well(job) or bool(status.tasks and status.tasks.succeeded)
    if status.array and status.array.packed:
        # Its usage is that of the allocations, and says nothing of what one task should ask for.
        is_whole, reasons = False, set()
    return Description(
        job,
        _cpus(usage, asked, is_whole=is_whole),
        _memory(usage, asked, is_whole=is_whole, ran_out=Reason.OOM_KILLED in reasons),
        _time(usage, asked, is_whole=is_whole, ran_out=Reason.DEADLINE_EXCEEDED in reasons),
    )


def _went_well(job: BatchJob) -> bool:
    return job.status.phase is Phase.SUCCEEDED


def _cpus(usage: Usage, asked: Requested, *, is_whole: bool) -> Use:
    wall, requested = seconds(usage.wall_time or ""), str(asked.cpus) if asked.cpus else None
    if not (usage.cpu_time and wall):
        return Use(None, requested, None)
    busy = seconds(usage.cpu_time) / wall
    share, enough = busy / asked.cpus if asked.cpus else None, max(1, math.ceil(busy * _CPU_MARGIN))
    is_telling = is_whole and wall >= _TELLING_SECONDS and share is not None and not _LOW <= share <= 1.5
    return Use(f"{busy:.1f}", requested, share, str(enough) if is_telling and enough != asked.cpus else None)


def _memory(usage: Usage, asked: Requested, *, is_whole: bool, ran_out: bool) -> Use:
    peak, limit = mebibytes(usage.max_memory or 0), mebibytes(asked.memory or 0)
    wanted = _wanted(peak, limit, _MEMORY_MARGIN, is_whole=is_whole and bool(peak), ran_out=ran_out)
    step = 1024 if wanted > 4096 else 128
    advice = math.ceil(wanted / step) * step
    share = peak / limit if peak and limit else None
    return Use(
        usage.max_memory, asked.memory, share, format_mebibytes(advice) if advice not in (0, limit) else None
    )


def _time(usage: Usage, asked: Requested, *, is_whole: bool, ran_out: bool) -> Use:
    longest = usage.longest_time or usage.wall_time
    taken, limit = seconds(longest or ""), seconds(asked.time_limit or "")
    wanted = _wanted(max(1, taken), limit, _TIME_MARGIN, is_whole=is_whole and bool(longest), ran_out=ran_out)
    step = 3600 if wanted > 4 * 3600 else 300
    advice = math.ceil(wanted / step) * step
    is_news = advice not in (0, limit) and (not limit or (advice > limit) == (wanted > limit))
    share = taken / limit if longest and limit else None
    return Use(longest, asked.time_limit, share, format_duration(advice) if is_news else None)


def _wanted(used: float, limit: float, margin: float, *, is_whole: bool, ran_out: bool) -> float:
    """Return how much to ask for, or 0 for no change. What ran out is doubled."""
    if ran_out:
        return 2 * max(used, limit)
    return used * margin if is_whole and not (limit and _LOW <= used / limit <= _HIGH) else 0
