from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.driver import Complaint
from jobferry.backends.scheduler.slurm import Slurm, states
from jobferry.errors import BackendError, NotReadyReason
from jobferry.lifecycle.evidence import Claim, Record, Stage
from jobferry.transport.shell import Reply
from tests.unit.builders import RECORDINGS, TOKEN, backend_spec, ending, replies

SLURM = Slurm(backend_spec())
HEADER = "JOBID|NAME|STATE|EXIT_CODE|NODELIST|REASON|"
FAILED = "sbatch: error: Batch job submission failed: "

# From squeue(1) and the page Job State Codes.
DOCUMENTED = {
    Stage.WAITING: "PENDING CONFIGURING EXPEDITING LAUNCH_FAILED POWER_UP_NODE RECONFIG_FAIL REQUEUED"
    " REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT",
    Stage.RUNNING: "RUNNING RESIZING REVOKED SIGNALING UPDATE_DB",
    Stage.SUSPENDED: "SUSPENDED STOPPED",
    Stage.ENDING: "COMPLETING STAGE_OUT",
    Stage.ENDED: "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT",
}


def queue(text):
    return SLURM.parse_listing({"squeue": Reply(0, text)}).entries


def accounting(text):
    return SLURM.parse_history({"sacct": Reply(0, text)}).entries


def row(state, status=0, why="None"):
    return queue(f"{HEADER}\n7|{TOKEN}-align|{state}|{status}|node1|{why}|\n")[0].observation


def recorded_rows(recording, program):
    return [line.split("|") for reply in replies(recording, program) for line in reply.out.splitlines()]


def squeue_saw(recording):
    return [row(*fields[2:5]) for fields in recorded_rows(recording, "squeue") if len(fields) > 1]


def sacct_saw(recording):
    native_id, state, code, *_ = recorded_rows(recording, "sacct")[0]
    return accounting(f"{native_id}|{TOKEN}-align|{state}|{code}|node1|\n")[0].observation


def test_every_documented_state_has_its_stage():
    expected = {state: stage for stage, names in DOCUMENTED.items() for state in names.split()}
    assert {state: row(state).stage for state in {*expected, *states.STATES}} == expected


def test_completed_is_the_only_end_without_a_verdict():
    assert [state for state in DOCUMENTED[Stage.ENDED].split() if not row(state).reason] == ["COMPLETED"]


def test_an_unknown_state_is_shown_as_it_is():
    assert (row("HIBERNATING").stage, row("HIBERNATING").native_state) == (Stage.UNKNOWN, "HIBERNATING")


@pytest.mark.parametrize(
    ("recording", "own_code", "expected"),
    [
        ("success", 0, ("Completed", 0, None)),
        *((f"exit{code}", code, ("Error", code, None)) for code in (3, 128, 137, 200, 255)),
        ("sigsegv", None, ("Error", 139, "SIGSEGV")),
        ("sigkill", None, ("Error", 137, "SIGKILL")),
        ("oom", 137, ("OOMKilled", 137, "SIGKILL")),
        ("oom-swallowed", 0, ("OOMKilled", 255, None)),
        ("cancel-running-trapped", 0, ("Cancelled", 255, None)),
        ("cancel-pending", None, ("Cancelled", 255, None)),
        ("bad-output", None, ("Error", 255, None)),
    ],
)
def test_squeue_and_sacct_lead_to_the_same_outcome(recording, own_code, expected):
    record = None if own_code is None else Record(exit_code=own_code)
    for seen in (squeue_saw(recording)[-1], sacct_saw(recording)):
        assert ending(replace(seen, claim=Claim.HELD, record=record)) == expected


@pytest.mark.parametrize(
    ("recording", "expected"),
    [
        *((f"exit{code}", ("Error", code, None)) for code in (3, 128, 137, 200, 255)),
        ("success", ("Lost", 255, None)),
        ("walltime", ("DeadlineExceeded", 143, "SIGTERM")),
        ("cancel-running", ("Cancelled", 143, "SIGTERM")),
        ("node-fail", ("NodeLost", 255, None)),
    ],
)
def test_without_a_record_squeue_gives_the_code_but_never_success(recording, expected):
    assert ending(replace(squeue_saw(recording)[0], claim=Claim.HELD)) == expected
    assert ending(replace(sacct_saw(recording), claim=Claim.HELD))[0] == expected[0]


@pytest.mark.parametrize("state", ["FAILED", "DEADLINE", "NODE_FAIL", "BOOT_FAIL"])
def test_the_status_1_that_the_controller_gives_a_job_is_not_a_hangup(state):
    assert ending(replace(row(state, 1), claim=Claim.HELD))[1:] == (255, None)


