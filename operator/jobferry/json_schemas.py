"""JSON Schemas for editors and kubeconform. `python -m jobferry.json_schemas FOLDER` writes them to files."""

import json
import re
import sys
from pathlib import Path

from jobferry.api import names
from jobferry.crds import Schema, definitions

_TEXT: Schema = {"type": "string"}
_MAP: Schema = {"type": "object", "additionalProperties": _TEXT}
# A CRD leaves metadata open, but a misspelt `annotations` turns a hook into a plain job.
_METADATA: Schema = {
    "type": "object",
    "properties": {
        **dict.fromkeys(("name", "generateName", "namespace", "uid", "resourceVersion", "selfLink"), _TEXT),
        **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), _TEXT),
        **{name: {"type": "integer"} for name in ("generation", "deletionGracePeriodSeconds")},
        **dict.fromkeys(("labels", "annotations"), _MAP),
        **{name: {"type": "array"} for name in ("ownerReferences", "managedFields")},
        "finalizers": {"type": "array", "items": _TEXT},
    },
}
# The CEL rules that no text passes unless it matches a pattern.
_PATTERN_RULE = re.compile(r"(?:type\(self\) == int \? [^:]* : )?self\.matches\(r?'([^']*)'\)(?: && [^|?]*)?")
# With these a CRD says "a number or a string", for which JSON Schema has a type.
_UNTYPED = ("not", "minProperties", "maxProperties", "minItems", "maxItems")


def files() -> dict[str, str]:
    """Build each schema's text, by the path that kubeconform makes of a group, a kind and a version."""
    return {
        f"{names.GROUP}/{crd['spec']['names']['singular']}_{names.VERSION}.json": (
            json.dumps(_document(crd), indent=2) + "\n"
        )
        for crd in definitions()
    }


def _document(crd: Schema) -> Schema:
    kind, source = crd["spec"]["names"]["kind"], crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    identity = {
        "apiVersion": _TEXT | {"enum": [names.API_VERSION]},
        "kind": _TEXT | {"enum": [kind]},
        "metadata": _METADATA,
    }
    whole = {"properties": source["properties"] | identity, "required": [*identity, *source["required"]]}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": kind, **_strict(source | whole)}


def _strict(source: Schema, *, optional: bool = False) -> Schema:
    """Turn a CRD's schema into plain JSON Schema that refuses unknown fields."""
    schema = {key: value for key, value in source.items() if key != "default" and not key.startswith("x-")}
    if source.get("x-kubernetes-int-or-string"):
        schema["type"] = ["integer", "string"]
    elif "type" not in source:
        schema = {key: value for key, value in schema.items() if key not in _UNTYPED}
        schema["type"] = ["number", "string"]
    if source.get("exclusiveMinimum") is True:
        schema["exclusiveMinimum"] = schema.pop("minimum")
    for rule in source.get("x-kubernetes-validations", []):
        if found := _PATTERN_RULE.fullmatch(rule["rule"]):
            schema |= {"pattern": found[1], "patternErrorMessage": rule["message"]}
    for key in ("items", "additionalProperties"):
        if key in source:
            schema[key] = _strict(source[key])
    if "properties" in source:
        schema["additionalProperties"] = False
        schema["properties"] = {
            name: _strict(field, optional=name not in source.get("required", ()))
            for name, field in source["properties"].items()
        }
    return _or_null(schema) if optional else schema


def _or_null(schema: Schema) -> Schema:
    """The API server drops a field that is null, such as an `env:` that a template left empty."""
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    choices = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | {"type": [*types, "null"]} | choices


if __name__ == "__main__":
    for file_name, text in files().items():
        path = Path(sys.argv[1], file_name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
