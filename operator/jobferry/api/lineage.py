"""What ties a job's status to its entry in a site's journal, which outlives the cluster."""

from pydantic import Field

from jobferry.api.attempt import Placement
from jobferry.api.schema import Model
from jobferry.api.token import Token

KNOWN_TOKENS = 10


class Lineage(Model):
    """The submissions that have led to a status. It shows whether a site knows of a later one."""

    id: str
    """The start of the UID of the object that began it. The job's folders have it in their names."""
    serial: int = 0
    """How many times a submission has been recorded."""
    tokens: list[Token] = Field(default_factory=list)
    """A token for each of the last ten times, oldest first."""
    apart: bool | None = None
    """No other lineage of this name is the job's own, so none is looked for."""
    held: bool | None = None
    """It waits to learn whether a run in the journal is its own. That is no time in a queue."""
    expired_at: Placement | None = None
    """Where the journal has its final status, which stays until the job is deleted."""

    @property
    def head(self) -> Token | None:
        return self.tokens[-1] if self.tokens else None

    def follows(self, other: "Lineage") -> bool:
        """True if this lineage has every submission of the other, as far as its tokens tell.

        One without submissions stands for a run of format 1, which any lineage that is apart has seen.
        """
        if other.head is None:
            return bool(self.apart)
        return other.head in self.tokens or other.serial <= self.serial - KNOWN_TOKENS

    def with_submission(self, token: Token) -> "Lineage":
        return self.but(serial=self.serial + 1, tokens=[*self.tokens, token][-KNOWN_TOKENS:])
