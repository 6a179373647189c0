"""Drives jobs and arrays through seeded histories of edits, results, lost writes and restarts."""

import json
import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta

import pytest

from jobferry.api.campaign import Array
from jobferry.api.status import JobStatus, Reason
from jobferry.controller.job.attempts import live_attempts
from jobferry.lifecycle import edits
from jobferry.lifecycle.decide import decide
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import Ambiguous, Claim, Evidence, Observation, Record, Stage
from tests.unit.builders import DELAY, NOW, VIEW, edit, job

HISTORIES, STEPS, MAX_JOBS = 200, 120, 4
RULES = [
    {"reasons": ["OOMKilled"], "limit": 2, "memoryFactor": 2, "maxMemory": "24Gi"},
    {"exitCodes": [75], "limit": 1, "backoff": "30s"},
]
ENDINGS = [(None, 0)] * 4 + [(Reason.OOM_KILLED, 137), (Reason.ERROR, 75)] * 2 + [(Reason.NODE_LOST, 1)]


@dataclass
class Attempt:
    """What is true of one token."""

    task: tuple
    """The run and the index."""
    era: int
    """How many times the settings had been edited."""
    memory: str
    copies: int = 0
    """How many jobs wait in the queue for it."""
    claim: Claim = Claim.FREE
    ending: tuple | None = None

    @property
    def active(self):
        return self.ending is None and (
            self.claim is Claim.HELD or (self.claim is Claim.FREE and self.copies)
        )

    def observation(self):
        if self.ending:
            record = Record(exit_code=self.ending[1]) if self.claim is Claim.HELD else None
            seen = Observation(stage=Stage.ENDED, native_id="7", reason=self.ending[0], record=record)
        elif self.active:
            seen = Observation(
                stage=Stage.RUNNING if self.claim is Claim.HELD else Stage.WAITING, native_id="7"
            )
        else:
            seen = Observation(stage=Stage.ABSENT)
        return replace(seen, claim=self.claim)


