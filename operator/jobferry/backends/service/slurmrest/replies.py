"""slurmrestd's answers, in the forms of the API versions 0.0.38 to 0.0.45."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field

from jobferry.backends.scheduler.driver import token_in
from jobferry.backends.scheduler.slurm import states
from jobferry.backends.service import bundle
from jobferry.backends.service.gated import instance_of
from jobferry.jobscript.records import parse_record
from jobferry.lifecycle.evidence import Claim, Observation, Record, Stage

OLDEST, FIRST_WITH_FLAGS, NEWEST = 38, 40, 45
GATE = 4_000_000_000
"""A start time that never comes."""
_NO_NODES = ("", "None assigned")
# In the order in which squeue prefers them to the state that they qualify.
_FLAGS = (
    *("COMPLETING", "STAGE_OUT", "CONFIGURING", "EXPEDITING", "RESIZING", "REQUEUED", "REQUEUE_FED"),
    *("REQUEUE_HOLD", "SPECIAL_EXIT", "STOPPED", "REVOKED", "RESV_DEL_HOLD", "SIGNALING"),
)


def _number(value: Any) -> Any:
    """Read a number. Later versions wrap a number, to say whether it is set."""
    return (value.get("set", True) and value.get("number")) or 0 if isinstance(value, dict) else value or 0


def _wait_status(value: Any) -> Any:
    if not (isinstance(value, dict) and "status" in value):
        return _number(value)
    signal = value.get("signal")
    code, number = _number(value.get("return_code")), _number(isinstance(signal, dict) and signal.get("id"))
    return number or (code * 256 if isinstance(code, int) else None)


def _state(value: Any) -> Any:
    if not (isinstance(value, list) and value):
        return value
    return next((flag for flag in _FLAGS if flag in value), value[0])


Number = Annotated[int, BeforeValidator(_number), Field(ge=0)]
Words = Annotated[str, BeforeValidator(lambda value: value or "")]
State = Annotated[str, BeforeValidator(_state)]


class Error(BaseModel):
    """One error in an answer."""

    error: Words = ""
    description: Words = ""


class Reply(BaseModel):
    """What every answer of slurmrestd has."""

    meta: dict[str, Any]
    errors: list[Error] = []

    @property
    def words(self) -> str:
        said = (text for error in self.errors for text in (error.error, error.description))
        return ": ".join(dict.fromkeys(filter(None, said))) or (
            "an error without words" if self.errors else ""
        )


class Paths(BaseModel):
    """The OpenAPI document, whose paths show which API versions are on offer."""

    paths: dict[str, Any]

    def versions(self, plugin: str) -> set[int]:
        found = (re.match(rf"/{plugin}/v0\.0\.([0-9]{{1,3}})/jobs", path) for path in self.paths)
        return {int(match[1]) for match in found if match}


class Ping(Reply):
    """The answer to a ping, which names Slurm's release."""

    release: Words = Field(
        default="",
        validation_alias=AliasChoices(
            AliasPath("meta", "slurm", "release"), AliasPath("meta", "Slurm", "release")
        ),
    )


class Submitted(Reply):
    """The answer to a submission."""

    job_id: Number = 0


class Job(BaseModel):
    """A job in slurmctld's listing."""

    job_id: Number
    name: Words
    user_name: Words = ""
    job_state: State
    state_reason: Words = ""
    nodes: Words = ""
    comment: Words = ""
    exit_code: Annotated[int, BeforeValidator(_wait_status)] = 0
    eligible_time: Number = 0
    start_time: Number = 0
    end_time: Number = 0
    command: Words = ""

    @property
    def token(self) -> str:
        return token_in(self.name) or token_in(self.command)

    @property
    def is_gated(self) -> bool:
        return self.eligible_time >= GATE

    def observation(self) -> Observation:
        native_id, gated = str(self.job_id), self.is_gated
        seen = states.observation(
            native_id,
            self.job_state,
            why="" if gated else self.state_reason,
            nodes=self.nodes,
            code=self.exit_code >> 8 & 255,
            signal=self.exit_code & 127,
        )
        seen = replace(seen, instance=instance_of(native_id))
        if seen.stage is Stage.WAITING:
            return replace(seen, gated=gated)
        if seen.stage is Stage.ENDED and self._never_started():
            return replace(seen, claim=Claim.SEALED, removed_while_gated=gated)
        seen = replace(seen, claim=Claim.HELD)
        return bundle.with_record(seen, self._record(seen)) if seen.stage is Stage.ENDED else seen

    def _never_started(self) -> bool:
        return (
            self.nodes in _NO_NODES
            and self.job_state in ("CANCELLED", "DEADLINE")
            and "jobferry-exit" not in self.comment
        )

    def _record(self, seen: Observation) -> Record | None:
        """Read the exit record.

        A job that fails leaves its record in the comment. Its script exits with 0 only on a success.
        """
        if record := parse_record(self.comment.rstrip("|").replace("|", "\n") + "\n", str(self.job_id)):
            return record
        if not (self.job_state == "COMPLETED" or (self.job_state == "FAILED" and seen.exit_code)):
            return None
        started, finished = (
            datetime.fromtimestamp(time, UTC) if 0 < time < GATE else None
            for time in (self.start_time, self.end_time)
        )
        return Record(exit_code=seen.exit_code or 0, signal=seen.signal, started=started, finished=finished)


class PastJob(Job):
    """A job in accounting. Some versions get its exit code wrong, so none is read."""

    user_name: Words = Field(default="", validation_alias="user")
    job_state: State = Field(validation_alias=AliasPath("state", "current"))
    comment: Words = Field(default="", validation_alias=AliasPath("comment", "job"))
    exit_code: int = Field(default=0, validation_alias="unread")
    start_time: Number = Field(default=0, validation_alias=AliasPath("time", "start"))
    end_time: Number = Field(default=0, validation_alias=AliasPath("time", "end"))


class Garbled(BaseModel):
    """A job that has a name, but whose other fields cannot be read. The rest of the answer stays usable."""

    name: str
    job_id: Any = None
    job_state: Any = Field(default=None, validation_alias=AliasChoices("job_state", "state"))
    exit_code: Any = None
    start_time: Any = Field(default=None, validation_alias=AliasChoices("start_time", "time"))
    nodes: Any = None

    def observation(self) -> Observation:
        return Observation(stage=Stage.UNKNOWN, native_state=self.model_dump_json(exclude_none=True)[:200])


class Jobs(Reply):
    """slurmctld's listing."""

    jobs: list[Annotated[Job | Garbled, Field(union_mode="left_to_right")]] | None = None


class PastJobs(Reply):
    """Accounting's answer about jobs."""

    jobs: list[Annotated[PastJob | Garbled, Field(union_mode="left_to_right")]] | None = None


class Node(BaseModel):
    """A node, with its CPUs and its state."""

    cpus: Number
    alloc_cpus: Number = 0
    state: str | list[str] = ""
    state_flags: list[str] = []

    @property
    def is_up(self) -> bool:
        return not re.search(
            "down|drain|fail|not_responding|future", f"{self.state} {self.state_flags}".lower()
        )


class Nodes(Reply):
    """The list of nodes."""

    nodes: list[Node] = []
