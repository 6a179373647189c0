"""The user's own OpenSSH, which knows its configuration, and has the user's agent and terminal."""

import asyncio
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from jobferry.client.errors import JobferryError
from jobferry.transport.base import Transport, read_reply

_MOST_JUMPS = 4
_OF_SSH_ITSELF = 255
_DESTINATION = re.compile(r"(?:ssh://)?(?:(.+)@)?(\[[^]]+\]|[^:]+|[0-9A-Fa-f:]+?)(?::([0-9]+))?")
# What a host's entry may say about a login that a person attends.
_ONLY_COMMANDS = ("RemoteCommand=none", "RequestTTY=no", "ClearAllForwardings=yes", "ForwardAgent=no")


@dataclass(frozen=True)
class Host:
    """One host, as `ssh -G` resolves it."""

    words: tuple[str, ...]
    """The arguments with which `ssh` reaches it."""
    settings: dict[str, str]

    @property
    def name(self) -> str:
        return self.settings["hostname"]

    @property
    def port(self) -> int:
        return int(self.settings["port"])

    @property
    def user(self) -> str:
        return self.settings["user"]

    @property
    def pattern(self) -> str:
        """Its name in a known_hosts file."""
        return self.name if self.port == 22 else f"[{self.name}]:{self.port}"

    def known_hosts(self) -> str:
        """Return the keys that the user trusts for it, as lines for its real name."""
        # `ssh -G` does not quote a path with a blank.
        files = (self.settings.get(f"{whose}knownhostsfile", "") for whose in ("user", "global"))
        paths = [Path(name).expanduser() for listed in files for name in re.split(r" (?=[/~])", listed)]
        lines = []
        # OpenSSH also takes a key that is listed without the port.
        for name in dict.fromkeys([self.settings.get("hostkeyalias") or self.pattern, self.name]):
            for path in filter(Path.is_file, paths):
                said = _run("ssh-keygen", "-F", name, "-f", str(path)).stdout
                found = re.findall(r"^(@\S+ +|)[^#@\s]\S* +(\S+ +\S+)", said, re.MULTILINE)
                lines += [f"{marker}{self.pattern} {key}\n" for marker, key in found]
            if lines:
                return "".join(dict.fromkeys(lines))
        raise JobferryError(
            f"No known_hosts file has a key for {self.pattern}. Log in once with ssh, and compare the key"
            " that it shows with those that the site publishes"
        )


def route_to(destination: str, config: Path | None) -> list[Host]:
    """Resolve a host, and return it after its jump hosts."""
    options = ["-F", str(config)] if config else []
    route: list[Host] = []
    host = _resolve(destination, options)
    while True:
        jumps = _jumps(host)
        # Each later jump host is reached through those before it.
        later = [_resolve(one, [*options, "-J", ",".join(jumps[:n])]) for n, one in enumerate(jumps) if n]
        route = [*later, host, *route]
        if len(route) - 1 > _MOST_JUMPS:
            raise JobferryError(f"The way to {destination} has more than {_MOST_JUMPS} jump hosts, or a loop")
        if not jumps:
            return route
        host = _resolve(jumps[0], options)


def _resolve(destination: str, options: Sequence[str]) -> Host:
    if not (parts := _DESTINATION.fullmatch(destination)) or parts[2].startswith("-"):
        raise JobferryError(f"{destination!r} is no host, such as alice@login.example.org", 2)
    user, name, port = parts.groups()
    words = (*options, *(["-l", user] if user else []), *(["-p", port] if port else []), name.strip("[]"))
    done = _run("ssh", "-G", *words)
    if done.returncode:
        raise JobferryError(f"ssh cannot read its configuration: {done.stderr.strip()[-400:]}")
    return Host(words, dict(line.partition(" ")[::2] for line in done.stdout.splitlines()))


def _jumps(host: Host) -> list[str]:
    if (jumps := host.settings.get("proxyjump", "none")) != "none":
        return jumps.split(",")
    if (command := host.settings.get("proxycommand", "none")) == "none":
        return []
    # The way to say ProxyJump before there was one.
    words = [word for word in shlex.split(command) if word not in ("exec", "-q", "-W", "%h:%p", "[%h]:%p")]
    if len(words) != 2 or Path(words[0]).name != "ssh" or " -W " not in command:
        raise JobferryError(f"The operator cannot run the ProxyCommand of {host.name}. Give it a ProxyJump")
    return words[1:]


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
        )
    except FileNotFoundError as error:
        raise JobferryError(f"This needs OpenSSH's {argv[0]}, which is not on the PATH") from error


class OpenSsh(Transport):
    """Runs commands with `ssh`, all over one login."""

    def __init__(self, host: Host) -> None:
        self._host, self._folder = host, tempfile.TemporaryDirectory(prefix="jf")
        shares = (
            host.settings.get("controlpath", "none") != "none"
            and not _run("ssh", "-O", "check", *host.words).returncode
        )
        self._own = [] if shares else ["-S", f"{self._folder.name}/ssh"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._own:
            _run("ssh", *self._own, "-O", "exit", *self._host.words)
        self._folder.cleanup()

    def log_in_once(self) -> None:
        """Open the shared connection. ssh asks its questions on the terminal."""
        if not self._own:
            return
        with tempfile.TemporaryFile() as errors:
            argv = [
                "ssh",
                *self._options,
                "-oControlMaster=yes",
                "-oControlPersist=600",
                "-fN",
                *self._host.words,
            ]
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=errors, stderr=errors, check=False)
            errors.seek(0)
            if done.returncode:
                said = errors.read()[-400:].decode(errors="replace")
                raise JobferryError(f"ssh cannot log in to {self._host.name}: {said}")

    @property
    def _options(self) -> list[str]:
        return [*self._own, *(f"-o{option}" for option in _ONLY_COMMANDS)]

    async def run(self, command: str, stdin: bytes) -> bytes:
        process = await asyncio.create_subprocess_exec(
            *("ssh", *self._options, "-oControlMaster=no", "-oBatchMode=yes", *self._host.words, command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(stdin)
            process.stdin.close()
            reply = await read_reply(process.stdout)
        except BaseException:
            process.kill()
            raise
        if await process.wait() == _OF_SSH_ITSELF:
            raise JobferryError(f"ssh to {self._host.name} failed: {reply[-400:].decode(errors='replace')}")
        return reply
