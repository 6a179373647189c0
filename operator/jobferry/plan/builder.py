"""Merges a job's spec, its script's directives and its backend's defaults into what is to be submitted."""

import re
from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_camel

from jobferry.api import units
from jobferry.api.backend import BackendSpec
from jobferry.api.job import BatchJob, JobSpec, Resources, Settings
from jobferry.api.status import Reason
from jobferry.errors import Refusal
from jobferry.plan import fields, files, limits, native, sizes
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import SHELL_VARIABLE, Plan
from jobferry.plan.native import Option
from jobferry.plan.resolved import ResolvedReferences
from jobferry.plan.script import Script

_RESOURCE = "resources."
_FILES = ("workingDir", "stdin", "stdout", "stderr")
_RANGE = re.compile(r"(?:.*\[)?([0-9]{1,9})(?:-[0-9]{1,9}(?::([0-9]{1,9}))?)?\]?(?:%[0-9]+)?\]?")


def make_plan(
    job: BatchJob,
    backend: BackendSpec,
    capabilities: Capabilities,
    resolved: ResolvedReferences | None = None,
) -> Plan:
    """Build the plan for a job on a backend. Raises `Refusal` if the backend cannot or may not run it."""
    spec = job.spec
    resolved = resolved or ResolvedReferences.inline(spec)
    sizes.check(spec, resolved)
    script = Script.clean(resolved.script) if resolved.script else None
    asked, defaults = _values(spec), _values(backend.defaults)
    asked |= {name: value for name, value in spec.to_json().items() if name in _FILES and value}
    _check_support(spec, backend, capabilities)
    directives = _directives(script, backend, capabilities)

    options, notices = _merge_options(spec, directives, backend, capabilities, asked)
    set_natively = {name for option in options for name in option.option_spec.fields}
    values = {name: value for name, value in defaults.items() if name not in set_natively} | asked
    resources = Resources.model_validate(
        {name.removeprefix(_RESOURCE): value for name, value in values.items() if name.startswith(_RESOURCE)}
    )
    if "resources.gpuModel" in asked and resources.gpu is None:
        raise Refusal("spec.resources.gpuModel needs a count too, such as spec.resources.gpu: 1")
    # Where there are no queues, nothing else would bound the job.
    if backend.limits.time_limit and "queue" not in capabilities.honours:
        values.setdefault("timeLimit", backend.limits.time_limit)
    shells = [option.value for option in options if option.option_spec == native.SHELL]
    plan = Plan(
        job=job,
        script=script.run_by(shells[-1]) if script and shells else script,
        env={**{variable.name: variable.value for variable in backend.defaults.env}, **resolved.env},
        resources=resources,
        time_limit=units.seconds(values["timeLimit"]) if "timeLimit" in values else None,
        queue=values.get("queue"),
        account=values.get("account"),
        options=[one for one in options if not (one.option_spec.taken_over or one.option_spec.makes_array)],
        notices=notices,
        taken_over={
            name: one.value
            for one in options
            if one.option_spec.taken_over
            for name in one.option_spec.fields
        },
        appends=any(one.words[0] in capabilities.appending for one in options),
        numbering=_numbering(options),
        resolved=resolved,
        shares_folder=capabilities.shares_folder,
    )
    if backend.parallel_queue and plan.parallel and "queue" not in {*asked, *set_natively}:
        plan = replace(plan, queue=backend.parallel_queue)
    limits.check_values(resources, plan.time_limit, plan.queue, plan.account, backend.limits)
    _check_needs(plan)
    plan = replace(plan, may_share_urls=bool(files.sharing_outputs(plan)))
    files.check(plan)
    if hidden := sorted(filter(SHELL_VARIABLE.fullmatch, resolved.secrets)):
        raise Refusal(f"{hidden[0]} cannot hold a Secret's value, since a shell treats that name as its own")
    return plan


def _numbering(options: list[Option]) -> tuple[int, int] | None:
    """Read the first number and the step from an option that makes an array."""
    for option in options:
        if option.option_spec.makes_array:
            if not (numbers := _RANGE.fullmatch(option.value)):
                raise Refusal(f"{option} is not one range; remove it, and list the tasks in spec.array.items")
            return int(numbers[1]), int(numbers[2] or 1)
    return None


