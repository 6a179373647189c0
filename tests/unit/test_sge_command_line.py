import shlex
import subprocess
from dataclasses import replace
from fnmatch import fnmatchcase

import pytest

from jobferry.api.token import Token
from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.sge import GridEngine
from jobferry.errors import Refusal
from jobferry.plan.builder import make_plan
from jobferry.transport.shell import Reply
from tests.unit.builders import TOKEN, backend_spec, job

ALWAYS = "-terse -C '' -b n -sync n -cwd -j y -o 'scheduler.$JOB_ID.out' -N name"
COMPLEXES = """\
gpu       gpu     INT     <=  YES  YES  0  0
cards     cards   INT     <=  YES  JOB  0  0
h_vmem    h_vmem  MEMORY  <=  YES  NO   0  0
mem_free  mf      MEMORY  <=  YES  NO   0  0
ram       rm      MEMORY  <=  FORCED  YES  2G  0
"""


def driver(**backend):
    made = GridEngine(backend_spec(type="sge", **backend))
    made.parse_probe({"version": Reply(0), "complexes": Reply(0, COMPLEXES)})
    return made


def options(spec, **backend):
    """With * for what every job gets."""
    made = driver(**backend)
    command = made.submit_command(make_plan(job(**spec), made.spec, made.capabilities), "name")
    assert (command[:8], command[-7:]) == ("jf_qsub ", " job.sh")
    return command[8:-7].replace(ALWAYS, "*")


def script(*lines, **spec):
    return {"script": "\n".join(["#!/bin/sh", *lines, "true"]), **spec}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, "* -r n"),
        (
            {"queue": "long.q", "account": "lab", "timeLimit": "2d"},
            "* -r n -q long.q -P lab -l h_rt=48:00:00",
        ),
        ({"resources": {"cpu": 0.5}}, "* -r n"),
        ({"resources": {"cpu": 2, "tasksPerNode": 3}}, "* -r n -pe smp 6"),
        ({"nativeArgs": ["-r y"]}, "-r y *"),
        ({"nativeArgs": ["-binding env linear:1", "-h"]}, "-binding env linear:1 -h * -r n"),
        ({"nativeArgs": ["-binding linear:1", "-V"]}, "-binding linear:1 * -r n"),
        ({"nativeArgs": ["-soft -l a,b=1 -hard -l c"]}, "-soft -l a -hard -soft -l b=1 -hard -l c * -r n"),
        ({"nativeArgs": ["-A", "$(id) x"]}, "-A '$(id) x' * -r n"),
        (
            script("#$ -cwd -N mine", "#$ -l h_rt=60,arch=x", timeLimit="5s"),
            "-l arch=x * -r n -l h_rt=00:00:05",
        ),
        (script("#$ -pe mpi 4-8", resources={"memory": "8Gi"}), "-pe mpi 4-8 * -r n -l h_vmem=2048M"),
    ],
)
def test_the_options_of_qsub(spec, expected):
    assert options(spec) == expected


@pytest.mark.parametrize(
    ("backend", "expected"),
    [
        ({}, "-pe smp 3 -l h_vmem=342M,gpu=0.666666"),
        ({"memoryRequest": "PerCPU"}, "-pe smp 3 -l h_vmem=342M,gpu=0.666666"),
        ({"memoryRequest": "None", "sge": {"gpuResource": "cards"}}, "-pe smp 3 -l cards=2"),
        (
            {"sge": {"memoryResource": "mf", "parallelEnvironment": "omp"}},
            "-pe omp 3 -l mf=1024M,gpu=0.666666",
        ),
        ({"sge": {"memoryResource": "mf"}, "memoryRequest": "PerCPU"}, "-pe smp 3 -l mf=342M,gpu=0.666666"),
        ({"sge": {"memoryResource": "ram"}}, "-pe smp 3 -l ram=342M,gpu=0.666666"),
    ],
)
def test_a_request_is_divided_where_the_site_multiplies_it(backend, expected):
    assert options({"resources": {"cpu": 3, "memory": "1Gi", "gpu": 2}}, **backend) == f"* -r n {expected}"


