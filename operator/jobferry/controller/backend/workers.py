"""Starts and retires the workers of backends."""

import asyncio
import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from jobferry.api.backend import BatchBackend
from jobferry.backends import registry
from jobferry.backends.contract import BackendContext
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.options import Options
from jobferry.controller.readers import Readers
from jobferry.dispatch.log_tail import LogTailReader
from jobferry.dispatch.postings import PendingPosting
from jobferry.dispatch.worker import BackendWorker, OnDemand
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.cache import Cache, Key
from jobferry.kube.client import SECRETS, Api, ApiError
from jobferry.metrics import Meter
from jobferry.transport.restraint import Restraint
from jobferry.transport.route import ReadSecret


@dataclass(frozen=True)
class Tenancy:
    """What sets the worker of a namespace's account apart."""

    namespace: str
    read_secret: ReadSecret
    restraint: Restraint
    on_demand: OnDemand


class Workers:
    """Owns the task of every worker, until that has ended."""

    def __init__(
        self, api: Api, pods: Cache, options: Options, readers: Readers, on_job_news: Callable[[Key], None]
    ) -> None:
        self._api, self._pods, self._options, self._readers = api, pods, options, readers
        self._on_job_news = on_job_news
        self._active: set[RunningBackend] = set()
        self._retiring: dict[asyncio.Task[None], RunningBackend] = {}

    def start(
        self,
        kind: str,
        resource: BatchBackend,
        *,
        on_health: Callable[[], None],
        on_capacity: Callable[[], None],
        replaces: RunningBackend | None = None,
        needs_person: bool = False,
        tenancy: Tenancy | None = None,
    ) -> RunningBackend:
        """Create the backend that a resource describes, and start a worker for it.

        It retires the one that it `replaces`. `needs_person` is what an earlier operator has found.
        """
        key, account = (
            (resource.metadata.namespace, resource.metadata.name),
            tenancy.namespace if tenancy else "",
        )
        # An edit of anything but `ssh` must not cost a login that a person has to repeat.
        keeps_login = replaces and replaces.needs_person and replaces.resource.spec.ssh == resource.spec.ssh
        context = BackendContext(
            api=self._api,
            pods=self._pods,
            read_secret=tenancy.read_secret
            if tenancy
            else partial(self.read_secret, key[0] or self._api.namespace),
            meter=Meter(*key[::-1]),
            is_read=lambda namespace, folder_id: bool(self._readers.one_of(namespace, folder_id)),
            allow_local=self._options.allow_local,
            suffix=self._options.suffix + (account and f".{account}"),
            allowed_hosts=self._options.allowed_hosts,
            cluster_name=self._options.cluster_name,
            restraint=tenancy.restraint if tenancy else None,
            transport=replaces.worker.backend.transport if replaces and keeps_login else None,
        )
        backend = registry.create(resource, context)
        worker = BackendWorker(
            (account or key[0], key[1]),
            backend,
            context.meter,
            on_news=self._on_job_news,
            on_health=on_health,
            on_capacity=on_capacity,
            on_demand=tenancy.on_demand if tenancy else None,
        )
        if backend.transport:
            backend.transport.on_change = worker.recheck
            backend.transport.needs_person |= needs_person
        if replaces:
            if backend.ledger and backend.site == replaces.worker.backend.site:
                for posting in replaces.worker.postings.unwritten():
                    worker.post(PendingPosting(posting))
            self.retire(replaces)
        # A second submission in the middle of its predecessor's would find no receipt yet.
        predecessors = [
            task
            for task, old in self._retiring.items()
            if (old.key, old.worker.backend.site) == (key, backend.site)
        ]
        task = asyncio.create_task(worker.run(after=predecessors))
        running = RunningBackend(kind, resource, worker, task, LogTailReader(backend), account)
        self._active.add(running)
        return running

    def retire(self, running: RunningBackend) -> None:
        """Stop a worker in the background, and then drop its metrics unless another has the same."""

        def retired(task: asyncio.Task[None]) -> None:
            del self._retiring[task]
            if all(other.key != running.key for other in self._active):
                running.worker.meter.retire()

        self._active.remove(running)
        task = asyncio.create_task(running.retire())
        self._retiring[task] = running
        task.add_done_callback(retired)

    async def close(self) -> None:
        """Cancel all workers, including those that are being retired, and wait for them to end."""
        tasks = [*self._retiring, *(one.task for one in (*self._active, *self._retiring.values()))]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def read_secret(self, namespace: str, name: str) -> Mapping[str, bytes] | None:
        try:
            secret = await self._api.get(SECRETS.path(namespace, name))
        except ApiError as error:
            raise BackendError(
                NotReadyReason.MISSING_REFERENCE, f"Cannot read Secret {name}: {error}"
            ) from error
        return secret and {field: base64.b64decode(value) for field, value in secret.get("data", {}).items()}
