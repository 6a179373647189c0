"""The largest job that is taken, in bytes. docs/reference/limits.md lists these with the CRDs' bounds."""

from jobferry.api.job import JobSpec
from jobferry.api.schema import MAX_TEXT
from jobferry.errors import Refusal
from jobferry.plan.resolved import ResolvedReferences

# Linux usually passes a program 2 MiB in all, and the site adds variables of its own.
MAX_ENVIRONMENT = 2**20
MAX_INLINE_INPUTS = 4 * 2**20
MAX_REFERENCED = 16 * 2**20

TOO_MUCH_ENVIRONMENT = (
    f"The job's variables and arguments have more than {MAX_ENVIRONMENT >> 20} MiB in all;"
    " pass large values as files, with spec.inputs"
)


def check(spec: JobSpec, resolved: ResolvedReferences) -> None:
    """Refuse a job whose variables, arguments or inline inputs are too large."""
    room = MAX_ENVIRONMENT
    texts = [
        *((f"Variable {name}", f"{name}={value}") for name, value in resolved.env.items()),
        *(("A word of spec.command or spec.args", word) for word in (*spec.command, *spec.args)),
    ]
    for what, text in texts:
        # The CRD counts characters, and not a variable's name.
        size = len(text.encode())
        if size > MAX_TEXT:
            raise Refusal(f"{what} has more than 128 KiB, which Linux passes to no program; use spec.inputs")
        room -= size
    if room < 0:
        raise Refusal(TOO_MUCH_ENVIRONMENT)
    if sum(len(source.content or b"") for source in resolved.sources) > MAX_INLINE_INPUTS:
        raise Refusal(
            f"The inputs from ConfigMaps and Secrets have more than {MAX_INLINE_INPUTS >> 20} MiB in all;"
            " give large ones a url"
        )