@pytest.mark.parametrize(
    ("recording", "expected"),
    [
        (
            "impossible-resources",
            dict.fromkeys(["PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit"], "Unschedulable"),
        ),
        ("hold-release", {"JobHeldUser": "Held", "JobHeldAdmin": "Held"}),
        ("cancel-pending", {"BeginTime": "Queued"}),
    ],
)
def test_a_waiting_job_has_slurms_reason_and_ours(recording, expected):
    waiting = [seen for seen in squeue_saw(recording) if seen.stage is Stage.WAITING]
    assert {seen.detail: seen.reason for seen in waiting} == expected


def test_a_suspended_job_has_not_ended():
    assert [seen.stage for seen in squeue_saw("suspend")] == [Stage.SUSPENDED, Stage.ENDED]


@pytest.mark.parametrize(
    ("reply", "trouble"),
    [
        (replies("controller-down", "squeue")[0], NotReadyReason.SCHEDULER_DOWN),
        (Reply(1, f"{HEADER}\n"), NotReadyReason.SCHEDULER_DOWN),
        (Reply(127, "", "squeue: not found"), NotReadyReason.SCHEDULER_NOT_FOUND),
        (Reply(0, ""), NotReadyReason.UNREADABLE_REPLY),
        (Reply(0, "Please do not poll so often\n"), NotReadyReason.UNREADABLE_REPLY),
    ],
)
def test_a_failed_listing_is_not_an_empty_one(reply, trouble):
    with pytest.raises(BackendError) as raised:
        SLURM.parse_listing({"squeue": reply})
    assert raised.value.reason is trouble


def test_accounting_that_is_down_differs_from_none():
    assert SLURM.parse_history({"sacct": replies("slurmdbd-down", "sacct")[0]}).entries == []
    assert SLURM.parse_history({"sacct": replies("purged-no-accounting", "sacct")[0]}) is None


def test_accounting_is_not_believed_that_a_job_still_runs():
    assert accounting(f"7|{TOKEN}-align|RUNNING|0:0|node1|\n") == []


def test_accounting_is_asked_about_every_job_in_a_few_calls_that_fit():
    handles = [Handle(token=TOKEN, namespace="lab", name="n" * 253, native_id=str(n)) for n in range(3000)]
    nameless = [replace(one, native_id=None, given_name=one.native_id.zfill(125)) for one in handles]
    steps = SLURM.history_steps([*handles, *nameless])
    arguments = [step.split()[-1] for step in steps.values()]
    assert [argument.count(",") + 1 for argument in arguments] == [2500, 500, 1000, 1000, 1000]
    assert max(map(len, arguments)) < 128 * 1024


def test_every_recorded_error_of_sbatch_is_in_the_table():
    found = {}
    for path in (RECORDINGS / "slurm").iterdir():
        for reply in replies(path.stem, "sbatch"):
            if reply.status:
                found.setdefault(path.stem, []).append(SLURM.complaint(reply.errors))
                assert SLURM.submitted_ids(reply.errors) == []
    assert found == {
        "controller-down": [Complaint.TRANSIENT],
        "submit-timeout": [Complaint.TRANSIENT],
        "invalid-partition": [Complaint.REJECTED],
        "impossible-resources": [Complaint.REJECTED] * 5,
    }


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (
            f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{FAILED}Job violates accounting/QOS policy",
            "THROTTLED",
        ),
        (
            f"sbatch: error: QOSMaxWallDurationPerJobLimit\n{FAILED}Job violates accounting/QOS policy",
            "REJECTED",
        ),
        (f"{FAILED}MaxJobCount limit reached", "THROTTLED"),
        (f"{FAILED}Invalid account or account/partition combination specified", "REJECTED"),
        (f"{FAILED}Requested nodes not in this partition", "REJECTED"),
        (f"{FAILED}Task count specification invalid", "REJECTED"),
        (f"{FAILED}Invalid time-min specification (exceeds job's time or other limits)", "REJECTED"),
        (f"{FAILED}Invalid GRES specification (with and without type identification)", "REJECTED"),
        (f"{FAILED}Duplicate generic resource (gres) specification", "REJECTED"),
        (f"{FAILED}Invalid --nice value", "REJECTED"),
        ("sbatch: unrecognized option '--colour'", "REJECTED"),
        (f"Note: Invalid account, using your default\n{FAILED}Socket timed out on send/recv", "TRANSIENT"),
        (f"{FAILED}Unspecified error", None),
    ],
)
def test_only_a_clear_refusal_counts_as_one(said, expected):
    assert SLURM.complaint(said) is (expected and Complaint[expected])


