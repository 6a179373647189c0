"""Merges a job's spec, its script's directives and its backend's defaults into what is to be submitted."""

import re
from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_camel

from jobferry.api import units
from jobferry.api.attempt import SIMULATED
from jobferry.api.backend import BackendSpec
from jobferry.api.job import BatchJob, JobSpec, Resources, Settings
from jobferry.api.status import Reason
from jobferry.backends import limits, native, sizes, transfers
from jobferry.backends.abilities import Abilities
from jobferry.backends.material import Material
from jobferry.backends.native import Option
from jobferry.backends.plan import Plan
from jobferry.backends.script import Script
from jobferry.errors import Refusal
from jobferry.remote.job_files import SHELL_VARIABLE

_RESOURCE = "resources."
_FILES = ("workingDir", "stdin", "stdout", "stderr")
_RANGE = re.compile(r"(?:.*\[)?([0-9]{1,9})(?:-[0-9]{1,9}(?::([0-9]{1,9}))?)?\]?(?:%[0-9]+)?\]?")


def make_plan(
    job: BatchJob, backend: BackendSpec, abilities: Abilities, material: Material | None = None
) -> Plan:
    spec = job.spec
    material = material or Material.inline(spec)
    sizes.check(spec, material)
    script = Script.clean(material.script) if material.script else None
    asked, defaults = _values(spec), _values(backend.defaults)
    asked |= {name: value for name, value in spec.to_json().items() if name in _FILES and value}
    _check_support(spec, defaults | asked, backend, abilities)
    directives = _directives(script, backend, abilities)

    options, notices = _merge_options(spec, directives, backend, abilities, asked)
    set_natively = {name for option in options for name in option.meaning.fields}
    values = {name: value for name, value in defaults.items() if name not in set_natively} | asked
    resources = Resources.model_validate(
        {name.removeprefix(_RESOURCE): value for name, value in values.items() if name.startswith(_RESOURCE)}
    )
    if "resources.gpuModel" in asked and resources.gpu is None:
        raise Refusal("spec.resources.gpuModel needs a count too, such as spec.resources.gpu: 1")
    # Where there are no queues, nothing else would bound the job.
    if backend.limits.time_limit and "queue" in abilities.unsupported:
        values.setdefault("timeLimit", backend.limits.time_limit)
    shells = [option.value for option in options if option.meaning == native.SHELL]
    plan = Plan(
        job=job,
        script=script.run_by(shells[-1]) if script and shells else script,
        env={**{variable.name: variable.value for variable in backend.defaults.env}, **material.env},
        resources=resources,
        time_limit=units.seconds(values["timeLimit"]) if "timeLimit" in values else None,
        queue=values.get("queue"),
        account=values.get("account"),
        options=[one for one in options if not (one.meaning.taken_over or one.meaning.makes_array)],
        notices=notices,
        taken_over={
            name: one.value for one in options if one.meaning.taken_over for name in one.meaning.fields
        },
        appends=any(one.words[0] in abilities.appending for one in options),
        numbering=_numbering(options),
        material=material,
    )
    if backend.parallel_queue and plan.parallel and "queue" not in {*asked, *set_natively}:
        plan = replace(plan, queue=backend.parallel_queue)
    limits.check_values(resources, plan.time_limit, plan.queue, plan.account, backend.limits)
    _check_needs(plan)
    transfers.check(plan)
    if hidden := sorted(filter(SHELL_VARIABLE.fullmatch, material.secrets)):
        raise Refusal(f"{hidden[0]} cannot hold a Secret's value, since a shell treats that name as its own")
    return plan


def _numbering(options: list[Option]) -> tuple[int, int] | None:
    for option in options:
        if option.meaning.makes_array:
            if not (numbers := _RANGE.fullmatch(option.value)):
                raise Refusal(f"{option} is not one range; remove it, and list the tasks in spec.array.items")
            return int(numbers[1]), int(numbers[2] or 1)
    return None


def _check_needs(plan: Plan) -> None:
    """Fields that build on others."""
    spec = plan.job.spec
    if any(rule.memory_factor > 1 for rule in spec.retry) and not plan.asked_memory:
        raise Refusal(
            "memoryFactor in spec.retry needs a size to start from, such as spec.resources.memory: 4Gi"
        )
    if any(rule.time_factor > 1 for rule in spec.retry) and not plan.asked_time:
        raise Refusal("timeFactor in spec.retry needs a limit to start from, such as spec.timeLimit: 1h")
    warning = spec.time_limit_warning
    if warning and (plan.asked_time or 0) <= units.seconds(warning.before):
        raise Refusal(f"spec.timeLimitWarning needs a spec.timeLimit of more than {warning.before}")


