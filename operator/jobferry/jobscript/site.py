"""The operator's side of the protocol on a site's shared folder: submit once, seal, read, clean up."""

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from shlex import join, quote

from jobferry import clock
from jobferry.api.token import Token
from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript import journal, orphans, records
from jobferry.jobscript.job_files import MASKS, shell_path
from jobferry.jobscript.journal import Entry
from jobferry.jobscript.layout import FORMAT_MARKS, AttemptFolder, JobFolder, hints_folder
from jobferry.jobscript.orphans import Mark
from jobferry.jobscript.records import FileHint, Traces
from jobferry.jobscript.submission import Submission, outcome, preparation, printing
from jobferry.lifecycle.evidence import EarlierRun, Found, SubmitError
from jobferry.transport.shell import Reply, Shell
from jobferry.transport.shell_source import fill, load

# A slow submit command must not make a session outlast its timeout, or keep the ids waiting.
SUBMITTING_SECONDS = 10

# Room for some 30,000 hints. A poll finds what the others told.
_HINT_BYTES = 2**20
# A folder shows at most 32 KiB, so whatever jobs write, a reply stays far below its limit.
_FOLDERS_PER_READ = 500
_TAIL_BYTES = 16384
_MASK_BYTES = _ENTRY_BYTES = 2**20
_ENTRIES_PER_READ = 50
_SURVEY_BYTES = 4 * 2**20
_WHOLE_RECEIPT = re.compile(r"\0(\w{1,14})\n([^\0]*)\nexit (\d{1,3})\n(?=\0|$)", re.ASCII)


def _functions(*names: str) -> str:
    """Join shell files into a prelude, which defines what the steps of a session call."""
    return "\n".join(load(__package__, f"{name}.sh") for name in names)


_OPENING = _functions("login/caution", "login/open")
_SUBMITTING = _functions("refresh", "login/caution", "login/journal", "on_login", "login/submit")
_READING = fill(
    _functions("refresh", "login/caution", "login/traces"),
    seal=records.SEAL,
    bare=records.BARE,
    swept=records.SWEPT,
)
_RECEIPTS = _functions("login/caution", "login/receipts")
_HINTS = _functions("login/hints")
_REMOVING = _functions("login/caution", "login/journal", "copies", "login/remove")
_IN_ATTEMPT = _functions("login/caution", "login/attempt")
_STAGING = _functions("login/caution", "login/attempt", "on_login")
_APPENDING = _functions("login/append")


@dataclass(frozen=True)
class HintPace:
    """Says how often the login node looks for hints."""

    pause: float
    looks: int
    """In one session."""
    between_sessions: float
    """Where sessions are scarce, each look takes one, and the operator does the waiting."""


FAST, SLOW = HintPace(0.3, 60, 0.8), HintPace(5, 360, 120)


@dataclass(frozen=True)
class Survey:
    """Holds what was found when the site was opened."""

    problem: BackendError | None
    """Why its folders cannot be written."""
    names: Collection[str] | None
    """Those in the journal, as `journal_name` gives them. None if they are too many to list."""
    orphans: Sequence[Mark]
    users: Sequence[str]
    """The ids of the backends that have left a beat in the last hour."""


