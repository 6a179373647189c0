"""From a local folder to real Slurm and back, by a user who has no right to the site's key."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from jobferry import JobferryError, TimedOut
from jobferry.client import archives, copying
from tests.harness.cli import Cli

GUIDES = Path(__file__).parents[2] / "docs/guides"


def blocks(page, language):
    text = (GUIDES / page).read_text()
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.full
def test_the_tutorial_and_the_page_for_python_work_as_they_are_written(namespace, slurm, cli, tmp_path):
    slurm.backend(namespace, "hpc")
    programs = [Path(sys.executable).parent, Path(namespace.cluster.control_plane.kubectl).parent]
    env = cli.env | {"PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]])}

    def run(argv, folder):
        done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    making, five, *rest = blocks("tutorial.md", "sh")[2:]
    shown = run(["sh", "-ec", "\n".join([making, five, *rest])], tmp_path)
    assert [line.split()[0] for line in five.splitlines()] == ["jobferry"] * 5
    for line in ["Found 25 primes", "Found 1229 primes", *blocks("tutorial.md", "text")[-1].split()]:
        assert line in shown
    assert (tmp_path / "lists/large/primes.txt").read_text().endswith("9973")
    for code, printed in zip(blocks("python.md", "python"), blocks("python.md", "text"), strict=True):
        assert run([sys.executable, "-c", code], tmp_path / "primes") == printed


def test_a_sweep_goes_out_and_comes_back_inside_a_running_event_loop(site, client, project, tmp_path, capsys):
    script = 'echo "$name" >seen; echo "on $name"; [ "$name" != bad ] && mkdir out && echo "$value" >out/v'
    folder = project({"run.sh": script, "large": os.urandom(5_000_000), "secret": "", ".gitignore": "secret"})
    sheet = project({"s.csv": "\ufeffname;value\r\na/b;=1+1\r\nbad;2\r\nc;-3\r\n"}, "sheets") / "s.csv"
    options = {
        "backend": "site",
        "upload": folder,
        "items": sheet,
        "key": "name",
        "results": {"value": "out/v"},
    }

    async def notebook():
        return client.wait(client.run(["sh", "run.sh"], **options))

    job = asyncio.run(notebook())
    assert (job.status.tasks.failed_keys, job.status.usage.attempts) == (["bad"], 3)
    assert [[*row.values()] for row in client.results(job)] == [
        [0, "a/b", "=1+1", "=1+1", "Succeeded"],
        [1, "bad", "2", None, "Failed"],
        [2, "c", "-3", "-3", "Succeeded"],
    ]
    assert client.logs(job, failed=True) == "==> bad (index 1) <==\non bad\n"
    assert client.logs(job, key="a/b") == "on a/b\n"
    client.cp(job, "o*/*", tmp_path / "all", all_tasks=True)
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.glob("all/*/*/*")) == [
        "all/a%2Fb/out/v",
        "all/c/out/v",
    ]
    client.cp(job, ".", tmp_path / "one", index=2)
    assert (tmp_path / "one/large").read_bytes() == (folder / "large").read_bytes()
    assert ((tmp_path / "one/seen").read_text(), (tmp_path / "one/secret").exists()) == ("c\n", False)
    capsys.readouterr()
    assert client.upload(folder, "site") == job.spec.inputs[0].upload
    assert "Sent nothing" in capsys.readouterr().err

    client.rerun(job, keys=["c"])
    job = client.wait(job)
    assert (job.status.usage.attempts, job.status.tasks.progress) == (4, "2/3")


def test_submit_is_sbatch_from_the_current_folder(namespace, site, cli, project, tmp_path):
    script = '#!/bin/sh\n#SBATCH -J Tiles -a 1-3 -o %a.log\ncd "$SLURM_SUBMIT_DIR" && cat in && echo "$1"'
    folder = project({"job.sbatch": script, "in": "read "})
    done = cli("submit", "job.sbatch", "--backend=site", "--", "a b", cwd=folder)
    name = done.stdout.strip()
    assert (name[:6], "workingDir" in done.stderr) == ("tiles-", False)
    site.job(namespace, "other", command=["sh", "-c", "exit 5"])
    cli("wait", name, "other", code=5)
    cli("cp", f"{name}:*.log", tmp_path / "logs", "--all")
    assert [path.read_text() for path in tmp_path.glob("logs/*")] == ["read a b\n"] * 3


def test_an_upload_is_its_namespaces_alone(cluster, namespace, site, client, cli, project, tmp_path):
    other = cluster.namespace()
    site.backend(other).shows("Ready")
    stranger, folder = Cli.of_account(other, tmp_path, "bob"), project({"code": os.urandom(200_000)})
    digest = client.upload(folder, "site")
    try:
        job = site.job(other, command=["test", "-s", "code"], inputs=[{"path": ".", "upload": digest}])
        assert "lacks an upload" in job.shows(reason="MissingReference")["message"]
        assert digest not in stranger("folders", "site").stdout
        assert "There is no folder" in stranger.refusal("folders", "site", "--remove", digest)
        assert "not the name" in stranger.refusal("folders", "site", "--copy=../../uploads")
        assert "forbidden" in stranger.refusal("upload", folder, "--backend=site", "-n", namespace.name)
        assert "Sent 0.2 MB" in stranger("upload", folder, "--backend=site").stderr
        assert job.outcome() == ("Completed", 0)
        assert stranger("folders", "site", "--remove", digest).stdout == f"{digest} removed\n"
    finally:
        other.clear()
    assert [(one["name"], one["state"]) for one in client.folders("site")] == [(digest, "Unused")]


def test_an_upload_stays_while_a_job_needs_it_and_a_retry_keeps_the_jobs_changes(site, client, project):
    spec = {"suspend": True, "retry": [{"limit": 1}]}
    command = ["sh", "-c", 'echo x >>state; [ "$JOBFERRY_ATTEMPT" = 2 ]']
    job = client.run(
        command, backend="site", upload=project({"state": "0"}), results={"s": "state"}, spec=spec
    )
    digest = job.spec.inputs[0].upload
    assert "has not finished" in client.remove_folders("site", [digest])[digest]
    with pytest.raises(TimedOut, match="not finished in time"):
        client.wait(job, timeout=0)
    client.loop.call(lambda session: session.patch(job.metadata.name, {"suspend": False}))
    client.wait(job)
    assert client.results(job) == [{"s": "0x\nx", "state": "Succeeded"}]
    assert client.remove_folders("site", older_than=0) == {}
    assert client.remove_folders("site", [digest]) == {digest: None}


def test_a_backend_without_a_login_says_unsupported(namespace, client, project):
    namespace.backend({"type": "pod"}).shows("Ready")
    with pytest.raises(JobferryError, match="Unsupported: a backend of type pod takes no uploads"):
        client.run(["true"], backend="site", image="none", upload=project({"a": ""}))
    assert client.list() == []


def test_a_copy_that_breaks_off_goes_on_where_it_was(site, client, tmp_path, monkeypatch):
    script = "mkdir out; cd out; seq 50 | split -l 1; head -c 9000000 /dev/urandom >large; cksum <large"
    job = client.wait(client.run(["sh", "-c", script], backend="site"))
    asked, pieces, fetch = [], copying.pieces, archives.fetch

    async def breaking(access, where, path, offset):
        asked.append(offset)
        async for piece in pieces(access, where, path, offset):
            yield piece
            if len(asked) == 2:
                raise JobferryError("the link has gone")

    monkeypatch.setattr(copying, "pieces", breaking)
    monkeypatch.setattr(archives, "fetch", lambda *given: asked.append(len(given[2])) or fetch(*given))
    with pytest.raises(JobferryError, match="the link has gone"):
        client.cp(job, "out", tmp_path)
    assert not (tmp_path / "out/large").exists()
    client.cp(job, "out", tmp_path)
    assert (asked, len(os.listdir(tmp_path / "out"))) == ([50, 0, 0, 4 * 2**20], 51)
    with (tmp_path / "out/large").open() as large:
        assert subprocess.run(["cksum"], stdin=large, capture_output=True, text=True).stdout == client.logs(
            job
        )


@pytest.mark.full
def test_the_commands_for_arrays_print_tables_and_advice(site, cli):
    words = ["--backend=site", "--name=a", "--array=2", "--memory=1Gi", "--label=app=x", "--result=v=v"]
    cli("run", *words, "sh", "-c", "echo =$JOBFERRY_INDEX >v")
    assert cli("results", "a").stdout == "index,v,state\n0,'=0,Succeeded\n1,'=1,Succeeded\n"
    assert json.loads(cli("results", "a", "-o", "json").stdout)[1] == {
        "index": 1,
        "v": "=1",
        "state": "Succeeded",
    }
    assert re.search(r"Memory +\d+Mi +1Gi +\d+% +128Mi", cli("describe", "a").stdout)
    assert "no task with the index 2" in cli.refusal("rerun", "a", "--index=1-2")
    cli("rerun", "a", "--index=1")
    (job,) = json.loads(cli("wait", "-l", "app=x", "-o", "json").stdout)["items"]
    assert job["status"]["usage"]["attempts"] == 3
    assert "has the labels" in cli.refusal("wait", "-l", "app=y")


@pytest.mark.full
def test_run_packs_an_array(site, cli):
    words = ["run", "--backend=site", "--name=a", "--result=v=v"]
    command = ["sh", "-c", "echo $SLURM_JOB_ID >v"]
    assert "Only an array" in cli.refusal(*words, "--pack=slots=2", *command, code=2)
    assert "no 'slot'" in cli.refusal(*words, "--array=5", "--pack=slot=2", *command, code=2)
    assert "slots" in cli.refusal(*words, "--array=5", "--pack=slots=many", *command)
    cli(*words, "--array=5", "--pack=slots=2,timeLimit=5m", *command)
    rows = json.loads(cli("results", "a", "-o", "json").stdout)
    assert (len(rows), len({row["v"] for row in rows})) == (5, 1)
