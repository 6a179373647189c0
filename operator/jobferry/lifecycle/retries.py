"""Whether a failed attempt is tried again, and what the next one asks for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from jobferry.api import units
from jobferry.api.campaign import RetryRule
from jobferry.api.status import Reason
from jobferry.lifecycle.decision import BackendView
from jobferry.lifecycle.outcome import Outcome

Amount = TypeVar("Amount", int, float)

# Any other reason must be named: a node that is cut off may still be running the command.
_ENDS_OF_A_COMMAND = (Reason.ERROR, Reason.OOM_KILLED, Reason.DEADLINE_EXCEEDED, Reason.PREEMPTED)
# Far past any machine, and far below what a quantity or a scheduler can hold.
_MOST_MEBIBYTES = 2**30
_MOST_SECONDS = 10 * 365 * 86400


@dataclass(frozen=True)
class Retry:
    """Describes a retry that a rule has granted."""

    counts: list[int]
    """How many retries each rule has granted, including this one."""
    pause: timedelta
    note: str


def granted(rules: Sequence[RetryRule], counts: Sequence[int] | None, outcome: Outcome) -> Retry | None:
    """Return the retry that the first matching rule grants after this outcome, or None if there is none.

    `counts` says how many retries each rule has granted so far.
    """
    number = next((number for number, rule in enumerate(rules) if _matches(rule, outcome)), None)
    if number is None or outcome.final:
        return None
    rule, after = rules[number], [*(counts or ())]
    after += [0] * (number + 1 - len(after))
    after[number] += 1
    if after[number] > rule.limit:
        return None
    pause = min(units.seconds(rule.backoff or "0s"), _MOST_SECONDS)
    note = f"Retry {after[number]} of {rule.limit} follows" + (f" after {rule.backoff}" if pause else "")
    return Retry(after, timedelta(seconds=math.ceil(pause)), note)


def _matches(rule: RetryRule, outcome: Outcome) -> bool:
    """True if the rule covers the outcome: by its reason, by its exit code, or because it names neither."""
    if outcome.reason in rule.reasons:
        return True
    if outcome.reason not in _ENDS_OF_A_COMMAND:
        return False
    return outcome.exit_code in rule.exit_codes or not (rule.reasons or rule.exit_codes)


def memory(rules: Sequence[RetryRule], counts: Sequence[int] | None, backend: BackendView) -> str | None:
    """Return the memory that the next attempt asks for, raised by each retry so far and within the caps."""
    if backend.memory is None:
        return None
    amount = base = units.mebibytes(backend.memory)
    for rule, count in zip(rules, counts or (), strict=False):
        caps = [units.mebibytes(cap) for cap in (rule.max_memory, backend.most_memory) if cap]
        amount = _grown(amount, rule.memory_factor, count, min([_MOST_MEBIBYTES, *caps]))
    return backend.memory if amount == base else units.format_mebibytes(amount)


def time_limit(
    rules: Sequence[RetryRule], counts: Sequence[int] | None, backend: BackendView
) -> float | None:
    """Return the next attempt's time limit in seconds, raised by each retry so far and within the cap."""
    amount = backend.time_limit
    for rule, count in zip(rules, counts or (), strict=False):
        amount = amount and _grown(amount, rule.time_factor, count, backend.most_time or _MOST_SECONDS)
    return amount


def _grown(amount: Amount, factor: float, times: int, cap: Amount) -> Amount:
    """Multiply an amount by `factor` the given number of times, up to `cap`. It never shrinks."""
    for _ in range(times if factor > 1 else 0):
        amount = max(amount, min(math.ceil(amount * factor), cap))
    return amount
