"""What a script's own directives say of its files, its memory, its time and its array."""

import subprocess

import pytest

from jobferry.api.attempt import Attempt
from jobferry.backends import attempt_files
from jobferry.backends.contract import Handle, Launch
from jobferry.backends.registry import DRIVERS
from jobferry.errors import Refusal
from jobferry.jobscript import streams
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.plan.builder import make_plan
from tests.unit.builders import PLACE, TOKEN, backend_spec, job

NODE = {
    "SLURM_JOB_NAME": "align",
    "JOB_NAME": "align",
    "HOME": "/home/a",
    "SLURM_JOB_ID": "7",
    "SLURM_ARRAY_TASK_ID": "2",
}
NODE |= {"LSB_JOBID": "7", "LSB_JOBINDEX": "2", "JOB_ID": "7", "SGE_TASK_ID": "2", "PBS_JOBID": "7.s"}


def plan(kind, lines, **spec):
    capabilities = DRIVERS[kind].capabilities
    script = "".join(f"{capabilities.directive} {line}\r\n" for line in lines.split("|"))
    return make_plan(job(script=f"{script}true", **spec), backend_spec(type=kind), capabilities)


def files(kind, lines, **spec):
    words = streams.shell_words(plan(kind, lines, **spec), DRIVERS[kind].capabilities)
    show = "printf '%s\n' " + " ".join(words.get(name, "''") for name in ("stdin", "stdout", "stderr"))
    return subprocess.run(
        ["/bin/sh", "-c", show], env=NODE, capture_output=True, text=True
    ).stdout.splitlines()


@pytest.mark.parametrize(
    ("kind", "lines", "expected"),
    [
        ("slurm", "--output=logs/%x_%j_%a.out", ["", "logs/align_7_2.out", "logs/align_7_2.out"]),
        ("slurm", "-o '$(id) 5%%'|-e ~/err|-i in", ["in", "$(id) 5%", "/home/a/err"]),
        ("slurm", "-o %3a_%02j", ["", "002_07", "002_07"]),
        ("lsf", "-oo out.%J.%I", ["", "out.7.2", "out.7.2"]),
        ("lsf", "-o out|-e err", ["", "out", "err"]),
        ("sge", "-o $JOB_NAME.$JOB_ID.$TASK_ID|-cwd", ["", "align.7.2", ""]),
        ("sge", "-o out|-j y", ["", "out", "out"]),
        ("pbs", "-o login:/logs/out|-j oe", ["", "/logs/out", "/logs/out"]),
        ("torque", "-e err.$PBS_JOBID|-j eo", ["", "err.7.s", "err.7.s"]),
    ],
)
def test_the_streams_go_where_the_directives_say(kind, lines, expected):
    assert files(kind, lines) == expected
    assert not plan(kind, lines).options


@pytest.mark.parametrize(
    ("kind", "lines", "spec", "replaced"),
    [
        ("slurm", "-o out", {}, True),
        ("slurm", "-o out|--open-mode append", {}, False),
        ("lsf", "-o out", {}, False),
        ("lsf", "-oo out", {}, True),
        ("slurm", "-o out", {"array": {"count": 2}}, True),
        ("slurm", "-o /out", {"array": {"count": 2}}, False),
        ("slurm", "-o out", {"array": {"count": 2}, "workingDir": "/data"}, False),
        ("slurm", "-o out_%a", {"array": {"count": 2}, "workingDir": "/data"}, True),
    ],
)
def test_an_output_file_is_replaced_unless_it_is_shared_or_meant_to_grow(kind, lines, spec, replaced):
    assert ("stdout" in streams.replaced(plan(kind, lines, **spec), DRIVERS[kind].capabilities)) == replaced


def test_a_field_outranks_a_directive_and_is_plain_text():
    assert files("slurm", "-o old|-e err", stdout="new %j") == ["", "new %j", "err"]
    assert plan("slurm", "--chdir=/data").working_dir == "/data"
    assert plan("slurm", "--chdir=/data", workingDir="/other").working_dir == "/other"


@pytest.mark.parametrize(("kind", "line"), [("slurm", "-D sub"), ("lsf", "-cwd sub"), ("torque", "-d sub")])
def test_a_relative_folder_starts_in_the_working_folder(kind, line):
    planned = plan(kind, line, workingDir="/data")
    assert (planned.working_dir, planned.taken_over["subfolder"], planned.notices) == ("/data", "sub", [])
    assert plan(kind, line).lacks_submit_folder


