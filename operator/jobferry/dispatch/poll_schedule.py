"""When a backend may be polled. Times are seconds on a steady clock."""

import math
from dataclasses import dataclass

BURST = 10
SECONDS_PER_EARLY_POLL = 10
# A poll that only fetches a waiting job's reason leaves this many to the results.
_RESERVE = 7


@dataclass
class PollSchedule:
    """Times a backend's polls: at a regular interval, or early while a slowly refilling budget lasts."""

    interval: float
    floor: float
    phase: float | None = None
    """Keeps regular polls at this share of each interval, so that a site's accounts do not come together."""
    _last_poll: float = float("-inf")
    _budget: float = BURST

    def next_poll(self, *, urgent: float | None = None, for_reason: float | None = None) -> float:
        """Return the time of the next poll, brought forward on request as far as floor and budget allow.

        `urgent` is when a poll is wanted for a result, and `for_reason` when one is wanted to learn why a job
        waits.
        """
        return min(self._regular(), self.next_early_poll(urgent=urgent, for_reason=for_reason))

    def next_early_poll(self, *, urgent: float | None, for_reason: float | None) -> float:
        """Return the time of the next poll on request alone, which is infinite if none is wanted."""
        times = [math.inf]
        for wanted_at, needed in ((urgent, 1), (for_reason, _RESERVE + 1)):
            if wanted_at is not None:
                refill = max(0, needed - self._budget) * SECONDS_PER_EARLY_POLL
                times.append(max(wanted_at, self._last_poll + max(self.floor, refill)))
        return min(times)

    def next_retry(self) -> float:
        """Return when to poll after a failed poll. The transport decides whether that may be a new login."""
        return self._regular()

    def _regular(self) -> float:
        if self.phase is None or math.isinf(self._last_poll):
            return self._last_poll + self.interval
        earliest = self._last_poll + self.interval / 2
        return earliest + (self.phase * self.interval - earliest) % self.interval

    def polled(self, now: float) -> None:
        """Note that a poll begins now, and charge the budget if it is early."""
        elapsed, is_early = now - self._last_poll, now < self._regular()
        self._budget = min(BURST, self._budget + elapsed / SECONDS_PER_EARLY_POLL) - is_early
        self._last_poll = now
