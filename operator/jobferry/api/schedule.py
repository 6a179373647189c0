"""The CronBatchJob resource."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jobferry.api.job import JobSpec
from jobferry.api.meta import Condition, Metadata
from jobferry.api.schema import Model, explained, rule

MAX_NAME = 52
"""As for a CronJob. With its suffix, a job's name then fits in a label."""

Limit = Annotated[int, Field(ge=0, le=2**31 - 1)]
_SCHEDULE = explained(r"^\s*(@[a-z]+|\S+(\s+\S+){4})\s*$", 'five fields such as "30 2 * * 1-5", or @daily')


class TemplateMetadata(Model):
    """The labels and annotations of each job."""

    labels: dict[str, str] = Field(default_factory=dict)
    """Labels for each job."""
    annotations: dict[str, str] = Field(default_factory=dict)
    """Annotations for each job."""


class JobTemplate(Model):
    """The BatchJob that each tick makes."""

    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    """Its labels and annotations."""
    spec: JobSpec
    """What it runs, and how. An edit reaches only later jobs."""


class ScheduleSpec(Model):
    """When a CronBatchJob makes a job, and what it keeps."""

    schedule: Annotated[str, Field(max_length=512, json_schema_extra={"pattern": _SCHEDULE})]
    """The minute, hour, day of the month, month and day of the week, as in cron. Or a word such as @daily."""
    time_zone: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """The schedule's time zone, such as Europe/Oslo. By default, UTC."""
    job_template: JobTemplate
    """The BatchJob that each tick makes."""
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    """While an earlier job is unfinished: start anyway (Allow, the default), wait (Forbid), or cancel it."""
    starting_deadline_seconds: Limit | None = None
    """How late a tick's job may be made. By default, until the next tick."""
    suspend: bool = False
    """Make no further jobs. Those that exist go on."""
    successful_jobs_history_limit: Limit = 3
    """How many jobs that have succeeded are kept. By default, 3."""
    failed_jobs_history_limit: Limit = 1
    """How many jobs that have failed are kept. By default, 1."""


class ScheduleStatus(Model):
    """The state of a CronBatchJob. The fields marked Internal are the operator's own."""

    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    conditions: list[Condition] = Field(default_factory=list)
    """Ready, and Stalled while the schedule cannot be read."""
    active: list[str] | None = None
    """The names of its first hundred unfinished jobs."""
    last_schedule_time: datetime | None = None
    """The latest tick that made a job."""
    last_successful_time: datetime | None = None
    """When one of its jobs last succeeded."""
    next_schedule_time: datetime | None = None
    """The next tick. It is absent while the schedule is suspended."""
    settled_until: datetime | None = None
    """Internal. No tick up to this time gets a job any more."""
    last_job_uid: str | None = None
    """Internal. The one job that may start for the latest tick."""
    followed: str | None = None
    """Internal. The time zone and the schedule as they were last seen."""


class CronBatchJob(Model):
    """Makes a BatchJob at set times, as a CronJob makes a Job."""

    rules: ClassVar = [
        rule(
            f"size(self.metadata.name) <= {MAX_NAME}",
            f"the name may have at most {MAX_NAME} characters, such as nightly",
        )
    ]

    metadata: Metadata
    spec: ScheduleSpec
    """When to make a job, and which."""
    status: ScheduleStatus = Field(default_factory=ScheduleStatus)
    """The last and the next tick."""
