import shlex
from dataclasses import replace

import pytest

from jobferry.api.token import Token
from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.slurm import Slurm
from jobferry.errors import Refusal
from jobferry.jobscript import apptainer
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.plan.builder import make_plan
from jobferry.plan.script import Script
from jobferry.transport.shell import Reply
from tests.unit.builders import TOKEN, backend_spec, job

COMMENT = "--comment=jobferry cluster=k8s namespace=lab job=align"
ALWAYS = ["sbatch", "--parsable", "--no-requeue", "--job-name=name", COMMENT, "--output=scheduler.%j.out"]
PARALLEL, PER_CPU = {"parallelQueue": "mpi"}, {"memoryRequest": "PerCPU"}
DEFAULTS = {"defaults": {"queue": "main", "timeLimit": "1h", "resources": {"memory": "1Gi"}}}


def plan(spec, backend=None):
    return make_plan(job(**spec), backend_spec(**backend or {}), Slurm.capabilities)


def options(spec, backend=None):
    words = shlex.split(Slurm(backend_spec(**backend or {})).submit_command(plan(spec, backend), "name"))
    assert (words[: len(ALWAYS)], words[-1]) == (ALWAYS, "job.sh")
    return words[len(ALWAYS) : -1]


def resources(*native_args, **values):
    return {"resources": values, "nativeArgs": list(native_args)}


def script(*lines, **spec):
    return {"script": "\n".join(["#!/bin/sh", *lines, "true"]), **spec}


def spellings(name, shortest, letter=None, value=None):
    """Every way of writing an option that getopt accepts, as lists of nativeArgs."""
    for flag in [f"--{name[:length]}" for length in range(shortest, len(name) + 1)]:
        yield from [[flag]] if value is None else ([f"{flag}={value}"], [flag, value], [f"{flag} {value}"])
    for flag in [f"-{letter}", f"-H{letter}", f"-vO{letter}"] if letter else []:
        yield from [[flag]] if value is None else ([flag + value], [flag, value], [f"{flag} {value}"])


