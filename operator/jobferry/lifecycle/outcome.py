"""Decides from the evidence whether an attempt is over, and how it ended."""

import re
from dataclasses import dataclass, replace

from jobferry.api.attempt import Attempt
from jobferry.api.status import Reason
from jobferry.api.units import format_duration
from jobferry.lifecycle.evidence import NO_REPORT, Claim, Evidence, Observation, Record, Stage

UNKNOWN_EXIT_CODE = 255
_SIGKILL_CODE = 137
# Schedulers count a limit from the allocation, a little before the command starts.
_LIMIT_TOLERANCE = 0.95
_NEW_FOLDER = (
    "It ran in a new, empty folder. If the script needs the folder that you used to submit it from, put that"
    " in spec.workingDir"
)


@dataclass(frozen=True)
class Outcome:
    """Says how an attempt ended."""

    reason: Reason
    message: str
    exit_code: int = UNKNOWN_EXIT_CODE
    signal: str | None = None
    final: bool = False
    """The command has succeeded, so no retry may run it again."""


def conclude(attempt: Attempt, evidence: Evidence, *, subject: str, delay: float) -> Outcome | None:
    """Return an attempt's outcome, or None while its command may still run or its result may still appear.

    A failure to stage inputs or outputs counts too. `subject` names the job in messages, and `delay` is how
    long a result may take to appear.
    """
    seen = evidence.observation
    outcome = _of_command(attempt, evidence, seen, subject, delay) if seen else None
    if not (outcome and seen and seen.record):
        return outcome
    record = seen.record
    if record.input_error and outcome.reason in (Reason.ERROR, Reason.START_ERROR):
        return Outcome(Reason.STAGING_FAILED, f"{subject} did not get its inputs: {record.input_error}")
    if record.lacks_submit_folder and outcome.reason in (Reason.ERROR, Reason.START_ERROR):
        outcome = replace(outcome, message=f"{outcome.message}. {_NEW_FOLDER}")
    error = record.outputs and (
        record.outputs.error or (record.outputs.under_way and "it was not waited for")
    )
    if not error:
        return outcome
    if outcome.reason is Reason.COMPLETED:
        whose = re.sub("^The ", "the ", subject)
        message = f"The command of {whose} succeeded, but its outputs were not all staged: {error}"
        # The report of the upload can be slow to show in a shared folder.
        ripe = error != NO_REPORT or evidence.steady_for(delay)
        return Outcome(Reason.STAGING_FAILED, message, final=True) if ripe else None
    succeeded = record.exit_code == 0 and not (record.warned or record.interrupted_by)
    final = succeeded and outcome.reason is not Reason.OOM_KILLED
    return replace(
        outcome, message=f"{outcome.message}. Its outputs were not all staged: {error}", final=final
    )


def _of_command(
    attempt: Attempt, evidence: Evidence, seen: Observation, subject: str, delay: float
) -> Outcome | None:
    """Return how the command itself ended, staging aside, or None if that is not known yet."""
    if seen.stage is Stage.ENDED:
        return _ended(attempt, evidence, seen, subject, overdue=evidence.steady_for(delay))
    if seen.stage is not Stage.ABSENT:
        return None
    if seen.record and evidence.steady_for(delay if seen.verdict_may_follow else 0):
        outcome = _forgotten(attempt, seen.record, subject)
        unheard = seen.detail and seen.verdict_may_follow
        return replace(outcome, message=f"{outcome.message}. {seen.detail}") if unheard else outcome
    if not seen.record and evidence.steady_for(delay) and (seen.claim is Claim.HELD or evidence.sealed):
        return Outcome(
            Reason.LOST,
            f"{subject} has been gone for {format_duration(delay)}, and there is no record of its end",
        )
    return None


