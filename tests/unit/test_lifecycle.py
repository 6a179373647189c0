from dataclasses import replace
from datetime import timedelta

import pytest

from jobferry.api import names
from jobferry.api.status import Reason
from jobferry.lifecycle.conditions import MAX_MESSAGE
from jobferry.lifecycle.decide import decide
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import (
    Ambiguous,
    Claim,
    Evidence,
    Observation,
    Record,
    Refused,
    Retryable,
    Stage,
)
from tests.unit.builders import DELAY, NOW, PLACE, TOKEN, VIEW, delete, edit, job, listed

NEXT_TOKEN = "jfmnopqrstuvwx"
NOTHING = Evidence()
WAITING = Observation(stage=Stage.WAITING, native_id="7", native_state="PENDING", detail="Priority")
RUNNING = Observation(stage=Stage.RUNNING, native_id="7", native_state="RUNNING")
ABSENT = Observation(stage=Stage.ABSENT)
NOT_READY = Retryable(Reason.BACKEND_NOT_READY, "down")


def step(before, evidence=NOTHING, view=VIEW, token=NEXT_TOKEN, now=NOW):
    decision = decide(before, view, dict.fromkeys([TOKEN, NEXT_TOKEN], evidence), now=now, token=token)
    return before.but(status=decision.status), decision.action


def ended(reason=None, record=None, claim=Claim.HELD, **more):
    return Observation(stage=Stage.ENDED, native_id="7", reason=reason, record=record, claim=claim, **more)


def gone(record=None, **more):
    return replace(ABSENT, claim=Claim.HELD, record=record, **more)


def code(number, lasted=0, **more):
    return Record(exit_code=number, started=NOW, finished=NOW + timedelta(seconds=lasted), **more)


def result(after):
    return after.status.reason, after.status.exit_code, after.status.signal


RECORDED = step(job(), token=TOKEN)[0]
QUEUED = step(RECORDED, listed(WAITING))[0]
STARTED = step(QUEUED, listed(RUNNING))[0]
SUCCEEDED = step(STARTED, listed(ended(record=code(0))))[0]
FAILED = step(STARTED, listed(ended(Reason.ERROR, code(3))))[0]

AT_ONCE, TWICE, OVERDUE = (0,), (0, 1), (0, DELAY)
TOO_SOON = {AT_ONCE: None, TWICE: AT_ONCE, OVERDUE: (0, 1, DELAY - 1)}


