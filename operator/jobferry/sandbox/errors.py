"""What can go wrong in a sandbox. Every message is one line."""


class SandboxError(Exception):
    """Something that should work on this machine did not."""


class Unavailable(SandboxError):
    """A part cannot run on this machine."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def last_lines(output: str) -> str:
    """Return the end of a program's output as one line."""
    lines = [line.strip()[:300] for line in output.splitlines() if line.strip()]
    return " | ".join(lines[-3:]) or "no output"
