"""A job definition, which many jobs share, and a job's own request."""

import hashlib
import json
import math
from shlex import quote

from jobferry.api import units
from jobferry.api.backend import BackendSpec
from jobferry.api.status import Reason
from jobferry.api.token import Token
from jobferry.backends.contract import Handle, Launch
from jobferry.errors import Refusal
from jobferry.kube.client import Object
from jobferry.plan.model import Plan
from jobferry.plan.script import unix_lines

# ECS takes 8,192 characters, and Batch adds variables of its own.
MAX_OVERRIDES = 7500
_SCRIPT = "\0"
"""Stands for the path of the script, which no word of a user can be."""
_SHORTEST_TIME = 60
_USUAL_MEMORY = 2048


def check(plan: Plan, backend: BackendSpec) -> None:
    """Raise `Refusal` if AWS Batch could not run this plan."""
    assert backend.awsbatch
    spec, fargate = plan.job.spec, backend.awsbatch.platform == "FARGATE"
    if not spec.image:
        raise Refusal("AWS Batch needs spec.image, such as public.ecr.aws/docker/library/busybox:1.37")
    if not plan.queue:
        raise Refusal("AWS Batch needs spec.queue, or defaults.queue on the backend")
    if fargate and spec.privileged:
        raise Refusal(
            "The job asks for privileged mode, which Fargate does not have", Reason.PRIVILEGED_DENIED
        )
    cannot = {
        "variables from Secrets, which its console would show; read them with awsbatch.jobRoleArn": (
            plan.resolved.secrets
        ),
        "a spec.timeLimit below 1m": plan.time_limit and plan.time_limit < _SHORTEST_TIME,
        "spec.resources.gpu on Fargate": fargate and plan.resources.gpu,
        "a prologue, an epilogue, spec.args or spec.workingDir without spec.command or spec.script": (
            not (spec.command or plan.script)
            and (backend.prologue or backend.epilogue or spec.args or spec.working_dir)
        ),
    }
    if what := next((what for what, asked in cannot.items() if asked), None):
        raise Refusal(f"A backend of type awsbatch cannot honour {what}", Reason.UNSUPPORTED)
    row = max(plan.resolved.rows, key=lambda row: len(json.dumps(row)), default={})
    overrides = _overrides(plan, backend, {**row, "JOBFERRY_INDEX": "1000000"})
    if reserved := [one["name"] for one in overrides["environment"] if one["name"].startswith("AWS_BATCH")]:
        raise Refusal(f"AWS Batch keeps the name {reserved[0]} for itself")
    if len(json.dumps(overrides)) > MAX_OVERRIDES:
        raise Refusal(f"AWS Batch takes {MAX_OVERRIDES} characters of command, script and variables in all")


def job_name(token: Token) -> str:
    return token.joined_by("_")


def definition(plan: Plan, backend: BackendSpec) -> Object:
    """Build the job definition.

    It is named for its content, so jobs that differ only in command and size share it.
    """
    settings = backend.awsbatch
    assert settings
    container = {
        "image": plan.job.spec.image,
        "resourceRequirements": [
            {"type": "VCPU", "value": "1"},
            {"type": "MEMORY", "value": str(_USUAL_MEMORY)},
        ],
        "privileged": plan.job.spec.privileged,
        "jobRoleArn": settings.job_role_arn,
        "executionRoleArn": settings.execution_role_arn,
        "networkConfiguration": settings.assign_public_ip and {"assignPublicIp": "ENABLED"},
    }
    content = {
        "type": "container",
        "platformCapabilities": [settings.platform],
        "containerProperties": {name: value for name, value in container.items() if value},
    }
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
    return {"jobDefinitionName": f"jobferry-{digest}", **content}


