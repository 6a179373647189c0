import pytest

from jobferry.backends.registry import CAPABILITIES
from jobferry.errors import Refusal
from jobferry.plan.builder import make_plan
from tests.unit.builders import backend_spec, job


def plan(limits, kind="slurm", defaults=None, **spec):
    return make_plan(job(**spec), backend_spec(limits=limits, defaults=defaults or {}), CAPABILITIES[kind])


@pytest.mark.parametrize(
    ("name", "value", "within", "past"),
    [
        ("cpu", 8, {"cpu": 2, "nodes": 2, "tasksPerNode": 2}, {"cpu": 1, "nodes": 3, "tasksPerNode": 3}),
        ("cpu", "500m", {"cpu": 0.5}, {}),
        ("memory", "2Gi", {"memory": "1Gi", "nodes": 2}, {"memory": "1025Mi", "nodes": 2}),
        ("gpu", 0, {"gpu": 0}, {"gpu": 1}),
        ("gpu", 4, {"gpu": 2, "nodes": 2}, {"gpu": 2, "nodes": 3}),
    ],
)
def test_resources_count_over_the_whole_job(name, value, within, past):
    plan({name: value}, resources=within)
    with pytest.raises(Refusal, match=f"limits.{name} allows only"):
        plan({name: value}, resources=past)


@pytest.mark.parametrize("name", ["queue", "account"])
def test_a_list_admits_only_what_it_names(name):
    limits = {f"{name}s": ["a", "b"]}
    assert getattr(plan(limits, defaults={name: "b"}), name) == "b"
    for spec in ({}, {name: "c"}):
        with pytest.raises(Refusal, match="allows only a, b"):
            plan(limits, **spec)


@pytest.mark.parametrize(
    ("limits", "option"),
    [
        ({"cpu": 4}, "--ntasks=99"),
        ({"cpu": 4}, "-c99"),
        ({"memory": "1Gi"}, "--nodes=9"),
        ({"gpu": 1}, "--gres=gpu:8"),
        ({"gpu": 1}, "--tres-per-task=gres/gpu=8"),
        ({"cpu": 1}, "--tres-per-task=license/x=1,cpu=8"),
        ({"timeLimit": "1h"}, "--time=999"),
        ({"queues": ["a"]}, "-pb"),
    ],
)
def test_no_native_option_gets_round_a_limit(limits, option):
    for spec in ({"nativeArgs": [option]}, {"script": f"#SBATCH {option}\ntrue"}):
        with pytest.raises(Refusal, match="The backend has limits"):
            plan(limits, **spec)


def test_the_time_limit_bounds_a_job_only_where_no_queue_would():
    assert [plan({"timeLimit": "1h"}, kind).time_limit for kind in ("shell", "pod", "slurm")] == [
        3600,
        3600,
        None,
    ]
