import html
import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.backends.scheduler.driver import Complaint, Cpus
from jobferry.backends.scheduler.htcondor import HTCondor
from jobferry.errors import BackendError, NotReadyReason
from jobferry.lifecycle.evidence import Claim, Record, Stage
from jobferry.transport.shell import Reply
from tests.unit.builders import RECORDINGS, TOKEN, backend_spec, ending
from tests.unit.test_job_script import Attempt

HTCONDOR = HTCondor(backend_spec(type="htcondor"))
FOLDER = RECORDINGS / "htcondor"
RUNNING = ("Running", Stage.RUNNING, None)
CANCELLED = ("Removed", Stage.ENDED, "Cancelled")
COMPLETED = ("Completed", Stage.ENDED, None)
FAILED = ("Completed", Stage.ENDED, "Error")
LIVES = {
    "success": [COMPLETED],
    "find": [COMPLETED],
    "execute-duration-instant-start": [COMPLETED],
    "exit3": [FAILED],
    "signal": [FAILED],
    "rm": [RUNNING, CANCELLED],
    "leave-in-queue": [FAILED, ("Removed", Stage.ENDED, "Error")],
    "hold-release": [RUNNING, ("Held", Stage.WAITING, "Held"), COMPLETED],
    "memory": [(state, Stage.ENDED, "OOMKilled") for state in ("Held", "Removed")],
    "job-duration": [(state, Stage.ENDED, "DeadlineExceeded") for state in ("Held", "Removed")],
    "execute-duration": [(state, Stage.ENDED, "DeadlineExceeded") for state in ("Held", "Removed")],
}


def in_xml(ad):
    def element(value):
        if isinstance(value, bool):
            return f'<b v="{"t" if value else "f"}"/>'
        return f"<i>{value}</i>" if isinstance(value, int) else f"<s>{html.escape(value)}</s>"

    ad = {"ClusterId": 7, "ProcId": 0, "JobBatchName": f"{TOKEN}-align", **ad}
    return (
        "<c>\n" + "".join(f'    <a n="{name}">{element(value)}</a>\n' for name, value in ad.items()) + "</c>"
    )


def document(parts):
    return "\n".join(['<?xml version="1.0"?>', "<classads>", *parts, "</classads>", ""])


def queue(text):
    return HTCONDOR.parse_listing({"condor_q": Reply(0, text)}).entries


def history(text):
    return HTCONDOR.parse_history({"ids 0": Reply(0, text)}).entries


def entry(**ad):
    (only,) = queue(document([in_xml(ad)]))
    return only


def life(name):
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]


def summary(found):
    return found.observation.native_state, found.observation.stage, found.observation.reason


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.jsonl")))
def test_each_recorded_life_is_read(name):
    readers = {"condor_q": queue, "condor_history": history}
    found = [one for command, ad in life(name) for one in readers[command](document([in_xml(ad)]))]
    assert list(map(summary, found)) == LIVES[name]
    assert [one.needs_cancel for one in found] == [step[:2] == ("Held", Stage.ENDED) for step in LIVES[name]]


@pytest.mark.parametrize(
    ("name", "code", "signal"), [("exit3", 3, None), ("signal", 137, "SIGKILL"), ("hold-release", 0, None)]
)
def test_a_signal_counts_only_if_the_job_ended_by_it(name, code, signal):
    seen = entry(**life(name)[-1][1]).observation
    assert (seen.exit_code, seen.signal) == (code, signal)


def test_the_recorded_queue_is_read():
    listing = HTCONDOR.parse_listing({"condor_q": Reply(0, (FOLDER / "queue.xml").read_text())})
    assert {one.observation.native_id: (*summary(one), one.needs_cancel) for one in listing.entries} == {
        "10.0": ("Idle", Stage.ENDED, "Preempted", True),
        "11.0": ("Idle", Stage.ENDED, "Preempted", True),
        "12.0": ("Suspended", Stage.SUSPENDED, None, False),
        "13.0": (*RUNNING, False),
        "14.0": ("Held", Stage.WAITING, "Held", False),
        "15.0": ("Idle", Stage.WAITING, "Queued", False),
    }
    details = {one.observation.detail for one in listing.entries}
    assert {"no match found", "submitted on hold at user's request"} <= details
    assert (listing.queued, listing.running) == (2, 1)
    assert queue((FOLDER / "queue-empty.xml").read_text()) == []


def test_removing_an_evicted_job_does_not_change_its_outcome():
    found = history((FOLDER / "history.xml").read_text())
    assert {one.observation.native_id: one.observation.reason for one in found} == {
        **dict.fromkeys(["10.0", "11.0"], "Preempted"),
        **dict.fromkeys(["12.0", "13.0", "14.0", "15.0"], "Cancelled"),
        "16.0": None,
    }


