"""Builds the CustomResourceDefinitions. `python -m jobferry.crds FOLDER` writes them to files."""

import sys
from pathlib import Path
from typing import Any

import yaml

from jobferry.api import names
from jobferry.api.access import JobAccess
from jobferry.api.backend import BatchBackend, ClusterBatchBackend
from jobferry.api.job import BatchJob
from jobferry.api.schema import Model, rule
from jobferry.backends.registry import TYPES

Schema = dict[str, Any]


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path, **({"priority": 1} if wide else {})}


# Deleting a CRD deletes every object of its kind, so no uninstall may do that.
_KEEP = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}
_AGE = _column("Age", ".metadata.creationTimestamp", "date")
_READY = '.status.conditions[?(@.type=="Ready")]'
_JOB_VIEW: Schema = {
    "additionalPrinterColumns": [
        _column("Backend", ".status.backend"),
        _column("Native-ID", ".status.nativeId"),
        _column("Phase", ".status.phase"),
        _column("Reason", ".status.reason"),
        _column("Exit", ".status.exitCode", "integer"),
        _column("Tasks", ".status.tasks.progress"),
        _column("Privileged", ".status.privileged.granted", "boolean"),
        _AGE,
        _column("Message", ".status.message", wide=True),
    ],
    "selectableFields": [
        {"jsonPath": path} for path in (".status.phase", ".status.reason", ".status.backend", ".spec.backend")
    ],
}
_BACKEND_VIEW: Schema = {
    "additionalPrinterColumns": [
        _column("Type", ".spec.type"),
        _column("Ready", f"{_READY}.status"),
        _column("Reason", f"{_READY}.reason"),
        _column("Version", ".status.version"),
        _AGE,
        _column("CPUs", ".status.capacity.totalCpus", "integer", wide=True),
        _column("Free", ".status.capacity.freeCpus", "integer", wide=True),
        _column("Queued", ".status.capacity.queuedJobs", "integer", wide=True),
        _column("Running", ".status.capacity.runningJobs", "integer", wide=True),
        _column("Message", f"{_READY}.message", wide=True),
    ]
}


def definitions() -> list[Schema]:
    return [
        _definition(BatchJob, "bj", "Namespaced", _JOB_VIEW),
        _definition(BatchBackend, "bb", "Namespaced", _BACKEND_VIEW),
        _definition(ClusterBatchBackend, "cbb", "Cluster", _BACKEND_VIEW),
        _definition(
            JobAccess, "bja", "Namespaced", {"additionalPrinterColumns": [_column("Job", ".spec.job"), _AGE]}
        ),
    ]


def to_yaml(*documents: Schema) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    return yaml.dump_all(documents, Dumper=Dumper, sort_keys=False, explicit_start=True, width=110)


def files() -> dict[str, str]:
    return {f"{crd['spec']['names']['plural']}.yaml": to_yaml(crd) for crd in definitions()}


def _definition(model: type[Model], short_name: str, scope: str, view: Schema) -> Schema:
    kind = model.__name__
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    source = model.model_json_schema()
    schema = _structural(source, source["$defs"])
    schema["required"] = ["spec"]
    properties = schema["properties"]
    properties["metadata"] = {"type": "object"}
    properties["apiVersion"] = {"type": "string", "description": f"Always {names.API_VERSION}."}
    properties["kind"] = {"type": "string", "description": f"Always {kind}."}
    if issubclass(model, BatchBackend):
        _add_types(properties["spec"])
    # Flux takes an object without a status for healthy.
    properties["status"]["default"] = {"observedGeneration": -1}
    version = {"name": names.VERSION, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{names.GROUP}", "annotations": _KEEP},
        "spec": {
            "group": names.GROUP,
            "scope": scope,
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": [short_name],
                "categories": ["jobferry"],
            },
            "versions": [{**version, **view, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def _add_types(spec: Schema) -> None:
    spec["properties"]["type"]["enum"] = list(TYPES)
    spec["x-kubernetes-validations"] = spec["x-kubernetes-validations"] + [
        rule(f"self.type == '{name}' || !has(self.{name})", f"is only for type: {name}", fieldPath=f".{name}")
        for name in TYPES
        if name in spec["properties"]
    ]


def _structural(schema: Schema, known: dict[str, Schema]) -> Schema:
    """Pydantic's JSON Schema in the form that Kubernetes accepts.

    Defaults are left out: the API server would write them into specs, and a GitOps tool would see a drift.
    """
    result = {key: value for key, value in schema.items() if key not in ("title", "default", "$defs")}
    if "anyOf" in result:
        (choice,) = (option for option in result.pop("anyOf") if option != {"type": "null"})
        return _structural(choice | result, known)
    if "$ref" in result:
        return _structural(known[result.pop("$ref").rpartition("/")[2]] | result, known)
    if "properties" in result:
        result["properties"] = {name: _structural(sub, known) for name, sub in result["properties"].items()}
    for key in ("items", "additionalProperties"):
        if key in result:
            result[key] = _structural(result[key], known)
    if "description" in result:
        result["description"] = " ".join(result["description"].split())
    return dict(sorted(result.items()))


if __name__ == "__main__":
    for file_name, text in files().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
