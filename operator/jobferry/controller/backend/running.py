"""A backend that takes jobs itself, with the task that talks to it."""

import asyncio
from dataclasses import dataclass

from jobferry.api.attempt import Placement
from jobferry.api.backend import BatchBackend
from jobferry.dispatch.log_tail import LogTailReader
from jobferry.dispatch.worker import BackendWorker
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.cache import Key


@dataclass(eq=False)
class RunningBackend:
    """Pairs one version of a backend's spec with its worker. An edit of the spec replaces it."""

    kind: str
    """Empty for the pods that run without a backend."""
    resource: BatchBackend
    worker: BackendWorker
    task: asyncio.Task[None]
    log_tails: LogTailReader
    account: str = ""
    """The namespace whose account it logs in to, where each has its own."""

    @property
    def name(self) -> str:
        return self.resource.metadata.name

    @property
    def key(self) -> Key:
        return (self.resource.metadata.namespace, self.name) if self.kind else ("", "")

    @property
    def line(self) -> Key:
        """The key under which its maxJobs is counted."""
        return account_line(self.account, self.name) if self.account else self.key

    @property
    def knows_site(self) -> bool:
        """False for an account whose Secret has not given a username."""
        ssh = self.resource.spec.ssh
        return not (self.account and ssh and not ssh.user)

    @property
    def needs_person(self) -> bool:
        transport = self.worker.backend.transport
        return bool(transport and transport.needs_person)

    @property
    def placement(self) -> Placement:
        """How a job's status names this backend, less the job's own folder."""
        return Placement(kind=self.kind, name=self.name, site=self.worker.backend.site)

    @property
    def failure(self) -> BackendError | None:
        """Why it is not ready, unless it is only connecting."""
        failure = self.worker.not_ready
        return failure if failure and failure.reason is not NotReadyReason.CONNECTING else None

    async def retire(self) -> None:
        """Stop the worker once the submission that is under way has ended.

        A submission that is cut off would leave it in doubt whether its jobs were queued.
        """
        try:
            await self.worker.drain()
        finally:
            self.task.cancel()
            await asyncio.wait([self.task])


def account_line(namespace: str, backend: str) -> Key:
    """Return a key for an account's places, which differs from that of any BatchBackend."""
    return namespace, f"{backend}/account"
