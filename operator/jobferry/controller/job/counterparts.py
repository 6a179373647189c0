"""Reads the arrays that an array follows task by task, and says what their states mean for its tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from jobferry.api import formats, indexes
from jobferry.api.job import BatchJob
from jobferry.api.status import Reason
from jobferry.api.versions import UpstreamRun
from jobferry.controller.job import dependents, pairing
from jobferry.controller.job.pairing import Pairing
from jobferry.controller.job.references import References
from jobferry.controller.job.rows import ArrayRows, RowSet
from jobferry.lifecycle import edits, reruns
from jobferry.lifecycle.array import resets
from jobferry.lifecycle.evidence import Retryable


@dataclass
class Followed:
    """Sums up the arrays that one array follows. Its sets are of that array's own tasks."""

    ready: int = -1
    """Those whose counterparts have all succeeded."""
    hopeless: int = 0
    """Those with a counterpart that has failed or does not exist."""
    replaced: dict[str, int] = field(default_factory=dict)
    """By job, those whose counterpart has been reset since the status last took note."""
    upstreams: tuple[UpstreamRun, ...] = ()
    """What the status is to take note of."""
    is_known: bool = True
    """False if one of the arrays is missing, or is about to change."""
    wait: Retryable | None = None
    pairings: list[Pairing] = field(default_factory=list)

    @property
    def moved_on(self) -> bool:
        """True if one of the arrays has reset tasks, whether or not they are followed."""
        return bool(self.replaced)

    def why_unmet(self, tasks: int) -> str:
        """Say why the first of these hopeless tasks cannot start."""
        index = next(indexes.members(tasks), 0)
        causes = (one.why_hopeless(index) for one in self.pairings if one.hopeless >> index & 1)
        return next(causes, "Its counterpart has failed") if tasks else ""


class Counterparts:
    """Follows the arrays that one job names with `perTask`, and keeps their rows between reconciles."""

    def __init__(self, rows: Mapping[str, ArrayRows]) -> None:
        self._rows = rows

    async def follow(self, job: BatchJob, table: RowSet, references: References) -> Followed:
        """Read the arrays as they are now, and give `references` the pairings. Raises `Refusal`."""
        followed, names = Followed(), job.spec.per_task
        noted = {one.name: one for one in job.status.upstreams or () if one.per_task}
        if names:
            message = f"Its tasks wait for their counterparts in {', '.join(names)}"
            followed.wait = Retryable(Reason.WAITING_FOR_DEPENDENCY, message)
        for name in names:
            found = await self._pair(job, table, name, references)
            before = noted.get(name)
            is_same = found is not None and (before is None or before.but(revision=None) == found[1])
            if found is None or not (is_same or job.spec.update_policy == "Ignore"):
                followed.ready, followed.is_known = 0, False
                continue
            one, run = found
            references.pairings[name] = one
            followed.pairings.append(one)
            followed.ready &= one.ready
            followed.hopeless |= one.hopeless
            if is_same:
                followed.upstreams += (run.but(revision=one.state.revision),)
            if is_same and before and (tasks := resets.reset_since(one.state, before.revision)):
                followed.replaced[name] = one.following(tasks)
        return followed

    async def _pair(
        self, job: BatchJob, table: RowSet, name: str, references: References
    ) -> tuple[Pairing, UpstreamRun] | None:
        """Pair the tasks with those of one array. None unless its status tells of its current work."""
        body = await references.job(name)
        if not body or formats.later_status(body):
            return None
        summary, other = dependents.summary(body), reruns.applied(BatchJob.model_validate(body))
        state = other.status.array
        if not (state and summary.array and summary.has_tasks) or summary.leaving:
            return None
        if not other.status.finished and edits.work_changed(other.spec, other.status):
            return None
        if not other.status.finished and resets.must_read_rows(other.spec, state):
            return None
        rows = (await self._rows[name].of_run(other, references)).rows
        found = pairing.counterparts(table.count, table.rows, job.key_column, state, rows, name)
        return Pairing(other, state, rows, found), summary.array
