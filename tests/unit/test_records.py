from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.jobscript.records import FileHint, Traces, parse_hints, parse_record, parse_traces
from jobferry.lifecycle.evidence import Record
from tests.unit.builders import TOKEN

FIELDS = {
    "id": "7",
    "code": "143",
    "signal": "TERM",
    "interrupted": "TERM",
    "started": "100",
    "finished": "160",
    "memory": "4096",
}
LINE = st.text(st.characters(exclude_characters="\n")) | st.text("0123456789-²٣ ")


def text(**changes):
    fields = "".join(f"{name} {value}\n" for name, value in (FIELDS | changes).items())
    return f"jobferry-exit 1\n{fields}0m0.01s 0m0.00s\n1m2,5s 0m0.5s\nend\n"


def test_a_whole_record_is_read_on_our_clock():
    assert parse_record(text(), "7", clock_offset=-100) == Record(
        exit_code=143,
        signal="SIGTERM",
        interrupted_by="SIGTERM",
        started=datetime(1970, 1, 1, 0, 0, tzinfo=UTC),
        finished=datetime(1970, 1, 1, 0, 1, tzinfo=UTC),
        cpu_seconds=63,
        max_memory=4096,
    )


def test_a_record_that_is_cut_off_is_none():
    whole = text().rstrip()
    assert {parse_record(whole[:length], "7") for length in range(len(whole))} == {None}


@pytest.mark.parametrize(
    "change", [{"id": "8"}, *({"code": code} for code in ("", "-1", "256", "0 ", "+0", "\u0660", "9" * 5000))]
)
def test_a_record_of_another_job_or_without_a_code_is_none(change):
    assert parse_record(text(**change), "7") is None


@pytest.mark.parametrize("separator", "\r\v\f\x1c\x85\u2028")
def test_only_a_newline_starts_a_field_or_a_hint(separator):
    assert parse_record(text(error=f"no file x{separator}code 0"), "7").exit_code == 143
    assert parse_hints(f"jf{separator}{TOKEN}.start.7\n") == []


@given(
    st.dictionaries(
        st.sampled_from(["signal", "interrupted", "started", "finished", "memory", "error"]), LINE
    )
)
def test_nonsense_in_other_fields_leaves_the_code_readable(changes):
    assert parse_record(text(**changes), "7").exit_code == 143


@pytest.mark.parametrize("claim", ["", "-7", "7 8", "$(id)", "7;x", "٣", "7" * 129])
def test_a_claim_that_is_no_id_has_no_holder(claim):
    assert parse_traces(claim, text(id=claim), 0) == Traces()


def test_a_sealed_folder_has_no_record():
    assert parse_traces("jobferry", text(id="jobferry", code="0"), 0).record is None


def test_a_bad_hint_hides_no_other():
    names = [f"{TOKEN}.start.7", "jf*", f"{TOKEN}.end.", f"{TOKEN}.end.-x", f"{TOKEN}.end.7[2].pbs"]
    assert parse_hints("\n".join(names)) == [FileHint(TOKEN, False, "7"), FileHint(TOKEN, True, "7[2].pbs")]
