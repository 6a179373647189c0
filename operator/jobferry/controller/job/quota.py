"""Shares each backend's maxJobs: evenly between namespaces, and within one first come, first served."""

import bisect
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from datetime import datetime

from jobferry.kube.cache import Key

_Turn = tuple[float, int, Key]


class Quota:
    """Counts the places that jobs hold on each backend, and decides which waiting job gets a free one.

    A place is room for one job or task under the backend's maxJobs. `wake` is called for a job whose turn has
    come.
    """

    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._held: dict[Key, tuple[Hashable, int]] = {}
        self._used: Counter[Hashable] = Counter()
        self._limits: dict[Hashable, int] = {}
        self._wants: dict[Key, dict[Hashable, int]] = {}
        self._lines: dict[Hashable, dict[str, list[_Turn]]] = defaultdict(dict)
        """By backend and namespace."""
        self._used_in: Counter[tuple[Hashable, str]] = Counter()
        self._last_served: dict[tuple[Hashable, str], int] = {}
        self._arrivals: dict[Key, _Turn] = {}
        self._counter = itertools.count()

    def arrived(self, key: Key, created: datetime) -> None:
        """Fix a job's rank in the waiting lines by its creation time.

        Kubernetes counts whole seconds, so the order of arrival settles a tie.
        """
        if key not in self._arrivals:
            self._arrivals[key] = created.timestamp(), next(self._counter), key

    def left(self, key: Key) -> None:
        """Forget a job that is gone, and free its places."""
        self.holds(key, None, 0)
        self.wants(key, (), 0)
        self._arrivals.pop(key, None)

    def room(self, key: Key, backend: Hashable, limit: int) -> int:
        """Return how many more places the job may take on a backend whose maxJobs is `limit`.

        That is its namespace's share of the free places, less what earlier jobs of that namespace wait for.
        """
        self._limits[backend] = limit
        free = self._shares(backend, asking=key[0])[key[0]]
        for turn in self._lines[backend].get(key[0], ()):
            if free <= 0 or turn >= self._arrivals[key]:
                break
            free -= self._wants[turn[2]][backend]
        return max(0, free)

    def holds(self, key: Key, backend: Hashable, count: int) -> None:
        """Set how many places the job holds on a backend, and wake the jobs whose turn that brings."""
        before, had = self._held.pop(key, (None, 0))
        self._used[before] -= had
        self._used[backend] += count
        self._used_in[before, key[0]] -= had
        self._used_in[backend, key[0]] += count
        if count > had:
            self._last_served[backend, key[0]] = next(self._counter)
        if count:
            self._held[key] = backend, count
        if had and (before != backend or count < had):
            self._call_next(before)
        # Taking a place can pass the turn to another namespace.
        if count > had and len(self._lines[backend]) > 1:
            self._call_next(backend)

    def wants(self, key: Key, backends: Collection[Hashable], count: int) -> None:
        """Set how many places the job waits for, and on which backends.

        A pool's job stands in the line of each member that could take it.
        """
        before, after = self._wants.pop(key, {}), dict.fromkeys(backends if count else (), count)
        for backend in before:
            line = self._lines[backend][key[0]]
            del line[bisect.bisect_left(line, self._arrivals[key])]
            if not line:
                del self._lines[backend][key[0]]
        for backend in after:
            self._wants[key] = after
            bisect.insort(self._lines[backend].setdefault(key[0], []), self._arrivals[key])
        for backend, wanted in before.items():
            if after.get(backend, 0) < wanted:
                self._call_next(backend)

    def _call_next(self, backend: Hashable) -> None:
        """Wake the jobs at the head of each namespace's line, as many as its share has places for."""
        for namespace, free in self._shares(backend).items():
            for turn in self._lines[backend][namespace]:
                if free <= 0:
                    break
                self._wake(turn[2])
                free -= self._wants[turn[2]][backend]

    def _shares(self, backend: Hashable, asking: str | None = None) -> Counter[str]:
        """Divide a backend's free places between the namespaces that wait for them.

        Each place goes to the namespace that holds the fewest, or else was served longest ago. The namespace
        `asking` is taken to want all that it can get.
        """
        free = max(0, self._limits.get(backend, 0) - self._used[backend])
        wanted = {
            namespace: sum(self._wants[turn[2]][backend] for turn in line[:free])
            for namespace, line in self._lines[backend].items()
            if namespace != asking
        } | ({asking: free} if asking else {})
        rivals = sorted(
            (self._used_in[backend, name], self._last_served.get((backend, name), -1), name)
            for name in wanted
        )
        shares: Counter[str] = Counter()
        while free and rivals:
            used, running, name = heapq.heappop(rivals)
            given = 1 if rivals else min(free, wanted[name] - shares[name])
            shares[name] += given
            free -= given
            if shares[name] < wanted[name]:
                heapq.heappush(rivals, (used + given, running, name))
        return shares
