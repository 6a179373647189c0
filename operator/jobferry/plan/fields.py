"""Names the fields of a job's spec by path, such as resources.disk, and finds those that a job uses.

A backend lists the paths that it honours. A path covers everything below it, except that the fields of
`resources` and of an output, `inputs.upload`, `array.key` and `array.pack` each have a path of their own,
since backends differ in them.
"""

from collections.abc import Iterator

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from jobferry.api.files import Output
from jobferry.api.job import Defaults, JobSpec, Resources

ON_EVERY_BACKEND = frozenset(
    {
        *("backend", "backendKind", "scriptFrom", "envFrom", "array", "runId", "retryId", "queueTimeout"),
        *("retry", "dependsOn", "suspend", "cancel", "updatePolicy", "ttlSecondsAfterFinished", "privileged"),
        *("deletionPolicy", "rerunTasks", "immutable"),
    }
)
"""The controller, the lifecycle or the plan implements these, so no backend lists them."""

BASIC = frozenset(
    {
        *("command", "script", "args", "image", "workingDir", "env"),
        *("timeLimit", "resources.cpu", "resources.memory", "array.key"),
    }
)
"""The least that a backend needs to run a job."""

BY_JOB_SCRIPT = BASIC | {
    *("stdin", "stdout", "stderr", "timeLimitWarning", "inputs", "outputs"),
    *("outputs.path", "outputs.url", "outputs.secretName", "outputs.result", "outputs.optional"),
}
"""What a backend honours once it runs jobferry's shell code around the command."""
WITH_LOGIN = BY_JOB_SCRIPT | {"inputs.upload", "array.pack", "container"}
"""What a backend honours if the operator also has a shell on its site."""

# One node, one task and no GPU are what every backend gives.
_USUAL_RESOURCES = {"nodes": 1, "tasksPerNode": 1, "gpu": 0}


def resources(*names: str) -> frozenset[str]:
    """The paths of these fields of `resources`."""
    return frozenset(f"resources.{name}" for name in names)


def every_path() -> frozenset[str]:
    """The path of each field that a spec can have."""
    parts: dict[str, type[BaseModel]] = {"": JobSpec, "resources.": Resources, "outputs.": Output}
    paths = {prefix + to_camel(name) for prefix, model in parts.items() for name in model.model_fields}
    return frozenset(paths - {"resources"} | {"inputs.upload", "array.key", "array.pack"})


def used_by(spec: JobSpec, defaults: Defaults) -> set[str]:
    """The paths of the fields with which a job, or its backend's defaults, asks for something."""
    used = {*_set_in(spec), *_set_in(defaults)} - {"resources"}
    if spec.pod and not spec.pod.model_fields_set:
        used.remove("pod")
    amounts = {
        name: value
        for settings in (defaults, spec)
        for name, value in settings.resources.to_json().items()
        if value != ""
    }
    used |= resources(*(name for name, value in amounts.items() if _USUAL_RESOURCES.get(name) != value))
    used |= {"inputs.upload" for one in spec.inputs if one.upload}
    used |= {f"array.{name}" for name in ("key", "pack") if spec.array and getattr(spec.array, name)}
    return used | {f"outputs.{name}" for output in spec.outputs for name in _set_in(output)}


def _set_in(model: BaseModel) -> Iterator[str]:
    """Yield the names of the fields that are neither empty nor at their default."""
    for name, field in type(model).model_fields.items():
        if getattr(model, name) not in (None, "", [], {}, field.default):
            yield to_camel(name)
