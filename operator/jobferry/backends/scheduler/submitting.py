"""Turns launches into submissions for a batch system, and their receipts into answers."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from jobferry import clock
from jobferry.api import indexes
from jobferry.api.status import Reason
from jobferry.api.token import Token
from jobferry.backends import attempt_files
from jobferry.backends.contract import SUBMISSIONS_PER_CALL, Handle, Launch
from jobferry.backends.scheduler import packs
from jobferry.backends.scheduler.driver import TIMED_OUT, Complaint, Driver
from jobferry.jobscript import attempt_index, job_files
from jobferry.jobscript.journal import Entry
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.jobscript.pack.folders import FUNCTIONS
from jobferry.jobscript.site import Site
from jobferry.jobscript.submission import Submission
from jobferry.lifecycle.array.refill import LARGEST_BATCH
from jobferry.lifecycle.evidence import Ambiguous, Observation, Refused, Retryable, Stage, SubmitError
from jobferry.metrics import Meter
from jobferry.transport.shell import Reply

Answers = dict[str, Observation | SubmitError]

# Past this, the other jobs wait for the next session.
_BYTES_PER_CALL = 4 * 2**20
# Less work is not worth another login shell.
_SECONDS_PER_SESSION = 1
# A login session's folders and sockets do not exist on a compute node.
_DROP_SESSION = (
    "unset XDG_RUNTIME_DIR XDG_SESSION_CLASS XDG_SESSION_ID XDG_SESSION_TYPE DBUS_SESSION_BUS_ADDRESS"
)
# An array's receipt begins with its size, which may differ from the one that would be chosen now.
_SIZE = re.compile(r"(?:jobferry-tasks ([0-9]{1,4})\n?)?(.*)", re.DOTALL)
# Success, and the statuses of `timeout`, a shell and the usual signals. PBS uses others above 128.
_NO_VERDICT = {0, 124, 125, 126, 127, *(128 + number for number in (1, 2, 3, 6, 7, 9, 11, 13, 14, 15))}
# A site's wrapper or plugin that fails in such words is tried again.
_MAY_PASS = re.compile(
    rf"{TIMED_OUT}|temporarily|try again (later|in|shortly)|retry later"
    "|connection (closed|lost|refused|reset)|network is unreachable|no route to host"
    "|(can't|cannot|could not|couldn't|unable to|failed to) (contact|connect|reach|resolve host)"
    "|service unavailable|bad gateway|database is locked|too many (connections|open files)"
    "|no space left|disk quota|input/output error|cannot allocate memory",
    re.IGNORECASE,
)


def folder_of(handle: Handle) -> AttemptFolder:
    assert handle.folder, "an attempt on a batch system is recorded with its folder"
    return AttemptFolder(JobFolder(handle.folder), handle.token)


class Submitter:
    """Submits launches, as the scheduler's own arrays where it has them."""

    def __init__(self, driver: Driver, site: Site, meter: Meter) -> None:
        self._driver, self._site, self._meter = driver, site, meter
        self._size_limit = self._size = LARGEST_BATCH if driver.arrays else 1
        """An array that is too large, or that a cap on jobs keeps out, is halved until it is taken."""
        self._pace = 0.0
        """The seconds for each of the latest submissions. 0 if one has failed, so that the next go singly."""

    def forget_limit(self) -> None:
        """Forget the largest size of an array. It may have been one queue's alone, or have been raised."""
        self._size_limit = LARGEST_BATCH if self._driver.arrays else 1

    async def submit(self, launches: Sequence[Launch]) -> Answers:
        """Submit as many launches as fit in one round of sessions, and return their answers by token."""
        by_token = {launch.handle.token: launch for launch in launches}
        sessions = self._sessions_for(len({launch.handle.folder for launch in launches}))
        submissions, size = {}, 0
        for group in self._groups(by_token, sessions * SUBMISSIONS_PER_CALL):
            if size < _BYTES_PER_CALL:
                submission = submissions[group[0].handle.token] = self._submission(group)
                size += sum(map(len, submission.files.values()))
        packed = {token for token in submissions if by_token[token].handle.tasks}
        functions = job_files.collect_functions(exported_only=not self._driver.starts_login_shell)
        prelude = [_DROP_SESSION, functions, self._driver.submit_prelude, *([FUNCTIONS] if packed else [])]
        shares, began, self._pace = _shares([*submissions.values()], sessions), clock.monotonic(), 0
        with self._meter.timing("submit"):
            receipts = await self._send(shares, "\n".join(prelude))
        replies = [one for one in receipts.values() if isinstance(one, Reply)]
        if replies and not any(one.status for one in replies):
            self._pace = (clock.monotonic() - began) * len(shares) / len(replies)
        calls = (receipt for token, receipt in receipts.items() if token not in packed)
        self._meter.called("submit", sum(isinstance(receipt, Reply) for receipt in calls))
        answers: Answers = {}
        untaken = []
        for token, receipt in receipts.items():
            if not isinstance(receipt, Reply):
                # Without a receipt, any of the tasks that follow may have been part of it.
                tokens = _following(token, LARGEST_BATCH if self._driver.arrays else 1)
                answers |= dict.fromkeys(tokens, receipt)
                continue
            read = _published(token, receipt) if token in packed else self._read_receipt(token, receipt)
            answers |= read
            if not read or isinstance(read[token], Retryable):
                untaken.append(submissions[token])
        await self._site.forget(untaken)
        return {token: answer for token, answer in answers.items() if token in by_token}

    def _sessions_for(self, jobs: int) -> int:
        """Return in how many sessions at once to submit so many jobs."""
        most = self._driver.spec.max_concurrent_submissions if self._site.has_spare_sessions else 1
        return max(1, min(most, int(jobs * self._pace / _SECONDS_PER_SESSION)))

    async def _send(self, shares: list[list[Submission]], prelude: str) -> dict[Token, Reply | SubmitError]:
        """Submit each share in a session of its own. One that fails cuts off no other."""
        receipts: dict[Token, Reply | SubmitError] = {}
        sessions = (self._site.submit(share, prelude) for share in shares)
        for answer in await asyncio.gather(*sessions, return_exceptions=True):
            if isinstance(answer, BaseException):
                raise answer
            receipts |= answer
        return receipts

    def preview(self, launches: Sequence[Launch]) -> Submission:
        """Build the first submission that `submit` would make."""
        return self._submission(self._groups({launch.handle.token: launch for launch in launches}, 1)[0])

    def _groups(self, launches: dict[Token, Launch], most: int) -> list[list[Launch]]:
        """Group the launches, one group to a submission. With arrays, that is at most one of each batch."""
        groups: dict[str, list[Launch]] = {}
        size = min(self._size, self._driver.array_limit or self._size)
        for token in launches:
            key = token.batch if self._driver.arrays else token
            if key not in groups and len(groups) < most:
                group = takewhile(launches.__contains__, _following(token, size))
                groups[key] = [launches[member] for member in group]
        return list(groups.values())

    def _submission(self, group: list[Launch]) -> Submission:
        """Build the files and the submit command for one group."""
        launch, driver = group[0], self._driver
        plan = replace(launch.plan, array_size=len(group) if len(group) > 1 else 0)
        folder, given = folder_of(launch.handle), launch.handle.given_name if driver.lists_folders else None
        name = given or driver.job_name(launch.handle)
        entry = Entry.of(plan.job, folder.job, self._site.backend_uid) if plan.job.status.lineage else None
        if launch.handle.tasks:
            return packs.batch_submission(driver, launch, folder, entry)
        listing = ":"
        if launch.handle.slots:
            plan, setting, files = packs.allocation_files(driver, plan, group, folder, self._site.hints)
        else:
            setting = attempt_files.setting_for(driver, plan, group, folder)
            files = attempt_files.files(driver, plan, setting, folder, self._site.hints)
            if folder.token.is_task:
                members = indexes.of(task.handle.index or 0 for task in group)
                listing = attempt_index.listing(folder.job, plan, folder.token, members)
            else:
                note = attempt_index.note(folder.job, plan.job.status.run or 1, plan.attempt, folder.token)
                files["command"] = note + str(files["command"])
        command = (
            (f"echo jobferry-tasks {plan.array_size}\n" if plan.array_size else "")
            + "jf_save_functions &&\n"
            + ("" if driver.carries_env else job_files.save_login_env(winners="PATH"))
            + driver.submit_command(plan, name)
        )
        on_login = setting.has_inputs and driver.spec.stage_on == "Login"
        return Submission(
            folder=folder,
            number=launch.handle.submission,
            files={**files, **driver.submit_files(plan, name)},
            command=command,
            work_dir=None if plan.working_dir else setting.work_dir,
            staged=[task.handle.token.position_text for task in group] if on_login else (),
            uploads=[one.upload for one in plan.job.spec.inputs if one.upload],
            entry=entry,
            listing=listing,
        )

    async def announced_ids(self, handles: Sequence[Handle]) -> dict[str, set[str]]:
        """Read the ids that the receipts on the site give to these attempts, by token."""
        found: dict[str, set[str]] = {handle.token: set() for handle in handles}
        for first, receipt in await self._site.receipts([folder_of(handle) for handle in handles]):
            for token, native_id in self._announced(first, receipt).items():
                found.get(token, set()).add(native_id)
        return found

    def _announced(self, token: Token, receipt: Reply) -> dict[str, str]:
        """Read the id of each attempt in a submission, by token. Empty unless it clearly succeeded."""
        size, receipt = _sized(receipt)
        ids, arrays = set(self._driver.submitted_ids(receipt.out)), self._driver.arrays
        if receipt.status != 0 or len(ids) != 1:
            return {}
        (native_id,) = ids
        if not (arrays and size > 1):
            return {token: native_id}
        tasks = enumerate(_following(token, size), arrays.first)
        return {task: arrays.element_id(native_id, number) for number, task in tasks}

    def _read_receipt(self, token: Token, receipt: Reply) -> Answers:
        """Turn a receipt into an answer for each of its attempts, and adapt the size of arrays.

        The answer is empty where fewer tasks should be tried at once.
        """
        driver, announced = self._driver, self._announced(token, receipt)
        size, receipt = _sized(receipt)
        if announced:
            if token.is_task and size in (self._size, driver.array_limit):
                self._size = min(size * 2, self._size_limit)
            queued = Observation(stage=Stage.WAITING, native_state=driver.queued_state)
            return {task: replace(queued, native_id=native_id) for task, native_id in announced.items()}
        complaint = (
            Complaint.TRANSIENT if driver.submitted_ids(receipt.out) else driver.complaint(receipt.out)
        )
        if size > 1 and complaint in (Complaint.THROTTLED, Complaint.ARRAY_TOO_LARGE):
            self._size = size // 2
            if complaint is Complaint.ARRAY_TOO_LARGE:
                self._size_limit = self._size
            return {}
        gave_up = bool(receipt.out.strip()) and receipt.status not in _NO_VERDICT
        return dict.fromkeys(
            _following(token, size), submit_error(complaint, driver.title, receipt.words, gave_up=gave_up)
        )


