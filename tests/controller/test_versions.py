"""A run keeps to the code and the values that it began with, and follows the jobs whose files it reads."""

from datetime import UTC, datetime

import pytest

from jobferry.kube.client import ApiError
from jobferry.lifecycle import reruns

ONE_OR_MANY = pytest.mark.parametrize("more", [{}, {"array": {"count": 1}}], ids=["single", "array"])
IN_TURN = {"array": {"count": 3, "parallelism": 1}}
SCRIPT = {"scriptFrom": {"configMapKeyRef": {"name": "code", "key": "run.sh"}}}
SHEET = {"array": {"itemsFrom": {"configMapKeyRef": {"name": "sheet", "key": "s.csv"}}}}
VALUE = {"configMapKeyRef": {"name": "code", "key": "V"}}
# Each way to get a ConfigMap's value to the command, which notes it.
WAYS = {
    "script": SCRIPT,
    "env": {"script": "echo $V >>~/ledger; gate", "env": [{"name": "V", "valueFrom": VALUE}]},
    "envFrom": {"script": "echo $V >>~/ledger; gate", "envFrom": [{"configMapRef": {"name": "code"}}]},
    "input": {"script": "echo $(cat v) >>~/ledger; gate", "inputs": [{"path": "v", **VALUE}]},
}


def code(namespace, version, way="script", then="gate"):
    values = {"run.sh": f"echo {version} >>~/ledger; {then}"} if way == "script" else {"V": version}
    namespace.config_map("code", values)


def copies(world):
    names = [one["metadata"]["name"] for one in world.server.all("configmaps")]
    return [name for name in names if "-copy-" in name]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("fate", ["edited", "deleted"])
def test_all_tasks_get_the_values_that_the_run_began_with(namespace, operator, run, slurm, way, fate):
    code(namespace, "v1", way)
    job = run(**WAYS[way], **IN_TURN)
    job.shows(phase="Running")
    code(namespace, "v2", way)
    if fate == "deleted":
        namespace.call("delete", "configmaps", "code")
    operator.start()
    slurm.open_gate()
    assert (job.outcome(), slurm.ledger()) == (("Completed", 0), ["v1"] * 3)


def test_an_optional_config_map_that_comes_late_stays_out_of_the_run(namespace, run, slurm):
    optional = [{"configMapRef": {"name": "code", "optional": True}}]
    job = run(script="echo ${V:-none} >>~/ledger; gate", envFrom=optional, **IN_TURN)
    job.shows(phase="Running")
    code(namespace, "v2", "env")
    slurm.open_gate()
    assert (job.outcome(), slurm.ledger()) == (("Completed", 0), ["none"] * 3)


@ONE_OR_MANY
def test_only_a_new_retry_id_or_run_id_reads_the_script_again(namespace, run, slurm, more):
    code(namespace, "v1", then="gate; exit 3")
    job = run(**SCRIPT, **more, retry=[{"reasons": ["Error"], "limit": 1}])
    job.shows(phase="Running")
    code(namespace, "v2", then="exit 3")
    slurm.open_gate()
    job.result()
    job.patch({"retry": None})
    assert (job.result()["snapshot"]["revision"], slurm.ledger()) == (1, ["v1"] * 3)
    job.patch({"retryId": "1"})
    assert (job.result()["snapshot"]["revision"], slurm.ledger()[3:]) == (2, ["v2"])
    job.patch({"retryId": "2"})
    assert job.result()["snapshot"]["revision"] == 2
    code(namespace, "v3", then="true")
    job.patch({"runId": "2"})
    assert (job.result()["snapshot"]["revision"], slurm.ledger()[5:]) == (1, ["v3"])
    assert [event.reason for event in job.events()].count("NewRevision") == 1


