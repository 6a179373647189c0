"""A user's view of the API server in memory, with the same methods as for a real one."""

import base64
import copy
from types import SimpleNamespace

from jobferry.kube.client import ApiError
from tests.harness.cluster import GROUP, Namespace

_METHODS = {"get": "GET", "patch": "PATCH", "delete": "DELETE"}


class MemoryNamespace(Namespace):
    def __init__(self, server, timeline, name):
        super().__init__(None, name)
        self._server, self.wait, self.sleep = server, timeline.wait, timeline.sleep
        server.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.label(**{"kubernetes.io/metadata.name": name})

    def _path(self, plural):
        start = (
            f"/apis/{'/'.join(GROUP)}"
            if plural.startswith(("batch", "cron", "cluster", "backend"))
            else "/api/v1"
        )
        return (
            f"{start}/{plural}"
            if plural.startswith("cluster")
            else f"{start}/namespaces/{self.name}/{plural}"
        )

    def create(self, plural, body):
        self._server.request("POST", self._path(plural), body)

    def call(self, verb, plural, name, *body):
        try:
            return self._server.request(_METHODS[verb], f"{self._path(plural)}/{name}", *body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def secret(self, name, values):
        self._replace(
            "secrets", name, {key: base64.b64encode(text.encode()).decode() for key, text in values.items()}
        )

    def config_map(self, name, values):
        self._replace("configmaps", name, values)

    def _replace(self, plural, name, data):
        self.call("delete", plural, name)
        self.create(plural, {"metadata": {"name": name}, "data": data})

    def label(self, **labels):
        self.patch(labels=labels)

    def patch(self, **metadata):
        self._server.request("PATCH", f"/api/v1/namespaces/{self.name}", {"metadata": metadata})

    def statuses(self):
        return copy.deepcopy([job["status"] for job in self._server.all("batchjobs", self.name)])

    def events_of(self, name):
        events = self._server.all("events", self.name)
        return [SimpleNamespace(**event) for event in events if event["involvedObject"]["name"] == name]
