"""slurmrestd's later API versions, as Slurm's specification has them, and ARC's descriptions and ends."""

import contextlib
import json
import os
import re
import subprocess
import time
from dataclasses import replace
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from jobferry.backends.contract import Handle, Launch
from jobferry.backends.service import bundle
from jobferry.backends.service.arc import replies as arc
from jobferry.backends.service.arc import xrsl
from jobferry.backends.service.slurmrest import replies, requests
from jobferry.errors import Refusal
from jobferry.jobscript.job_files import shell_path
from jobferry.lifecycle.evidence import Claim, Stage
from jobferry.plan.builder import make_plan
from jobferry.plan.resolved import ResolvedInput
from jobferry.transport.http import pause_for
from tests.unit.builders import TOKEN, backend_spec, ending, job

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["set", "number", "status", "signal", "id", "return_code"]), inner, max_size=3
        )
    ),
    max_leaves=6,
)


def number(value):
    return {"set": True, "infinite": False, "number": value}


def launch(traits, **spec):
    handle = Handle(token=TOKEN, namespace="lab", name="align", folder="~/r/jobs/lab/align-01234567")
    return Launch(handle=handle, plan=make_plan(job(**spec), traits.spec, traits.capabilities))


def slurm_job(shape=replies.Job, **fields):
    return shape.model_validate_json(
        json.dumps({"job_id": 7, "name": TOKEN, "nodes": "n1", **fields})
    ).observation()


@pytest.mark.parametrize(
    ("version", "fields"),
    [
        (
            38,
            {"nodes": 2, "gres": "gpu:1", "time_limit": 2, "no_requeue": True, "begin_time": "uts4000000000"},
        ),
        (39, {"minimum_nodes": 2, "tres_per_node": "gres:gpu:1", "requeue": False, "begin_time": 4 * 10**9}),
        (42, {"maximum_nodes": 2, "tres_per_node": "gres/gpu:1", "time_limit": number(2), "script": "text"}),
        (45, {"memory_per_node": number(1024), "begin_time": number(4 * 10**9), "qos": "high"}),
    ],
)
def test_a_submission_has_the_form_of_its_version(version, fields):
    traits = requests.Traits(backend_spec())
    spec = {
        "resources": {"nodes": 2, "gpu": 1, "memory": "1Gi"},
        "timeLimit": "61s",
        "nativeArgs": ["-q high"],
    }
    body = requests.submission(version, traits, launch(traits, **spec).plan, "name", "text")
    assert {name: body["job"].get(name) for name in fields} == fields
    assert ("script" in body) == (version < 40)


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"job_state": "FAILED", "exit_code": 3 << 8}, ("Error", 3, None)),
        ({"job_state": "FAILED", "exit_code": number(137 << 8)}, ("Error", 137, None)),
        (
            {"job_state": ["FAILED"], "exit_code": {"status": ["ERROR"], "return_code": number(3)}},
            ("Error", 3, None),
        ),
        (
            {"job_state": ["FAILED"], "exit_code": {"status": ["SIGNALED"], "signal": {"id": number(9)}}},
            ("Error", 137, "SIGKILL"),
        ),
        ({"job_state": ["COMPLETED"], "end_time": number(10**9)}, ("Completed", 0, None)),
        ({"job_state": ["COMPLETED", "COMPLETING"]}, None),
        ({"job_state": ["OUT_OF_MEMORY"]}, ("OOMKilled", 255, None)),
        ({"job_state": "FAILED", "comment": "jobferry-exit 1|id 8|code 0|end"}, ("Error", 255, None)),
        (
            {"job_state": "TIMEOUT", "comment": "jobferry-exit 1|id 7|code 0|end"},
            ("DeadlineExceeded", 255, None),
        ),
    ],
)
def test_each_version_of_an_end_reads_the_same(fields, outcome):
    assert ending(slurm_job(**fields)) == outcome


def test_accountings_exit_code_never_counts():
    wrong = {"state": {"current": "FAILED"}, "exit_code": {"status": "SUCCESS", "return_code": 0}}
    assert ending(slurm_job(replies.PastJob, **wrong)) == ("Error", 255, None)
    told = {"job": "jobferry-exit 1|id 7|code 3|end"}
    assert ending(slurm_job(replies.PastJob, **wrong, comment=told)) == ("Error", 3, None)


def test_only_a_job_that_never_had_a_node_is_sealed():
    gated = {"eligible_time": number(replies.GATE), "nodes": ""}
    assert slurm_job(job_state=["PENDING"], **gated).gated
    swept, ran = slurm_job(job_state=["CANCELLED"], **gated), slurm_job(job_state=["CANCELLED"])
    assert (swept.claim, swept.removed_while_gated, ran.claim, ran.removed_while_gated) == (
        Claim.SEALED,
        True,
        Claim.HELD,
        False,
    )


@given(st.dictionaries(st.sampled_from(list(replies.Job.model_fields)), JSON, max_size=3))
def test_an_odd_job_is_refused_or_is_no_success(fields):
    with contextlib.suppress(ValidationError):
        outcome = ending(slurm_job(**{"job_state": "FAILED"} | fields))
        assert not outcome or outcome[1] != 0


def test_the_versions_come_from_the_servers_paths():
    paths = ["/slurm/v0.0.41/jobs/", "/slurm/v0.0.43/jobs/state/", "/slurmdb/v0.0.41/jobs/", "/openapi/v3"]
    found = replies.Paths(paths=dict.fromkeys(paths))
    assert (found.versions("slurm"), found.versions("slurmdb")) == ({41, 43}, {41})


@given(TEXT.filter(bool))
def test_a_queues_name_stays_one_text_of_xrsl(queue):
    text = xrsl.description(launch(xrsl.Traits(backend_spec()), queue=queue))
    relations = re.findall(r'\((\w+)="((?:[^"]|"")*)"\)', text)
    assert [value.replace('""', '"') for name, value in relations if name == "queue"] == [queue]


