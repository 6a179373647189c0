"""Turns a batch/v1 Job or a Pod into a BatchJob, and a CronJob into a CronBatchJob.

Each field that is carried over is taken out of the object, so that what is left can be named.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from pydantic.alias_generators import to_camel

from jobferry.api import units
from jobferry.api.pod import PodOptions
from jobferry.api.schedule import ScheduleSpec
from jobferry.errors import Refusal
from jobferry.schedules.ticks import Ticks

Object = dict[str, Any]

_MANIFEST = re.compile(
    r"""^(\s{0,8}\{?\s{0,8}"(kind|apiVersion)"\s{0,8}|(- )?(kind|apiVersion)):""", re.MULTILINE
)
_REFERENCE = re.compile(r"\$\$|\$\(([^()]{1,256})\)")
_FIELD_PATH = re.compile(r"metadata\.(name|namespace|uid|(labels|annotations)\['[^']+'\])")
_KINDS = (("batch/v1", "CronJob"), ("batch/v1", "Job"), ("v1", "Pod"))
_MOST_TEXT, _MOST_ITEMS = 2**21, 10_000
# What the API server and the Job controller fill in, and what makes no difference to a command.
_NO_LOSS = re.compile(
    r"status|apiVersion|kind|(.*\.)?metadata\.(uid|resourceVersion|generation|creationTimestamp|managedFields)"
    r"|spec\.(jobTemplate\.spec\.)?(selector|manualSelector|podReplacementPolicy)|.*\.containers\[0\]\.(name|terminationMessage\w+)"
    r"|.*\.(restartPolicy|dnsPolicy=ClusterFirst|schedulerName=default-scheduler|enableServiceLinks=True)"
    r"|.*\.(imagePullPolicy|terminationGracePeriodSeconds=30|priority=0|preemptionPolicy=PreemptLowerPriority)"
)
_OPENED = {
    "",
    "metadata",
    "labels",
    "annotations",
    "spec",
    "template",
    "jobTemplate",
    "resources",
    "limits",
    "requests",
    "securityContext",
}
_OWN_KEYS = re.compile(
    r"(batch\.kubernetes\.io/)?(controller-uid|job-name|job-tracking)|kubectl\.kubernetes\.io/.*"
)


def is_manifest(text: str) -> bool:
    """True if the text describes Kubernetes objects. A script that writes one has a #! line or directives."""
    is_script = re.match(r"\s*#(!|SBATCH|BSUB|PBS|\$)", text)
    return not is_script and bool(_MANIFEST.search(text))


class Converted(NamedTuple):
    """The parts of the new object."""

    metadata: Object
    spec: Object
    """The job's."""
    schedule: Object | None
    """For a CronJob, the CronBatchJob's spec without that of its jobs."""
    notes: list[str]


def convert(text: str, *, as_pod: bool) -> Converted:
    """Take a workload apart, with a note for each field that is left out.

    Unless `as_pod`, the spec is for a batch system, which has no volumes or node selectors.
    """
    workload, notes = _workload(text)
    try:
        metadata = _metadata(workload.get("metadata") or {})
        schedule = _schedule(workload["spec"], notes) if workload["kind"] == "CronJob" else None
        job = workload["spec"]["jobTemplate"]["spec"] if schedule else workload["spec"]
        pod = job if workload["kind"] == "Pod" else job["template"]["spec"]
        container = pod["containers"][0]
        spec = _command(container, notes) | _resources(container)
        limits = [part.pop("activeDeadlineSeconds", None) for part in (job, pod)]
        if any(limits):
            spec["timeLimit"] = units.format_duration(min(filter(None, limits)))
        if job is not pod:
            spec |= _job_fields(job, notes)
        elif pod.get("restartPolicy") != "Never":
            notes.append(
                "spec.restartPolicy is not carried over: the command runs once, unless you add spec.retry"
            )
        if (container.get("securityContext") or {}).pop("privileged", False):
            spec["privileged"] = True
        if as_pod:
            spec |= _pod_fields(pod, container)
        notes += (f"{path} is not carried over" for path in _left(workload, ""))
    except (KeyError, IndexError) as error:
        raise Refusal(f"The {workload['kind']} has no container with an image") from error
    except (TypeError, AttributeError, ValueError) as error:
        raise Refusal(f"The {workload['kind']} has a field of the wrong type: {error}") from error
    return Converted(metadata, spec, schedule, list(dict.fromkeys(notes)))


def _schedule(cron: Object, notes: list[str]) -> Object:
    """Carry over a CronJob's own fields, and the labels and annotations of its jobs."""
    fields = (to_camel(name) for name in ScheduleSpec.model_fields if name != "job_template")
    spec = {name: value for name, value in _take(cron, *fields).items() if value is not False}
    if prefix := re.match(r"(?:CRON_)?TZ=(\S+)\s+", spec.get("schedule", "")):
        spec |= {"schedule": spec["schedule"][prefix.end() :], "timeZone": prefix[1]}
    Ticks.of(spec.get("schedule", ""), spec.get("timeZone"))
    if "timeZone" not in spec:
        notes.append("without spec.timeZone, the schedule is in UTC, whatever zone the cluster has")
    given = _metadata(cron["jobTemplate"].get("metadata") or {})
    metadata = {name: given[name] for name in ("labels", "annotations") if name in given}
    return spec | {"jobTemplate": {"metadata": metadata} if metadata else {}}


def _workload(text: str) -> tuple[Object, list[str]]:
    """Return the one CronJob, Job or Pod among the documents, and a note for each other."""
    try:
        if len(text) > _MOST_TEXT:
            raise Refusal(f"A manifest has at most {_MOST_TEXT >> 20} MiB")
        loaded = list(filter(None, yaml.safe_load_all(text)))
        # This gives each alias its own copy, and stops at too many of them.
        size, parts = 0, []
        for part in json.JSONEncoder(default=str).iterencode(loaded):
            parts.append(part)
            if (size := size + len(part)) > 4 * _MOST_TEXT:
                raise Refusal("Its aliases make it too large")
        documents = json.loads("".join(parts))
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise Refusal(f"It looks like a manifest, but is not YAML: {' '.join(str(error).split())}") from error
    objects = [one for one in documents if isinstance(one, dict)]
    objects = [
        item for one in objects for item in (one.get("items") or () if one.get("kind") == "List" else [one])
    ]
    kinds = [(one.get("apiVersion"), one.get("kind")) for one in objects if isinstance(one, dict)]
    wanted = [place for place, kind in enumerate(kinds) if kind in _KINDS]
    if len(wanted) != 1 or len(kinds) != len(objects):
        found = ", ".join(f"{version} {kind}" for version, kind in kinds[:10]) or "none"
        raise Refusal(
            f"A manifest must hold one batch/v1 Job or CronJob, or one v1 Pod, and this holds: {found}"
        )
    others = [
        f"the {kind} beside it is not carried over"
        for place, (_, kind) in enumerate(kinds)
        if place != wanted[0]
    ]
    return objects[wanted[0]], others


def _take(source: Object, *names: str) -> Object:
    """Remove these fields from an object, and return those that had a value."""
    return {name: value for name in names if (value := source.pop(name, None)) not in (None, "", [], {})}


def _metadata(metadata: Object) -> Object:
    taken = _take(metadata, "name", "generateName", "namespace", "labels", "annotations")
    for name in taken.keys() & {"labels", "annotations"}:
        taken[name] = {key: value for key, value in taken[name].items() if not _OWN_KEYS.fullmatch(key)}
    return {name: value for name, value in taken.items() if value}


def _command(container: Object, notes: list[str]) -> Object:
    """Carry over the image, the command and the variables. Only Kubernetes would expand $(NAME)."""
    values: dict[str, str] = {}
    unknown = {one["name"] for one in container.get("env") or () if one.get("valueFrom")}
    unknown.add("JOB_COMPLETION_INDEX")

    def expand(reference: re.Match[str]) -> str:
        name = reference[1]
        # Any other text of that form is a shell's, and Kubernetes leaves it alone too.
        if name in unknown or (
            container.get("envFrom") and name and name not in values and name.isidentifier()
        ):
            notes.append(
                f"{reference[0]} is not expanded, since the manifest lacks its value; let a shell do that"
            )
        return "$" if name is None else values.get(name, reference[0])

    env = []
    for variable in container.pop("env", None) or ():
        name, source = variable["name"], variable.get("valueFrom") or {}
        path = source.get("fieldRef", {}).get("fieldPath", "")
        if not source:
            values[name] = _REFERENCE.sub(expand, variable.get("value") or "")
            env.append({"name": name, "value": values[name]})
        elif source.keys() <= {"secretKeyRef", "configMapKeyRef"}:
            env.append(variable)
        elif _FIELD_PATH.fullmatch(path):
            env.append({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}})
        else:
            notes.append(f"the variable {name} is not carried over, since only a kubelet knows its value")
    spec = {"image": container.pop("image")}
    for name, words in _take(container, "command", "args").items():
        if not isinstance(words, list):
            raise TypeError(f"{name} is no list")
        spec[name] = [_REFERENCE.sub(expand, word) for word in words]
    return spec | ({"env": env} if env else {}) | _take(container, "envFrom")


