"""The admission policy that jobferry ships."""

from pathlib import Path

from tests.harness.pods import pod_spec
from tests.harness.waiting import eventually

POLICY = Path(__file__).parents[2] / "manifests/virtual-nodes/namespace-policy.yaml"


def create(node, name, dry_run=None, **spec):
    """Make a pod that names no class, and return its spec as stored."""
    body = {"metadata": {"name": name}, "spec": pod_spec(node.image, "echo there", **spec)}
    return node.namespace.cluster.core.create_namespaced_pod(node.namespace.name, body, dry_run=dry_run).spec


def send_namespace(node):
    cluster = node.namespace.cluster
    # The tests' release of Kubernetes has the policy in beta.
    cluster.kubectl("apply", "-f", "-", stdin=POLICY.read_text().replace("k8s.io/v1\n", "k8s.io/v1beta1\n"))
    cluster.kubectl(
        "label", "namespace", node.namespace.name, f"jobferry.dev/virtual-node={node.backend.name}"
    )
    eventually(lambda: create(node, "plain", "All").runtime_class_name)
