"""Puts together what a scheduler lists for a token and what the attempt's folder shows."""

from collections.abc import Sequence
from dataclasses import replace

from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.driver import ListedJob
from jobferry.jobscript.records import SEAL, Traces
from jobferry.lifecycle.evidence import Claim, Observation, Stage


def is_plain(handle: Handle, entries: Sequence[ListedJob]) -> bool:
    """True if the listing says all there is to know, as it does for most jobs at most polls."""
    return (
        not handle.withdrawing
        and len(entries) == 1
        and entries[0].observation.native_id == handle.native_id
        and entries[0].observation.stage in (Stage.WAITING, Stage.RUNNING)
    )


def is_purged(handle: Handle, traces: Traces) -> bool:
    """True if the attempt was sealed only after its files had gone, so that it may have run."""
    return traces.bare and bool(handle.native_id or (handle.adopted and traces.swept))


def trace(
    handle: Handle, entries: Sequence[ListedJob], traces: Traces, *, has_history: bool, gap: str = ""
) -> Observation:
    """Work out an attempt's state from the scheduler's entries and its folder.

    The job that holds the claim is the attempt. Entries come from the queue first, and then from accounting.
    `gap` says why accounting may have left the job out.
    """
    holder = None if traces.holder == SEAL else traces.holder
    candidates = [
        entry.observation for entry in entries if not holder or entry.observation.native_id in (holder, None)
    ]
    absent = Observation(stage=Stage.ABSENT, native_id=holder, verdict_may_follow=has_history, detail=gap)
    seen = min(
        candidates,
        key=lambda seen: (seen.is_garbled, seen.stage is Stage.ENDED, seen.native_id != handle.native_id),
        default=absent,
    )
    if traces.holder == SEAL:
        detail = "; ".join(filter(None, [seen.detail, traces.scheduler_output]))
        purged = is_purged(handle, traces) or (traces.bare and bool(seen.native_id))
        return replace(seen, claim=Claim.SEALED, detail=detail, purged=purged)
    return replace(seen, claim=Claim.HELD, record=traces.record) if holder or traces.claim_corrupt else seen
