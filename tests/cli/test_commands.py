"""Each command, by a service account, on real Slurm and real pods."""

import hashlib
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from jobferry import Client
from jobferry.client import access
from tests.harness.cluster import Job, manifest
from tests.harness.waiting import eventually

TWICE = {"script": "echo try $JOBFERRY_ATTEMPT; [ $JOBFERRY_ATTEMPT = 2 ]", "retry": [{"limit": 1}]}


def test_run_streams_and_exits_with_the_code(namespace, site, cli):
    script = 'echo "$JOBFERRY_CPUS $A"; echo trouble >&2; exit 3'
    done = cli("run", "--backend=site", "--cpu=4", "--env=A=b=c", "--rm", "--", "sh", "-c", script, code=3)
    assert done.stdout == "4 b=c\n"
    assert "trouble" in done.stderr.splitlines()
    eventually(lambda: not namespace.statuses())
    assert "spec.resources.memory" in cli.refusal("run", "--memory=8GB", "true")
    printed = yaml.safe_load(cli("run", "--dry-run", "--name=a", "echo", "-n", "hi").stdout)
    assert (printed, namespace.statuses()) == (
        manifest("BatchJob", "a", {"command": ["echo", "-n", "hi"]}),
        [],
    )


def test_ctrl_c_cancels_a_run(namespace, site, cli):
    with cli.started("run", "--backend=site", "--name=a", "sh", "-c", "echo up; exec sleep 600") as running:
        assert running.stdout.readline() == "up\n"
        running.send_signal(signal.SIGINT)
        assert running.wait() == 130
    assert Job(namespace, "batchjobs", "a").outcome()[0] == "Cancelled"


def test_logs_by_attempt(namespace, site, cli):
    site.job(namespace, "a", **TWICE).result()
    assert cli("logs", "bj/a").stdout == "try 2\n"
    assert cli("logs", "a", "--attempt=1").stdout == "try 1\n"
    assert "no attempt 3" in cli.refusal("logs", "a", "--attempt=3")
    assert "no BatchJob b" in cli.refusal("logs", "b")


def test_an_array_is_waited_for_read_and_rerun_in_part(namespace, site, cli, tmp_path):
    script = """
        echo x >>turns; echo task $JOBFERRY_INDEX; cat turns
        [ $JOBFERRY_INDEX != 1 ] || [ $(wc -l <turns) = 2 ] || exit 7
    """
    site.job(namespace, "a", script=script, array={"count": 3})
    assert "Error" in cli("wait", "a", code=7).stderr
    assert "--index" in cli.refusal("logs", "a")
    cli("rerun", "--failed", "a")
    status = json.loads(cli("wait", "a", "-o", "json").stdout)["status"]
    assert (status["run"], status["tasks"]["succeeded"]) == (1, 3)
    assert cli("logs", "a", "--index=1", "-f").stdout == "task 1\nx\nx\n"
    cli("cp", "a:turns", tmp_path, "--index=2")
    assert (tmp_path / "turns").read_text() == "x\n"


def test_cancel_and_rerun(namespace, site, cli):
    job = site.job(namespace, "a", command=["seq", "5"], suspend=True)
    assert "Held" in cli.refusal("wait", "a", "--timeout=1s", code=124)
    assert yaml.safe_load(cli("cancel", "a", "-o", "yaml").stdout)["spec"]["cancel"]
    assert job.outcome()[0] == "Cancelled"
    job.patch({"suspend": False})
    cli("rerun", "a")
    assert job.outcome() == ("Completed", 0)
    assert cli("logs", "a", "--tail=2").stdout == "4\n5\n"


