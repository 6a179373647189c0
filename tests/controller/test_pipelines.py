"""Arrays with a key, and arrays that follow each other task by task."""

import random
from collections import Counter

import pytest

STEPS = ("trim", "align", "call")
# Each step adds its name to what the one before it made, and the first fails for a bad row.
SCRIPT = """
echo "$JOBFERRY_NAME $sample" >>~/ledger
[ "$reads" != slow ] || gate
[ "$reads" != bad ] && [ ! -e out ] || exit 3
if [ -e up ]; then made=$(cat up/out) || exit 4; else made=$reads; fi
echo "$made $JOBFERRY_NAME" >out
"""


def sheet(rows):
    return "sample,reads\n" + "".join(f"{sample},{reads}\n" for sample, reads in rows.items())


def items(rows):
    return [{"sample": sample, "reads": reads} for sample, reads in rows.items()]


def after(name):
    return {"dependsOn": [{"name": name, "perTask": True}], "inputs": [{"path": "up", "fromJob": name}]}


def outputs(slurm, job):
    """What is in the run's folder, by the name of each task's."""
    (folder,) = slurm.home.glob(f".jobferry/jobs/lab/{job.name}-*/run-{job.status['run']}")
    return {
        one.name: (one / "out").exists() and (one / "out").read_text().strip() for one in folder.iterdir()
    }


class Pipeline:
    """Three steps on one sheet, whose ConfigMap is named for its content as Kustomize does it."""

    def __init__(self, world, namespace, slurm, rows, **spec):
        self.world, self.namespace, self.slurm, self.version, self.seen = world, namespace, slurm, 0, 0
        array = self._array(rows)
        self.jobs = [
            slurm.job(
                namespace, name, script=SCRIPT, array=array, **(after(before) if before else {}), **spec
            )
            for before, name in zip((None, *STEPS), STEPS, strict=False)
        ]

    def _array(self, rows):
        self.rows, self.version = dict(rows), self.version + 1
        self.namespace.config_map(name := f"samples-{self.version}", {"sheet": sheet(rows)})
        return {"key": "sample", "itemsFrom": {"configMapKeyRef": {"name": name, "key": "sheet"}}}

    def edit(self, rows, order=(0, 1, 2), pause=0):
        array = self._array(rows)
        for place in order:
            self.jobs[place].patch({"array": array})
            self.world.sleep(pause)

    def ends(self):
        """Each step's reason, once nothing changes any more."""
        for _ in range(2):
            self.world.sleep(30)
            reasons = [job.outcome(patience=3000)[0] for job in self.jobs]
        return reasons

    def ran(self):
        """The tasks that have started since the last call."""
        lines, self.seen = self.slurm.ledger()[self.seen :], len(self.slurm.ledger())
        return sorted(lines)

    def check(self):
        good = {sample: reads for sample, reads in self.rows.items() if reads != "bad"}
        assert outputs(self.slurm, self.jobs[2]) == {
            one: f"{reads} trim align call" for one, reads in good.items()
        }
        for job in self.jobs:
            tasks = job.status["tasks"]
            assert (tasks["total"], tasks["succeeded"]) == (len(self.rows), len(good))
            assert sorted(tasks.get("failedKeys", [])) == sorted(self.rows.keys() - good.keys())
            assert job.status["run"] == 1


def tasks_of(*samples):
    return sorted(f"{step} {sample}" for step in STEPS for sample in samples)


@pytest.fixture
def pipeline(world, namespace, slurm, backend):
    return lambda rows, **spec: Pipeline(world, namespace, slurm, rows, **spec)


@pytest.mark.parametrize("count", [5, pytest.param(200, marks=pytest.mark.full)])
def test_a_bad_row_stops_only_itself_and_mending_it_and_adding_one_runs_six_tasks(operator, pipeline, count):
    rows = {f"s{number}": f"r{number}" for number in range(count)} | {"s2": "bad"}
    steps = pipeline(rows)
    steps.jobs[0].until(lambda status: status.get("tasks", {}).get("succeeded"), patience=900)
    operator.start()
    assert steps.ends() == ["Error", "DependencyFailed", "DependencyFailed"]
    assert "Task s2: Its counterpart in job align has failed" in steps.jobs[2].status["message"]
    assert len(steps.ran()) == 3 * count - 2
    steps.check()
    steps.edit({"new": "r"} | rows | {"s2": "mended"})
    steps.jobs[0].until(lambda status: status["phase"] != "Failed")
    operator.start()
    assert (steps.ends(), steps.ran()) == (["Completed"] * 3, tasks_of("new", "s2"))
    steps.check()
    assert "1 are new, 1 have changed and 0 are gone" in "".join(
        one.message for one in steps.jobs[1].events()
    )


