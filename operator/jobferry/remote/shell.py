"""Runs steps in a POSIX shell on the site, and frames their replies.

A random word marks each frame, so a banner, a job's own output or a cut-off reply is never read as an answer.
"""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from shlex import quote

from jobferry.errors import BackendError, Trouble
from jobferry.remote.transport import Transport

# Longer than sbatch keeps trying by itself.
TIMEOUT = 180

# These lines mean the same to sh, csh and fish. The script comes on descriptor 3, out of a profile's reach.
# Errors share the pipe of the output, since those from another can arrive out of order.
_START = '/bin/sh -c \'exec 3<&0 </dev/null 2>&1; {} -c "eval \\"\\$(cat <&3)\\""\''
_PLAIN_SHELL = _START.format("exec /bin/sh")
_LOGIN_SHELL = _START.format("s=/bin/sh; command -v bash >/dev/null && s=bash; exec $s -l")

# One compound command, so that a script which arrives cut off does not run at all.
_SCRIPT = """\
{{
exec 3<&-
set +Ceufvx
{setup}
jf_status=$?
set +Ceufvx
printf '\\n{mark} start %s\\n' $jf_status
[ $jf_status = 0 ] || exit
jf_step() {{
    printf '\\n{mark} out %s\\n' "$1"
    {{ jf_errors=$(eval "$2" 2>&1 >&4 4>&-); }} 4>&1
    jf_status=$?
    printf '\\n{mark} errors %s\\n%s' $jf_status "$jf_errors"
    return $jf_status
}}
jf_steps() {{
{prelude}
{steps}
}}
jf_steps
printf '\\n{mark} end 0\\n'
}}
"""


@dataclass(frozen=True)
class Reply:
    status: int
    out: str = ""
    errors: str = ""

    @property
    def words(self) -> str:
        """What to show of a failure."""
        return (self.errors.strip() or self.out.strip() or f"exit status {self.status}")[-600:]


class Shell:
    def __init__(self, transport: Transport, setup: str = "") -> None:
        self.transport = transport
        self._setup = setup.replace("\r\n", "\n")

    async def run(
        self, steps: Mapping[str, str], *, login: bool = False, prelude: str = "", keep_going: bool = True
    ) -> dict[str, Reply]:
        """Run each step in a subshell, in one session. Scheduler commands need `login`.

        Unless `keep_going`, the steps after a failed one are left out of the run and of the answer.
        """
        if not steps:
            return {}
        mark = secrets.token_hex(12)
        suffix = "" if keep_going else " || return"
        script = _SCRIPT.format(
            mark=mark,
            setup=f"{self.transport.after_profile}\neval {quote(self._setup)}" if login else ":",
            prelude=prelude,
            steps="\n".join(f"jf_step {n} {quote(step)}{suffix}" for n, step in enumerate(steps.values())),
        )
        shell = _LOGIN_SHELL if login else _PLAIN_SHELL
        try:
            async with asyncio.timeout(TIMEOUT):
                output = (await self.transport.run(shell, script.encode())).decode(errors="replace")
        except TimeoutError:
            await self.transport.close()
            raise BackendError(Trouble.UNREACHABLE, f"The site did not answer within {TIMEOUT} s") from None
        return dict(zip(steps, unframe(output, mark), strict=False))


def unframe(output: str, mark: str) -> list[Reply]:
    before, *frames = output.split(f"\n{mark} ")
    said = before.strip()[-600:]
    if not frames:
        raise BackendError(Trouble.SHELL_FAILED, f"The shell ended in the login profile or in setup: {said}")
    if frames[0].startswith("start ") and "\n" in frames[0] and not frames[0].startswith("start 0\n"):
        raise BackendError(Trouble.SETUP_FAILED, f"The last line of setup failed: {said}")
    if not frames[-1].startswith("end 0\n"):
        raise BackendError(Trouble.UNREACHABLE, "The site's reply was cut off")
    parts = [frame.partition("\n") for frame in frames[1:-1]]
    try:
        return [
            Reply(int(head.removeprefix("errors ")), out, errors)
            for (_, _, out), (head, _, errors) in zip(parts[::2], parts[1::2], strict=True)
        ]
    except ValueError:
        raise BackendError(Trouble.UNREADABLE_REPLY, "The frames of the site's reply are damaged") from None
