"""Conditions, and the last touches that every status gets."""

from datetime import datetime

from jobferry.api.attempt import SIMULATED, Privileged
from jobferry.api.job import BatchJob
from jobferry.api.meta import Condition
from jobferry.api.status import JobStatus, Phase, Reason

# An Event's message may have 1,024 bytes in some clients' eyes, and no reader wants more.
MAX_MESSAGE = 1000
OUTDATED = "Outdated"
_SIMULATED = "Simulated, so nothing runs: "


def one_line(text: str) -> str:
    """Reduce a message to one printable line of bounded length.

    That makes it fit for a terminal, whatever a scheduler or a job put into it.
    """
    printable = "".join(char if char.isprintable() else " " for char in text[: MAX_MESSAGE * 4])
    line = " ".join(printable.split())
    return line if len(line) <= MAX_MESSAGE else line[: MAX_MESSAGE - 3] + "..."


def condition(
    kind: str,
    holds: bool,
    reason: str,
    message: str,
    *,
    earlier: list[Condition],
    generation: int,
    now: datetime,
) -> Condition:
    """Build a condition, which keeps its transition time from `earlier` unless it has flipped."""
    before = next((old for old in earlier if (old.type, old.status) == (kind, str(holds))), None)
    return Condition(
        type=kind,
        status="True" if holds else "False",
        reason=reason,
        message=one_line(message),
        last_transition_time=before.last_transition_time if before else now,
        observed_generation=generation,
    )


def with_conditions(job: BatchJob, status: JobStatus, now: datetime) -> JobStatus:
    """Complete a status with its conditions, observed generation and privileges, and tidy its message.

    A simulated job is marked as such, in its message too.
    """
    if status.simulated or ((place := status.latest_placement) and place.site == SIMULATED):
        status = status.but(
            simulated=True, message=_SIMULATED + (status.message or "").replace(_SIMULATED, "")
        )
    succeeded, failed = status.phase is Phase.SUCCEEDED, status.phase is Phase.FAILED
    # Flux expects Reconciling and Stalled to be present only while they hold.
    states = {
        **({} if status.finished else {"Reconciling": True}),
        **({"Stalled": True} if failed else {}),
        "Ready": succeeded,
        "Complete": succeeded,
        "Failed": failed,
        "Finished": status.finished,
    }
    generation, message = job.metadata.generation, one_line(status.message or "")
    conditions = [
        condition(
            kind,
            holds,
            status.reason or "",
            message if holds or kind == "Ready" else "",
            earlier=job.status.conditions,
            generation=generation,
            now=now,
        )
        for kind, holds in states.items()
    ]
    if status.outdated_by:
        why = f"Its inputs are from an earlier run of {', '.join(status.outdated_by)}"
        earlier = job.status.conditions
        conditions.append(
            condition(OUTDATED, True, "NewerInputs", why, earlier=earlier, generation=generation, now=now)
        )
    privileged = status.privileged or Privileged(requested=job.spec.privileged)
    if status.reason == Reason.PRIVILEGED_DENIED:
        privileged = Privileged(requested=True, granted=False, message=message)
    return status.but(
        message=message, conditions=conditions, observed_generation=generation, privileged=privileged
    )
