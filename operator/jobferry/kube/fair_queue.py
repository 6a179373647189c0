"""A queue in which namespaces take turns, and each is first come, first served."""

import asyncio
from collections import OrderedDict, deque
from typing import Generic, TypeVar

Item = TypeVar("Item")


class FairQueue(Generic[Item]):
    """Hands out items from each namespace in turn, so that a flood in one does not starve the others."""

    def __init__(self) -> None:
        self._lines: OrderedDict[str, deque[Item]] = OrderedDict()
        self._items = asyncio.Semaphore(0)

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def waiting(self, namespace: str) -> int:
        """Return how many items of one namespace are in the queue."""
        return len(self._lines.get(namespace, ()))

    def put(self, namespace: str, item: Item) -> None:
        self._lines.setdefault(namespace, deque()).append(item)
        self._items.release()

    async def get(self) -> Item:
        """Wait for an item, and return the oldest one of the namespace whose turn it is."""
        await self._items.acquire()
        namespace, line = self._lines.popitem(last=False)
        item = line.popleft()
        if line:
            self._lines[namespace] = line
        return item
