"""Runs Helm. `python -m tests.install.chart` writes the files that are made from the chart or for it."""

import re
import tempfile
from pathlib import Path

import yaml

from jobferry import crds
from jobferry.sandbox import commands, conda

ROOT = Path(__file__).parents[2]
CHART = ROOT / "manifests/chart"
_HEAD = "# `make manifests` writes this file from the chart.\n"


def helm(*arguments, env=None):
    program = conda.install("helm", ["kubernetes-helm 4.*"]) / "helm"
    with tempfile.TemporaryDirectory() as home:
        return commands.run([program, *arguments], {"HOME": home, **(env or {})})


def write_chart(folder, documents):
    """Makes the folder a chart that installs these objects as they are."""
    (folder / "templates").mkdir(exist_ok=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: objects, version: 1.0.0}\n")
    (folder / "objects.yaml").write_text(yaml.safe_dump_all(documents))
    (folder / "templates/objects.yaml").write_text('{{ .Files.Get "objects.yaml" }}\n')
    return folder


def rendered(*values, namespace="jobferry-system"):
    options = (f"--set={value}" for value in values)
    done = helm("template", "jobferry", CHART, f"--namespace={namespace}", "--kube-version=1.34.0", *options)
    assert done.returncode == 0, done.stderr
    return re.sub(r"^(# Source: .*)?\n", "", done.stdout, flags=re.MULTILINE)


def generated():
    alone = rendered(
        "crds.install=false", "singleNamespace=true", "userRoles.create=false", namespace="default"
    )
    return {
        CHART / "crds.yaml": "# `make manifests` writes this file.\n" + crds.to_yaml(*crds.definitions()),
        ROOT / "manifests/operator/operator.yaml": _HEAD + rendered("crds.install=false"),
        ROOT / "manifests/single-namespace/operator.yaml": _HEAD + alone,
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
