"""The metrics that are read off the operator's state at each scrape."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sized

from prometheus_client.core import GaugeMetricFamily as Family

from jobferry import clock
from jobferry.api.status import Phase
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.kube.cache import Cache, Key
from jobferry.kube.client import Object
from jobferry.metrics import BACKEND_LABELS


class StateCollector:
    """Gives Prometheus the counts of jobs, the health of backends and the depth of queues."""

    def __init__(self, jobs: Cache, backends: BackendReconciler, queues: Mapping[str, Sized]) -> None:
        self._jobs, self._backends, self._queues = jobs, backends, queues
        self._labels: dict[Key, tuple[str, ...]] = {}
        jobs.listeners.append(self._note)

    def _note(self, key: Key, body: Object) -> None:
        """Keep a changed job's metric labels, so that a scrape need not read every job."""
        status = body.get("status", {})
        labels = status.get("backend", ""), status.get("phase", Phase.PENDING.value), status.get("reason", "")
        self._labels[key] = tuple(map(sys.intern, labels))
        if not self._jobs.version(key):
            del self._labels[key]

    def collect(self) -> Iterator[Family]:
        yield self._job_counts()
        yield from self._backend_states()
        depth = Family("jobferry_work_queue_depth", "Work that waits in the operator.", labels=["queue"])
        for name, queue in self._queues.items():
            depth.add_metric([name], len(queue))
        yield depth

    def _job_counts(self) -> Family:
        family = Family("jobferry_jobs", "BatchJobs that exist.", labels=["backend", "phase", "reason"])
        for labels, count in Counter(self._labels.values()).items():
            family.add_metric(labels, count)
        return family

    def _backend_states(self) -> list[Family]:
        ready = Family("jobferry_backend_ready", "1 if it takes jobs.", labels=[*BACKEND_LABELS, "reason"])
        age = Family("jobferry_last_poll_age_seconds", "Since the last good poll.", labels=BACKEND_LABELS)
        interval = Family("jobferry_poll_interval_seconds", "Its pollInterval.", labels=BACKEND_LABELS)
        attempts = Family("jobferry_live_attempts", "Jobs and tasks that it follows.", labels=BACKEND_LABELS)
        for running in self._backends:
            worker, labels = running.worker, running.key[::-1]
            ready.add_metric(
                [*labels, worker.not_ready.reason if worker.not_ready else "Ready"], not worker.not_ready
            )
            age.add_metric(labels, clock.monotonic() - worker.last_good_poll)
            interval.add_metric(labels, worker.interval)
            attempts.add_metric(labels, worker.live_attempts)
        for pool in self._backends.pools():
            reason = pool.not_ready.reason if pool.not_ready else "Ready"
            ready.add_metric([pool.name, pool.resource.metadata.namespace, reason], not pool.not_ready)
        return [ready, age, interval, attempts]