def test_native_args_are_single_relations_that_break_no_promise():
    traits = xrsl.Traits(backend_spec())
    text = xrsl.description(
        launch(traits, nativeArgs=["runTimeEnvironment >= ENV/GPU-1", '(notify="e a@b.c")'])
    )
    assert text.endswith('(runtimeenvironment>="ENV/GPU-1")\n(notify="e a@b.c")\n')
    for word in ('(rerun="2")', '(opsys="a")(executable="b")', "--hold"):
        with pytest.raises(Refusal, match="one relation"):
            launch(traits, nativeArgs=[word])


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ("LRMS error: (271) Job killed: vmem", "OOMKilled"),
        ("LRMS error: (-1) Job timeout", "DeadlineExceeded"),
        ("LRMS error: (-1) Node fail", "NodeLost"),
        ("LRMS error: (-1) Job was cancelled", "Cancelled"),
        ("LRMS error: (3) Job finished with wrong exit code - 3 != 0", "Error"),
    ],
)
def test_the_words_of_arcs_batch_system_give_the_reason(error, reason):
    activity = arc.Activity.model_validate({"State": "arcrest:FAILED", "Error": error})
    assert ending(arc.ended("id", activity))[0] == reason


def test_an_arc_job_that_gave_up_at_its_gate_counts_for_nothing():
    waited = {"State": ["arcrest:FAILED"], "RestartState": ["nordugrid:PREPARING"]}
    seen = arc.ended(
        "id", arc.Activity.model_validate(waited | {"Error": "User file: /gate - Timeout waiting"})
    )
    assert (seen.stage, seen.claim, seen.removed_while_gated) == (Stage.ENDED, Claim.SEALED, True)


@settings(max_examples=15)
@given(root=TEXT.filter(lambda text: "/" not in text), word=TEXT)
def test_a_bundle_runs_its_command_once_in_any_root(tmp_path_factory, root, word):
    home, traits = tmp_path_factory.mktemp("home"), xrsl.Traits(backend_spec())
    one = launch(traits, script='printf "[%s]" "$1" >>~/ran; exit 3', args=[word])
    text = bundle.script(traits, one, root=shell_path(f"~/r{root}"))
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "JOBFERRY_NODE_DIR": str(home)}
    assert [subprocess.run(["sh", "-c", text], env=env).returncode for _ in range(2)] == [3, 255]
    assert (home / "ran").read_bytes().decode() == f"[{word}]"


def test_a_bundle_removes_an_input_from_a_secret_even_from_a_read_only_folder(tmp_path):
    traits = requests.Traits(backend_spec())
    wanted = {"path": "key", "secretKeyRef": {"name": "api", "key": "key"}}
    one = launch(traits, script="cp key result; echo more >>result; chmod a-w .", inputs=[wanted])
    sources = [ResolvedInput(input=one.plan.job.spec.inputs[0], content=b"sesame")]
    plan = replace(one.plan, resolved=replace(one.plan.resolved, sources=sources))
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    text = bundle.script(traits, replace(one, plan=plan), root='"$HOME"')
    env = {"HOME": str(tmp_path), "SLURM_JOB_ID": "7", "PATH": "/usr/bin:/bin"}
    subprocess.run([*as_a_user, "sh"], input=text, text=True, env=env, check=True)
    assert [path.name for path in tmp_path.glob("jobs/*/*/run-1/*")] == ["result"]


def test_a_bundles_time_limit_counts_from_the_start_in_its_record(tmp_path):
    slow = tmp_path / "ln"
    slow.write_text('#!/bin/sh\nsleep 2; exec /bin/ln "$@"\n')
    slow.chmod(0o755)
    traits = xrsl.Traits(backend_spec())
    text = bundle.script(traits, launch(traits, command=["sleep", "600"]), root='"$HOME"', time_limit=1)
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin", "JOBFERRY_NODE_DIR": str(tmp_path)}
    subprocess.run(["sh", "-c", text], env=env, timeout=60)
    assert "interrupted TERM" in next(tmp_path.glob("jobs/**/exit")).read_text()


def test_a_bundle_pulls_an_image_into_the_jobs_folder(tmp_path):
    program = tmp_path / "apptainer"
    program.write_text('#!/bin/sh\nfor word; do case $word in *.sif*) touch "$word" ;; esac; done\n')
    program.chmod(0o755)
    traits = xrsl.Traits(backend_spec(apptainer={"program": str(program)}))
    text = bundle.script(traits, launch(traits, image="busybox"), root='"$HOME"')
    env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "JOBFERRY_NODE_DIR": str(tmp_path)}
    assert subprocess.run(["sh", "-c", text], env=env).returncode == 0
    assert list(tmp_path.glob("jobs/lab/align-01234567/image-*.sif"))


def test_retry_after_is_seconds_or_a_date():
    assert [pause_for(text) for text in ("120", "9" * 30, "", "soon", formatdate(0))] == [120, 3600, 5, 5, 5]
    assert 300 < pause_for(formatdate(time.time() + 600, usegmt=True)) <= 600


def test_a_report_outlasts_a_controller_that_is_down(tmp_path):
    program = tmp_path / "scontrol"
    program.write_text('#!/bin/sh\n[ -e down ] || { : >down; exit 1; }\nprintf %s "$3" >said\n')
    program.chmod(0o755)
    script = f'report() {{\n{requests.REPORT}\n}}; report "a|b\nc"'
    subprocess.run(["sh", "-c", script], cwd=tmp_path, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, check=True)
    assert (tmp_path / "said").read_text().rstrip("|") == "comment=a/b|c"
