import subprocess
import sys

import pytest

from tests.soak import checker, file_checker, node_pods
from tests.soak.ledger import Ledger
from tests.soak.plans import Planned

# Larger groups start sooner, and the short soak takes longer than any other test.
pytestmark = pytest.mark.xdist_group("soak")


def ran(code, *, index=0, attempt=1, name="a", stamp="1", read="", setting="x", folder="/nowhere"):
    entry = f"{name} {stamp} {index} {attempt}"
    return f"start {entry} {setting}\nend {entry} {code} +{read} {folder}\n"


@pytest.mark.servers
@pytest.mark.timeout(1800)
def test_a_short_soak_keeps_the_promises_and_a_mutant_does_not():
    soak = (
        sys.executable,
        "-m",
        "tests.soak",
        "--seeds=1",
        "--jobs=50",
        "--rate=1",
        "--each=1",
        "--minutes=12",
    )
    done = subprocess.run(["unshare", "--mount", *soak], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def kinds(ledger, reason, code, *, attempt=1, size=999, stopped=False, **plan):
    status = {"phase": "Succeeded" if reason == "Completed" else "Failed", "reason": reason, "exitCode": code}
    shown = checker.Shown("a", 1, status | {"message": "", "attempt": {"number": attempt}}, stopped, size)
    found = checker.findings(Ledger(ledger), {"a": Planned("slurm", **plan)}, [shown])
    return [one.kind for one in found]


def test_the_checker_passes_true_results():
    assert kinds(ran(3), "Error", 3) == kinds(ran(0), "Completed", 0) == []
    assert kinds(ran(42) + ran(0, attempt=2), "Completed", 0, attempt=2, retries=True) == []
    assert kinds(ran(0) + ran(7, index=1) + ran(3, index=2), "Error", 7, tasks=3) == []
    assert kinds(ran(0), "Lost", 255, harmed_by={"purged"}) == kinds("", "Cancelled", 143, stopped=True) == []


def test_the_checker_tells_a_second_run():
    assert kinds(ran(3) * 2, "Error", 3) == kinds(ran(3) + ran(3, attempt=2), "Error", 3) == [checker.TWICE]
    assert kinds(ran(0) + ran(0, attempt=2), "Completed", 0, attempt=2, retries=True, edits=1) == [
        checker.TWICE
    ]
    assert kinds(ran(3) + ran(3, attempt=2), "Error", 3, attempt=2, retries=True) == [checker.TWICE]


def test_the_checker_tells_a_false_or_early_success():
    for found in (
        kinds(ran(3), "Completed", 0),
        kinds(ran(0), "Completed", 0, size=17),
        kinds(ran(0), "Completed", 0, attempt=2, harmed_by={"requeue"}),
        kinds(ran(0) + ran(3, index=1), "Completed", 0, tasks=2),
    ):
        assert found == [checker.FALSE_SUCCESS]


def test_the_checker_tells_a_wrong_code_or_reason():
    for found in (
        kinds(ran(3), "Error", 137, deleted=True),
        kinds("", "Error", 3),
        kinds(ran(0), "Lost", 255),
        kinds(ran(0), "OOMKilled", 7, harmed_by={"full"}),
        kinds(ran(7) + ran(3, index=1), "Error", 3, tasks=2),
    ):
        assert found == [checker.WRONG_CODE]
    assert (
        kinds(ran(3), "StartError", 3) == kinds(ran(0), "Lost", 255, stopped=True) == [checker.WRONG_REASON]
    )


@pytest.mark.parametrize(
    ("code", "result", "starts", "is_excused", "kind"),
    [
        (3, ("Failed", "Error", 3, "end p\n"), 1, False, None),
        (3, ("Failed", "Cancelled", 143, ""), 1, True, None),
        (3, ("Failed", "Error", 3, "end p\n"), 2, True, checker.TWICE),
        (0, ("Succeeded", "Completed", 0, ""), 1, True, checker.FALSE_SUCCESS),
        (3, ("Succeeded", "Completed", 0, "end p\n"), 1, True, checker.FALSE_SUCCESS),
        (0, ("Failed", "Lost", 255, "end p\n"), 1, False, checker.WRONG_CODE),
    ],
)
def test_the_checker_holds_a_pod_against_its_ledger(code, result, starts, is_excused, kind):
    assert node_pods.fault_in("p", node_pods.Pod(code, 0, result=result), starts, is_excused) == kind


def test_the_checker_tells_two_versions_in_one_run():
    assert kinds(ran(0) + ran(0, index=1, setting="y"), "Completed", 0, tasks=2) == [checker.MIXED]


def file_kinds(ledger, *, result="a,1.1,0,1,0", size=9999, up_version=1, **plan):
    """Job a reads the array `up` of two tasks, and has Succeeded."""
    status = {"phase": "Succeeded", "reason": "Completed", "exitCode": 0, "message": ""}
    shown = checker.Shown(
        "a", 1, status | {"attempt": {"number": 1}, "results": {"out": result}}, False, size
    )
    plans = {
        "a": Planned("slurm", role="leaf", upstream="up", **plan),
        "up": Planned("slurm", role="root", tasks=2, version=up_version),
    }
    text = ran(0, name="up") + ran(0, name="up", index=1) + ledger
    found = file_checker.findings(Ledger(text), plans, [shown], {"a": shown.status, "up": status}, ["/site"])
    return [one.kind for one in found]


WHOLE = "up,1,0,1,0+up,1,1,1,0+"
READ, PUT = ran(0, stamp="1.1", read=WHOLE), "put a new a,1.1,0,1,0\n"


@pytest.mark.parametrize(
    ("ledger", "more", "kind"),
    [
        (READ + PUT, {}, None),
        (ran(0, stamp="1.1", read="up,1,0,1,0+") + PUT, {}, file_checker.WRONG_INPUT),
        (ran(0, stamp="1.1", read="up,1,0,1,0+up,2,1,1,0+") + PUT, {}, file_checker.WRONG_INPUT),
        (READ + PUT, {"up_version": 2}, file_checker.STALE),
        (READ + PUT.replace("new", "refused"), {}, file_checker.UNDELIVERED),
        (READ + "put a new a,1.1\n", {}, file_checker.UNDELIVERED),
        (READ + "put b new " + "x" * 999 + "\n" + PUT, {"size": 999}, file_checker.UNDELIVERED),
        (READ + PUT, {"result": "a,1.1,***,1,0"}, file_checker.WRONG_RESULT),
        (READ + PUT + "put a replacing a,2.1,0,1,3\n", {}, file_checker.REPLACED),
        (READ.replace("/nowhere", "/site/a") + PUT, {"deleted": True}, file_checker.LOST),
        (READ.replace("/nowhere", "/site/a") + PUT, {"deleted": True, "deletion_policy": "Delete"}, None),
    ],
)
def test_the_checker_holds_a_success_against_its_files(ledger, more, kind):
    assert file_kinds(ledger, **more) == ([kind] if kind else [])
