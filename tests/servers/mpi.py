"""Slurm 24.11 whose nodes have Debian 13's Open MPI, and NetPIPE as a program that uses it."""

from jobferry.sandbox import commands, debian
from jobferry.sandbox.directories import make_directory
from jobferry.sandbox.slurm_conf import NODES
from tests.servers import releases
from tests.servers.namespace import Isolated
from tests.servers.slurm import SlurmRelease

# libfabric links against the libraries in ibverbs-providers.
_NEEDED = "lib.*|zlib.*|openmpi.*|ibverbs-providers"


class MpiCluster(Isolated, SlurmRelease):
    """Open MPI and PMIx listen on every address."""

    def __init__(self, directory):
        super().__init__(directory, "24.11")

    def run(self, *argv):
        return super().run(*self.inside, *argv)

    def _start(self):
        self._make_network()
        packages, place = ["netpipe-openmpi", "libpmix2t64"], self.directory / "mpi"
        mpi = debian.unpack_release(
            "mpi", releases.SLURM[self.version], packages, place, dependencies=_NEEDED
        )
        # They look for their plugins under /usr.
        self._with_mpi = commands.after_script(
            f"mount -t overlay -o lowerdir={mpi.root}/usr:/usr overlay /usr"
        )
        # Each node of a step removes and makes PMIx's folder under TmpFS, so two must not share one.
        for node in NODES:
            make_directory(self.directory / f"tmp-{node}").chmod(0o1777)
        self._extra_conf = f"TmpFS={self.directory}/tmp-%n\n{self._extra_conf}"
        super()._start()

    def _serve(self, name, argv, port):
        argv = [*self.inside, *self.account.visible_to([*self._with_mpi, *argv])]
        self._start_daemon(name, argv, env=self.env, ready=lambda: self._listens(port))