class Site:
    """Works on a backend's shared folder. Each method calls the shell functions in login/."""

    def __init__(self, shell: Shell, work_root: str, backend_uid: str) -> None:
        self._shell = shell
        self._work_root = work_root
        self.backend_uid = backend_uid
        shell.transport.same_site_check = f"test -d {shell_path(hints_folder(work_root, backend_uid))}"
        self.root: str | None = None
        """The absolute workRoot, once the site has been opened."""

    @property
    def has_spare_sessions(self) -> bool:
        return self._shell.transport.has_spare_sessions

    @property
    def hints(self) -> str:
        assert self.root
        return hints_folder(self.root, self.backend_uid)

    async def open(self, alive_for: float = 0) -> Survey:
        """Make the folders, sweep what is over a day old, and list the journal's names and the orphans.

        Other clusters that share the workRoot take this one to be alive for `alive_for` seconds.
        """
        root = shell_path(self._work_root)
        steps = {
            "open": f"jf_open {root} {quote(self.backend_uid)} {int(alive_for)}",
            **{name: f"jf_{name} {root} | head -c {_SURVEY_BYTES}" for name in ("names", "orphans", "users")},
        }
        reply, names, marks, users = (await self._shell.run(steps, prelude=_OPENING)).values()
        message = f"workRoot {self._work_root} must take files and hard links: {reply.words}"
        problem = BackendError(
            NotReadyReason.WORK_ROOT_UNUSABLE, re.sub(r"(check|link)\.\d+", "a file", message)
        )
        if not reply.out.startswith("/"):
            raise problem
        self.root = reply.out.removesuffix("\n")
        *listed, last = names.out.removesuffix("\n").split("\n")
        return Survey(
            problem if reply.status else None,
            frozenset(listed) if last == "end" else None,
            orphans.parse(marks.out, self.root),
            [path.removeprefix("./") for path in users.out.split()],
        )

    async def submit(
        self, submissions: Sequence[Submission], prelude: str
    ) -> dict[Token, Reply | SubmitError]:
        """Submit each once, and return the submit command's reply by token, now or from its receipt.

        A failure ends the session, since a scheduler that is failing makes each further call wait.
        """
        begin = join(["jf_begin", f"{self.root}/spent", self.hints])
        timer = f"jf_start_timer {SUBMITTING_SECONDS}"
        firsts = {one.folder.job: one for one in reversed(submissions)}
        replies = await self._shell.run(
            {
                one.folder.token: one.step(
                    first=one is submissions[0], first_of_job=one is firsts[one.folder.job]
                )
                for one in submissions
            },
            login=True,
            prelude="\n".join([prelude, _SUBMITTING, begin, preparation(submissions), timer]),
            keep_going=False,
        )
        answers = {
            one.folder.token: self._answer(one, replies[one.folder.token])
            for one in submissions
            if one.folder.token in replies
        }
        return {token: answer for token, answer in answers.items() if answer}

    def _answer(self, submission: Submission, step: Reply) -> Reply | SubmitError | None:
        word, _, rest = step.out.partition("\n")
        if word == "found":
            return journal.parse(rest, submission.folder.job, clock.now())
        return outcome(step)

    async def entries(self, folders: Collection[JobFolder]) -> dict[JobFolder, EarlierRun]:
        """Read these jobs' entries in the journal."""
        found: dict[JobFolder, EarlierRun] = {}
        left = iter(folders)
        while chunk := list(islice(left, _ENTRIES_PER_READ)):
            steps = {one.path: join(["jf_show", one.journal, str(_ENTRY_BYTES)]) for one in chunk}
            replies = await self._shell.run(steps, prelude=_RECEIPTS)
            found |= {one: journal.parse_entry(replies[one.path].out, one.journal) for one in chunk}
        return found

    async def look(self, folders: Sequence[JobFolder]) -> list[Found]:
        """Read the entries that may be each of these jobs' own."""
        found = []
        for start in range(0, len(folders), _ENTRIES_PER_READ):
            chunk = folders[start : start + _ENTRIES_PER_READ]
            replies = await self._shell.run(
                {one.path: journal.looking(one) for one in chunk}, prelude=_REMOVING
            )
            found += [
                journal.parse(replies[one.path].out.partition("\n")[2], one, clock.now()) for one in chunk
            ]
        return found

    async def orphan(self, marks: Collection[Mark], ended: Mapping[str, Sequence[Token]]) -> dict[str, str]:
        """Leave these marks, remove the Secrets from the folders in `ended`, and say by path what failed.

        Each of those comes with the job's live tokens elsewhere, since two sites can share a folder.
        """
        steps = {path: join(["jf_scrub", path, *live]) for path, live in ended.items()}
        steps |= {one.folder: join(["jf_mark", JobFolder(one.folder).orphan_mark, one.line]) for one in marks}
        return await self._clean_up(steps)

    async def end_orphans(self, paths: Collection[str]) -> None:
        """Remove the Secrets and the marks of orphans. One that has lost its mark has been adopted."""
        await self._clean_up(
            {path: join(["jf_end_orphan", JobFolder(path).orphan_mark, path]) for path in paths}
        )

    async def strike_entries(self, serials: Mapping[JobFolder, int | None]) -> dict[str, str]:
        """Remove jobs' entries, or with a serial only older ones, and say by path what failed."""
        steps = {
            one.path: join(
                ["jf_strike", one.journal]
                if serial is None
                else ["jf_strike_older", one.journal, str(serial)]
            )
            for one, serial in serials.items()
        }
        return await self._clean_up(steps)

    async def write_entries(self, finals: Sequence[Entry]) -> dict[str, str]:
        """Write the entries of jobs outside a submission, and say by path what failed."""
        steps = {}
        for one in finals:
            steps[one.folder.path] = (
                f"{_unmarking(one.folder)}\n{one.assignments()}\n"
                f"jf_entry() {{ {printing(one.text)}\n}}\njf_note_final"
            )
        return await self._clean_up(steps)

    async def forget(self, submissions: Sequence[Submission]) -> None:
        """Free the numbers of submissions that the scheduler has clearly not taken."""
        markers = [f"{item.folder.path}/{item.marker}" for item in submissions]
        await self._shell.run({marker: f"rm -rf {quote(marker)}" for marker in markers})

    async def read(self, folders: Sequence[AttemptFolder], *, seal: bool = False) -> dict[str, Traces]:
        """Read what each folder shows, by token. With `seal`, first take each claim that is free."""
        if not folders:
            return {}
        if len(folders) > _FOLDERS_PER_READ:
            found: dict[str, Traces] = {}
            for start in range(0, len(folders), _FOLDERS_PER_READ):
                found |= await self.read(folders[start : start + _FOLDERS_PER_READ], seal=seal)
            return found
        function = "jf_seal" if seal else "jf_read"
        steps: dict[str, str] = {
            folder.token: join(["jf_check_job", folder.job.path, *FORMAT_MARKS])
            + f"\n{function} {quote(folder.path)}"
            for folder in folders
        }
        steps["clock"] = f"cd {quote(f'{self.root}/jobs')} && date +%s"
        replies = await self._shell.run(steps, prelude=_READING)
        date = replies.pop("clock")
        # A file system that is away must not pass for folders that hold nothing.
        if date.status != 0:
            raise BackendError(NotReadyReason.WORK_ROOT_UNUSABLE, f"Cannot read workRoot: {date.words}")
        offset = clock.timestamp() - int(date.out) if date.out.strip().isdecimal() else 0
        # Less than this is the reply's own delay.
        offset = offset if abs(offset) > 3 else 0
        return {token: records.parse_folder(reply.out, offset) for token, reply in replies.items()}

    async def receipts(self, folders: Sequence[AttemptFolder]) -> list[tuple[Token, Reply]]:
        """Read the whole receipts in these folders and in those of their batches, each with its token."""
        patterns = {
            one.token.batch: f"{quote(one.path.rpartition('/')[0])}/*"
            if one.token.is_task
            else quote(one.path)
            for one in folders
        }
        replies = await self._shell.run(
            {batch: f"jf_receipts {pattern}/submission.*/receipt" for batch, pattern in patterns.items()},
            prelude=_RECEIPTS,
        )
        return [
            (batch if name == batch else batch.task(int(name)), Reply(int(status), said))
            for batch in patterns
            for name, said, status in _WHOLE_RECEIPT.findall(replies[batch].out)
            if name == batch or name.isdecimal()
        ]

    async def await_hints(self, pace: HintPace = FAST) -> list[FileHint]:
        """Wait a while for jobs to start or end. It costs the scheduler nothing."""
        looks = pace.looks
        if not await self._shell.transport.can_idle():
            looks = 1
            await asyncio.sleep(pace.between_sessions)
        script = quote(f"{_HINTS}\njf_await_hints {quote(self.hints)} {looks} {pace.pause} {_HINT_BYTES}")
        step = f"unset BASH_ENV; ! command -v bash >/dev/null || exec bash --norc -c {script}; eval {script}"
        names = (await self._shell.run({"hints": step}, waits=looks * pace.pause))["hints"].out
        return records.parse_hints(names.rpartition("\n")[0])

    async def remove(self, folders: Sequence[JobFolder]) -> dict[str, str]:
        """Remove jobs' folders, and say by path why any of them stays."""
        steps = {one.path: _burying("jf_discard", one) for one in folders}
        steps |= {one.root: join(["jf_empty_trash", one.root]) for one in folders}
        return await self._clean_up(steps)

    async def keep(self, notes: Mapping[JobFolder, str]) -> dict[str, str]:
        """Remove jobs' Secrets and bookkeeping, leave a note in each folder, and say by path what failed."""
        steps = {one.path: _burying("jf_keep", one, note) for one, note in notes.items()}
        return await self._clean_up(steps)

    async def _clean_up(self, steps: Mapping[str, str]) -> dict[str, str]:
        """Run steps that call login/remove.sh or login/journal.sh, and say by path why any of them failed."""
        replies = await self._shell.run(steps, prelude=_REMOVING)
        return {path: reply.words for path, reply in replies.items() if reply.status != 0}

    async def stage_outputs(self, folders: Sequence[AttemptFolder]) -> None:
        """Have the login node deliver these attempts' outputs, unless it is doing so already."""
        steps: dict[str, str] = {
            folder.token: f"jf_hint={quote(f'{self.hints}/{folder.token}.end.login')}\n"
            f"{_entering(folder)}"
            f'jf_on_login outputs "$jf_files" "{folder.token.position_text}"'
            for folder in folders
        }
        await self._shell.run(steps, login=True, prelude=_STAGING)

    async def log_tail(self, folder: AttemptFolder) -> tuple[list[str], list[str]]:
        """Read the ends of an attempt's streams, and the values that it was given to keep secret."""
        enter = _entering(folder)
        steps = {name: f"{enter}jf_tail {name} {_TAIL_BYTES}" for name in ("stdout", "stderr")}
        steps["masks"] = (
            enter + join(["jf_masks", MASKS, folder.job.path, str(_MASK_BYTES)]) + f" | head -c {_MASK_BYTES}"
        )
        *tails, masks = (reply.out for reply in (await self._shell.run(steps, prelude=_IN_ATTEMPT)).values())
        return tails, masks.split("\n")

    async def append(self, texts: Mapping[str, str]) -> None:
        """Add to files, by path, as long as their folders exist."""
        steps = {path: join(["jf_append", path, text]) for path, text in texts.items()}
        await self._shell.run(steps, prelude=_APPENDING)


def _burying(function: str, folder: JobFolder, *more: str) -> str:
    """Builds the step that calls a function of login/remove.sh for a job's folder."""
    call = join([function, folder.root, folder.tombstone, folder.path, *more])
    return f"{_unmarking(folder)}\njf_journal={quote(folder.journal)}\n{call}"


def _unmarking(folder: JobFolder) -> str:
    """Builds the line that removes the mark of an orphan, if the folder has one."""
    return f"[ ! -e {quote(folder.orphan_mark)} ] || rm -rf {quote(folder.orphan_mark)}"


def _entering(folder: AttemptFolder) -> str:
    """Builds the line that enters an attempt's folder, and sets jf_files to that of its submission."""
    return join(["jf_enter_attempt", folder.job.path, folder.path, folder.token.position_text]) + "\n"
