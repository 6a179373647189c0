"""The values of the downward API."""

import json
import math

from jobferry.api import units
from jobferry.errors import Refusal
from jobferry.kube.client import Object


def value(pod: Object, source: Object, path: str) -> str:
    """Return what a `fieldRef` or a `resourceFieldRef` names. `path` names the source in a refusal."""
    if "resourceFieldRef" in source:
        return _amount(pod["spec"]["containers"][0], source["resourceFieldRef"], path)
    wanted = source["fieldRef"]["fieldPath"]
    part, _, field = wanted.partition(".")
    name, _, key = field.partition("['")
    if part == "status":
        raise Refusal(f"{path}.fieldRef: {wanted} (a pod has no address here)")
    if name not in ("labels", "annotations"):
        return str(pod[part].get(name, ""))
    entries: dict[str, str] = pod["metadata"].get(name, {})
    if key:
        return entries.get(key.removesuffix("']"), "")
    return "\n".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in sorted(entries.items()))


def _amount(container: Object, reference: Object, path: str) -> str:
    """A limit that is not set would be the node's size. The request stands in, since the job gets that."""
    side, _, name = reference["resource"].partition(".")
    resources = container.get("resources", {})
    given = resources.get(side, {}).get(name) or resources.get("requests", {}).get(name)
    if given is None and side == "limits":
        raise Refusal(f"{path}.resourceFieldRef: {reference['resource']} (the container sets no {name})")
    return str(math.ceil(units.amount(given or 0) / (units.amount(reference.get("divisor", 0)) or 1)))
