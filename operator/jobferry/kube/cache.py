"""The latest known version of each object of one resource."""

import json
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from jobferry.kube.client import Object, Resource

Key = tuple[str, str]
"""An object's namespace and name. The namespace is empty for a cluster-scoped object."""

ChangeHandler = Callable[[Key, Object], None]

REMOVAL_MEMORY = 600
"""For how many seconds a removal is remembered. The API server lets no list or watch lag that far behind."""


def key_of(body: Object) -> Key:
    return body["metadata"].get("namespace", ""), body["metadata"]["name"]


def version_of(body: Object) -> int:
    return int(body["metadata"]["resourceVersion"])


class Packed(NamedTuple):
    """An object as JSON text, which takes far less memory and gives the garbage collector no work."""

    created: str
    key: Key
    version: int
    uid: str
    text: str

    @classmethod
    def of(cls, body: Object) -> "Packed":
        body["metadata"].pop("managedFields", None)
        created, uid = body["metadata"].get("creationTimestamp", ""), body["metadata"].get("uid", "")
        return cls(created, key_of(body), version_of(body), uid, json.dumps(body, separators=(",", ":")))


class _Removal(NamedTuple):
    """The record that keeps a late event or list from bringing a removed object back."""

    version: float
    """News of the object up to this version is outdated. A later one can bring it back into a selector."""
    time: float


@lru_cache(maxsize=128)
def _unpacked(text: str) -> Object:
    """Parse a packed object. Callers share the result, and must not change it."""
    body: Object = json.loads(text)
    return body


class Cache:
    """Holds the latest known version of each object of one resource, and tells listeners of changes.

    Watches, lists and the answers to our own writes all feed it, and any of them can overtake another.
    """

    def __init__(
        self, resource: Resource, selector: str = "", clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.resource = resource
        self.selector = selector
        self._clock = clock
        self.listeners: list[ChangeHandler] = []
        """Called with the last known body after each change or removal."""
        self._objects: dict[Key, Packed] = {}
        self._removals: OrderedDict[tuple[Key, str], _Removal] = OrderedDict()
        """By key and UID, oldest first."""

    def __iter__(self) -> Iterator[Key]:
        return iter(list(self._objects))

    def get(self, key: Key) -> Object | None:
        """Return the object, or None if it is not known. The caller must not change it."""
        known = self._objects.get(key)
        return _unpacked(known.text) if known else None

    def version(self, key: Key) -> int:
        """Return the object's resourceVersion, or 0 if it is not known."""
        known = self._objects.get(key)
        return known.version if known else 0

    def put(self, body: Object) -> None:
        """Store an object, unless a later version or its removal is known. Watches lag behind our writes."""
        if self._is_news(key_of(body), body["metadata"].get("uid", ""), version_of(body)):
            self._store(Packed.of(body))

    def refresh(self, before: Object, after: Object | None) -> None:
        """Store the answer to a request about `before`, or remove the object if the answer shows it gone."""
        metadata = (after or {}).get("metadata", {})
        released = metadata.get("deletionTimestamp") and not metadata.get("finalizers")
        if after is None or (released and not metadata.get("deletionGracePeriodSeconds")):
            # The answer does not tell the object's last version, so every version counts as outdated.
            self._remove(key_of(before), before["metadata"]["uid"], math.inf)
        elif key_of(after) in self._objects:
            self.put(after)

    def remove(self, body: Object) -> None:
        """Remove an object that a watch reports as deleted. A later object of the same name stays."""
        self._remove(key_of(body), body["metadata"]["uid"], version_of(body))

    def reset(self, items: Sequence[Packed], version: int, namespace: str = "") -> None:
        """Bring the cache in line with a full list. A watch that starts over reports no deletions."""
        self._forget_old_removals()
        listed = {item.key for item in items}
        for key, known in list(self._objects.items()):
            if key not in listed and known.version <= version and namespace in ("", key[0]):
                self._remove(key, known.uid, version)
        # Jobs take their turns in the order in which they are announced.
        for item in sorted(items):
            if self._is_news(item.key, item.uid, item.version):
                self._store(item)

    def _is_news(self, key: Key, uid: str, version: int) -> bool:
        removal = self._removals.get((key, uid))
        return version > max(self.version(key), removal.version if removal else 0)

    def _remove(self, key: Key, uid: str, version: float) -> None:
        """Drop the object with this UID, and ignore news of it up to `version` from now on."""
        self._forget_old_removals()
        if earlier := self._removals.pop((key, uid), None):
            version = max(version, earlier.version)
        known = self._objects.get(key)
        if known and known.uid == uid:
            self._removals[key, uid] = _Removal(max(version, known.version), self._clock())
            del self._objects[key]
            self._announce(key, _unpacked(known.text))
        else:
            # A list that is under way may still show it.
            self._removals[key, uid] = _Removal(version, self._clock())

    def _forget_old_removals(self) -> None:
        oldest_kept = self._clock() - REMOVAL_MEMORY
        while self._removals and next(iter(self._removals.values())).time < oldest_kept:
            self._removals.popitem(last=False)

    def _store(self, item: Packed) -> None:
        self._objects[item.key] = item
        self._announce(item.key, _unpacked(item.text))

    def _announce(self, key: Key, body: Object) -> None:
        for listener in self.listeners:
            listener(key, body)
