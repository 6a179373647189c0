"""What a poller remembers of one attempt. All of it can be learned again after a restart."""

from dataclasses import dataclass, field, replace

from jobferry.backends.contract import Handle, Launch
from jobferry.cache import Key
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import Claim, Evidence, Observation, Setback, Stage

# The pauses before the polls that follow a job's end, until its result shows. The first lets the
# scheduler notice, and the last ones outlast accounting's usual lag.
_CHASE = (0.15, 0, 2, 4, 8, 8)
# A job that starts within this time needs no poll to learn why it waits.
START_GRACE = 2
_LONGEST_UNEXPLAINED = 300


@dataclass(slots=True)
class Followed:
    key: Key
    handle: Handle
    submission: int
    evidence: Evidence = field(default_factory=Evidence)
    launch: Launch | None = None
    """Set while it waits to be submitted, unless it is far back in the line."""
    called: bool = False
    """Its turn is near, and its job has been asked for the launch."""
    submitting: bool = False
    may_exist: bool = True
    """False while it is known not to be in the scheduler, so that polls can leave it out."""
    first_hand: bool = False
    """This process recorded the submission's number."""
    asked: tuple[Action, ...] = ()
    """The actions taken since the last good poll."""
    chased_for: tuple[Action, ...] = ()
    """Only the first time that an action is taken brings polls forward."""
    news: int = 0
    """Counts what was learned outside polls, which a poll that began earlier must not undo."""
    urgent_poll: float | None = None
    welcome_poll: float | None = None
    _chase: list[float] = field(default_factory=list)

    @property
    def sought(self) -> Handle:
        """With the id that has been seen, since the status of an array keeps none."""
        seen = self.evidence.observation if "." in self.handle.token else None
        return replace(self.handle, native_id=seen.native_id) if seen else self.handle

    @property
    def is_in_scheduler(self) -> bool:
        seen = self.evidence.observation
        return bool(seen and seen.native_id and seen.stage is not Stage.ABSENT)

    @property
    def has_landed(self) -> bool:
        """Whether a submission of it has been seen, whatever became of that."""
        seen = self.evidence.observation
        return bool(self.handle.native_id or (seen and seen.native_id))

    def bind(self, handle: Handle) -> None:
        """What was learned of a twin says nothing of the instance that has been recorded since."""
        self.handle = handle
        if self._is_of_a_twin(self.evidence.observation):
            self.evidence = Evidence(sealed=self.evidence.sealed)

    def _is_of_a_twin(self, seen: Observation | None) -> bool:
        return bool(seen and seen.instance and not self.handle.is_instance(seen.instance))

    def chase(self, now: float) -> None:
        self._chase = list(_CHASE)
        self.urgent_poll = min(now + self._chase.pop(0), self.urgent_poll or float("inf"))

    def answered(self, answer: Observation | Setback, now: float) -> None:
        """The backend has answered a submission."""
        self.news += 1
        known = self.evidence.observation
        if known and known.stage is not Stage.ABSENT:
            return
        if isinstance(answer, Observation):
            self.evidence = Evidence(observation=answer, sealed=self.evidence.sealed)
        else:
            self.evidence = Evidence(setback=answer, sealed=self.evidence.sealed)
        self.welcome_poll = now + START_GRACE

    def hinted(self, seen: Observation) -> None:
        known = self.evidence.observation
        if (known and known.stage is Stage.ENDED) or not self.handle.is_instance(seen.instance):
            return
        self.news += 1
        self.may_exist = True
        self.evidence = replace(self.evidence.listed(seen, 0), listings=0)
        if seen.stage is not Stage.WAITING:
            self.welcome_poll = None

    def is_unmoved(self, seen: Observation) -> bool:
        """Whether a poll that shows this changes nothing, as holds for most jobs at most polls."""
        wishes = self.asked or self.urgent_poll is not None or self.welcome_poll is not None
        known = self.evidence.observation
        return not wishes and (seen is known or seen == known) and not self.evidence.time_matters

    def can_wait_for_its_reason(self, seen: Observation, now: float) -> bool:
        known = self.evidence.observation
        if self.asked or self.urgent_poll is not None or self.welcome_poll is None or known is None:
            return False
        same = (known.native_id, known.stage, seen.stage) == (seen.native_id, Stage.WAITING, Stage.WAITING)
        return same and now < self.welcome_poll + _LONGEST_UNEXPLAINED

    def polled(self, seen: Observation, *, news_before: int, began: float, now: float) -> None:
        self.asked = ()
        if self.welcome_poll is not None and self.welcome_poll <= began:
            self.welcome_poll = None
        if self.urgent_poll is not None and self.urgent_poll <= began:
            self.urgent_poll = now + self._chase.pop(0) if self._chase else None
        outdated = self.submitting or self.news != news_before
        if (seen.stage is Stage.ENDED or not outdated) and not self._is_of_a_twin(seen):
            self.evidence = self.evidence.listed(self._keeping_verdict(seen), now, began)
            # A job that ended in an outage and is forgotten needs only a second listing.
            if seen.stage is Stage.ABSENT and seen.record and self.evidence.listings == 1:
                self.urgent_poll = min(now, self.urgent_poll or now)

    def _keeping_verdict(self, seen: Observation) -> Observation:
        """A scheduler may forget a job, or call it cancelled once it is removed, before its record shows."""
        known = self.evidence.observation
        over = known and known.stage is Stage.ENDED and seen.stage in (Stage.ABSENT, Stage.ENDED)
        if known and over and seen.native_id in (None, known.native_id):
            claim = known.claim if seen.claim is Claim.FREE else seen.claim
            return replace(known, claim=claim, record=seen.record or known.record, purged=seen.purged)
        return seen