def test_a_job_that_has_not_begun_gets_the_latest_script(namespace, run, slurm):
    slurm.full = True
    code(namespace, "v1", then="true")
    job = run(**SCRIPT)
    job.shows(phase="Queued")
    job.patch({"suspend": True})
    job.shows(phase="Suspended")
    code(namespace, "v2", then="true")
    slurm.full = False
    job.patch({"suspend": False})
    assert (job.outcome(), slurm.ledger()) == (("Completed", 0), ["v2"])


@pytest.mark.parametrize("policy", [{}, {"updatePolicy": "Ignore"}], ids=["with the edit", "from the start"])
def test_an_ignored_edit_reaches_no_task(operator, run, slurm, policy):
    job = run(script="echo v1 $1 >>~/ledger; gate", args=["a"], **IN_TURN, **policy)
    job.shows(phase="Running")
    job.patch({"script": None, "command": ["false"], "args": ["b"], "updatePolicy": "Ignore"})
    operator.start()
    slurm.open_gate()
    assert (job.outcome(), slurm.ledger()) == (("Completed", 0), ["v1 a"] * 3)


def test_an_ignored_edit_reaches_a_retry_only_through_a_new_retry_id(run, slurm):
    rules = [{"reasons": ["Error"], "limit": 1}]
    job = run(script="echo v1 >>~/ledger; gate; exit 3", updatePolicy="Ignore", retry=rules)
    job.shows(phase="Running")
    job.patch({"script": "echo v2 >>~/ledger"})
    slurm.open_gate()
    assert (job.outcome(), slurm.ledger()) == (("Error", 3), ["v1", "v1"])
    job.patch({"retryId": "2"})
    assert (job.result()["run"], job.status["snapshot"]["revision"], slurm.ledger()[2:]) == (1, 2, ["v2"])


@pytest.mark.parametrize("copy", ["deleted", "replaced", "over quota"])
def test_without_its_copy_a_run_waits_for_its_values(world, namespace, run, slurm, monkeypatch, copy):
    real = world.server.request

    def within_quota(method, path, body=None):
        if method == "POST" and "-copy-" in body["metadata"]["name"] and path.endswith("configmaps"):
            raise ApiError(403, "exceeded quota")
        return real(method, path, body)

    if copy == "over quota":
        monkeypatch.setattr(world.server, "request", within_quota)
    code(namespace, "v1")
    job = run(**SCRIPT, **IN_TURN)
    job.shows(phase="Running")
    for name in copies(world):
        namespace.call("delete", "configmaps", name)
        if copy == "replaced":
            namespace.config_map(name, {"run.sh": "echo forged >>~/ledger"})
    code(namespace, "v2")
    slurm.open_gate()
    assert "ConfigMap code has changed" in job.shows(reason="MissingReference")["message"]
    code(namespace, "v1")
    assert (job.outcome(), slurm.ledger()) == (("Completed", 0), ["v1"] * 3)


def test_a_pod_mounts_the_copies(world, namespace):
    namespace.config_map("code", {"V": "v1", "unused": "x"})
    volumes = [{"name": "code", "configMap": {"name": "code"}}]
    spec = {"image": "localhost/tool", "command": ["env"], "pod": {"volumes": volumes}}
    namespace.job(spec | {"inputs": [{"path": "v", **VALUE}]})
    (pod,) = world.wait(lambda: world.server.all("pods"))
    mounted = {one["name"]: one for one in pod["spec"]["volumes"]}
    sources = mounted["code"], mounted["jobferry-staging"]["projected"]["sources"][1]
    found = [namespace.call("get", "configmaps", one["configMap"]["name"]) for one in sources]
    assert [(one["immutable"], set(one["binaryData"])) for one in found] == [
        (True, {"V", "unused"}),
        (True, {"V"}),
    ]


def test_copies_go_with_their_job_and_a_plain_job_has_none(world, namespace, run):
    run(command=["true"]).result()
    assert copies(world) == []
    code(namespace, "v1", then="true")
    job = run(**SCRIPT)
    job.result()
    assert len(copies(world)) == 1
    job.delete()
    job.gone()
    assert copies(world) == []


