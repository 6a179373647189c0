import subprocess
from dataclasses import replace

import pytest

from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.driver import Complaint, Cpus
from jobferry.backends.scheduler.pbs import Pbs
from jobferry.backends.scheduler.pbs_family import notices
from jobferry.errors import BackendError, NotReadyReason
from jobferry.lifecycle.evidence import Claim, Record, Stage
from jobferry.transport.shell import Reply
from tests.fakes.pbs_family import record
from tests.unit.builders import TOKEN, backend_spec, ending
from tests.unit.pbs_family import listing, ours, replies, seen

PBS = Pbs(backend_spec(type="pbs"))
FULL = "qstat -x -f"


def history(reply, **others):
    return PBS.parse_history({"qstat 0": replace(reply, out=ours(reply.out)), **others})


def recorded(recording, pattern=FULL):
    return [entry.observation for reply in replies(recording, pattern) for entry in history(reply).entries]


@pytest.mark.parametrize(
    ("recording", "own_code", "expected"),
    [
        ("success", 0, ("Completed", 0, None)),
        ("stageout-fails", 0, ("Completed", 0, None)),
        ("memory-not-enforced-default", 0, ("Completed", 0, None)),
        ("success", None, ("Lost", 255, None)),
        ("exit3", 3, ("Error", 3, None)),
        ("exit137", 137, ("Error", 137, None)),
        ("command-not-found", 127, ("Error", 127, None)),
        ("signal-child", 137, ("Error", 137, None)),
        ("signal-kill", None, ("Error", 137, None)),
        ("signal-job-shell", None, ("Error", 137, "SIGKILL")),
        ("bad-shell", None, ("Error", 254, None)),
        ("walltime", 0, ("DeadlineExceeded", 255, None)),
        ("memory-enforced", 143, ("OOMKilled", 143, None)),
        ("running-then-cancel", 143, ("Cancelled", 143, None)),
        ("cancel-job-traps-and-exits-0", 0, ("Cancelled", 143, "SIGTERM")),
        ("cancel-force", None, ("Cancelled", 137, "SIGKILL")),
        ("pending-then-cancel", None, ("Cancelled", 255, None)),
    ],
)
def test_recorded_ends(recording, own_code, expected):
    own = None if own_code is None else Record(exit_code=own_code)
    assert ending(replace(recorded(recording)[-1], claim=Claim.HELD, record=own)) == expected


def test_recorded_waits():
    never = recorded("pending-then-cancel")[0]
    assert never.reason == "Unschedulable"
    assert never.detail.endswith("ncpus (R: 999 A: 40 T: 40)")
    assert [(one.stage, one.reason) for one in recorded("hold-suspend-resume")] == [
        (Stage.WAITING, "Held"),
        (Stage.SUSPENDED, None),
        (Stage.ENDED, None),
    ]


def test_the_elements_of_an_array_are_told_apart():
    elements = recorded("array-mixed", "-t -f")
    assert [(one.reason, one.exit_code) for one in elements] == [
        (None, 0),
        ("Error", 3),
        ("Error", 137),
        ("Cancelled", 143),
        ("Cancelled", 143),
    ]


def test_recorded_listings():
    empty, busy = (PBS.parse_listing({"qstat": reply}) for reply in replies("listing", "qstat -B"))
    assert (empty.queued, empty.running) == (0, 0)
    assert (busy.queued, busy.running, busy.entries) == (1, 1, [])


@pytest.mark.parametrize(
    ("state", "values", "stage", "reason"),
    [
        ("W", {}, Stage.WAITING, "Queued"),
        ("R", {"substate": 71}, Stage.WAITING, "Starting"),
        ("E", {"Exit_status": 0}, Stage.ENDING, None),
        ("M", {"substate": 94}, Stage.UNKNOWN, None),
        ("Z", {"Exit_status": 0}, Stage.UNKNOWN, None),
        ("F", {}, Stage.UNKNOWN, None),
        ("F", {"substate": 93}, Stage.ENDED, "Error"),
        ("F", {"Exit_status": -10}, Stage.ENDED, "StartError"),
        ("F", {"Exit_status": -11}, Stage.ENDED, "Preempted"),
        ("F", {"Exit_status": -14}, Stage.ENDED, "NodeLost"),
        ("F", {"Exit_status": -99}, Stage.ENDED, "Error"),
    ],
)
def test_states_that_no_recording_has(state, values, stage, reason):
    found = seen(PBS, state, **values)
    assert (found.stage, found.reason) == (stage, reason)


def test_amounts_that_change_with_every_other_job_are_left_out():
    words = "Not Running: Insufficient amount of resource: ncpus"
    assert seen(PBS, "Q", comment=f"{words} (R: 8 A: 3 T: 40)").detail == words


def test_no_history_differs_from_a_history_that_lacks_the_job():
    assert history(*replies("history-disabled-default", FULL)) is None
    assert history(*replies("history-aged-out", FULL)).entries == []
    assert history(*replies("daemon-down", "qstat")).entries == []
    assert [one.native_id for one in recorded("unknown-id")] == ["33.vm"]


