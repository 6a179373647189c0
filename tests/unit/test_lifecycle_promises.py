"""Drives the lifecycle through seeded random histories of a site, and checks its promises at every step."""

import random
from dataclasses import dataclass, field, replace
from datetime import timedelta

import pytest

from jobferry.api.status import JobStatus, Reason
from jobferry.backends.scheduler.driver import ListedJob
from jobferry.backends.scheduler.tracing import is_plain, trace
from jobferry.controller.job.attempts import live_attempts
from jobferry.jobscript.records import SEAL, Traces
from jobferry.lifecycle.decide import decide
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import Ambiguous, Evidence, Observation, Record, Refused, Retryable, Stage
from tests.unit.builders import DELAY, NOW, VIEW, delete, edit, job

HISTORIES, STEPS = 400, 70
VERDICTS = [Reason.OOM_KILLED, Reason.DEADLINE_EXCEEDED, Reason.PREEMPTED, Reason.NODE_LOST]


@dataclass
class Folder:
    """What is true of one token."""

    args: list
    jobs: dict = field(default_factory=dict)
    in_transit: list = field(default_factory=list)
    receipts: dict = field(default_factory=dict)
    holder: str | None = None
    record: Record | None = None
    verdict_shown: bool = False
    withdrawn: bool = False

    def ids(self, stage):
        return [native_id for native_id, seen in self.jobs.items() if seen.stage is stage]

    def move(self, native_id, stage, reason=None):
        self.jobs[native_id] = Observation(stage=stage, native_id=native_id, reason=reason)

    @property
    def could_start(self):
        return self.holder is None and bool(
            self.in_transit or self.ids(Stage.WAITING) or self.ids(Stage.RUNNING)
        )


