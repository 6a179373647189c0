"""The order in which attempts are submitted, and the pace at which a site's cap is tried again."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice

from jobferry.api.token import Token
from jobferry.lifecycle.array.refill import LARGEST_BATCH
from jobferry.lifecycle.evidence import Retryable

# However many groups are blocked, about this many are tried in each pause.
_PROBES_PER_PAUSE = 4
_APART = object()
"""The group for tokens whose error concerns them alone. They are tried in turn, and one success frees all."""


@dataclass
class _Block:
    """Says why a group's submissions are paused, and until when."""

    cause: Retryable
    pause: float
    until: float


class SubmitQueue:
    """Keeps the tokens of the attempts that wait to be submitted, oldest first.

    When the scheduler turns one away, its whole group pauses, and then a single token tries again as a probe.
    """

    def __init__(self, first_pause: float, longest_pause: float) -> None:
        self._first_pause, self._longest_pause = first_pause, longest_pause
        self._groups: dict[Token, Hashable] = {}
        """By token, oldest first."""
        self._blocks: dict[Hashable, _Block] = {}

    def __len__(self) -> int:
        return len(self._groups)

    def add(self, token: Token, group: Hashable) -> None:
        self._groups.setdefault(token, group)

    def discard(self, token: Token) -> None:
        self._groups.pop(token, None)

    def due(self, now: float) -> list[Token]:
        """Return the tokens to try now: the first of each group whose pause is over, and unblocked ones."""
        heads = {group: token for token, group in reversed(self._groups.items()) if group in self._blocks}
        self._blocks = {group: block for group, block in self._blocks.items() if group in heads}
        free = (token for token, group in self._groups.items() if group not in self._blocks)
        probes = [heads[group] for group, block in self._blocks.items() if block.until <= now]
        return [*probes[:_PROBES_PER_PAUSE], *islice(free, LARGEST_BATCH)]

    def next_probe(self) -> float | None:
        """Return when the earliest pause ends, or None if no group is paused."""
        return min((block.until for block in self._blocks.values()), default=None)

    def blocked(self) -> dict[Token, Retryable]:
        """Return the tokens whose group is paused, each with the cause."""
        return {
            token: self._blocks[group].cause for token, group in self._groups.items() if group in self._blocks
        }

    def taken(self, token: Token) -> None:
        """Remove a token that the scheduler has answered for good, which ends its group's pause."""
        if token in self._groups:
            self._blocks.pop(self._groups.pop(token), None)

    def deferred(self, token: Token, cause: Retryable, now: float) -> None:
        """Pause a token's group after a retryable submit error, twice as long as the last time."""
        if token not in self._groups:
            return
        if cause.own:
            self._set_apart(token)
        before = self._blocks.get(self._groups[token])
        if before and before.until > now:
            return
        pause = min(before.pause * 2 if before else self._first_pause, self._longest_pause)
        spread = max(1, len(self._blocks) / _PROBES_PER_PAUSE)
        self._blocks[self._groups[token]] = _Block(cause, pause, now + pause * spread)

    def _set_apart(self, token: Token) -> None:
        """Move a token to the back of the line, with the rest of its batch."""
        batch = token.batch
        if self._groups[token] is _APART and next(reversed(self._groups)).batch == batch:
            return
        for member in [member for member in self._groups if member.batch == batch]:
            del self._groups[member]
            self._groups[member] = _APART