def is_same(stored: Object, wanted: Object) -> bool:
    have, need = (one.get("containerProperties", {}) for one in (stored, wanted))
    decisive = ("image", "privileged", "jobRoleArn", "executionRoleArn", "command", "volumes", "environment")
    same = all((have.get(name) or None) == need.get(name) for name in decisive)
    return same and _is_public(have) == _is_public(need)


def _is_public(container: Object) -> bool:
    return bool(container.get("networkConfiguration", {}).get("assignPublicIp") == "ENABLED")


def submission(launch: Launch, backend: BackendSpec, definition_arn: str) -> Object:
    """Build the arguments of SubmitJob."""
    plan, handle = launch.plan, launch.handle
    own = {} if launch.handle.index is None else plan.task_env(launch.handle.index)
    share = backend.awsbatch and backend.awsbatch.share_identifier
    return {
        "jobName": f"{job_name(handle.token)}-{_readable(handle)}",
        "jobQueue": plan.queue,
        "jobDefinition": definition_arn,
        "containerOverrides": _overrides(plan, backend, own),
        "retryStrategy": {"attempts": 1},
        # A fair-share queue orders the jobs of a share by a priority, which our definitions lack.
        **({"shareIdentifier": share, "schedulingPriorityOverride": 0} if share else {}),
        **(
            {"timeout": {"attemptDurationSeconds": min(math.ceil(plan.time_limit), 2**31 - 1)}}
            if plan.time_limit
            else {}
        ),
    }


def _readable(handle: Handle) -> str:
    return handle.name.replace(".", "_")[:100]


def _overrides(plan: Plan, backend: BackendSpec, task_env: dict[str, str]) -> Object:
    """Build the command, variables and size that a job sets over its definition's."""
    assert backend.awsbatch
    wanted, fargate = plan.resources, backend.awsbatch.platform == "FARGATE"
    cpus = f"{units.amount(wanted.cpu).normalize():f}" if fargate and wanted.cpu else plan.cpus
    sizes = {"VCPU": cpus or 1, "MEMORY": plan.memory_mb or _USUAL_MEMORY, "GPU": wanted.gpu}
    usual = {"JOBFERRY_CPUS": "1", "JOBFERRY_MEMORY_MB": str(_USUAL_MEMORY)}
    usual |= dict.fromkeys(("JOBFERRY_SCRATCH", "JOBFERRY_NODE_CACHE"), "/tmp")
    env = usual | plan.env | plan.own_env() | task_env
    return {
        **(
            {"command": ["/bin/sh", "-c", _shell_line(plan, backend)]}
            if plan.job.spec.command or plan.script
            else {}
        ),
        "environment": [{"name": name, "value": value} for name, value in env.items()],
        "resourceRequirements": [{"type": kind, "value": str(size)} for kind, size in sizes.items() if size],
    }


def _shell_line(plan: Plan, backend: BackendSpec) -> str:
    """Build one shell line that runs the prologue, the command and the epilogue.

    Batch refuses an empty word, and replaces one that begins with Ref::, so all words go as one.
    """
    script, folder = '"$jf_script"', plan.working_dir
    words = (script if word == _SCRIPT else quote(word) for word in plan.argv(_SCRIPT))
    steps = [
        *(["jf_script=$(mktemp)", f"printf %s {quote(plan.script.text)} >{script}"] if plan.script else []),
        *([f"cd -- {quote(folder)}"] if folder else []),
        *(
            ["jf_here=$PWD", f"eval {quote(unix_lines(backend.prologue))}", 'cd "$jf_here"']
            if backend.prologue
            else []
        ),
        f"exec {' '.join(words)}",
    ]
    # A prologue that calls `exit 0` must not pass for the command's success.
    line = f"trap 'exit 255' EXIT; {' && '.join(steps)}"
    if not backend.epilogue:
        return line
    epilogue = f"(eval {quote(unix_lines(backend.epilogue))})"
    return f"({line}); export JOBFERRY_EXIT_CODE=$?; {epilogue}; exit $JOBFERRY_EXIT_CODE"
