"""A private cgroup tree, which a daemon takes for the whole machine's."""

import contextlib
import os
import secrets
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from jobferry.sandbox import commands, janitor
from jobferry.sandbox.errors import SandboxError, Unavailable, last_lines

MOUNT = Path("/sys/fs/cgroup")
# The key of cgroup v2's only hierarchy, as in /proc/self/cgroup.
UNIFIED = ""
# The kubelet needs all four, and Slurm the first three.
V2_CONTROLLERS = ("cpu", "cpuset", "memory", "pids")
ENABLE_CONTROLLERS = " ".join(f"+{name}" for name in V2_CONTROLLERS)


@dataclass(frozen=True)
class CgroupTree:
    """The sandbox's own cgroups, and the shell that confines a daemon to them."""

    tops: Mapping[str, Path]
    """The tree's directory in each hierarchy, by the hierarchy's controllers."""

    @property
    def version(self) -> int:
        return 2 if UNIFIED in self.tops else 1

    def prefix(self) -> list[str]:
        """Return a command prefix that confines the command to a new branch of the tree."""
        return [
            *commands.after_script(self.join_script()),
            *("unshare", "--cgroup", "--mount"),
            *commands.after_script(self.mount_script()),
        ]

    def join_script(self) -> str:
        """Return the shell lines that move the shell into a new branch of the tree."""
        # A branch for each start, since under v2 no process can join a cgroup that has come to delegate.
        lines = []
        for controllers, top in self.tops.items():
            path = shlex.quote(str(top))
            lines.append(f"mkdir -p {path}/$$")
            if controllers == UNIFIED:
                lines.append(f"echo {ENABLE_CONTROLLERS} >{path}/cgroup.subtree_control")
            if "cpuset" in controllers.split(","):
                # A new v1 cpuset is empty, and takes no process.
                for name in ("cpuset.cpus", "cpuset.mems"):
                    lines.append(f"cat {path}/../{name} >{path}/{name}")
                    lines.append(f"cat {path}/{name} >{path}/$$/{name}")
            lines.append(f"echo $$ >{path}/$$/cgroup.procs")
        return "\n".join(lines)

    def mount_script(self) -> str:
        """Return the shell lines that mount the shell's own branch as /sys/fs/cgroup."""
        lines = [f"umount --recursive {MOUNT}"]
        if self.version == 2:
            # Only a cgroup that holds no process can pass controllers on.
            lines += [
                f"mount -t cgroup2 cgroup2 {MOUNT}",
                f"mkdir {MOUNT}/init.scope",
                f"echo $$ >{MOUNT}/init.scope/cgroup.procs",
                f"echo {ENABLE_CONTROLLERS} >{MOUNT}/cgroup.subtree_control",
            ]
            return "\n".join(lines)
        lines.append(f"mount -t tmpfs -o mode=755 tmpfs {MOUNT}")
        # The named hierarchies too: containerd reports no out-of-memory kill if one is missing.
        for controllers in self.tops:
            name = controllers.removeprefix("name=")
            options = controllers if name == controllers else f"none,{controllers}"
            lines += [f"mkdir {MOUNT}/{name}", f"mount -t cgroup -o {options} cgroup {MOUNT}/{name}"]
            if "," in name:
                lines += [f"ln -s {name} {MOUNT}/{alias}" for alias in name.split(",")]
        return "\n".join(lines)


@contextlib.contextmanager
def private_tree() -> Iterator[CgroupTree]:
    """Create a tree that lasts as long as the block, or raise `Unavailable` if the machine forbids it."""
    if os.geteuid() != 0:
        raise Unavailable("it needs root")
    name = f"jobferry-{secrets.token_hex(4)}"
    parents = find_parents(Path("/proc/self/cgroup").read_text(), MOUNT)
    tree = CgroupTree({controllers: parent / name for controllers, parent in parents.items()})
    with janitor.removing("cgroup", *tree.tops.values()):
        # A container may forbid this much. Where it is allowed, the rest should work.
        trial = commands.run(["unshare", "--cgroup", "--mount", "mkdir", "-p", *tree.tops.values()])
        if trial.returncode:
            raise Unavailable(f"it needs cgroups of its own: {last_lines(trial.stderr)}")
        trial = commands.run([*tree.prefix(), "true"])
        if trial.returncode:
            raise SandboxError(f"could not set up its cgroups: {last_lines(trial.stderr)}")
        yield tree


def find_parents(membership: str, mount: Path) -> dict[str, Path]:
    """Choose where a tree goes, given /proc/self/cgroup: close to the caller, whose limits then apply."""
    own = {line.split(":")[1]: line.split(":", 2)[2].lstrip("/") for line in membership.splitlines()}
    if (mount / "cgroup.controllers").exists():
        return {UNIFIED: _delegating_ancestor(Path(own[UNIFIED]), mount)}
    parents = {}
    for controllers, path in own.items():
        hierarchy = mount / controllers.removeprefix("name=")
        if controllers != UNIFIED and hierarchy.is_dir():
            # A container may be shown its own cgroup as the root, under the host's name for it.
            parents[controllers] = hierarchy / path if (hierarchy / path).is_dir() else hierarchy
    if "memory" not in parents:
        raise Unavailable("it needs the memory cgroup controller")
    return parents


def _delegating_ancestor(own: Path, mount: Path) -> Path:
    """Return the nearest v2 cgroup that passes on the needed controllers, or make the root do so."""
    for ancestor in (own, *own.parents):
        control = mount / ancestor / "cgroup.subtree_control"
        if control.exists() and set(V2_CONTROLLERS) <= set(control.read_text().split()):
            return control.parent
    try:
        (mount / "cgroup.subtree_control").write_text(ENABLE_CONTROLLERS)
    except OSError as error:
        names = ", ".join(V2_CONTROLLERS)
        raise Unavailable(f"it needs the cgroup controllers {names}: {error.strerror}") from None
    return mount
