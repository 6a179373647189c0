"""Merges a job's spec, its script's directives and its backend's defaults into what is to be submitted."""

from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_camel

from jobferry.api import units
from jobferry.api.backend import BackendSpec
from jobferry.api.job import BatchJob, JobSpec, Resources, Settings
from jobferry.api.status import Reason
from jobferry.errors import Refusal
from jobferry.plan import fields, files, limits, native, packing, scripted, sizes
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import APPTAINER_VARIABLE, SHELL_VARIABLE, Plan
from jobferry.plan.native import Option
from jobferry.plan.numbering import Numbering
from jobferry.plan.resolved import ResolvedReferences
from jobferry.plan.script import Script

_RESOURCE = "resources."
_FILES = ("workingDir", "stdin", "stdout", "stderr")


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
    directives, ignored = _directives(script, backend, capabilities, only_head=bool(job.status.began_in))

    options, notices = _merge_options(
        spec, directives, backend, capabilities, asked, from_home=bool(job.status.began_in)
    )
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
    plan = Plan(
        job=job,
        script=script,
        env={**{variable.name: variable.value for variable in backend.defaults.env}, **resolved.env},
        resources=resources,
        time_limit=units.seconds(values["timeLimit"]) if "timeLimit" in values else None,
        queue=values.get("queue"),
        account=values.get("account"),
        options=[one for one in options if not one.option_spec.taken_over],
        notices=[*ignored, *notices],
        taken_over={
            name: one.value
            for one in options
            if one.option_spec.taken_over
            for name in one.option_spec.fields
        },
        appends=any(one.words[0] in capabilities.appending for one in options),
        name=native.job_name(options),
        has_directives=bool(directives),
        resolved=resolved,
        shares_folder=capabilities.shares_folder,
        takes_fractions=capabilities.runs_containers,
    )
    if not capabilities.runs_nothing:
        plan = scripted.with_array(plan, Numbering.of(options))
    plan = scripted.with_script(plan, options, capabilities)
    if not capabilities.runs_nothing:
        plan = packing.with_packing(plan, backend)
    if backend.parallel_queue and plan.parallel and "queue" not in {*asked, *set_natively}:
        plan = replace(plan, queue=backend.parallel_queue)
    limits.check_values(resources, plan.time_limit, plan.queue, plan.account, backend.limits)
    _check_needs(plan)
    if plan.job.spec.array and any(one.result for one in spec.outputs) and not capabilities.has_login:
        message = f"A backend of type {backend.type} keeps no results for an array; give the output a url"
        raise Refusal(message, Reason.UNSUPPORTED)
    plan = replace(plan, may_share_urls=bool(files.sharing_outputs(plan)))
    files.check(plan)
    _check_variables(plan, uses_apptainer=bool(spec.image) and capabilities.has_login)
    return plan


def _check_variables(plan: Plan, *, uses_apptainer: bool) -> None:
    """Refuse a variable that could be set only on a command line, if it is secret or there is no command."""
    secrets, rows = plan.resolved.secrets, plan.resolved.rows
    hidden = [name for name in secrets if SHELL_VARIABLE.fullmatch(name)]
    if uses_apptainer:
        own = sorted(filter(APPTAINER_VARIABLE.fullmatch, {*plan.env, *(rows[0] if rows else ())}))
        if own and not (plan.job.spec.command or plan.script):
            raise Refusal(f"Apptainer cannot set {own[0]} for an image's own command; give a command")
        hidden += (name for name in secrets if name in own or (name == "HOME" and plan.job.spec.container))
    if hidden:
        raise Refusal(
            f"{min(hidden)} cannot hold a Secret's value, since a shell treats that name as its own"
        )


def _check_needs(plan: Plan) -> None:
    """Refuse a field that builds on another one which is not set."""
    spec = plan.job.spec
    if spec.container:
        if not spec.image or (spec.array and spec.array.pack):
            raise Refusal("spec.container needs spec.image, and cannot go with spec.array.pack")
        if spec.container.merge_streams and (spec.stdout or spec.stderr):
            raise Refusal("spec.container.mergeStreams cannot go with spec.stdout or spec.stderr")
        # It refuses a Secret in an argument.
        plan.argv("")
    option = next((one for one in plan.options if one.option_spec.needs_name), None)
    if option and not (plan.name or plan.job.status.began_in):
        raise Refusal(
            f"{option} goes by the job's name, which no option gives. Add one, or use spec.dependsOn"
        )
    if any(rule.memory_factor > 1 for rule in spec.retry) and not plan.asked_memory:
        raise Refusal(
            "memoryFactor in spec.retry needs a size to start from, such as spec.resources.memory: 4Gi"
        )
    if any(rule.time_factor > 1 for rule in spec.retry) and not plan.asked_time:
        raise Refusal("timeFactor in spec.retry needs a limit to start from, such as spec.timeLimit: 1h")
    if spec.per_task and (not spec.array or plan.array_from_script):
        raise Refusal("perTask in spec.dependsOn needs spec.array, such as the other job's own")
    same = (one.path for one in spec.outputs if one.result and not files.VARIABLE.search(one.path))
    shares = spec.array and (plan.working_dir or plan.array_from_script)
    if path := shares and next(same, None):
        raise Refusal(
            f"The tasks share one working folder, so each would take another's {path} for its result. Put a"
            " variable such as $(JOBFERRY_INDEX) into that path"
        )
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


def _directives(
    script: Script | None, backend: BackendSpec, capabilities: Capabilities, *, only_head: bool
) -> tuple[list[str], list[str]]:
    """Return the words of the script's directives for this scheduler, and notices of those that do not count.

    A script may address several schedulers, as long as this one is among them.
    """
    if script is None or capabilities.runs_nothing:
        return [], []
    own = [one for one in script.directives_for(capabilities.directive) if not (only_head and one.is_late)]
    # After the first command, such a line is often part of a script that this one writes.
    others = [one for one in script.directives if not (one.prefix == capabilities.directive or one.is_late)]
    notices = []
    if foreign := " and ".join(dict.fromkeys(one.prefix for one in others if not one.only_names)):
        lines = f"the {foreign} lines in spec.script"
        if not own:
            message = f"A backend of type {backend.type} cannot honour {lines}"
            raise Refusal(f"{message}; use spec fields such as resources and timeLimit", Reason.UNSUPPORTED)
        notices.append(f"A backend of this type ignores {lines}")
    return [word for one in own for word in one.words()], notices


def _merge_options(
    spec: JobSpec,
    directives: list[str],
    backend: BackendSpec,
    capabilities: Capabilities,
    asked: dict[str, Any],
    *,
    from_home: bool,
) -> tuple[list[Option], list[str]]:
    """Merge the native options of the defaults, the script and `nativeArgs`, with notices of those dropped.

    Each source outranks those before it, and the spec's fields outrank all. With `from_home`, a relative
    folder starts at home, and not in the working folder.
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
        options = _split(source, arguments, capabilities, are_words=arguments is directives)
        for option in options if from_home else map(native.with_subfolder, options):
            if option.option_spec == native.CHOOSES_CLUSTER and option.value == backend.slurm.cluster:
                continue
            outranking = [name for name in option.option_spec.fields if name in asked]
            if option.option_spec.forbidden and not (
                option.option_spec.makes_array and arguments is directives
            ):
                raise Refusal(f"{option} in {source} is refused: {option.option_spec.forbidden}")
            if outranking and source == own:
                raise Refusal(f"{option} in {source} contradicts spec.{outranking[0]}; use that field alone")
            if option.option_spec.names_job and not capabilities.name_variables:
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
