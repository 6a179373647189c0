"""Turns a batch script into the spec of a BatchJob that does what the script does."""

import re
import shlex
import unicodedata
from typing import Any

from jobferry.backends.registry import CAPABILITIES
from jobferry.conversion import fields
from jobferry.conversion.source import ScriptSource
from jobferry.errors import Refusal
from jobferry.plan import native
from jobferry.plan.directives import DIALECTS
from jobferry.plan.native import Option

NEEDS_FOLDER = "if the script needs the folder that it was submitted from, put that in spec.workingDir"

_SUBMITS = re.compile(r"\b(sbatch|qsub|bsub)\b")
_OWN_PATH = re.compile(r"\$\{?(0|BASH_SOURCE|JOB_SCRIPT)\b|\b(__file__|argv\[0\])")


def spec_of(source: ScriptSource, file_name: str) -> tuple[dict[str, Any], list[str]]:
    """Return the spec for a script, and notes for its user. `file_name` names a job that gives none."""
    capabilities, script, options = CAPABILITIES[source.kind], source.script, source.options
    for option in options:
        option_spec = option.option_spec
        if option_spec.forbidden and not (option_spec.makes_array or option_spec.waits_for):
            raise Refusal(f"{option} is refused: {option_spec.forbidden}")
    notes = [f"the scheduler ignores a directive after the first command: {one}" for one in source.ignored]
    naming = _naming(source, file_name)
    # A late directive may be part of some text, so it has to stay. The others then keep their place too.
    is_scattered = any(one.is_late for one in script.directives_for(capabilities.directive))
    may_submit_itself = _SUBMITS.search(script.commands) and _OWN_PATH.search(script.commands)
    if is_scattered or may_submit_itself:
        spec, text = {}, source.text(*naming, keeps_own=True)
    else:
        spec = _settings(
            [one for one in options if not (_stays(one) or one.option_spec.waits_for)], source.kind
        )
        text = source.text(*naming, *(_directive(one, source.kind) for one in options if _stays(one)))
    if needs := [need for option in options for need in option.option_spec.waits_for]:
        spec["dependsOn"] = [{"name": object_name(name), "condition": how} for name, how in needs]
        notes.append("spec.dependsOn waits for the BatchJobs that it names, even before they exist")
    reruns = native.allow_reruns(options)
    for hazard in capabilities.hazards:
        if hazard.remedy and not reruns and hazard.line_in(script, None):
            spec["nativeArgs"] = [*spec.get("nativeArgs", ()), hazard.remedy]
            notes.append(f"it requeues itself, so it gets {hazard.remedy}, and may start more than once")
    if not any(one.option_spec == native.FOLDER for one in options):
        notes.append(NEEDS_FOLDER)
    return spec | {"script": text}, notes


def _naming(source: ScriptSource, file_name: str) -> list[str]:
    """Return a directive that names the job for its file, as the scheduler would where none does."""
    capabilities = CAPABILITIES[source.kind]
    is_for_scheduler = source.options or any(
        one in source.script.commands for one in capabilities.name_variables
    )
    if native.job_name(source.options) or not is_for_scheduler:
        return []
    return [DIALECTS[capabilities.directive or ""].naming + re.sub(r"[^\w.+-]", "_", file_name or "job")]


def object_name(name: str) -> str:
    """Turn a scheduler's job name into a valid Kubernetes name."""
    letters = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", letters))[:253].rstrip("-") or "job"


def _stays(option: Option) -> bool:
    """True for an option that has to remain a directive: it makes the array, or gives the name.

    The name also shows that the script was written for the scheduler, so that it gets only what that gives.
    """
    return option.option_spec.names_job or option.option_spec.makes_array or option.option_spec.caps_array


def _settings(options: list[Option], kind: str) -> dict[str, Any]:
    """Turn options into fields where those mean the same, and the rest into nativeArgs."""
    values, left = fields.split(options, kind)
    spec: dict[str, Any] = {}
    for path, value in values.items():
        group, _, field = path.rpartition(".")
        (spec.setdefault(group, {}) if group else spec)[field] = value
    return spec | ({"nativeArgs": [_argument(option, kind) for option in left]} if left else {})


def _directive(option: Option, kind: str) -> str:
    """Write an option as the text of a directive."""
    name, equals, value = option.words[0].partition("=")
    if kind == "slurm" and name.startswith("--") and equals:
        return f"{name}={_quoted(value, kind)}"
    words = (
        [name[:2], option.value] if kind == "slurm" and name[1] not in "-k" and option.value else option.words
    )
    return " ".join(_quoted(word, kind) for word in words)


def _quoted(word: str, kind: str) -> str:
    return shlex.quote(word.replace("\\", "\\\\") if kind == "slurm" else word)


def _argument(option: Option, kind: str) -> str:
    """Write an option as one item of nativeArgs, which the driver reads back as the same option."""
    word = option.words[0]
    if kind != "slurm":
        return str(option)
    # The value of -k cannot stand apart.
    return word if word[1] in "-k" or not option.value else shlex.join([word[:2], option.value])
