"""What attempts have cost, as a job's status and a site's ledger record it."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AwareDatetime, Field

from jobferry.api.attempt import Placement
from jobferry.api.schema import Model


class Amount(StrEnum):
    """Names what a charge counts. All but the first are seconds, times CPUs, MiB or GPUs.

    A resource's unmeasured amount is the part of the requested one for which the use is not known.
    """

    ATTEMPTS = "attempts"
    WALL = "wall"
    CPU = "cpu"
    CPU_USED = "cpuUsed"
    CPU_UNMEASURED = "cpuUnmeasured"
    MEMORY = "memory"
    MEMORY_USED = "memoryUsed"
    MEMORY_UNMEASURED = "memoryUnmeasured"
    GPU = "gpu"
    GPU_USED = "gpuUsed"
    GPU_UNMEASURED = "gpuUnmeasured"


class Charge(Model):
    """What some attempts on one backend have asked for and used."""

    backend: Placement
    """Where they ran. It has the job's folder if that site keeps a ledger."""
    covers: str
    """Which attempts: a token, or for each batch its token, an equals sign and the positions."""
    start: AwareDatetime
    """When they began, on average."""
    end: AwareDatetime
    """When the last of them ended."""
    amounts: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
    """The attempts, their seconds, and those times their CPUs, MiB and GPUs. Zeros are left out."""
    is_guess: bool | None = None
    """No record says how long they ran, so any other charge for the same attempts outranks this one."""

    def share_within(self, since: datetime, until: datetime) -> float:
        """Return how much of it falls into a period, from 0 to 1."""
        if self.end <= self.start:
            return float(since <= self.end < until)
        return max(0, (min(self.end, until) - max(self.start, since)) / (self.end - self.start))