class History:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.job, self.evidence, self.action, self.clock = job(), Evidence(), None, 0
        self.folders, self.folder = [], Folder([])
        self.edits, self.fruitless_listings, self.reached = {"work"}, [], set()
        self.reconcile(None)

    def run(self):
        weights = {
            self.act: 16,
            self.poll: 20,
            self.advance: 14,
            self.wait: 10,
            self.forget: 3,
            self.kill: 1,
            self.empty_poll: 5,
            self.failed_poll: 3,
            self.restart: 1,
            self.edit: 3,
            self.delete: 0.4,
        }
        for event in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            event()
            self.reconcile(event)
        return self.reached

    def reconcile(self, event):
        for _ in range(4):
            before, decision = self.job.status, self.decide()
            if decision.status == before:
                self.action = decision.action
                assert self.decide(later=3600) == decision, "time alone changed the decision"
                assert decision.action is not Action.CLEAN_UP or not self.folder.could_start
                return
            assert event != self.failed_poll
            self.job = self.job.but(status=JobStatus.model_validate(decision.status.to_json()))
            self.check(before, self.job.status)
        pytest.fail("the same input is written again and again")

    def decide(self, later=0):
        now = NOW + timedelta(seconds=self.clock + later)
        attempt = self.job.status.attempt
        evidence = {attempt.token: self.evidence} if attempt else {}
        return decide(self.job, VIEW, evidence, now=now, token=f"token{len(self.folders)}")

    def check(self, before, status):
        old, new = before.live_attempt, status.live_attempt
        if status.finished:
            assert status.exit_code is not None
            assert (status.exit_code == 0) == (status.phase == "Succeeded") == (status.reason == "Completed")
            assert self.job.metadata.deletion_timestamp or self.folder.args == self.job.spec.args
        if status.finished and old:
            self.check_ending(status)
        if new and (not old or old.token != new.token):
            assert not self.folder.could_start
            assert not self.job.metadata.deletion_timestamp
            assert self.edits, "the same spec runs again"
            assert "work" in self.edits or not self.succeeded()
            self.reached.add("second attempt" if self.folders else "first attempt")
            self.folder, self.edits, self.fruitless_listings = Folder(self.job.spec.args), set(), []
            self.folders.append(self.folder)
        if not (old and new and (old.token, old.submission) == (new.token, new.submission)):
            self.evidence = Evidence()

    def check_ending(self, status):
        folder, listings = self.folder, self.fruitless_listings
        self.reached.add(status.reason)
        assert not folder.could_start
        if status.phase == "Succeeded":
            assert self.succeeded()
        if status.reason == "Lost":
            assert len(listings) >= 2
            assert listings[-1] - listings[0] >= DELAY
            assert folder.record is None
            # A success that comes after this is never seen.
            folder.verdict_shown = True
        if status.native_id:
            assert len(listings) != 1, "one empty poll ended a job"
        if not self.job.metadata.deletion_timestamp:
            assert not (folder.withdrawn and folder.holder == SEAL), "its own withdrawal failed the job"

    def succeeded(self):
        record = self.folder.record
        return bool(record and record.exit_code == 0 and not self.folder.verdict_shown)

    def act(self):
        folder = self.folder
        if self.action is Action.SUBMIT:
            number = self.job.status.attempt.submission
            if number not in folder.receipts or isinstance(folder.receipts[number], Retryable):
                folder.receipts[number] = self.submit(str(number))
            answer = folder.receipts[number]
            known = {"observation" if isinstance(answer, Observation) else "submit_error": answer}
            self.evidence = Evidence(sealed=self.evidence.sealed, **known)
            self.reached.add(f"submission {number}")
        elif self.action in (Action.WITHDRAW, Action.CANCEL):
            folder.holder = folder.holder or SEAL
            folder.withdrawn |= bool(self.job.status.attempt.withdrawing)
            if self.random.random() < 0.7:  # Otherwise a poll overtakes the reply.
                self.evidence = replace(self.evidence, sealed=folder.holder == SEAL)
            if (folder.holder == SEAL or self.action is Action.CANCEL) and self.random.random() < 0.5:
                for native_id in folder.ids(Stage.WAITING) + folder.ids(Stage.RUNNING):
                    folder.move(native_id, Stage.ENDED, Reason.CANCELLED)

    def submit(self, native_id):
        fate = self.random.choices(["taken", "late", "dropped", "refused", "capped"], [8, 3, 3, 1, 1])[0]
        if fate == "taken":
            self.folder.move(native_id, Stage.WAITING)
            return self.folder.jobs[native_id]
        if fate == "late":
            self.folder.in_transit.append(native_id)
        known = {"refused": Refused(Reason.REJECTED, "no"), "capped": Retryable(Reason.THROTTLED, "later")}
        ambiguous = [
            Ambiguous("timed out"),
            Ambiguous("odd", transient=False),
            Ambiguous("no", False, refusal="no"),
        ]
        return known.get(fate, self.random.choices(ambiguous, [3, 6, 1])[0])

    def advance(self):
        folder = self.folder
        ids = folder.ids(Stage.WAITING) + folder.ids(Stage.RUNNING)
        if folder.in_transit and self.random.random() < 0.3:
            folder.move(folder.in_transit.pop(), Stage.WAITING)
        elif not ids:
            return
        elif (native_id := self.random.choice(ids)) in folder.ids(Stage.WAITING):
            folder.move(native_id, Stage.RUNNING)
        elif folder.holder is None:
            folder.holder = native_id
        elif folder.holder != native_id:
            folder.move(native_id, Stage.ENDED, Reason.ERROR)
        else:
            folder.record = Record(exit_code=self.random.choice([0, 0, 3]))
            plain = Reason.ERROR if folder.record.exit_code else None
            folder.move(native_id, Stage.ENDED, self.random.choice([plain] * 6 + VERDICTS))

    def kill(self):
        for native_id in self.folder.ids(Stage.RUNNING):
            self.folder.move(native_id, Stage.ENDED, self.random.choice(VERDICTS))

    def forget(self):
        for native_id in self.folder.ids(Stage.ENDED):
            del self.folder.jobs[native_id]

    def poll(self, empty=False):
        folder, status = self.folder, self.job.status
        if not status.live_attempt:
            return
        handle = next(live_attempts(self.job))[1]
        entries = [] if empty else [ListedJob(handle.token, seen) for seen in folder.jobs.values()]
        seen = trace(handle, entries, Traces(folder.holder, folder.record), has_history=False)
        if is_plain(handle, entries):
            seen = entries[0].observation
        elif seen.stage is Stage.ENDED and folder.holder is None:
            folder.holder = SEAL
            seen = trace(handle, entries, Traces(SEAL), has_history=False)
        folder.verdict_shown |= seen.reason is not None and seen.native_id == folder.holder
        self.fruitless_listings = [*self.fruitless_listings, self.clock] if seen.stage is Stage.ABSENT else []
        self.evidence = self.evidence.listed(seen, self.clock)

    def empty_poll(self):
        self.poll(empty=True)

    def failed_poll(self):
        self.evidence, self.fruitless_listings = self.evidence.interrupted(), []

    def restart(self):
        self.evidence, self.fruitless_listings = Evidence(), []

    def wait(self):
        self.clock += self.random.choice([1, DELAY - 1, DELAY])

    def edit(self):
        """Each field has two values, so that edits are often taken back."""
        spec, kind = self.job.spec, self.random.choice(["work", "settings"])
        if kind == "work":
            self.job = edit(self.job, args=[] if spec.args else ["x"])
        else:
            self.job = edit(self.job, queue=None if spec.queue else "long")
        self.edits.add(kind)

    def delete(self):
        self.job = delete(self.job)


def test_the_promises_hold_through_random_histories():
    reached = set()
    for seed in range(HISTORIES):
        try:
            reached.update(History(seed).run())
        except AssertionError as error:
            error.add_note(f"in History({seed})")
            raise
    # A promise about something that never happens would hold for nothing.
    assert reached >= {
        *("Completed", "Error", "Cancelled", "Lost", "Rejected", *VERDICTS),
        *("second attempt", "submission 2"),
    }
