import shlex
import subprocess
from dataclasses import replace

import pytest

from jobferry.api.status import Reason
from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.htcondor import HTCondor
from jobferry.errors import Refusal
from jobferry.jobscript import streams
from jobferry.plan.builder import make_plan
from tests.unit.builders import TOKEN, backend_spec, job

ALWAYS = [
    "universe = vanilla",
    "executable = /bin/sh",
    "transfer_executable = false",
    "arguments = job.sh $(Cluster).$(Process)",
    "should_transfer_files = NO",
    "output = scheduler.$(Cluster).$(Process).out",
    "error = scheduler.$(Cluster).$(Process).err",
    "batch_name = name",
]
ONCE = "requirements = NumJobStarts == 0"
HTCONDOR = HTCondor(backend_spec(type="htcondor"))


def plan(spec, backend=None):
    return make_plan(job(**spec), backend_spec(type="htcondor", **backend or {}), HTCondor.capabilities)


def lines(spec, backend=None):
    driver = HTCondor(backend_spec(type="htcondor", **backend or {}))
    *description, last = driver.submit_files(plan(spec, backend), "name")["job.sub"].splitlines()
    assert set(ALWAYS) <= set(description)
    assert last == "queue"
    return [line for line in description if line not in ALWAYS]


@pytest.mark.parametrize(
    ("spec", "backend", "expected"),
    [
        ({}, {}, []),
        ({"timeLimit": "1d30s"}, {}, ["allowed_job_duration = 86430"]),
        ({}, {"limits": {"timeLimit": "1h"}}, ["allowed_job_duration = 3600"]),
        ({"account": "group_lab.a"}, {}, ["accounting_group = group_lab.a"]),
        ({"account": "$ENV(HOME)\\"}, {}, ["accounting_group = $(DOLLAR)ENV(HOME)\\$(jobferry_nothing)"]),
        (
            {"resources": {"cpu": "1500m", "memory": "1G", "disk": "2Gi"}},
            {},
            ["request_cpus = 2", "request_memory = 954M", "request_disk = 2048M"],
        ),
        ({"resources": {"memory": "1Gi"}}, {"memoryRequest": "None"}, []),
        ({"resources": {"gpu": 0, "nodes": 1}}, {}, []),
        (
            {"resources": {"gpu": 2, "gpuModel": 'a100"$'}},
            {},
            ["request_gpus = 2", r'require_gpus = regexp("a100\\x22\\x24", DeviceName, "i")'],
        ),
        ({"nativeArgs": ['+Flavour = "a b"', "priority=5"]}, {}, ['+Flavour = "a b"', "priority=5"]),
        (
            {"nativeArgs": ["RequestMemory = 2G"]},
            {"defaults": {"resources": {"memory": "1Gi"}}},
            ["RequestMemory = 2G"],
        ),
    ],
)
def test_fields_become_lines(spec, backend, expected):
    assert lines(spec, backend) == [ONCE, *expected]


@pytest.mark.parametrize("name", ["requirements", "+Requirements", "MY.requirements"])
def test_a_users_requirements_do_not_let_the_job_start_again(name):
    assert lines({"nativeArgs": [f"{name} = A || B"]}) == [f"{ONCE} && (A || B)"]


def test_the_job_script_travels_where_file_transfer_is_asked_for():
    asked = "should_transfer_files = yes"
    assert lines({"nativeArgs": [asked]}) == ["transfer_input_files = job.sh", ONCE, asked]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *[(line, "name = value") for line in ("queue 3", "--hold", "include : other", "x @=end", "if = 1")],
        ("priority = 1 \\", "backslash"),
        ("queue = 3", "more than once"),
        *[(f"{name} = x", "spec.command") for name in ("executable", "Arguments", "+Cmd", "My.Args")],
        *[(f"{name} = 1", "only once") for name in ("max_retries", "+OnExitRemove", "cron_minute")],
        *[(f"{name} = 1", "hide") for name in ("on_exit_hold", "leave_in_queue", "kill_sig")],
        *[(f"{name} = 1", "follows the job") for name in ("Cluster", "+NumJobStarts")],
        ("universe = grid", "workRoot"),
        ("initial_dir = /tmp/$(Process)", "spec.workingDir"),
        ("output = x.$(Cluster)", "streams"),
        ('+Out = "x"', "streams"),
        ("transfer_input_files = x", "shared folder"),
        ("noop_job = true", "no job"),
        ("request_cpus = 4", "contradicts spec.resources.cpu"),
        ("allowed_execute_duration = 4", "contradicts spec.timeLimit"),
    ],
)
def test_lines_that_would_break_a_promise_are_rejected(line, words):
    with pytest.raises(Refusal, match=words) as refusal:
        plan({"nativeArgs": [line], "resources": {"cpu": 1}, "timeLimit": "1h"})
    assert refusal.value.reason is Reason.REJECTED


