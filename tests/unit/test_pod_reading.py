import json
from datetime import timedelta

import pytest

from jobferry.backends.pod import backend, reading, staging
from jobferry.backends.pod.manifest import CONTAINER, GATE
from jobferry.kube.client import ApiError
from jobferry.lifecycle.evidence import Claim, Stage
from tests.unit.builders import NOW, RECORDINGS, ending

RUNNING = {"running": {"startedAt": "2026-12-25T17:07:41Z"}}
UNKNOWN = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
JUST_AFTER = "2026-12-25T17:07:34Z"
EVICTED = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on ephemeral-storage"}


def recorded(name):
    return json.loads((RECORDINGS / "pod" / f"{name}.json").read_text())


def container(state, last=None):
    return {"containerStatuses": [{"name": CONTAINER, "state": state, "lastState": last or {}}]}


def disrupted(reason):
    return {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}


def read(status, deleted=None, **spec):
    metadata = {"name": "align", "uid": "1", "deletionTimestamp": deleted}
    spec = {"nodeName": "node1", "containers": [{"name": CONTAINER}], **spec}
    return reading.observe({"metadata": metadata, "spec": spec, "status": status}, NOW)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exit0", ("Completed", 0, None)),
        ("exit3", ("Error", 3, None)),
        ("oom", ("OOMKilled", 137, "SIGKILL")),
        ("oom-child", ("OOMKilled", 255, None)),
        ("deadline", ("DeadlineExceeded", 137, None)),
        ("evicted", ("Preempted", 137, None)),
        ("no-command", ("StartError", 128, None)),
    ],
)
def test_a_recorded_end_has_its_outcome(name, expected):
    assert ending(read(recorded(name))) == expected


@pytest.mark.parametrize(
    ("name", "reason", "words"),
    [
        ("no-image", "Starting", "ErrImageNeverPull"),
        ("no-secret", "MissingReference", 'secret "absent" not found'),
        ("unschedulable", "Unschedulable", "Insufficient cpu"),
    ],
)
def test_a_recorded_wait_has_its_reason_and_the_clusters_words(name, reason, words):
    seen = read(recorded(name))
    assert (seen.stage, seen.reason, words in seen.detail) == (Stage.WAITING, reason, True)


@pytest.mark.parametrize(("privileged", "reason"), [(True, "PrivilegedDenied"), (False, "Rejected")])
def test_a_refusal_by_pod_security_is_final(privileged, reason):
    said = (RECORDINGS / "pod" / "refused.txt").read_text().partition('"STDIN": ')[2]
    assert backend._submit_error(ApiError(403, said), privileged=privileged).reason == reason


@pytest.mark.parametrize(
    ("status", "deleted", "reason", "claim"),
    [
        (recorded("exit0"), NOW.isoformat(), "Completed", Claim.HELD),
        (recorded("exit0"), JUST_AFTER, "Cancelled", Claim.HELD),
        (recorded("no-command"), None, "StartError", Claim.SEALED),
        ({"phase": "Failed", "reason": "OutOfcpu"}, None, "StartError", Claim.SEALED),
        ({"phase": "Failed"} | container(UNKNOWN), JUST_AFTER, "Cancelled", Claim.SEALED),
        ({"phase": "Failed"} | container(UNKNOWN, UNKNOWN), JUST_AFTER, "Cancelled", Claim.HELD),
        ({"phase": "Failed"} | container(UNKNOWN), None, "NodeLost", Claim.HELD),
        (EVICTED, None, "Preempted", Claim.SEALED),
        (EVICTED | container(RUNNING), None, "Preempted", Claim.HELD),
        (EVICTED | container(UNKNOWN, UNKNOWN), None, "Preempted", Claim.HELD),
        ({"phase": "Failed"} | container(RUNNING), None, "NodeLost", Claim.HELD),
        (
            {"phase": "Failed"} | container(RUNNING) | disrupted("DeletionByPodGC"),
            None,
            "NodeLost",
            Claim.HELD,
        ),
        (container(RUNNING) | disrupted("DeletionByTaintManager"), JUST_AFTER, "NodeLost", Claim.HELD),
    ],
)
def test_a_disturbed_pod_counts_as_never_started_only_if_nothing_shows_that_it_ran(
    status, deleted, reason, claim
):
    seen = read(status, deleted)
    assert (ending(seen)[0], seen.claim) == (reason, claim)


