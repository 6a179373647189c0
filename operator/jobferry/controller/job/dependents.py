"""Knows which jobs depend on which, so that a change to one has the others reconciled."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from jobferry import clock
from jobferry.api.job import BatchJob
from jobferry.api.status import Phase, Reason
from jobferry.api.versions import UpstreamRun
from jobferry.kube.cache import Cache, Key
from jobferry.kube.client import Object
from jobferry.lifecycle import dependencies, edits, versions
from jobferry.lifecycle.decide import upcoming
from jobferry.lifecycle.dependencies import Upstream
from jobferry.lifecycle.evidence import Refused, Retryable

SETTLE = 5
"""How long after an edit a job leaves for the same apply to reach the jobs that it reads, in seconds."""
_SETTLING = Retryable(
    Reason.WAITING_FOR_DEPENDENCY, "It waits a moment, in case the jobs that it reads are being edited too"
)


class Dependents:
    """Keeps the graph of dependencies between jobs in step with the cache."""

    def __init__(
        self, jobs: Cache, wake: Callable[[Key], None], wake_later: Callable[[Key, float], None]
    ) -> None:
        self._jobs, self._wake, self._wake_later = jobs, wake, wake_later
        self._settled_at: dict[Key, float] = {}
        self._known: dict[Key, Upstream] = {}
        self._dependents: dict[Key, set[Key]] = defaultdict(set)
        self._suspects: set[Key] = set()
        """The jobs that are in a cycle, or were when they were last looked at."""
        jobs.listeners.append(self._update)

    def verdict(self, job: BatchJob) -> Refused | Retryable | None:
        """Return why the job's dependencies make it fail or wait, or None if they let it start."""
        namespace = job.metadata.namespace
        key = namespace, job.metadata.name
        if key in self._suspects and not self._is_in_a_cycle(key):
            self._suspects.discard(key)
        verdict = dependencies.check(
            job, lambda name: self._known.get((namespace, name)), in_a_cycle=key in self._suspects
        )
        left = self._settled_at.get(key, 0) - clock.monotonic()
        adds_tasks = job.spec.per_task or job.key_column
        if verdict is None and left > 0 and (adds_tasks or not edits.has_begun(upcoming(job))):
            self._wake_later(key, left)
            return _SETTLING
        return verdict

    def with_outdated_inputs(self, job: BatchJob) -> BatchJob:
        """Return the job with those of its inputs marked that a new run is replacing."""
        return versions.with_outdated_inputs(
            job, lambda name: self._known.get((job.metadata.namespace, name))
        )

    def reads_a_new_job(self, job: BatchJob) -> bool:
        """True if one of the job's inputs comes from a job that has neither begun nor adopted a run."""
        sources = (self._known.get((job.metadata.namespace, one.from_job or "")) for one in job.spec.inputs)
        return any(source and not (source.run or source.leaving) for source in sources)

    def is_needed(self, key: Key) -> bool:
        """True if a job that depends on this one may still start or be tried again."""
        return any(key[1] in self._known[other].holds for other in self._dependents.get(key, ()))

    def _update(self, key: Key, _: Object) -> None:
        """Enter a job's change in the graph, and wake the jobs that the change affects."""
        body = self._jobs.get(key)
        before, after = self._known.pop(key, None), summary(body) if body else None
        if after:
            self._known[key] = after
        if body is None:
            self._settled_at.pop(key, None)
        elif after and not is_observed(body) and self._reads_results(key[0], body, after):
            self._settled_at[key] = clock.monotonic() + SETTLE
        for other in self._dependents.get(key, ()):
            if other in self._known and key[1] in self._known[other].per_task:
                self._wake(other)
        if before == after:
            return
        for name in before.needs if before else ():
            self._dependents[key[0], name].discard(key)
            if not self._dependents[key[0], name]:
                del self._dependents[key[0], name]
            self._wake((key[0], name))
        for name in after.needs if after else ():
            self._dependents[key[0], name].add(key)
        for other in self._dependents.get(key, ()):
            self._wake(other)
        if (before.awaits if before else ()) != (after.awaits if after else ()):
            self._review_cycles(key)

    def _reads_results(self, namespace: str, body: Object, own: Upstream) -> bool:
        """True if the job could go ahead at once on what another job has made."""
        sources = (self._known.get((namespace, name)) for name in _sources(body))
        followed = (self._known.get((namespace, name)) for name in own.per_task)
        return any(one and one.ending for one in sources) or any(one and one.has_tasks for one in followed)

    def _review_cycles(self, changed: Key) -> None:
        """Wake every job in a cycle that this job's change may have made or broken."""
        concerned = set()
        if changed in self._suspects:
            concerned = {key for key in self._suspects if key[0] == changed[0]}
            self._suspects.discard(changed)
        if self._is_in_a_cycle(changed):
            members = set(_reach(changed, self._awaited_by)) & set(_reach(changed, self._waiting_for))
            self._suspects |= members
            concerned |= members
        for key in concerned:
            self._wake(key)

    def _is_in_a_cycle(self, key: Key) -> bool:
        """True if the job waits for itself, directly or through other unfinished jobs.

        It searches in both directions in step, so that the shorter side decides and a long chain stays cheap.
        """
        searches = _reach(key, self._awaited_by), _reach(key, self._waiting_for)
        # A search that ends without coming back to the job shows that there is no cycle.
        return any(key in pair for pair in zip(*searches, strict=False))

    def _awaited_by(self, key: Key) -> Iterable[Key]:
        """Return the jobs that this job may still be waiting for."""
        return ((key[0], name) for name in self._known[key].awaits) if key in self._known else ()

    def _waiting_for(self, key: Key) -> Iterable[Key]:
        """Return the unfinished jobs that depend on this job."""
        return (other for other in self._dependents.get(key, ()) if not self._known[other].ending)


