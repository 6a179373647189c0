"""Adds up what a run's attempts and tasks have used."""

import math
from collections.abc import Callable

from jobferry.api.attempt import Attempt
from jobferry.api.status import Requested, Usage
from jobferry.api.units import MEBIBYTE, format_duration, format_mebibytes, mebibytes, seconds
from jobferry.lifecycle.evidence import Observation


def added(
    usage: Usage | None, attempt: Attempt | None, seen: Observation | None, watched: float | None = None
) -> Usage | None:
    """Add an attempt that has ended. `watched` is how long it was seen to run, in case it left no record."""
    watched = wall_seconds(seen, watched)
    if watched is None or attempt is None:
        return usage
    cpu, peak = (cpu_seconds(seen), peak_memory(seen)) if seen else (None, 0)
    limit = format_duration(attempt.time_limit) if attempt.time_limit else None
    requested = Requested(cpus=attempt.cpus, memory=attempt.memory, time_limit=limit)
    own = Usage(
        wall_time=format_duration(watched),
        cpu_time=None if cpu is None else format_duration(cpu),
        max_memory=format_mebibytes(math.ceil(peak / MEBIBYTE)) if peak else None,
        requested=requested if requested.to_json() else None,
    )
    return _sum(usage, own, cpu) if usage else own


def wall_seconds(seen: Observation | None, watched: float | None) -> float | None:
    """Return how long the command ran by its record, or else as far as it was watched."""
    record = seen and seen.record
    if record and record.started and record.finished:
        return (record.finished - record.started).total_seconds()
    return watched


def peak_memory(seen: Observation) -> int:
    """Return the most bytes that were in use on a node, or 0 if that is not known."""
    return max((seen.record and seen.record.max_memory) or 0, seen.max_memory or 0)


def cpu_seconds(seen: Observation) -> float | None:
    """Return the CPU time on all nodes. The record has only the command and its own children."""
    own = seen.record.cpu_seconds if seen.record else None
    if seen.step_cpu_seconds:
        own = (own or 0) + seen.step_cpu_seconds
    return max((time for time in (own, seen.cpu_seconds) if time is not None), default=None)


def _sum(before: Usage, own: Usage, cpu: float | None) -> Usage:
    earlier = before.cpu_milliseconds or round(seconds(before.cpu_time or "") * 1000)
    milliseconds = earlier + round((cpu or 0) * 1000) if before.cpu_time or own.cpu_time else None
    old, new = before.requested or Requested(), own.requested or Requested()
    requested = Requested(
        cpus=max(old.cpus or 0, new.cpus or 0) or None,
        memory=_larger(old.memory, new.memory, mebibytes),
        time_limit=_larger(old.time_limit, new.time_limit, seconds),
    )
    return Usage(
        wall_time=format_duration(seconds(before.wall_time or "") + seconds(own.wall_time or "")),
        cpu_time=None if milliseconds is None else format_duration(milliseconds / 1000),
        cpu_milliseconds=milliseconds,
        max_memory=_larger(before.max_memory, own.max_memory, mebibytes),
        attempts=(before.attempts or 1) + 1,
        longest_time=_larger(before.longest_time or before.wall_time, own.wall_time, seconds),
        requested=requested if requested.to_json() else None,
    )


def _larger(one: str | None, other: str | None, size: Callable[[str], float]) -> str | None:
    return max(filter(None, [one, other]), key=size, default=None)