def test_a_task_starts_while_the_other_samples_are_still_at_the_first_step(pipeline, slurm):
    steps = pipeline({"a": "slow", "b": "1"})
    steps.jobs[2].until(lambda status: status.get("tasks", {}).get("succeeded") == 1)
    assert "counterparts in align" in steps.jobs[2].status["message"]
    assert steps.ran() == ["align b", "call b", "trim a", "trim b"]
    slurm.open_gate()
    assert steps.ends() == ["Completed"] * 3


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_a_changed_row_gets_a_new_folder_and_a_removed_one_leaves_the_run(pipeline, slurm, order):
    steps = pipeline({"a": "1", "b": "2", "c": "3", "d": "bad"})
    steps.ends(), steps.ran()
    steps.edit({"d": "bad", "c": "3", "a": "other"}, order, pause=0.5)
    assert (steps.ends(), steps.ran()) == (["Error", "DependencyFailed", "DependencyFailed"], tasks_of("a"))
    steps.check()
    kept = slurm.home.glob(".jobferry/jobs/lab/call-*/replaced-1/*/*/out")
    assert sorted(path.read_text().split()[0] for path in kept) == ["1", "2"]


def test_a_row_that_changes_while_its_task_runs_is_not_counted_and_runs_again(pipeline, slurm):
    steps = pipeline({"a": "slow"})
    steps.jobs[0].shows(phase="Running")
    steps.edit({"a": "new"})
    steps.world.sleep(30)
    assert steps.ran() == ["trim a"]
    slurm.open_gate()
    assert (steps.ends(), steps.ran()) == (["Completed"] * 3, tasks_of("a"))
    steps.check()


def test_a_sheet_that_is_edited_in_place_is_read_for_a_new_retry_id_by_every_step(pipeline, namespace):
    steps = pipeline({"a": "1"})
    steps.ends(), steps.ran()
    steps.rows["b"] = "2"
    namespace.config_map("samples-1", {"sheet": sheet(steps.rows)})
    assert (steps.ends(), steps.ran()) == (["Completed"] * 3, [])
    steps.jobs[0].patch({"retryId": "2"})
    assert (steps.ends(), steps.ran()) == (["Completed"] * 3, tasks_of("b"))
    steps.check()


def test_rerun_tasks_runs_a_task_and_its_followers_once_and_its_removal_nothing(pipeline):
    steps = pipeline({"a": "1", "b": "2"})
    steps.ends(), steps.ran()
    for asked, ran in (({"indexes": "1,7"}, ["align b", "call b"]), (None, [])):
        steps.jobs[1].patch({"rerunTasks": asked})
        assert (steps.ends(), steps.ran()) == (["Completed"] * 3, ran)
    steps.check()


def test_new_work_in_one_step_gives_the_later_ones_a_new_run(pipeline):
    steps = pipeline({"a": "1"})
    steps.ends(), steps.ran()
    steps.jobs[1].patch({"runId": "2"})
    assert (steps.ends(), steps.ran()) == (["Completed"] * 3, ["align a", "call a"])
    assert [job.status["run"] for job in steps.jobs] == [1, 2, 2]


def test_a_pipeline_whose_every_row_is_bad_comes_back_once_one_is_mended(pipeline):
    steps = pipeline({"a": "bad"})
    assert steps.ends() == ["Error", "DependencyFailed", "DependencyFailed"]
    steps.edit({"a": "1"})
    assert steps.ends() == ["Completed"] * 3
    steps.check()


def test_a_job_that_reads_the_whole_array_runs_again_without_a_removed_row(run, slurm):
    first = run("first", script=SCRIPT, array={"key": "sample", "items": items({"a": "1", "b": "2"})})
    gather = run(script="echo $(cat up/*/out)", inputs=[{"path": "up", "fromJob": "first"}])
    gather.result()
    first.patch({"array": {"items": items({"a": "1"})}})
    gather.until(lambda status: (status["run"], status["phase"]) == (2, "Succeeded"))
    assert slurm.outputs(gather) == ["1 first", "1 first 2 first"]


def test_tasks_pair_by_index_without_a_key_and_one_without_a_counterpart_fails(run, slurm):
    run("first", script='echo "made $JOBFERRY_INDEX" >out', array={"count": 2})
    job = run(script='echo "$JOBFERRY_INDEX: $(cat up/out)"', array={"count": 3}, **after("first"))
    assert job.outcome() == ("DependencyFailed", 255)
    assert "Task 2: It has no counterpart in job first" in job.status["message"]
    assert slurm.outputs(job) == ["0: made 0", "1: made 1"]


