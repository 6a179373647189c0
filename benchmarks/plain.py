"""A plain array of 1,000 tasks that do nothing, against `sbatch --array`."""

import time

from benchmarks.packed import inodes, seconds_for
from benchmarks.rig import Rig

COUNT = 1000
# --wait would look only every half a minute.
_BARE = f"""\
sbatch --array=0-{COUNT - 1} --wrap=true >/dev/null || exit
until [ -e slurm-*_{COUNT - 1}.out ] && [ -z "$(squeue --me -h)" ]; do sleep 0.2; done"""


def measure():
    with Rig() as rig:
        folder, began = rig.slurm.folder(), time.time()
        rig.slurm.login.sh(f"cd {folder} || exit\n{_BARE}")
        bare = time.time() - began
        cpu = rig.cpu_seconds()
        own = seconds_for(rig, "plain", command=["true"], array={"count": COUNT})
        yield "plain: sbatch --array, s", bare
        yield "plain: jobferry, s", own
        yield "plain: ratio", own / bare
        yield "plain: the operator's CPU, s", rig.cpu_seconds() - cpu
        yield "plain: inodes for each task", inodes(rig, "plain") / COUNT
