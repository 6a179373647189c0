import pytest

from jobferry.backends.scheduler.driver import Complaint, Cpus
from jobferry.backends.scheduler.torque import Torque
from jobferry.errors import BackendError
from jobferry.lifecycle.evidence import Stage
from jobferry.transport.shell import Reply
from tests.fakes.pbs_family import record
from tests.unit.builders import TOKEN, backend_spec
from tests.unit.pbs_family import listing, seen

TORQUE = Torque(backend_spec(type="torque"))


def test_an_end_is_read_past_a_value_with_an_empty_line():
    found = seen(
        TORQUE, "C", submit_args="-F one\n\ntwo", exec_host="node1/0", exit_status=0, fault_tolerant=False
    )
    assert (found.stage, found.reason, found.exit_code, found.node) == (Stage.ENDED, None, 0, "node1")


@pytest.mark.parametrize(
    ("status", "reason", "code"),
    [
        (3, "Error", 3),
        (265, "Error", 137),
        (271, "Cancelled", 143),
        (-4, "NodeLost", None),
        (-9, "StartError", None),
        (-10, "OOMKilled", None),
        (-11, "DeadlineExceeded", None),
        (-12, "DeadlineExceeded", None),
        (-27, "Error", None),
    ],
)
def test_exit_statuses_are_torques_own(status, reason, code):
    found = seen(TORQUE, "C", exec_host="node1/0-3", exit_status=status, fault_tolerant=False)
    assert (found.reason, found.exit_code) == (reason, code)


@pytest.mark.parametrize("status", [None, 0, 66])
def test_a_job_that_ends_without_having_started_was_deleted(status):
    assert seen(TORQUE, "C", exit_status=status, fault_tolerant=False).reason == "Cancelled"


def test_a_job_that_has_left_the_listing_is_known_only_by_a_notice():
    assert TORQUE.parse_history({"notices": Reply(0, "")}) is None
    said = f"{TOKEN} 7.head mem job total 900 kb exceeded limit 800 kb\n"
    (entry,) = TORQUE.parse_history({"notices": Reply(0, said)}).entries
    assert (entry.observation.native_id, entry.observation.reason) == ("7.head", "OOMKilled")


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("Unknown queue MSG=requested queue not found", Complaint.REJECTED),
        ("Job exceeds queue resource limits", Complaint.REJECTED),
        ("Maximum number of jobs already in queue for user", Complaint.THROTTLED),
        ("could not connect to trqauthd", Complaint.TRANSIENT),
        ("Can not establish connection", Complaint.TRANSIENT),
        ("Name a project", None),
    ],
)
def test_only_a_clear_refusal_counts_as_one(said, expected):
    assert TORQUE.complaint(f"qsub: submit error ({said})") is expected


def test_the_version_tells_the_flavour():
    assert TORQUE.parse_probe({"version": Reply(0, "", "Version: 6.1.3\nCommit: 0\n")}).version == "6.1.3"
    with pytest.raises(BackendError, match="Use type: pbs"):
        TORQUE.parse_probe({"version": Reply(0, "pbs_version = 23.06.06\n")})


@pytest.mark.parametrize(
    "jobs", ["0-2,6/17.head,4/18.head", "0/1.head, 1/1.head, 2/2.head, 3/3.head, 4/4.head"]
)
def test_capacity_counts_the_slots_in_use(jobs):
    nodes = [{"state": "free", "np": 8, "jobs": jobs}, {"state": "down", "np": 8}]
    text = "".join(record("node", values, indent=5, wide=True) for values in nodes)
    assert TORQUE.parse_capacity({"pbsnodes": Reply(0, text)}) == Cpus(total=8, free=3)


def test_an_element_is_known_by_its_id_although_its_name_has_a_suffix():
    text = record("Job Id: 7[2].head", {"Job_Name": f"{TOKEN}.5-align-2", "job_state": "R"})
    (entry,) = listing(TORQUE, text).entries
    assert (entry.token, entry.observation.native_id) == (f"{TOKEN}.7", "7[2].head")


@pytest.mark.parametrize(("version", "own"), [("2.5.13", False), ("4.2.2", False), ("4.2.10", True)])
def test_a_release_that_prints_a_table_for_one_user_lists_all_users(version, own):
    driver = type(TORQUE)(TORQUE.spec)
    driver.parse_probe({"version": Reply(0, "", f"Version: {version}\n")})
    assert (" -u " in driver.listing_steps()["qstat"]) == own
