"""Adds up what a namespace's jobs have used in a period, from their statuses and their sites' ledgers."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from jobferry.api import formats
from jobferry.api.status import JobStatus, Phase
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.backend.running import RunningBackend
from jobferry.errors import BackendError
from jobferry.jobscript import ledger
from jobferry.jobscript.ledger import Posting
from jobferry.jobscript.reading import Unreadable
from jobferry.kube.cache import Cache
from jobferry.kube.client import Object
from jobferry.lifecycle import charges
from jobferry.server.http import HttpError
from jobferry.server.reading import Query, files_of, number

MOST_CHARGES = 500_000
_PER_TURN = 100
_LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


class Sums:
    """Adds charges up by backend and perhaps by job, and counts each attempt once."""

    def __init__(self, since: datetime, until: datetime, *, by_job: bool) -> None:
        self.period, self._by_job = (since, until), by_job
        self._counted: dict[str, int] = {}
        self._sums: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def add(self, posting: Posting) -> None:
        """Add the part of a charge that is in the period and is new. Raises `ValueError` if it is damaged."""
        charge, covered = posting.charge, charges.covered(posting.charge)
        if not (share := charge.share_within(*self.period)):
            return
        # After an adoption, an array's tasks are charged again, in other groups.
        new = sum((bits & ~self._counted.get(token, 0)).bit_count() for token, bits in covered.items())
        if not new:
            return
        share *= new / sum(bits.bit_count() for bits in covered.values())
        self._counted |= {token: bits | self._counted.get(token, 0) for token, bits in covered.items()}
        sums = self._sums[charge.backend.name, posting.job if self._by_job else ""]
        for name, amount in charge.amounts.items():
            sums[name] += amount * share

    def rows(self) -> list[Object]:
        return [{"backend": key[0], "job": key[1], "amounts": sums} for key, sums in self._sums.items()]


async def report(jobs: Cache, backends: BackendReconciler, namespace: str, query: Query) -> Object:
    """Return the sums, how many jobs still run, and what could not be read."""
    since, until = (min(max(0, number(query, name)), _LATEST) for name in ("since", "until"))
    sums = Sums(
        datetime.fromtimestamp(since, UTC), datetime.fromtimestamp(until, UTC), by_job="jobs" in query
    )
    # A charge moves from a status to a ledger, so reading in that order misses none.
    running, gaps = await _add_statuses(sums, jobs, namespace)
    for one in backends.used_by(namespace):
        if one.worker.backend.ledger:
            await backends.reach(namespace, one)
            # An account's backend is replaced once it has learned its user.
            latest = next((new for new in backends.used_by(namespace) if new.key == one.key), one)
            if why := await _add_ledger(sums, latest, namespace):
                gaps.append(f"backend {one.name}: {why}")
    return {"rows": sums.rows(), "running": running, "gaps": gaps}


async def _add_statuses(sums: Sums, jobs: Cache, namespace: str) -> tuple[int, list[str]]:
    counts = Counter[str]()
    for place, key in enumerate((key for key in jobs if key[0] == namespace), 1):
        if (body := jobs.get(key)) and formats.later_status(body):
            counts["later"] += 1
        elif body:
            status = JobStatus.model_validate(body.get("status", {}))
            counts["running"] += status.phase is Phase.RUNNING and not status.simulated
            for charge in status.charges or ():
                sums.add(Posting(job=key[1], charge=charge))
        if place % _PER_TURN == 0:
            await asyncio.sleep(0)
    return counts["running"], [f"{counts['later']} jobs are of a later format"] if counts["later"] else []


async def _add_ledger(sums: Sums, running: RunningBackend, namespace: str) -> str | None:
    """Add a site's charges, and say what is missing if anything is."""
    site, read, damaged = running.worker.backend.ledger, 0, 0
    assert site
    try:
        files_of(running, "")
        async for lines in site.pages(namespace, *sums.period):
            if (read := read + len(lines)) > MOST_CHARGES:
                return f"it has over {MOST_CHARGES:,} charges in this period; choose a shorter one"
            for start in range(0, len(lines), _PER_TURN):
                damaged += _add_lines(sums, lines[start : start + _PER_TURN])
                await asyncio.sleep(0)
    except (BackendError, HttpError, Unreadable) as error:
        return str(error)
    return f"{damaged} lines under usage/{namespace} in its workRoot are damaged" if damaged else None


def _add_lines(sums: Sums, lines: Sequence[bytes]) -> int:
    """Add the charges in these lines, and return how many are damaged."""
    damaged = 0
    for line in lines:
        try:
            sums.add(ledger.parse(line))
        except ValueError:
            damaged += 1
    return damaged
