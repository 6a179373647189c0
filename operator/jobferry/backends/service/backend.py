"""A backend whose service takes one job to a request, and sends no news between polls."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import ClassVar

from jobferry.api.backend import BatchBackend
from jobferry.backends.contract import SUBMISSIONS_PER_CALL, BackendContext, Hint, Launch, Preview
from jobferry.backends.pod.records import RecordedInCluster
from jobferry.errors import BackendError, Unanswered
from jobferry.kube.client import Object
from jobferry.lifecycle.evidence import Ambiguous, Observation, Retryable, SubmitError
from jobferry.plan.capabilities import Capabilities

# The answers wait for the last of them, and so do the jobs' starts.
_SECONDS_PER_CALL = 2


class Service(RecordedInCluster):
    """The base of the backends that talk to a web service, and submit one job at a time."""

    capabilities: ClassVar[Capabilities]

    def __init__(self, resource: BatchBackend, context: BackendContext) -> None:
        super().__init__(resource, context)
        self._meter = context.meter

    def preview(self, launches: Sequence[Launch]) -> Preview:
        return Preview(parts=self.request_parts(launches[0]))

    @abstractmethod
    def request_parts(self, launch: Launch) -> dict[str, str | bytes | Object]:
        """Build what `_submit` would send, by a name for each part."""

    @abstractmethod
    async def _submit(self, launch: Launch) -> Observation | SubmitError:
        """Submit one attempt. Raises `Unanswered` if the service may have taken it."""

    def throttle_group(self, launch: Launch) -> Hashable:
        return launch.plan.queue, launch.plan.account, *launch.plan.native_words

    async def submit(self, launches: Sequence[Launch]) -> dict[str, Observation | SubmitError]:
        answers: dict[str, Observation | SubmitError] = {}
        until = time.monotonic() + _SECONDS_PER_CALL
        for launch in launches[:SUBMISSIONS_PER_CALL]:
            try:
                answer = await self._submit(launch)
            except Unanswered as error:
                answers[launch.handle.token] = Ambiguous(str(error), transient=not error.lasting)
                break
            except BackendError:
                if not answers:
                    raise
                break
            answers[launch.handle.token] = answer
            if isinstance(answer, Retryable) or time.monotonic() > until:
                break
        return answers

    async def hints(self) -> list[Hint]:
        return await asyncio.Future()

    async def close(self) -> None:
        """No connection is kept."""
