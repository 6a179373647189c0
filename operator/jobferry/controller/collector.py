"""The metrics that are read off the operator's state at each scrape."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Sized

from prometheus_client.core import GaugeMetricFamily as Family

from jobferry import clock
from jobferry.api.status import Phase
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.backend.status import READY
from jobferry.dispatch.worker import BackendWorker
from jobferry.errors import BackendError, NotReadyReason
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
        yield from self._account_states()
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

        def add(labels: Sequence[str], reason: str, workers: Sequence[BackendWorker]) -> None:
            ready.add_metric([*labels, reason], reason == READY)
            attempts.add_metric(labels, sum(one.live_attempts for one in workers))
            # An account without jobs is not polled.
            if polled := [one for one in workers if one.live_attempts] or workers[:1]:
                age.add_metric(labels, clock.monotonic() - min(one.last_good_poll for one in polled))
                interval.add_metric(labels, polled[0].interval)

        for running in self._backends:
            add(running.key[::-1], _reason(running.worker.not_ready), [running.worker])
        for name, resource in self._backends.accounts.resources().items():
            reason = next((one.reason for one in resource.status.conditions), NotReadyReason.CONNECTING)
            add([name, ""], reason, [one.running.worker for one in self._backends.accounts.of_backend(name)])
        for pool in self._backends.pools():
            labels = [pool.name, pool.resource.metadata.namespace, _reason(pool.not_ready)]
            ready.add_metric(labels, not pool.not_ready)
        return [ready, age, interval, attempts]

    def _account_states(self) -> list[Family]:
        labels = ["backend", "account_namespace"]
        ready = Family("jobferry_account_ready", "1 if the login works.", labels=[*labels, "reason"])
        connected = Family("jobferry_account_connected", "1 while it has a connection.", labels=labels)
        for account in self._backends.accounts:
            if account.is_in_use:
                worker, values = account.running.worker, [account.running.name, account.namespace]
                ready.add_metric([*values, _reason(worker.not_ready)], not worker.not_ready)
                transport = worker.backend.transport
                connected.add_metric(values, bool(transport and transport.is_connected))
        return [ready, connected]


def _reason(failure: BackendError | None) -> str:
    return failure.reason if failure else READY