@pytest.mark.parametrize(
    ("seen", "listings", "expected"),
    [
        (ended(None, code(0)), AT_ONCE, ("Completed", 0, None)),
        (ended(None, code(99)), AT_ONCE, ("Error", 99, None)),
        (ended(Reason.ERROR, code(137), exit_code=9), AT_ONCE, ("Error", 137, None)),
        (ended(Reason.ERROR, code(139, signal="SIGSEGV")), AT_ONCE, ("Error", 139, "SIGSEGV")),
        (ended(Reason.ERROR, code(0), exit_code=0), AT_ONCE, ("Error", 255, None)),
        (ended(Reason.ERROR, exit_code=137, signal="SIGKILL"), AT_ONCE, ("Error", 137, "SIGKILL")),
        (ended(Reason.ERROR, exit_code=3), OVERDUE, ("Error", 3, None)),
        (ended(Reason.OOM_KILLED, code(137)), AT_ONCE, ("OOMKilled", 137, "SIGKILL")),
        (ended(Reason.OOM_KILLED, code(0)), AT_ONCE, ("OOMKilled", 255, None)),
        (ended(None, code(0, out_of_memory=True)), AT_ONCE, ("OOMKilled", 255, None)),
        (ended(Reason.ERROR, code(1, out_of_memory=True)), AT_ONCE, ("OOMKilled", 1, None)),
        (ended(Reason.DEADLINE_EXCEEDED, code(0), exit_code=0), AT_ONCE, ("DeadlineExceeded", 255, None)),
        (ended(Reason.CANCELLED, code(143, signal="SIGTERM")), AT_ONCE, ("Cancelled", 143, "SIGTERM")),
        (ended(Reason.PREEMPTED, code(0)), AT_ONCE, ("Preempted", 255, None)),
        (ended(Reason.NODE_LOST, exit_code=0), AT_ONCE, ("NodeLost", 255, None)),
        (ended(Reason.ERROR, code(127, start_error="no bwa")), AT_ONCE, ("StartError", 127, None)),
        (ended(Reason.CANCELLED, claim=Claim.SEALED, exit_code=1), AT_ONCE, ("Cancelled", 255, None)),
        (ended(None, claim=Claim.SEALED, exit_code=0), AT_ONCE, ("StartError", 255, None)),
        (ended(Reason.ERROR, claim=Claim.SEALED, purged=True, exit_code=1), AT_ONCE, ("Lost", 255, None)),
        (ended(Reason.ERROR, claim=Claim.FREE, exit_code=1), OVERDUE, ("Lost", 255, None)),
        (ended(None, exit_code=0), OVERDUE, ("Lost", 255, None)),
        (gone(), OVERDUE, ("Lost", 255, None)),
        (gone(code(0)), TWICE, ("Completed", 0, None)),
        (gone(code(0), verdict_may_follow=True), OVERDUE, ("Completed", 0, None)),
        (gone(code(3)), TWICE, ("Error", 3, None)),
        (gone(code(255, start_error="no folder")), TWICE, ("StartError", 255, None)),
        (gone(code(0, 5, interrupted_by="SIGTERM")), TWICE, ("Cancelled", 255, None)),
        (gone(code(143, 600, interrupted_by="SIGTERM")), TWICE, ("DeadlineExceeded", 143, None)),
    ],
)
def test_each_ending_has_its_outcome_and_has_it_no_sooner(seen, listings, expected):
    assert result(step(STARTED, listed(seen, *listings))[0]) == expected
    if earlier := TOO_SOON[listings]:
        assert not step(STARTED, listed(seen, *earlier))[0].status.finished


@pytest.mark.parametrize("stage", [Stage.UNKNOWN, Stage.ENDING, Stage.SUSPENDED, Stage.RUNNING])
def test_a_record_ends_nothing_while_the_scheduler_has_the_job(stage):
    after, _ = step(STARTED, listed(replace(gone(code(0)), stage=stage), 0, 10 * DELAY))
    assert not after.status.finished


def test_a_listing_that_lags_behind_the_start_changes_nothing():
    assert step(STARTED, listed(replace(WAITING, reason=Reason.STARTING)))[0] == STARTED


def test_a_job_whose_folder_was_purged_is_not_taken_back_as_unstarted():
    seen = ended(claim=Claim.SEALED, purged=True)
    assert step(edit(QUEUED, suspend=True), listed(seen))[0].status.reason == "Lost"


def test_a_failed_poll_restarts_the_clock_for_lost():
    evidence = listed(gone(), 0, DELAY - 1).interrupted().listed(gone(), DELAY).listed(gone(), 2 * DELAY - 1)
    assert step(STARTED, evidence)[0] == STARTED
    assert step(STARTED, evidence.listed(gone(), 2 * DELAY))[0].status.reason == "Lost"


def test_a_job_that_vanished_unstarted_is_sealed_before_it_is_lost():
    assert step(QUEUED, listed(ABSENT, *OVERDUE)) == (QUEUED, Action.WITHDRAW)
    assert step(QUEUED, listed(ABSENT, *OVERDUE, sealed=True))[0].status.reason == "Lost"


def test_another_site_lacking_the_job_ends_nothing():
    moved = replace(VIEW, placement=PLACE.but(site="slurm://alice@other:22"))
    after, action = step(QUEUED, listed(ABSENT, *OVERDUE, sealed=True), moved)
    assert (after.status.phase, after.status.reason, action) == ("Queued", "BackendNotReady", None)


@pytest.mark.parametrize("before", [RECORDED, QUEUED, STARTED])
def test_a_backend_that_is_back_is_no_longer_blamed(before):
    missing, _ = step(before, view=Retryable(Reason.BACKEND_NOT_FOUND, "hpc is gone"))
    assert missing.status.reason == "BackendNotFound"
    after, _ = step(missing, listed(ABSENT))
    assert (after.status.phase, after.status.reason) == (before.status.phase, before.status.reason)
    assert "is gone" not in after.status.message


