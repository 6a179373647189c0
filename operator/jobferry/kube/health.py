"""Tracks whether the operator still hears from the API server, for its probes."""

import time
from collections.abc import Callable

# A watch is opened again every minute, and one that has gone silent after 70 s.
LONGEST_SILENCE = 150


class Health:
    """Records when each link to the API server last worked. A link is a watch or the Lease, by name."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last_good: dict[str, float] = {}
        self._down: set[str] = set()

    def expect(self, link: str) -> None:
        """Start to track a link. It counts as down until its first good report."""
        self._last_good[link] = self._clock()
        self._down.add(link)

    def report(self, link: str, *, good: bool) -> None:
        """Record whether a link's latest request worked. An unknown link is ignored."""
        if link not in self._last_good:
            return
        if good:
            self._last_good[link] = self._clock()
            self._down.discard(link)
        else:
            self._down.add(link)

    def dead(self) -> list[str]:
        """Return the links that have been silent for so long that only a restart may mend them."""
        return sorted(
            link for link, last in self._last_good.items() if self._clock() - last > LONGEST_SILENCE
        )

    def down(self) -> list[str]:
        """Return the links that do not work at present, including the dead ones."""
        return sorted({*self._down, *self.dead()})
