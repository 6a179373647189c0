"""The campaign of manifests/examples, with the first twelve rows of its sheet."""

import importlib
import shutil
from pathlib import Path

import pytest

from tests.harness.cluster import Job
from tests.harness.waiting import PATIENCE

EXAMPLE = Path(__file__).parents[2] / "manifests/examples/campaign"


def rewrite(path, change):
    path.write_text(change(path.read_text()))


@pytest.mark.parametrize(
    "kind", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("slurm", "sge")]
)
def test_one_edited_line_runs_only_what_failed(servers, namespace, tmp_path, kind):
    site = servers.target(importlib.import_module(f"tests.targets.{kind}").TARGET)
    folder, copy = site.folder(), shutil.copytree(EXAMPLE, tmp_path / "examples/campaign")
    shutil.copytree(EXAMPLE.parents[1] / "kustomize", tmp_path / "kustomize")
    site.backend(namespace, "slurm")
    rewrite(copy / "samples.csv", lambda text: "".join(text.splitlines(keepends=True)[:13]))
    rewrite(copy / "jobs.yaml", lambda text: text.replace("~/campaign", folder))
    rewrite(copy / "align.sh", lambda text: text.replace("set -e", 'set -e; echo "$sample" >>starts'))
    align, merge = (Job(namespace, "batchjobs", name) for name in ("align", "merge"))

    namespace.kubectl("apply", "-k", str(copy))
    assert align.outcome(PATIENCE * 3)[0] == "OOMKilled"
    assert (align.status["tasks"]["progress"], align.status["tasks"]["failedIndexes"]) == ("10/12", "5,11")
    assert merge.outcome() == ("DependencyFailed", 255)
    before = site.login.read(f"{folder}/starts").split()
    assert sorted(before.count(name) for name in set(before)) == [1] * 7 + [2] * 3 + [3] * 2

    rewrite(copy / "jobs.yaml", lambda text: text.replace("maxMemory: 400Mi", "maxMemory: 800Mi"))
    namespace.kubectl("apply", "-k", str(copy))
    merge.until(lambda status: status["reason"] == "Completed", PATIENCE * 3)
    assert set(site.login.read(f"{folder}/starts").split()[len(before) :]) == {"S0005", "S0011"}
    assert site.output(merge) == "12 merged.txt\n"
    assert "aligned S0000" in site.login.sh(f"cat {folder}/logs/align_[01].out", check=False)
