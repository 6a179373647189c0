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


def renamed(rows: Mapping[Token, ListedJob], traces: Mapping[str, Traces]) -> set[Token]:
    """Return the tokens whose namesake is their own job, which has started and has left no record."""
    return {
        token
        for token, row in rows.items()
        if not (row.token or traces[token].record)
        and traces[token].holder == row.observation.native_id
        and row.observation.stage is not Stage.ENDED
    }


def moved(
    handles: Sequence[Handle], rows: Mapping[Token, ListedJob], traces: Mapping[str, Traces]
) -> set[Token]:
    """Return the tokens whose namesake is their own job, although a site's plugin has changed its folder.

    Such a row has the attempt's id and the name that its script gives, and does not run on after its record.
    """
    return {
        handle.token
        for handle in handles
        if (row := rows.get(handle.token))
        and row.name == handle.given_name
        and not (traces[handle.token].record and row.observation.is_live)
    }