def test_a_deleted_pod_runs_on_while_its_node_may_still_answer():
    assert read(container(RUNNING), (NOW - timedelta(seconds=59)).isoformat()).stage is Stage.RUNNING


def test_a_sidecar_does_not_keep_a_finished_command_running():
    containers = [{"name": "proxy"}, {"name": CONTAINER}]
    assert ending(read(recorded("exit3") | {"phase": "Running"}, containers=containers)) == ("Error", 3, None)


def test_our_gate_asks_for_admission_and_another_holds_the_pod():
    ours, other = (read({}, schedulingGates=[gate]) for gate in (GATE, {"name": "quota"}))
    assert (ours.gated, ours.reason, other.gated, other.reason) == (True, "Starting", False, "Held")


@pytest.mark.parametrize(
    ("gate", "words"), [("admission", "no label kueue.x-k8s.io/queue-name"), ("topology", "yet to place it")]
)
def test_kueues_gates_are_a_queue(gate, words):
    seen = read({}, schedulingGates=[{"name": f"kueue.x-k8s.io/{gate}"}])
    assert (seen.reason, words in seen.detail) == ("Queued", True)


@pytest.mark.parametrize(
    ("why", "deleted", "reason"),
    [
        ("WorkloadEvictedDueToPreempted", JUST_AFTER, "Preempted"),
        ("WorkloadEvictedDueToClusterQueueStopped", JUST_AFTER, "Preempted"),
        ("WorkloadEvictedDueToDeactivatedDueToAdmissionCheck", JUST_AFTER, "Preempted"),
        ("WorkloadEvictedDueToDeactivatedDueToMaximumExecutionTimeExceeded", JUST_AFTER, "DeadlineExceeded"),
        ("WorkloadEvictedDueToNodeFailures", JUST_AFTER, "NodeLost"),
        ("WorkloadEvictedDueToDeactivated", JUST_AFTER, "Cancelled"),
        ("WorkloadDeleted", JUST_AFTER, "Cancelled"),
        ("WorkloadEvictedDueToPreempted", None, "Completed"),
    ],
)
def test_a_pod_that_kueue_has_marked_and_deleted_ends_for_kueues_reason(why, deleted, reason):
    mark = {"conditions": [{"type": "TerminationTarget", "status": "True", "reason": why}]}
    assert ending(read(recorded("exit0") | mark, deleted))[0] == reason


@pytest.mark.parametrize(("context", "expected"), [({}, False), ({"privileged": True}, True)])
def test_privilege_is_read_from_the_stored_pod(context, expected):
    assert read({}, containers=[{"name": CONTAINER, "securityContext": context}]).privileged is expected


@pytest.mark.parametrize(
    ("status", "node", "expected"),
    [
        ({}, "", True),
        ({}, "node1", False),
        (container({"waiting": {"reason": "ContainerCreating"}}), "node1", False),
        ({"initContainerStatuses": [{"name": staging.INPUTS, "state": RUNNING}]}, "node1", False),
        (container({"waiting": {"reason": "ImagePullBackOff"}}), "node1", True),
        (container(RUNNING), "node1", False),
    ],
)
def test_a_pod_on_a_node_is_taken_back_only_if_it_is_stuck(status, node, expected):
    assert reading.can_be_taken_back(read(status, nodeName=node)) is expected


@pytest.mark.parametrize(
    ("phase", "ended", "expected"),
    [
        ("Running", [CONTAINER, staging.OUTPUTS], True),
        ("Running", [CONTAINER], False),
        ("Running", ["proxy", staging.OUTPUTS], False),
        ("Running", [CONTAINER, staging.OUTPUTS, "proxy"], False),
        ("Failed", [CONTAINER, staging.OUTPUTS], False),
    ],
)
def test_a_sidecar_is_left_alone_until_the_command_and_its_outputs_have_ended(phase, ended, expected):
    every = [CONTAINER, staging.OUTPUTS, "proxy"]
    states = [
        {"name": one, "state": {"terminated": {"exitCode": 0}} if one in ended else RUNNING} for one in every
    ]
    pod = {"spec": {"containers": [{"name": one} for one in every]}}
    pod["status"] = {"phase": phase, "containerStatuses": states}
    assert (reading.only_sidecars_remain(pod), reading.has_succeeded(pod)) == (expected, expected)