def _reach(start: Key, neighbours: Callable[[Key], Iterable[Key]]) -> Iterator[Key]:
    """Yield each job that can be reached from `start`, which is among them only if it is in a cycle."""
    reached, frontier = set[Key](), [start]
    while frontier:
        for other in neighbours(frontier.pop()):
            if other not in reached:
                reached.add(other)
                frontier.append(other)
                yield other


def summary(body: Object) -> Upstream:
    """Extract what other jobs need to know of this one. It does not parse it, since jobs are many."""
    metadata, status = body["metadata"], body.get("status", {})
    finished = status.get("phase") in (Phase.SUCCEEDED, Phase.FAILED)
    # Deleting a job cancels it, which is no result for others to act on.
    ended = finished and is_observed(body) and "deletionTimestamp" not in metadata
    needs = (*(need["name"] for need in body["spec"].get("dependsOn", [])), *_sources(body))
    # The run keeps the inputs that it began with.
    if body["spec"].get("updatePolicy") == "Ignore":
        needs += tuple(one["name"] for one in status.get("upstreams", []))
    waits = status.get("phase") in (None, Phase.PENDING, Phase.SUSPENDED) and "nativeId" not in status
    # One that was cancelled or refused before any submission can still adopt a run.
    waits |= finished and status.keys().isdisjoint(("lineage", "attempt", "array", "leftovers"))
    is_new = waits and status.get("run", 1) == 1 and "attempts" not in status
    tasks = status.get("tasks", {})
    # An array's first batch is recorded before it has looked for a run to adopt.
    has_array = "array" in status and bool(not is_new or tasks.get("succeeded"))
    array = UpstreamRun(
        name=metadata["name"],
        run=status.get("run", 1),
        token=status.get("array", {}).get("id"),
        per_task=True,
    )
    return Upstream(
        Phase(status["phase"]) if ended else None,
        tuple(dict.fromkeys(needs)),
        "deletionTimestamp" in metadata,
        _held(body, needs) if ended else needs,
        None if is_new else run_of(body),
        finished,
        array if has_array or not is_new else None,
        has_array and is_observed(body),
        tuple(need["name"] for need in body["spec"].get("dependsOn", []) if need.get("perTask")),
    )


def run_of(body: Object) -> UpstreamRun:
    """Return what tells a job's latest run, and its latest try within that, from all others."""
    status = body["status"]
    tokens = status.get("lineage", {}).get("tokens") or [status.get("attempt", {}).get("token")]
    # Removing a row changes an array's files, and submits nothing.
    revision = status.get("array", {}).get("resets", [{}])[-1].get("revision")
    return UpstreamRun(
        name=body["metadata"]["name"], run=status.get("run", 1), token=tokens[-1], revision=revision
    )


def is_observed(body: Object) -> bool:
    """True if the job's status describes its current spec."""
    return bool(body.get("status", {}).get("observedGeneration") == body["metadata"].get("generation"))


def _sources(body: Object) -> list[str]:
    """Return the jobs whose files a job reads."""
    return [one["fromJob"] for one in body["spec"].get("inputs", []) if "fromJob" in one]


def _held(body: Object, needs: tuple[str, ...]) -> tuple[str, ...]:
    """Return the jobs that a finished one needs if it is to be tried again."""
    status = body["status"]
    if status["phase"] == Phase.SUCCEEDED or status.get("expired"):
        return ()
    # A handler for a failure that did not come has done all that it was meant to.
    unneeded = status.get("reason") == Reason.DEPENDENCY_FAILED and any(
        need.get("condition") == Phase.FAILED for need in body["spec"].get("dependsOn", [])
    )
    return () if unneeded else needs
