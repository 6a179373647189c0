"""A one-node Grid Engine cell. Its daemons bind every address, so it has a network namespace of its own."""

import re
import socket

from jobferry.sandbox import commands, debian
from jobferry.sandbox.account import HOSTNAME, Account
from jobferry.sandbox.directories import make_directory, write_file
from jobferry.sandbox.errors import SandboxError
from tests.servers.namespace import Isolated

PACKAGES = ("gridengine-master", "gridengine-exec", "gridengine-client")
SLOTS, GPUS = 64, 2
# Debian hands out none of these group ids.
GROUP_RANGES = range(65000, 65500, 100)

CONFIGURATION = {
    "mailer": "/bin/true",
    "min_uid": 0,
    "min_gid": 0,
    "load_report_time": "00:00:02",
    "execd_params": "ENABLE_ADDGRP_KILL=true",
    "reporting_params": "accounting=true reporting=false flush_time=00:00:01 accounting_flush_time=00:00:00",
}
SCHEDULER = {
    "schedule_interval": "0:0:1",
    "flush_submit_sec": 1,
    "flush_finish_sec": 1,
    "job_load_adjustments": "NONE",
    "schedd_job_info": "true",
}
PARALLEL_ENVIRONMENT = """\
pe_name smp
slots 9999
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule $pe_slots
control_slaves FALSE
job_is_first_task TRUE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
"""
QUEUE = {
    "qname": "all.q",
    "hostlist": HOSTNAME,
    "slots": SLOTS,
    "pe_list": "smp",
    "complex_values": f"gpu={GPUS}",
    # A busy machine would close the queue.
    "load_thresholds": "NONE",
    "notify": "00:00:02",
    # As unkind as a site can be: the driver has to turn this off for each job.
    "rerun": "TRUE",
}


class Cell(Isolated):
    """`env` is what a client needs, and `inside` starts its command line."""

    def __init__(self, directory):
        super().__init__(directory, "sge")

    def run(self, *argv):
        """Run a command as the cell's manager. A failure is returned, not raised."""
        return commands.run(self._command(argv), self.env)

    def admin(self, *argv):
        return commands.output(self._command(argv), self.env)

    def configure(self, **values):
        """Changes the cell's global configuration."""
        text = _with(self.admin("qconf", "-sconf"), values)
        self.admin("qconf", "-Mconf", write_file(self.directory / "global", text))

    def _start(self):
        self.account = Account(self.sandbox_directory)
        self._make_network()
        self._install()
        # SGE_ND keeps the daemons in the foreground.
        env = {**self.env, "SGE_ND": "1"}
        self._start_daemon(
            "qmaster",
            self._command(["sge_qmaster"]),
            env=env,
            ready=lambda: not self.run("qconf", "-sh").returncode,
        )
        self.admin("qconf", "-as", HOSTNAME)
        self._load("-Msconf", _with(self.admin("qconf", "-ssconf"), SCHEDULER))
        self._load("-Mc", self.admin("qconf", "-sc") + "gpu gpu INT <= YES YES 0 0\n")
        self._load("-Ap", PARALLEL_ENVIRONMENT)
        self._load("-Aq", _with(self.admin("qconf", "-sq"), QUEUE))
        self._start_daemon("execd", self._command(["sge_execd"]), env=env, ready=self._queue_is_open)

    def _install(self):
        programs = debian.unpack("gridengine", PACKAGES, self.directory / "programs")
        lib, share = programs.root / "usr/lib/gridengine", programs.root / "usr/share/gridengine"
        for name in ("sge_qmaster", "spoolinit", "spooldefaults.bin"):
            _search_for_libraries(lib / name)
        root = self.directory
        self.env = {
            "SGE_ROOT": str(root),
            "SGE_CELL": "default",
            "SGE_QMASTER_PORT": "6444",
            "SGE_EXECD_PORT": "6445",
            "PATH": f"{lib}:{commands.SYSTEM_PATH}",
            "LD_LIBRARY_PATH": ":".join(filter(None, [str(lib), programs.env["LD_LIBRARY_PATH"]])),
        }
        for name in ("default", "default/common", "qmaster", "execd", "spool", "bin", "lib", "utilbin"):
            make_directory(root / name)
        for architecture in (programs.root / "var/lib/gridengine/bin").iterdir():
            for name in ("bin", "lib", "utilbin"):
                (root / name / architecture.name).symlink_to(lib)
        write_file(root / "default/common/act_qmaster", f"{HOSTNAME}\n")
        bootstrap = {
            "admin_user": "none",
            "ignore_fqdn": "true",
            "binary_path": root / "bin",
            "spooling_params": root / "spool",
            "qmaster_spool_dir": root / "qmaster",
        }
        write_file(
            root / "default/common/bootstrap", _with((share / "default-bootstrap").read_text(), bootstrap)
        )
        own = {"execd_spool_dir": root / "execd", "gid_range": self._reserve_groups()}
        configuration = _with((share / "default-configuration").read_text(), CONFIGURATION | own)
        self.admin("spoolinit", "berkeleydb", "libspoolb", root / "spool", "init")
        self.admin("spooldefaults.bin", "configuration", write_file(root / "global", configuration))
        self.admin("spooldefaults.bin", "complexes", share / "util/resources/centry")
        self.admin("spooldefaults.bin", "usersets", share / "util/resources/usersets")
        self.admin("spooldefaults.bin", "managers", "root")

    def _reserve_groups(self):
        """execd knows a job's processes by a group id, so cells with one range would kill each other's."""
        lock = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        for first in GROUP_RANGES:
            try:
                lock.bind(f"\0jobferry-sge-groups-{first}")
            except OSError:
                continue
            return f"{first}-{first + GROUP_RANGES.step - 1}"
        raise SandboxError("too many Grid Engine cells are running")

    def _load(self, option, text):
        self.admin("qconf", option, write_file(self.directory / "object", text))

    def _queue_is_open(self):
        return (
            "all.q@" in self.run("qselect").stdout and "all.q@" not in self.run("qselect", "-qs", "u").stdout
        )

    def _command(self, argv):
        return [*self.inside, *self.account.visible_to(argv)]


def _search_for_libraries(program):
    """Debian's build loads its spooling library from a fixed folder. By its bare name, it is searched for."""
    fixed = b"/usr/lib/gridengine/%s%s"
    patched = program.read_bytes().replace(fixed, b"%s%s".ljust(len(fixed), b"\0"))
    # The file is a link into the cache.
    program.unlink()
    write_file(program, patched, 0o755)


def _with(text, values):
    """Lines of the form `key value`, with some of the values replaced."""
    for key, value in values.items():
        text, count = re.subn(rf"^{key}\s.*", f"{key} {value}", text, flags=re.MULTILINE)
        assert count == 1, key
    return text
