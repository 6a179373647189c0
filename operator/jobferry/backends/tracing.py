"""Puts together what a scheduler lists for a token and what the attempt's folder shows."""

from collections.abc import Sequence
from dataclasses import replace

from jobferry.backends.contract import Handle
from jobferry.backends.driver import Entry
from jobferry.lifecycle.evidence import Claim, Observation, Stage
from jobferry.remote.records import SEAL, Traces


def is_plain(handle: Handle, entries: Sequence[Entry]) -> bool:
    """Whether the listing says all there is to know, as it does for most jobs at most polls."""
    return (
        not handle.withdrawing
        and len(entries) == 1
        and entries[0].observation.native_id == handle.native_id
        and entries[0].observation.stage in (Stage.WAITING, Stage.RUNNING)
    )


def trace(handle: Handle, entries: Sequence[Entry], traces: Traces, *, has_history: bool) -> Observation:
    """The claim's holder is the attempt. Entries come from the queue first, and then from accounting."""
    holder = None if traces.holder == SEAL else traces.holder
    candidates = [
        entry.observation for entry in entries if not holder or entry.observation.native_id in (holder, None)
    ]
    absent = Observation(stage=Stage.ABSENT, native_id=holder, verdict_may_follow=has_history)
    seen = min(
        candidates,
        key=lambda seen: (seen.stage is Stage.ENDED, seen.native_id != handle.native_id),
        default=absent,
    )
    if traces.holder == SEAL:
        detail = "; ".join(filter(None, [seen.detail, traces.scheduler_output]))
        purged = traces.bare and bool(seen.native_id or handle.native_id)
        return replace(seen, claim=Claim.SEALED, detail=detail, purged=purged)
    return replace(seen, claim=Claim.HELD, record=traces.record) if holder or traces.spoiled else seen
