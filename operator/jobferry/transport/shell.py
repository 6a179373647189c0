"""Runs steps in a POSIX shell on the site, and frames their replies.

A random word marks each frame, so a banner, a job's own output or a cut-off reply is never read as an answer.
"""

import asyncio
import contextlib
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from shlex import quote

from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.base import Transport
from jobferry.transport.shell_source import fill, load

# Longer than sbatch keeps trying by itself.
TIMEOUT = 180
_LINK_TIMEOUT = 15
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")

# These lines mean the same to sh, csh and fish. The script comes on descriptor 3, out of a profile's reach.
# Errors share the pipe of the output, since those from another can arrive out of order.
_START = '/bin/sh -c \'exec 3<&0 </dev/null 2>&1; {} -c "eval \\"\\$(cat <&3)\\""\''
_PLAIN_SHELL = _START.format("exec /bin/sh")
_LOGIN_SHELL = _START.format("s=/bin/sh; command -v bash >/dev/null && s=bash; exec $s -l")
# The script is the first line of the input, and `read` leaves the rest for it.
_PIPED_SHELL = """/bin/sh -c 'IFS= read -r s; eval "$s"'"""
_PIPE = load(__package__, "pipe.sh")
_SESSION = load(__package__, "session.sh") + "\n"


@dataclass(frozen=True)
class Reply:
    """The exit status and the streams of one step."""

    status: int
    out: str = ""
    errors: str = ""

    @property
    def words(self) -> str:
        """The text to show when the step has failed."""
        said = self.errors.strip() or self.out.strip() or f"exit status {self.status}"
        return _COLOUR.sub("", said)[-600:]


class Shell:
    """Runs named steps on a site, many in one session."""

    def __init__(self, transport: Transport, setup: str = "") -> None:
        self.transport = transport
        self._setup = setup.replace("\r\n", "\n")
        self._dropped_for: BackendError | None = None
        """Why the link was last closed, which is also why the other sessions on it were cut off."""

    async def run(
        self,
        steps: Mapping[str, str],
        *,
        login: bool = False,
        prelude: str = "",
        keep_going: bool = True,
        what: str = "A command",
        waits: float = 0,
    ) -> dict[str, Reply]:
        """Run each step in a subshell, in one session. Scheduler commands need `login`.

        Unless `keep_going`, the steps after a failed one are left out of the run and of the answer.
        `what` names the steps if they hang, and `waits` is how long they sit waiting on purpose.
        """
        if not steps:
            return {}
        mark = secrets.token_hex(12)
        suffix = "" if keep_going else " || return"
        script = fill(
            _SESSION,
            mark=mark,
            setup=f"{self.transport.after_profile}\neval {quote(self._setup)}" if login else ":",
            prelude=prelude,
            steps="\n".join(f"jf_step {n} {quote(step)}{suffix}" for n, step in enumerate(steps.values())),
        )
        shell = _LOGIN_SHELL if login else _PLAIN_SHELL
        earlier = self._dropped_for
        try:
            async with asyncio.timeout(TIMEOUT + waits):
                output = (await self.transport.run(shell, script.encode())).decode(errors="replace")
            return dict(zip(steps, unframe(output, mark), strict=False))
        except TimeoutError:
            error = BackendError(NotReadyReason.UNREACHABLE, f"The site did not answer within {TIMEOUT} s")
            if login and await self._site_answers():
                message = f"{what}, or the login profile before it, did not finish within {TIMEOUT} s"
                error = BackendError(NotReadyReason.SCHEDULER_DOWN, message)
            self._dropped_for = error
            self.transport.reset()
            raise error from None
        except BackendError as error:
            if self._dropped_for and self._dropped_for is not earlier:
                raise self._dropped_for from None
            if error.reason is NotReadyReason.SHELL_FAILED:
                await self._check_for_forced_command()
            raise

    async def pipe(self, script: str, data: bytes = b"") -> tuple[Reply, bytes]:
        """Run a script that reads `data` on its standard input. Its output comes back as bytes."""
        mark = secrets.token_hex(12)
        text = fill(_PIPE, mark=mark, script=quote(script))
        line = text.replace("\\", "\\\\").replace("'", "\\0047").replace("\n", "\\n")
        output = await self.transport.run(_PIPED_SHELL, f"eval \"$(printf %b '{line}')\"\n".encode() + data)
        parts = output.split(f"\n{mark}\n".encode())
        if len(parts) != 5 or not parts[2].isdigit():
            said = "" if parts[1:] else f": {output[-600:].decode(errors='replace').strip()}"
            raise BackendError(NotReadyReason.UNREACHABLE, f"The site's reply was cut off{said}")
        return Reply(int(parts[2]), errors=parts[3].decode(errors="replace")), parts[1]

    async def _check_for_forced_command(self) -> None:
        """Raise `BackendError` if the site runs not even the plainest command, which reads no profile."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINK_TIMEOUT):
                # A wrapper may quote what it refuses, so the answer must differ from the command.
                said = await self.transport.run("/bin/sh -c 'echo job''ferry-is-here'", b"")
            if b"jobferry-is-here" not in said:
                words = " ".join(said[-300:].decode(errors="replace").split()) or "nothing"
                message = f"The site runs something else in place of /bin/sh, and that says: {words}"
                raise BackendError(NotReadyReason.FORCED_COMMAND, message)

    async def _site_answers(self) -> bool:
        """True if the link works, which tells a command that hangs from a site that is away."""
        try:
            async with asyncio.timeout(_LINK_TIMEOUT):
                return b"jobferry" in await self.transport.run("echo jobferry", b"")
        except (TimeoutError, BackendError):
            return False


def unframe(output: str, mark: str) -> list[Reply]:
    """Split a session's output into the replies of its steps. Raises `BackendError` unless it is whole."""
    before, *frames = output.split(f"\n{mark} ")
    said = before.strip()[-600:]
    if not frames:
        raise BackendError(
            NotReadyReason.SHELL_FAILED, f"The shell ended in the login profile or in setup: {said}"
        )
    if frames[0].startswith("start ") and "\n" in frames[0] and not frames[0].startswith("start 0\n"):
        raise BackendError(NotReadyReason.SETUP_FAILED, f"The last line of setup failed: {said}")
    if not frames[-1].startswith("end 0\n"):
        raise BackendError(NotReadyReason.UNREACHABLE, "The site's reply was cut off")
    parts = [frame.partition("\n") for frame in frames[1:-1]]
    try:
        return [
            Reply(int(head.removeprefix("errors ")), out, errors)
            for (_, _, out), (head, _, errors) in zip(parts[::2], parts[1::2], strict=True)
        ]
    except ValueError:
        raise BackendError(
            NotReadyReason.UNREADABLE_REPLY, "The frames of the site's reply are damaged"
        ) from None
