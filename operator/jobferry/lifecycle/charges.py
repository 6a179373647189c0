"""Works out what attempts have cost, once they have ended."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from jobferry.api import indexes, units
from jobferry.api.attempt import SIMULATED, Attempt, Footprint
from jobferry.api.charges import Amount, Charge
from jobferry.api.status import JobStatus
from jobferry.api.token import Token
from jobferry.lifecycle import usage
from jobferry.lifecycle.evidence import Allotment, Observation

# A job writes its own record, and could claim any time.
_LONGEST = 10 * 365 * 86400
_MOST_KEPT = 30


class Ended(NamedTuple):
    """An attempt that is over."""

    attempt: Attempt
    seen: Observation | None
    watched: float | None = None
    """How long it was seen to run, in case it left no record."""


def with_charge(status: JobStatus, ended: Sequence[Ended], now: datetime, *, has_ledger: bool) -> JobStatus:
    """Record what these attempts on one backend have cost.

    Where the site has a ledger, the charge takes the place of the last one. Elsewhere it is added to that
    of the same day, so that a later run changes no period that is over.
    """
    costs = [(one, amounts) for one in ended if (amounts := _amounts(one))]
    if not costs or (place := costs[0][0].attempt.placement).site == SIMULATED:
        return status
    amounts, end = total(amounts for _, amounts in costs), max(_end(one, now) for one, _ in costs)
    charge = Charge(
        backend=place if has_ledger else place.but(folder=None),
        covers=covering(one.attempt.token for one, _ in costs),
        start=end - timedelta(seconds=round(amounts.get(Amount.WALL, 0) / len(costs))),
        end=end,
        amounts=amounts,
        is_guess=all(_is_guess(one.seen) for one, _ in costs) or None,
    )
    known = status.charges or []
    same = [old for old in known if _book(old) == _book(charge)]
    if same and not has_ledger:
        if same[-1].end.date() != end.date() and len(same) < _MOST_KEPT:
            return status.but(charges=[*known, charge])
        last, same = same[-1], same[-1:]
        charge = last.but(end=max(last.end, end), amounts=total([last.amounts, amounts]))
    return status.but(charges=[*(old for old in known if old not in same), charge])


def _book(charge: Charge) -> tuple[str, str, bool]:
    return charge.backend.kind, charge.backend.name, bool(charge.backend.folder)


def total(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Add amounts up, and leave out those that come to nothing."""
    sums: dict[str, float] = defaultdict(float)
    for part in parts:
        for name, amount in part.items():
            sums[str(name)] += amount
    return {name: rounded for name, amount in sums.items() if (rounded := round(amount, 3))}


def covering(tokens: Iterable[Token]) -> str:
    """Write which attempts a charge is for."""
    batches: dict[str, int] = defaultdict(int)
    for token in tokens:
        batches[token.batch] |= 0 if token.position is None else 1 << token.position
    return " ".join(f"{batch}={indexes.pack(bits)}" if bits else batch for batch, bits in batches.items())


def covered(charge: Charge) -> dict[str, int]:
    """Return by token the positions that a charge is for. A plain job has position 0. Raises `ValueError`."""
    parts = (part.partition("=") for part in charge.covers.split())
    return {token: indexes.unpack(positions or "0") for token, _, positions in parts}


def added(before: JobStatus, after: JobStatus) -> list[Charge]:
    """Return what a change of status has charged."""
    known, news = {one.covers: one for one in before.charges or ()}, []
    for charge in after.charges or ():
        old = known[charge.covers].amounts if charge.covers in known else {}
        if more := total([charge.amounts, {name: -amount for name, amount in old.items()}]):
            news.append(charge.but(amounts=more))
    return news


def _is_guess(seen: Observation | None) -> bool:
    is_accounted = seen and seen.allotment and seen.allotment.seconds is not None
    return not is_accounted and usage.wall_seconds(seen, None) is None


def _end(one: Ended, now: datetime) -> datetime:
    finished = one.seen.record.finished if one.seen and one.seen.record else None
    return min(finished or now, now)


def _amounts(one: Ended) -> dict[str, float]:
    """Return what one attempt has cost, or nothing if it is not known to have run."""
    attempt, seen = one.attempt, one.seen
    more = attempt.footprint or Footprint()
    nodes = more.nodes or 1
    asked = Allotment(
        seconds=None,
        cpus=attempt.cpus or 1,
        mebibytes=units.mebibytes(attempt.memory or 0) * nodes,
        gpus=more.gpus or 0,
    )
    given = (seen and seen.allotment) or asked
    # It may have ended long before anybody looked.
    watched = one.watched and min(one.watched, attempt.time_limit or _LONGEST)
    wall = usage.wall_seconds(seen, watched) if given.seconds is None else given.seconds
    if wall is None:
        return {}
    wall = min(max(wall, 0), _LONGEST)
    cpu_used, peak = (usage.cpu_seconds(seen), usage.peak_memory(seen)) if seen else (None, 0)
    cpu_used = max(cpu_used or 0, given.cpu_seconds) or cpu_used
    cpu, memory = given.cpus * (more.cpu_share or 1) * wall, given.mebibytes * wall
    # Not every site's accounting counts GPUs.
    gpu = (given.gpus or asked.gpus) * wall
    return {
        Amount.ATTEMPTS: 1,
        Amount.WALL: wall,
        Amount.CPU: cpu,
        Amount.CPU_USED: cpu_used or 0,
        Amount.CPU_UNMEASURED: cpu if cpu_used is None else 0,
        Amount.MEMORY: memory,
        Amount.MEMORY_USED: peak / units.MEBIBYTE * nodes * wall if memory else 0,
        Amount.MEMORY_UNMEASURED: 0 if peak else memory,
        Amount.GPU: gpu,
        Amount.GPU_USED: (given.busy_gpus or 0) * wall if gpu else 0,
        Amount.GPU_UNMEASURED: gpu if given.busy_gpus is None else 0,
    }
