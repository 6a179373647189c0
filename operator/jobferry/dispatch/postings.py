"""Gathers the charges that are to go into a site's ledger, so that one session writes many."""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from jobferry import clock
from jobferry.jobscript.ledger import Ledger, Posting

# Below the pause between two reconciles of an array, each of which can replace the charge in its status.
_GATHERING = 1.5
_AFTER_FAILURE = 300
_MOST_FAILED = 50_000

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class PendingPosting:
    """Tracks one posting until it has been tried."""

    posting: Posting | None
    """None once it has been tried."""
    on_tried: Callable[[], None] | None = None
    """Set if something waits for it, so that it is not held back."""
    is_written: bool = False


class Postings:
    """Holds the postings that wait for one backend."""

    def __init__(self, ledger: Ledger | None) -> None:
        self._ledger = ledger
        self._waiting: list[PendingPosting] = []
        self._failed: deque[Posting] = deque(maxlen=_MOST_FAILED)
        """Those that the site did not take, as on a full disk. Each write tries them again."""
        self.due = math.inf
        """When to write them, on the steady clock."""

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def unwritten(self) -> list[Posting]:
        return [*self._failed, *(one.posting for one in self._waiting if one.posting)]

    def add(self, pending: PendingPosting) -> None:
        """Put a posting in line. One that is added again is still written once."""
        self._waiting.append(pending)
        self.due = min(self.due, clock.monotonic() + (0 if pending.on_tried else _GATHERING))

    async def write(self) -> None:
        """Write all that wait, if they are due. After a `BackendError` they go on waiting."""
        if self.due > clock.monotonic():
            return
        assert self._ledger
        count, batch = len(self._waiting), {one: one.posting for one in self._waiting if one.posting}
        tried = {one.line: one for one in (*self._failed, *batch.values())}.values()
        failures = await self._ledger.post([*tried]) if tried else {}
        del self._waiting[:count]
        self._failed = deque((one for one in tried if one.file in failures), _MOST_FAILED)
        self.due = clock.monotonic() + _AFTER_FAILURE if self._failed else math.inf
        for file, why in failures.items():
            log.warning("Usage could not be added to %s: %s", file, why)
        for pending, posting in batch.items():
            pending.posting, pending.is_written = None, posting.file not in failures
            if pending.on_tried:
                pending.on_tried()
        rest, self._waiting = self._waiting, []
        for pending in rest:
            self.add(pending)
