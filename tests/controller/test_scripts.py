"""Arrays that a script's own directive makes, and sheets that are unclear."""

import pytest

ARRAY = """#!/bin/sh
#SBATCH --job-name=tiles --array=2-3,7,9%2
gate
echo "$SLURM_JOB_NAME $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_JOB_ID ${PWD##*/}" >>~/ledger
[ "$SLURM_ARRAY_TASK_ID" != 7 ] || [ -e ~/mended ]
"""


def test_a_directives_array_keeps_its_cap_numbers_and_id_through_a_restart_and_a_retry(operator, run, slurm):
    job = run(script=ARRAY)
    tasks = job.until(lambda status: status.get("tasks", {}).get("running") == 2)["tasks"]
    assert (tasks["total"], tasks["pending"]) == (4, 2)
    operator.kill()
    slurm.open_gate()
    operator.start()
    assert (job.outcome(), job.status["tasks"]["failedIndexes"]) == (("Error", 1), "2")
    assert "spec.workingDir" in job.status["message"]
    (slurm.home / "mended").touch()
    job.patch({"retryId": "2"})
    assert job.outcome() == ("Completed", 0)
    assert sorted(slurm.ledger()) == [f"tiles {number} 100 run-1" for number in (2, 3, 7, 7, 9)]


def test_an_edit_turns_a_script_into_an_array_and_back(run, slurm):
    plain = "#!/bin/sh\n#SBATCH -t 5\necho task$SLURM_ARRAY_TASK_ID >>~/ledger"
    job = run(script=plain)
    for script, total in ((plain.replace("-t 5", "-a 5-6"), 2), (plain, None)):
        assert job.outcome() == ("Completed", 0)
        job.patch({"script": script})
        assert job.result().get("tasks", {}).get("total") == total
    assert sorted(slurm.ledger()) == ["task", "task", "task5", "task6"]


@pytest.mark.parametrize("directive", ["-a 1-3", "-a 2-3", "-t 5"])
def test_a_retry_that_finds_other_tasks_in_the_script_says_so(namespace, run, slurm, directive):
    namespace.config_map("code", {"a": "#SBATCH -a 1-2\nexit 1"})
    job = run(scriptFrom={"configMapKeyRef": {"name": "code", "key": "a"}})
    assert job.outcome() == ("Error", 1)
    namespace.config_map("code", {"a": f"#SBATCH {directive}\necho ran >>~/ledger"})
    job.patch({"retryId": "2"})
    assert (job.outcome(), slurm.ledger()) == (("Rejected", 255), [])
    assert "spec.runId" in job.status["message"]


@pytest.mark.parametrize(
    ("before", "after", "folders"),
    [({}, {"count": 3}, ["run-1"] * 3), ({"array": {"count": 3}}, None, "012")],
)
def test_tasks_keep_their_folders_when_an_ignored_edit_adds_or_removes_spec_array(
    run, slurm, before, after, folders
):
    script = '#SBATCH -a 1-3%1\ngate; echo "$SLURM_ARRAY_TASK_ID ${PWD##*/}" >>~/ledger'
    job = run(script=script, updatePolicy="Ignore", **before)
    job.shows(phase="Running")
    job.patch({"array": after})
    slurm.open_gate()
    assert (job.outcome(), "beganIn" in job.status) == (("Completed", 0), False)
    assert slurm.ledger() == [f"{number} {folder}" for number, folder in enumerate(folders, 1)]


def test_a_directives_array_keeps_to_its_script_from_its_first_status_on(world, operator, run, slurm):
    operator.start(dying="after-attempt")
    job = run(script="#SBATCH -a 1-3%1\necho first >>~/ledger")
    world.wait(lambda: not operator.running or job.status.get("array"))
    operator.kill()
    job.patch({"script": "#SBATCH -a 1-3%1\necho second >>~/ledger", "updatePolicy": "Ignore"})
    operator.start()
    assert (job.outcome(), slurm.ledger()) == (("Completed", 0), ["first"] * 3)


def test_an_unclear_sheet_waits_until_a_field_settles_it(namespace, run, slurm):
    namespace.config_map("runs", {"a": "SRR1\nSRR2\n#SRR3\n"})
    source = {"configMapKeyRef": {"name": "runs", "key": "a"}}
    job = run(script='echo "$RUN" >>~/ledger', array={"itemsFrom": source})
    for field, value in (("comment", "#"), ("columns", ["RUN"])):
        assert f"itemsFrom.{field}" in job.shows(reason="MissingReference")["message"]
        job.patch({"array": {"itemsFrom": {field: value}}})
    assert (job.outcome(), sorted(slurm.ledger())) == (("Completed", 0), ["SRR1", "SRR2"])
    (note,) = [event.message for event in job.events() if event.reason == "SheetRead"]
    assert ("variables RUN" in note, note.endswith("rows 3")) == (True, True)


def test_a_row_that_names_the_jobs_variable_is_the_header(namespace, run, slurm):
    namespace.config_map("tissues", {"a": "tissue\nliver\n"})
    source = {"configMapKeyRef": {"name": "tissues", "key": "a"}}
    job = run(script='echo "${tissue}" >>~/ledger', array={"itemsFrom": source})
    assert (job.outcome(), slurm.ledger()) == (("Completed", 0), ["liver"])


def test_a_named_job_is_followed_by_its_id_where_a_plugin_changes_its_folder(world, run, slurm):
    slurm.full = True
    job = run(script="#SBATCH --job-name=tiles\ngate; echo ran >>~/ledger")
    slurm.jobs[job.shows(phase="Queued")["nativeId"]].shown = "/scratch/elsewhere"
    for phase in ("Queued", "Running"):
        world.sleep(900)
        assert job.status["phase"] == phase
        slurm.full = False
    slurm.open_gate()
    assert (job.outcome(), slurm.ledger()) == (("Completed", 0), ["ran"])
