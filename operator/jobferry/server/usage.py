"""Adds up what a namespace's jobs have used in a period, from their statuses and their sites' ledgers."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from jobferry.api import formats
from jobferry.api.status import JobStatus, Phase
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.backend.running import RunningBackend
from jobferry.errors import BackendError
from jobferry.jobscript import ledger
from jobferry.jobscript.layout import JobFolder
from jobferry.jobscript.ledger import Posting
from jobferry.jobscript.reading import Unreadable
from jobferry.kube.cache import Cache
from jobferry.kube.client import Object
from jobferry.lifecycle import charges
from jobferry.server.http import HttpError
from jobferry.server.reading import Query, files_of, number

MOST_CHARGES = 500_000
_PER_TURN = 100
# A second charge for an attempt can have other times, and is known as such only beside the first.
_MARGIN = timedelta(days=2)
_LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


class Sums:
    """Adds charges up by backend and perhaps by job, and counts each attempt once."""

    def __init__(self, since: datetime, until: datetime, *, by_job: bool) -> None:
        self.period, self._by_job = (since, until), by_job
        self._counted: dict[str, int] = {}
        self._guesses: list[Posting] = []
        self._sums: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def add(self, posting: Posting) -> None:
        """Add the part of a charge that is in the period and is new. Raises `ValueError` if it is damaged."""
        covered = charges.covered(posting.charge)
        if posting.charge.is_guess:
            self._guesses.append(posting)
        else:
            self._count(posting, covered)

    def _count(self, posting: Posting, covered: dict[str, int]) -> None:
        charge = posting.charge
        # After an adoption, an array's tasks are charged again, in other groups.
        new = sum((bits & ~self._counted.get(token, 0)).bit_count() for token, bits in covered.items())
        if not new:
            return
        share = charge.share_within(*self.period) * new / sum(bits.bit_count() for bits in covered.values())
        self._counted |= {token: bits | self._counted.get(token, 0) for token, bits in covered.items()}
        if not share:
            return
        sums = self._sums[charge.backend.name, posting.job if self._by_job else ""]
        for name, amount in charge.amounts.items():
            sums[name] += amount * share

    def rows(self) -> list[Object]:
        for guess in self._guesses:
            self._count(guess, charges.covered(guess.charge))
        return [{"backend": key[0], "job": key[1], "amounts": sums} for key, sums in self._sums.items()]


async def report(jobs: Cache, backends: BackendReconciler, namespace: str, query: Query) -> Object:
    """Return the sums, how many jobs still run, and what could not be read."""
    since, until = (min(max(0, number(query, name)), _LATEST) for name in ("since", "until"))
    sums = Sums(
        datetime.fromtimestamp(since, UTC), datetime.fromtimestamp(until, UTC), by_job="jobs" in query
    )
    # A charge moves from a status to a ledger, so reading in that order misses none.
    latest, running, gaps = await _read_statuses(jobs, namespace)
    roots: dict[str, set[str]] = defaultdict(set)
    for charge in (one.charge for one in latest):
        if charge.backend.folder and charge.end >= sums.period[0]:
            roots[charge.backend.name].add(JobFolder(charge.backend.folder).root)
    for one in await backends.used_by(namespace):
        if one.worker.backend.ledger:
            await backends.reach(namespace, one)
            # An account's backend is replaced once it has learned its user.
            current = backends.at(one.placement, namespace) or one
            unwritten = current.worker.postings.unwritten()
            latest += (
                new for new in unwritten if JobFolder(new.charge.backend.folder or "").namespace == namespace
            )
            if why := await _add_ledgers(sums, current, namespace, roots.pop(one.name, set())):
                gaps.append(f"backend {one.name}: {why}")
    gaps += (
        f"backend {name}: it no longer serves the namespace, so its ledger is not read" for name in roots
    )
    # The ledger comes first, so that every period counts the same one of two charges.
    for place, posting in enumerate(latest, 1):
        sums.add(posting)
        if place % _PER_TURN == 0:
            await asyncio.sleep(0)
    return {"rows": sums.rows(), "running": running, "gaps": gaps}


async def _read_statuses(jobs: Cache, namespace: str) -> tuple[list[Posting], int, list[str]]:
    """Return the jobs' own charges, how many jobs run, and what cannot be read."""
    found, counts = list[Posting](), Counter[str]()
    for place, key in enumerate((key for key in jobs if key[0] == namespace), 1):
        if (body := jobs.get(key)) and formats.later_status(body):
            counts["later"] += 1
        elif body:
            status = JobStatus.model_validate(body.get("status", {}))
            counts["running"] += status.phase is Phase.RUNNING and not status.simulated
            found += (Posting(job=key[1], charge=charge) for charge in status.charges or ())
        if place % _PER_TURN == 0:
            await asyncio.sleep(0)
    gaps = [f"{counts['later']} jobs are of a later format"] if counts["later"] else []
    return found, counts["running"], gaps


async def _add_ledgers(sums: Sums, running: RunningBackend, namespace: str, roots: set[str]) -> str | None:
    """Add the charges under a site's workRoot and under earlier ones, and say what is missing."""
    site, read, damaged = running.worker.backend.ledger, 0, 0
    period = sums.period[0] - _MARGIN, sums.period[1] + _MARGIN
    assert site
    try:
        files_of(running, "")
        for root in sorted({site.root, *roots}):
            async for lines in site.pages(root, namespace, *period):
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
