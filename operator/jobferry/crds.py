"""Builds the CustomResourceDefinitions. `python -m jobferry.crds FOLDER` writes them to files."""

import sys
from pathlib import Path
from typing import Any

import yaml

from jobferry.api import names
from jobferry.api.backend import BatchBackend
from jobferry.api.job import BatchJob
from jobferry.api.kinds import KINDS, Definition, Kind
from jobferry.api.schema import rule
from jobferry.backends.registry import TYPES

Schema = dict[str, Any]

# Deleting a CRD deletes every object of its kind, so no uninstall may do that.
_KEEP = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


def definitions() -> list[Schema]:
    """Build a CRD for each of jobferry's own kinds in the table of kinds."""
    return [_crd(kind, kind.definition) for kind in KINDS if kind.definition]


def to_yaml(*documents: Schema) -> str:
    class Dumper(yaml.SafeDumper):
        """Writes a shared value in full each time, without YAML's anchors."""

        def ignore_aliases(self, data: object) -> bool:
            return True

    return yaml.dump_all(documents, Dumper=Dumper, sort_keys=False, explicit_start=True, width=110)


def files() -> dict[str, str]:
    return {f"{crd['spec']['names']['plural']}.yaml": to_yaml(crd) for crd in definitions()}


def _crd(entry: Kind, definition: Definition) -> Schema:
    model, plural = definition.model, entry.resource.plural
    kind = model.__name__
    source = model.model_json_schema()
    schema = _structural(source, source["$defs"])
    schema["required"] = ["spec"]
    properties = schema["properties"]
    properties["metadata"] = {"type": "object"}
    properties["apiVersion"] = {"type": "string", "description": f"Always {names.API_VERSION}."}
    properties["kind"] = {"type": "string", "description": f"Always {kind}."}
    if issubclass(model, BatchBackend):
        _add_types(properties["spec"])
    if model is BatchJob:
        _add_immutability(properties["spec"])
    # Flux takes an object without a status for healthy.
    properties["status"]["default"] = {"observedGeneration": -1}
    version = {"name": names.VERSION, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{names.GROUP}", "annotations": _KEEP},
        "spec": {
            "group": names.GROUP,
            "scope": "Namespaced" if entry.namespaced else "Cluster",
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": [definition.short_name],
                "categories": ["jobferry"],
            },
            "versions": [{**version, **_view(definition), "schema": {"openAPIV3Schema": schema}}],
        },
    }


def _view(definition: Definition) -> Schema:
    """The part of a CRD that says what `kubectl get` shows and can select by."""
    columns = [
        {"name": one.name, "type": one.type, "jsonPath": one.path, **({"priority": 1} if one.wide else {})}
        for one in definition.columns
    ]
    selectable = [{"jsonPath": path} for path in definition.selectable]
    return {"additionalPrinterColumns": columns, **({"selectableFields": selectable} if selectable else {})}


def _add_types(spec: Schema) -> None:
    """Limit a backend's `type` to the registry's names, and each type's own block to that type."""
    spec["properties"]["type"]["enum"] = list(TYPES)
    spec["x-kubernetes-validations"] = spec["x-kubernetes-validations"] + [
        rule(f"self.type == '{name}' || !has(self.{name})", f"is only for type: {name}", fieldPath=f".{name}")
        for name in TYPES
        if name in spec["properties"]
    ]


def _add_immutability(spec: Schema) -> None:
    """Enforce a job's `immutable`. A schedule's template has the same fields, and stays open to edits."""
    steering = ("suspend", "cancel", "ttlSecondsAfterFinished", "deletionPolicy")
    # CEL's optional values would be shorter, but the API server cannot estimate their cost.
    same = " && ".join(
        f"(has(self.{name}) ? has(oldSelf.{name}) && self.{name} == oldSelf.{name} : !has(oldSelf.{name}))"
        for name in spec["properties"]
        if name not in steering
    )
    message = f"the job is immutable, so only these can change: {', '.join(steering)}"
    spec["x-kubernetes-validations"] = [
        *spec["x-kubernetes-validations"],
        rule(f"!has(oldSelf.immutable) || !oldSelf.immutable || {same}", message),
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
    if "const" in result:
        result["enum"] = [result.pop("const")]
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
