"""The pod for an attempt."""

import math
from importlib.resources import files

from jobferry.api import names, units
from jobferry.api.backend import BackendSpec
from jobferry.api.meta import Metadata
from jobferry.api.pod import PodOptions, PodSettings, Volume
from jobferry.api.status import Reason
from jobferry.backends.pod import kueue, staging
from jobferry.errors import Refusal
from jobferry.jobscript import streams
from jobferry.jobscript.job_files import header
from jobferry.kube.client import Object
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan
from jobferry.plan.resolved import volume_part
from jobferry.plan.script import unix_lines

CONTAINER = "main"
GATE = {"name": f"{names.GROUP}/recorded"}

_WRAPPER = files(__package__).joinpath("wrapper.sh").read_text(encoding="utf-8")
_SCRIPT_ANNOTATION = f"{names.GROUP}/script"
_SCRIPT_FOLDER = "/jobferry/script"
_SCRATCH_FOLDER = "/jobferry/scratch"
# A pod's name becomes its host name, which has at most 63 characters.
_NAME_LENGTH = 63
# The pods of a larger array go once they have succeeded, or they would crowd the cluster.
_LARGEST_KEPT = 1000
_PASSED_ON = {
    *("imagePullSecrets", "serviceAccountName", "nodeSelector", "tolerations"),
    "terminationGracePeriodSeconds",
}


def pod_name(job_name: str, token: str) -> str:
    return f"{job_name[: _NAME_LENGTH - 1 - len(token)]}-{token}".replace(".", "-")


def _is_wrapped(plan: Plan, backend: BackendSpec) -> bool:
    spec = plan.job.spec
    return any(
        [backend.prologue, backend.epilogue, spec.stdin, spec.stdout, spec.stderr, spec.time_limit_warning]
    )


def check(plan: Plan, backend: BackendSpec) -> None:
    """Raise `Refusal` if the job cannot run as a pod of this backend."""
    spec, settings = plan.job.spec, backend.pod
    if not (spec.image or settings.image):
        raise Refusal("A pod needs spec.image, such as busybox:1.37, or pod.image on its backend")
    if _is_wrapped(plan, backend) and not (spec.command or plan.script):
        message = (
            "A prologue, an epilogue, stdin, stdout, stderr and timeLimitWarning cannot wrap"
            " an image's entrypoint; give spec.command"
        )
        raise Refusal(message, Reason.UNSUPPORTED)
    staging.check(plan, backend)
    narrowed = {mount.name for mount in settings.volume_mounts if mount.read_only or mount.sub_path}
    for mount in spec.pod.volume_mounts if spec.pod else []:
        if mount.name in narrowed:
            raise Refusal(
                f"spec.pod.volumeMounts names {mount.name}, which its backend mounts read-only or in part"
            )
    account = spec.pod.service_account_name if spec.pod else None
    if account and account not in ("default", *settings.service_account_names):
        raise Refusal(
            f"spec.pod.serviceAccountName {account} takes a ClusterBatchBackend that lists it"
            " in pod.serviceAccountNames"
        )


def owner_reference(job: Metadata) -> Object:
    return {"apiVersion": names.API_VERSION, "kind": names.JOB, "name": job.name, "uid": job.uid}


def manifest(plan: Plan, token: str, backend: BackendSpec, index: int | None = None) -> Object:
    """Build an attempt's pod. `index` is that of the task, in an array."""
    job, settings = plan.job.metadata, backend.pod
    options = plan.job.spec.pod or PodOptions()
    volumes = [volume.to_json() for volume in [*settings.volumes, *_own_volumes(plan, options)]]
    mounts = [mount.to_json() for mount in [*settings.volume_mounts, *options.volume_mounts]]
    volumes.append({"name": "jobferry-scratch", "emptyDir": {}})
    mounts.append({"name": "jobferry-scratch", "mountPath": _SCRATCH_FOLDER})
    if plan.script:
        # An annotation carries the script, which spares an object and the rights to it.
        item = {"path": "script", "fieldRef": {"fieldPath": f"metadata.annotations['{_SCRIPT_ANNOTATION}']"}}
        volumes.append({"name": "jobferry-script", "downwardAPI": {"items": [item]}})
        mounts.append({"name": "jobferry-script", "mountPath": _SCRIPT_FOLDER})
    if staging.is_needed(plan):
        volumes += staging.volumes(plan)
        mounts.append({"name": "jobferry-work", "mountPath": staging.WORK_FOLDER})
    main = _container(plan, options, backend, index) | {"volumeMounts": mounts}
    # The first also shows, before the command runs, that the image for the outputs can be had.
    before = (
        [staging.container(staging.INPUTS, plan, index, backend, main)] if staging.is_needed(plan) else []
    )
    after = [staging.container(staging.OUTPUTS, plan, index, backend, main)] if plan.job.spec.outputs else []
    labels = {names.TOKEN_LABEL: token, names.OWNER_LABEL: job.uid}
    labels |= {names.RUN_LABEL: str(plan.job.status.run or 1), names.ATTEMPT_LABEL: str(plan.attempt)}
    if index is not None:
        labels[names.INDEX_LABEL] = str(index)
    if plan.job.status.array and plan.job.status.array.total > _LARGEST_KEPT:
        labels[names.DISPOSABLE_LABEL] = "true"
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod_name(job.name, token),
            "namespace": job.namespace,
            # A restored pod would run again.
            "labels": kueue.labels(job) | options.labels | labels | {"velero.io/exclude-from-backup": "true"},
            "annotations": {_SCRIPT_ANNOTATION: plan.script.text} if plan.script else {},
            "finalizers": [names.FINALIZER],
            "ownerReferences": [owner_reference(job) | {"controller": True}],
        },
        "spec": {
            **{name: value for name, value in options.to_json().items() if name in _PASSED_ON},
            "restartPolicy": "Never",
            "schedulingGates": [GATE],
            "activeDeadlineSeconds": plan.time_limit and min(math.ceil(plan.time_limit), 2**31 - 1),
            "automountServiceAccountToken": None if options.service_account_name else False,
            "enableServiceLinks": False,
            # As process 1 the command would ignore SIGTERM, and any signal that it sends itself.
            "shareProcessNamespace": True,
            "securityContext": {"fsGroup": options.fs_group},
            "volumes": volumes,
            "containers": [main, *after],
            "initContainers": before,
        },
    }


