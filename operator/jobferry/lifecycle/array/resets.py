"""Has single tasks of an array run again within their run, or leave it.

That happens when a row with a key is edited, when a task's counterpart is reset, and for `spec.rerunTasks`.
"""

from datetime import datetime

from jobferry.api import indexes
from jobferry.api.job import JobSpec
from jobferry.api.status import JobStatus, Phase, Reason
from jobferry.api.tasks import ArrayState, Cohort, Reset
from jobferry.lifecycle import edits, reruns

_KEPT_RESETS = 8


def source_of(spec: JobSpec) -> str:
    """Return the `source` for rows that are read now."""
    rows = edits.values_of(spec, {"array": {"items", "items_from"}})
    return f"{edits.digest(rows)}-{edits.digest(spec.retry_id)}"


def must_read_rows(spec: JobSpec, state: ArrayState) -> bool:
    """True if the array has a key, and its rows have been edited or a new `retryId` asks for a look."""
    if not state.key:
        return False
    old, new = (state.source or "").partition("-"), source_of(spec).partition("-")
    return old[2] != new[2] if spec.update_policy == "Ignore" else old != new


def with_retry(spec: JobSpec, state: ArrayState) -> ArrayState:
    """Give the tasks that have failed another turn, if `retryId` has changed since the rows were read."""
    if (state.source or "").endswith(edits.digest(spec.retry_id)):
        return state
    return state.but(skipped=state.skipped | state.failed & ~state.unmet, failure=None)


def rerun_of(spec: JobSpec) -> str | None:
    """Return the digest of `spec.rerunTasks`, and that of the one which `jobferry rerun` has written over."""
    if not spec.rerun_tasks:
        return None
    return "-".join(
        filter(None, [edits.digest(spec.rerun_tasks.to_json()), reruns.base(spec.rerun_tasks.id)])
    )


def next_rerun_id(spec: JobSpec, now: datetime) -> str:
    """Return the id for the `rerunTasks` of `jobferry rerun`. It names the one that a sync may put back."""
    base = reruns.base(spec.rerun_tasks.id) if spec.rerun_tasks else None
    return reruns.next_id(rerun_of(spec) or "" if base is None else base, now)


def asked_again(spec: JobSpec, state: ArrayState) -> int:
    """Return the tasks of a `spec.rerunTasks` that has not been carried out. Its removal asks for nothing."""
    if not spec.rerun_tasks or edits.digest(spec.rerun_tasks.to_json()) in (state.rerun or ""):
        return 0
    return indexes.unpack(spec.rerun_tasks.indexes) & indexes.below(state.total) & ~state.dropped


def reset(state: ArrayState, tasks: int, now: datetime) -> ArrayState:
    """Void what these tasks have done. Each gets a new turn, unless it is among the dropped ones."""
    if not tasks:
        return state
    resets = [*(state.resets or ())]
    resets.append(Reset(revision=max(int(now.timestamp()), (state.revision or 0) + 1), indexes=tasks))
    # An array that has missed the oldest then repeats too many tasks, but never too few.
    if len(resets) > _KEPT_RESETS:
        resets[:2] = [resets[1].but(indexes=resets[0].indexes | resets[1].indexes)]
    return state.but(
        remaining=(state.remaining | tasks) & ~state.dropped,
        skipped=(state.skipped | tasks) & indexes.below(state.cursor) & ~state.dropped,
        unmet=state.unmet & ~tasks,
        stale=state.stale | tasks,
        cohorts=_cohorts_without(state, tasks),
        failure=None if state.failure and tasks >> state.failure.index & 1 else state.failure,
        resets=resets,
    )


def reset_since(state: ArrayState, revision: int | None) -> int:
    """Return the tasks that have been reset after this revision."""
    tasks = 0
    for one in state.resets or ():
        tasks |= one.indexes if one.revision > (revision or 0) else 0
    return tasks


def with_unmet(state: ArrayState, hopeless: int) -> ArrayState:
    """Fail the hopeless tasks that wait for a turn, and let those wait again that no longer are."""
    if waiting := state.waiting & hopeless:
        state = state.but(cohorts=_cohorts_without(state, waiting), skipped=state.skipped | waiting)
    return state.but(unmet=(state.untried | state.unmet) & hopeless)


def _cohorts_without(state: ArrayState, tasks: int) -> list[Cohort]:
    return [one.but(indexes=one.indexes & ~tasks) for one in state.cohorts if one.indexes & ~tasks]


def reopened(status: JobStatus) -> JobStatus:
    """Return a finished array's status as that of one under way. Its other failed tasks stay failed."""
    array = status.array
    assert array
    failure = array.failure if array.failure and array.failure.token else None
    return status.but(
        phase=Phase.PENDING,
        reason=Reason.SUBMITTING,
        exit_code=None,
        signal=None,
        finish_time=None,
        log_tail=status.log_tail if failure else None,
        array=array.but(failure=failure),
    )