class History:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = self.random.choice([0, 3, 9])
        array = {"array": {"count": self.count}} if self.count else {}
        self.job = job(retry=RULES, updatePolicy=self.random.choice(["Wait", "Replace", "Ignore"]), **array)
        self.attempts, self.evidence, self.submitted, self.started = {}, {}, set(), []
        self.clock = self.tokens = self.era = 0
        self.reached = set()

    def run(self):
        weights = {
            self.reconcile: 30,
            self.poll: 20,
            self.advance: 30,
            self.wait: 6,
            self.restart: 2,
            self.edit: 4,
        }
        for event in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            event()
        self.job = edit(self.job, suspend=False)
        for _ in range(STEPS):
            self.reconcile(faults=False)
            if self.job.status.finished:
                return self.reached
            for event in (self.advance, self.advance, self.poll, self.wait):
                event()
        pytest.fail(f"it is stuck: {self.job.status}")

    def reconcile(self, faults=True):
        self.tokens += 1
        live = {one.token: one.submission for one, _ in live_attempts(self.job)}
        view = replace(VIEW, task_count=self.count, max_jobs=MAX_JOBS, room=MAX_JOBS - len(live))
        evidence = {token: self.evidence.get((token, number), Evidence()) for token, number in live.items()}
        decision = decide(
            self.job, view, evidence, now=NOW + timedelta(seconds=self.clock), token=f"t{self.tokens}"
        )
        fate = self.random.choices(["saved", "lost", "unanswered"], [8, faults, faults])[0]
        if fate != "lost":
            self.job = self.job.but(
                status=JobStatus.model_validate(json.loads(json.dumps(decision.status.to_json())))
            )
            self.check(self.job.status)
        for one, handle in live_attempts(self.job):
            task = self.job.status.run, handle.index
            self.attempts.setdefault(one.token, Attempt(task, self.era, one.memory))
            action = decision.task_actions.get(one.token) if self.count else decision.action
            if action and fate == "saved":
                self.act(action, one, faults)

    def act(self, action, recorded, faults):
        attempt, key = self.attempts[recorded.token], (recorded.token, recorded.submission)
        known = self.evidence.get(key, Evidence())
        if action is Action.SUBMIT and not known.submit_error:
            fate = self.random.choices(["taken", "unheard", "dropped"], [8, faults, faults])[0]
            attempt.copies += key not in self.submitted and fate != "dropped"
            self.submitted.add(key)
            heard = fate == "taken" and attempt.copies
            answer = (
                {"observation": Observation(stage=Stage.WAITING, native_id="7")}
                if heard
                else {"submit_error": Ambiguous("")}
            )
            self.evidence[key] = Evidence(**answer)
        elif action in (Action.WITHDRAW, Action.CANCEL):
            attempt.claim = Claim.SEALED if attempt.claim is Claim.FREE else attempt.claim
            self.evidence[key] = replace(known, sealed=attempt.claim is Claim.SEALED)
            if attempt.claim is Claim.HELD and action is Action.CANCEL:
                attempt.ending = attempt.ending or (Reason.CANCELLED, 143)
            elif attempt.claim is Claim.SEALED and attempt.copies:
                attempt.ending = Reason.CANCELLED, 0

    def advance(self):
        active = [attempt for attempt in self.attempts.values() if attempt.active]
        assert len(active) <= MAX_JOBS
        assert len({attempt.task[1] for attempt in active}) == len(active), "a task has two attempts at once"
        attempt = self.random.choice(active) if active else None
        if attempt and attempt.claim is Claim.HELD:
            attempt.ending = self.random.choice(ENDINGS)
        elif attempt:
            self.check_start(attempt)
            attempt.claim = Claim.HELD
            self.started.append(attempt)

    def check_start(self, attempt):
        earlier = [one for one in self.started if one.task == attempt.task]
        assert (None, 0) not in [one.ending for one in earlier], "a task that succeeded runs again"
        if any(one.era != attempt.era for one in earlier) or self.era:
            self.reached.add("after an edit" if earlier else "first")
        ends = Counter(one.ending for one in earlier if one.era == attempt.era)
        assert ends.keys() <= {(Reason.OOM_KILLED, 137), (Reason.ERROR, 75)}, "a retry that no rule grants"
        assert ends[Reason.OOM_KILLED, 137] <= 2
        assert ends[Reason.ERROR, 75] <= 1
        if not self.era:
            assert attempt.memory == ["8Gi", "16Gi", "24Gi"][ends[Reason.OOM_KILLED, 137]]
        self.reached.add(attempt.memory)

    def check(self, status):
        if tasks := status.tasks:
            assert tasks.succeeded + tasks.failed + tasks.running + tasks.queued + tasks.pending == self.count
            assert tasks.succeeded <= len(self.succeeded())
        if not status.finished:
            return
        self.reached.add(("array" if self.count else "job", status.reason))
        assert (status.exit_code == 0) == (status.phase == "Succeeded") == (status.reason == "Completed")
        assert status.exit_code is not None
        assert not any(attempt.active for attempt in self.attempts.values())
        if status.phase == "Succeeded":
            assert len(self.succeeded()) == (self.count or 1)
            assert not edits.work_changed(self.job.spec, status)

    def succeeded(self):
        return {
            one.task for one in self.started if one.ending == (None, 0) and one.task[0] == self.job.status.run
        }

    def poll(self):
        for one, _ in live_attempts(self.job):
            key = one.token, one.submission
            seen = self.attempts[one.token].observation()
            self.evidence[key] = self.evidence.get(key, Evidence()).listed(seen, self.clock)

    def wait(self):
        self.clock += self.random.choice([1, 30, DELAY])

    def restart(self):
        self.evidence = {}

    def edit(self):
        spec = self.job.spec
        changes = [{"args": [str(self.tokens)]}, {"run_id": str(self.tokens)}, {"queue": f"q{self.tokens}"}]
        changes += [{"suspend": not spec.suspend}] * 2 + [{"cancel": self.random.random() < 0.3}]
        if self.count:
            limits = {
                "parallelism": self.random.choice([1, 3]),
                "max_failed": self.random.choice([None, 0, 2]),
            }
            changes.append({"array": Array(count=self.count, **limits)})
        before, self.job = self.job, edit(self.job, **self.random.choice(changes))
        self.era += edits.settings_hash(before.spec) != edits.settings_hash(self.job.spec)


def test_the_promises_hold_through_random_histories():
    reached = set()
    for seed in range(HISTORIES):
        try:
            reached |= History(seed).run()
        except (AssertionError, pytest.fail.Exception) as error:
            error.add_note(f"in History({seed})")
            raise
    reasons = ("Completed", "Error", "OOMKilled", "NodeLost", "Cancelled")
    assert reached >= {
        "24Gi",
        "after an edit",
        *((kind, reason) for kind in ("job", "array") for reason in reasons),
    }