@pytest.mark.parametrize(
    ("kind", "lines", "memory", "seconds"),
    [
        ("slurm", "--mem=4G|--time=1-12", "4Gi", 129600),
        ("slurm", "--mem-per-cpu=500|-c 4|-t 90", "2000Mi", 5400),
        ("lsf", "-M 2GB|-W 1:30", "2Gi", 5400),
        ("sge", "-l h_vmem=1G,h_rt=0:10:0|-pe smp 2", "2Gi", 600),
        ("pbs", "-l mem=3gb,walltime=90", "3Gi", 90),
        ("torque", "-l mem=512mb|-l walltime=2:00:00", "512Mi", 7200),
    ],
)
def test_a_retry_raises_what_a_directive_asked_for(kind, lines, memory, seconds):
    first = plan(kind, lines, retry=[{"limit": 1, "memoryFactor": 2, "timeFactor": 2}])
    assert (first.asked_memory, first.asked_time) == (memory, seconds)
    second = first.for_attempt(Attempt(number=2, token=TOKEN, placement=PLACE, memory="64Gi", time_limit=1e6))
    assert (second.memory_mb, second.time_limit) == (65536, 1e6)
    assert not [option for option in second.options if option.option_spec.amount]


@pytest.mark.parametrize(
    ("kind", "lines", "numbers", "parallelism"),
    [
        ("slurm", "--array=1-4%2", [1, 2, 3, 4], 2),
        ("slurm", "-a 0-25:10", [0, 10, 20], None),
        ("slurm", "-a 1-9|-a [7,2-3,3]", [2, 3, 7], None),
        ("lsf", "-J 'run[5-9:2,12]%2'", [5, 7, 9, 12], 2),
        ("sge", "-tc 3|-t 2-10:4", [2, 6, 10], 3),
        ("pbs", "-J 1-3|-W max_run_subjobs=2", [1, 2, 3], 2),
        ("torque", "-t 1,10-11%5", [1, 10, 11], 5),
    ],
)
def test_an_array_directive_makes_an_array(kind, lines, numbers, parallelism):
    planned = plan(kind, lines)
    array = planned.job.spec.array
    assert ([*planned.numbering.numbers], array.count, array.parallelism) == (
        numbers,
        len(numbers),
        parallelism,
    )
    assert (planned.options, planned.notices, planned.folder_per_task) == ([], [], False)


def test_spec_array_outranks_the_directives_size_and_keeps_its_numbers():
    planned = plan("slurm", "-a 10-20:10%2", array={"count": 3})
    assert ([*planned.numbering.numbers], planned.job.spec.array.parallelism) == ([10, 20, 30], 2)
    assert (len(planned.notices), planned.folder_per_task) == (1, True)


@pytest.mark.parametrize(
    ("indexes", "words"),
    [
        ("9-1", "backwards"),
        ("1-$N", "no indexes"),
        ("1-5:0", "no indexes"),
        ("0-999999999", "at most 100000"),
    ],
)
def test_indexes_that_make_no_array_are_refused(indexes, words):
    with pytest.raises(Refusal, match=words):
        plan("slurm", f"--array={indexes}")


@pytest.mark.parametrize(
    ("kind", "lines", "variables"),
    [
        ("slurm", "-J 'Align S1'", {"SLURM_JOB_NAME": "Align S1"}),
        ("slurm", "-t 5", {"SLURM_JOB_NAME": "align"}),
        ("sge", "-N S1", {"JOB_NAME": "S1"}),
        ("lsf", "-J S1[4-5]", {"LSB_JOBNAME": "S1[5]", "LSB_JOBINDEX": "5"}),
        ("pbs", "-N S1|-J 4-5", {"PBS_JOBNAME": "S1", "PBS_ARRAY_INDEX": "5"}),
        ("torque", "-N S1|-t 4-5", {"PBS_JOBNAME": "S1-5"}),
    ],
)
def test_a_job_sees_the_name_that_its_script_gives(kind, lines, variables):
    planned, driver = plan(kind, lines), DRIVERS[kind](backend_spec(type=kind))
    token = TOKEN.task(0) if planned.numbering else TOKEN
    launch = Launch(handle=Handle(token=token, namespace="lab", name="align", index=1), plan=planned)
    setting = attempt_files.setting_for(
        driver, planned, [launch], AttemptFolder(JobFolder(PLACE.folder), token)
    )
    assert variables.items() <= {**setting.env, **setting.tasks.get(0, {})}.items()


@pytest.mark.parametrize(
    ("lines", "spec", "words"),
    [
        ("--array=1,5,9", {"array": {"count": 4}}, "lists 3 tasks"),
        ("-d singleton", {}, "goes by the job's name"),
        ("-c 1", {"retry": [{"limit": 1, "memoryFactor": 2}]}, "needs a size"),
        ("-c 1", {"retry": [{"limit": 1, "timeFactor": 2}]}, "needs a limit"),
        ("-t 1", {"timeLimitWarning": {"before": "1m"}}, "more than 1m"),
    ],
)
def test_a_field_that_lacks_its_basis_is_refused(lines, spec, words):
    with pytest.raises(Refusal, match=words):
        plan("slurm", lines, **spec)