def _ended(
    attempt: Attempt, evidence: Evidence, seen: Observation, subject: str, *, overdue: bool
) -> Outcome | None:
    """Return the outcome of a job that the scheduler shows as ended, or None if more evidence may come.

    It weighs the scheduler's verdict against the job's own record. `overdue` says that the record has had
    enough time to appear.
    """
    # While the claim is free, an earlier submission could still turn up and run.
    if seen.claim is Claim.FREE and not evidence.sealed and not (overdue and attempt.submission == 1):
        return None
    record = seen.record
    words = ", ".join(filter(None, [seen.native_state, seen.detail]))
    ending = f"{subject} ended{f' on {seen.node}' if seen.node else ''}: {words}"
    code = (record.exit_code if record else 0) or seen.exit_code or UNKNOWN_EXIT_CODE
    signal = (record.signal if record else None) or (seen.signal if code == seen.exit_code else None)

    if seen.reason not in (None, Reason.ERROR):
        if seen.reason is Reason.OOM_KILLED and code == _SIGKILL_CODE:
            signal = "SIGKILL"
        # Slurm gives a launch that it has broken off the code 1, which no command has returned.
        if seen.claim is Claim.SEALED and not (seen.purged or signal or seen.reason is Reason.START_ERROR):
            code = UNKNOWN_EXIT_CODE
        return Outcome(seen.reason, ending + _limit_note(attempt, seen.reason), code, signal)
    if record and (record.warned or (record.interrupted_by and seen.hides_kill_reason)):
        return _interrupted(attempt, record, f"{ending}, and its own record says")
    if record and record.start_error:
        return Outcome(Reason.START_ERROR, f"{subject} could not start: {record.start_error}", code)
    if record and record.out_of_memory:
        return _out_of_memory(attempt, record, f"{ending}, and its own record says")
    if record and record.exit_code == 0 and seen.reason is None:
        return Outcome(Reason.COMPLETED, ending, 0)
    if seen.purged:
        return Outcome(
            Reason.LOST, f"{ending}, but its folder or its claim has been removed, so no record counts"
        )
    if not record and evidence.sealed:
        return Outcome(Reason.START_ERROR, f"{ending}; the command never started", code, signal)
    # A record can be slow to show in a shared folder, and a job that a signal killed writes none.
    if record or (seen.reason is Reason.ERROR and (seen.signal or (overdue and seen.claim is Claim.HELD))):
        note = _code_note(code, signal) if record or seen.exit_code or signal else "with no known exit code"
        return Outcome(Reason.ERROR, f"{ending}, {note}", code, signal)
    return Outcome(Reason.LOST, f"{ending}, but it left no record of its exit code") if overdue else None


def _forgotten(attempt: Attempt, record: Record, subject: str) -> Outcome:
    """Return the outcome from the job's own record alone, since the scheduler no longer knows the job."""
    code = record.exit_code or UNKNOWN_EXIT_CODE
    ending = f"{subject} has left the queue, and its own record says"
    if record.warned or record.interrupted_by:
        return _interrupted(attempt, record, ending)
    if record.start_error:
        return Outcome(Reason.START_ERROR, f"{subject} could not start: {record.start_error}", code)
    if record.out_of_memory:
        return _out_of_memory(attempt, record, ending)
    if record.exit_code == 0:
        return Outcome(Reason.COMPLETED, f"{ending} exit code 0", 0)
    return Outcome(Reason.ERROR, f"{ending} {_code_note(code, record.signal)}", code, record.signal)


def _interrupted(attempt: Attempt, record: Record, ending: str) -> Outcome:
    """Return the outcome of a command that was signalled to stop: it ran out of time or was cancelled."""
    timed_out = record.warned or _reached_limit(attempt, record)
    reason = Reason.DEADLINE_EXCEEDED if timed_out else Reason.CANCELLED
    sent = "its timeLimitWarning" if record.warned else record.interrupted_by
    message = f"{ending} that it was sent {sent}{_limit_note(attempt, reason)}"
    return Outcome(reason, message, record.exit_code or UNKNOWN_EXIT_CODE, record.signal)


def _out_of_memory(attempt: Attempt, record: Record, ending: str) -> Outcome:
    message = f"{ending} that a step ran out of memory{_limit_note(attempt, Reason.OOM_KILLED)}"
    return Outcome(Reason.OOM_KILLED, message, record.exit_code or UNKNOWN_EXIT_CODE, record.signal)


def _reached_limit(attempt: Attempt, record: Record) -> bool:
    """True if the record shows that the command ran for about its whole time limit, or longer."""
    if not (attempt.time_limit and record.started and record.finished):
        return False
    return (record.finished - record.started).total_seconds() + 1 >= attempt.time_limit * _LIMIT_TOLERANCE


def _code_note(code: int, signal: str | None) -> str:
    return f"exit code {code}" + (f" ({signal})" if signal else "")


def _limit_note(attempt: Attempt, reason: Reason) -> str:
    """Return a note on how much memory or time the attempt asked for, if it ran out of that."""
    if reason is Reason.OOM_KILLED and attempt.memory:
        return f" (asked for {attempt.memory})"
    if reason is Reason.DEADLINE_EXCEEDED and attempt.time_limit:
        return f" (asked for {format_duration(attempt.time_limit)})"
    return ""
