"""A Kubernetes API server in memory. tests/cluster/test_memory_api.py holds it to the real one.

It has versions, generations, finalizers, the status subresource and owners, but no schemas and no rights.
"""

import asyncio
import copy
import itertools
import uuid

from jobferry import clock
from jobferry.api import names
from jobferry.kube.client import Api, ApiError

LATENCY = 0.005
_UNSEEN = {"observedGeneration": -1}


def parse(path):
    """The plural, the namespace, the name and the subresource."""
    parts = path.split("/")[4 if path.startswith("/apis/") else 3 :]
    namespace = ""
    if parts[0] == "namespaces" and len(parts) > 2:
        _, namespace, *parts = parts
    plural, name, part = [*parts, "", ""][:3]
    return plural, namespace, name, part


def merged(old, patch):
    """A JSON merge patch. Of a strategic merge, it knows only how to delete a list's item by name."""
    if isinstance(patch, list) and patch and isinstance(patch[0], dict) and "$patch" in patch[0]:
        return [item for item in old or [] if item["name"] != patch[0]["name"]] or None
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    both = old | {key: merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}


class MemoryServer:
    def __init__(self):
        self.objects = {}
        """By plural, namespace and name."""
        self.watchers = []
        """Each is called at once with the plural, the body, and whether the object is gone."""
        self._versions = itertools.count(1)

    def request(self, method, path, body=None):
        if path == "/version":
            return {"gitVersion": "v1.34.0"}
        plural, namespace, name, part = parse(path)
        body = copy.deepcopy(body)
        if method == "POST":
            answer = self._create((plural, namespace, body["metadata"]["name"]), body)
        elif not name:
            answer = {"items": self.all(plural, namespace), "metadata": {"resourceVersion": self._version()}}
        elif (key := (plural, namespace, name)) not in self.objects:
            raise ApiError(404, f'{plural} "{name}" not found')
        elif method == "GET":
            answer = self.objects[key]
        elif method == "DELETE":
            answer = self._delete(key, (body or {}).get("preconditions", {}))
        else:
            answer = self._update(key, body, only_status=part == "status")
        return copy.deepcopy(answer)

    def all(self, plural, namespace=""):
        return [body for key, body in self.objects.items() if key[0] == plural and namespace in ("", key[1])]

    def _version(self):
        return str(next(self._versions))

    def _create(self, key, body):
        if key in self.objects:
            raise ApiError(409, f"{key[0]} {key[2]} already exists")
        given = {"uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": _stamp()}
        body = merged({}, body)
        body["metadata"] |= given | ({"namespace": key[1]} if key[1] else {})
        if body.get("apiVersion") == names.API_VERSION:
            body["status"] = dict(_UNSEEN)
        return self._store(key, body)

    def _check(self, key, expected):
        for field in ("uid", "resourceVersion"):
            if expected.get(field) not in (None, self.objects[key]["metadata"][field]):
                raise ApiError(409, f"the {field} of {key[2]} has changed")

    def _update(self, key, body, *, only_status):
        self._check(key, body.get("metadata", {}))
        old = self.objects[key]
        new = copy.deepcopy(old)
        if only_status:
            new["status"] = merged({}, body["status"])
        else:
            new = merged(new, {field: value for field, value in body.items() if field != "status"})
        if not new["metadata"].get("finalizers", True):
            del new["metadata"]["finalizers"]
        new["metadata"]["generation"] += new.get("spec") != old.get("spec")
        return old if new == old else self._store(key, new)

    def _delete(self, key, preconditions):
        self._check(key, preconditions)
        body = copy.deepcopy(self.objects[key])
        if "deletionTimestamp" in body["metadata"]:
            return body
        body["metadata"] |= {"deletionTimestamp": _stamp(), "generation": body["metadata"]["generation"] + 1}
        return self._store(key, body)

    def _store(self, key, body):
        metadata = body["metadata"]
        metadata["resourceVersion"] = self._version()
        gone = "deletionTimestamp" in metadata and "finalizers" not in metadata
        self.objects[key] = body
        if gone:
            del self.objects[key]
        for watcher in self.watchers:
            watcher(key[0], body, gone)
        for other in list(self.objects) if gone else ():
            owners = self.objects.get(other, body)["metadata"].get("ownerReferences", [])
            if any(owner["uid"] == metadata["uid"] for owner in owners):
                self._delete(other, {})
        return body


class MemoryApi(Api):
    """The operator's client. It calls `intercept` before and after each request."""

    namespace = "jobferry"

    def __init__(self, server, intercept):
        self._server, self._intercept = server, intercept

    async def _request(self, method, path, body=None, content_type="", query=None):
        await asyncio.sleep(LATENCY)
        self._intercept("before", method, path, body)
        answer = self._server.request(method, path, body)
        self._intercept("after", method, path, body)
        await asyncio.sleep(LATENCY)
        return answer

    async def stream(self, path, query, headers=None):
        """The pods of the rig write nothing."""
        yield b""


def _stamp():
    return clock.now().strftime("%Y-%m-%dT%H:%M:%SZ")
