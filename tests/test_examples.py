"""The manifests that people copy, and the demo that runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import manual

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "manifests/examples/demo.sh"
DRY_RUN = ("create", "--dry-run=server", "--validate=strict", "--filename=-")


def manifests():
    for path in sorted(ROOT.glob("manifests/examples/**/*.yaml")):
        if path.name != "kustomization.yaml":
            yield pytest.param(path.read_text(), id=str(path.relative_to(ROOT)))
    # These quote other tools' kinds, and tests/gitops checks them.
    quoting = set(ROOT.glob("docs/guides/gitops/*.md"))
    for page in [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - quoting)]:
        for number, block in enumerate(manual.examples(page), 1):
            yield pytest.param(block, id=f"{page.relative_to(ROOT)}-{number}")


@pytest.mark.parametrize("text", list(manifests()))
def test_the_api_server_accepts_the_manifest(cluster, text):
    assert "created (server dry run)" in cluster.kubectl(*DRY_RUN, stdin=text)


def test_the_dry_run_refuses_a_misspelt_field(cluster):
    text = (DEMO.parent / "hello.yaml").read_text().replace("timeLimit", "timelimit")
    assert 'unknown field "spec.timelimit"' in cluster.control_plane.run(*DRY_RUN, stdin=text).stderr


@pytest.mark.servers
def test_the_demo_shows_each_kind_of_ending():
    command = [sys.executable, "-m", "jobferry", "sandbox", "--", "sh", DEMO]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-1] == "Every job ended as expected.", done.stderr
    for reason in ("Completed", "Error", "OOMKilled", "DeadlineExceeded", "PrivilegedDenied"):
        assert re.search(rf" (Succeeded|Failed) +{reason} ", done.stdout), done.stdout + done.stderr


def demo(directory, parts, **env):
    """The demo's exit code and lines, with a kubectl for which every job succeeds."""
    kubectl = directory / "kubectl"
    kubectl.write_text("#!/bin/sh\necho Completed/0\n")
    kubectl.chmod(0o755)
    env |= {"PATH": f"{directory}:{os.environ['PATH']}", "JOBFERRY_SANDBOX_PARTS": parts}
    done = subprocess.run(["sh", DEMO], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout.splitlines()


def test_the_demo_names_what_it_leaves_out_and_fails_on_a_wrong_ending(tmp_path):
    code, lines = demo(tmp_path, "slurm")
    assert (code, lines[-1]) == (1, "The demo failed. Ended wrongly: exit-3 time-limit.")
    assert "exit-3 should have ended as Error/3, but shows Completed/0" in lines
    assert "Leaving out pod-privileged: this sandbox has no pods" in lines


def test_the_demo_fails_without_a_part_that_should_work(tmp_path):
    code, lines = demo(
        tmp_path,
        "shell",
        JOBFERRY_SANDBOX_FAILED="Slurm (sshd ended: $HOME *)",
        JOBFERRY_SANDBOX_UNAVAILABLE="pods (it needs root)",
    )
    assert code == 1
    assert lines[-1] == (
        "The demo failed. Left out, although it should work here: Slurm (sshd ended: $HOME *)."
        " Left out, because it cannot work here: pods (it needs root)."
    )


def test_a_part_that_cannot_work_is_named_last_and_is_no_failure(tmp_path):
    code, lines = demo(tmp_path, "shell", JOBFERRY_SANDBOX_UNAVAILABLE="pods (it needs root)")
    assert code == 0
    assert lines[-1] == (
        "Every job ended as expected. Left out, because it cannot work here: pods (it needs root)."
    )
