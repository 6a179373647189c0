"""Our own parsers, each as a function of one text. It may refuse the text, and must not fail otherwise."""

import contextlib
from functools import partial

from jobferry import sheets
from jobferry.api import indexes
from jobferry.api.attempt import Attempt
from jobferry.api.status import JobStatus
from jobferry.backends.contract import Handle
from jobferry.backends.registry import DRIVERS
from jobferry.backends.scheduler.driver import ListedJob
from jobferry.conversion.manifest import convert
from jobferry.dispatch import log_tail
from jobferry.errors import BackendError, Refusal
from jobferry.jobscript import attempt_index, records
from jobferry.jobscript.pack import records as pack_records
from jobferry.lifecycle.evidence import Claim, Observation, Stage
from jobferry.lifecycle.outcome import conclude
from jobferry.lifecycle.transitions import finished
from jobferry.plan.builder import make_plan
from jobferry.transport.shell import Reply, unframe
from tests.unit.builders import DELAY, NOW, PLACE, TOKEN, backend_spec, job, listed

MARK = "0123456789abcdef01234567"
_HANDLE = Handle(token=TOKEN, namespace="lab", name="align", folder=PLACE.folder, native_id="7")
_ATTEMPT = Attempt(number=1, token=TOKEN, placement=PLACE, time_limit=60)
_STAGES = Stage.WAITING, Stage.ENDED


def _to_status(seen):
    """What a parser accepts must also make a status."""
    if outcome := conclude(_ATTEMPT, listed(seen, 0, DELAY), subject="It", delay=DELAY):
        JobStatus.model_validate(finished(JobStatus(attempt=_ATTEMPT), outcome, NOW, seen).to_json())


def scheduler(kind, text):
    """The text is the answer to every command. A driver is asked before and after it has seen the probe."""
    driver = DRIVERS[kind](backend_spec(type=kind))

    def ask(parse, steps):
        with contextlib.suppress(BackendError):
            return parse(dict.fromkeys(steps, Reply(0, text))) if steps else None

    entries = [ListedJob(TOKEN, Observation(stage=stage, native_id="7")) for stage in _STAGES]
    for _ in range(2):
        for parse, steps in (
            (driver.parse_listing, driver.listing_steps()),
            (driver.parse_history, driver.history_steps([_HANDLE])),
        ):
            entries += found.entries if (found := ask(parse, steps)) else []
        ask(driver.parse_probe, driver.probe_steps())
    for entry in ask(partial(driver.with_details, entries), driver.detail_steps(entries)) or entries:
        _to_status(entry.observation)
    ask(driver.parse_capacity, driver.capacity_steps())
    driver.submitted_ids(text)
    driver.complaint(text)


def job_files(text):
    record = records.parse_folder(text, 3600).record
    for stage in (Stage.ENDED, Stage.ABSENT):
        _to_status(Observation(stage=stage, claim=Claim.HELD, record=record))
    records.parse_report(text)
    records.parse_hints(text)
    attempt_index.parse(text)
    list(attempt_index.submitted(text, [0, 7]))
    pack_records.parse_claims(text)
    for end in pack_records.parse(text, "allocation").ends.values():
        end.read()
    log, *masks = text.split("\t")
    assert len((log_tail.tail([log], masks) or "").encode()) <= log_tail.TAIL_BYTES


def frames(text):
    with contextlib.suppress(BackendError):
        unframe(text, MARK)


def sheet(text):
    with contextlib.suppress(Refusal):
        rows = sheets.read(text).rows
        assert rows
        assert all(row.keys() == rows[0].keys() for row in rows)


def directives(text):
    if not text or "\0" in text:
        return
    for kind, driver in DRIVERS.items():
        if driver.capabilities.directive and driver.capabilities.directive in text:
            spec = backend_spec(type=kind)
            with contextlib.suppress(Refusal):
                plan = make_plan(job(script=text), spec, driver.capabilities)
                driver(spec).submit_command(plan.for_attempt(_ATTEMPT), TOKEN)
                assert all(amount is None or amount for amount in (plan.asked_memory, plan.asked_time))
            with contextlib.suppress(Refusal):
                convert(text, name="job", backend="site", kind=kind)


def index_sets(text):
    bits = int.from_bytes(text.encode(), "little")
    assert indexes.unpack(indexes.pack(bits)) == indexes.of(indexes.members(bits)) == bits
    with contextlib.suppress(ValueError):
        assert indexes.unpack(text).bit_length() <= 2**20


PARSERS = {kind: partial(scheduler, kind) for kind in DRIVERS} | {
    parser.__name__: parser for parser in (job_files, frames, sheet, directives, index_sets)
}
