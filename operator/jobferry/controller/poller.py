"""The one task group that talks to a backend, on behalf of all its jobs."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from jobferry.api import units
from jobferry.api.backend import Capacity
from jobferry.backends.contract import Backend, Failures, Handle, Launch, Report
from jobferry.cache import Key
from jobferry.controller import logs
from jobferry.controller.followed import START_GRACE, Followed
from jobferry.controller.pacing import Pacer
from jobferry.controller.submit_queue import SubmitQueue
from jobferry.errors import BackendError, Trouble
from jobferry.lifecycle.decision import Action
from jobferry.lifecycle.evidence import Deferred, Evidence, Observation, Refused, Setback, Unclear
from jobferry.metrics import Meter

INSPECTION_INTERVAL = 600
_POLLS_PER_CAPACITY = 10
_CREDENTIALS_CHECK = 3
_CREDENTIAL_TROUBLES = (
    Trouble.MISSING_REFERENCE,
    Trouble.INVALID_CREDENTIALS,
    Trouble.CERTIFICATE_EXPIRED,
    Trouble.TOKEN_EXPIRED,
    Trouble.AUTHENTICATION_FAILED,
    Trouble.ONE_TIME_PASSWORD,
)
_HINT_PAUSE = 0.05
# A launch holds its whole job, so those further back in the line are made again when their turn nears.
_KEPT_LAUNCHES = 300
_CALL_PAUSE = 0.05
# With so many new jobs, submitting the rest comes before a write that says why each of them waits.
_BURST = 100
_STOPS = (Action.WITHDRAW, Action.CANCEL)

log = logging.getLogger(__name__)


class Poller:
    def __init__(
        self,
        key: Key,
        backend: Backend,
        meter: Meter,
        *,
        on_news: Callable[[Key], None],
        on_health: Callable[[], None],
        on_capacity: Callable[[], None],
    ) -> None:
        self.backend, self.meter = backend, meter
        self.report = Report()
        self.capacity: Capacity | None = None
        self.last_good_poll = time.monotonic()
        """Before the first, when polling began."""
        self._name, self._log_fields = logs.about("Backend", *key)
        self._on_news, self._on_health, self._on_capacity = on_news, on_health, on_capacity
        interval, floor = map(units.seconds, (backend.spec.poll_interval, backend.spec.min_poll_interval))
        self.interval = interval
        self._pacer = Pacer(interval, floor)
        self._queue = SubmitQueue(min(floor, interval), interval)
        self._followed: dict[str, Followed] = {}
        self._requests: dict[Action, set[str]] = defaultdict(set)
        self._to_remove: dict[str, Key] = {}
        self._removed: dict[str, str] = {}
        self._to_record: list[Failures] = []
        self._failure: BackendError | None = BackendError(Trouble.CONNECTING, "The operator is connecting")
        self._poll_failed = False
        self._doubted = False
        """A submission met a passing error, so the next waits for a good poll."""
        self._next_inspection = self._next_capacity = self._last_submission = 0.0
        self._sleepers: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    @property
    def live_attempts(self) -> int:
        return len(self._followed)

    @property
    def trouble(self) -> BackendError | None:
        """Why the backend is not ready."""
        return self._failure or self.report.problem

    def follow(
        self, key: Key, handle: Handle, submission: int, *, new: bool = False, own_write: bool = False
    ) -> Evidence:
        """Keep an attempt in view, and return what is known of it.

        `new` says that it was just recorded, and `own_write` that this process has just saved the status.
        """
        followed = self._followed.get(handle.token)
        if followed is None or followed.submission != submission:
            followed = self._followed[handle.token] = Followed(key, handle, submission, may_exist=not new)
            followed.first_hand = own_write
            followed.urgent_poll = None if new else time.monotonic()
            self._wake("hints", *([] if new else ["polls"]))
        followed.bind(handle)
        return followed.evidence

    def forget(self, token: str) -> None:
        self._followed.pop(token, None)
        self._queue.discard(token)

    def submit(self, launch: Launch) -> None:
        followed = self._followed[launch.handle.token]
        kept = (
            followed.launch
            or followed.called
            or launch.index is not None
            or len(self._queue) < _KEPT_LAUNCHES
        )
        if followed.launch is None:
            self._queue.add(launch.handle.token, self.backend.throttle_group(launch))
            self._wake("submissions")
        followed.launch, followed.called = launch if kept else None, False

    def pass_turn(self, token: str) -> None:
        """The attempt has no launch to give now, so it must not hold up the line."""
        if (followed := self._followed.get(token)) and followed.launch is None:
            followed.called = False
            self._queue.discard(token)

    def is_in_scheduler(self, token: str) -> bool:
        return token in self._followed and self._followed[token].is_in_scheduler

    def request(self, action: Action, token: str) -> None:
        """Admit, withdraw or cancel an attempt, at most once between two polls."""
        followed = self._followed[token]
        if action not in followed.asked:
            followed.asked += (action,)
            followed.launch, followed.may_exist = None, True
            self._queue.discard(token)
            self._requests[action].add(token)
            self._wake("requests")

    def remove(self, key: Key, folder: str) -> str | None:
        """Have a job's folder removed. None until that is done, and then "" or why it stays."""
        if folder in self._removed:
            return self._removed.pop(folder)
        self._to_remove[folder] = key
        self._wake("requests")
        return None

    def record(self, failures: Failures) -> None:
        self._to_record.append(failures)
        self._wake("requests")

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for loop in (self._polls, self._hints, self._submissions, self._other_requests):
                    group.create_task(loop())
        finally:
            await self.backend.close()

    async def _polls(self) -> None:
        while True:
            due = self._next_poll()
            if due > time.monotonic():
                watching = self._failure is not None and self._failure.trouble in _CREDENTIAL_TROUBLES
                await self._sleep(
                    "polls", min(due, time.monotonic() + _CREDENTIALS_CHECK) if watching else due
                )
                if not (watching and await self._credentials_changed()):
                    continue
            self._pacer.polled(time.monotonic())
            self._poll_failed = True
            async with self._guarded():
                await self._poll()
                self._poll_failed = False

    def _next_poll(self) -> float:
        if self._poll_failed:
            return self._pacer.next_retry()
        if self._failure or self._doubted:
            return self._pacer.next_poll(urgent=0)
        visible = [followed for followed in self._followed.values() if followed.may_exist]
        if not visible and not self.report.problem:
            return max(min(self._next_inspection, self._next_capacity), self._pacer.next_poll())
        welcome = min((f.welcome_poll for f in visible if f.welcome_poll is not None), default=None)
        return self._pacer.next_poll(
            urgent=min((f.urgent_poll for f in visible if f.urgent_poll is not None), default=None),
            # One poll after a burst tells why all of its jobs wait.
            welcome=welcome and max(welcome, self._last_submission + START_GRACE),
        )

    async def _credentials_changed(self) -> bool:
        with contextlib.suppress(BackendError):
            return await self.backend.credentials_changed()
        return False

    async def _poll(self) -> None:
        report = self.report
        if self.trouble or time.monotonic() >= self._next_inspection:
            report = await self.backend.inspect()
            self._next_inspection = time.monotonic() + INSPECTION_INTERVAL
        began = time.monotonic()
        polled = [(followed, followed.news) for followed in self._followed.values() if followed.may_exist]
        seen = await self.backend.observe([followed.sought for followed, _ in polled])
        unexplained = sum(followed.welcome_poll is not None for followed, _ in polled)
        in_burst = unexplained > _BURST and began < self._last_submission + START_GRACE
        for followed, news in polled:
            if followed.is_unmoved(seen[followed.handle.token]):
                continue
            if in_burst and followed.can_wait_for_its_reason(seen[followed.handle.token], began):
                continue
            before = followed.evidence.observation, bool(followed.asked)
            followed.polled(seen[followed.handle.token], news_before=news, began=began, now=time.monotonic())
            if before != (followed.evidence.observation, False) or followed.evidence.time_matters:
                self._on_news(followed.key)
        self._doubted, self.last_good_poll = False, time.monotonic()
        self._set_health(None, report)
        if time.monotonic() >= self._next_capacity:
            self._next_capacity = time.monotonic() + self._pacer.interval * _POLLS_PER_CAPACITY
            before_capacity, self.capacity = self.capacity, await self.backend.capacity()
            if self.capacity != before_capacity:
                self._on_capacity()

    async def _hints(self) -> None:
        while True:
            if self._failure or not (self._followed or self.backend.always_watched):
                await self._sleep("hints")
                continue
            async with self._guarded():
                for hint in await self.backend.hints():
                    if (followed := self._followed.get(hint.token)) and hint.observation:
                        followed.hinted(hint.observation)
                        self._on_news(followed.key)
                    elif followed:
                        followed.may_exist = True
                        followed.chase(time.monotonic())
                        self._wake("polls")
            await asyncio.sleep(_HINT_PAUSE)

    async def _submissions(self) -> None:
        while True:
            paused = self.trouble or self._doubted
            due = [] if paused else [self._followed[token] for token in self._queue.due(time.monotonic())]
            # The folder's marker would stop a second submission, but a purge can take that.
            for followed in (landed := [followed for followed in due if followed.has_landed]):
                followed.launch = None
                self._queue.taken(followed.handle.token)
            if landed:
                continue
            for followed in due[:_KEPT_LAUNCHES]:
                if not (followed.launch or followed.called):
                    followed.called = True
                    self._on_news(followed.key)
            batch = [followed for followed in due if followed.launch]
            for token, cause in self._queue.blocked().items():
                if (followed := self._followed[token]).evidence.setback is None:
                    followed.evidence = replace(followed.evidence, setback=cause)
                    self._on_news(followed.key)
            if not batch:
                probe = None if paused else self._queue.next_probe()
                await self._sleep("submissions", probe and max(probe, time.monotonic() + _CALL_PAUSE))
                continue
            async with self._guarded():
                await self._submit(batch)

    async def _submit(self, batch: list[Followed]) -> None:
        launches = [replace(one.launch, first_hand=one.first_hand) for one in batch if one.launch]
        for followed in batch:
            followed.submitting = True
        try:
            answers = await self.backend.submit(launches)
        except BaseException:
            for followed in batch:
                followed.may_exist = True
            raise
        finally:
            for followed in batch:
                followed.submitting = False
        for followed in batch:
            if answer := answers.get(followed.handle.token):
                self._note_answer(followed, answer)
        if any(isinstance(answer, Observation) for answer in answers.values()):
            self._last_submission = time.monotonic()
        self._wake("polls")

    def _note_answer(self, followed: Followed, answer: Observation | Setback) -> None:
        token, now = followed.handle.token, time.monotonic()
        followed.answered(answer, now)
        if isinstance(answer, Deferred):
            self._queue.deferred(token, answer, now)
        else:
            self._queue.taken(token)
            followed.launch = None
        untaken = isinstance(answer, Deferred | Refused) and followed.submission == 1
        followed.may_exist = not untaken or bool(followed.asked) or followed.urgent_poll is not None
        self._doubted |= isinstance(answer, Unclear) and answer.passing
        self._on_news(followed.key)

    async def _other_requests(self) -> None:
        while True:
            if self._failure or not (self._to_remove or self._to_record or any(self._requests.values())):
                await self._sleep("requests")
                continue
            async with self._guarded():
                for action in (Action.ADMIT, Action.COLLECT, *_STOPS):
                    tokens = self._requests.pop(action, set()) & self._followed.keys()
                    if tokens:
                        await self._act(action, [self._followed[token] for token in tokens])
                if failures := list(self._to_record):
                    await self.backend.record(failures)
                    del self._to_record[: len(failures)]
                if folders := dict(self._to_remove):
                    left = await self.backend.remove(list(folders))
                    for folder, key in folders.items():
                        del self._to_remove[folder]
                        self._removed[folder] = left.get(folder, "")
                        self._on_news(key)

    async def _act(self, action: Action, batch: list[Followed]) -> None:
        handles = [followed.sought for followed in batch]
        if action not in _STOPS:
            await (self.backend.admit if action is Action.ADMIT else self.backend.collect)(handles)
            return
        sealed = await self.backend.stop(handles, even_if_started=action is Action.CANCEL)
        for followed in batch:
            if followed.handle.token in sealed:
                followed.evidence = replace(followed.evidence, sealed=True)
                self._on_news(followed.key)
            if action not in followed.chased_for:
                followed.chased_for += (action,)
                followed.chase(time.monotonic())
        self._wake("polls")

    @contextlib.asynccontextmanager
    async def _guarded(self) -> AsyncIterator[None]:
        """A failure makes the backend not ready until a poll succeeds, and changes no job."""
        try:
            yield
        except BackendError as error:
            self._set_health(error, self.report)
        except Exception as error:
            log.exception("%s: unexpected error", self._name, extra=self._log_fields)
            message = f"{type(error).__name__}; the operator's log has the details"
            self._set_health(BackendError(Trouble.INTERNAL_ERROR, message), self.report)

    def _set_health(self, failure: BackendError | None, report: Report) -> None:
        before = str(self.trouble), replace(self.report, problem=None)
        self._failure, self.report = failure, report
        if failure:
            self.meter.failed(failure.trouble)
            for followed in self._followed.values():
                followed.evidence = followed.evidence.interrupted()
        self._wake(*self._sleepers)
        if before != (str(self.trouble), replace(report, problem=None)):
            log.info("%s: %s", self._name, self.trouble or "ready", extra=self._log_fields)
            self._on_health()

    def _wake(self, *sleepers: str) -> None:
        for name in sleepers:
            self._sleepers[name].set()

    async def _sleep(self, name: str, until: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if until is None else until - time.monotonic()):
                await self._sleepers[name].wait()
        self._sleepers[name].clear()
