"""Turns a pod into the BatchJob that runs it."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from jobferry.api import names, units
from jobferry.api.backend import ClusterBatchBackend
from jobferry.errors import Refusal
from jobferry.kube.client import CONFIG_MAPS, SECRETS, Object, Resource
from jobferry.virtual_nodes import downward
from jobferry.virtual_nodes.accepted import is_default_token
from jobferry.virtual_nodes.node_objects import GPUS

TERMINATION_LOG = "termination-log"
"""In the job's working folder."""
Referenced = Mapping[tuple[Resource, str], Object | None]
"""The ConfigMaps and Secrets that a pod names, or None for each that does not exist."""
_CONTAINER = "spec.containers[0]"
_ANNOTATIONS = {"queue": "queue", "account": "account", "time-limit": "timeLimit"}
_DURATION = r"([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+"


class Absent(Exception):
    """A ConfigMap or a Secret that the pod needs does not exist yet."""


def job_name(pod: Object) -> str:
    return f"pod-{pod['metadata']['uid']}"


def references(pod: Object) -> set[tuple[Resource, str]]:
    """List what `batch_job` has to see: a volume's keys, and the type of each Secret."""
    container = pod["spec"]["containers"][0]
    secrets = [
        *(one.get("valueFrom", {}).get("secretKeyRef") for one in container.get("env", [])),
        *(one.get("secretRef") for one in container.get("envFrom", [])),
    ]
    found = {(SECRETS, one["name"]) for one in secrets if one}
    for _, volume in _mounted(pod):
        for source in _projections(volume):
            found |= {(SECRETS, _name(source["secret"]))} if "secret" in source else set()
            found |= {(CONFIG_MAPS, source["configMap"]["name"])} if "configMap" in source else set()
    return found


def batch_job(pod: Object, backend: ClusterBatchBackend, referenced: Referenced) -> Object:
    """Build the job, suspended. Raises `Absent`, or `Refusal` with the path of a field."""
    metadata, container = pod["metadata"], pod["spec"]["containers"][0]
    parts = _Parts(pod, backend, referenced)
    for path, volume in _mounted(pod):
        parts.add_volume(path, volume)
    parts.files.append({"path": TERMINATION_LOG})
    message_path = container.get("terminationMessagePath", "/dev/termination-log")
    parts.mounts.append({"source": TERMINATION_LOG, "mountPath": _absolute(message_path)})
    spec = {
        "backend": backend.metadata.name,
        "backendKind": names.CLUSTER_BACKEND,
        "suspend": True,
        "updatePolicy": "Ignore",
        # An edit could run its command again.
        "immutable": True,
        # Its folder holds only the log, which goes with a pod.
        "deletionPolicy": backend.spec.defaults.deletion_policy or "Delete",
        "privileged": container.get("securityContext", {}).get("privileged", False),
        **{name: container[name] for name in ("image", "command", "args") if name in container},
        "env": [*parts.variables()],
        "envFrom": [
            one
            for one in container.get("envFrom", [])
            if "secretRef" not in one or parts.has(one["secretRef"])
        ],
        "inputs": parts.inputs,
        "container": {
            **({"workingDir": _absolute(container["workingDir"])} if "workingDir" in container else {}),
            "mounts": parts.mounts,
            "files": parts.files,
            "expandVariables": True,
            "mergeStreams": True,
        },
        **_requests(pod),
    }
    owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
    # A pod from a backup has a new UID, and may have run under its old one.
    restored = {
        name: text for name, text in metadata.get("labels", {}).items() if name == names.RESTORED_LABEL
    }
    own = {
        "name": job_name(pod),
        "labels": {names.POD_LABEL: metadata["uid"], **restored},
        "ownerReferences": [owner | {"controller": True}],
    }
    return {"apiVersion": names.API_VERSION, "kind": names.JOB, "metadata": own, "spec": spec}


def _requests(pod: Object) -> Object:
    """Work out what the scheduler is asked for. Of a request and a limit, the job gets the limit."""
    annotations = pod["metadata"].get("annotations", {})
    given = pod["spec"]["containers"][0].get("resources", {})
    amounts = given.get("requests", {}) | given.get("limits", {})
    cpu, memory = units.amount(amounts.get("cpu", 0)), units.mebibytes(amounts.get("memory", 0))
    resources = {
        "cpu": cpu and f"{math.ceil(cpu * 1000)}m",
        "memory": memory and units.format_mebibytes(memory),
        "gpu": int(sum(units.amount(amounts.get(name, 0)) for name in GPUS)),
        "gpuModel": annotations.get(f"{names.GROUP}/gpu-model"),
    }
    spec = {field: annotations.get(f"{names.GROUP}/{name}") for name, field in _ANNOTATIONS.items()}
    if (limit := spec["timeLimit"]) and not re.fullmatch(_DURATION, limit):
        raise Refusal(f"metadata.annotations['{names.GROUP}/time-limit'] (give a duration such as 1h30m)")
    deadline = pod["spec"].get("activeDeadlineSeconds")
    if deadline and not (limit and units.seconds(limit) < deadline):
        spec["timeLimit"] = units.format_duration(deadline)
    spec["resources"] = {name: amount for name, amount in resources.items() if amount}
    return {name: value for name, value in spec.items() if value}


