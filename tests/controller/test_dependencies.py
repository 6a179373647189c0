"""Jobs that wait for other jobs."""

import random

import pytest

from jobferry.api.job import BatchJob
from jobferry.controller.job.dependents import Dependents
from jobferry.kube.cache import Cache
from jobferry.kube.client import JOBS

RAN = {"command": ["echo", "ran"]}


def after(name, condition="Succeeded"):
    return {"dependsOn": [{"name": name, "condition": condition}]}


def test_dependencies_follow_their_upstream_across_backends_and_reruns(world, namespace, run):
    other = world.slurm("other")
    other.backend(namespace, "other")
    next_step = run(backend="other", **RAN, **after("first"))
    rescue, always = run(**RAN, **after("first", "Failed")), run(**RAN, **after("first", "Finished"))
    assert "no such job" in next_step.shows(reason="WaitingForDependency")["message"]
    first = run("first", command=["false"])
    assert next_step.outcome() == ("DependencyFailed", 255)
    assert rescue.outcome() == always.outcome() == ("Completed", 0)
    first.patch({"command": ["true"]})
    next_step.until(lambda status: status["reason"] == "Completed")
    assert next_step.status["submitTime"] >= first.status["finishTime"]
    assert len(rescue.status["attempts"]) == len(always.status["attempts"]) == other.submissions() == 1


def test_a_failed_dependency_that_is_deleted_leaves_the_result(world, run):
    first, second = run("first", command=["false"]), run(**RAN, **after("first"))
    status = second.shows(reason="DependencyFailed")
    first.delete()
    first.gone()
    world.sleep(60)
    assert second.status == status


def test_later_tasks_wait_for_the_job_that_their_input_comes_from(run, slurm):
    first = run("first", script="echo whole >data")
    inputs, array = [{"path": "up", "fromJob": "first"}], {"count": 2, "parallelism": 1}
    job = run(script="cat up/data; gate", inputs=inputs, array=array)
    job.shows(phase="Running")
    first.delete()
    first.gone()
    slurm.open_gate()
    assert "does not exist" in job.shows(reason="WaitingForDependency")["message"]
    run("first", script="echo new >data")
    assert (job.result()["run"], slurm.outputs(job)) == (2, ["new", "new", "whole"])


def test_a_cycle_is_said_in_each_of_its_jobs_until_it_is_broken(run):
    jobs = [run(name, **RAN, **after(need)) for name, need in ("ab", "bc", "ca")]
    for job, chain in zip(jobs, ["a -> b -> c -> a", "b -> c -> a -> b", "c -> a -> b -> c"], strict=True):
        job.until(lambda status, chain=chain: chain in status["message"])
    jobs[2].patch({"dependsOn": None, "suspend": True})
    for job in jobs[:2]:
        job.until(lambda status: status["message"].startswith("It waits for"))
    jobs[2].patch({"suspend": False})
    assert [job.outcome() for job in jobs] == [("Completed", 0)] * 3


class Graph:
    """`Dependents` alone. `said` has the verdict that each job got when it was last woken."""

    def __init__(self):
        self.cache, self.woken, self.said, self._version = Cache(JOBS), set(), {}, 0
        self.dependents = Dependents(self.cache, self.woken.add, lambda key, _: self.woken.add(key))

    def put(self, name, needs, *, ended=False):
        self._version += 1
        metadata = {"namespace": "lab", "name": name, "uid": name, "resourceVersion": str(self._version)}
        spec = {**RAN, "dependsOn": [{"name": need, "condition": "Finished"} for need in needs]}
        self.cache.put({"metadata": metadata, "spec": spec, "status": {"phase": "Failed"} if ended else {}})
        self.woken.add(("lab", name))

    def reconcile(self):
        while self.woken:
            if body := self.cache.get(key := self.woken.pop()):
                verdict = self.dependents.verdict(BatchJob.model_validate(body))
                self.said[key[1]] = verdict.message if verdict else ""


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_jobs_in_a_cycle_are_told_so_through_random_edits(seed):
    chance, graph, waiting = random.Random(seed), Graph(), {}
    for _ in range(60):
        name, needs = chance.choice("abcdefg"), chance.sample("abcdefg", chance.choice([0, 1, 1, 2]))
        graph.put(name, needs, ended=(ended := chance.random() < 0.15))
        waiting[name] = set() if ended else set(needs)
        graph.reconcile()
        for job, reached in waiting.items():
            for _ in waiting:
                reached = reached.union(*(waiting.get(other, ()) for other in reached))
            assert not waiting[job] or ("cycle" in graph.said[job]) == (job in reached)


@pytest.mark.parametrize(
    "order", [list, lambda numbers: numbers[::-1]], ids=["first to last", "last to first"]
)
def test_the_work_for_a_chain_grows_with_its_length(order):
    class Counting(dict):
        reads = 0

        def get(self, key):
            self.reads += 1
            return super().get(key)

        def __getitem__(self, key):
            self.reads += 1
            return super().__getitem__(key)

    def reads(length):
        graph = Graph()
        known = graph.dependents._known = Counting()
        for number in order(range(length)):
            graph.put(f"step-{number + 1}", [f"step-{number}"])
            graph.reconcile()
        return known.reads

    assert reads(300) - reads(200) == reads(200) - reads(100) > 0
