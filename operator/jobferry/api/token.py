"""The token, which names one attempt in the scheduler, on the site and in a job's status."""

from typing import Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

ISSUED_TOKEN = r"jf[a-z2-7]{12}(?:\.[0-9]{1,4})?"
"""Matches exactly what the operator issues, so that it finds a token in a scheduler's text."""
PATH_SAFE_TOKEN = r"jf[a-z0-9]{1,32}(?:\.[0-9]{1,6})?"
"""Matches whatever is safe to use as an attempt's folder. It checks a token that a user or a job supplies."""


class Token(str):
    """Names an attempt: `jfabcdefghijkl` for a plain job, and `jfabcdefghijkl.7` for a task of an array.

    A task's token is the token of its batch, a dot, and the task's position in that batch.
    In a resource it is a plain string.
    """

    __slots__ = ()

    @property
    def is_task(self) -> bool:
        """True if it names a task of an array, and not a plain job or a whole batch."""
        return "." in self

    @property
    def batch(self) -> "Token":
        """The token of a task's batch. Any other token is its own batch."""
        return Token(self.partition(".")[0])

    @property
    def position(self) -> int | None:
        """A task's position in its batch, from 0. None for any other token."""
        return int(text) if (text := self.position_text).isdecimal() else None

    @property
    def position_text(self) -> str:
        """The position as the job script takes it, which is empty for a plain job."""
        return self.partition(".")[2]

    @property
    def steps(self) -> list[str]:
        """The names that lead from the job's folder to the attempt's: TOKEN, or BATCH and POSITION."""
        return self.split(".")

    def task(self, position: int) -> "Token":
        """The token of the task at this position in the same batch."""
        return Token(f"{self.batch}.{position}")

    def shifted(self, offset: int) -> "Token":
        """The token of the task `offset` positions further on. Any other token stays as it is."""
        position = self.position
        return self if position is None else self.task(position + offset)

    def joined_by(self, separator: str) -> str:
        """The token with another separator, for a name that cannot hold a dot."""
        return separator.join(self.steps)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())
