"""Tells a job that was renamed, by its own script or by a site's plugin, from a stranger with its id."""

from collections.abc import Mapping, Sequence

from jobferry.api.token import Token
from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.driver import ListedJob, Listing
from jobferry.jobscript.records import SEAL, Traces
from jobferry.lifecycle.evidence import Stage


def namesakes(
    unlisted: Sequence[Handle], listing: Listing, traces: Mapping[str, Traces]
) -> dict[Token, ListedJob]:
    """Find, by token, the row that has an unlisted attempt's id under another name."""
    rows = {one.observation.native_id: one for one in (*listing.entries, *listing.others)} if unlisted else {}
    found = {}
    for handle in unlisted:
        holder = traces[handle.token].holder
        native_id = handle.native_id if holder in (None, SEAL) else holder
        if native_id and native_id in rows:
            found[handle.token] = rows[native_id]
    return found


def is_renamed(token: Token, row: ListedJob, origins: Mapping[str, str] | None, traces: Traces) -> bool:
    """True if the row is the attempt's own job, which it is if it was submitted from the attempt's folder.

    Where the scheduler does not tell the folder, the job must have started and have left no record.
    """
    seen = row.observation
    if row.token:
        return False
    if origins is None:
        return traces.holder == seen.native_id and not traces.record and seen.stage is not Stage.ENDED
    return token.batch in origins.get(seen.native_id or "", "").split("/")
