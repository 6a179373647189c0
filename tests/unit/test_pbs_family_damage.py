"""Truncated, padded and reordered output gives no false result, on PBS or on Torque."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.backends.scheduler.pbs import Pbs
from jobferry.backends.scheduler.pbs_family import notices
from jobferry.backends.scheduler.torque import Torque
from jobferry.errors import BackendError
from jobferry.lifecycle.evidence import Stage
from jobferry.transport.shell import Reply
from tests.fakes.pbs_family import record
from tests.unit.builders import RECORDINGS, TOKEN, backend_spec
from tests.unit.pbs_family import SERVER, job_record, listing, ours, replies

PBS, TORQUE = Pbs(backend_spec(type="pbs")), Torque(backend_spec(type="torque"))


def pbs_record(number, status):
    values = {"exec_host": "n1/0", "substate": 93 if status else 92, "Exit_status": status}
    return job_record("F", number, "jf" + "abcde"[number] * 12, **values)


def torque_record(number, status):
    values = {"exec_host": "n1/0", "exit_status": status, "fault_tolerant": False}
    return job_record("C", number, "jf" + "abcde"[number] * 12, **values)


def history(text):
    return PBS.parse_history({"qstat 0": Reply(0, text)}).entries


READERS = pytest.mark.parametrize(
    ("write", "read"),
    [
        (pbs_record, lambda text: listing(PBS, f"{text}\n").entries),
        (pbs_record, history),
        (torque_record, lambda text: listing(TORQUE, f"{text}\n").entries),
    ],
    ids=["pbs", "pbs history", "torque"],
)
DRIVERS = pytest.mark.parametrize("driver", [PBS, TORQUE], ids=["pbs", "torque"])
STATUSES = st.lists(st.sampled_from([0, 3, 137, 271, -10, -11, -27, -29]), min_size=1, max_size=5)
NOTICES = st.sampled_from(["", "2027", "Job Id: none", "Notice: job_state = F", "  Exit_status = 0", "-" * 9])
# A line that begins with a tab continues a value, and one with four spaces is a value.
CHATTER = st.lists(
    (NOTICES | st.text().map(lambda text: " ".join(text.split()))).map("{}\n".format), max_size=5
)


def results(entries):
    return {entry for entry in entries if entry.observation.stage is not Stage.UNKNOWN}


@READERS
@given(statuses=STATUSES, chatter=CHATTER, data=st.data())
def test_order_and_a_wrappers_lines_change_nothing(write, read, statuses, chatter, data):
    records = [write(*job) for job in enumerate(statuses)]
    mixed = read("".join(data.draw(st.permutations(records + chatter))))
    assert len(results(mixed)) == len(records)
    assert set(mixed) == set(read("".join(records)))


@READERS
@given(statuses=STATUSES, gap=st.sampled_from(["\n", "\n\n"]), data=st.data())
def test_a_record_that_is_cut_off_hides_no_other_and_no_failure(write, read, statuses, gap, data):
    *records, last = [write(*job) for job in enumerate(statuses)]
    expected = set(read("".join(records)))
    cut = last[: data.draw(st.integers(0, len(last) - 3))]
    records.insert(data.draw(st.integers(0, len(records))), cut + gap)
    found = read("".join(records))
    assert expected <= set(found)
    for entry in results(found) - expected:
        assert bool(entry.observation.reason) == bool(statuses[-1])
    # The history's last record may be cut off, and is then left out.
    if "-align" in cut and ("".join(records).endswith("\n\n") or read is not history):
        assert len(found) == len(statuses)


@DRIVERS
@given(statuses=STATUSES, data=st.data())
def test_a_listing_that_is_cut_off_is_a_failed_poll(driver, statuses, data):
    text = "".join(pbs_record(*job) for job in enumerate(statuses)) + SERVER
    with pytest.raises(BackendError):
        driver.parse_listing({"qstat": Reply(0, text[: data.draw(st.integers(0, len(text) - 3))])})


@given(statuses=STATUSES, data=st.data())
def test_a_history_that_is_cut_off_gives_only_true_results(statuses, data):
    text = "".join(pbs_record(*job) for job in enumerate(statuses))
    whole, cut = (
        PBS.parse_history({"qstat 0": Reply(0, part)}).entries
        for part in (text, text[: data.draw(st.integers(0, len(text)))])
    )
    assert set(cut) <= set(whole)


@given(chatter=CHATTER, data=st.data())
def test_a_notice_counts_only_when_it_is_whole(chatter, data):
    line = f"{TOKEN} 7.head walltime 11 exceeded limit 10\n"
    cut = line[: data.draw(st.integers(0, len(line) - 1))]
    assert notices.applied([], "".join(chatter) + cut) == []
    (entry,) = notices.applied([], "".join(data.draw(st.permutations([*chatter, line]))))
    assert entry.observation.reason == "DeadlineExceeded"


@DRIVERS
@given(data=st.data())
def test_a_node_that_is_cut_off_gives_no_capacity(driver, data):
    text = record("n1", {"state": "free", "np": 16, "resources_available.ncpus": 16}, indent=5)
    assert driver.parse_capacity({"pbsnodes": Reply(0, text)}).total == 16
    assert (
        driver.parse_capacity({"pbsnodes": Reply(0, text[: data.draw(st.integers(0, len(text) - 1))])})
        is None
    )


@DRIVERS
def test_the_id_is_found_among_a_wrappers_lines(driver):
    assert driver.submitted_ids("300 hours are left\n7.head.example.org\r\nBye") == ["7.head.example.org"]


@READERS
@pytest.mark.parametrize(
    ("old", "new"), [("job_state =", "job_state:"), ("Job Id: 1", "Job Id: x1"), ("Job_Name", "name")]
)
def test_a_record_in_another_format_is_shown(write, read, old, new):
    good, bad = read(write(0, 0) + write(1, 3).replace(old, new))
    assert (good.observation.stage, bad.token, bad.observation.native_id) == (
        Stage.ENDED,
        "jf" + "b" * 12,
        None,
    )
    assert all(part in bad.observation.native_state for part in ("1.head", "job_state", "xit_status = 3"))


def test_no_recorded_answer_is_garbled():
    answers = [one for path in (RECORDINGS / "pbs").glob("*.txt") for one in replies(path.stem, "qstat")]
    found = [entry for one in answers if one.out.startswith("Job Id: ") for entry in history(ours(one.out))]
    assert found
    assert [entry for entry in found if not entry.observation.native_id] == []