@pytest.mark.parametrize("reason", [Reason.REJECTED, Reason.UNSUPPORTED, Reason.PRIVILEGED_DENIED])
def test_a_refused_job_fails_with_the_words_of_the_refusal(reason):
    refusal = Refused(reason, "no such thing")
    for after, action in (
        step(job(), view=replace(VIEW, obstacle=refusal)),
        step(RECORDED, Evidence(submit_error=refusal)),
    ):
        assert (*result(after), after.status.message, action) == (reason, 255, None, "no such thing", None)


def test_a_job_waits_for_its_backend_without_an_attempt():
    after, action = step(job(), view=replace(VIEW, obstacle=NOT_READY))
    assert (after.status.reason, after.status.attempt, action) == ("BackendNotReady", None, None)


@pytest.mark.parametrize(
    ("seen", "listings", "expected"),
    [
        (ABSENT, (0, DELAY - 1), (1, None)),
        (ABSENT, OVERDUE, (2, Action.SUBMIT)),
        (WAITING, OVERDUE, (1, None)),
        (Observation(stage=Stage.UNKNOWN, native_state="a garbled row"), OVERDUE, (1, None)),
    ],
)
def test_an_unclear_submission_is_repeated_only_after_listings_have_shown_nothing(seen, listings, expected):
    after, action = step(RECORDED, listed(seen, *listings, submit_error=Ambiguous("timed out")))
    assert (after.status.attempt.submission, action) == expected
    assert after.status.attempt.token == TOKEN


def test_a_sites_own_refusal_takes_one_listing_and_a_seal():
    submit_error = Ambiguous("no budget", transient=False, refusal="Slurm refused the job: no budget")
    assert step(RECORDED, Evidence(submit_error=submit_error))[1] is None
    assert step(RECORDED, listed(WAITING, submit_error=submit_error))[0].status.native_id == "7"
    absent = listed(ABSENT, submit_error=submit_error)
    after, action = step(RECORDED, absent)
    assert (after.status.phase, action) == ("Pending", Action.WITHDRAW)
    status = step(after, replace(absent, sealed=True))[0].status
    assert (status.reason, status.message) == ("Rejected", submit_error.refusal)
    # An error that an outage follows is tried again.
    assert step(RECORDED, Evidence(submit_error=submit_error).interrupted().listed(ABSENT, 0))[1] is None


def test_three_unexplained_errors_seal_the_claim_and_reject_the_job():
    evidence, after, actions = (
        listed(ABSENT, *OVERDUE, submit_error=Ambiguous("odd", transient=False)),
        RECORDED,
        [],
    )
    for _ in range(3):
        after, action = step(after, evidence)
        actions.append(action)
    assert actions == [Action.SUBMIT, Action.SUBMIT, Action.WITHDRAW]
    assert step(after, replace(evidence, sealed=True))[0].status.reason == "Rejected"


@pytest.mark.parametrize(
    ("before", "change", "expected"),
    [
        (SUCCEEDED, {}, (TOKEN, 1, 1)),
        (FAILED, {}, (TOKEN, 1, 1)),
        (SUCCEEDED, {"queue": "long"}, (TOKEN, 1, 1)),
        (FAILED, {"queue": "long"}, (NEXT_TOKEN, 1, 2)),
        (SUCCEEDED, {"args": ["x"]}, (NEXT_TOKEN, 2, 1)),
        (FAILED, {"args": ["x"]}, (NEXT_TOKEN, 2, 1)),
        (STARTED, {"args": ["x"]}, (TOKEN, 1, 1)),
    ],
)
def test_an_edit_runs_only_what_it_should(before, change, expected):
    status = step(edit(before, **change))[0].status
    assert (status.attempt.token, status.run, status.attempt.number) == expected