@pytest.mark.parametrize(
    ("spec", "backend", "expected"),
    [
        ({}, {}, ""),
        ({"queue": "gpu", "account": "a'b;c"}, {}, "--partition=gpu --account=a'b;c"),
        ({"timeLimit": "1s"}, {}, "--time=1"),
        ({"timeLimit": "1d30s"}, {}, "--time=1441"),
        (
            resources(cpu="1500m", memory="1G", disk="2Gi"),
            {},
            "--ntasks=1 --cpus-per-task=2 --mem=954M --tmp=2048M",
        ),
        (resources(gpu=2), {}, "--gres=gpu:2"),
        (resources(gpu=2, gpuModel="a100"), {}, "--gres=gpu:a100:2"),
        (resources(gpu=0), {"defaults": resources(gpu=1, gpuModel="a100")}, ""),
        (resources(gpu=1), {"defaults": resources(gpuModel="a100")}, "--gres=gpu:a100:1"),
        (resources("--gres=scratch:9", gpu=1), {}, "--gres=gpu:1,scratch:9"),
        (resources("--gres", "scratch:9"), {"defaults": resources(gpu=1)}, "--gres=gpu:1,scratch:9"),
        (resources("--gres=scratch:9"), {}, "--gres=scratch:9"),
        (resources(nodes=2, tasksPerNode=4), {}, "--nodes=2 --ntasks-per-node=4"),
        (resources(tasksPerNode=4), {}, "--nodes=1 --ntasks-per-node=4"),
        (resources("-N2-4", tasksPerNode=4), {}, "--ntasks-per-node=4 -N2-4"),
        (resources("-n", "16", tasksPerNode=4), {}, "--ntasks-per-node=4 -n16"),
        (resources(memory="8Gi"), {"memoryRequest": "None"}, ""),
        (resources(memory="1000Mi", cpu=3), PER_CPU, "--ntasks=1 --cpus-per-task=3 --mem-per-cpu=334M"),
        (
            resources(memory="8Gi", nodes=3, tasksPerNode=2),
            PER_CPU,
            "--nodes=3 --ntasks-per-node=2 --mem-per-cpu=4096M",
        ),
        (resources("-c4", memory="8Gi"), PER_CPU, "--mem-per-cpu=2048M -c4"),
        (resources("--ntasks-per-node=4", memory="8Gi"), PER_CPU, "--mem-per-cpu=2048M --ntasks-per-node=4"),
        (resources("-n4", memory="8Gi", nodes=2), PER_CPU, "--nodes=2 --mem-per-cpu=4096M -n4"),
        (resources("-c0", memory="8Gi"), PER_CPU, "--mem-per-cpu=8192M -c0"),
        (resources(cpu=1), PARALLEL, "--ntasks=1 --cpus-per-task=1"),
        (resources(cpu=1.5), PARALLEL, "--partition=mpi --ntasks=1 --cpus-per-task=2"),
        (resources(nodes=2), PARALLEL | {"defaults": {"queue": "main"}}, "--partition=mpi --nodes=2"),
        (resources(cpu="500m", nodes=2), PARALLEL, "--partition=mpi --nodes=2 --ntasks=2 --cpus-per-task=1"),
        (resources(cpu=2) | {"queue": "own"}, PARALLEL, "--partition=own --ntasks=1 --cpus-per-task=2"),
        (resources("-p own", cpu=2), PARALLEL, "--ntasks=1 --cpus-per-task=2 -pown"),
        (script("#SBATCH --ntasks=8"), PARALLEL, "--partition=mpi --ntasks=8"),
        (script("#SBATCH -c 8"), PARALLEL, "--partition=mpi -c8"),
        (script("#SBATCH -n 1"), PARALLEL, "-n1"),
        ({}, DEFAULTS, "--partition=main --time=60 --mem=1024M"),
        ({"queue": "own", "timeLimit": "2m"}, DEFAULTS, "--partition=own --time=2 --mem=1024M"),
        (resources("--mem-per-cpu=1G", "-t5"), DEFAULTS, "--partition=main --mem-per-cpu=1G -t5"),
        (resources("--qos=high"), {"defaults": resources("--qos=low")}, "--qos=low --qos=high"),
        (resources(memory="1Gi"), {"defaults": resources("--mem-per-cpu=9G")}, "--mem=1024M"),
        (script("#SBATCH --mem=1G", nativeArgs=["--mem-per-cpu=2G"]), {}, "--mem-per-cpu=2G"),
    ],
)
def test_the_command_line_asks_for_what_the_job_needs(spec, backend, expected):
    assert options(spec, backend) == expected.split()


@pytest.mark.parametrize(
    ("option", "advice"),
    [
        (("wrap", 2, None, "true"), "spec.command"),
        (("wait", 4, "W"), "kubectl wait"),
        (("test-only", 2), "no job"),
        (("quiet", 2, "Q"), "no job"),
        (("help", 2, "h"), "no job"),
        (("usage", 3), "no job"),
        (("version", 4, "V"), "no job"),
        (("autocomplete", 2, None, "x"), "no job"),
        (("clusters", 7, "M", "far"), "slurm.cluster"),
        (("uid", 2, None, "bob"), "spec.backend"),
    ],
)
def test_an_option_that_breaks_a_promise_is_refused_in_every_spelling_and_place(option, advice):
    for words in spellings(*option):
        for spec, backend in (
            (resources("--qos=high", *words), {}),
            (script(f"#SBATCH --qos=high {' '.join(words)}"), {}),
            ({}, {"defaults": resources(*words)}),
        ):
            with pytest.raises(Refusal, match=advice):
                plan(spec, backend)