def _own_volumes(plan: Plan, options: PodOptions) -> list[Volume]:
    """Return the job's volumes, with the run's copy in place of each ConfigMap."""
    return [
        volume.but(
            config_map=source.but(name=plan.resolved.copies.get(volume_part(source.name), source.name))
        )
        if (source := volume.config_map)
        else volume
        for volume in options.volumes
    ]


def _container(plan: Plan, options: PodOptions, backend: BackendSpec, index: int | None) -> Object:
    """Build the container that runs the job's command."""
    spec, settings = plan.job.spec, backend.pod
    env = {
        "JOBFERRY_CPUS": "1",
        "JOBFERRY_MEMORY_MB": "0",
        "JOBFERRY_SCRATCH": _SCRATCH_FOLDER,
        "JOBFERRY_NODE_CACHE": _SCRATCH_FOLDER,
    } | plan.env
    sources: dict[str, Object] = {name: {"value": _literal(value)} for name, value in env.items()}
    # The kubelet reads these itself, so that they are in no pod's spec.
    sources |= {
        name: {"valueFrom": {"secretKeyRef": key.to_json()}} for name, key in plan.resolved.secrets.items()
    }
    last = plan.own_env() | ({} if index is None else plan.task_env(index))
    sources |= {name: {"value": _literal(value)} for name, value in last.items()}
    argv = plan.argv(f"{_SCRIPT_FOLDER}/script")
    if _is_wrapped(plan, backend):
        files = {name: getattr(spec, name) or "" for name in ("stdin", "stdout", "stderr")}
        files["replaced"] = " ".join(sorted(streams.replaced(plan, Capabilities(honours=frozenset()))))
        hooks = map(unix_lines, (backend.prologue, backend.epilogue))
        argv = ["/bin/sh", "-c", header(files, plan.alarm()) + _WRAPPER, "jobferry", *hooks, *argv]
    return {
        "name": CONTAINER,
        "image": spec.image or settings.image,
        "imagePullPolicy": options.image_pull_policy,
        "command" if spec.command or plan.script else "args": [_literal(word) for word in argv],
        "env": [{"name": name, **source} for name, source in sources.items()],
        "workingDir": staging.work_dir(plan),
        "resources": _resources(plan, settings),
        "securityContext": _security_context(spec.privileged, options, settings),
    }


def _literal(text: str) -> str:
    """Escape a text for the kubelet, which expands $(VAR) and turns $$ into $."""
    return text.replace("$", "$$")


def _resources(plan: Plan, settings: PodSettings) -> Object:
    """Build the container's requests, and limits that equal them."""
    wanted = plan.resources
    amounts = {
        "cpu": wanted.cpu and f"{math.ceil(units.amount(wanted.cpu) * 1000)}m",
        "memory": wanted.memory,
        "ephemeral-storage": wanted.disk,
        settings.gpu_resource: wanted.gpu,
    }
    given = {name: str(value) for name, value in amounts.items() if value}
    return {"requests": given, "limits": given}


def _security_context(privileged: bool, options: PodOptions, settings: PodSettings) -> Object:
    """Build the container's security context from the job's options and the backend's settings."""
    context: Object = {"runAsUser": options.run_as_user, "runAsGroup": options.run_as_group}
    capabilities = {"add": settings.capabilities} if settings.capabilities else {}
    if privileged:
        context["privileged"] = True
    elif options.run_as_user:
        context |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        # The API server refuses this together with CAP_SYS_ADMIN.
        context["allowPrivilegeEscalation"] = None if settings.capabilities else False
        capabilities["drop"] = ["ALL"]
    return context | {"capabilities": capabilities or None}