@pytest.mark.parametrize(
    ("code", "subcode", "words", "reason"),
    [
        (34, 102, "", "OOMKilled"),
        (34, 0, "Job has gone over memory limit of 128 megabytes", "OOMKilled"),
        (34, 104, "", "Held"),
        (34, 0, "Job has exceeded allocated disk", "Held"),
        (21, 103, "", "DeadlineExceeded"),
        (21, 101, "CPU usage exceeded request_cpus", "Held"),
        (26, 0, "Memory limit exceeded", "OOMKilled"),
        (26, 0, "Job exceeded its wall time", "DeadlineExceeded"),
        (26, 0, "Memory or runtime exceeded", "Held"),
        (26, 0, "The macro 'MemoryExceeded || Broken' evaluated to TRUE", "Held"),
        (1, 102, "it exceeded my memory (by user alice)", "Held"),
        (7, 2, "Failed to open <out> & more", "Held"),
    ],
)
def test_only_a_hold_for_memory_or_time_ends_the_job(code, subcode, words, reason):
    held = entry(
        JobStatus=5, NumJobStarts=1, HoldReasonCode=code, HoldReasonSubCode=subcode, HoldReason=words
    )
    assert (held.observation.reason, held.observation.detail) == (reason, words)
    assert held.needs_cancel == (held.observation.stage is Stage.ENDED) == (reason != "Held")


@pytest.mark.parametrize(
    ("ad", "reason"),
    [
        ({"JobStatus": 1, "VacateReasonCode": 1008}, "NodeLost"),
        ({"JobStatus": 1, "LastHoldReasonCode": 34}, "OOMKilled"),
        ({"JobStatus": 3, "RemoveReason": "Removed due to wall time exceeded"}, "DeadlineExceeded"),
        ({"JobStatus": 3, "RemoveReason": "wall time exceeded (by user alice)"}, "Cancelled"),
    ],
)
def test_a_job_that_htcondor_ended_fails_even_with_a_record_of_0(ad, reason):
    seen = entry(**{"NumJobStarts": 1, **ad}).observation
    assert ending(replace(seen, claim=Claim.HELD, record=Record(exit_code=0))) == (reason, 255, None)


@pytest.mark.parametrize(
    "ad",
    [
        {"JobStatus": 3, "RemoteHost": "slot1@node"},
        {"JobStatus": 5, "HoldReasonCode": 46, "RemoteHost": "slot1@node"},
        {"JobStatus": 6},
        {"JobStatus": 9},
        {"JobStatus": 4, "ExitBySignal": False},
        {"JobStatus": "done"},
    ],
)
def test_a_job_that_is_still_ending_or_unclear_has_no_outcome(ad):
    assert ending(replace(entry(**ad).observation, claim=Claim.HELD, record=Record(exit_code=0))) is None


@pytest.mark.parametrize(
    ("reply", "trouble"),
    [
        (Reply(0, ""), NotReadyReason.UNREADABLE_REPLY),
        (Reply(0, "Maintenance"), NotReadyReason.UNREADABLE_REPLY),
        (Reply(1, document([]), "Failed to fetch ads"), NotReadyReason.SCHEDULER_DOWN),
        (Reply(127, "", "not found"), NotReadyReason.SCHEDULER_NOT_FOUND),
    ],
)
def test_anything_but_a_whole_listing_is_a_failed_poll(reply, trouble):
    with pytest.raises(BackendError) as error:
        HTCONDOR.parse_listing({"condor_q": reply})
    assert error.value.reason is trouble


def test_no_history_differs_from_one_that_is_down():
    unset = "Extra Info: The variable HISTORY is not defined in your config file."
    assert HTCONDOR.parse_history({"ids 0": Reply(1, "", unset)}) is None
    assert HTCONDOR.parse_history({"ids 0": Reply(1, "", "Permission denied")}).entries == []


def test_the_version_and_the_capacity_are_read():
    version = Reply(0, "Notice\n$CondorVersion: 23.9.6 2026-07-12 PackageID: 23.9.6+dfsg-2.1+b10 $\n")
    assert HTCONDOR.parse_probe({"version": version}).version == "23.9.6"
    slots = (FOLDER / "slots.xml").read_text()
    assert HTCONDOR.parse_capacity({"condor_status": Reply(0, slots)}) == Cpus(total=16, free=14)
    for length in range(len(slots.rstrip())):
        assert HTCONDOR.parse_capacity({"condor_status": Reply(0, slots[:length])}) is None


@pytest.mark.parametrize(
    ("said", "ids"),
    [
        ("1.0 - 1.0", ["1.0"]),
        ("17.0 - 17.4", ["17.0"]),
        ("2.5 hours left\n41.0 - 41.0\r\nBye", ["41.0"]),
        ("41.0 - 4", []),
    ],
)
def test_the_id_is_found_among_a_wrappers_lines(said, ids):
    assert HTCONDOR.submitted_ids(said) == ids