def submit_error(complaint: Complaint | None, title: str, words: str, *, gave_up: bool) -> SubmitError:
    """Classify a failed submission. `gave_up` says that the site itself ended it, and said why."""
    refusal = f"{title} refused the job: {words}"
    match complaint:
        case Complaint.REJECTED | Complaint.ARRAY_TOO_LARGE:
            return Refused(Reason.REJECTED, refusal)
        case Complaint.THROTTLED:
            return Retryable(Reason.THROTTLED, f"{title} takes no more jobs for now: {words}")
        case Complaint.TRANSIENT:
            return Ambiguous(words)
        case None:
            lasting = gave_up and not _MAY_PASS.search(words)
            return Ambiguous(words, transient=False, refusal=refusal if lasting else None)


def _shares(submissions: Sequence[Submission], most: int) -> list[list[Submission]]:
    """Deal the submissions out to at most so many sessions. Those of one job stay together, and in order."""
    jobs = {job: place for place, job in enumerate(dict.fromkeys(one.folder.job for one in submissions))}
    count = min(most, len(jobs))
    return [[one for one in submissions if jobs[one.folder.job] % count == share] for share in range(count)]


def _published(token: Token, receipt: Reply) -> Answers:
    """Turn the receipt of a packed batch into an answer."""
    if receipt.status:
        return {
            token: Retryable(
                Reason.BACKEND_NOT_READY, f"Cannot write the job's files: {receipt.words}", own=True
            )
        }
    return {token: Observation(stage=Stage.WAITING, native_id=token)}


def _sized(receipt: Reply) -> tuple[int, Reply]:
    """Split a receipt into its number of tasks and the submit command's own reply."""
    parts = _SIZE.fullmatch(receipt.out)
    assert parts
    return int(parts[1] or 1), replace(receipt, out=parts[2])


def _following(token: Token, count: int) -> list[Token]:
    """Return `count` tokens from a task's on, or a plain job's token alone."""
    first = token.position
    return [token] if first is None else [token.task(position) for position in range(first, first + count)]
