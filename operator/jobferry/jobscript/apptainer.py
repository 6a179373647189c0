"""Runs a job's image on a batch system."""

import hashlib
from shlex import join, quote

from jobferry.api.systems import ApptainerSettings
from jobferry.jobscript import container
from jobferry.jobscript.job_files import USER_SCRIPT, shell_path
from jobferry.jobscript.layout import AttemptFolder
from jobferry.plan.model import Plan

_TRANSPORTS = ("docker-archive:", "docker-daemon:", "oci-archive:", "oci:")


def _is_on_site(image: str) -> bool:
    return image.startswith(("/", "~/"))


def _file(plan: Plan, folder: AttemptFolder) -> str:
    """Return the image's file, as a shell word.

    A tag can move, so each run asks the registry anew, and all its tasks and retries share the result.
    """
    image = plan.job.spec.image or ""
    if _is_on_site(image):
        return shell_path(image)
    name = f"image-{plan.job.status.run or 1}-{hashlib.sha256(image.encode()).hexdigest()[:8]}.sif"
    return quote(f"{folder.job.path}/{name}")


def pull_lines(plan: Plan, folder: AttemptFolder, settings: ApptainerSettings) -> list[str]:
    """Build the lines that pull the job's image. There are none if it is a file on the site."""
    image = plan.job.spec.image
    # The allocation pulls it for packed tasks.
    if not image or _is_on_site(image) or plan.packing:
        return []
    origin = image if "://" in image or image.startswith(_TRANSPORTS) else f"docker://{image}"
    cache = f"{folder.job.root}/images/{hashlib.sha256(origin.encode()).hexdigest()[:16]}"
    return [f"jf_pull {join([settings.program, origin])} {_file(plan, folder)} {quote(cache)}"]


def words(plan: Plan, folder: AttemptFolder, settings: ApptainerSettings) -> list[str]:
    """Build the shell words that go before the command, to run it in the job's image."""
    spec = plan.job.spec
    if not spec.image:
        return []
    own = [] if spec.container else ['"$PWD"', '"$JOBFERRY_SCRATCH"', '"$JOBFERRY_NODE_CACHE"']
    shown = [
        *own,
        *([quote(f"{folder.path}/{USER_SCRIPT}")] if plan.script else []),
        *(shell_path(one.folder) for one in plan.resolved.sources if one.folder),
        *(
            quote(folder.job.shared_copy(plan.job.status.run or 1, one.upload))
            for one in spec.inputs
            if one.upload and one.shared
        ),
    ]
    gpus = plan.resources.gpu or any("resources.gpu" in option.option_spec.fields for option in plan.options)
    return [
        quote(settings.program),
        "--silent" if spec.container else "--quiet",
        "exec" if spec.command or plan.script else "run",
        # Otherwise a shell in the container would expand arguments and variables.
        "--no-eval",
        *(
            container.options(spec.container, settings.program, _file(plan, folder), plan.env.get("HOME"))
            if spec.container
            else ['--pwd "$PWD"']
        ),
        *(container.mount_option(path, path) for path in shown),
        *(join(["--bind", bind]) for bind in settings.binds),
        *(["--nv"] if gpus and "--rocm" not in settings.args else []),
        *map(quote, settings.args),
        _file(plan, folder),
    ]
