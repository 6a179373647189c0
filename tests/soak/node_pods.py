"""A user who runs ordinary pods on a virtual node of the first site, and deletes some of them."""

import collections
import time
from dataclasses import dataclass

from jobferry.sandbox.directories import write_file
from tests.harness.cluster import Namespace
from tests.harness.pods import OVER, VirtualNode, add_claim, ending
from tests.servers.registry import Registry
from tests.soak import checker, plans
from tests.soak.checker import Finding
from tests.soak.workload import patiently

FLAGS = "--virtual-nodes", "127.0.0.1:0"
MOST_LIVE = 10
_SCRIPT = "echo start {name} >>/shared/pods; sleep {pause}; echo end {name} >>/shared/pods; exit {code}"
_OF_THE_FOLDER = ("full", "read-only")
# A fault is noted when it is over.
_LONGEST_FAULT = 30


@dataclass
class Pod:
    code: int
    created: float
    job: str = ""
    deleted: bool = False
    is_gone: bool = False
    result: tuple | None = None
    """The phase, the reason and the exit code that it first showed, and the ledger at that time."""
    ended: float = 0


class NodePods:
    def __init__(self, soak, servers, random):
        self._soak, self._random, self.pods = soak, random, {}
        self._ledger = write_file(soak.folder / "pods", "", 0o666)
        self._image = soak.enter_context(Registry(soak.folder)).push("busybox:1")
        self._programs = servers.apptainer().parent

    def add_backend(self, **pace):
        """Give the present cluster its node. The pods of an earlier one are lost with it."""
        namespace, site = self._soak.kubernetes.namespace, self._soak.sites[0]
        spec = site.spec(Namespace(namespace.cluster, "default")) | pace
        spec["setup"] += f"\nexport APPTAINER_NO_HTTPS=1 PATH=$PATH:{self._programs}"
        claim = {"namespace": namespace.name, "name": "shared", "path": str(self._soak.folder)}
        own = {"workRoot": str(site.work_root / "node"), "apptainer": {"args": ["--unsquash"]}}
        self._backend = namespace.cluster_backend(spec | own | {"virtualNode": {"claims": [claim]}})
        self._node = None
        add_claim(namespace)
        return self._backend

    def live(self):
        return [
            name for name, pod in self.pods.items() if not (pod.is_gone or (pod.result and not pod.deleted))
        ]

    def step(self):
        with self._soak.jobs.writing:
            self.refresh()
            live = self.live()
            if live and self._random.random() < 0.2:
                self._delete(self._random.choice(live))
            elif len(live) < MOST_LIVE:
                self._create()

    def refresh(self):
        if not self._node:
            self._node = VirtualNode(self._backend.namespace, self._backend, self._image, self._soak.folder)
        bodies = {body["metadata"]["name"]: body for body in self._node.pods()}
        for name, pod in self.pods.items():
            pod.is_gone = name not in bodies
            if body := bodies.get(name):
                pod.job = f"pod-{body['metadata']['uid']}"
                if body["status"]["phase"] in OVER and not pod.result:
                    pod.result, pod.ended = (*ending(body), self._ledger.read_text()), time.monotonic()

    def _create(self):
        name, code = f"p{len(self.pods)}", self._random.choice(plans.CODES)
        script = _SCRIPT.format(name=name, pause=self._random.choice([0, 2, 8]), code=code)
        self.pods[name] = Pod(code, time.monotonic())
        patiently(self._node.pod, script, None, {"name": name})

    def _delete(self, name):
        self.pods[name].deleted = True
        core, grace = self._backend.namespace.cluster.core, self._random.choice([0, 30])
        patiently(
            lambda: core.delete_collection_namespaced_pod(
                self._backend.namespace.name,
                field_selector=f"metadata.name={name}",
                grace_period_seconds=grace,
            )
        )

    def findings(self):
        lines = collections.Counter(self._ledger.read_text().splitlines())
        yield from (Finding("stuck", name, str(self._node.get(name))) for name in self.live())
        for name, pod in self.pods.items():
            if kind := fault_in(name, pod, lines[f"start {name}"], self._is_excused(pod)):
                yield Finding(
                    kind, pod.job, f"pod {name} exits with {pod.code}: {pod.result and pod.result[:3]}"
                )

    def _is_excused(self, pod):
        return pod.deleted or any(
            pod.created < moment < pod.ended + _LONGEST_FAULT
            if fault in _OF_THE_FOLDER
            else any(name.startswith("pod-") and pod.job.startswith(name) for name in names)
            for moment, fault, names in self._soak.jobs.harms
        )


def fault_in(name, pod, starts, is_excused):
    if starts > 1:
        return checker.TWICE
    if not pod.result:
        return None
    phase, reason, code, ledger = pod.result
    has_ended = f"end {name}\n" in ledger
    if phase == "Succeeded":
        return None if has_ended and pod.code == code == 0 else checker.FALSE_SUCCESS
    if has_ended and code == pod.code != 0:
        return None if reason == "Error" or is_excused else checker.WRONG_REASON
    return None if is_excused and code > 128 else checker.WRONG_CODE
