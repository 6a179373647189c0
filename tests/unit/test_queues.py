"""The limits of queues, and the advice that follows. tests/cluster reads those of real ones."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.api.backend import QueueLimits
from jobferry.backends.registry import DRIVERS
from jobferry.backends.scheduler.slurm import Slurm, partitions
from jobferry.plan import queues
from jobferry.plan.builder import make_plan
from jobferry.transport.shell import Reply
from tests.unit.builders import backend_spec, job

QUEUES = [
    QueueLimits(
        name="short", default=True, time_limit="1h", nodes=2, cpus=48, cpus_per_node=32, gpus_per_node=0
    ),
    QueueLimits(name="long", time_limit="3d", cpus_per_node=32, memory_per_node="64Gi", gpus_per_node=0),
    QueueLimits(name="gpu", closed=True, gpus_per_node=4),
]
# In the forms that the manuals of LSF and PBS give. No real one was asked.
BQUEUES = """
QUEUE: normal
  -- For all.  This is the default queue.
 30   20  Open:Active       -    -    -    -     0     0     0     0     0    0
DEFAULT LIMITS:
 RUNLIMIT
 60.0 min
MAXIMUM LIMITS:
 RUNLIMIT
 720.0 min of node1

QUEUE: night
 40   20  Open:Inact_Win    -    -    -    -     0     0     0     0     0    0
DEFAULT LIMITS:
 RUNLIMIT
 60.0 min
"""
QSTAT = (
    "Queue: workq\n    queue_type = Execution\n    resources_max.walltime = 48:00:00\n    enabled = True\n\n"
)


def limits(kind, **outputs):
    found = DRIVERS[kind](backend_spec(type=kind)).parse_queues(
        {name: Reply(0, out) for name, out in outputs.items()}
    )
    return [one.to_json() for one in found]


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ({"timeLimit": "1h"}, ""),
        ({"timeLimit": "2h", "queue": "short,long"}, ""),
        (
            {"timeLimit": "2h"},
            "Queue short allows at most 1h, and the job asks for 2h."
            " Lower spec.timeLimit, or set spec.queue to long",
        ),
        (
            {"script": "#SBATCH -p long --time=4-0\ntrue"},
            "Queue long allows at most 3d, and the job asks for 4d. Lower --time=4-0",
        ),
        (
            {"resources": {"gpu": 1}},
            "Queue short allows no GPUs on a node, and the job asks for 1. Lower spec.resources.gpu",
        ),
        (
            {"resources": {"cpu": 32, "nodes": 2}},
            "Queue short allows at most 48 CPUs in all, and the job asks for 64."
            " Lower spec.resources.cpu, or set spec.queue to long",
        ),
        ({"queue": "l*"}, ""),
        ({"queue": "lnog"}, "The site shows no queue lnog. These fit the job: short, long"),
    ],
)
def test_advice_names_the_limit_what_sets_the_value_and_an_open_queue_that_fits(spec, advice):
    assert queues.advice(make_plan(job(**spec), backend_spec(), Slurm.capabilities), QUEUES) == advice


def test_a_partition_has_the_lowest_of_its_own_limits_and_those_of_its_qos():
    scontrol = (
        "PartitionName=gpu Default=NO QoS=day MaxNodes=UNLIMITED MaxTime=7-00:00:00 State=UP TotalNodes=9"
    )
    sinfo = "gpu|32|256000|gpu:a100:2(S:0-1),gpu:v100:1,tmp:900|\ngpu|64|128000|(null)|\n"
    assert partitions.parse(scontrol, sinfo, "normal||\nday|1-00:00:00|cpu=128,node=4\n") == [
        QueueLimits(
            name="gpu",
            time_limit="1d",
            nodes=4,
            cpus=128,
            cpus_per_node=64,
            memory_per_node="250Gi",
            gpus_per_node=3,
        )
    ]


def test_only_the_maximum_of_an_lsf_queue_is_a_limit():
    assert limits("lsf", bqueues=BQUEUES) == [
        {"name": "normal", "default": True, "timeLimit": "12h"},
        {"name": "night", "closed": True},
    ]


def test_a_pbs_queue_has_its_limit_and_the_server_names_the_default():
    found = limits("pbs", queues=QSTAT, server="Server: x\n    default_queue = workq\n")
    assert found == [{"name": "workq", "default": True, "timeLimit": "2d"}]


@pytest.mark.parametrize("kind", ["slurm", "lsf", "sge", "pbs"])
@given(
    st.lists(
        st.sampled_from([*BQUEUES.split("\n"), *QSTAT.split("\n"), "PartitionName=", "qname a"])
        | st.text(max_size=20)
    )
)
def test_any_answer_gives_queues_that_fit_the_status(kind, lines):
    steps = DRIVERS[kind](backend_spec(type=kind)).queue_steps()
    assert all(len(one["name"]) <= 60 for one in limits(kind, **dict.fromkeys(steps, "\n".join(lines))))
