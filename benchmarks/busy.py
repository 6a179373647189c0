"""200 jobs on a busy site far away: each sbatch takes 0.3 s longer, and the link has 50 ms of delay."""

import contextlib
import re
import time
from pathlib import Path

from benchmarks.bare import PATIENCE
from benchmarks.laptop import SlowLink
from benchmarks.peers import Own, Peer, set_partitions
from benchmarks.rig import Rig
from jobferry.sandbox.directories import write_file
from tests.harness.waiting import eventually

COUNT = 200


def measure():
    with Rig() as rig, SlowLink(rig.slurm.login.ssh["port"]) as link:
        login, slow = rig.slurm.login, rig.slurm.folder()
        real = login.sh("command -v sbatch").strip()
        write_file(Path(slow, "sbatch"), f'#!/bin/sh\nsleep 0.3\nexec {real} "$@"\n', 0o755)
        far = {"port": link.port, "knownHosts": re.sub(r":\d+ ", f":{link.port} ", login.ssh["knownHosts"])}
        rig.backend.patch(rig.slurm.spec(ssh=far, setup=f"PATH={slow}:$PATH"))
        rig.backend.until(lambda status: status["observedGeneration"] == 2)
        rig.backend.shows("Ready")
        set_partitions(rig, "DOWN")

        def timed(work):
            began, wanted = time.time(), rig.submitted() + COUNT
            work()
            eventually(lambda: rig.submitted() >= wanted, patience=PATIENCE, pause=0.25)
            return time.time() - began

        commands = {f"job-{number}": "true" for number in range(COUNT)}
        own = timed(lambda: Own(rig).submit(commands, wait=False))
        line = f"for _ in $(seq {COUNT}); do {slow}/sbatch -o /dev/null --wrap=true || exit; done"
        loop = timed(lambda: login.sh(line))
        yield "busy: jobferry, s", own
        yield "busy: a loop of sbatch, s", loop
        yield "busy: ratio", own / loop
        for title, name in (("PSI/J", "psij"), ("Toil", "toil")):
            with contextlib.closing(Peer(rig, name, first_on_path=slow)) as peer:
                yield f"busy: {title}, s", timed(lambda peer=peer: peer.submit(commands, wait=False))
