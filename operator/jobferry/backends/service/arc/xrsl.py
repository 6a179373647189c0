"""A job's description in xRSL."""

import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from jobferry.api import units
from jobferry.api.token import ISSUED_TOKEN
from jobferry.backends.contract import Launch
from jobferry.backends.scheduler.driver import JobTraits
from jobferry.errors import Refusal
from jobferry.plan import fields
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.native import Option

SCRIPT, GATE = "job", "gate"
"""ARC holds a job back until both are uploaded."""
JOB_ID = "arc"
"""In its claim and its record. Each job has a folder of its own, and is not told its id."""
# The LRMS's limit includes unpacking and the job's record, and must not come first.
_TIME_MARGIN = 60
_RELATIONS = (
    *("architecture", "cputime", "exclusiveexecution", "lifetime", "middleware", "nodeaccess", "notify"),
    *("opsys", "priority", "runtimeenvironment", "starttime"),
)
_RELATION = re.compile(r'\(?\s*(\w+)\s*(>=|<=|!=|[=<>])\s*(?:"([^"]*)"|([^\s"()]+))\s*\)?')
_NAME = re.compile(rf"({ISSUED_TOKEN})-([0-9a-f]{{12}})-([0-9]{{1,9}})-([0-9]{{1,9}})-([0-9]{{1,9}})")


@dataclass(frozen=True)
class Name:
    """The name of an ARC job. It leads from a BatchJob to all of its ARC jobs, which status forgets."""

    token: str
    label: str
    run: int
    index: int
    attempt: int

    @classmethod
    def of(cls, launch: Launch) -> "Name":
        plan, handle = launch.plan, launch.handle
        return cls(
            handle.token,
            label(handle.folder or ""),
            plan.job.status.run or 1,
            launch.handle.index or 0,
            plan.attempt,
        )

    @classmethod
    def parse(cls, text: str) -> "Name | None":
        parts = _NAME.fullmatch(text)
        return cls(parts[1], parts[2], *map(int, parts.groups()[2:])) if parts else None

    def __str__(self) -> str:
        return "-".join(map(str, vars(self).values()))


def label(folder: str) -> str:
    return hashlib.sha256(folder.encode()).hexdigest()[:12]


def _relation(name: str, value: object, operator: str = "=") -> str:
    text = str(value).replace('"', '""')
    return f'({name}{operator}"{text}")'


def _split(words: Sequence[str]) -> list[Option]:
    """Parse `nativeArgs` as relations of xRSL. Raises `Refusal`."""
    options = []
    for word in words:
        parts = _RELATION.fullmatch(word)
        if not (parts and parts[1].lower() in _RELATIONS):
            raise Refusal(
                f'{word!r} is not one relation of xRSL, such as (runtimeenvironment="ENV/GPU"),'
                f" on any of {', '.join(_RELATIONS)}"
            )
        value = parts[4] or parts[3]
        options.append(Option((_relation(parts[1].lower(), value, parts[2]),), value=value))
    return options


class Traits(JobTraits):
    """What the job script must know of ARC."""

    capabilities = Capabilities(
        honours=fields.BY_JOB_SCRIPT | {"queue", "nativeArgs"} | fields.resources("disk"),
        split_options=_split,
        shares_folder=False,
    )
    job_id = JOB_ID


def description(launch: Launch) -> str:
    """Build the xRSL text that submits an attempt."""
    plan = launch.plan
    cpus, disk = plan.cpus or 1, plan.resources.disk
    values = {
        "executable": SCRIPT,
        "jobname": Name.of(launch),
        "stderr": "errors",
        "queue": plan.queue,
        "count": cpus,
        "countpernode": cpus > 1 and cpus,
        # ARC multiplies it by the count.
        "memory": plan.memory_mb and math.ceil(plan.memory_mb / cpus),
        "disk": disk and units.mebibytes(disk),
        "walltime": plan.time_limit and math.ceil(plan.time_limit) + _TIME_MARGIN,
    }
    relations = [_relation(name, value) for name, value in values.items() if value]
    files = f'(inputfiles=("{SCRIPT}" "")("{GATE}" ""))(outputfiles=("jobs/" "")("spent/" "")("errors" ""))'
    return "\n".join(["&", *relations, files, *plan.native_words, ""])
