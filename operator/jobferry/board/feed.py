"""Holds what the watches have seen, and sends each open page what it has not yet received."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator

from jobferry.kube.client import Object

# A burst of changes reaches a page as four messages a second.
_PAUSE = 0.25
HEARTBEAT = 5


class _Reader:
    """The keys that one open page has not yet received, by table."""

    def __init__(self) -> None:
        self.unsent: dict[str, set[str]] = defaultdict(set)
        self.news = asyncio.Event()


class Feed:
    """Holds tables of values by key, and streams their changes to each open page.

    A slow page costs a set of keys, and never a backlog of messages.
    """

    def __init__(self) -> None:
        self._tables: dict[str, dict[str, object]] = defaultdict(dict)
        self._readers: set[_Reader] = set()

    def put(self, table: str, key: str, value: object) -> None:
        """Set a value, or remove the key if the value is None. Pages hear of it only if it has changed."""
        if self._tables[table].get(key) == value:
            return
        if value is None:
            del self._tables[table][key]
        else:
            self._tables[table][key] = value
        for reader in self._readers:
            reader.unsent[table].add(key)
            reader.news.set()

    def keep_only(self, table: str, keys: set[str]) -> None:
        """Remove all other keys from a table."""
        for key in self._tables[table].keys() - keys:
            self.put(table, key, None)

    async def messages(self) -> AsyncGenerator[Object]:
        """Yield every table, and from then on what has changed. An empty message is a heartbeat."""
        reader = _Reader()
        self._readers.add(reader)
        try:
            yield {name: dict(table) for name, table in self._tables.items()}
            while True:
                await asyncio.sleep(_PAUSE)
                try:
                    await asyncio.wait_for(reader.news.wait(), HEARTBEAT)
                except TimeoutError:
                    yield {}
                    continue
                reader.news.clear()
                unsent, reader.unsent = reader.unsent, defaultdict(set)
                yield {name: {key: self._tables[name].get(key) for key in unsent[name]} for name in unsent}
        finally:
            self._readers.discard(reader)
