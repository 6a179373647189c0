"""What a worker does in a site's folders for a job, apart from running its attempts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from jobferry.api.job import BatchJob
from jobferry.backends.contract import Backend, Handle
from jobferry.kube.cache import Key
from jobferry.lifecycle.evidence import Found


class Chore(Enum):
    """Names a kind of errand. They are done in this order, so no entry outlasts the folder it goes with."""

    LOOK = auto()
    """Read the journal's entries for the job's name."""
    NOTE = auto()
    """Put the job's status into its entry in the journal."""
    STRIKE = auto()
    """Remove that entry, if the job is deleted or has been submitted elsewhere since."""
    ORPHAN = auto()
    """Have the folder's Secrets removed once its attempts have ended."""
    KEEP = auto()
    """Remove all but the working folders and logs."""
    REMOVE = auto()


@dataclass(eq=False)
class Errand:
    """Tracks one request about a job's folder, until it is done."""

    chore: Chore
    job: BatchJob
    folder: str
    """The job's folder. A LOOK precedes it, and has the job's UID instead."""
    note: str = ""
    """For KEEP: whose the folder was, and how that job ended."""
    attempts: Sequence[Handle] = ()
    """For ORPHAN: those that may still be queued or running there."""
    done: bool = False
    why_not: str = ""
    """Empty if it was carried out."""
    found: Found | None = None
    """The answer to a LOOK."""


class Errands:
    """Holds the errands that wait for one backend, and does each kind in one call to it."""

    def __init__(self, backend: Backend, on_done: Callable[[Key], None]) -> None:
        self._backend, self._on_done = backend, on_done
        self._waiting: dict[tuple[Chore, str], list[Errand]] = {}
        """By kind and folder, oldest first."""

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, errand: Errand) -> None:
        """Put an errand in line. Earlier ones of its kind and folder give way, and share its result."""
        self._waiting.setdefault((errand.chore, errand.folder), []).append(errand)

    def call_off(self, errand: Errand) -> None:
        """Take an errand back, unless it has already been sent."""
        key = errand.chore, errand.folder
        self._waiting[key] = [one for one in self._waiting.get(key, ()) if one is not errand]
        if not self._waiting[key]:
            del self._waiting[key]

    def clear(self) -> None:
        self._waiting.clear()

    async def carry_out(self) -> None:
        """Do the errands that wait now, and have their jobs reconciled."""
        due = set(self._waiting)
        for chore in Chore:
            # One can be called off while an earlier kind is being done.
            lines = [list(line) for key, line in self._waiting.items() if key[0] is chore and key in due]
            failures = await self._send(chore, [line[-1] for line in lines]) if lines else {}
            for line in lines:
                for errand in line:
                    self.call_off(errand)
                    errand.done, errand.why_not = True, failures.get(errand.folder, "")
                    errand.found = line[-1].found
                    self._on_done((errand.job.metadata.namespace, errand.job.metadata.name))

    async def _send(self, chore: Chore, batch: Sequence[Errand]) -> Mapping[str, str]:
        """Do errands of one kind, and say by folder why any of them failed."""
        if chore is Chore.REMOVE:
            return await self._backend.remove([one.folder for one in batch])
        if chore is Chore.KEEP:
            return await self._backend.keep({one.folder: one.note for one in batch})
        journal = self._backend.journal
        assert journal
        if chore is Chore.NOTE:
            return await journal.note({one.folder: one.job for one in batch})
        if chore is Chore.STRIKE:
            return await journal.strike({one.folder: one.job for one in batch})
        if chore is Chore.ORPHAN:
            return await journal.orphan({one.folder: (one.job, one.attempts) for one in batch})
        for errand, found in zip(batch, await journal.look([one.job for one in batch]), strict=True):
            errand.found = found
        return {}
