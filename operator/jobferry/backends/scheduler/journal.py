"""What a batch backend knows of the runs on its site that no job of the cluster may be following."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from jobferry import clock
from jobferry.api.job import BatchJob
from jobferry.backends.contract import Handle, Journal
from jobferry.jobscript.journal import Entry
from jobferry.jobscript.layout import JobFolder, journal_name
from jobferry.jobscript.orphans import Mark
from jobferry.jobscript.site import Site, Survey
from jobferry.lifecycle.evidence import NO_REPORT, Found, Observation, Stage


class SharedFolderJournal(Journal):
    """Keeps the journal in a shared folder, and follows orphans until their Secrets can be removed."""

    def __init__(
        self, site: Site, address: str, accounting_delay: float, is_read: Callable[[str, str], bool]
    ) -> None:
        self._site, self._address, self._accounting_delay = site, address, accounting_delay
        self._has_reader = is_read
        self._names: Collection[str] | None = None
        """Those that the latest survey found. None if there has been none, or there were too many."""
        self._written: tuple[set[str], set[str]] = set(), set()
        """The names written before the latest survey and since, as a write can overlap a survey."""
        self.orphans: dict[str, Mark] = {}
        self._absent_since: dict[str, float] = {}

    def surveyed(self, survey: Survey) -> None:
        """Take in what an inspection has found."""
        self._names, self.is_surveyed, self._written = survey.names, True, (self._written[1], set())
        self.users = survey.users
        self.orphans = {mark.folder: mark for mark in survey.orphans if mark.site == self._address}

    def will_write(self, namespace: str, name: str) -> None:
        """Note that a job of this name is about to get an entry."""
        self._written[1].add(journal_name(namespace, name))

    def may_know(self, job: BatchJob) -> bool | None:
        if not self.is_surveyed:
            return None
        name = journal_name(job.metadata.namespace, job.metadata.name)
        return self._names is None or any(name in names for names in (self._names, *self._written))

    async def look(self, jobs: Sequence[BatchJob]) -> list[Found]:
        assert self._site.root
        return await self._site.look([JobFolder.of(job, self._site.root) for job in jobs])

    async def note(self, jobs: Mapping[str, BatchJob]) -> dict[str, str]:
        entries = []
        for path, job in jobs.items():
            # A job of format 1 asks after each restart, and one entry is enough.
            is_backfill = not (job.status.lineage or job.status.expired or job.metadata.deletion_timestamp)
            if not (is_backfill and self._names and self.may_know(job)):
                self.will_write(job.metadata.namespace, job.metadata.name)
                entries.append(Entry.of(job, JobFolder(path), self._site.backend_uid))
        self.forget_orphans(entry.folder.path for entry in entries)
        return await self._site.write_entries(entries)

    async def strike(self, jobs: Mapping[str, BatchJob]) -> dict[str, str]:
        serials = {
            JobFolder(path): job.status.lineage.serial
            if job.status.lineage and not job.metadata.deletion_timestamp
            else None
            for path, job in jobs.items()
        }
        return await self._site.strike_entries(serials)

    async def orphan(self, jobs: Mapping[str, tuple[BatchJob, Sequence[Handle]]]) -> dict[str, str]:
        marks, ended = {}, {}
        for path, (job, handles) in jobs.items():
            if handles or (self._is_read(path) and not job.status.pinned):
                marks[path] = Mark(
                    site=self._address,
                    folder=path,
                    name=job.metadata.name,
                    attempts={handle.token: handle.native_id or "" for handle in handles},
                    submit_time=min(filter(None, (handle.submit_time for handle in handles)), default=None),
                )
            else:
                ended[path] = job.status.live_tokens
        failures = await self._site.orphan(marks.values(), ended)
        self.orphans |= marks
        return failures

    def _is_read(self, path: str) -> bool:
        return self._has_reader(JobFolder(path).namespace, JobFolder(path).owner)

    def forget_orphans(self, folders: Iterable[str | None]) -> None:
        """Stop following the orphans in these folders, which have been adopted or removed."""
        for folder in folders if self.orphans else ():
            self.orphans.pop(folder or "", None)

    def orphans_attempts(self) -> list[Handle]:
        """Return the attempts that orphans have left, for a poll to include."""
        return [
            Handle(
                token=token,
                namespace=JobFolder(mark.folder).namespace,
                name=mark.name,
                folder=mark.folder,
                native_id=native_id or None,
                submit_time=mark.submit_time,
            )
            for mark in self.orphans.values()
            for token, native_id in mark.attempts.items()
        ]

    async def clean_up_orphans(self, seen: Mapping[str, Observation]) -> None:
        """Remove the Secrets of each orphan whose attempts a poll has shown to be over.

        A listing can lack a live job for a while, so a bare absence counts only after the accounting delay.
        """
        now, before, ended = clock.monotonic(), self._absent_since, []
        self._absent_since = {}
        for path, mark in self.orphans.items():
            if self._is_read(path) or not all(
                token in seen and _is_over(seen[token]) for token in mark.attempts
            ):
                continue
            since = self._absent_since[path] = before.get(path, now)
            if (
                all(_is_surely_over(seen[token]) for token in mark.attempts)
                or now - since >= self._accounting_delay
            ):
                ended.append(path)
        await self._site.end_orphans(ended)
        self.forget_orphans(ended)


def _is_over(seen: Observation) -> bool:
    """True if the attempt has left the queue, and the login node is not delivering its outputs."""
    outputs = seen.record.outputs if seen.record else None
    return seen.stage in (Stage.ENDED, Stage.ABSENT) and not (outputs and outputs.under_way)


def _is_surely_over(seen: Observation) -> bool:
    """True if the scheduler says that it has ended, or its own record and report leave nothing to do."""
    outputs = seen.record.outputs if seen.record else None
    return seen.stage is Stage.ENDED or bool(seen.record and not (outputs and outputs.error == NO_REPORT))
