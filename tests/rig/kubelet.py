"""Plays the node: a pod whose gate is lifted gets the status of a real pod that exited with 3."""

import json
from pathlib import Path

from jobferry.kube.client import PODS

_ENDED = json.loads((Path(__file__).parents[1] / "recordings/pod/exit3.json").read_text())


class StubKubelet:
    def __init__(self, server, timeline):
        self._server, self._timeline = server, timeline
        self.started = []
        """The UID of each pod that has run."""
        server.watchers.append(self._watch)

    def _watch(self, plural, pod, gone):
        uid = pod["metadata"]["uid"]
        if plural != "pods" or gone or "nodeName" in pod["spec"]:
            return
        if not (pod["spec"].get("schedulingGates") or uid in self.started):
            self.started.append(uid)
            path = f"{PODS.path_of(pod)}/status"
            self._timeline.call_later(1, self._server.request, "PUT", path, {"status": _ENDED})