def _resources(container: Object) -> Object:
    """Carry over the resources. A BatchJob has one amount of each, which is the limit where there are two."""
    given = container.get("resources") or {}
    names = {"cpu": "cpu", "memory": "memory", "ephemeral-storage": "disk", "nvidia.com/gpu": "gpu"}
    amounts = _take(given.get("requests") or {}, *names) | _take(given.get("limits") or {}, *names)
    resources = {
        names[name]: int(value) if names[name] == "gpu" else value for name, value in amounts.items()
    }
    return {"resources": resources} if resources else {}


def _job_fields(job: Object, notes: list[str]) -> Object:
    """Carry over what a Job says about its tasks, its retries and its end."""
    given = _take(job, "completions", "parallelism", "completionMode", "backoffLimit", "backoffLimitPerIndex")
    spec = {
        name: value
        for name, value in _take(job, "ttlSecondsAfterFinished", "suspend").items()
        if value is not False
    }
    parallelism = int(given.get("parallelism", 1))
    count, is_indexed = int(given.get("completions", parallelism)), given.get("completionMode") == "Indexed"
    if not parallelism:
        spec["suspend"] = True
    if is_indexed and count > _MOST_ITEMS:
        raise Refusal(
            f"An Indexed Job has at most {_MOST_ITEMS} completions here; use spec.array.count for more"
        )
    if is_indexed or count > 1:
        tasks = (
            {"items": [{"JOB_COMPLETION_INDEX": str(n)} for n in range(count)]}
            if is_indexed
            else {"count": count}
        )
        most = {"maxFailed": job.pop("maxFailedIndexes")} if "maxFailedIndexes" in job else {}
        spec["array"] = {"parallelism": parallelism or 1, **most, **tasks}
    if "backoffLimit" not in given and "backoffLimitPerIndex" not in given:
        notes.append("a Job is tried again six times by default, and a BatchJob only as spec.retry says")
    elif limit := given.get("backoffLimitPerIndex", given.get("backoffLimit")):
        spec["retry"] = [{"limit": min(limit, 1000)}]
        if count > 1 and "backoffLimitPerIndex" not in given:
            notes.append("spec.backoffLimit counts for all tasks together, and spec.retry for each")
    return spec


