"""Reads the numbers that an array directive gives to its tasks."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from jobferry.api.campaign import MAX_TASKS
from jobferry.errors import Refusal
from jobferry.plan.native import Option

# LSF puts the job's name before the brackets.
_INDEXES = re.compile(r"(?:[^\[]*\[)?([-0-9:, ]+)\]?(?:%([0-9]{1,9}))?\]?")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")


@dataclass(frozen=True)
class Numbering:
    """The scheduler's numbers for the tasks of an array."""

    numbers: Sequence[int]
    """In the order of the tasks' indexes, which is rising."""
    step: int = 1
    """What the scheduler reports as the array's step."""
    parallelism: int | None = None
    end: int | None = None
    """Where the directive's range ends, which a step can miss."""

    @classmethod
    def of(cls, options: Sequence[Option]) -> "Numbering | None":
        """Read the last option that makes an array, and the last that caps its tasks. Raises `Refusal`."""
        arrays = [one for one in options if one.option_spec.makes_array]
        if not arrays:
            return None
        option, whole = arrays[-1], _INDEXES.fullmatch(arrays[-1].value)
        parts = [_RANGE.fullmatch(part.strip()) for part in whole[1].split(",") if part] if whole else []
        if not (whole and parts and all(parts)):
            raise Refusal(f"{option} has no indexes of a form such as 1-9, 1-9:2%4 or 1,5,7-9")
        ranges = [range(int(one[1]), int(one[2] or one[1]) + 1, int(one[3] or 1)) for one in parts if one]
        if not all(ranges):
            raise Refusal(f"{option} has a range that runs backwards")
        if (count := sum(map(len, ranges))) > MAX_TASKS:
            raise Refusal(f"{option} has {count} tasks, and an array has at most {MAX_TASKS}")
        caps = [whole[2], *(one.value for one in options if one.option_spec.caps_array)]
        if not re.fullmatch("[0-9]{1,9}", cap := caps[-1] or "0"):
            raise Refusal(f"{cap!r} is not a number of tasks that may run at once")
        return cls(
            numbers=ranges[0] if len(ranges) == 1 else sorted({number for one in ranges for number in one}),
            step=next((int(one[3]) for one in parts if one and one[3]), 1),
            parallelism=min(int(cap), MAX_TASKS) or None,
            end=max(one.stop for one in ranges) - 1,
        )

    @cached_property
    def digest(self) -> str:
        """The same for the same numbers, however the directive writes them."""
        return hashlib.sha256(repr(list(self.numbers)).encode()).hexdigest()[:16]

    def of_size(self, count: int) -> "Numbering":
        """Return the numbers of that many tasks. A range goes on, but a list cannot, and raises `Refusal`."""
        if count == len(numbers := self.numbers):
            return self
        if isinstance(numbers, range):
            numbers = range(numbers.start, numbers.start + count * numbers.step, numbers.step)
        elif count > len(numbers):
            raise Refusal(
                f"The script's array directive lists {len(numbers)} tasks, but the array has {count}"
            )
        return Numbering(numbers[:count], self.step, self.parallelism)