def _values(settings: Settings) -> dict[str, Any]:
    """The single values that are set, by their path under spec."""
    values = {_RESOURCE + name: value for name, value in settings.resources.to_json().items()}
    values |= {to_camel(name): getattr(settings, name) for name in ("time_limit", "queue", "account")}
    return {name: value for name, value in values.items() if value not in (None, "")}


def _check_support(spec: JobSpec, values: dict[str, Any], backend: BackendSpec, abilities: Abilities) -> None:
    if spec.privileged and not backend.allow_privileged and backend.type != SIMULATED:
        why = (
            "it takes a ClusterBatchBackend with allowPrivileged: true"
            if backend.type in ("pod", "awsbatch")
            else f"a backend of type {backend.type} runs jobs as an ordinary user of the site"
        )
        raise Refusal(f"The job asks for privileged mode, but {why}", Reason.PRIVILEGED_DENIED)
    # One node, one task and no GPU are what every backend gives.
    usual = {"resources.nodes": 1, "resources.tasksPerNode": 1, "resources.gpu": 0}
    used = {name for name, value in values.items() if usual.get(name) != value}
    others = {
        "image": spec.image,
        "inputs": spec.inputs,
        "outputs": spec.outputs,
        "outputs.result": any(output.result for output in spec.outputs),
        "timeLimitWarning": spec.time_limit_warning,
        "queueTimeout": spec.queue_timeout,
        "pod": spec.pod and spec.pod.model_fields_set,
        "nativeArgs": spec.native_args or backend.defaults.native_args,
    }
    used |= {name for name, value in others.items() if value}
    if backend.parallel_queue and "queue" in abilities.unsupported:
        raise Refusal(f"A backend of type {backend.type} cannot honour parallelQueue", Reason.UNSUPPORTED)
    if unsupported := sorted(used & abilities.unsupported):
        fields = ", ".join(f"spec.{name}" for name in unsupported)
        raise Refusal(f"A backend of type {backend.type} cannot honour {fields}", Reason.UNSUPPORTED)


def _directives(script: Script | None, backend: BackendSpec, abilities: Abilities) -> list[str]:
    """A script may address several schedulers, as long as this one is among them."""
    found = script.directives() if script else {}
    if found and abilities.directive not in found and backend.type != SIMULATED:
        message = (
            f"A backend of type {backend.type} cannot honour the {' and '.join(found)} lines in spec.script"
        )
        raise Refusal(f"{message}; use spec fields such as resources and timeLimit", Reason.UNSUPPORTED)
    return found.get(abilities.directive or "", [])


def _merge_options(
    spec: JobSpec, directives: list[str], backend: BackendSpec, abilities: Abilities, asked: dict[str, Any]
) -> tuple[list[Option], list[str]]:
    """Each source outranks those before it, and the spec's fields outrank all."""
    own = "spec.nativeArgs"
    sources = {
        "the backend's defaults.nativeArgs": backend.defaults.native_args,
        f"spec.script's {abilities.directive} lines": directives,
        own: spec.native_args,
    }
    merged: list[Option] = []
    notices = []
    for source, arguments in sources.items():
        kept = []
        for option in _split(source, arguments, abilities, are_words=arguments is directives):
            outranking = [name for name in option.meaning.fields if name in asked]
            if option.meaning.makes_array and spec.array and arguments is directives:
                notices.append(f"{option} in {source} only numbers the tasks; spec.array says how many run")
            elif option.meaning.forbidden:
                raise Refusal(f"{option} in {source} is refused: {option.meaning.forbidden}")
            if outranking and source == own:
                raise Refusal(f"{option} in {source} contradicts spec.{outranking[0]}; use that field alone")
            if option.meaning.names_job:
                notices.append(f"{option} in {source} was dropped, since jobferry finds a job by its name")
            elif outranking and arguments is directives:
                notices.append(f"{option} in {source} was dropped, since spec.{outranking[0]} outranks it")
            elif not outranking:
                kept.append(option)
        if arguments is not backend.defaults.native_args:
            limits.check_options(kept, backend.limits)
        replaced = {option.meaning.fields for option in kept if option.meaning.fields}
        merged = [option for option in merged if option.meaning.fields not in replaced] + kept
    return merged, notices


def _split(source: str, arguments: list[str], abilities: Abilities, *, are_words: bool) -> list[Option]:
    try:
        words = arguments if are_words else native.words_of(arguments)
        return abilities.split_options(words) if abilities.split_options else []
    except Refusal as refusal:
        raise Refusal(f"In {source}, {refusal}") from refusal
