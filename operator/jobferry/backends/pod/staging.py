"""The containers that move a pod's inputs and outputs, so that the job's own image needs no tools."""

import copy
from pathlib import PurePosixPath

from jobferry.api import names
from jobferry.api.backend import BackendSpec
from jobferry.errors import Refusal
from jobferry.jobscript import transfers
from jobferry.kube.client import Object
from jobferry.plan.model import Plan
from jobferry.plan.resolved import values_part
from jobferry.transport.shell_source import fill, load

INPUTS, OUTPUTS = "stage-in", "stage-out"
COLLECT_ANNOTATION = f"{names.GROUP}/collect"
WORK_FOLDER = "/jobferry/work"

_FILES = "/jobferry/staging"
# The job's image may run as any user.
_LAYOUT = transfers.Layout(
    content=f"{_FILES}/input.{{}}".format,
    keys=f"{_FILES}/credentials.{{}}.".format,
    usual_mode="666",
    secret_mode="644",
)
_ENDINGS = {
    INPUTS: "jf_stage jf_inputs >/dev/termination-log",
    OUTPUTS: fill(load(__package__, "stage_out.sh"), files=_FILES),
}


def is_needed(plan: Plan) -> bool:
    return bool(plan.job.spec.inputs or plan.job.spec.outputs)


def work_dir(plan: Plan) -> str | None:
    return plan.working_dir or (WORK_FOLDER if is_needed(plan) else None)


def check(plan: Plan, backend: BackendSpec) -> None:
    """Raise `Refusal` if the staging containers could not see the job's working folder."""
    spec = plan.job.spec
    mounts = [*backend.pod.volume_mounts, *(spec.pod.volume_mounts if spec.pod else [])]
    folder = PurePosixPath(spec.working_dir or WORK_FOLDER)
    if (
        is_needed(plan)
        and spec.working_dir
        and not any(folder.is_relative_to(one.mount_path) for one in mounts)
    ):
        raise Refusal("With inputs or outputs, a pod's spec.workingDir must be on a volume, or be left out")


def volumes(plan: Plan) -> list[Object]:
    """Build the working volume, and the one that brings content, keys and the signal to collect."""
    signal = {"path": "collect", "fieldRef": {"fieldPath": f"metadata.annotations['{COLLECT_ANNOTATION}']"}}
    sources: list[Object] = [{"downwardAPI": {"items": [signal]}}]
    for place, one in enumerate(plan.resolved.sources):
        if key := one.input.config_map_key_ref or one.input.secret_key_ref:
            items = [{"key": key.key, "path": f"input.{place}"}]
            if one.input.secret_key_ref:
                sources.append({"secret": {"name": key.name, "items": items}})
            else:
                name = plan.resolved.copies.get(values_part(key.name), key.name)
                sources.append({"configMap": {"name": name, "items": items}})
    for place, (name, keys) in enumerate(plan.resolved.credentials.items()):
        if items := [{"key": key, "path": f"credentials.{place}.{key}"} for key in keys]:
            sources.append({"secret": {"name": name, "items": items}})
    return [
        {"name": "jobferry-work", "emptyDir": {}},
        {"name": "jobferry-staging", "projected": {"sources": sources}},
    ]


def container(name: str, plan: Plan, index: int | None, backend: BackendSpec, main: Object) -> Object:
    """Build the container that stages the inputs or the outputs, beside the container `main`."""
    lines = [
        transfers.LIBRARY,
        "umask 0; jf_work=$1",
        transfers.assignments(plan, {} if index is None else plan.task_env(index)),
        transfers.functions(plan, _LAYOUT),
        _ENDINGS[name],
    ]
    context = {key: value for key, value in main["securityContext"].items() if key != "privileged"}
    small = {"cpu": "10m", "memory": "32Mi"}
    return {
        "name": name,
        "image": backend.pod.staging_image,
        "command": [
            text.replace("$", "$$")
            for text in ("/bin/sh", "-c", "\n".join(lines), name, work_dir(plan) or "")
        ],
        "env": [{"name": one.name, "value": one.value.replace("$", "$$")} for one in backend.defaults.env],
        "resources": {"requests": small, "limits": {"cpu": "1", "memory": "256Mi"}},
        # As the command's user, it can read what the command wrote. See `as_root` for an unknown user.
        "securityContext": context,
        "volumeMounts": [*main["volumeMounts"], {"name": "jobferry-staging", "mountPath": _FILES}],
    }


def lacks_user(pod: Object) -> bool:
    """True if the pod stages files, and leaves it to each image which user its container runs as."""
    spec = pod["spec"]
    if not any(one["name"] == INPUTS for one in spec.get("initContainers", [])):
        return False
    contexts = [one.get("securityContext", {}) for one in (spec, *_containers(pod))]
    return all(context.get("runAsUser") is None and not context.get("runAsNonRoot") for context in contexts)


def as_root(pod: Object) -> Object:
    """A copy of the pod that stages as root, who alone can read the private files of an unknown user."""
    pod = copy.deepcopy(pod)
    for one in _containers(pod):
        one["securityContext"]["runAsUser"] = 0
    return pod


def _containers(pod: Object) -> list[Object]:
    every = [*pod["spec"]["initContainers"], *pod["spec"]["containers"]]
    return [one for one in every if one["name"] in (INPUTS, OUTPUTS)]
