"""A backend that takes jobs itself, with the tasks that talk to it."""

import asyncio
from dataclasses import dataclass

from jobferry.api.backend import BatchBackend
from jobferry.cache import Key
from jobferry.controller.last_words import Listener
from jobferry.controller.poller import Poller


@dataclass(eq=False)
class Served:
    kind: str
    resource: BatchBackend
    poller: Poller
    task: asyncio.Task[None]
    listener: Listener

    @property
    def name(self) -> str:
        return self.resource.metadata.name

    @property
    def key(self) -> Key:
        return (self.resource.metadata.namespace, self.name) if self.kind else ("", "")