def test_tasks_pair_by_the_others_key_in_any_order_and_several_to_one(run, slurm):
    run("first", script=SCRIPT, array={"key": "sample", "items": items({"a/b": "1", ".. $(c)": "2"})})
    rows = [
        {"sample": sample, "lane": lane} for sample, lane in ((".. $(c)", "x"), ("a/b", "y"), ("a/b", "z"))
    ]
    job = run(
        script="echo $JOBFERRY_KEY $(cat up/out)", array={"key": "lane", "items": rows}, **after("first")
    )
    assert (job.outcome(), slurm.outputs(job)) == (("Completed", 0), ["x 2 first", "y 1 first", "z 1 first"])


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [({}, "Rejected", "needs spec.array"), ({"array": {"count": 1}}, "DependencyFailed", "is no array")],
)
def test_per_task_needs_two_arrays(run, spec, reason, words):
    run("first", command=["true"])
    status = run(command=["true"], **spec, **after("first")).result()
    assert (status["reason"], words in status["message"]) == (reason, True)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([{"sample": "a"}, {"sample": "a"}], "rows 1 and 2 have the same sample"),
        ([{"sample": " "}], "empty sample"),
        ([{"Sample": "a"}], "has only Sample"),
        ([{"sample": "a\nb"}], "not printable"),
    ],
)
def test_bad_keys_are_named_and_lose_no_result(run, slurm, rows, words):
    job = run(script=SCRIPT, array={"key": "sample", "items": rows})
    assert (job.outcome()[0], words in job.status["message"]) == ("Rejected", True)
    for _ in range(2):
        job.patch({"array": {"items": items({"a": "1"})}})
        assert job.outcome() == ("Completed", 0)
        job.patch({"array": {"items": rows}})
        assert words in job.shows(reason="MissingReference")["message"]
    assert len(slurm.ledger()) == 1


def test_under_ignore_an_edit_of_the_rows_waits_for_a_retry_id_and_a_follower_is_outdated(run, slurm):
    first = run(
        "first", script=SCRIPT, array={"key": "sample", "items": items({"a": "1"})}, updatePolicy="Ignore"
    )
    second = run("second", script=SCRIPT, array={"count": 1}, updatePolicy="Ignore", **after("first"))
    second.result()
    first.patch({"array": {"items": items({"a": "2"})}})
    assert (first.outcome(), outputs(slurm, first)) == (("Completed", 0), {"a": "1 first"})
    first.patch({"retryId": "2"})
    assert (first.outcome(), outputs(slurm, first)) == (("Completed", 0), {"a": "2 first"})
    assert second.until(lambda status: status.get("outdatedBy"))["phase"] == "Succeeded"


def test_a_folder_is_set_aside_only_once_the_site_is_back(world, pipeline, slurm):
    steps = pipeline({"a": "1", "b": "2"})
    steps.ends()
    slurm.reachable = False
    steps.edit({"a": "1"})
    world.sleep(120)
    assert {job.status["phase"] for job in steps.jobs} == {"Pending"}
    slurm.reachable = True
    assert steps.ends() == ["Completed"] * 3
    steps.check()


def test_an_edited_pipeline_is_adopted_by_a_new_cluster_and_goes_on_by_key(world, operator, pipeline, slurm):
    steps = pipeline({"a": "1", "b": "bad"})
    steps.ends()
    steps.edit({"first": "0", "a": "1", "b": "bad"})
    steps.ends(), steps.ran()
    operator.kill()
    world.sleep(3600)
    server = world.another_server()
    namespace = world.namespace("lab", server)
    world.operator(server)
    slurm.backend(namespace)
    again = Pipeline(world, namespace, slurm, steps.rows)
    again.ran()
    assert (again.ends(), again.ran()) == (["Error", "DependencyFailed", "DependencyFailed"], [])
    again.edit(steps.rows | {"b": "2"})
    assert (again.ends(), again.ran()) == (["Completed"] * 3, tasks_of("b"))
    again.check()


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.full) for n in range(3, 12))]
)
def test_random_edits_outages_and_restarts_leave_true_results_and_repeat_no_untouched_row(
    world, operator, pipeline, slurm, seed
):
    chance, rows = random.Random(seed), {"fixed": "0", "a": "1", "b": "bad"}
    steps, edits = pipeline(rows), Counter(rows.keys())
    operators = [operator, world.operator()] if seed % 3 == 0 else [operator]
    for number in range(12):
        what = chance.choice(["edit", "edit", "edit", "restart", "outage", "full", "lost", "suspend"])
        print(what)
        if what == "edit":
            sample = chance.choice("abc")
            pairs = [*(rows | {sample: chance.choice([None, "bad", f"v{number}", f"v{number}"])}).items()]
            rows = {sample: reads for sample, reads in chance.sample(pairs, len(pairs)) if reads}
            steps.edit(rows, chance.sample(range(3), 3), pause=chance.choice([0, 0.3]))
            edits[sample] += 1
        elif what == "restart":
            chance.choice(operators).start()
        elif what == "outage":
            slurm.reachable = not slurm.reachable
        elif what == "full":
            slurm.full = not slurm.full
        elif what == "lost":
            slurm.inject_once("sbatch", chance.choice(["kill -9 0", 'answer "$@"; kill -9 0']))
        else:
            chance.choice(steps.jobs).patch({"suspend": chance.random() < 0.7})
        world.sleep(chance.choice([0.01, 0.5, 2, 4, 9, 30]))
    slurm.reachable, slurm.full = True, False
    # Two leaders do no harm, but each distrusts what it knew before the other's write.
    for second in operators[1:]:
        second.kill()
    for job in steps.jobs:
        job.patch({"suspend": False})
    assert (steps.ends()[2] == "Completed") == ("bad" not in rows.values())
    steps.check()
    starts = Counter(slurm.ledger())
    assert [starts[f"{step} fixed"] for step in STEPS] == [1, 1, 1]
    assert all(starts[f"trim {sample}"] <= count for sample, count in edits.items())
