"""Runs the staging script as a site would, without an operator."""

import os
import subprocess

import pytest

from jobferry.backends.scheduler.slurm import Slurm
from jobferry.jobscript import transfers
from jobferry.jobscript.records import parse_report
from jobferry.plan.builder import make_plan
from jobferry.plan.resolved import ResolvedInput, ResolvedReferences
from tests.servers import web as web_server
from tests.unit.builders import backend_spec, job

# Root could read whatever a test has made unreadable.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


@pytest.fixture
def web():
    with web_server.serving() as server:
        yield server


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def stage(servers, tmp_path, work):
    """Takes inputs or outputs, the Secret `store` and the row of an array. Gives the report.

    `setup` is shell lines that run last, and `under` is a program that starts the shell.
    """

    def run(secret=None, row=None, setup="", under=AS_A_USER, run_tag="", **spec):
        for key, value in (secret or {}).items():
            (tmp_path / f"key.{key}").write_text(value)
        (what, entries), array = *spec.items(), {"array": {"count": 1}} if row else {}
        one = job(**{what: [entry | {"secretName": "store"} for entry in entries]}, **array)
        sources = [ResolvedInput(input=entry, run_tag=run_tag) for entry in one.spec.inputs]
        resolved = ResolvedReferences(sources=sources, credentials={"store": {}}, rows=[row] if row else [])
        plan = make_plan(one, backend_spec(), Slurm.capabilities, resolved)
        layout = transfers.Layout(
            content=str, keys=lambda _: f"{tmp_path}/key.", usual_mode="644", secret_mode=""
        )
        lines = [transfers.LIBRARY, transfers.assignments(plan, row or {}), transfers.functions(plan, layout)]
        script = tmp_path / "staging"
        script.write_text("\n".join([*lines, f"jf_work={work} jf_succeeded=1", setup, f"jf_stage jf_{what}"]))
        env = servers.curl().env | {"JOBFERRY_RETRY_PAUSES": "0 0", "AWS_EC2_METADATA_DISABLED": "true"}
        done = subprocess.run([*under, "/bin/sh", script], env=env, capture_output=True, text=True)
        print(done.stderr)
        return parse_report(done.stdout)

    return run
