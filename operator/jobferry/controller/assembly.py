"""Puts the reconcilers together."""

import asyncio
from collections.abc import Mapping, Sized

from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.job.reconciler import JobReconciler
from jobferry.controller.options import Options
from jobferry.controller.pod_finalizer import PodFinalizer
from jobferry.kube.caches import Caches
from jobferry.kube.client import Api
from jobferry.kube.writer import Writer
from jobferry.schedules.reconciler import ScheduleReconciler

_JOB_WORKERS = 16
_OTHER_WORKERS = 4


class Controller:
    """Runs the reconcilers of jobs, backends, pods and schedules. The caller fills their caches."""

    def __init__(self, api: Api, caches: Caches, options: Options) -> None:
        self.writer = Writer(api)
        self.backends = BackendReconciler(api, caches, self.writer, options)
        self.jobs = JobReconciler(api, caches, self.backends, self.writer)
        self.pods = PodFinalizer(api, caches, self.writer)
        self.schedules = ScheduleReconciler(api, caches, self.writer, self.jobs.dependents.is_needed)
        self.backends.on_job_news = self.jobs.queue.add
        self.backends.on_change = self.jobs.backends_changed

    @property
    def queues(self) -> Mapping[str, Sized]:
        return {
            "jobs": self.jobs.queue,
            "backends": self.backends.queue,
            "accounts": self.backends.accounts.queue,
            "pods": self.pods.queue,
            "schedules": self.schedules.queue,
            "events": self.writer.events,
        }

    async def run(self) -> None:
        """Reconcile until cancelled. The caches must be full, or a job could miss its default backend."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.jobs.queue.run(_JOB_WORKERS))
            group.create_task(self.backends.queue.run(_OTHER_WORKERS))
            group.create_task(self.backends.accounts.queue.run(_OTHER_WORKERS))
            group.create_task(self.pods.queue.run(_OTHER_WORKERS))
            group.create_task(self.schedules.queue.run(_OTHER_WORKERS))
            group.create_task(self.writer.events.run())

    async def close(self) -> None:
        """Stop the backends' workers and close their connections. The jobs go on running at their sites."""
        await self.backends.close()