def _pod_fields(pod: Object, container: Object) -> Object:
    """Carry over what only a backend of type pod can honour."""
    options = _take(
        pod,
        "imagePullSecrets",
        "serviceAccountName",
        "nodeSelector",
        "tolerations",
        "terminationGracePeriodSeconds",
    )
    options |= _take(container, "imagePullPolicy")
    for context in (pod.get("securityContext"), container.get("securityContext")):
        options |= _take(context or {}, "runAsUser", "runAsGroup", "fsGroup")
    sources = {"emptyDir", "configMap", "secret", "persistentVolumeClaim"}
    volumes = [one for one in pod.get("volumes") or () if one.keys() & sources]
    names = {one["name"] for one in volumes}
    mounts = [one for one in container.get("volumeMounts") or () if one["name"] in names]
    options |= {"volumes": volumes, "volumeMounts": mounts} if volumes else {}
    kept = PodOptions.model_validate(options).model_dump(mode="json", by_alias=True, exclude_unset=True)
    for name in options.keys() & {"volumes", "volumeMounts"}:
        for given, taken in zip(options[name], kept[name], strict=True):
            _take(given, *taken)
    return _take(container, "workingDir") | ({"pod": kept} if kept else {})


def _left(value: object, path: str) -> Iterator[str]:
    """Yield the path of each field that is still there, and that matters."""
    if (
        value in (None, "", [], {})
        or _NO_LOSS.fullmatch(path)
        or (not isinstance(value, dict | list) and _NO_LOSS.fullmatch(f"{path}={value}"))
    ):
        return
    name = path.rpartition(".")[2]
    if isinstance(value, list) and name in ("containers", "volumes", "volumeMounts"):
        for place, item in enumerate(value):
            is_partly_taken = place == 0 if name == "containers" else "name" not in item
            yield from (
                _left(item, f"{path}[{place}]")
                if is_partly_taken
                else [f"{path}[{place}] ({item.get('name')})"]
            )
    elif isinstance(value, dict) and (name in _OPENED or path.endswith("]")):
        for key, item in value.items():
            if not (name in ("labels", "annotations") and _OWN_KEYS.fullmatch(key)):
                yield from _left(item, f"{path}.{key}".removeprefix("."))
    else:
        yield path