@pytest.mark.parametrize(
    ("option", "field", "spec"),
    [
        (("partition", 4, "p", "x"), "queue", {"queue": "own"}),
        (("account", 4, "A", "x"), "account", {"account": "own"}),
        (("time", 4, "t", "5"), "timeLimit", {"timeLimit": "1h"}),
        (("cpus-per-task", 10, "c", "2"), "resources.cpu", resources(cpu=1)),
        (("mem", 3, None, "1G"), "resources.memory", resources(memory="2Gi")),
        (("mem-per-cpu", 9, None, "1G"), "resources.memory", resources(memory="2Gi")),
        (("nodes", 5, "N", "2"), "resources.nodes", resources(nodes=1)),
        (("ntasks-per-node", 12, None, "2"), "resources.tasksPerNode", resources(tasksPerNode=1)),
        (("tmp", 2, None, "1G"), "resources.disk", resources(disk="2Gi")),
        (("gres", 4, None, "gpu:2"), "resources.gpu", resources(gpu=1)),
        (("gres", 4, None, "scratch:1,gres/gpu"), "resources.gpu", resources(gpu=1)),
        (("gpus", 4, "G", "2"), "resources.gpu", resources(gpu=1)),
        (("gpus-per-node", 10, None, "2"), "resources.gpu", resources(gpu=1)),
    ],
)
def test_a_field_outranks_a_directive_and_refuses_native_args_in_every_spelling(option, field, spec):
    for words in spellings(*option):
        directed = script(f"#SBATCH {' '.join(words)}", **spec)
        expected = [word for word in options(spec) if word != "--ntasks=1"]
        assert [word for word in options(directed) if word not in ("-H", "-v", "-O")] == expected
        assert [f"spec.{field} outranks" in notice for notice in plan(directed).notices] == [True]
        with pytest.raises(Refusal, match=f"contradicts spec.{field}"):
            plan(spec | {"nativeArgs": words})


def test_a_job_name_is_read_in_every_spelling():
    for words in spellings("job-name", 1, "J", "mine"):
        for spec in (resources(*words), script(f"#SBATCH {' '.join(words)}")):
            assert (plan(spec).name, plan(spec).notices) == ("mine", [])


def test_only_a_script_can_make_an_array_in_any_spelling():
    for words in spellings("array", 2, "a", "0-9"):
        assert plan(script(f"#SBATCH {' '.join(words)}")).job.spec.array.count == 10
        for spec, backend in ((resources(*words), {}), ({}, {"defaults": resources(*words)})):
            with pytest.raises(Refusal, match="more than once"):
                plan(spec, backend)