def test_cp_is_exact_and_stays_inside(namespace, site, cli, tmp_path):
    script = """
        mkdir -p out/empty; head -c 5000000 /dev/urandom >'out/a b+%é'; sha256sum <'out/a b+%é' >out/sum
        touch out/tool; chmod +x out/tool; ln -s .. out/up; printf 'a\\0b'
        mkdir -p work/deep; echo linked >work/deep/r; ln -s ../work/deep/r out/r; ln -s "$PWD/work" out/work
        ln -s /etc out/etc; ln -s absent out/dangling
    """
    site.job(namespace, "a", script=script).result()
    said = cli("cp", "a:out", tmp_path, code=1).stderr
    assert sorted(re.findall("Left out out/(.*?):", said)) == ["dangling", "etc", "up"]
    out = tmp_path / "out"
    assert sorted(path.name for path in out.iterdir()) == ["a b+%é", "empty", "r", "sum", "tool", "work"]
    cli("cp", "a:out/up/out/r", tmp_path)
    assert [path.read_text() for path in (out / "r", out / "work/deep/r", tmp_path / "r")] == ["linked\n"] * 3
    assert (out / "sum").read_text().startswith(hashlib.sha256((out / "a b+%é").read_bytes()).hexdigest())
    assert (out / "tool").stat().st_mode & 0o100
    assert "━" in cli.on_terminal("cp", "a:out/a b+%é", tmp_path / "again")
    assert "symbolic link" in cli.refusal("cp", "a:out/etc/passwd", tmp_path)
    assert "leaves the job's folder" in cli.refusal("cp", "a:../x", tmp_path)
    assert "There is no" in cli.refusal("cp", "a:absent", tmp_path)
    assert "binary" in cli.on_terminal("logs", "a")


def test_an_earlier_run_and_a_deleted_jobs_folder_can_be_read_and_then_removed(
    namespace, site, cli, tmp_path
):
    def listed():
        return {folder["job"]: folder for folder in json.loads(cli("folders", "site", "-o", "json").stdout)}

    namespace.secret("api", {"TOKEN": "hunter2"})
    job = site.job(namespace, "a", script="echo one | tee r", envFrom=[{"secretRef": {"name": "api"}}])
    site.job(namespace, "b", command=["false"]).result()
    job.result()
    job.patch({"script": "echo two | tee r"})
    token = job.result()["attempt"]["token"]
    assert [cli("logs", "a", f"--run={run}").stdout for run in (1, 2)] == ["one\n", "two\n"]
    assert "its latest is 2" in cli.refusal("logs", "a", "--run=3")
    cli("cp", "a:r", tmp_path, "--run=1")
    assert (tmp_path / "r").read_text() == "one\n"

    name = listed()["a"]["name"]
    assert "nor a log" in cli.refusal("folders", "site", f"--copy={name}:{token}/masks", "--to", tmp_path)
    assert "delete that first" in cli("folders", "site", "--remove", name, code=1).stderr
    assert "There is no folder" in cli.refusal("folders", "site", "--remove=../..")
    job.delete()
    job.gone()
    rows = {job: (one["state"], one["result"], one["size"] > 0) for job, one in listed().items()}
    assert rows == {"a": ("Deleted", "Completed", True), "b": ("InUse", "Error", True)}
    assert re.search(rf"{name} +[0-9.]+kB +\w+ +a +Completed +Deleted", cli("folders", "site").stdout)
    cli("folders", "site", "--copy", name, "--to", tmp_path)
    copies = [(tmp_path / name / path).read_text() for path in ("run-1/r", "run-2/r", f"{token}/stdout")]
    assert copies == ["one\n", "two\n", "two\n"]
    assert cli("folders", "site", "--remove-older-than=1h").stdout == ""
    assert cli("folders", "site", "--remove-older-than=0s").stdout == f"{name} removed\n"
    assert list(listed()) == ["b"]


