"""Applies to a plan what its script says beyond options: the array that it makes, and its shell."""

from dataclasses import replace

from jobferry.api.campaign import Array
from jobferry.errors import Refusal
from jobferry.lifecycle import edits
from jobferry.plan import hazards, native
from jobferry.plan.capabilities import Capabilities
from jobferry.plan.hazards import When
from jobferry.plan.model import Plan
from jobferry.plan.native import Option
from jobferry.plan.numbering import Numbering

_RENUMBERED = "The script's array directive gives other tasks than this run began with; change spec.runId"


def with_array(plan: Plan, numbering: Numbering | None) -> Plan:
    """Apply the script's array directive. It makes the array, or numbers the tasks of `spec.array`."""
    job = plan.job
    given, begun = job.spec.array, job.status.array
    if numbering is None:
        if begun and begun.numbers:
            raise Refusal(_RENUMBERED)
        return plan
    if not (given or begun) and edits.has_begun(job.status):
        raise Refusal("The script makes an array, but this run began as a single job; change spec.runId")
    own = len(numbering.numbers)
    count = begun.total if begun else (given.count or len(plan.resolved.rows)) if given else own
    # Under updatePolicy: Ignore, spec.array can come or go in the middle of a run.
    from_script = bool(begun.from_script) if begun else not given
    numbering = numbering if from_script else numbering.of_size(count)
    # An array with a key grows with its rows.
    if begun and not (job.status.began_in or begun.key) and begun.numbers != numbering.digest:
        raise Refusal(_RENUMBERED)
    array = given or Array(count=count)
    array = array.but(parallelism=array.parallelism or numbering.parallelism)
    notice = f"The script's array directive has {own} tasks, but spec.array outranks it with {count}"
    return replace(
        plan,
        job=job.but(spec=job.spec.but(array=array)),
        numbering=numbering,
        array_from_script=from_script,
        notices=[*plan.notices, *([notice] if count != own else [])],
    )


def with_script(plan: Plan, options: list[Option], capabilities: Capabilities) -> Plan:
    """Choose the script's shell, and refuse a script that would not do what it does without jobferry."""
    script, spec, status = plan.script, plan.job.spec, plan.job.status
    if script is None:
        return plan
    # A run of an earlier format goes on with the script that it has, but a retry may read another.
    if not status.began_in or (status.snapshot and status.snapshot.reread):
        reruns = native.allow_reruns(options)
        holding = {
            When.ALWAYS: True,
            When.IN_ARRAY: bool(spec.array),
            When.PACKED: bool(spec.array and spec.array.pack),
            When.WITHOUT_RERUNS: not reruns,
        }
        hazards.check(capabilities.hazards, script, plan.name, {when for when in When if holding[when]})
    if shells := [option.value for option in options if option.option_spec == native.SHELL]:
        script = script.run_by(shells[-1])
    elif plan.has_directives and not spec.image:
        script = replace(script, shell=capabilities.shell)
    asks = capabilities.submit_variable and capabilities.submit_variable in script.commands
    lacks = (plan.has_directives or asks) and not (plan.working_dir or spec.inputs)
    return replace(plan, script=script, lacks_submit_folder=bool(lacks))
