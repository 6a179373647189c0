"""The versions of what jobferry stores. docs/operations/upgrades.md says when they rise."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from jobferry.api import units
from jobferry.api.charges import Amount

FORMAT = 6
"""The format of a job's status and folder. Only the status is believed, since a job can write its folder."""
_OWN_DIRECTIVE_RULES = 3
"""The first format under which directives are read by each scheduler's own rules."""
_CHARGES = 6
"""The first format with charges."""


def with_origin(status: dict[str, Any]) -> dict[str, Any]:
    """Mark a stored status whose run began before directives were read as they are now."""
    found = status.get("formatVersion", 1)
    begun = "workHash" in status and any(map(status.get, ("attempt", "attempts", "array")))
    return status | {"beganIn": found} if begun and found in range(_OWN_DIRECTIVE_RULES) else status


def with_charge(status: dict[str, Any]) -> dict[str, Any]:
    """Give a stored status from before there were charges one for all that its run has used."""
    usage, latest = status.get("usage"), status.get("attempt") or status.get("array")
    end = status.get("finishTime") or status.get("submitTime")
    if (
        status.get("formatVersion", 1) >= _CHARGES
        or status.get("simulated")
        or not (usage and latest and end)
    ):
        return status
    asked, wall = usage.get("requested") or latest, units.seconds(usage.get("wallTime", ""))
    cpu, memory = (asked.get("cpus") or 1) * wall, units.mebibytes(asked.get("memory") or 0) * wall
    amounts = {
        Amount.ATTEMPTS: usage.get("attempts", 1),
        Amount.WALL: wall,
        Amount.CPU: cpu,
        Amount.CPU_USED: units.seconds(usage.get("cpuTime", "")),
        Amount.CPU_UNMEASURED: 0 if "cpuTime" in usage else cpu,
        Amount.MEMORY: memory,
        Amount.MEMORY_USED: units.mebibytes(usage.get("maxMemory", 0)) * wall if memory else 0,
        Amount.MEMORY_UNMEASURED: 0 if "maxMemory" in usage else memory,
    }
    covers = f"before-{latest.get('token') or latest.get('id') or end}"
    # A job that adopts this run is charged for the same attempts, by their tokens.
    if "finishTime" in status and "array" not in status:
        covers = " ".join(status.get("lineage", {}).get("tokens", [])) or covers
    charge = {
        "backend": latest["placement"],
        "covers": covers,
        "start": datetime.fromisoformat(end) - timedelta(seconds=wall / amounts[Amount.ATTEMPTS]),
        "end": end,
        "amounts": {name: amount for name, amount in amounts.items() if amount},
    }
    return {"charges": [charge]} | status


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
