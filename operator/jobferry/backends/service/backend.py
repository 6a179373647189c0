"""A backend whose service takes one job to a request, and sends no news between polls."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import ClassVar

from jobferry.api.backend import BatchBackend
from jobferry.backends.abilities import Abilities
from jobferry.backends.contract import SUBMISSIONS_PER_CALL, Hint, Launch, Services
from jobferry.backends.pod.records import RecordedInCluster
from jobferry.errors import BackendError, Unanswered
from jobferry.kube import Object
from jobferry.lifecycle.evidence import Deferred, Observation, Setback, Unclear

# The answers wait for the last of them, and so do the jobs' starts.
_SECONDS_PER_CALL = 2


class Service(RecordedInCluster):
    abilities: ClassVar[Abilities]

    def __init__(self, resource: BatchBackend, services: Services) -> None:
        super().__init__(resource, services)
        self._meter = services.meter

    @abstractmethod
    def preview(self, launch: Launch) -> dict[str, str | bytes | Object]:
        """What `submit` would send, by a name for each part."""

    @abstractmethod
    async def _submit(self, launch: Launch) -> Observation | Setback: ...

    def throttle_group(self, launch: Launch) -> Hashable:
        return launch.plan.queue, launch.plan.account, *launch.plan.native_words

    async def submit(self, launches: Sequence[Launch]) -> dict[str, Observation | Setback]:
        answers: dict[str, Observation | Setback] = {}
        until = time.monotonic() + _SECONDS_PER_CALL
        for launch in launches[:SUBMISSIONS_PER_CALL]:
            try:
                answer = await self._submit(launch)
            except Unanswered as error:
                answers[launch.handle.token] = Unclear(str(error), passing=not error.lasting)
                break
            except BackendError:
                if not answers:
                    raise
                break
            answers[launch.handle.token] = answer
            if isinstance(answer, Deferred) or time.monotonic() > until:
                break
        return answers

    async def hints(self) -> list[Hint]:
        return await asyncio.Future()

    async def close(self) -> None:
        """No connection is kept."""
