"""Picks what the page may know of one job.

Variables, scripts, arguments, URLs and annotations can hold secrets, and are left out.
"""

from jobferry import remedies
from jobferry.api import indexes, names, units
from jobferry.api.attempt import Asked
from jobferry.api.campaign import Dependency
from jobferry.api.job import BatchJob, JobSpec
from jobferry.api.tasks import ArrayState
from jobferry.kube.client import Object

_CELLS = 200
_STATUS_SHOWN = (
    "phase", "reason", "message", "exitCode", "signal", "privileged", "backend", "nativeId", "nativeState",
    "workDir", "submitTime", "startTime", "finishTime", "retryTime", "results", "logTail", "run", "tasks",
    "expired", "nodes", "estimatedStartTime", "simulated",
)  # fmt: skip


def details(job: BatchJob) -> Object:
    """Return what the page shows when a job is opened."""
    spec, status = job.spec, job.status.to_json()
    return {
        **{name: status[name] for name in _STATUS_SHOWN if name in status},
        "deleting": job.metadata.deletion_timestamp is not None,
        "observed": job.status.observed_generation == job.metadata.generation,
        "program": _program(spec),
        "image": spec.image,
        "queue": spec.queue,
        "account": spec.account,
        "resources": spec.resources.to_json(),
        "remedy": remedies.remedy(job.status.reason),
        "scheduledTime": job.metadata.annotations.get(names.SCHEDULED_ANNOTATION, "")[:40],
        "dependsOn": _needs(spec),
        "attempts": [*_past_attempts(job), *_live_attempt(job)],
        "logTailOf": _task_of_log_tail(job),
        "use": _use(job),
        "cells": _cells(job.status.array) if job.status.array else None,
    }


def _program(spec: JobSpec) -> str:
    """Name what the job runs, without its arguments or its script."""
    if spec.command:
        return spec.command[0][:200]
    return "a script" if spec.script or spec.script_from else "the image's own command"


def _needs(spec: JobSpec) -> list[Object]:
    """Return what the job waits for, with the jobs that only its inputs name."""
    named = {one.name for one in spec.depends_on}
    read = dict.fromkeys(one.from_job for one in spec.inputs if one.from_job and one.from_job not in named)
    return [one.to_json() for one in (*spec.depends_on, *(Dependency(name=name) for name in read))]


def _past_attempts(job: BatchJob) -> list[Object]:
    """Return the attempts that have ended. Each of an array's says what state its task is in now."""
    past, array = job.status.attempts or [], job.status.array
    if not array:
        return [one.to_json() for one in past]
    states = array.by_state()
    shown = [
        one.to_json() | {"now": next((name for name in states if states[name] >> (one.index or 0) & 1), None)}
        for one in past
    ]
    return sorted(shown, key=lambda one: one["now"] != "Failed")


def _task_of_log_tail(job: BatchJob) -> int | None:
    """Return the index of the task whose log the status has the tail of."""
    failure = job.status.array and job.status.array.failure
    return failure.index if failure else None


def _live_attempt(job: BatchJob) -> list[Object]:
    """Return the unfinished attempt, if there is one, as a list in the form of status.attempts."""
    if not (attempt := job.status.live_attempt):
        return []
    limit = units.format_duration(attempt.time_limit) if attempt.time_limit else None
    status = job.status.to_json()
    shown = {name: status.get(name) for name in ("reason", "nativeId", "submitTime", "startTime")}
    return [{**shown, "number": attempt.number, "resources": {"memory": attempt.memory, "timeLimit": limit}}]


def _use(job: BatchJob) -> Object:
    """Return what the job asked for and what it used, in seconds, bytes and CPUs.

    The latest attempt's values come first, since a retry or a backend's default may have changed the spec's.
    """
    wanted, attempt, usage = job.spec.resources, job.status.attempt, job.status.usage
    last = (job.status.attempts and job.status.attempts[-1].resources) or Asked()
    memory = (attempt and attempt.memory) or last.memory or wanted.memory
    # Until the attempt that runs has ended, the usage is that of earlier ones.
    usage = None if job.status.live_attempt else usage
    wall = _seconds(usage.wall_time) if usage else None
    cpu = _seconds(usage.cpu_time) if usage else None
    return {
        "timeLimit": (attempt and attempt.time_limit) or _seconds(last.time_limit or job.spec.time_limit),
        "memory": int(units.amount(memory)) if memory else None,
        "cpus": (attempt and attempt.cpus) or (usage and usage.requested and usage.requested.cpus),
        "wallTime": (usage and _seconds(usage.longest_time)) or wall,
        "busyCpus": cpu / wall if wall and cpu is not None else None,
        "maxMemory": int(units.amount(usage.max_memory)) if usage and usage.max_memory else None,
    }


def _seconds(duration: str | None) -> float | None:
    return units.seconds(duration) if duration else None


def _cells(array: ArrayState) -> Object:
    """Draw the tasks in order as at most 200 cells. A cell shows the most notable state among its tasks."""
    states = {
        "Failed": array.failed,
        "Running": array.started,
        "Queued": array.accepted,
        "Pending": array.remaining,
    }
    size = max(1, -(-array.total // _CELLS))
    return {
        "size": size,
        "states": [
            next((name for name, bits in states.items() if bits >> first & indexes.below(size)), "Succeeded")
            for first in range(0, array.total, size)
        ],
    }