@pytest.mark.parametrize(
    ("said", "complaint"),
    [
        ("ERROR: Parse error in expression: \n\tRank = 1 +", Complaint.REJECTED),
        ("ERROR: priority=x is invalid, must eval to an integer.", Complaint.REJECTED),
        ("ERROR: invalid value (maybe) for ShouldTransferFiles.", Complaint.REJECTED),
        ("Number of submitted jobs would exceed MAX_JOBS_PER_OWNER", Complaint.THROTTLED),
        ("Number of submitted jobs would exceed MAX_JOBS_PER_SUBMISSION", Complaint.ARRAY_TOO_LARGE),
        ("ERROR: Can't find address of local schedd", Complaint.TRANSIENT),
        ("ERROR: Name a project", None),
    ],
)
def test_only_a_known_refusal_is_final(said, complaint):
    assert HTCONDOR.complaint(said) is complaint


JOBS = st.lists(st.sampled_from([ad for name in LIVES for _, ad in life(name)]), min_size=1, max_size=5)
CHATTER = st.lists(st.text() | st.sampled_from(["<c>", "</c>", "12 nodes of <rack 7> & {more}"]), max_size=4)
READERS = pytest.mark.parametrize("read", [queue, history], ids=["condor_q", "condor_history"])


@READERS
@given(jobs=JOBS, chatter=CHATTER, data=st.data())
def test_order_and_a_wrappers_lines_change_nothing(read, jobs, chatter, data):
    shuffled = [in_xml(dict(data.draw(st.permutations(list(ad.items()))))) for ad in jobs]
    mixed = read("\n".join([*chatter, document(data.draw(st.permutations(shuffled + chatter))), *chatter]))
    plain = read(document(map(in_xml, jobs)))
    assert sorted(mixed, key=repr) == sorted(plain, key=repr)


@READERS
@given(jobs=JOBS, data=st.data())
def test_an_ad_that_is_cut_off_gives_no_result_and_hides_no_other(read, jobs, data):
    *parts, last = map(in_xml, jobs)
    expected = read(document(parts))
    parts.insert(data.draw(st.integers(0, len(parts))), last[: data.draw(st.integers(0, len(last) - 1))])
    assert [one for one in read(document(parts)) if one.observation.stage is not Stage.UNKNOWN] == expected


@given(jobs=JOBS, data=st.data())
def test_an_answer_that_is_cut_off_is_no_listing_and_no_false_history(jobs, data):
    whole = document(map(in_xml, jobs)).rstrip()
    part = whole[: data.draw(st.integers(0, len(whole) - 1))]
    with pytest.raises(BackendError):
        queue(part)
    assert set(history(part)) <= set(history(whole))


@READERS
def test_each_element_has_its_own_token_and_a_damaged_one_has_no_result(read):
    ad = {**life("exit3")[-1][1], "ClusterId": 7, "JobBatchName": f"{TOKEN}.10-align"}
    found = read(document(in_xml(ad | {"ProcId": number}) for number in (0, 4, "?")))
    ended = [(one.token, one.observation.native_id) for one in found if one.observation.stage is Stage.ENDED]
    assert ended == [(f"{TOKEN}.10", "7.0"), (f"{TOKEN}.14", "7.4")]
    assert [one.token for one in found[2:]] == [TOKEN]
    assert "procid=?" in found[2].observation.native_state


@READERS
def test_a_garbled_ad_keeps_its_job_from_counting_as_absent(read):
    (found,) = read(document([in_xml({"JobStatus": 4}).replace("</c>", "oops</c>")]))
    assert (found.token, found.observation.stage) == (TOKEN, Stage.UNKNOWN)
    assert '"JobStatus"><i>4' in found.observation.native_state


def test_an_ad_of_the_history_without_an_exit_code_is_shown():
    (found,) = history(document([in_xml({"JobStatus": 4, "ExitBySignal": False})]))
    assert (found.observation.native_id, "exitcode=undefined" in found.observation.native_state) == (
        None,
        True,
    )


@pytest.mark.parametrize(
    ("code", "runs", "expected"),
    [(0, 2, ("Preempted", 255)), (255, 1, ("Error", 255)), (1, 1, ("Error", 1)), (0, 1, ("Completed", 0))],
)
def test_a_second_start_is_an_eviction_only_if_it_found_the_claim_taken(tmp_path, code, runs, expected):
    """With one run of the real job script, the first start was evicted before it got that far."""
    (tmp_path / "sh").symlink_to(shutil.which("dash"))
    attempt = Attempt(
        tmp_path / "sh", ["sh", "-c", f"exit {code}"], hidden_exit_codes=HTCONDOR.hidden_exit_codes
    )
    *_, status = [attempt.run("7.0") for _ in range(runs)]
    seen = entry(JobStatus=4, NumJobStarts=2, ExitBySignal=False, ExitCode=status).observation
    assert ending(replace(seen, claim=Claim.HELD, record=attempt.record))[:2] == expected
