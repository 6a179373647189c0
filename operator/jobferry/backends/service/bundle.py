"""An attempt's files as one script, which unpacks and runs them where the job starts."""

import base64
import secrets
from dataclasses import replace
from importlib.resources import files
from shlex import quote

from jobferry.api.status import Reason
from jobferry.api.token import Token
from jobferry.backends import attempt_files
from jobferry.backends.contract import Launch
from jobferry.backends.scheduler.driver import JobTraits
from jobferry.jobscript import job_files
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.lifecycle.evidence import Observation, Record
from jobferry.plan.script import unix_lines

_BODY = job_files.source("copies.sh") + files(__package__).joinpath("bundle.sh").read_text(encoding="utf-8")
_SAVE_ENV = (
    job_files.collect_functions(exported_only=True)
    + f'\ncd "$0" && jf_save_functions && {job_files.save_login_env(winners=".*")}:\n'
)
_NAMING_PATHS = (job_files.JOB_SCRIPT, "command", "epilogue", job_files.STAGING)


def inside_root(folder: str, token: Token | None = None) -> str:
    """Return the path from the root to a job's folder, or to that of one of its attempts."""
    job = JobFolder("/".join(folder.split("/")[-3:]))
    return AttemptFolder(job, token).path if token else job.path


def contents(traits: JobTraits, launch: Launch) -> dict[str, str | bytes]:
    """Build an attempt's files, by name.

    Only the node knows where the root is, so the shell files take it from $jf_work_root.
    """
    # With a space in it, the mark is always inside single quotes.
    mark, handle = f"/{secrets.token_hex(8)} root", launch.handle
    assert handle.folder
    folder = AttemptFolder(JobFolder(f"{mark}/{inside_root(handle.folder)}"), handle.token)
    setting = attempt_files.setting_for(traits, launch.plan, [launch], folder)
    made = attempt_files.files(traits, launch.plan, setting, folder, hints="/dev/null")
    made["setup"] = "\n".join([unix_lines(traits.spec.setup), "[ $? = 0 ] || exit", _SAVE_ENV])
    return {
        name: str(text).replace(mark, """'"$jf_work_root"'""") if name in _NAMING_PATHS else text
        for name, text in made.items()
    }


def script(
    traits: JobTraits,
    launch: Launch,
    *,
    root: str,
    report: str = ":",
    time_limit: int = 0,
    keeps_masks: bool = False,
) -> str:
    """Build the one script that unpacks an attempt's files and runs them.

    `root` is a shell word. `report` is a shell line that passes on the record of a failure in $1.

    Masks hold the values of Secrets, and are of use only where the operator can read a log.
    """
    handle, plan = launch.handle, launch.plan
    assert handle.folder
    own_work_dir = JobFolder(inside_root(handle.folder)).work_dir(plan.job.status.run or 1)
    lines = [
        "#!/bin/sh",
        '[ "$HOME" ] || HOME=$(getent passwd "$(id -u)" | cut -d: -f6)',
        f"export HOME jf_work_root={root}",
        f'jf_files="$jf_work_root"/{quote(inside_root(handle.folder, handle.token))}',
        f'jf_id="{traits.job_id}" jf_time_limit={time_limit or ""}',
        "jf_work_dir=" + ("" if plan.working_dir else f'"$jf_work_root"/{quote(own_work_dir)}'),
        f"jf_report() {{ {report}; }}",
        "jf_unpack() {",
    ]
    for name, text in contents(traits, launch).items():
        if name == job_files.MASKS and not keeps_masks:
            continue
        encoded = base64.encodebytes(text.encode() if isinstance(text, str) else text).decode()
        lines.append(f"base64 -d >{quote(name)} <<'.' || return\n{encoded}.")
    return "\n".join([*lines, "}", _BODY])


def with_record(seen: Observation, record: Record | None) -> Observation:
    """Add the job's exit record to an observation.

    The script also fails where only the staging of the outputs did, which is no verdict on the command.
    """
    only_staging = record and record.exit_code == 0 and record.outputs and record.outputs.error
    return replace(
        seen, record=record, reason=None if only_staging and seen.reason is Reason.ERROR else seen.reason
    )
