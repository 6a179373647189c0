"""What each tool makes of an object. Argo CD and Helm's kstatus are run; Argo Workflows' rule is restated."""

import json
import re
import secrets
import tempfile
from pathlib import Path

from jobferry.sandbox import commands
from tests.gitops.examples import FOLDER, STEP
from tests.harness.waiting import eventually
from tests.install.chart import helm, write_chart
from tests.servers import argocd
from tests.servers.definitions import loose_definition

_SNAPSHOT = {"apiVersion": "tests.jobferry.dev/v1", "kind": "Snapshot"}


def argo_cd(body):
    """The health and the message that Argo CD gets from the shipped checks."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "object.json").write_text(json.dumps(body))
        command = ("admin", "settings", "resource-overrides", "health", f"{home}/object.json")
        settings = f"--argocd-cm-path={FOLDER / 'argocd/health.yaml'}"
        said = commands.output([argocd.programs() / "argocd", *command, settings], {"HOME": home})
    return re.fullmatch(r"STATUS: (\w+)\nMESSAGE: (.*)\n", said, re.DOTALL).groups()


def kstatus(namespace, bodies):
    """The status of each object, from `helm install --wait`.

    Helm judges only what is in a cluster, so it gets snapshots, of a kind that no operator changes.
    """
    namespace.apply(loose_definition(*_SNAPSHOT.values()))
    namespace.kubectl("wait", "--for=condition=Established", "crd/snapshots.tests.jobferry.dev")
    release = f"judged-{secrets.token_hex(3)}"
    snapshots = {f"{release}-{place}": body for place, body in enumerate(bodies)}
    documents = [_snapshot(name, body) for name, body in snapshots.items()]
    if deleted := [one for one in documents if one["metadata"]["finalizers"]]:
        namespace.apply(*deleted)
        namespace.kubectl(
            "delete", "snapshots", "--wait=false", *(one["metadata"]["name"] for one in deleted)
        )

    def verdicts():
        """Helm names those that are not Current. One that it has not read yet is Unknown."""
        with tempfile.TemporaryDirectory() as folder:
            chart = write_chart(Path(folder), documents)
            options = (
                "--install",
                "--take-ownership",
                "--wait",
                "--timeout=3s",
                f"--namespace={namespace.name}",
            )
            done = helm("upgrade", release, chart, *options, env=namespace.cluster.control_plane.env)
        named = dict(re.findall(rf"({release}-\d+)\b.*? status: (\w+)", done.stderr))
        assert named or done.returncode == 0, done.stderr
        return "Unknown" not in named.values() and [named.get(name, "Current") for name in snapshots]

    return eventually(verdicts)


def _snapshot(name, body):
    """A new object is of generation 1, so its status is made to lag behind that as the original's does."""
    metadata, status = body["metadata"], body["status"]
    lag = metadata["generation"] - status["observedGeneration"]
    finalizers = ["tests.jobferry.dev/keep"] if "deletionTimestamp" in metadata else []
    own = {"name": name, "finalizers": finalizers}
    return {**_SNAPSHOT, "metadata": own, "status": status | {"observedGeneration": 1 - lag}}


def workflow_step(body):
    def terms(condition):
        for term in STEP["resource"][condition].split(","):
            path, wanted = re.fullmatch(r" *([\w.]+) *==? *(\w+) *", term).groups()
            value = body
            for name in path.split("."):
                value = value.get(name, {})
            yield value == wanted

    if any(terms("failureCondition")):
        return "Failed"
    return "Succeeded" if all(terms("successCondition")) else "Running"
