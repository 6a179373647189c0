"""The versions of what jobferry stores. docs/operations/upgrades.md says when they rise."""

from collections.abc import Mapping
from typing import Any

FORMAT = 6
"""The format of a job's status and folder. Only the status is believed, since a job can write its folder."""
_OWN_DIRECTIVE_RULES = 3
"""The first format under which directives are read by each scheduler's own rules."""


def with_origin(status: dict[str, Any]) -> dict[str, Any]:
    """Mark a stored status whose run began before directives were read as they are now."""
    found = status.get("formatVersion", 1)
    begun = "workHash" in status and any(map(status.get, ("attempt", "attempts", "array")))
    return status | {"beganIn": found} if begun and found in range(_OWN_DIRECTIVE_RULES) else status


def later_status(job: Mapping[str, Any]) -> str | None:
    """Return why a job must be left alone, if a later jobferry wrote its status.

    It takes the plain object, since a later status may fit no model.
    """
    found = job.get("status", {}).get("formatVersion", 1)
    if found <= FORMAT:
        return None
    return (
        f"The job's status has format {found}, and this jobferry knows those up to {FORMAT}."
        " It leaves the job alone until it is upgraded"
    )
