"""Finds the fields of a pod that a batch system cannot honour. What is not listed here is refused."""

from collections.abc import Iterator
from typing import Any

from jobferry.kube.client import Object
from jobferry.virtual_nodes.node_objects import GPUS

# A rule is True for any value, a tuple for some values, a list for each item, or a dict for each field.
Rule = Any


def _any(names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), True)


# A job is the site's ordinary user and gains no right, which is all that these ask for.
_IDENTITY = _any("runAsNonRoot runAsUser runAsGroup") | {
    "seccompProfile": {"type": ("RuntimeDefault", "Unconfined")}
}
_AMOUNTS = _any("cpu memory ephemeral-storage") | dict.fromkeys(GPUS, True)
_FILES = _any("name secretName items defaultMode optional")
_CONTAINER = {
    **_any("name image imagePullPolicy command args workingDir envFrom resizePolicy"),
    **_any("terminationMessagePath terminationMessagePolicy"),
    "env": [
        _any("name value") | {"valueFrom": _any("secretKeyRef configMapKeyRef fieldRef resourceFieldRef")}
    ],
    "resources": {"requests": _AMOUNTS, "limits": _AMOUNTS},
    "volumeMounts": [_any("name mountPath subPath readOnly") | {"mountPropagation": ("None",)}],
    "securityContext": {
        **_IDENTITY,
        **_any("privileged allowPrivilegeEscalation readOnlyRootFilesystem"),
        "capabilities": _any("drop"),
    },
}
_VOLUME = {
    **_any("name downwardAPI persistentVolumeClaim"),
    "configMap": _FILES,
    "secret": _FILES,
    "emptyDir": {"sizeLimit": True, "medium": ("Memory",)},
    "projected": {"defaultMode": True, "sources": [_any("configMap secret downwardAPI")]},
}
_POD = {
    # Kubernetes has acted on these by the time that the pod is bound.
    **_any("nodeName nodeSelector affinity tolerations topologySpreadConstraints schedulerName os"),
    **_any("priority priorityClassName preemptionPolicy runtimeClassName overhead"),
    **_any("serviceAccount serviceAccountName automountServiceAccountToken enableServiceLinks"),
    **_any(
        "restartPolicy activeDeadlineSeconds terminationGracePeriodSeconds hostname hostNetwork dnsPolicy"
    ),
    "securityContext": _IDENTITY | _any("fsGroup fsGroupChangePolicy"),
    "containers": [_CONTAINER],
    "volumes": [_VOLUME],
}


def is_default_token(volume: Object) -> bool:
    """True for the volume that Kubernetes adds to nearly every pod. It is left out, and not refused."""
    return bool(volume["name"].startswith("kube-api-access-") and "projected" in volume)


def refused(pod: Object) -> list[str]:
    """List the path of each field that cannot be honoured, some of them with the reason."""
    spec = pod["spec"]
    volumes: list[Object] = [{} if is_default_token(one) else one for one in spec.get("volumes", [])]
    found = [*_beyond(spec | {"containers": spec["containers"][:1], "volumes": volumes}, _POD, "spec")]
    if spec["containers"][1:]:
        found.append("spec.containers[1] (a pod has one container here)")
    # A Job's controller replaces a pod that has failed, and counts that as it would count a restart.
    policy = spec.get("restartPolicy", "Always")
    if policy != "Never" and not (policy == "OnFailure" and controller_of(pod).get("kind") == "Job"):
        found.append(f"spec.restartPolicy: {policy} (a command starts once here, so set Never)")
    contexts = {"spec": spec, "spec.containers[0]": spec["containers"][0]}
    return found + [
        f"{path}.securityContext.runAsUser: 0 (a job runs as the site's ordinary user)"
        for path, part in contexts.items()
        if part.get("securityContext", {}).get("runAsUser") == 0
    ]


def controller_of(pod: Object) -> Object:
    return next((one for one in pod["metadata"].get("ownerReferences", []) if one.get("controller")), {})


def _beyond(value: Any, rule: Rule, path: str) -> Iterator[str]:
    if rule is True:
        return
    if isinstance(rule, list):
        for place, item in enumerate(value):
            yield from _beyond(item, rule[0], f"{path}[{place}]")
    elif isinstance(rule, dict):
        for name, item in value.items():
            yield from _beyond(item, rule.get(name, ()), f"{path}.{name}")
    elif value not in rule and value is not False:
        yield path