def failed_sheet(namespace, run, rows="a bad c"):
    write_sheet(namespace, rows)
    job = run(script='echo $S >>~/ledger; [ "$S" != bad ]', **SHEET)
    assert job.outcome() == ("Error", 1)
    return job


def write_sheet(namespace, rows):
    namespace.config_map("sheet", {"s.csv": "\n".join(["S", *rows.split()])})


@pytest.mark.parametrize(
    ("before", "after", "ran"),
    [
        ("a bad c", "a b c", ["b"]),
        ("a bad c", "a b c d", ["b"]),
        ("a bad c", "a a c", ["a"]),
        ("a bad bad", "a b bad", ["b", "bad"]),
        ("a bad c", "new a bad c", ["bad"]),
        ("a bad c", "x bad c", ["bad"]),
    ],
)
def test_a_new_retry_id_gives_failed_tasks_their_mended_rows(namespace, run, slurm, before, after, ran):
    job = failed_sheet(namespace, run, before)
    write_sheet(namespace, after)
    job.patch({"retryId": "2"})
    snapshot = job.result()["snapshot"]
    assert sorted(slurm.ledger()[3:]) == ran
    shown = {1: (2, "1"), 2: (2, "1-2")}[len(ran)] if ran != ["bad"] else (1, None)
    assert (snapshot["revision"], snapshot.get("tasks")) == shown


@pytest.mark.parametrize("after", ["a c", "new a b c", "a c b", "x b c", "a c d"])
def test_rows_that_may_have_moved_are_not_guessed_at(namespace, run, slurm, after):
    job = failed_sheet(namespace, run)
    write_sheet(namespace, after)
    job.patch({"retryId": "2"})
    assert "row of task 1" in job.shows(reason="MissingReference")["message"]
    write_sheet(namespace, "a b c")
    assert (job.outcome(), slurm.ledger()[3:]) == (("Completed", 0), ["b"])


# Inputs from other jobs.


def writing(version, then="true"):
    return f"echo {version} >data; {then}"


def reader(run, name, source, then="true", **more):
    script = f"cat in/data in/0/data >data; echo {name} $(cat data) >>~/ledger; {then}"
    return run(name, script=script, inputs=[{"path": "in", "fromJob": source}], **more)


def later(job, **fields):
    """Waits, even if the job has finished for now."""
    return job.until(lambda status: fields.items() <= status.items())


def conditions(status):
    return {one["type"] for one in status["conditions"] if one["status"] == "True"}


@ONE_OR_MANY
def test_a_chain_follows_its_source_and_is_not_ready_in_between(run, slurm, more):
    up = run("up", script=writing("v1"), **more)
    middle, last = reader(run, "middle", "up", **more), reader(run, "last", "middle")
    ordered = run("ordered", script="true", dependsOn=[{"name": "up"}])
    last.result()
    up.patch({"script": writing("v2", "gate")})
    assert "Ready" not in conditions(later(last, reason="WaitingForDependency"))
    assert "Ready" not in conditions(middle.status)
    slurm.open_gate()
    assert (last.result()["run"], last.status["upstreams"][0]["run"], ordered.status["run"]) == (2, 2, 1)
    assert slurm.ledger() == ["middle v1", "last v1", "middle v2", "last v2"]


def test_one_apply_that_edits_the_reader_first_wastes_no_run(world, run, slurm):
    up, down = run("up", script=writing("v1")), reader(run, "down", "up")
    down.result()
    down.patch({"args": ["new"]})
    world.sleep(3)
    up.patch({"script": writing("v2")})
    assert (down.result()["run"], slurm.ledger()) == (2, ["down v1", "down v2"])


