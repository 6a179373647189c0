"""Reads the YAML examples of the manual as whole manifests, so that tests can validate them."""

import re

import yaml

BACKEND_PAGES = ("batchbackend.md", "services.md", "virtual-nodes.md")
"""On these pages, an example that shows only a `spec` is a backend's. On the others it is a job's."""


def examples(page):
    """The text of each YAML block of a page. One that shows only a `spec` is completed to a manifest."""
    blocks = re.findall(r"^ *```ya?ml\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [completed(block, page) if block.startswith("spec:") else block for block in blocks]


def completed(block, page):
    if page.name in BACKEND_PAGES:
        kind, required = "ClusterBatchBackend", {"type": "slurm"}
    else:
        kind, required = "BatchJob", {"image": "busybox"}
    spec = required | yaml.safe_load(block)["spec"]
    return yaml.safe_dump(
        {"apiVersion": "jobferry.dev/v1", "kind": kind, "metadata": {"name": "example"}, "spec": spec}
    )