def test_a_whole_number_of_gpus_keeps_its_zeros():
    assert options({"resources": {"gpu": 10}}) == "* -r n -l gpu=10"


@pytest.mark.parametrize(
    "argument",
    [
        "-hold_jid first",
        "-sync y",
        "-now yes",
        "-b y",
        "-wd /x/$JOB_ID",
        "-o a:x,b:y",
        "-@ f",
        "-w v",
        "-verify",
    ],
)
def test_an_option_that_would_break_a_promise_is_refused(argument):
    for spec in ({"nativeArgs": argument.split()}, script(f"#$ {argument}")):
        with pytest.raises(Refusal, match="is refused"):
            options(spec)


@pytest.mark.parametrize(
    ("argument", "limits"),
    [
        ("-pe smp 9", {"cpu": 2}),
        ("-l arch=x,vf=9G", {"memory": "1Gi"}),
        ("-l q=long.q", {"queues": ["all.q"]}),
        ("-l h_rt=9999", {"timeLimit": "1m"}),
    ],
)
def test_an_option_does_not_get_round_a_limit(argument, limits):
    with pytest.raises(Refusal, match="The backend has limits"):
        options({"nativeArgs": [argument]}, limits=limits)


def planned(*lines, **spec):
    return make_plan(job(script="\n".join([*lines, "true"]), **spec), driver().spec, GridEngine.capabilities)


def test_an_array_counts_from_one():
    assert driver().submit_command(replace(planned(), array_size=7), "name").endswith(" -t 1-7 -r n job.sh")


def test_the_usual_lines_of_an_old_script_are_carried_out():
    plan = planned("#$ -cwd -V -tc 5 -S /bin/bash", "#$ -o node1:out -e :err -wd $HOME/data")
    assert (plan.options, plan.working_dir, plan.argv("s")) == ([], "~/data", ["/bin/bash", "s"])
    assert (plan.taken_over["stdout"], plan.taken_over["stderr"]) == ("out", "err")


def test_a_named_shell_must_agree_with_the_first_line():
    assert planned("#!/usr/bin/env bash", "#$ -S /bin/bash").argv("s") == ["/usr/bin/env", "bash", "s"]
    with pytest.raises(Refusal, match="names another"):
        planned("#!/bin/sh", "#$ -S /bin/csh")


def test_qdel_gets_only_numbers():
    assert driver().cancel_command(["12", "*", "all", "-u", "0", "7", "8.3", "8.0"]) == "qdel 12 7 8.3"
    assert driver().cancel_command(["*"]) == ":"


def qacct_arguments(tokens, prelude=""):
    (step,) = (
        driver().history_steps([Handle(token=Token(t), namespace="n", name="a") for t in tokens]).values()
    )
    lines = f'{prelude}\nqacct() {{ printf "\'%s\' " "$@"; }}\n{step}'
    (call,) = subprocess.check_output(["sh", "-c", lines], text=True).splitlines()[:-1]
    return shlex.split(call)[2:]


def test_a_few_jobs_are_asked_for_by_a_narrow_pattern_and_no_window():
    assert qacct_arguments([TOKEN]) == ["-j", f"*{TOKEN}*"]
    assert qacct_arguments([f"{TOKEN}.{n}" for n in range(5, 200)]) == ["-j", f"*{TOKEN}*"]
    assert qacct_arguments([TOKEN, "jfzbcdefghijk2"]) == ["-j", "*jf[az]bcdefghijk[2l]*"]


def test_many_jobs_take_one_call_with_a_window():
    tokens = [f"jf{(a + b) * 6}" for a in "abcdefghij" for b in "klmnopqrstuvwxyz2345"]
    flag, begin, _, pattern = qacct_arguments(tokens)
    assert (flag, len(begin)) == ("-b", 12)
    assert all(fnmatchcase(name, pattern) for token in tokens for name in (f"{token}-a", f"a_b_c_{token}.1"))
    assert qacct_arguments(tokens, "date() { return 1; }")[:2] == ["-d", "1"]
