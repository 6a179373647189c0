"""The state machine of one attempt on its way through a backend.

Each method is something that has happened to the attempt, and those that return a bool say whether its job
should be reconciled. Nothing here reads a clock or talks to a site, and a restart can learn all of it again.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self

from jobferry.api.status import Reason
from jobferry.backends.contract import Handle, Launch
from jobferry.kube.cache import Key
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import (
    Ambiguous,
    Claim,
    Evidence,
    Found,
    Observation,
    Refused,
    Retryable,
    Stage,
    SubmitError,
)

# The pauses before the polls that follow a job's end, until its result shows. The first lets the
# scheduler notice, and the last ones outlast accounting's usual lag.
_POLL_SOON_PAUSES = (0.15, 0, 2, 4, 8, 8)
# A job that starts within this time needs no poll to learn why it waits.
START_GRACE = 2
_LONGEST_UNEXPLAINED = 300
# For so long after its submission, and before its estimated start, a job may start at any moment.
_IMMINENT = 60
_NEVER_SUBMITTED = Observation(stage=Stage.ENDED, native_state="never submitted", claim=Claim.SEALED)


@dataclass(slots=True)
class TrackedAttempt:
    """Holds what a backend's worker knows of one attempt, and what it still has to do for it."""

    key: Key
    """The job that it belongs to."""
    handle: Handle
    evidence: Evidence = field(default_factory=Evidence)
    launch: Launch | None = None
    """Set while it waits to be submitted, unless it is far back in the line."""
    launch_requested: bool = False
    """Its turn is near, and its job has been asked for the launch."""
    submitting: bool = False
    may_exist: bool = True
    """False while it is known not to be in the scheduler, so that polls can leave it out."""
    cancelled_unsent: bool = False
    """It was known not to be in the scheduler when it was first cancelled."""
    recorded_here: bool = False
    """This process recorded the submission's number."""
    actions_sent: tuple[Action, ...] = ()
    """The actions taken since the last good poll."""
    polled_soon_for: tuple[Action, ...] = ()
    """Only the first time that an action is taken brings polls forward."""
    news: int = 0
    """Counts what was learned outside polls, which a poll that began earlier must not undo."""
    urgent_poll_at: float | None = None
    """When a poll would probably show its result."""
    reason_poll_at: float | None = None
    """When a poll should fetch the reason why it waits."""
    queued_at: float = 0
    """When it was submitted, or began to be tracked."""
    _poll_pauses: list[float] = field(default_factory=list)

    @classmethod
    def begin(cls, key: Key, handle: Handle, *, new: bool, own_write: bool, now: float) -> Self:
        """Start tracking. An attempt that is not new may be anywhere, so it needs a poll at once."""
        poll_at = None if new else now
        return cls(
            key, handle, may_exist=not new, recorded_here=own_write, urgent_poll_at=poll_at, queued_at=now
        )

    @property
    def handle_with_id(self) -> Handle:
        """Return the handle, with a task's native id added, since an array's status keeps no ids."""
        seen = self.evidence.observation if self.handle.token.is_task else None
        return replace(self.handle, native_id=seen.native_id) if seen else self.handle

    @property
    def is_in_scheduler(self) -> bool:
        seen = self.evidence.observation
        return bool(seen and seen.native_id and seen.stage is not Stage.ABSENT)

    @property
    def has_landed(self) -> bool:
        """True if a submission of it has been seen, whatever became of that."""
        seen = self.evidence.observation
        return bool(self.handle.native_id or (seen and seen.native_id))

    @property
    def is_task_under_way(self) -> bool:
        """True for an array's task of which nothing suggests that it has ended."""
        seen = self.evidence.observation
        return bool(self.handle.index is not None and self.urgent_poll_at is None and seen and seen.is_live)

    @property
    def unreadable_row(self) -> str | None:
        """Return the attempt's row in the latest listing if that cannot be read, and otherwise None."""
        seen = self.evidence.observation
        return seen.native_state if seen and seen.is_garbled else None

    def expects_hint(self, now: float, today: datetime) -> bool:
        """True if it runs, or may be about to. `today` is the time on the calendar."""
        seen = self.evidence.observation
        # News of packed tasks comes from their allocations.
        if self.handle.tasks or not (self.may_exist or self.submitting):
            return False
        if not (seen and seen.stage is Stage.WAITING) or seen.reason is Reason.STARTING:
            return True
        start = seen.estimated_start
        return now < self.queued_at + _IMMINENT or bool(
            start and start < today + timedelta(seconds=_IMMINENT)
        )

    def sleeps_until(self, moment: datetime) -> bool:
        """True if the scheduler does not mean to start it before then, and nothing has been asked of it."""
        seen = self.evidence.observation
        start = seen.estimated_start if seen and seen.stage is Stage.WAITING else None
        rests = seen and seen.native_id if self.handle.tasks else start and start > moment
        return bool(rests and not self.actions_sent)

    # What its job says.

    def status_read(self, handle: Handle) -> None:
        """Take the handle from the job's status, and drop what was learned of any other instance."""
        self.handle = handle
        if self._is_of_a_twin(self.evidence.observation):
            self.evidence = Evidence(sealed=self.evidence.sealed)

    def launch_offered(self, launch: Launch, *, room: bool) -> None:
        """Keep the launch if there is room or the attempt's turn is near.

        A task's launch is always kept, since it shares its batch's plan and so costs little memory.
        """
        keep = (
            room
            or self.launch
            or self.launch_requested
            or launch.handle.index is not None
            or launch.handle.pack
        )
        self.launch, self.launch_requested = launch if keep else None, False

    def launch_withheld(self) -> None:
        """Note that the job has no launch to give for now, so that it can be asked again later."""
        self.launch_requested = False

    def action_requested(self, action: Action) -> None:
        """Note a request to admit, collect, withdraw or cancel the attempt, which drops its launch."""
        self.actions_sent += (action,)
        self.cancelled_unsent |= action is Action.CANCEL and not (self.may_exist or self.submitting)
        self.launch, self.may_exist = None, True

    # Its submission.

    def turn_is_near(self) -> bool:
        """Return True, once, if the job must be asked for the launch because none was kept."""
        ask = not (self.launch or self.launch_requested)
        self.launch_requested |= ask
        return ask

    def blocked(self, cause: Retryable) -> bool:
        """Take on the submit error of another attempt that this one waits behind, unless it has its own."""
        if self.evidence.submit_error is not None:
            return False
        self.evidence = replace(self.evidence, submit_error=cause)
        return True

    def found_landed(self) -> None:
        """Drop the launch, since an earlier submission has reached the scheduler after all."""
        self.launch = None

    def submission_began(self) -> Launch:
        """Mark the attempt as being submitted, and return the launch to submit."""
        assert self.launch
        self.submitting = True
        return replace(self.launch, recorded_here=self.recorded_here)

    def submission_broke_off(self) -> None:
        """Note that the submission got no answer, so the attempt may be in the scheduler."""
        self.submitting, self.may_exist = False, True

    def submission_answered(self, answer: Observation | SubmitError | None, now: float) -> bool:
        """Take in the backend's answer to the submission. None says that the backend did not get to it."""
        self.submitting = False
        if answer is None:
            return False
        self.news += 1
        known = self.evidence.observation
        if known is None or known.stage is Stage.ABSENT:
            self._take_answer(answer, now)
        if not isinstance(answer, Retryable):
            self.launch = None
        turned_away = isinstance(answer, Retryable | Refused | Found) and self.handle.submission == 1
        self.may_exist = not turned_away or bool(self.actions_sent) or self.urgent_poll_at is not None
        return True

    def _take_answer(self, answer: Observation | SubmitError, now: float) -> None:
        """Start the evidence afresh from a submission's answer, keeping a seal, and plan the next poll."""
        if isinstance(answer, Observation):
            self.evidence = Evidence(observation=answer, sealed=self.evidence.sealed)
        else:
            self.evidence = Evidence(submit_error=answer, sealed=self.evidence.sealed)
        self.queued_at, self.reason_poll_at = now, None if self.handle.tasks else now + START_GRACE
        if isinstance(answer, Ambiguous) and (answer.refusal or self.handle.tasks):
            self.urgent_poll_at = now

    # News from the backend.

    def hinted(self, seen: Observation | None, now: float) -> bool:
        """Take in an observation that came without a poll. With None, only ask for a poll soon."""
        if seen is None:
            self.may_exist = True
            self._poll_soon(now)
            return False
        known = self.evidence.observation
        if (known is None or known.stage is not Stage.ENDED) and self.handle.is_instance(seen.instance):
            # A poll reads packed tasks last, and so never shows less of them than a hint has.
            self.news += not seen.pack
            self.may_exist = True
            self.evidence = replace(self.evidence.listed(seen, 0), listings=0)
            if seen.stage is not Stage.WAITING:
                self.reason_poll_at = None
        return True

    def polled(
        self, seen: Observation, *, news_before: int, began: float, now: float, in_burst: bool
    ) -> bool:
        """Take in what a good poll has shown, unless newer news has overtaken it.

        `news_before` is the value of `news` when that poll began.
        """
        if self._is_unmoved(seen) or (in_burst and self._can_wait_for_its_reason(seen, began)):
            return False
        before, awaited = self.evidence.observation, bool(self.actions_sent or not self.evidence.listings)
        self.actions_sent = ()
        if self.reason_poll_at is not None and self.reason_poll_at <= began:
            self.reason_poll_at = None
        if self.urgent_poll_at is not None and self.urgent_poll_at <= began:
            self.urgent_poll_at = now + self._poll_pauses.pop(0) if self._poll_pauses else None
        outdated = self.submitting or self.news != news_before
        if (seen.stage is Stage.ENDED or not outdated) and not self._is_of_a_twin(seen):
            self.evidence = self.evidence.listed(self._keeping_verdict(seen), now, began)
            # A job that ended in an outage and is forgotten needs only a second listing.
            if seen.stage is Stage.ABSENT and seen.record and self.evidence.listings == 1:
                self.urgent_poll_at = min(now, self.urgent_poll_at or now)
        return awaited or before != self.evidence.observation or self.evidence.time_matters

    def backend_failed(self) -> None:
        """Restart the count of listings, since an outage must not count as time that the job was absent."""
        self.evidence = self.evidence.interrupted()

    def stop_sent(self, action: Action, *, sealed: bool, now: float) -> bool:
        """Note that the backend was told to end the attempt. `sealed` says that it will never start."""
        if sealed:
            self.evidence = replace(self.evidence, sealed=True)
        if action not in self.polled_soon_for:
            self.polled_soon_for += (action,)
            self._poll_soon(now)
        return sealed

    def end_checked(self, end: Observation | None, now: float) -> bool:
        """Take in the end of an attempt that was cancelled while no listing could show it.

        `end` is what the backend found in another way, if anything.
        """
        end = _NEVER_SUBMITTED if self.cancelled_unsent and self.evidence.sealed else end
        return end is not None and self.hinted(end, now)

    def _poll_soon(self, now: float) -> None:
        """Ask for a short series of early polls, to learn the attempt's result quickly."""
        self._poll_pauses = list(_POLL_SOON_PAUSES)
        self.urgent_poll_at = min(now + self._poll_pauses.pop(0), self.urgent_poll_at or float("inf"))

    def _is_of_a_twin(self, seen: Observation | None) -> bool:
        """True if the observation is of another instance than the one that the status records."""
        return bool(seen and seen.instance and not self.handle.is_instance(seen.instance))

    def _is_unmoved(self, seen: Observation) -> bool:
        """True if a poll that shows this changes nothing, as holds for most jobs at most polls."""
        awaited = self.actions_sent or self.urgent_poll_at is not None or self.reason_poll_at is not None
        known = self.evidence.observation
        same = self.evidence.listings > 0 and (seen is known or seen == known)
        return not awaited and same and not self.evidence.time_matters

    def _can_wait_for_its_reason(self, seen: Observation, now: float) -> bool:
        """True if the poll only tells why it waits, which may be left until a burst is over."""
        known = self.evidence.observation
        if self.actions_sent or self.urgent_poll_at is not None or self.reason_poll_at is None or not known:
            return False
        same = (known.native_id, known.stage, seen.stage) == (seen.native_id, Stage.WAITING, Stage.WAITING)
        return same and now < self.reason_poll_at + _LONGEST_UNEXPLAINED

    def _keeping_verdict(self, seen: Observation) -> Observation:
        """Merge `seen` with an end that is already known.

        A scheduler may forget a job, or call it cancelled once it is removed, before its record shows.
        """
        known = self.evidence.observation
        # A row can change at each poll, and each change would be a write.
        if known and seen.is_garbled and known.is_garbled:
            return replace(seen, native_state=known.native_state)
        if known and seen.is_garbled and known.stage is Stage.ENDED:
            return known
        over = known and known.stage is Stage.ENDED and seen.stage in (Stage.ABSENT, Stage.ENDED)
        if known and over and seen.native_id in (None, known.native_id):
            claim = known.claim if seen.claim is Claim.FREE else seen.claim
            return replace(
                known,
                claim=claim,
                record=seen.record or known.record,
                purged=seen.purged,
                entry=seen.entry,
                step_cpu_seconds=seen.step_cpu_seconds or known.step_cpu_seconds,
                max_memory=seen.max_memory or known.max_memory,
            )
        return seen