@dataclass
class _Parts:
    """Collects what a pod's volumes and variables become."""

    pod: Object
    backend: ClusterBatchBackend
    referenced: Referenced
    inputs: list[Object] = field(default_factory=list)
    files: list[Object] = field(default_factory=list)
    mounts: list[Object] = field(default_factory=list)

    def variables(self) -> Iterator[Object]:
        spec = self.pod["spec"]
        yield {"name": "HOSTNAME", "value": spec.get("hostname") or self.pod["metadata"]["name"]}
        for place, variable in enumerate(spec["containers"][0].get("env", [])):
            source, path = variable.get("valueFrom", {}), f"{_CONTAINER}.env[{place}]"
            if not re.fullmatch("(?!JOBFERRY_)[A-Za-z_][A-Za-z0-9_]*", variable["name"]):
                raise Refusal(f"{path}.name: {variable['name']} (a job's shell cannot set it)")
            if source.keys() & {"fieldRef", "resourceFieldRef"}:
                text = downward.value(self.pod, source, f"{path}.valueFrom")
                yield {"name": variable["name"], "value": text.replace("$", "$$")}
            elif "secretKeyRef" not in source or self.has(source["secretKeyRef"]):
                yield variable

    def has(self, reference: Object, resource: Resource = SECRETS) -> Object | None:
        """Return the object, or None if it is missing and may be."""
        name = _name(reference)
        body = self.referenced[resource, name]
        if body is None and not reference.get("optional"):
            kind = "Secret" if resource is SECRETS else "ConfigMap"
            raise Absent(f"There is no {kind} {name} in namespace {self.pod['metadata']['namespace']}")
        if body and body.get("type") == "kubernetes.io/service-account-token":
            raise Refusal(f"Secret {name} (a service account's token never goes to a site)")
        return body

    def add_volume(self, path: str, volume: Object) -> None:
        """Add a volume's files, and each of its mounts."""
        name = volume["name"]
        mounts = [one for one in self.pod["spec"]["containers"][0]["volumeMounts"] if one["name"] == name]
        if "emptyDir" in volume:
            # Apptainer gives a container shared memory of its own.
            mounts = [one for one in mounts if one["mountPath"].rstrip("/") != "/dev/shm"]
            source, folder, read_only = {}, [name], False
        elif claim := volume.get("persistentVolumeClaim"):
            place, read_only = self._folder_of(claim["claimName"], path)
            source, folder, read_only = {"source": place}, [], read_only or claim.get("readOnly", False)
        else:
            source, folder, read_only = {"source": "."}, ["volumes", name], True
            mode = next(one for one in volume.values() if isinstance(one, dict)).get("defaultMode", 0o644)
            for projection in _projections(volume):
                self._add_files(projection, "/".join(folder), mode, path)
        for mount in mounts:
            part = "/".join([*folder, *filter(None, [mount.get("subPath")])])
            self.mounts.append(
                {"mountPath": _absolute(mount["mountPath"]), **source}
                | ({"subPath": part} if part else {})
                | ({"readOnly": True} if read_only or mount.get("readOnly") else {})
            )

    def _folder_of(self, claim: str, path: str) -> tuple[str, bool]:
        settings = self.backend.spec.virtual_node
        for one in settings.claims if settings else ():
            if (one.namespace, one.name) == (self.pod["metadata"]["namespace"], claim):
                return one.path, one.read_only
        raise Refusal(
            f"{path}.persistentVolumeClaim: {claim} (virtualNode.claims of backend"
            f" {self.backend.metadata.name} gives it no folder)"
        )

    def _add_files(self, projection: Object, folder: str, mode: int, path: str) -> None:
        for item in projection.get("downwardAPI", {}).get("items", []):
            text = downward.value(self.pod, item, f"{path}.downwardAPI")
            self.files.append(
                {"path": f"{folder}/{item['path']}", "text": text, "mode": item.get("mode", mode) | 0o400}
            )
        for kind, resource in (("configMap", CONFIG_MAPS), ("secret", SECRETS)):
            if not ((source := projection.get(kind)) and (body := self.has(source, resource))):
                continue
            keys = [*body.get("data", {}), *body.get("binaryData", {})]
            for item in source.get("items") or [{"key": key, "path": key} for key in keys]:
                if item["key"] in keys or not source.get("optional"):
                    # The job owns the file, and on a shared file system others must not read a Secret.
                    bits = item.get("mode", mode) & (0o700 if resource is SECRETS else 0o777) | 0o400
                    key = {"name": _name(source), "key": item["key"]}
                    self.inputs.append(
                        {"path": f"{folder}/{item['path']}", f"{kind}KeyRef": key, "mode": f"{bits:04o}"}
                    )


def _mounted(pod: Object) -> Iterator[tuple[str, Object]]:
    """Yield the path and the content of each volume that the container is to see."""
    used = {one["name"] for one in pod["spec"]["containers"][0].get("volumeMounts", [])}
    for place, volume in enumerate(pod["spec"].get("volumes", [])):
        if volume["name"] in used and not is_default_token(volume):
            yield f"spec.volumes[{place}]", volume


def _projections(volume: Object) -> list[Object]:
    return list(volume["projected"].get("sources") or []) if "projected" in volume else [volume]


def _name(reference: Object) -> str:
    return str(reference.get("secretName") or reference["name"])


def _absolute(path: str) -> str:
    return path if path.startswith("/") else f"/{path}"
