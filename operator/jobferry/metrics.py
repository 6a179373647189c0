"""What the operator counts for Prometheus. No label names a job."""

import contextlib
from collections.abc import Iterator, Sequence
from importlib.metadata import version

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram

from jobferry.api.charges import Amount, Charge
from jobferry.api.status import JobStatus, Reason
from jobferry.api.units import MEBIBYTE
from jobferry.errors import NotReadyReason

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

BACKEND_LABELS = ("backend", "backend_namespace")
_JOB_BUCKETS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)
_CALL_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180)
_ENDINGS = list(Reason)[list(Reason).index(Reason.COMPLETED) :]

LEADER = Gauge("jobferry_leader", "1 if this replica acts, and 0 if it stands by.")
API_WRITES = Counter("jobferry_api_writes", "Writes of status, finalizers and Events.", ["kind"])
_FINISHED = Counter("jobferry_jobs_finished", "Jobs that ended.", ["backend", "reason"])
_QUEUE_TIME = Histogram(
    "jobferry_job_queue_seconds", "From submission to start.", ["backend"], buckets=_JOB_BUCKETS
)
_RUN_TIME = Histogram("jobferry_job_run_seconds", "From start to end.", ["backend"], buckets=_JOB_BUCKETS)
_CALLS = Counter("jobferry_scheduler_calls", "Commands sent to a scheduler.", [*BACKEND_LABELS, "call"])
_ERRORS = Counter("jobferry_scheduler_errors", "Failed exchanges with a site.", [*BACKEND_LABELS, "reason"])
_LATENCY = Histogram(
    "jobferry_scheduler_call_seconds",
    "The time for one exchange with a scheduler, which may hold several commands.",
    [*BACKEND_LABELS, "call"],
    buckets=_CALL_BUCKETS,
)
_TEAM_LABELS = ("job_namespace", "backend")
_USAGE = {
    amount: (Counter(f"jobferry_{name}", f"{text}, of attempts that have ended.", _TEAM_LABELS), unit)
    for amount, name, text, unit in (
        (Amount.CPU, "cpu_requested_seconds", "CPUs times their time", 1),
        (Amount.CPU_USED, "cpu_used_seconds", "User and system time", 1),
        (Amount.MEMORY, "memory_requested_byte_seconds", "Memory times its time", MEBIBYTE),
        (Amount.MEMORY_USED, "memory_used_byte_seconds", "The peak of memory times the time", MEBIBYTE),
        (Amount.GPU, "gpu_requested_seconds", "GPUs times their time", 1),
        (Amount.GPU_USED, "gpu_used_seconds", "The load of GPUs times the time", 1),
    )
}
_teams: set[tuple[str, str]] = set()
Gauge("jobferry_build_info", "1, with the operator's version.", ["version"]).labels(version("jobferry")).set(
    1
)


class Meter:
    """Records the metrics of one backend."""

    def __init__(self, name: str, namespace: str) -> None:
        self._labels = name, namespace
        # increase() misses the first step of a series that does not begin at 0.
        for not_ready in NotReadyReason:
            _ERRORS.labels(*self._labels, not_ready)
        for reason in _ENDINGS:
            _FINISHED.labels(name, reason)
        _QUEUE_TIME.labels(name)
        _RUN_TIME.labels(name)

    @contextlib.contextmanager
    def timing(self, call: str) -> Iterator[None]:
        """Measure how long the block's exchange with the scheduler takes."""
        with _LATENCY.labels(*self._labels, call).time():
            yield

    def called(self, call: str, count: int = 1) -> None:
        """Count commands that were sent to the scheduler."""
        _CALLS.labels(*self._labels, call).inc(count)

    def failed(self, reason: NotReadyReason) -> None:
        """Count a failed exchange with the site."""
        _ERRORS.labels(*self._labels, reason).inc()

    def retire(self) -> None:
        """Remove the backend's series of calls, errors and latency. Its series about jobs stay."""
        for metric in (_CALLS, _ERRORS, _LATENCY):
            metric.remove_by_labels(dict(zip(BACKEND_LABELS, self._labels, strict=True)))


def note_change(before: JobStatus, after: JobStatus) -> None:
    """Update the metrics about jobs if this change of status shows a job's start or end."""
    backend, start = after.backend or "", after.start_time
    # The site's clock gives the start, and may be behind.
    if start and after.submit_time and not before.start_time:
        _QUEUE_TIME.labels(backend).observe(max(0, (start - after.submit_time).total_seconds()))
    if after.finished and not before.finished:
        _FINISHED.labels(backend, after.reason).inc()
        if start and after.finish_time:
            _RUN_TIME.labels(backend).observe(max(0, (after.finish_time - start).total_seconds()))


def note_usage(namespace: str, backend: str | None, charges: Sequence[Charge]) -> None:
    """Count new charges. A team's series on a backend begin at 0, with its first job there."""
    if backend and (namespace, backend) not in _teams:
        _teams.add((namespace, backend))
        for counter, _ in _USAGE.values():
            counter.labels(namespace, backend)
    for charge in charges:
        for amount, (counter, unit) in _USAGE.items():
            counter.labels(namespace, charge.backend.name).inc(max(0, charge.amounts.get(amount, 0)) * unit)


def forget_namespace(namespace: str) -> None:
    """Remove the series of a namespace that is gone."""
    _teams.difference_update([team for team in _teams if team[0] == namespace])
    for counter, _ in _USAGE.values():
        counter.remove_by_labels({_TEAM_LABELS[0]: namespace})
