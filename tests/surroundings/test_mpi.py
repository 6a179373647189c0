"""A real MPI program on two nodes, started by srun."""

import re

import pytest

from tests.harness.login import Login
from tests.servers.mpi import MpiCluster
from tests.servers.namespace import LoginNode
from tests.targets.slurm import SlurmTarget

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("mpi")]

# The nodes share one machine, so Open MPI must be told to use TCP on loopback.
SETUP = "export OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=lo"
RANK = 'echo "rank $SLURM_PROCID on $SLURMD_NODENAME"; exec NPopenmpi -l 8 -u 8 -p 0 -n 3 -o /dev/stdout'


def test_two_ranks_on_two_nodes_exchange_messages(servers, namespace):
    with MpiCluster(servers.directory) as slurm, LoginNode(slurm) as sshd:
        site = SlurmTarget(Login.of(sshd))
        site.backend(namespace, setup=SETUP)
        job = site.job(
            namespace,
            command=["srun", "--mpi=pmix", "sh", "-c", RANK],
            resources={"nodes": 2, "tasksPerNode": 1},
            queue="wide",
        )
        assert job.outcome() == ("Completed", 0), job.status.get("logTail")
        output = site.output(job)
        assert sorted(re.findall("rank .*", output)) == ["rank 0 on node1", "rank 1 on node2"]
        # NetPIPE reports the size and the speed of the messages that went back and forth.
        assert re.search(r"^ +8 +[0-9.]+ +[0-9.]+$", output, re.MULTILINE), output
        job.delete()
        job.gone()
