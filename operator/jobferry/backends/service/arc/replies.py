"""A-REX's answers, and its job states."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AliasPath, BaseModel, BeforeValidator, ConfigDict, Field

from jobferry.api.status import Reason
from jobferry.backends.service.gated import instance_of
from jobferry.lifecycle.evidence import Claim, Observation, Stage

Item = TypeVar("Item")
Many = Annotated[
    list[Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value] if value else [])
]
"""Its JSON comes from XML, so one item stands alone, and none is an empty text."""

GONE = "WIPED"
BEFORE_QUEUE = ("ACCEPTING", "ACCEPTED", "PREPARING")
STAGES = {
    **dict.fromkeys([*BEFORE_QUEUE, "PREPARED", "SUBMITTING", "QUEUING"], Stage.WAITING),
    "RUNNING": Stage.RUNNING,
    "HELD": Stage.SUSPENDED,
    # OTHER is any state inside the batch system that A-REX has not looked up yet.
    "OTHER": Stage.WAITING,
    **dict.fromkeys(["EXITINGLRMS", "EXECUTED", "FINISHING", "KILLING"], Stage.ENDING),
    **dict.fromkeys(["FINISHED", "FAILED", "KILLED"], Stage.ENDED),
}
# What the scripts for the batch systems write.
_VERDICTS = {
    Reason.OOM_KILLED: "out of memory|(memory|vmem|mem) limit|killed: v?mem|exceeded.*memory",
    Reason.DEADLINE_EXCEEDED: "job timeout|killed: (wall|cput)|(wall|cpu) ?time limit",
    Reason.NODE_LOST: "node fail",
    Reason.PREEMPTED: "preempt",
    Reason.CANCELLED: "job (is|was) cancell?ed",
}
_NEVER_UPLOADED = re.compile("user file.*timeout waiting", re.IGNORECASE | re.DOTALL)


class Activity(BaseModel):
    """The details of one job, from the action `info`."""

    name: str = Field(default="", alias="Name")
    exit_code: Annotated[int | None, BeforeValidator(lambda text: text or None)] = Field(
        None, alias="ExitCode"
    )
    errors: Many[str] = Field(default=[], alias="Error")
    nodes: Many[str] = Field(default=[], alias="ExecutionNode")
    states: Many[str] = Field(default=[], alias="State")
    failed_in: Many[str] = Field(default=[], alias="RestartState")

    @property
    def state(self) -> str:
        return next((one.removeprefix("arcrest:") for one in self.states if one.startswith("arcrest:")), "")

    @property
    def never_queued(self) -> bool:
        return any(f"nordugrid:{state}" in self.failed_in for state in BEFORE_QUEUE)


class Job(BaseModel):
    """A-REX's answer about one job."""

    id: str = Field(default="", pattern=r"^[\w-]{0,127}$")
    code: int = Field(default=200, alias="status-code")
    reason: str = ""
    state: str = ""
    activity: Activity | None = Field(None, validation_alias=AliasPath("info_document", "ComputingActivity"))


class Jobs(BaseModel):
    """A-REX's answer about a list of jobs."""

    model_config = ConfigDict(extra="forbid")

    job: Many[Job] = []


class Domain(BaseModel):
    """An administrative domain in the site's description, with its services."""

    services: Many[dict[str, Any]] = Field(validation_alias=AliasPath("Services", "ComputingService"))


class Site(BaseModel):
    """The compute element's description of itself."""

    domains: Many[Domain] = Field(validation_alias=AliasPath("Domains", "AdminDomain"))

    def find(self, part: str, field: str) -> str:
        for service in (service for domain in self.domains for service in domain.services):
            parts = service.get(part)
            for one in parts if isinstance(parts, list) else [parts]:
                if isinstance(one, dict) and isinstance(one.get(field), str):
                    return str(one[field])[:40]
        return ""

    def count(self, field: str) -> int | None:
        text = self.find("ComputingManager", field)
        return int(text) if text.isdecimal() else None


def live(native_id: str, state: str, *, admitted: bool) -> Observation:
    """Describe a job by its state alone."""
    stage = STAGES.get(state, Stage.UNKNOWN)
    return Observation(
        stage=stage,
        native_id=native_id,
        native_state=state[:40],
        instance=instance_of(native_id),
        gated=state in BEFORE_QUEUE and not admitted,
        claim=Claim.HELD if stage in (Stage.RUNNING, Stage.SUSPENDED) else Claim.FREE,
    )


def ended(native_id: str, activity: Activity) -> Observation:
    """Describe a job that has ended, without what only its folder shows."""
    said, state = "; ".join(dict.fromkeys(activity.errors)), activity.state
    reason = next(
        (reason for reason, words in _VERDICTS.items() if re.search(words, said, re.I)), Reason.ERROR
    )
    code = activity.exit_code
    return Observation(
        stage=Stage.ENDED,
        native_id=native_id,
        native_state=state,
        instance=instance_of(native_id),
        reason=None if state == "FINISHED" else Reason.CANCELLED if state == "KILLED" else reason,
        detail=said,
        node=",".join(activity.nodes),
        exit_code=code if code is not None and 0 <= code < 256 else None,
        claim=Claim.SEALED if activity.never_queued else Claim.HELD,
        removed_while_gated=activity.never_queued and bool(_NEVER_UPLOADED.search(said)),
        # The job script ends the command itself, when its time is up.
        hides_kill_reason=True,
    )
