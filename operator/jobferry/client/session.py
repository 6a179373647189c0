"""A client's connection to the cluster."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self, TypeVar

from jobferry.api import formats
from jobferry.api.job import BatchJob
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import Reporter
from jobferry.kube.client import JOBS, Api, ApiError, Object, Resource

T = TypeVar("T")

POLL_INTERVAL = 1
# Long enough for a restart of the operator or the API server.
_OUTAGE_SECONDS = 60


@dataclass(frozen=True)
class Session:
    """An API client and a namespace, with the requests about jobs that the client's parts share."""

    api: Api
    namespace: str
    namespace_given: bool
    reporter: Reporter

    @classmethod
    async def connect(cls, namespace: str | None, context: str | None, reporter: Reporter) -> Self:
        api = await Api.connect(context)
        return cls(api, namespace or api.namespace, bool(namespace), reporter)

    async def bodies(self, selector: str) -> list[Object]:
        """Fetch the namespace's jobs that have these labels, as plain objects."""
        pages = self.api.pages(JOBS, selector, namespace=self.namespace)
        return [body async for page in pages for body in page["items"]]

    async def body(self, name: str) -> Object:
        """Fetch a job as a plain object, or raise `JobferryError` if there is none."""
        return self._existing(name, await self.api.get(JOBS.path(self.namespace, name)))

    async def job(self, name: str) -> BatchJob:
        return parsed(await self.body(name))

    async def again(self, job: BatchJob) -> BatchJob:
        """Fetch a job again, waiting through a short outage. Raise `JobferryError` if it was deleted."""
        latest = await patiently(lambda: self.api.get(JOBS.path(self.namespace, job.metadata.name)))
        if latest is None or latest["metadata"]["uid"] != job.metadata.uid:
            raise JobferryError(f"BatchJob {job.metadata.name} was deleted")
        return parsed(latest)

    async def patch(self, name: str, spec: Object) -> Object:
        """Merge these fields into a job's spec."""
        return self._existing(name, await self.api.merge(JOBS.path(self.namespace, name), {"spec": spec}))

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object:
        """Create an object. The API server is told to refuse unknown fields."""
        query = {"fieldValidation": "Strict", **({"dryRun": "All"} if dry_run else {})}
        try:
            return await self.api.create(resource.path(self.namespace), body, query)
        except ApiError as error:
            if error.status == 404 and "namespaces" not in str(error):
                remedy = "jobferry crds | kubectl apply --server-side -f -"
                raise JobferryError(
                    f"The cluster lacks the CRD of {resource.plural}. Run: {remedy}"
                ) from error
            raise

    def _existing(self, name: str, body: Object | None) -> Object:
        if body is None:
            raise JobferryError(f"There is no BatchJob {name} in namespace {self.namespace}")
        return body


def is_over(job: BatchJob) -> bool:
    """True if the job has finished under its current spec.

    Just after an edit, the status still shows the result of the old spec.
    """
    return job.status.finished and job.status.observed_generation == job.metadata.generation


async def patiently(request: Callable[[], Awaitable[T]], patience: float = _OUTAGE_SECONDS) -> T:
    """Make a request, and retry it through an outage, by default of up to a minute.

    A command that has been waiting for hours should not give up over a restart.
    """
    deadline = None
    while True:
        try:
            return await request()
        except ApiError as error:
            # By the clock, since each try can itself take long to fail.
            deadline = deadline or time.monotonic() + patience
            if (0 < error.status < 500 and error.status != 429) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(POLL_INTERVAL)


def parsed(body: Object) -> BatchJob:
    if why := formats.later_status(body):
        raise JobferryError(why)
    return BatchJob.model_validate(body)
