"""Brings an array's tasks in line with its rows and with the arrays that it follows, before each decision."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace

from jobferry import clock
from jobferry.api import indexes
from jobferry.api.job import BatchJob
from jobferry.api.keys import folder_name
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.api.tasks import ArrayState, Failure
from jobferry.controller.job import keys
from jobferry.controller.job.counterparts import Counterparts, Followed
from jobferry.controller.job.references import References
from jobferry.controller.job.rows import ArrayRows, RowSet, from_spec
from jobferry.controller.job.task_folders import TaskFolders
from jobferry.errors import BackendError, Refusal
from jobferry.jobscript.reading import Unreadable
from jobferry.kube.client import Api
from jobferry.lifecycle import edits
from jobferry.lifecycle.array import resets
from jobferry.lifecycle.decide import is_over, upcoming
from jobferry.lifecycle.decision import TaskView
from jobferry.lifecycle.evidence import Refused, Retryable
from jobferry.lifecycle.outcome import UNKNOWN_EXIT_CODE

Verdict = Refused | Retryable | None
Aside = Callable[[], AbstractAsyncContextManager[None]]

_TIDYING = Retryable(
    Reason.SUBMITTING, "The folders of tasks whose results no longer count are being set aside"
)


@dataclass(frozen=True)
class Revised:
    """Holds a job with its tasks brought up to date, and what the lifecycle needs to know of them."""

    job: BatchJob
    verdict: Verdict
    """Why its dependencies keep it from starting."""
    view: TaskView = field(default_factory=TaskView)
    note: str = ""
    """Says what an edit of the rows has changed."""
    look_again: bool = False
    """It waits for something that is not watched."""


class TaskReviser:
    """Resets one array's tasks as edits and counterparts call for, and says which tasks may start."""

    def __init__(self, api: Api, rows: ArrayRows, folders: TaskFolders) -> None:
        self._rows, self._folders = rows, folders
        self._counterparts = Counterparts(defaultdict(lambda: ArrayRows(api, folders)))
        self._rows_on_site: str | None = None

    async def revise(self, job: BatchJob, verdict: Verdict, references: References, aside: Aside) -> Revised:
        """Return the job to decide on. Sites are asked inside `aside`."""
        spec, over = job.spec, is_over(job, verdict)
        if job.metadata.deletion_timestamp:
            return Revised(job, verdict)
        planned = job if over else job.but(status=upcoming(job))
        if not (state := planned.status.array):
            if over and _may_be_mended(job):
                return await self.revise(_started_over(job), verdict, references, aside)
            if over or verdict or not spec.per_task:
                return Revised(job, verdict)
            return replace(await self._before_the_first_task(planned, references), job=job)
        edited = resets.must_read_rows(spec, state) or resets.asked_again(spec, state)
        goes_on = not over and (state.key or state.resets)
        has_failed_for_good = over and spec.cancel and job.status.phase is Phase.FAILED
        if not (edited or goes_on or spec.per_task or state.unmet) or has_failed_for_good:
            return Revised(job, verdict)
        revised = await self._under_way(planned, state, verdict, references, aside)
        after, is_current = revised.job.status.array or state, revised.view.is_current
        if spec.cancel:
            # The changes wait until the cancel is lifted, but what they outdate is no success any more.
            is_current = is_current and after.revision == state.revision
            return Revised(job, verdict, replace(revised.view, is_current=is_current))
        has_changed = (after.revision, after.unmet) != (state.revision, state.unmet)
        if over and is_current and not has_changed:
            return replace(revised, look_again=False)
        if planned.status.expired and is_current and (has_changed or after.untried):
            return await self.revise(_started_over(job), verdict, references, aside)
        status = resets.reopened(revised.job.status) if over else revised.job.status
        return replace(revised, job=job.but(status=status))

    async def _before_the_first_task(self, job: BatchJob, references: References) -> Revised:
        """Have an array wait as a whole until a task may start, so that it can still adopt a run."""
        try:
            table = await self._rows.of(job, references)
            followed = await self._counterparts.follow(job, table, references)
        except Refusal as refusal:
            return Revised(job, Retryable(Reason.MISSING_REFERENCE, str(refusal)), look_again=True)
        everything = indexes.below(table.count)
        if followed.hopeless == everything:
            return Revised(
                job, Refused(Reason.DEPENDENCY_FAILED, f"No task can start. {followed.why_unmet(1)}")
            )
        view = TaskView(ready=followed.ready, wait=followed.wait, upstreams=followed.upstreams)
        return Revised(job, None if followed.ready & everything else followed.wait, view)

    async def _under_way(
        self, job: BatchJob, state: ArrayState, verdict: Verdict, references: References, aside: Aside
    ) -> Revised:
        """Revise an array that has begun. While rows cannot be read, it changes and starts nothing."""
        spec, status, view = job.spec, job.status, TaskView(ready=0)
        must_read = resets.must_read_rows(spec, state)
        try:
            table = await self._rows.of_run(job, references)
            view = replace(view, keys=_keys(table, state))
            if edits.work_changed(spec, status):
                return Revised(job, verdict, view)
            state, trouble = await self._tidied(job, state, table, aside)
            followed = await self._counterparts.follow(job, table, references)
            # A job that was cancelled or refused comes back only for an edit.
            follows = not (status.finished and state.halted)
            note, tasks = "", 0
            if must_read or (follows and state.key and followed.moved_on and spec.update_policy != "Ignore"):
                must_read = True
                table, state, tasks, note = await self._with_edited_rows(job, state, table, references)
                followed = await self._counterparts.follow(job, table, references)
        except Refusal as refusal:
            wait = Retryable(Reason.MISSING_REFERENCE, str(refusal))
            is_current = not (must_read or resets.asked_again(spec, state))
            return Revised(job, verdict, replace(view, wait=wait, is_current=is_current), look_again=True)
        if tasks := tasks | resets.asked_again(spec, state):
            state, follows = state.but(halted=None, rerun=resets.rerun_of(spec) or state.rerun), True
        if follows:
            status, state = _following(job, state, tasks, followed, is_settled=verdict is None)
        view = TaskView(keys=_keys(table, state), why_unmet=followed.why_unmet(state.unmet))
        if verdict and (spec.per_task or state.resets):
            state = state if status.finished else _halted_by(verdict, state)
            view = replace(view, ready=0, wait=Retryable(Reason.WAITING_FOR_DEPENDENCY, verdict.message))
        else:
            awaited = (state.untried | state.waiting) & ~followed.ready
            tidying = _TIDYING if state.stale & ~state.live else None
            view = replace(
                view, ready=followed.ready, wait=trouble or (followed.wait if awaited else tidying)
            )
        return Revised(job.but(status=status.but(array=state)), verdict, view, note, look_again=bool(trouble))

    async def _with_edited_rows(
        self, job: BatchJob, state: ArrayState, table: RowSet, references: References
    ) -> tuple[RowSet, ArrayState, int, str]:
        """Read the rows again. Return them, the state with them, the tasks to reset, and a note."""
        assert state.key
        read = await from_spec(job, references)
        if not read.rows:
            raise Refusal("The run has rows with a key, but spec.array has no rows now; change spec.runId")
        merged = keys.merged(table.rows, state.dropped, read.rows, state.key)
        table, tasks = RowSet.of(merged.rows), merged.added | merged.changed | merged.removed
        await self._rows.keep(job, table)
        state = resets.with_retry(job.spec, state).but(
            total=table.count,
            rows=table.digest,
            source=resets.source_of(job.spec),
            dropped=state.dropped & ~merged.added | merged.removed,
        )
        return table, state, tasks, ". ".join(filter(None, [str(merged), read.note])) if tasks else ""

    async def _tidied(
        self, job: BatchJob, state: ArrayState, table: RowSet, aside: Aside
    ) -> tuple[ArrayState, Retryable | None]:
        """Set aside the folders of the tasks that the saved status has as stale, and that have ended."""
        due = 0 if job.status.finished else state.stale & ~state.live
        is_new = bool(state.key and (due or state.batches) and table.digest != self._rows_on_site)
        if not (due or is_new) or job.spec.cancel:
            return state, None
        # The tasks that a script's own directive makes share one folder.
        own = indexes.members(0 if state.from_script else due & indexes.below(table.count))
        names = [folder_name(table.rows[index][state.key]) if state.key else str(index) for index in own]
        try:
            async with aside():
                if is_new and await self._folders.keep_rows(job, table.digest or "", table.packed()):
                    self._rows_on_site = table.digest
                if due:
                    await self._folders.set_aside(job, names, state.revision or 0)
        except (BackendError, Unreadable) as error:
            message = f"The folders of tasks whose results no longer count cannot be set aside: {error}"
            return state, Retryable(Reason.BACKEND_NOT_READY, message) if due else None
        return state.but(stale=state.stale & ~due), None