@ONE_OR_MANY
@pytest.mark.parametrize(("policy", "cancels"), [("Wait", 0), ("Replace", 1)])
def test_a_running_reader_ends_on_the_new_data(world, run, slurm, more, policy, cancels):
    up = run("up", script=writing("v1"))
    down = reader(run, "down", "up", "gate", updatePolicy=policy, **more)
    down.shows(phase="Running")
    phases = []
    world.server.watchers.append(
        lambda _, body, __: body["metadata"]["name"] == "down" and phases.append(body["status"].copy())
    )
    up.patch({"script": writing("v2")})
    up.result()
    slurm.open_gate()
    assert (down.result()["run"], slurm.ledger()) == (2, ["down v1", "down v2"])
    assert [one["run"] for one in phases if one["phase"] == "Succeeded"] == [2]
    assert len(slurm.calls("scancel")) == cancels


def test_a_run_that_the_operator_did_not_see_under_way_is_followed(namespace, operator, run, slurm):
    up, down = run("up", script=writing("v1")), reader(run, "down", "up")
    stale = down.result()
    up.patch({"script": writing("v2")})
    later(down, phase="Succeeded", run=2)
    operator.kill()
    namespace.call("patch", "batchjobs", "down/status", {"status": stale})
    operator.start()
    assert later(down, phase="Succeeded", run=2)["upstreams"][0]["run"] == 2


def test_ignore_keeps_the_result_and_says_that_it_is_outdated(world, run, slurm):
    up, down = run("up", script=writing("v1")), reader(run, "down", "up", updatePolicy="Ignore")
    down.result()
    up.patch({"script": writing("v2")})
    up.result()
    up.delete()
    up.gone()
    assert (down.status["outdatedBy"], slurm.ledger()) == (["up"], ["down v1"])
    assert conditions(down.status) >= {"Ready", "Outdated"}
    assert [event.reason for event in down.events()].count("Outdated") == 1
    run("up", script=writing("v3"))
    down.patch({"runId": "2"})
    assert ("Outdated" in conditions(down.result()), slurm.ledger()[1:]) == (False, ["down v3"])


def test_a_source_that_goes_changes_nothing_and_its_namesake_is_followed(world, operator, run, slurm):
    up, down = run("up", script=writing("v1")), reader(run, "down", "up")
    before = down.result()
    up.patch({"ttlSecondsAfterFinished": 0, "timeLimit": "1h"})
    up.gone()
    operator.start()
    world.sleep(60)
    assert down.status == before
    run("up", script=writing("v2"))
    later(down, phase="Succeeded", run=2)
    assert slurm.ledger() == ["down v1", "down v2"]


def test_a_reader_fails_with_its_sources_new_run_and_recovers_with_it(run, slurm):
    up, down = run("up", script=writing("v1")), reader(run, "down", "up")
    down.result()
    up.patch({"script": "exit 3"})
    later(down, reason="DependencyFailed")
    up.patch({"script": writing("v3")})
    later(down, phase="Succeeded")
    assert slurm.ledger() == ["down v1", "down v3"]


@pytest.mark.parametrize(("condition", "runs"), [("Failed", 1), ("Finished", 2)])
def test_only_a_reader_that_takes_a_success_follows_a_retry(world, run, slurm, condition, runs):
    up = run("up", script=writing("v1", "[ -e again ] || { touch again; exit 3; }"))
    down = reader(run, "down", "up", dependsOn=[{"name": "up", "condition": condition}])
    down.result()
    up.patch({"retryId": "2"})
    up.result()
    world.sleep(60)
    assert (down.outcome(), len(slurm.ledger())) == (("Completed", 0), runs)


def test_a_status_without_upstreams_follows_only_later_runs(world, namespace, operator, run, slurm):
    up, down = run("up", script=writing("v1")), reader(run, "down", "up")
    older = down.result() | {"upstreams": None, "lineage": None}
    operator.kill()
    namespace.call("patch", "batchjobs", "down/status", {"status": older})
    operator.writes.clear()
    operator.start()
    world.sleep(60)
    assert operator.writes["batchjobs/status"] == 0
    up.patch({"script": writing("v2")})
    later(down, phase="Succeeded", run=2)
    assert slurm.ledger() == ["down v1", "down v2"]


# `jobferry rerun`, and then a sync from Git.


