"""A personal HTCondor pool on loopback, which belongs to the user who logs in."""

import contextlib
import os

from jobferry.sandbox import commands, ports
from jobferry.sandbox.account import Account
from jobferry.sandbox.directories import make_directory, write_file
from jobferry.sandbox.part import Part
from tests.servers import releases

CPUS = 16
_OWN = ("usr/*bin/condor*", "usr/libexec/condor/*", "usr/lib/**/libcondor*.so*", "usr/lib/**/libclassad.so*")

CONF = """\
RELEASE_DIR = {prefix}
LIBEXEC = $(RELEASE_DIR)/libexec/condor
LOCAL_DIR = {state}
LOCK = $(LOCAL_DIR)/lock
CREATE_LOCKS_ON_LOCAL_DISK = false
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD

CONDOR_HOST = {host}
COLLECTOR_HOST = {host}:{port}
SHARED_PORT_PORT = {port}
NETWORK_INTERFACE = {host}
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
NO_DNS = true
DEFAULT_DOMAIN_NAME = test
UID_DOMAIN = test
FILESYSTEM_DOMAIN = test
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *@test
ALLOW_WRITE = *@test
ALLOW_DAEMON = {user}@test condor@*
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)

# No mail, usage reports, URL transfers or probes of the machine.
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true
SENDMAIL = /bin/true
ENABLE_URL_TRANSFERS = false
SEC_SCITOKENS_FOREIGN_TOKEN_ISSUERS =
DOCKER =
SINGULARITY =
JAVA =
STARTD_DETECT_GPUS =
RunBenchmarks = false
ENABLE_KERNEL_TUNING = false
BASE_CGROUP =
# Raising the descriptor limit needs CAP_SYS_RESOURCE.
COLLECTOR_MAX_FILE_DESCRIPTORS = 1024
SCHEDD_MAX_FILE_DESCRIPTORS = 1024
SHARED_PORT_MAX_FILE_DESCRIPTORS = 1024

NUM_CPUS = {cpus}
MEMORY = 8192
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_INTERVAL = 1
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 2
POLLING_INTERVAL = 1
PERIODIC_EXPR_INTERVAL = 1
PERIODIC_EXPR_TIMESLICE = 0.5
STARTER_INITIAL_UPDATE_INTERVAL = 1
STARTER_UPDATE_INTERVAL = 1
SHADOW_QUEUE_UPDATE_INTERVAL = 1
PROCD_MAX_SNAPSHOT_INTERVAL = 1
PID_SNAPSHOT_INTERVAL = 1
# Without cgroups nothing enforces request_memory, so this policy polls for it.
use POLICY : Hold_If_Memory_Exceeded
"""


class Pool(Part):
    """`env` is what a client needs. stop() and start() concern the schedd alone: its jobs go on."""

    def __init__(self, directory, version=None):
        super().__init__(directory, "htcondor")
        self._release = releases.HTCONDOR[version or next(iter(releases.HTCONDOR))]

    def run(self, *argv):
        """Run a command as the pool's owner. A failure is returned, not raised."""
        return commands.run(self._as_owner(argv), self.env)

    def stop(self):
        # A graceful shutdown would evict the jobs.
        self.run("condor_off", "-fast", "-daemon", "schedd").check_returncode()
        self._master.wait_until(lambda: not self._answers())

    def start(self):
        self.run("condor_on", "-daemon", "schedd").check_returncode()
        self._master.wait_until(self._answers)

    @contextlib.contextmanager
    def configured(self, line):
        """The schedd is restarted, since a reconfiguration returns before it has taken effect."""
        path = self.directory / "condor_config"
        usual = path.read_text()
        try:
            self.stop()
            path.write_text(f"{usual}{line}\n")
            self.start()
            yield
        finally:
            self.stop()
            path.write_text(usual)
            self.start()

    def _start(self):
        self.account = account = Account(self.sandbox_directory)
        prefix = releases.unpack("condor", self._release, ["condor"], self.directory, own=_OWN).root / "usr"
        state = self.directory / "state"
        for name in ("", "log", "spool", "execute", "lock"):
            os.chown(make_directory(state / name), account.uid, account.gid)
        conf = CONF.format(
            prefix=prefix,
            state=state,
            host=ports.LOOPBACK,
            port=self._reserve_port(),
            user=account.user,
            cpus=CPUS,
        )
        self.env = {
            **account.env,
            "PATH": f"{prefix}/bin:{prefix}/sbin:{commands.SYSTEM_PATH}",
            "CONDOR_CONFIG": str(write_file(self.directory / "condor_config", conf)),
        }
        self._master = self._start_daemon(
            "condor_master",
            self._as_owner(["condor_master", "-f"]),
            env={**self.env, "HOME": str(account.home)},
            ready=lambda: self._answers() and bool(self.run("condor_status", "-af", "Name").stdout.strip()),
        )

    def _answers(self):
        return self.run("condor_q").returncode == 0

    def _as_owner(self, argv):
        """HTCondor takes no jobs from root."""
        drop = ["setpriv", f"--reuid={self.account.uid}", f"--regid={self.account.gid}", "--clear-groups"]
        return self.account.visible_to([*(drop if os.geteuid() == 0 else []), *argv])