def _following(
    job: BatchJob, state: ArrayState, tasks: int, followed: Followed, *, is_settled: bool
) -> tuple[JobStatus, ArrayState]:
    """Reset these tasks and those whose counterparts were reset, and fail those whose counterparts have."""
    status, known = job.status, {one.name: one for one in job.status.upstreams or ()}
    follow = state.remaining | state.succeeded
    if job.spec.update_policy == "Ignore":
        has_read = state.succeeded | state.started
        outdated = {name for name, replaced in followed.replaced.items() if replaced & has_read}
        status = status.but(outdated_by=sorted({*(status.outdated_by or ()), *outdated}) or None)
        # A queued task must not start while its counterpart is being made again.
        follow = state.live & ~state.started
    for replaced in followed.replaced.values():
        tasks |= replaced & follow & ~state.dropped
    known |= {one.name: one for one in followed.upstreams}
    state = resets.reset(state, tasks, clock.now())
    if is_settled and followed.is_known:
        state = resets.with_unmet(state, followed.hopeless)
    return status.but(upstreams=[*known.values()] or None), state


def _keys(table: RowSet, state: ArrayState) -> list[str]:
    return [row[state.key] for row in table.rows] if state.key else []


def _halted_by(verdict: Refused | Retryable, state: ArrayState) -> ArrayState:
    """End an array whose remaining tasks wait only for a dependency that has failed."""
    if isinstance(verdict, Retryable) or state.batches or state.halted or not state.untried | state.waiting:
        return state
    return state.but(
        halted=Failure(reason=verdict.reason, message=verdict.message, exit_code=UNKNOWN_EXIT_CODE)
    )


def _may_be_mended(job: BatchJob) -> bool:
    """True if an array with a key was refused, and has been edited since. No hash covers its rows."""
    edited = job.status.observed_generation != job.metadata.generation
    return bool(job.key_column and edited and job.status.reason == Reason.REJECTED and not job.spec.cancel)


def _started_over(job: BatchJob) -> BatchJob:
    return job.but(status=edits.start_over(job.spec, job.status))