@pytest.mark.parametrize(
    "word",
    [
        *("--wait-all-nodes=1", "--time-min=5", "--mem-bind=local", "--gres-flags=enforce-binding", "-k"),
        *("--nodelist=n1", "--open-mode=append", "--cluster-constraint=x", "--comment=--wrap x", "-wWah"),
    ],
)
def test_an_option_that_only_resembles_a_refused_one_is_passed_on(word):
    spec = resources(word, memory="1Gi", gpu=1, nodes=1) | {"timeLimit": "1h"}
    assert options(spec)[-1] == word


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["#SBATCH\t-q high  # why", "", "  # note", "#SBATCH -H"], ["-qhigh", "-H"]),
        (["#SBATCH--qos=high"], ["--qos=high"]),
        (["#SBATCH --comment 'a # b'"], ["--comment=a # b"]),
        (["#SBATCH --comment ''", "#SBATCH --qos=high"], ["--comment=", "--qos=high"]),
        (["#SBATCH --comment ' a '"], ["--comment= a "]),
        (["#SBATCH -J -W", "#SBATCH -H"], ["-H"]),
        (["#SBATCH --qos=high\r", "#PBS -q long"], ["--qos=high"]),
        (["##SBATCH --wait", "# SBATCH --wait", " #SBATCH --wait", "#SBATCH"], []),
        (["date", "#SBATCH --wait"], []),
    ],
)
def test_directives_are_read_as_sbatch_reads_them(lines, expected):
    assert options(script(*lines)) == expected


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        *((resources(word), "Rejected", "neither an option") for word in ("other.sh", "--", "-", ":")),
        (resources("-H", "other.sh"), "Rejected", "neither an option"),
        (resources("-q"), "Rejected", "needs a value"),
        (script("#SBATCH -q ''", "#SBATCH -H"), "Rejected", "needs a value"),
        (resources("--comment 'open"), "Rejected", "cannot be read"),
        (script("#SBATCH --comment='open"), "Rejected", "cannot be read"),
        (resources(gpuModel="a100"), "Rejected", "needs a count"),
        (script("#PBS -l walltime=1:00"), "Unsupported", "#PBS"),
        (script("#$ -pe smp 4"), "Unsupported", r"#\$"),
        ({"pod": {"runAsUser": 1}}, "Unsupported", "spec.pod"),
        ({"privileged": True}, "PrivilegedDenied", "ordinary user"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(spec, reason, words):
    with pytest.raises(Refusal, match=words) as raised:
        plan(spec)
    assert raised.value.reason == reason


@pytest.mark.parametrize(
    ("saved", "interpreter"),
    [
        ("echo hi", ["/bin/sh"]),
        ("#!\necho hi", ["/bin/sh"]),
        ("\ufeff\r\n#! /bin/bash \r\necho hi\r\n", ["/bin/bash"]),
        ("#!/usr/bin/env -S python3 -u\n", ["/usr/bin/env", "-S python3 -u"]),
    ],
)
def test_a_script_is_run_by_its_first_line(saved, interpreter):
    assert Script.clean(saved).interpreter == interpreter


def test_a_jobs_variables_follow_the_backends():
    defaults = {"env": [{"name": "A", "value": "site"}, {"name": "B", "value": "site"}]}
    assert plan({"env": [{"name": "A"}]}, {"defaults": defaults}).env == {"A": "", "B": "site"}


@pytest.mark.parametrize(
    ("reply", "local"),
    [(Reply(0, ""), True), (Reply(0, "Federation: north\n"), False), (Reply(127, ""), False)],
)
def test_squeue_leaves_out_siblings_only_where_there_are_none(reply, local):
    driver = Slurm(backend_spec())
    driver.parse_probe({"version": Reply(0, "slurm 22.05.8"), "federation": reply})
    assert ("--local" in driver.listing_steps()["squeue"]) == local


@pytest.mark.parametrize(
    ("value", "has_gpus"),
    [
        ("gres/gpu=1", True),
        ("cpu=4,gres/gpu:a100=2", True),
        ("gres:gpu:1", True),
        ("cpu=4,gres/gpulog=1", False),
    ],
)
def test_a_container_sees_the_gpus_of_tres_per_task(value, has_gpus):
    made = plan({"image": "/images/a.sif", "nativeArgs": [f"--tres-per-task={value}"]})
    folder = AttemptFolder(JobFolder("/r/jobs/lab/align"), Token("token"))
    assert ("--nv" in apptainer.words(made, folder, backend_spec().apptainer)) == has_gpus


def test_every_command_for_the_controller_or_accounting_names_the_cluster():
    backend = {"slurm": {"cluster": "gpu2"}}
    driver = Slurm(backend_spec(**backend))
    lost = [Handle(token=TOKEN, namespace="lab", name="align", native_id=one) for one in ("7", None)]
    steps = (
        *(
            driver.listing_steps(),
            driver.history_steps(lost),
            driver.usage_steps(["7"]),
            driver.capacity_steps(),
        ),
        driver.history_steps([replace(lost[1], given_name="a, b")]),
        {name: line for name, line in driver.queue_steps().items() if name != "sacctmgr"},
    )
    lines = [
        *(line for some in steps for line in some.values()),
        driver.cancel_command(["7"]),
        driver.submit_command(plan(script("#SBATCH -M gpu2"), backend), "name"),
    ]
    assert [(line.count("--clusters=gpu2"), "-Mgpu2" in line) for line in lines] == [(1, False)] * 10
