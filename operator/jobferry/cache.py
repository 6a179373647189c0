"""The latest known version of each object of one resource."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from jobferry.kube import Object, Resource

Key = tuple[str, str]
"""A namespace, which is empty for a cluster's object, and a name."""

Listener = Callable[[Key, Object], None]


def key_of(body: Object) -> Key:
    return body["metadata"].get("namespace", ""), body["metadata"]["name"]


def version_of(body: Object) -> int:
    return int(body["metadata"]["resourceVersion"])


class Packed(NamedTuple):
    """As JSON, an object takes far less memory, and gives the garbage collector no work."""

    created: str
    key: Key
    version: int
    text: str

    @classmethod
    def of(cls, body: Object) -> "Packed":
        body["metadata"].pop("managedFields", None)
        created = body["metadata"].get("creationTimestamp", "")
        return cls(created, key_of(body), version_of(body), json.dumps(body, separators=(",", ":")))


@lru_cache(maxsize=128)
def _unpacked(text: str) -> Object:
    body: Object = json.loads(text)
    return body


class Cache:
    def __init__(self, resource: Resource, selector: str = "") -> None:
        self.resource = resource
        self.selector = selector
        self.listeners: list[Listener] = []
        """Called with the last known body after each change or removal."""
        self._objects: dict[Key, Packed] = {}
        self._removed: dict[Key, int] = {}
        """The last versions of those that a list which is under way may still show."""

    def __iter__(self) -> Iterator[Key]:
        return iter(list(self._objects))

    def get(self, key: Key) -> Object | None:
        known = self._objects.get(key)
        return _unpacked(known.text) if known else None

    def version(self, key: Key) -> int:
        """0 for an object that is not known."""
        known = self._objects.get(key)
        return known.version if known else 0

    def put(self, body: Object) -> None:
        """Store an object unless a later version is known: watches lag behind our own writes."""
        if version_of(body) > self.version(key_of(body)):
            self._store(Packed.of(body))

    def refresh(self, before: Object, after: Object | None) -> None:
        """Store the answer to a request about `before`, which must not bring a deleted object back."""
        metadata = (after or {}).get("metadata", {})
        released = metadata.get("deletionTimestamp") and not metadata.get("finalizers")
        if after is None or (released and not metadata.get("deletionGracePeriodSeconds")):
            self.remove(before)
        elif key_of(after) in self._objects:
            self.put(after)

    def remove(self, body: Object) -> None:
        key = key_of(body)
        known = self.get(key)
        if known and known["metadata"]["uid"] == body["metadata"]["uid"]:
            self._removed[key] = max(self._objects.pop(key).version, version_of(body))
            self._announce(key, known)

    def reset(self, items: Sequence[Packed], version: int, namespace: str = "") -> None:
        """Bring the cache in line with a full list. A watch that starts over reports no deletions."""
        listed = {item.key for item in items}
        for key, known in list(self._objects.items()):
            if key not in listed and known.version <= version and namespace in ("", key[0]):
                self.remove(_unpacked(known.text))
        # Jobs take their turns in the order in which they are announced.
        for item in sorted(items):
            if item.version > max(self.version(item.key), self._removed.get(item.key, 0)):
                self._store(item)
        self._removed = {key: last for key, last in self._removed.items() if namespace not in ("", key[0])}

    def _store(self, item: Packed) -> None:
        self._objects[item.key] = item
        self._announce(item.key, _unpacked(item.text))

    def _announce(self, key: Key, body: Object) -> None:
        for listener in self.listeners:
            listener(key, body)
