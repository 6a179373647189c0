import re

import pytest
import yaml

from tests.gitops.examples import FOLDER, ROOT


@pytest.mark.parametrize("name", ["argocd", "argo-workflows", "flux", "kueue"])
def test_a_page_quotes_its_examples_as_they_are(name):
    page = (ROOT / f"docs/guides/gitops/{name}.md").read_text()
    blocks = re.findall(r"^```yaml\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert blocks
    assert set(blocks) <= {path.read_text() for path in (FOLDER / name).rglob("*.yaml")}


def test_kueues_page_names_the_first_release_that_takes_its_example():
    first_release = {"kueue.x-k8s.io/v1beta2": "0.15"}
    (version,) = {one["apiVersion"] for one in yaml.safe_load_all((FOLDER / "kueue/queues.yaml").read_text())}
    assert f"Kueue {first_release[version]} or later" in (ROOT / "docs/guides/gitops/kueue.md").read_text()
