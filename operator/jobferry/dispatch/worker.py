"""The tasks that talk to one backend on behalf of all its jobs.

Its loops poll, wait for hints, submit, and send the other requests. They only call the backend and hand
its answers to the `Tracker`, which decides what comes next.
"""

import asyncio
import contextlib
import logging
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from jobferry import clock, logs
from jobferry.api import units
from jobferry.api.attempt import Placement
from jobferry.api.backend import Capacity, QueueLimits
from jobferry.api.job import BatchJob
from jobferry.api.token import Token
from jobferry.backends.contract import INSPECTION_INTERVAL, Backend, Failures, Handle, Hint, Launch
from jobferry.dispatch.attempt import TrackedAttempt
from jobferry.dispatch.errands import Chore, Errand, Errands
from jobferry.dispatch.health import BackendHealth
from jobferry.dispatch.poll_schedule import PollSchedule
from jobferry.dispatch.postings import PendingPosting, Postings
from jobferry.dispatch.submit_queue import SubmitQueue
from jobferry.dispatch.tracker import Tracker
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.cache import Key
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import Evidence
from jobferry.metrics import Meter

_POLLS_PER_CAPACITY = 10
_CREDENTIALS_CHECK = 3
_HINT_PAUSE = 0.05
_CALL_PAUSE = 0.05
_RESTART_PAUSE = 5
_YEAR = 365 * 86400
# The edit that retires a worker may be meant to mend the very thing that makes its submission hang.
LONGEST_DRAIN = 60
_ALL_ACTIONS = (Action.ADMIT, Action.COLLECT, Action.WITHDRAW, Action.CANCEL)

