"""Uploading a changed project, and copying many files back, over a link to the site with 50 ms of delay."""

import contextlib
import os
import queue
import socket
import subprocess
import threading
import time

from benchmarks.rig import Rig
from jobferry import Client
from jobferry.sandbox import debian
from jobferry.sandbox.directories import write_file
from tests.harness.cli import Cli
from tests.harness.relay import Relay
from tests.harness.waiting import eventually

DELAY = 0.05
FILES, FILE_BYTES, SMALL_BYTES = 2000, 100_000, 1000


class SlowLink(Relay):
    """Holds each piece of data back for `DELAY`, in both directions, and limits no bandwidth."""

    def _carry(self, source, sink, is_reply=False):
        under_way = queue.SimpleQueue()

        def deliver():
            # The other end may have hung up meanwhile.
            with contextlib.suppress(OSError):
                while piece := under_way.get():
                    time.sleep(max(0, piece[0] - time.monotonic()))
                    sink.sendall(piece[1])
                sink.shutdown(socket.SHUT_WR)

        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        delivering = threading.Thread(target=deliver, daemon=True)
        delivering.start()
        while data := source.recv(2**18):
            under_way.put((time.monotonic() + DELAY, data))
        under_way.put(None)
        delivering.join()


def timed(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def uploads(rig, cli):
    (folder := rig.directory / "project").mkdir()
    for number in range(FILES):
        (path := folder / f"part{number % 40}/{number}.bin").parent.mkdir(exist_ok=True)
        path.write_bytes(os.urandom(FILE_BYTES))

    def to_the_queue(name):
        cli("run", "-d", "--backend=far", f"--name={name}", "--upload", folder, "true")
        eventually(lambda: "nativeId" in rig.home.call("get", "batchjobs", name)["status"], pause=0.02)

    before = rig.peak_mebibytes()
    yield "upload: all of 200 MB, to Queued, s", timed(lambda: to_the_queue("first"))
    yield "upload: growth of the operator's peak memory, MiB", rig.peak_mebibytes() - before
    cli("wait", "first")
    (folder / "part0/0.bin").write_bytes(os.urandom(FILE_BYTES))
    yield "upload: one file changed, to Queued, s", timed(lambda: to_the_queue("second"))
    cli("wait", "second")


def copies(rig, cli, port):
    making = f"mkdir out; cd out; head -c {FILES * SMALL_BYTES} /dev/urandom | split -a 3 -b {SMALL_BYTES}"
    work_dir = rig.home.job({"backend": "far", "script": making}, "many").result()["workDir"]
    login, programs = rig.slurm.login, debian.unpack("ssh", ["openssh-client"], rig.directory / "ssh")
    key = write_file(rig.directory / "laptop-key", login.private_key)
    key.chmod(0o600)
    ssh = (
        f"ssh -q -F /dev/null -i {key} -p {port} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    )
    line = f"{ssh} {login.ssh['user']}@127.0.0.1 tar -C {work_dir} -cf - out | tar -xf -"
    targets = [rig.directory / name for name in ("by-tar", "by-command", "by-client")]
    for target in targets:
        target.mkdir()
    tar = timed(lambda: subprocess.run(line, shell=True, cwd=targets[0], env=programs.env, check=True))
    command = timed(lambda: cli("cp", "many:out", targets[1]))
    os.environ["KUBECONFIG"] = str(cli.kubeconfig)
    with Client() as client:
        call = timed(lambda: client.cp("many", "out", targets[2]))
    assert [len(os.listdir(target / "out")) for target in targets] == [FILES] * 3
    yield "cp: 2,000 files by tar over ssh, s", tar
    yield "cp: by jobferry cp, s", command
    yield "cp: jobferry cp over tar", command / tar
    yield "cp: Client.cp over tar", call / tar


def measure():
    with Rig() as rig, SlowLink(rig.slurm.login.ssh["port"]) as link:
        known = rig.slurm.login.ssh["knownHosts"].replace(str(link.target_port), str(link.port), 1)
        far = rig.slurm.spec(ssh={"port": link.port, "knownHosts": known})
        rig.home.backend({"type": "slurm", **far}, "far").shows("Ready")
        cli = Cli.of_account(rig.home, rig.directory)
        yield from uploads(rig, cli)
        yield from copies(rig, cli, link.port)
