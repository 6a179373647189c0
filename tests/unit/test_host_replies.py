import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.backends.scheduler.shell import Host
from jobferry.errors import BackendError
from jobferry.lifecycle.evidence import Stage
from jobferry.transport.shell import Reply
from tests.unit.builders import backend_spec

ROWS = [
    "1 jfaaaaaaaaaaaa-a QUEUED 1 0 0 - -",
    "2 jfbbbbbbbbbbbb-b RUNNING 2 100 60 boot-1 -",
    "3 jfcccccccccccc-c EXITED 1 0 0 boot-1 0",
    "4 jfdddddddddddd-d EXITED 1 0 0 boot-1 100",
    "5 jfeeeeeeeeeeee-e TIMEOUT 1 0 5 boot-1 0",
    "6 jfffffffffffff-f REBOOTED 1 0 0 boot-0 -",
]
NOISE = st.lists(st.text(st.characters(codec="ascii", exclude_characters="\n"), max_size=30), max_size=3)


def output(rows):
    return "\n".join(["jobs CPUs", *rows, "end", ""])


def parse(text):
    listing = Host(backend_spec(type="shell")).parse_listing({"list": Reply(0, text)})
    return {entry.token: entry.observation for entry in listing.entries}


WHOLE = parse(output(ROWS))


def test_each_state_has_its_stage_and_reason():
    assert [(seen.stage.name, seen.reason, seen.exit_code) for seen in WHOLE.values()] == [
        ("WAITING", "Queued", None),
        ("RUNNING", None, None),
        ("ENDED", None, 0),
        ("ENDED", "Error", 100),
        ("ENDED", "DeadlineExceeded", 0),
        ("ENDED", "NodeLost", None),
    ]


@given(st.integers(0, len(output(ROWS)) - 2))
def test_a_truncated_listing_is_a_failed_poll(length):
    with pytest.raises(BackendError):
        parse(output(ROWS)[:length])


@given(NOISE, st.permutations(ROWS), NOISE)
def test_padding_and_order_change_nothing(before, rows, after):
    assert parse("\n".join([*before, output(rows), *after])) == WHOLE


@given(st.integers(0, len(ROWS) - 1), st.integers(17, 32))
def test_a_broken_row_ends_no_job_and_hides_no_other(index, length):
    seen = parse(output([*ROWS[:index], ROWS[index][:length], *ROWS[index + 1 :]]))
    token = list(WHOLE)[index]
    assert seen[token].stage is Stage.UNKNOWN
    assert seen | {token: WHOLE[token]} == WHOLE