_Loop = Literal["polls", "hints", "slow hints", "submissions", "requests"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OnDemand:
    """Makes a worker one of a site's many accounts, which leaves the site alone unless it has work."""

    is_wanted: Callable[[], bool]
    """True while a job or a user waits for the backend."""
    phase: float
    """As in `PollSchedule`."""
    on_work_done: Callable[[], None]
    """Called after polls and errands, either of which can change the orphans that it follows."""


class BackendWorker:
    """Submits, polls, cancels and cleans up on one backend. Its public methods return at once."""

    def __init__(
        self,
        key: Key,
        backend: Backend,
        meter: Meter,
        *,
        on_news: Callable[[Key], None],
        on_health: Callable[[], None],
        on_capacity: Callable[[], None],
        on_demand: OnDemand | None = None,
    ) -> None:
        self.backend, self.meter = backend, meter
        self.capacity: Capacity | None = None
        self.last_good_poll = clock.monotonic()
        """Before the first good poll, the time when polling began."""
        self._name, self._log_fields = logs.about("Backend", *key)
        self._on_health, self._on_capacity = on_health, on_capacity
        interval, floor = map(units.seconds, (backend.spec.poll_interval, backend.spec.min_poll_interval))
        self.interval = interval
        self._schedule = PollSchedule(interval, floor, on_demand.phase if on_demand else None)
        self._on_demand = on_demand
        self._tracker = Tracker(SubmitQueue(min(floor, interval), interval), on_news)
        self._health = BackendHealth()
        self._errands = Errands(backend, on_news)
        self._failures_to_record: list[Failures] = []
        self.postings = Postings(backend.ledger)
        self._poll_failed = self._recheck = False
        self._checked = asyncio.Event()
        self._next_inspection = self._next_capacity = 0.0
        self._submitting = asyncio.Lock()
        self._alarms: dict[_Loop, asyncio.Event] = defaultdict(asyncio.Event)

    @property
    def live_attempts(self) -> int:
        return len(self._tracker)

    @property
    def not_ready(self) -> BackendError | None:
        """Return why the backend takes no new job, or None if it is ready."""
        return self._health.not_ready

    @property
    def has_failed(self) -> bool:
        """True if the site does not answer. A backend that is still connecting has not failed."""
        failure = self._health.failure
        return bool(failure and failure.reason is not NotReadyReason.CONNECTING)

    @property
    def version(self) -> str | None:
        return self._health.report.version

    @property
    def queues(self) -> Sequence[QueueLimits]:
        return self._health.report.queues

    def wanted(self) -> None:
        """Say that a backend which works on demand has come to be wanted."""
        self._wake("polls")

    def recheck(self) -> None:
        """Have the backend polled soon, since its connection has come or gone."""
        self._recheck = True
        self._wake("polls")

    async def check(self) -> None:
        """Poll a backend that has failed or is yet to connect, and return once that is over."""
        if self._health.failure:
            self.recheck()
            await self._checked.wait()

    def bar(self, why: BackendError | None) -> None:
        """Keep new jobs away from the backend, or with None end that."""
        if str(why) != str(self._health.barred):
            with self._announcing_health():
                self._health.barred = why

    def track(self, key: Key, handle: Handle, *, new: bool, own_write: bool) -> Evidence:
        """Start tracking an attempt if it is not tracked yet, and return the evidence about it.

        `new` says that it was just recorded, and `own_write` that this process has just saved the status.
        """
        if not self._tracker.knows(handle):
            now = clock.monotonic()
            self._tracker.add(TrackedAttempt.begin(key, handle, new=new, own_write=own_write, now=now))
            self._wake("hints")
            if not new:
                self._wake("polls")
        return self._tracker.evidence(handle)

    def forget(self, token: Token) -> None:
        self._tracker.forget(token)
        if not self._tracker:
            self._wake("slow hints")

    def is_in_scheduler(self, token: Token) -> bool:
        return self._tracker.is_in_scheduler(token)

    def submit(self, launch: Launch) -> None:
        """Put an attempt in line for submission."""
        if self._tracker.offer(launch, self.backend.throttle_group(launch)):
            self._wake("submissions")

    def withhold(self, token: Token) -> None:
        """Say that an attempt is not to be submitted for now."""
        self._tracker.withhold(token)

    def request(self, action: Action, token: Token) -> None:
        """Admit, collect, withdraw or cancel an attempt, at most once between two polls."""
        if self._tracker.request(action, token):
            self._wake("requests")

    def run_errand(self, errand: Errand) -> Errand:
        """Have an errand carried out and its job then reconciled, and return it."""
        self._errands.add(errand)
        self._wake("requests")
        if self._on_demand:
            self._wake("polls")
        return errand

    def give_up_folder(self, job: BatchJob, place: Placement, attempts: Sequence[Handle] = ()) -> Errand:
        """Have the Secrets in a job's folder removed once these attempts have ended, and return that errand.

        A result can be checked only against those Secrets, so the journal gets any final status first.
        """
        assert place.folder
        if job.status.finished and not job.status.expired and place == job.status.latest_placement:
            self.run_errand(Errand(Chore.NOTE, job, place.folder))
        return self.run_errand(Errand(Chore.ORPHAN, job, place.folder, attempts=attempts))

    def poll_soon(self) -> None:
        """Have even an idle backend polled within its interval."""
        self._next_capacity = 0
        self._wake("polls")

    def call_off(self, errand: Errand) -> None:
        """Take back an errand, unless it has already been sent."""
        self._errands.call_off(errand)

    def record(self, failures: Failures) -> None:
        """Have failed tasks added to their array's record."""
        self._failures_to_record.append(failures)
        self._wake("requests")

    def post(self, pending: PendingPosting) -> None:
        """Have a charge added to the site's ledger."""
        self.postings.add(pending)
        self._wake("requests")

    async def run(self, after: Collection[asyncio.Task[None]] = ()) -> None:
        """Work until cancelled. It submits nothing before the tasks in `after` have ended."""
        try:
            async with asyncio.TaskGroup() as group:
                for loop in (self._polls, self._hints, self._slow_hints, self._requests):
                    group.create_task(self._kept_going(loop))
                if after:
                    await asyncio.wait(after)
                await self._kept_going(self._submissions)
        finally:
            await self.backend.close()

    async def _kept_going(self, loop: Callable[[], Awaitable[None]]) -> None:
        """Start a loop again whenever an error escapes it, since its jobs would otherwise freeze unseen."""
        while True:
            async with self._guarded():
                await loop()
            await asyncio.sleep(_RESTART_PAUSE)

    async def drain(self) -> None:
        """Wait for the submission that is under way, and start no other."""
        # Jobs ask its successor again, and could no longer call these off.
        self._errands.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_DRAIN):
                await self._submitting.acquire()

    async def _polls(self) -> None:
        """Poll the backend whenever a poll is due, and repeat the cancels while only the listing fails."""
        while True:
            if await self._poll_is_due():
                self._schedule.polled(clock.monotonic())
                self._poll_failed, self._recheck = True, False
                async with self._guarded():
                    await self._poll()
                    await self._refresh_capacity()
                    self._poll_failed = False
                if not self._recheck:
                    self._checked.set()
                    self._checked.clear()
                if self._health.only_listing_fails:
                    self._health.may_cancel = True
                    self._tracker.repeat_cancels()
                    self._wake("requests")

    async def _poll_is_due(self) -> bool:
        """Return True if a poll is due now. Otherwise sleep until one may be, and return False.

        While the backend waits for new credentials, their arrival makes a poll due at once.
        """
        due, now = self._next_poll(), clock.monotonic()
        if due <= now:
            return True
        if not (self._health.awaits_credentials and self._has_work):
            await self._sleep("polls", None if math.isinf(due) else due)
            return False
        await self._sleep("polls", min(due, now + _CREDENTIALS_CHECK))
        with contextlib.suppress(BackendError):
            return await self.backend.credentials_changed()
        return False

    @property
    def _has_work(self) -> bool:
        demand = self._on_demand
        return not demand or bool(
            self._tracker or self._errands or self._failures_to_record or self.postings or demand.is_wanted()
        )

    def _next_poll(self) -> float:
        """Return when the next poll is due. It is rare while no job is in the scheduler or due to start."""
        schedule = self._schedule
        if self._recheck:
            return schedule.next_poll(urgent=0)
        if not self._has_work:
            return math.inf
        if self._poll_failed:
            return schedule.next_retry()
        if self._health.failure or self._tracker.in_doubt:
            return schedule.next_poll(urgent=0)
        urgent, for_reason = self._tracker.wished_polls()
        horizon = clock.now() + timedelta(seconds=min(2 * _POLLS_PER_CAPACITY * self.interval, _YEAR))
        if self._health.needs_inspection or not self._tracker.rests_until(horizon):
            return schedule.next_poll(urgent=urgent, for_reason=for_reason)
        journal = self.backend.journal
        if self._on_demand and not (self._tracker.needs_polls or (journal and journal.orphans)):
            return math.inf
        rare = max(min(self._next_inspection, self._next_capacity), schedule.next_poll())
        return min(rare, schedule.next_early_poll(urgent=urgent, for_reason=for_reason))

    async def _poll(self) -> None:
        """Inspect the backend if that is due, fetch one listing, and hand it to the tracker."""
        report = self._health.report
        if self._health.needs_inspection or clock.monotonic() >= self._next_inspection:
            report = await self.backend.inspect()
            self._next_inspection = clock.monotonic() + INSPECTION_INTERVAL
            self._health.inspected(report)
            # One poll serves both, where the next would come only for the capacity.
            if self._next_capacity < clock.monotonic() + self.interval:
                self._next_capacity = 0
        poll = self._tracker.begin_poll(clock.monotonic())
        seen = await self.backend.observe(poll.handles)
        self.last_good_poll = clock.monotonic()
        self._tracker.polled(poll, seen, self.last_good_poll)
        with self._announcing_health():
            self._health.polled(report, poll.unreadable_row)
        self._work_done()

    def _work_done(self) -> None:
        if self._on_demand:
            self._on_demand.on_work_done()
            self._wake("polls")

    async def _refresh_capacity(self) -> None:
        """Ask the backend for its capacity if that is due, and report a change. Jobs can do without it."""
        if clock.monotonic() >= self._next_capacity:
            self._next_capacity = clock.monotonic() + self.interval * _POLLS_PER_CAPACITY
            before = self.capacity
            try:
                self.capacity = await self.backend.capacity()
            except Exception as error:
                log.warning("%s: its capacity is unknown: %r", self._name, error, extra=self._log_fields)
                self.capacity = None
            if self.capacity != before:
                self._on_capacity()

    async def _hints(self) -> None:
        """Wait for the backend's hints, and hand them to the tracker."""
        while True:
            if self._health.failure or not (self.live_attempts or self.backend.always_watched):
                await self._sleep("hints")
            elif self._wants_slow_hints():
                self._wake("slow hints")
                await self._sleep("hints")
            else:
                await self._take_hints(self.backend.hints)

    async def _slow_hints(self) -> None:
        """Wait for hints cheaply while none is expected.

        A wait goes on beside the fast ones while any job is left, since cutting it off could lose a hint.
        """
        while True:
            if self._health.failure or not (self._tracker.needs_polls and self._wants_slow_hints()):
                await self._sleep("slow hints")
                continue
            async with asyncio.TaskGroup() as group:
                wait = group.create_task(self._take_hints(self.backend.slow_hints))
                wait.add_done_callback(lambda _: self._wake("hints", "slow hints"))
                while self._tracker and not wait.done():
                    await self._sleep("slow hints")
                wait.cancel()

    def _wants_slow_hints(self) -> bool:
        return self.backend.has_slow_hints and not self._tracker.expects_hints(clock.monotonic(), clock.now())

    async def _take_hints(self, hints: Callable[[], Awaitable[list[Hint]]]) -> None:
        async with self._guarded():
            for hint in await hints():
                # Even a start matters, since it ends the rare polls.
                if self._tracker.hinted(hint, clock.monotonic()) or self.backend.has_slow_hints:
                    self._wake("polls")
        await asyncio.sleep(_HINT_PAUSE)

    async def _submissions(self) -> None:
        """Submit the attempts that are due, while the backend is ready and no submission is in doubt."""
        while True:
            async with self._submitting:
                paused = bool(self.not_ready or self._tracker.in_doubt)
                if batch := self._tracker.next_batch(clock.monotonic(), paused=paused):
                    async with self._guarded():
                        await self._submit(batch)
                    continue
            probe = None if paused else self._tracker.next_probe()
            await self._sleep("submissions", probe and max(probe, clock.monotonic() + _CALL_PAUSE))

    async def _submit(self, batch: list[TrackedAttempt]) -> None:
        """Submit attempts in one call to the backend, and hand its answers to the tracker."""
        try:
            launches = [attempt.submission_began() for attempt in batch]
            self._wake("hints")
            answers = await self.backend.submit(launches)
        except BaseException:
            for attempt in batch:
                attempt.submission_broke_off()
            raise
        self._tracker.submitted(batch, answers, clock.monotonic())
        self._wake("polls", "hints")

    async def _requests(self) -> None:
        """Send the actions other than submissions, record failed tasks and usage, and run errands.

        After a failure it waits for a good poll. If only the listing fails it carries on, but with no action
        other than cancels.
        """
        health = self._health
        while True:
            actions = (Action.CANCEL,) if health.failure else _ALL_ACTIONS
            wanted = self._errands or self._failures_to_record or self._tracker.has_requests(actions)
            if health.failure and not health.may_cancel:
                await self._sleep("requests")
                continue
            if not wanted and (due := self.postings.due) > clock.monotonic():
                await self._sleep("requests", None if math.isinf(due) else due)
                continue
            # If one of these fails too, nothing more is sent before the next poll.
            may_cancel, health.may_cancel = health.may_cancel, False
            async with self._guarded():
                for action in actions:
                    if batch := self._tracker.take_requests(action):
                        await self._send(action, batch)
                await self._record_failures()
                await self.postings.write()
                await self._errands.carry_out()
                self._work_done()
                health.may_cancel |= may_cancel

    async def _send(self, action: Action, batch: list[TrackedAttempt]) -> None:
        """Carry out one action for several attempts.

        After a cancel, it asks the backend about the end of those that no listing can show.
        """
        handles = [attempt.handle_with_id for attempt in batch]
        if action is Action.ADMIT:
            return await self.backend.admit(handles)
        if action is Action.COLLECT:
            return await self.backend.collect(handles)
        sealed = await self.backend.stop(handles, even_if_started=action is Action.CANCEL)
        self._tracker.stopped(action, batch, sealed, clock.monotonic())
        self._wake("polls")
        if action is Action.CANCEL:
            unlisted = [attempt for attempt in batch if self._health.failure or attempt.unreadable_row]
            ends = await self.backend.confirm_ends([attempt.handle_with_id for attempt in unlisted])
            self._tracker.ends_checked(unlisted, ends, clock.monotonic())
        return None

    async def _record_failures(self) -> None:
        if failures := list(self._failures_to_record):
            await self.backend.record(failures)
            del self._failures_to_record[: len(failures)]

    @contextlib.asynccontextmanager
    async def _guarded(self) -> AsyncIterator[None]:
        """Catch any error in the block, and mark the backend as not ready. The error fails no job."""
        try:
            yield
        except BackendError as error:
            self._failed(error)
        except Exception as error:
            log.exception("%s: unexpected error", self._name, extra=self._log_fields)
            message = f"{type(error).__name__}; the operator's log has the details"
            self._failed(BackendError(NotReadyReason.INTERNAL_ERROR, message))

    def _failed(self, error: BackendError) -> None:
        with self._announcing_health():
            self._health.failed(error)
            self.meter.failed(error.reason)
            self._tracker.backend_failed()

    @contextlib.contextmanager
    def _announcing_health(self) -> Iterator[None]:
        """Wake all loops after the block, and report it if the backend's health has changed."""
        before = self._health.shown()
        yield
        self._wake(*self._alarms)
        if self._health.shown() != before:
            log.info("%s: %s", self._name, self.not_ready or "ready", extra=self._log_fields)
            self._on_health()

    def _wake(self, *loops: _Loop) -> None:
        for loop in loops:
            self._alarms[loop].set()

    async def _sleep(self, loop: _Loop, until: float | None = None) -> None:
        """Wait until this loop is woken, or until a time on the steady clock."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if until is None else until - clock.monotonic()):
                await self._alarms[loop].wait()
        self._alarms[loop].clear()