def test_a_batch_name_is_dropped_with_a_notice():
    spec = {"nativeArgs": ["batch_name = mine"]}
    assert lines(spec) == [ONCE]
    assert "dropped" in plan(spec).notices[0]


def test_a_line_does_not_get_round_a_limit():
    with pytest.raises(Refusal, match=r"limits\.memory"):
        plan({"nativeArgs": ["+RequestMemory = 9999"]}, {"limits": {"memory": "1Gi"}})


def test_the_history_is_asked_once_for_ids_and_once_for_names():
    ids = [f"{number}.0" for number in range(1, 201)]
    handles = [
        Handle(token=TOKEN, namespace="lab", name="align", folder="/f", native_id=one)
        for one in [*ids, "1) || (1", None]
    ]
    by_id, by_name = map(shlex.split, HTCONDOR.history_steps(handles).values())
    assert by_id[2].startswith(f"member(ClusterId, {{{','.join(map(str, range(1, 201)))}}}) && ")
    assert by_id[3:5] == ["-match", "200"]
    assert by_name[2:4] == [f'regexp("{TOKEN}", JobBatchName)', "-since"]


def test_the_history_is_asked_for_elements_and_not_for_their_whole_array():
    handles = [Handle(token=TOKEN.task(n), namespace="lab", name="a", native_id=f"7.{n}") for n in (2, 5)]
    (step,) = map(shlex.split, HTCONDOR.history_steps(handles).values())
    wanted = 'member(ClusterId, {7}) && member(strcat(ClusterId, ".", ProcId), {"7.2","7.5"})'
    assert step[2:5] == [wanted, "-match", "2"]


def test_an_element_is_told_its_number():
    description = HTCONDOR.submit_files(replace(plan({}), array_size=3), "name")["job.sub"].splitlines()
    assert "executable = /usr/bin/env" in description
    assert "arguments = JOBFERRY_INDEX=$(Process) /bin/sh job.sh $(Cluster).$(Process)" in description
    assert description[-1] == "queue 3"


def test_paths_are_taken_over_and_amounts_are_read():
    native = ["output = o.$(Process)", "InitialDir = /d", "request_memory = 2GB", "allowed_job_duration = 60"]
    made = plan({"nativeArgs": native})
    assert (made.working_dir, made.asked_memory, made.asked_time) == ("/d", "2Gi", 60)
    assert made.native_words == native[2:]
    word = streams.shell_words(made, HTCondor.capabilities)["stdout"]
    assert subprocess.check_output(["/bin/sh", "-c", f"echo {word}"], env={"JOBFERRY_INDEX": "4"}) == b"o.4\n"


@pytest.mark.parametrize(
    ("slot", "expected"), [("TotalCpus = 64\nCpus = 4\nMemory = 2048\n", "4 2048"), ("", "1 0")]
)
def test_a_job_that_names_no_size_sees_that_of_its_slot(tmp_path, slot, expected):
    (tmp_path / "the ad").write_text(slot)
    script = "echo " + " ".join(f'"{expression}"' for expression in HTCondor.node_env.values())
    env = {"PATH": "/usr/bin:/bin", "_CONDOR_MACHINE_AD": str(tmp_path / "the ad")}
    assert subprocess.check_output(["sh", "-c", script], env=env, text=True).strip() == expected
