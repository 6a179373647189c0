"""The metrics that are read off the operator's state at each scrape."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sized

from prometheus_client.core import GaugeMetricFamily as Family

from jobferry.api.status import Phase
from jobferry.cache import Cache, Key
from jobferry.controller.backends import Backends
from jobferry.kube import Object
from jobferry.metrics import BACKEND_LABELS


class Gauges:
    def __init__(self, jobs: Cache, backends: Backends, queues: Mapping[str, Sized]) -> None:
        self._jobs, self._backends, self._queues = jobs, backends, queues
        self._labels: dict[Key, tuple[str, ...]] = {}
        jobs.listeners.append(self._note)

    def _note(self, key: Key, body: Object) -> None:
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
        for served in self._backends:
            poller, labels = served.poller, served.key[::-1]
            ready.add_metric(
                [*labels, poller.trouble.trouble if poller.trouble else "Ready"], not poller.trouble
            )
            age.add_metric(labels, time.monotonic() - poller.last_good_poll)
            interval.add_metric(labels, poller.interval)
            attempts.add_metric(labels, poller.live_attempts)
        for pool in self._backends.pools():
            reason = pool.trouble.trouble if pool.trouble else "Ready"
            ready.add_metric([pool.name, pool.resource.metadata.namespace, reason], not pool.trouble)
        return [ready, age, interval, attempts]
