import pytest

from jobferry.backends.scheduler.torque import Torque
from jobferry.errors import Refusal
from tests.unit.pbs_family import command, resources

ALWAYS = ["qsub", "-S", "/bin/sh", "-o", "scheduler.$PBS_JOBID.out", "-N", "name", "-j", "oe", "-r", "n"]
PER_CPU = {"memoryRequest": "PerCPU"}


@pytest.mark.parametrize(
    ("spec", "backend", "expected"),
    [
        ({}, {}, ""),
        ({"queue": "gpu", "account": "a'b", "timeLimit": "2d"}, {}, "-q gpu -A a'b -l walltime=48:00:00"),
        (resources(cpu="1500m", gpu=2), {}, "-l nodes=1:ppn=2:gpus=2"),
        (resources(nodes=2, tasksPerNode=4, cpu=2, memory="1Gi"), {}, "-l nodes=2:ppn=8 -l mem=2048mb"),
        (resources(cpu=3, memory="1000Mi"), PER_CPU, "-l nodes=1:ppn=3 -l pmem=334mb"),
        (resources(memory="1Gi"), {"memoryRequest": "None"}, ""),
        (resources("-l nodes=3:ppn=4", memory="1Gi"), {}, "-l mem=3072mb -l nodes=3:ppn=4"),
        (resources("-l nodes=3:ppn=4", memory="1Gi"), PER_CPU, "-l pmem=256mb -l nodes=3:ppn=4"),
        ({"script": "#PBS -nh -l procs=8\ntrue"}, {"parallelQueue": "mpi"}, "-q mpi -n -h -l procs=8"),
    ],
)
def test_fields_become_options(spec, backend, expected):
    assert command(Torque, spec, backend) == [*ALWAYS, *expected.split(), "job.sh"]


@pytest.mark.parametrize("argument", ["-t 1-3", "-D /tmp", "-P bob", "-x", "-I", "-F a"])
def test_options_that_would_break_a_promise_are_refused(argument):
    with pytest.raises(Refusal, match="is refused"):
        command(Torque, resources(argument))


def test_an_array_counts_from_zero_and_is_not_rerun():
    assert command(Torque, {}, array_size=3) == [*ALWAYS, "-t", "0-2", "job.sh"]
