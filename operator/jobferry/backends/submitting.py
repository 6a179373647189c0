"""Turns launches into submissions for a batch system, and their receipts into answers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from jobferry.api.status import Reason
from jobferry.backends import attempt_files
from jobferry.backends.contract import SUBMISSIONS_PER_CALL, Handle, Launch
from jobferry.backends.driver import Complaint, Driver, job_name
from jobferry.lifecycle.evidence import Deferred, Observation, Refused, Setback, Stage, Unclear
from jobferry.lifecycle.refill import LARGEST_BATCH
from jobferry.metrics import Meter
from jobferry.remote import attempt_index, job_files
from jobferry.remote.layout import AttemptFolder, JobFolder
from jobferry.remote.shell import Reply
from jobferry.remote.site import Site, Submission

Answers = dict[str, Observation | Setback]

# Past this, the other jobs wait for the next session.
_BYTES_PER_CALL = 4 * 2**20
# A login session's folders and sockets do not exist on a compute node.
_DROP_SESSION = (
    r"unset $(env | sed -n -e 's/^\(XDG_[A-Za-z0-9_]*\)=.*/\1/p' -e 's/^\(DBUS_[A-Za-z0-9_]*\)=.*/\1/p') jf_"
)
# An array's receipt begins with its size, which may differ from the one that would be chosen now.
_SIZE = re.compile(r"(?:jobferry-tasks ([0-9]{1,4})\n?)?(.*)", re.DOTALL)


def folder_of(handle: Handle) -> AttemptFolder:
    assert handle.folder, "an attempt on a batch system is recorded with its folder"
    return AttemptFolder(JobFolder(handle.folder), handle.token)


class Submitter:
    def __init__(self, driver: Driver, site: Site, meter: Meter) -> None:
        self._driver, self._site, self._meter = driver, site, meter
        self._size_limit = self._size = LARGEST_BATCH if driver.arrays else 1
        """An array that is too large, or that a cap on jobs keeps out, is halved until it is taken."""

    def forget_limit(self) -> None:
        """It may have been one queue's alone, or have been raised."""
        self._size_limit = LARGEST_BATCH if self._driver.arrays else 1

    async def submit(self, launches: Sequence[Launch]) -> Answers:
        by_token = {launch.handle.token: launch for launch in launches}
        submissions, size = {}, 0
        for group in self._groups(by_token):
            if size < _BYTES_PER_CALL:
                submission = submissions[group[0].handle.token] = self._submission(group)
                size += sum(map(len, submission.files.values()))
        with self._meter.timing("submit"):
            prelude = f"{_DROP_SESSION}\n{self._driver.prelude}"
            receipts = await self._site.submit(list(submissions.values()), prelude)
        self._meter.called("submit", sum(isinstance(receipt, Reply) for receipt in receipts.values()))
        answers: Answers = {}
        untaken = []
        for token, receipt in receipts.items():
            if not isinstance(receipt, Reply):
                # Without a receipt, any of the tasks that follow may have been part of it.
                tokens = _following(token, LARGEST_BATCH if self._driver.arrays else 1)
                answers |= dict.fromkeys(tokens, receipt)
                continue
            read = self._read_receipt(token, receipt)
            answers |= read
            if not read or isinstance(read[token], Deferred):
                untaken.append(submissions[token])
        await self._site.forget(untaken)
        return {token: answer for token, answer in answers.items() if token in by_token}

    def preview(self, launches: Sequence[Launch]) -> Submission:
        """The first submission that `submit` would make."""
        return self._submission(self._groups({launch.handle.token: launch for launch in launches})[0])

    def _groups(self, launches: dict[str, Launch]) -> list[list[Launch]]:
        """One for each submission. With arrays, that is at most one of each batch."""
        groups: dict[str, list[Launch]] = {}
        size = min(self._size, self._driver.array_limit or self._size)
        for token in launches:
            key = token.partition(".")[0] if self._driver.arrays else token
            if key not in groups and len(groups) < SUBMISSIONS_PER_CALL:
                group = takewhile(launches.__contains__, _following(token, size))
                groups[key] = [launches[member] for member in group]
        return list(groups.values())

    def _submission(self, group: list[Launch]) -> Submission:
        launch, driver = group[0], self._driver
        plan = replace(launch.plan, array_size=len(group) if len(group) > 1 else 0)
        folder, name = folder_of(launch.handle), job_name(launch.handle)
        setting = attempt_files.setting_for(driver, plan, group, folder)
        files = attempt_files.files(driver, plan, setting, folder, self._site.hints)
        indexes = {task.handle.token: task.index for task in group}
        note = attempt_index.note(folder.job, plan.job.status.run or 1, plan.attempt, indexes)
        files["command"] = note + str(files["command"])
        command = (
            (f"echo jobferry-tasks {plan.array_size}\n" if plan.array_size else "")
            + ("" if driver.carries_env else job_files.save_login_env(winners="PATH"))
            + driver.submit_command(plan, name)
        )
        on_login = setting.has_inputs and driver.spec.stage_on == "Login"
        return Submission(
            folder=folder,
            number=launch.submission,
            files={**files, **driver.submit_files(plan, name)},
            command=command,
            work_dir=None if plan.working_dir else setting.work_dir,
            staged=[task.handle.token.partition(".")[2] for task in group] if on_login else (),
        )

    def _read_receipt(self, token: str, receipt: Reply) -> Answers:
        """Empty where fewer tasks should be tried at once."""
        driver, parts = self._driver, _SIZE.fullmatch(receipt.out)
        assert parts
        size, receipt = int(parts[1] or 1), replace(receipt, out=parts[2])
        tokens, ids = _following(token, size), set(driver.submitted_ids(receipt.out))
        if receipt.status == 0 and len(ids) == 1:
            if "." in token and size in (self._size, driver.array_limit):
                self._size = min(size * 2, self._size_limit)
            queued = Observation(stage=Stage.WAITING, native_id=ids.pop(), native_state=driver.queued_state)
            if not (driver.arrays and size > 1):
                return {token: queued}
            element_id, first = driver.arrays.element_id, driver.arrays.first
            return {
                task: replace(queued, native_id=element_id(queued.native_id or "", first + offset))
                for offset, task in enumerate(tokens)
            }
        complaint = Complaint.PASSING if ids else driver.complaint(receipt.out)
        if size > 1 and complaint in (Complaint.THROTTLED, Complaint.ARRAY_TOO_LARGE):
            self._size = size // 2
            if complaint is Complaint.ARRAY_TOO_LARGE:
                self._size_limit = self._size
            return {}
        return dict.fromkeys(tokens, setback(complaint, driver.title, receipt.words))


def setback(complaint: Complaint | None, title: str, words: str) -> Setback:
    match complaint:
        case Complaint.REJECTED | Complaint.ARRAY_TOO_LARGE:
            return Refused(Reason.REJECTED, f"{title} refused the job: {words}")
        case Complaint.THROTTLED:
            return Deferred(Reason.THROTTLED, f"{title} takes no more jobs for now: {words}")
        case _:
            return Unclear(words, passing=complaint is Complaint.PASSING)


def _following(token: str, count: int) -> list[str]:
    """A task's token and those after it in its batch, or a job's alone."""
    batch, dot, position = token.partition(".")
    return [f"{batch}.{int(position) + offset}" for offset in range(count)] if dot else [token]