def _check_needs(plan: Plan) -> None:
    """Refuse a field that builds on another one which is not set."""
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
    """Collect the single values that are set, by their path under spec."""
    values = {_RESOURCE + name: value for name, value in settings.resources.to_json().items()}
    single = Settings.model_fields.keys() - {"resources", "native_args"}
    values |= {to_camel(name): getattr(settings, name) for name in sorted(single)}
    return {name: value for name, value in values.items() if value not in (None, "")}


def _check_support(spec: JobSpec, backend: BackendSpec, capabilities: Capabilities) -> None:
    """Refuse privileged mode where it is not allowed, and fields that the backend does not honour."""
    if spec.privileged and not backend.allow_privileged and not capabilities.runs_nothing:
        why = (
            "it takes a ClusterBatchBackend with allowPrivileged: true"
            if capabilities.runs_containers
            else f"a backend of type {backend.type} runs jobs as an ordinary user of the site"
        )
        raise Refusal(f"The job asks for privileged mode, but {why}", Reason.PRIVILEGED_DENIED)
    if backend.parallel_queue and "queue" not in capabilities.honours:
        raise Refusal(f"A backend of type {backend.type} cannot honour parallelQueue", Reason.UNSUPPORTED)
    if unsupported := sorted(capabilities.refused(fields.used_by(spec, backend.defaults))):
        named = ", ".join(f"spec.{name}" for name in unsupported)
        raise Refusal(f"A backend of type {backend.type} cannot honour {named}", Reason.UNSUPPORTED)


def _directives(script: Script | None, backend: BackendSpec, capabilities: Capabilities) -> list[str]:
    """Return the words of the script's directives for this scheduler.

    A script may address several schedulers, as long as this one is among them.
    """
    found = script.directives() if script else {}
    if found and capabilities.directive not in found and not capabilities.runs_nothing:
        message = (
            f"A backend of type {backend.type} cannot honour the {' and '.join(found)} lines in spec.script"
        )
        raise Refusal(f"{message}; use spec fields such as resources and timeLimit", Reason.UNSUPPORTED)
    return found.get(capabilities.directive or "", [])


def _merge_options(
    spec: JobSpec,
    directives: list[str],
    backend: BackendSpec,
    capabilities: Capabilities,
    asked: dict[str, Any],
) -> tuple[list[Option], list[str]]:
    """Merge the native options of the defaults, the script and `nativeArgs`, with notices of those dropped.

    Each source outranks those before it, and the spec's fields outrank all.
    """
    own = "spec.nativeArgs"
    sources = {
        "the backend's defaults.nativeArgs": backend.defaults.native_args,
        f"spec.script's {capabilities.directive} lines": directives,
        own: spec.native_args,
    }
    merged: list[Option] = []
    notices = []
    for source, arguments in sources.items():
        kept = []
        for option in _split(source, arguments, capabilities, are_words=arguments is directives):
            outranking = [name for name in option.option_spec.fields if name in asked]
            if option.option_spec.makes_array and spec.array and arguments is directives:
                notices.append(f"{option} in {source} only numbers the tasks; spec.array says how many run")
            elif option.option_spec.forbidden:
                raise Refusal(f"{option} in {source} is refused: {option.option_spec.forbidden}")
            if outranking and source == own:
                raise Refusal(f"{option} in {source} contradicts spec.{outranking[0]}; use that field alone")
            if option.option_spec.names_job:
                notices.append(f"{option} in {source} was dropped, since jobferry finds a job by its name")
            elif outranking and arguments is directives:
                notices.append(f"{option} in {source} was dropped, since spec.{outranking[0]} outranks it")
            elif not outranking:
                kept.append(option)
        if arguments is not backend.defaults.native_args:
            limits.check_options(kept, backend.limits)
        replaced = {option.option_spec.fields for option in kept if option.option_spec.fields}
        merged = [option for option in merged if option.option_spec.fields not in replaced] + kept
    return merged, notices


def _split(source: str, arguments: list[str], capabilities: Capabilities, *, are_words: bool) -> list[Option]:
    """Parse one source's options, and name that source in a refusal."""
    try:
        words = arguments if are_words else native.words_of(arguments)
        return capabilities.split_options(words) if capabilities.split_options else []
    except Refusal as refusal:
        raise Refusal(f"In {source}, {refusal}") from refusal