@ONE_OR_MANY
@pytest.mark.parametrize("field", ["runId", "retryId"])
@pytest.mark.parametrize("in_git", ["1", None])
@pytest.mark.parametrize("synced", ["Queued", "Failed"])
def test_a_sync_that_undoes_a_rerun_runs_nothing(world, run, slurm, more, field, in_git, synced):
    job = run(script="echo ran >>~/ledger; exit 3", **{field: in_git}, **more)
    job.result()
    slurm.full = synced == "Queued"
    job.patch({field: reruns.next_id(in_git or "", datetime.now(UTC))})
    job.shows(phase=synced)
    job.patch({field: in_git})
    slurm.full = False
    job.result()
    assert len(slurm.ledger()) == 2
    job.patch({field: "2"})
    assert ("reruns" in job.result(), len(slurm.ledger())) == (False, 3)


def test_a_rerun_that_waits_for_the_running_job_outlasts_a_sync(run, slurm):
    job = run(script="echo ran >>~/ledger; gate", runId="1")
    job.shows(phase="Running")
    first = reruns.next_id("1", datetime(2030, 1, 1, tzinfo=UTC))
    job.patch({"runId": reruns.next_id(first, datetime(2030, 1, 2, tzinfo=UTC))})
    job.shows(phase="Running")
    job.patch({"runId": "1"})
    slurm.open_gate()
    assert (job.result()["run"], len(slurm.ledger())) == (2, 2)


# The same, together with other features.


@ONE_OR_MANY
def test_a_retry_id_that_changes_midway_is_not_new_later(namespace, run, slurm, more):
    code(namespace, "v1", then="gate; exit 3")
    job = run(**SCRIPT, **more)
    job.shows(phase="Running")
    code(namespace, "v2", then="exit 3")
    job.patch({"retryId": "2"})
    job.shows(phase="Running")
    slurm.open_gate()
    job.result()
    job.patch({"timeLimit": "1h"})
    assert (job.outcome(), slurm.ledger()) == (("Error", 3), ["v1", "v1"])


@pytest.mark.parametrize(("edit", "ran"), [({"timeLimit": "1h"}, "bad"), ({"retryId": "2"}, "b")])
def test_an_array_of_format_1_reads_its_rows_again_only_for_a_new_id(namespace, run, slurm, edit, ran):
    write_sheet(namespace, "a bad")
    job = run("old", script='echo $S >>~/ledger; [ "$S" != bad ]', retryId="1", **SHEET)
    older = job.result() | {"snapshot": None, "formatVersion": 1}
    namespace.call("patch", "batchjobs", "old/status", {"status": older})
    write_sheet(namespace, "a b")
    job.patch(edit)
    assert (job.result()["formatVersion"], slurm.ledger()[2:]) == (6, [ran])


def test_under_ignore_a_run_holds_on_to_the_sources_that_it_began_with(world, run, slurm):
    down = reader(run, "down", "up", "gate", updatePolicy="Ignore", **IN_TURN)
    run("up", script=writing("v1"), ttlSecondsAfterFinished=10)
    down.shows(phase="Running")
    run("other", script="gate").shows(phase="Running")
    down.patch({"inputs": [{"path": "in", "fromJob": "other"}]})
    world.sleep(60)
    slurm.open_gate()
    assert ("outdatedBy" in down.result(), slurm.ledger()) == (False, ["down v1"] * 3)


def test_a_new_run_waits_for_a_source_that_has_expired(namespace, run, slurm):
    down = reader(run, "down", "up")
    spec = {"backend": "site", "script": writing("v1"), "ttlSecondsAfterFinished": 0}
    up = namespace.job(spec, "up", labels={"kustomize.toolkit.fluxcd.io/name": "lab"})
    later(up, expired=True)
    down.patch({"runId": "2"})
    down.until(lambda status: "has expired" in status["message"])
    up.patch({"runId": "2"})
    assert (down.outcome(), slurm.ledger()) == (("Completed", 0), ["down v1"] * 2)