def sample(number, state, code):
    """One job's row in squeue and in sacct."""
    start = f"{number}|jf{chr(ord('a') + number % 26) * 12}-align|{state}"
    return f"{start}|{code << 8}|node[1-2]|None|", f"{start}|{code}:0|node[1-2]|"


JOBS = st.lists(
    st.builds(
        sample, st.integers(1, 99999), st.sampled_from(DOCUMENTED[Stage.ENDED].split()), st.integers(0, 255)
    ),
    min_size=1,
    max_size=5,
)
CHATTER = st.lists(
    st.text() | st.sampled_from(["2027", "CLUSTER: main", "1|other|RUNNING|0|n|None|", HEADER])
)
READERS = pytest.mark.parametrize(
    ("column", "read"),
    [(0, lambda text: queue(f"{HEADER}\n{text}")), (1, accounting)],
    ids=["squeue", "sacct"],
)


@READERS
@given(jobs=JOBS, chatter=CHATTER, data=st.data())
def test_order_and_a_wrappers_lines_change_nothing(column, read, jobs, chatter, data):
    rows = [both[column] for both in jobs]
    mixed = read("\n".join(data.draw(st.permutations(rows + chatter))))
    assert len(mixed) == len(rows)
    assert set(mixed) == set(read("\n".join(rows)))


@READERS
@given(jobs=JOBS, data=st.data())
def test_a_row_that_is_cut_off_gives_no_result_and_hides_no_other(column, read, jobs, data):
    *rows, last = [both[column] for both in jobs]
    expected = read("\n".join(rows))
    rows.insert(data.draw(st.integers(0, len(rows))), last[: data.draw(st.integers(0, len(last) - 1))])
    assert [
        entry for entry in read("\n".join(rows)) if entry.observation.stage is not Stage.UNKNOWN
    ] == expected


def test_a_garbled_row_keeps_its_job_from_counting_as_absent():
    (entry,) = queue(f"{HEADER}\n7|{TOKEN}-align|RUNNING|?|node1|None|\n")
    assert (entry.token, entry.observation.stage) == (TOKEN, Stage.UNKNOWN)


@pytest.mark.parametrize(
    "said",
    [
        "4711",
        "4711;main",
        "Submitted batch job 4711",
        "Submitted batch job 4711 on cluster main",
        "sbatch: 300 hours are left\n4711\r\nMaintenance in 12 days",
    ],
)
def test_the_id_is_found_among_a_wrappers_lines(said):
    assert SLURM.submitted_ids(said) == ["4711"]


@pytest.mark.parametrize(
    ("state", "forms", "expected"),
    [
        ("FAILED", [3 << 8, "3:0"], (3, None)),
        ("FAILED", [137 << 8, "137:0"], (137, None)),
        ("FAILED", [11, 11 | 128, "0:11"], (139, "SIGSEGV")),
        ("OUT_OF_MEMORY", [253, "0:125"], (None, None)),
        ("NODE_FAIL", [-2, ""], (None, None)),
    ],
)
def test_each_releases_form_of_an_exit_code_reads_the_same(state, forms, expected):
    assert {(row(state, form).exit_code, row(state, form).signal) for form in forms} == {expected}


@pytest.mark.parametrize(
    ("native_id", "tasks"), [("7_[1-3]", [1, 2, 3]), ("7_[0,4-8:2%2]", [0, 4, 6, 8]), ("7_5", [5])]
)
def test_elements_that_share_a_row_are_read_one_by_one(native_id, tasks):
    expected = [(f"{TOKEN}.{10 + task}", f"7_{task}", "Cancelled") for task in tasks]
    start = f"{native_id}|{TOKEN}.10-align|CANCELLED"
    for entries in (accounting(f"{start} by 5|0:0|None assigned|"), queue(f"{HEADER}\n{start}|0:0||None|")):
        assert [(one.token, one.observation.native_id, one.observation.reason) for one in entries] == expected


def test_a_heterogeneous_job_is_its_first_part():
    entries = queue(HEADER + "".join(f"\n7+{part}|{TOKEN}-align|RUNNING|0:0|n1|None|" for part in range(2)))
    assert [entry.observation.native_id for entry in entries] == ["7"]


def test_a_row_of_accounting_that_cannot_be_read_is_not_dropped():
    (entry,) = accounting(f"7|{TOKEN}-align|OUT_OF_MEMORY|oom|node1|\n8|other|FAILED|odd|node1|\n")
    assert (entry.token, entry.observation.is_garbled) == (TOKEN, True)
