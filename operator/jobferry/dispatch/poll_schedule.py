"""When a backend may be polled. Times are seconds on a steady clock."""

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
    _last_poll: float = float("-inf")
    _budget: float = BURST

    def next_poll(self, *, urgent: float | None = None, for_reason: float | None = None) -> float:
        """Return the time of the next poll, brought forward on request as far as floor and budget allow.

        `urgent` is when a poll is wanted for a result, and `for_reason` when one is wanted to learn why a job
        waits.
        """
        times = [self._last_poll + self.interval]
        for wanted_at, needed in ((urgent, 1), (for_reason, _RESERVE + 1)):
            if wanted_at is not None:
                refill = max(0, needed - self._budget) * SECONDS_PER_EARLY_POLL
                times.append(max(wanted_at, self._last_poll + max(self.floor, refill)))
        return min(times)

    def next_retry(self) -> float:
        """Return when to poll after a failed poll. The transport decides whether that may be a new login."""
        return self._last_poll + self.interval

    def polled(self, now: float) -> None:
        """Note that a poll begins now, and charge the budget if it is early."""
        elapsed = now - self._last_poll
        self._budget = min(BURST, self._budget + elapsed / SECONDS_PER_EARLY_POLL) - (elapsed < self.interval)
        self._last_poll = now
