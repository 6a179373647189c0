"""Whether the jobs that a job depends on let it start."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from jobferry.api.campaign import Dependency
from jobferry.api.job import BatchJob
from jobferry.api.status import Phase, Reason
from jobferry.api.versions import UpstreamRun
from jobferry.lifecycle.evidence import Refused, Retryable

_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Upstream:
    """Holds what is known of a job that another job may depend on."""

    ending: Phase | None
    """How it has ended under its current spec."""
    needs: tuple[str, ...] = ()
    leaving: bool = False
    """It has been deleted."""
    holds: tuple[str, ...] = ()
    """The jobs that must not expire, since this one may still start or be tried again."""
    run: UpstreamRun | None = None
    """Its latest run. None while it is new, and may yet adopt the one that others have read."""
    finished: bool = False
    """That run has ended, even if the spec has been edited since."""
    array: UpstreamRun | None = None
    """The same run, as a job knows it that follows it task by task."""
    has_tasks: bool = False
    """It is an array that has begun under its current spec."""
    per_task: tuple[str, ...] = ()
    """The jobs that it follows task by task."""

    @property
    def awaits(self) -> tuple[str, ...]:
        """Return the names of the jobs that this one may still be waiting for."""
        return () if self.ending else self.needs


class Absent(Retryable):
    """Says that a job waits for a dependency that does not exist.

    Unlike a dependency that runs again, this promises no new result, so it does not revive a job that has
    failed as `DependencyFailed`.
    """


def check(
    job: BatchJob, find: Callable[[str], Upstream | None], *, in_a_cycle: bool
) -> Refused | Retryable | None:
    """Return why the job's dependencies make it fail or wait, or None if they let it start.

    `find` looks up a job of the same namespace by name.
    """
    missing, unfinished = [], []
    named = {need.name for need in job.spec.depends_on}
    sources = [
        Dependency(name=name)
        for name in dict.fromkeys(one.from_job for one in job.spec.inputs)
        if name and name not in named
    ]
    for need in [*job.spec.depends_on, *sources]:
        upstream = find(need.name)
        if upstream is None or upstream.leaving:
            missing.append(need.name)
        elif need.per_task and upstream.has_tasks and need.name != job.metadata.name:
            continue
        elif upstream.ending is None or need.name == job.metadata.name:
            unfinished.append(need.name)
        elif need.per_task:
            why = "is no array" if upstream.ending is Phase.SUCCEEDED else "has failed without running any"
            return Refused(Reason.DEPENDENCY_FAILED, f"It needs the tasks of {need.name}, but that {why}")
        elif need.condition not in (upstream.ending, "Finished"):
            wanted, ending = need.condition.lower(), upstream.ending.lower()
            return Refused(
                Reason.DEPENDENCY_FAILED, f"It needs {need.name} to have {wanted}, but that has {ending}"
            )
    if in_a_cycle and (cycle := _cycle(job.metadata.name, unfinished, find)):
        message = f"It can never start, since dependsOn has a cycle: {' -> '.join(cycle)}"
    elif missing:
        message = f"It needs {_some(missing)}, but namespace {job.metadata.namespace} has no such job"
        return Absent(Reason.WAITING_FOR_DEPENDENCY, message)
    elif unfinished:
        message = f"It waits for {_some(unfinished)}"
    else:
        return None
    return Retryable(Reason.WAITING_FOR_DEPENDENCY, message)


def _cycle(own: str, awaited: list[str], find: Callable[[str], Upstream | None]) -> list[str]:
    """Return the shortest chain of unfinished jobs that leads back to `own`, or an empty list."""
    reached_from, frontier = dict.fromkeys(awaited, own), deque(awaited)
    while frontier and own not in reached_from:
        name = frontier.popleft()
        upstream = find(name)
        for need in upstream.awaits if upstream else ():
            if need not in reached_from:
                reached_from[need] = name
                frontier.append(need)
    chain = [own] if own in reached_from else []
    while chain and (len(chain) == 1 or chain[0] != own):
        chain.insert(0, reached_from[chain[0]])
    return chain


def _some(names: list[str]) -> str:
    """Join the first few names for a message."""
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (" and others" if rest > 0 else "")
