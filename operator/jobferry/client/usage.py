"""What teams have used in a period. A team is a namespace."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from jobferry.api.backend import ClusterBatchBackend
from jobferry.api.charges import Amount
from jobferry.client.access import Access
from jobferry.client.errors import JobferryError
from jobferry.client.session import Session
from jobferry.kube.client import BACKENDS, CLUSTER_BACKENDS, JOBS, NAMESPACES, ApiError, Object

Grouping = Literal["team", "backend", "job"]
Row = dict[str, str | float | None]

_COLUMNS: dict[Grouping, tuple[str, ...]] = {
    "team": ("team",),
    "backend": ("team", "backend"),
    "job": ("team", "backend", "job"),
}
_TEAMS_AT_ONCE = 4
_HOUR, _GIB = 3600, 1024


@dataclass(frozen=True)
class UsageReport:
    """What attempts that have ended used in a period."""

    since: datetime
    until: datetime
    by: Grouping
    rows: list[Row]
    """Hours of CPUs, GiB and GPUs, and efficiencies from 0 to 1. What was not measured is None."""
    running: int
    """The jobs that run now. Their present attempts are not counted yet."""
    gaps: list[str]
    """What could not be read, and so is missing from the rows."""

    @property
    def columns(self) -> list[str]:
        return [*_COLUMNS[self.by], *_figures({})]


async def report(
    session: Session, since: datetime, until: datetime, by: Grouping, *, everywhere: bool
) -> UsageReport:
    """Ask the operator for the sums of the session's namespace, or of each namespace."""
    if since >= until:
        raise JobferryError(f"The period must begin before it ends, but it is {since} to {until}", 2)
    query = {"since": int(since.timestamp()), "until": int(until.timestamp()), "jobs": by == "job" or None}
    turns = asyncio.Semaphore(_TEAMS_AT_ONCE)

    async def ask(team: str) -> Object:
        try:
            async with turns, Access(replace(session, namespace=team), report="usage") as access:
                return await access.get("usage", query)
        except ApiError as error:
            if not everywhere:
                raise
            return {"rows": [], "running": 0, "gaps": [str(error)]}

    teams = await _teams(session) if everywhere else [session.namespace]
    answers = dict(zip(teams, await asyncio.gather(*map(ask, teams)), strict=True))
    sums: dict[tuple[str, ...], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for team, answer in answers.items():
        for row in answer["rows"]:
            for name, amount in row["amounts"].items():
                sums[(team, row["backend"], row["job"])[: len(_COLUMNS[by])]][name] += amount
    return UsageReport(
        since,
        until,
        by,
        [{**dict(zip(_COLUMNS[by], key, strict=True)), **_figures(sums[key])} for key in sorted(sums)],
        sum(answer["running"] for answer in answers.values()),
        [f"Namespace {team}, {gap}" for team, answer in answers.items() for gap in answer["gaps"]],
    )


async def _teams(session: Session) -> Sequence[str]:
    """Return the namespaces that have a job, or a backend on whose site they may have had one."""
    api = session.api
    bodies = [ClusterBatchBackend.model_validate(one) for one in await api.list(CLUSTER_BACKENDS)]
    selectors = [one.spec.namespace_selector for one in bodies if one.spec.namespace_selector]
    teams = {
        one["metadata"]["name"]
        for one in await api.list(NAMESPACES)
        if any(selector.matches(one["metadata"].get("labels", {})) for selector in selectors)
    }
    for resource in (JOBS, BACKENDS):
        teams |= {one["metadata"]["namespace"] async for page in api.pages(resource) for one in page["items"]}
    return sorted(teams)


def _figures(sums: Mapping[str, float]) -> Row:
    def resource(name: str, unit: str, size: int, asked: Amount, used: Amount, unmeasured: Amount) -> Row:
        measured = sums.get(asked, 0) - sums.get(unmeasured, 0)
        is_known = measured > 0.001 or sums.get(used)
        return {
            f"{name}_{unit}": round(sums.get(asked, 0) / size, 6),
            f"{name}_used_{unit}": round(sums.get(used, 0) / size, 6) if is_known else None,
            f"{name}_efficiency": round(sums.get(used, 0) / measured, 4) if measured > 0.001 else None,
        }

    return {
        "attempts": round(sums.get(Amount.ATTEMPTS, 0)),
        "wall_hours": round(sums.get(Amount.WALL, 0) / _HOUR, 6),
        **resource("cpu", "hours", _HOUR, Amount.CPU, Amount.CPU_USED, Amount.CPU_UNMEASURED),
        **resource(
            "memory", "gib_hours", _HOUR * _GIB, Amount.MEMORY, Amount.MEMORY_USED, Amount.MEMORY_UNMEASURED
        ),
        **resource("gpu", "hours", _HOUR, Amount.GPU, Amount.GPU_USED, Amount.GPU_UNMEASURED),
    }
