"""`helm install --wait`, which judges a job with kstatus, as Flux does."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.cluster import Job, manifest
from tests.harness.waiting import PATIENCE, eventually
from tests.install.chart import helm, write_chart
from tests.targets.shell import ShellTarget

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("argocd")]


def test_helm_waits_for_a_job_and_fails_with_it(servers, namespace, tmp_path):
    def deploy(verb, script):
        chart = write_chart(tmp_path, [manifest("BatchJob", "step", {"backend": "site", "script": script})])
        options = ("--wait", f"--timeout={PATIENCE}s", f"--namespace={namespace.name}")
        return helm(verb, "pipeline", chart, *options, env=namespace.cluster.control_plane.env)

    def release_state():
        (secret,) = json.loads(namespace.kubectl("get", "secrets", "-l", "owner=helm", "-o", "json"))["items"]
        return secret["metadata"]["labels"]["status"]

    site, job = servers.target(ShellTarget), Job(namespace, "batchjobs", "step")
    site.backend(namespace)
    gate = f"{site.folder()}/go"
    with ThreadPoolExecutor() as threads:
        installing = threads.submit(deploy, "install", f"until test -e {gate}; do sleep 0.2; done; sleep 2")
        eventually(job.get)
        job.shows(phase="Running")
        assert (installing.done(), release_state()) == (False, "pending-install")
        site.login.write(gate, "")
        assert installing.result().returncode == 0, installing.result().stderr
    assert (job.status["phase"], release_state()) == ("Succeeded", "deployed")

    # The job's last success must not pass for that of its new spec.
    failed = deploy("upgrade", "exit 3")
    assert (failed.returncode, job.status["exitCode"]) == (1, 3)
    assert "BatchJob" in failed.stderr
    assert "status: Failed" in failed.stderr
