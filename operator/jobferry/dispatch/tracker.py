"""All the attempts of one backend: which to submit, to stop and to poll for, and when.

It decides and remembers, and the worker carries that out. Times are seconds on a steady clock.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from jobferry.api.token import Token
from jobferry.backends.contract import Handle, Hint, Launch
from jobferry.dispatch.attempt import START_GRACE, TrackedAttempt
from jobferry.dispatch.submit_queue import SubmitQueue
from jobferry.kube.cache import Key
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import Ambiguous, Evidence, Observation, Retryable, SubmitError

# A launch holds its whole job, so those further back in the line are made again when their turn nears.
KEPT_LAUNCHES = 300
# With so many new jobs, submitting the rest comes before a write that says why each of them waits.
_BURST = 100
_LARGE_BATCH = 20


class Poll(NamedTuple):
    """Remembers when a poll that is under way began, and which attempts it asks about."""

    began: float
    attempts: list[tuple[TrackedAttempt, int]]
    """Each with its count of news when the poll began."""

    @property
    def handles(self) -> list[Handle]:
        return [attempt.handle_with_id for attempt, _ in self.attempts]

    @property
    def unreadable_row(self) -> str | None:
        return next(filter(None, (attempt.unreadable_row for attempt, _ in self.attempts)), None)


class Tracker:
    """Holds a `TrackedAttempt` for each token. `notify` is called for each job that should be reconciled."""

    def __init__(self, queue: SubmitQueue, notify: Callable[[Key], None]) -> None:
        self._queue, self._notify = queue, notify
        self._attempts: dict[Token, TrackedAttempt] = {}
        self._requests: dict[Action, set[Token]] = defaultdict(set)
        self._last_submission = 0.0
        self.in_doubt = False
        """A submission met a transient error, so the next waits for a good poll."""

    def __len__(self) -> int:
        return len(self._attempts)

    # What the jobs say.

    def knows(self, handle: Handle) -> bool:
        """True if this very submission is tracked. An earlier one says nothing about it."""
        known = self._attempts.get(handle.token)
        return known is not None and known.handle.submission == handle.submission

    def add(self, attempt: TrackedAttempt) -> None:
        self._attempts[attempt.handle.token] = attempt

    def evidence(self, handle: Handle) -> Evidence:
        """Update an attempt with the handle from its job's status, and return the evidence about it."""
        attempt = self._attempts[handle.token]
        attempt.status_read(handle)
        return attempt.evidence

    def forget(self, token: Token) -> None:
        self._attempts.pop(token, None)
        self._queue.discard(token)
        for tokens in self._requests.values():
            tokens.discard(token)

    def is_in_scheduler(self, token: Token) -> bool:
        return token in self._attempts and self._attempts[token].is_in_scheduler

    def offer(self, launch: Launch, group: Hashable) -> bool:
        """Put an attempt in line for submission. True if it had no launch before."""
        attempt = self._attempts[launch.handle.token]
        first = attempt.launch is None
        attempt.launch_offered(launch, room=len(self._queue) < KEPT_LAUNCHES)
        if first:
            self._queue.add(launch.handle.token, group)
        return first

    def withhold(self, token: Token) -> None:
        """Take an attempt out of the line if it has no launch to give, so that it holds up no other."""
        if (attempt := self._attempts.get(token)) and attempt.launch is None:
            attempt.launch_withheld()
            self._queue.discard(token)

    def request(self, action: Action, token: Token) -> bool:
        """Note an action to take. False if it has been asked for since the last good poll."""
        attempt = self._attempts[token]
        if action in attempt.actions_sent:
            return False
        attempt.action_requested(action)
        self._queue.discard(token)
        self._requests[action].add(token)
        return True

    # Submissions.

    def next_batch(self, now: float, *, paused: bool) -> list[TrackedAttempt]:
        """Return the attempts to submit now.

        It also wakes the jobs that must supply a launch, and those that should show why they are blocked.
        """
        due = [] if paused else self._due(now)
        for attempt in due[:KEPT_LAUNCHES]:
            self._tell(attempt, attempt.turn_is_near())
        for token, cause in self._queue.blocked().items():
            self._tell(self._attempts[token], self._attempts[token].blocked(cause))
        return [attempt for attempt in due if attempt.launch]

    def _due(self, now: float) -> list[TrackedAttempt]:
        """Return the attempts whose turn has come, and drop from the queue any that has already landed."""
        while True:
            due = [self._attempts[token] for token in self._queue.due(now)]
            # The folder's marker would stop a second submission, but a purge can take that.
            if not (landed := [attempt for attempt in due if attempt.has_landed]):
                return due
            for attempt in landed:
                attempt.found_landed()
                self._queue.taken(attempt.handle.token)

    def next_probe(self) -> float | None:
        """Return when to try again a submission that the scheduler has turned away."""
        return self._queue.next_probe()

    def submitted(
        self, batch: Sequence[TrackedAttempt], answers: Mapping[str, Observation | SubmitError], now: float
    ) -> None:
        """Hand each attempt the backend's answer to its submission, and update the queue to match."""
        for attempt in batch:
            token, answer = attempt.handle.token, answers.get(attempt.handle.token)
            if isinstance(answer, Retryable):
                self._queue.deferred(token, answer, now)
            elif answer:
                self._queue.taken(token)
            if isinstance(answer, Observation):
                self._last_submission = now
            self.in_doubt |= isinstance(answer, Ambiguous) and answer.transient
            self._tell(attempt, attempt.submission_answered(answer, now))

    # Polls and hints.

    @property
    def needs_polls(self) -> bool:
        return any(attempt.may_exist for attempt in self._attempts.values())

    def rests_until(self, moment: datetime) -> bool:
        """True if no attempt is in the scheduler, or none is to start there before this moment."""
        return all(attempt.sleeps_until(moment) for attempt in self._attempts.values() if attempt.may_exist)

    def expects_hints(self, now: float, today: datetime) -> bool:
        return any(attempt.expects_hint(now, today) for attempt in reversed(self._attempts.values()))

    def wished_polls(self) -> tuple[float | None, float | None]:
        """Return the earliest times that any attempt wants a poll: for its result, and for why it waits."""
        visible = [attempt for attempt in self._attempts.values() if attempt.may_exist]
        # The ends in the middle of a large batch must leave some early polls for its last.
        to_come = Counter(one.handle.token.batch for one in visible if one.is_task_under_way)
        calm = {batch for batch, count in to_come.items() if count > _LARGE_BATCH}
        urgent = [one for one in visible if one.urgent_poll_at is not None]
        ends = [one.urgent_poll_at for one in urgent if one.handle.token.batch in calm]
        urgent = [one for one in urgent if one.handle.token.batch not in calm]
        for_reason = _earliest([*ends, *(attempt.reason_poll_at for attempt in visible)])
        # One poll after a burst tells why all of its jobs wait.
        for_reason = for_reason and max(for_reason, self._last_submission + START_GRACE)
        return _earliest(attempt.urgent_poll_at for attempt in urgent), for_reason

    def begin_poll(self, now: float) -> Poll:
        """Start a poll of all the attempts that may be in the scheduler."""
        return Poll(
            now, [(attempt, attempt.news) for attempt in self._attempts.values() if attempt.may_exist]
        )

    def polled(self, poll: Poll, seen: Mapping[str, Observation], now: float) -> None:
        """Hand each attempt what a good poll has shown, and wake the jobs for which that is news."""
        unexplained = sum(attempt.reason_poll_at is not None for attempt, _ in poll.attempts)
        in_burst = unexplained > _BURST and poll.began < self._last_submission + START_GRACE
        for attempt, news in poll.attempts:
            row = seen[attempt.handle.token]
            self._tell(
                attempt, attempt.polled(row, news_before=news, began=poll.began, now=now, in_burst=in_burst)
            )
        self.in_doubt = False

    def hinted(self, hint: Hint, now: float) -> bool:
        """Hand a hint to its attempt, and return True if the hint brings a poll forward."""
        if attempt := self._attempts.get(hint.token):
            self._tell(attempt, attempt.hinted(hint.observation, now))
        return attempt is not None and hint.observation is None

    def backend_failed(self) -> None:
        for attempt in self._attempts.values():
            attempt.backend_failed()

    # Admissions, collections and stops.

    def has_requests(self, actions: Iterable[Action]) -> bool:
        return any(self._requests[action] for action in actions)

    def take_requests(self, action: Action) -> list[TrackedAttempt]:
        """Return the attempts that wait for this action, and clear their requests."""
        return [self._attempts[token] for token in self._requests.pop(action, ())]

    def repeat_cancels(self) -> None:
        """Ask again for the cancels whose jobs are not known to have ended, since no listing can tell."""
        self._requests[Action.CANCEL].update(
            token for token, attempt in self._attempts.items() if Action.CANCEL in attempt.actions_sent
        )

    def stopped(self, action: Action, batch: Sequence[TrackedAttempt], sealed: set[str], now: float) -> None:
        """Note that attempts were withdrawn or cancelled. Those in `sealed` will never start."""
        for attempt in batch:
            self._tell(attempt, attempt.stop_sent(action, sealed=attempt.handle.token in sealed, now=now))

    def ends_checked(
        self, batch: Sequence[TrackedAttempt], ends: Mapping[str, Observation], now: float
    ) -> None:
        """Hand cancelled attempts what the backend has found out about their end without a listing."""
        for attempt in batch:
            self._tell(attempt, attempt.end_checked(ends.get(attempt.handle.token), now))

    def _tell(self, attempt: TrackedAttempt, is_news: bool) -> None:
        """Have the attempt's job reconciled if there is news for it."""
        if is_news:
            self._notify(attempt.key)


def _earliest(times: Iterable[float | None]) -> float | None:
    return min((time for time in times if time is not None), default=None)
