"""An emulated machine with Debian 13's kernel, which has cgroup v2 and NFS whatever this machine has."""

import lzma
import shutil
import subprocess
from pathlib import Path

from jobferry import sandbox
from jobferry.sandbox.directories import make_directory, write_file
from jobferry.sandbox.errors import SandboxError
from jobferry.sandbox.part import Part
from jobferry.sandbox.ports import LOOPBACK
from tests.harness.waiting import eventually
from tests.servers import debian_root

# tiny-initramfs keeps the kernel's package from building a large image that is not used.
TOOLS = ["qemu-system-x86", "linux-image-amd64", "tiny-initramfs", "busybox-static", "kmod"]
BOOT_MODULES = ["virtio_pci", "virtio_net", "9pnet_virtio", "9p", "overlay"]
INIT = Path(__file__).with_name("vm_init.sh")


class VirtualMachine(Part):
    """Runs a bash script as root in a DebianRoot, and powers off when it ends. Changes stay in memory.

    The guest can read the folders in `share` under their own paths, and write to `out` as /out, which
    begins with `files`. It can open no connection to the outside.
    `ports` maps each port in `forward` to one on loopback.
    """

    def __init__(self, directory, root, script, *, files=None, share=(), forward=(), cpus=2, memory="2G"):
        super().__init__(directory, "vm")
        self._root, self._forward = root, forward
        self._size = ("-smp", str(cpus), "-m", memory)
        self._files = {"script": script, "output": "", **(files or {})}
        self._shares = {f"share{number}": path for number, path in enumerate(share)}

    def wait_for(self, name):
        """Wait until the guest has made this file in /out."""
        try:
            self._qemu.wait_until((self.out / name).exists)
        except SandboxError as error:
            error.add_note(self.output())
            raise

    def result(self, patience):
        """Wait for the script's end. Its two streams come as one."""
        eventually(lambda: not self._qemu.running, what=self.output, patience=patience)
        if not (self.out / "status").exists():
            raise self._qemu.failure("ended before its script did")
        return subprocess.CompletedProcess("bash", int((self.out / "status").read_text()), self.output())

    def output(self):
        """What the script has printed so far."""
        return (self.out / "output").read_text(errors="replace")

    def _start(self):
        tools = debian_root.cached("trixie", TOOLS)
        modules = tools.path / "usr/lib/modules"
        (kernel,) = (path.name for path in modules.iterdir())
        self.out = make_directory(self.directory / "out")
        for name, content in self._files.items():
            write_file(self.out / name, content)
        self.ports = {port: self._reserve_port() for port in self._forward}

        forwards = "".join(f",hostfwd=tcp:{LOOPBACK}:{own}-:{port}" for port, own in self.ports.items())
        readable = {"root": self._root.path, "modules": modules, **self._shares}
        argv = [
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", *self._size),
            *("-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
            *("-kernel", f"/boot/vmlinuz-{kernel}", "-initrd", self._initrd(tools, kernel)),
            *("-append", "console=ttyS0 quiet panic=-1 mitigations=off"),
            *("-netdev", f"user,id=net,restrict=on{forwards}"),
            *("-device", "virtio-net-pci,netdev=net,romfile="),
            *_virtfs("out", self.out),
            *(word for tag, path in readable.items() for word in _virtfs(tag, path, "readonly=on")),
        ]
        self._qemu = self._start_daemon("qemu", tools.argv(*argv, share=[self.directory, *readable.values()]))

    def _initrd(self, tools, kernel):
        tree = make_directory(self.directory / "initrd-files")
        shutil.copy(tools.path / "usr/bin/busybox", make_directory(tree / "bin"))
        write_file(tree / "init", INIT.read_text(), 0o755)
        write_file(tree / "shares", "".join(f"{tag} {path}\n" for tag, path in self._shares.items()))
        steps = tools.output("modprobe", "--set-version", kernel, "--all", "--show-depends", *BOOT_MODULES)
        paths = dict.fromkeys(line.split()[1] for line in steps.splitlines() if line.startswith("insmod "))
        for number, path in enumerate(paths):
            module = lzma.decompress((tools.path / path.lstrip("/")).read_bytes())
            write_file(make_directory(tree / "modules") / f"{number:02}.ko", module)
        pack = 'cd "$1" && find . | busybox cpio -o -H newc >../initrd'
        tools.output("sh", "-c", pack, "sh", tree, share=[self.directory])
        return self.directory / "initrd"


def run(root, script, *, patience=600, **options):
    """Boot, run the script and power off. The options are VirtualMachine's."""
    with sandbox.workspace() as directory, VirtualMachine(directory, root, script, **options) as machine:
        return machine.result(patience)


def _virtfs(tag, path, *options):
    settings = [f"mount_tag={tag}", f"path={path}", "security_model=passthrough", "multidevs=remap"]
    return "-virtfs", ",".join(["local", *settings, *options])
