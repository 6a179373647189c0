"""The operator is away for ten minutes under a virtual node's pods: `make node-outage`.

That is twice as long as Kubernetes leaves pods on a silent node. The Node is deleted meanwhile, as a cloud's
controller would do. Half of the commands end during the outage, and half after it.
"""

import sys
import time
from pathlib import Path

from tests.harness.pods import Site, ending
from tests.harness.servers import Servers
from tests.harness.waiting import eventually
from tests.targets.slurm import SlurmTarget

PODS = 10
SCRIPT = """
i=$JOB_COMPLETION_INDEX; echo $i >>/shared/ledger
until [ -e /shared/gate-$((i % 2)) ]; do sleep 3; done; echo "done $i"; exit $i"""


def main(seconds):
    with Servers() as servers, Site(servers) as site:
        operator, namespace = servers.operator(), servers.cluster().namespace()
        operator.start(*site.flags)
        node = site.node(namespace, servers.target(SlurmTarget))
        node.job(
            "all",
            SCRIPT,
            completions=PODS,
            parallelism=PODS,
            completionMode="Indexed",
            backoffLimitPerIndex=0,
        )
        bound = node.pod(f"JOB_COMPLETION_INDEX={PODS}{SCRIPT}", runtimeClassName=None, nodeName=node.name)
        ledger = Path(node.folder, "ledger")
        eventually(
            lambda: [pod["status"]["phase"] for pod in node.pods()] == ["Running"] * (PODS + 1), patience=300
        )
        eventually(lambda: ledger.exists() and len(ledger.read_text().split()) == PODS + 1, patience=300)
        names = [pod["metadata"]["name"] for pod in node.pods()]

        operator.kill()
        Path(node.folder, "gate-0").touch()
        time.sleep(seconds / 2)
        taints = namespace.kubectl("get", "node", node.name, "-o", "jsonpath={.spec.taints[*].key}")
        namespace.kubectl("delete", "node", node.name, "--wait=false")
        time.sleep(seconds / 2)
        assert "node.kubernetes.io/unreachable" in taints
        assert [
            pod["metadata"]["name"] for pod in node.pods() if "deletionTimestamp" not in pod["metadata"]
        ] == names
        operator.start(*site.flags)
        Path(node.folder, "gate-1").touch()

        codes = {name: ending(node.ended(name))[2] for name in names}
        assert (sorted(codes.values()), codes[bound]) == ([*range(PODS + 1)], PODS), codes
        assert all(node.logs(name) == f"done {code}\n" for name, code in codes.items())
        assert sorted(map(int, ledger.read_text().split())) == [*range(PODS + 1)]
        assert len(node.pods()) == PODS + 1
        print(
            f"After {seconds} s without the operator, each of {PODS + 1} pods ran once and shows its own code"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 600)