@pytest.mark.parametrize(
    ("recording", "reasons"),
    [("walltime", ["DeadlineExceeded"]), ("memory-enforced", ["OOMKilled"]), ("bad-shell", [])],
)
def test_without_history_the_nodes_notice_gives_the_verdict(tmp_path, recording, reasons):
    folder = tmp_path / "it's a $(folder)"
    (folder / TOKEN).mkdir(parents=True)
    (folder / TOKEN / "scheduler.1.out").write_text(replies(recording, "^cat ")[0].out)
    step = notices.step(
        [Handle(token=TOKEN, namespace="lab", name="a", folder=str(folder), native_id="8.vm")]
    )
    said = subprocess.run(["/bin/sh", "-c", step], capture_output=True, text=True, check=True).stdout
    found = history(*replies("history-disabled-default", FULL), notices=Reply(0, said))
    assert [entry.observation.reason for entry in (found.entries if found else [])] == reasons


@pytest.mark.parametrize(
    ("reply", "trouble"),
    [
        (*replies("daemon-down", "qstat"), NotReadyReason.SCHEDULER_DOWN),
        (Reply(127, "", "qstat: not found"), NotReadyReason.SCHEDULER_NOT_FOUND),
        (Reply(0, ""), NotReadyReason.UNREADABLE_REPLY),
        (Reply(0, '{"pbs_version": "23", "Jobs": {}}'), NotReadyReason.UNREADABLE_REPLY),
        (
            Reply(0, "Job Id: 7.head\n    Job_Name = a\n    job_state = R\n\n"),
            NotReadyReason.UNREADABLE_REPLY,
        ),
    ],
)
def test_anything_but_a_whole_listing_is_a_failed_poll(reply, trouble):
    with pytest.raises(BackendError) as caught:
        PBS.parse_listing({"qstat": reply})
    assert caught.value.reason is trouble


def test_a_table_is_not_an_empty_listing():
    with pytest.raises(BackendError, match="makes no sense"):
        listing(PBS, "Job ID          Username Queue    Jobname\n7.head alice workq jfabcdefgh\n")


def test_recorded_submissions():
    answers = [*replies("submit", "qsub(?! /no/such)"), *replies("bad-queue", "qsub")]
    assert {reply.status == 0 for reply in answers} == {True, False}
    for reply in answers:
        assert PBS.submitted_ids(reply.out + reply.errors) == reply.out.split()
        assert PBS.complaint(reply.errors) is (Complaint.REJECTED if reply.status else None)
    assert PBS.complaint(replies("daemon-down", "qsub$")[0].errors) is Complaint.TRANSIENT


def test_a_cap_is_no_refusal():
    assert PBS.complaint("qsub: would exceed queue workq's per-user limit") is Complaint.THROTTLED


def test_the_version_tells_the_flavour():
    assert (
        PBS.parse_probe({"version": replies("history-disabled-default", "--version")[0]}).version
        == "23.06.06"
    )
    with pytest.raises(BackendError, match="Use type: torque"):
        PBS.parse_probe({"version": Reply(0, "", "Version: 6.1.3\n")})


def test_capacity_leaves_out_what_no_job_can_have():
    (reply,) = replies("listing", "pbsnodes")
    others = "".join(
        record("node", {"state": state, "resources_available.ncpus": 8}, indent=5)
        for state in ("down,offline", "job-exclusive")
    )
    assert PBS.parse_capacity({"pbsnodes": Reply(0, reply.out + others)}) == Cpus(total=48, free=38)
    assert PBS.parse_capacity({"pbsnodes": Reply(0, reply.out[:-40])}) is None


def array_text(recording, pattern="qstat -f"):
    return replies(recording, pattern)[0].out.replace("Job_Name = ", f"Job_Name = {TOKEN}.10-")


def tasks(entries):
    return {e.token.removeprefix(TOKEN): (e.observation.native_state, e.observation.reason) for e in entries}


def test_each_element_of_an_array_is_a_task():
    assert tasks(listing(PBS, array_text("array-listing")).entries) == {
        ".10": ("X", None),
        ".11": ("X", "Error"),
        ".12": ("X", "Cancelled"),
        ".13": ("X", "DeadlineExceeded"),
        ".14": ("R", None),
    }


def test_an_arrays_own_exit_status_is_no_tasks():
    assert tasks(listing(PBS, array_text("array-listing-without-history")).entries) == {".14": ("R", None)}
    assert list(tasks(PBS.entries(array_text("array-listing", "qstat -x")))) == [".11", ".13"]
    assert PBS.entries(array_text("array-mixed", "qstat -x -f")) == []


def test_a_damaged_element_is_not_taken_for_gone():
    text = array_text("array-listing").replace("Job Id: 0[4]", "Job Id: 0[4")
    entries = {entry.token: entry.observation for entry in listing(PBS, text).entries}
    assert (f"{TOKEN}.14" in entries, entries[TOKEN].stage) == (False, Stage.UNKNOWN)


def test_an_element_gets_only_its_own_notice(tmp_path):
    (first := tmp_path / TOKEN / "5").mkdir(parents=True)
    (first / "scheduler.9.out-11").write_text("=>> PBS: job killed: walltime 12 exceeded limit 10\n")
    step = notices.step(
        [
            Handle(
                token=TOKEN.task(5 + n),
                namespace="a",
                name="a",
                folder=str(tmp_path),
                native_id=f"8[{n}].vm",
            )
            for n in (0, 1, 11)
        ]
    )
    (entry,) = notices.applied([], subprocess.check_output(["/bin/sh", "-c", step], text=True))
    assert (entry.token, entry.observation.reason) == (f"{TOKEN}.16", "DeadlineExceeded")