def test_the_result_of_an_old_spec_is_not_shown_for_the_new_one():
    after, _ = step(edit(STARTED, args=["x"]), listed(ended(None, code(0))))
    assert (after.status.phase, after.status.run, after.status.exit_code) == ("Pending", 2, None)


def test_a_listing_that_overtakes_the_seal_is_no_start():
    after, action = step(step(edit(QUEUED, suspend=True), listed(WAITING))[0], listed(RUNNING))
    assert (after.status.start_time, action) == (None, Action.WITHDRAW)
    assert step(after, listed(ended(Reason.CANCELLED, claim=Claim.SEALED)))[0].status.reason == "Held"
    assert step(after, listed(replace(RUNNING, claim=Claim.HELD)))[0].status.phase == "Running"


def test_an_edit_taken_back_does_not_fail_a_job_that_was_sealed_as_it_started():
    after, action = step(edit(QUEUED, queue="long"), listed(WAITING))
    assert action is Action.WITHDRAW
    after, _ = step(edit(after, queue=None), listed(RUNNING, sealed=True))
    after, _ = step(after, listed(ended(Reason.CANCELLED, claim=Claim.SEALED)))
    assert step(after)[0].status.attempt.token == NEXT_TOKEN


def test_a_deleted_job_is_cleaned_up_only_after_the_scheduler_confirms():
    assert step(delete(STARTED), listed(RUNNING))[1] is Action.CANCEL
    after, _ = step(delete(STARTED), listed(ended(Reason.ERROR, code(143))))
    assert (after.status.reason, step(after)[1]) == ("Cancelled", Action.CLEAN_UP)


def test_a_restored_job_is_held():
    restored = job().but(metadata=job().metadata.but(labels={names.RESTORED_LABEL: "monday"}))
    after, action = step(restored)
    assert (after.status.reason, after.status.attempt, action) == ("Held", None, None)


@pytest.mark.parametrize(
    ("subject", "holding"),
    [
        (QUEUED, {"Reconciling"}),
        (SUCCEEDED, {"Ready", "Complete", "Finished"}),
        (FAILED, {"Stalled", "Failed", "Finished"}),
    ],
)
def test_conditions_follow_the_phase(subject, holding):
    assert {found.type for found in subject.status.conditions if found.status == "True"} == holding


def test_a_message_is_one_short_printable_line():
    message = step(QUEUED, listed(replace(WAITING, detail="a\n\x1b[2J" * 5000)))[0].status.message
    assert (len(message), message.isprintable()) == (MAX_MESSAGE, True)


def test_a_wrong_clock_puts_no_time_out_of_order():
    ahead = Record(exit_code=0, started=NOW + timedelta(days=2), finished=NOW + timedelta(days=1))
    status = step(STARTED, listed(ended(None, ahead)))[0].status
    assert (status.start_time, status.finish_time, status.usage.wall_time) == (NOW, NOW, "0s")
    behind, _ = step(STARTED, listed(ended(Reason.NODE_LOST)), now=NOW - timedelta(seconds=5))
    assert behind.status.usage.wall_time == "0s"


def test_a_freeze_between_a_listing_and_its_reading_loses_no_job():
    evidence = listed(gone(), 0).listed(gone(), 10 * DELAY, began=1)
    assert step(STARTED, evidence)[0].status.phase == "Running"


def test_a_deleted_job_never_shows_its_old_success_for_a_new_spec():
    changed = delete(edit(STARTED, command=["other"]))
    status = step(changed, listed(ended(record=Record(exit_code=0))))[0].status
    assert (status.phase, status.reason) == ("Failed", "Cancelled")


@pytest.mark.parametrize(
    "evidence",
    [
        listed(ended(Reason.ERROR, claim=Claim.SEALED), sealed=True),
        listed(ended(Reason.ERROR, code(1, input_error="data.csv: curl was killed"))),
    ],
    ids=["before its claim", "while it fetches its inputs"],
)
def test_a_script_that_a_cancel_stops_before_its_command_is_cancelled(evidence):
    cancelling = step(edit(STARTED, cancel=True), listed(RUNNING))[0]
    assert step(cancelling, evidence)[0].status.reason is Reason.CANCELLED