def test_render_shows_what_is_then_submitted_without_secrets(namespace, site, cli):
    namespace.secret("api", {"token": "hunter2"})
    env = [{"name": "T", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}}]
    spec = {"backend": "site", "script": "echo hi", "env": env, "resources": {"cpu": 2}}
    text = yaml.safe_dump(manifest("BatchJob", "a", spec))
    shown = cli("render", "-", input=text).stdout
    assert "hunter2" not in shown
    assert all(part in shown for part in ("<secret api/token>", "sbatch", "--cpus-per-task=2"))
    assert namespace.statuses() == []
    assert "timeLimt" in cli.refusal("render", "-", input=f"{text}  timeLimt: 1h\n")

    attempt = namespace.job(spec, "a").result()["attempt"]
    files = json.loads(cli("render", "a", "-o", "json").stdout)["files"]
    for name, content in files.items():
        real = site.login.read(f"{attempt['placement']['folder']}/{attempt['token']}/{name}")
        masked = real.replace(attempt["token"], "jfxxxxxxxxxxxx").replace("hunter2", "<secret api/token>")
        assert content.replace("'<secret api/token>'", "<secret api/token>") == masked
    assert {"job.sh", "command", "script"} <= set(files)


def test_pods(namespace, pods, cli, tmp_path):
    pods.backend(namespace)
    pods.job(namespace, "a", **TWICE)
    assert cli("logs", "-f", "a").stdout.endswith("try 2\n")
    assert cli("logs", "a", "--attempt=1").stdout == "try 1\n"
    assert "spec.outputs" in cli.refusal("cp", "a:x", tmp_path)
    assert yaml.safe_load(cli("render", "a").stdout)["kind"] == "Pod"


def test_doctor_names_the_first_step_that_fails(namespace, slurm, cli):
    backend = slurm.backend(namespace, ssh={"user": "nobody-here"})
    *_, last = json.loads(cli("doctor", "site", "-o", "json", code=1).stdout)["steps"]
    assert (last["step"], last["result"], "authorized_keys" in last["remedy"]) == ("login", "failed", True)
    backend.patch({"ssh": {"user": slurm.login.ssh["user"]}})
    assert [line.split()[0] for line in cli("doctor", "site").stdout.splitlines()] == ["ok"] * 9
    eventually(lambda: not namespace.statuses())


@pytest.mark.parametrize(
    ("command", "fault", "step", "words"),
    [
        ("squeue", '"$real" "$@" | head -n 1; exit', "listing", "lists this user's jobs"),
        ("squeue", '"$real" "$@" | sed /jf/y/:/=/; exit', "test job", "0=0"),
        ("scancel", "exit 0", "cancel", "cancel command"),
    ],
    ids=["unlisted", "unreadable", "not-cancelled"],
)
def test_doctor_finds_a_listing_or_a_cancel_that_does_not_work(
    namespace, slurm, cli, command, fault, step, words
):
    shims = slurm.shims()
    shims.inject(command, fault)
    slurm.backend(namespace, setup=shims.setup)
    *_, last = json.loads(cli("doctor", "site", "--timeout=20s", "-o", "json", code=1).stdout)["steps"]
    shims.mend(command)
    assert (last["step"], last["result"]) == (step, "failed")
    assert words in last["message"] + last["remedy"]


def test_doctor_is_not_fooled_by_the_status_of_a_stopped_operator(namespace, operator, cli, monkeypatch):
    namespace.backend({"type": "pod"}).shows("Ready")
    operator.kill()
    monkeypatch.setenv("KUBECONFIG", str(cli.kubeconfig))
    monkeypatch.setattr(access, "_ANSWER_TIMEOUT", 0.2)
    with Client() as client:
        (step,) = client.doctor("site", timeout=1)
    assert (step.result, "Start `jobferry operator`" in step.remedy) == ("failed", True)


def test_completion_offers_commands_and_jobs(namespace, cli):
    for name in ("align", "sort"):
        namespace.job({"command": ["true"]}, name)

    def offered(*words):
        program = Path(sys.executable).with_name("kubectl_complete-jobferry")
        return subprocess.run([program, *words], env=cli.env, capture_output=True, text=True).stdout.split()

    assert offered("re") == ["results", "rerun", "render", "release"]
    assert offered("logs", "") == ["align", "sort"]
