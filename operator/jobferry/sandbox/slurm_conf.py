"""The text of Slurm's configuration files."""

from collections.abc import Mapping
from pathlib import Path

from jobferry.sandbox.account import HOSTNAME
from jobferry.sandbox.cgroups import ENABLE_CONTROLLERS, MOUNT
from jobferry.sandbox.ports import LOOPBACK

GPUS = 4
NODES = {
    "node1": f"CPUs=64 RealMemory=65536 Gres=gpu:a100:{GPUS}",
    "node2": "CPUs=64 RealMemory=65536",
}
PARTITIONS = {
    "main": "Nodes=node1 Default=YES",
    "short": "Nodes=node1 MaxTime=5",
    "spare": "Nodes=node2",
    "wide": "Nodes=node1,node2",
}

Settings = dict[str, object]


def render(settings: Settings) -> str:
    return "".join(f"{key}={value}\n" for key, value in settings.items())


def slurm_conf(settings: Settings, node_ports: Mapping[str, int], extra: str) -> str:
    """Write the text of slurm.conf. A line of `extra` replaces the setting of the same name."""
    # Every Slurm command complains about a setting that is given twice.
    replaced = {line.partition("=")[0].strip().lower() for line in extra.splitlines()}
    kept = {key: value for key, value in settings.items() if key.lower() not in replaced}
    nodes = (
        f"NodeName={name} NodeHostname={name} NodeAddr={LOOPBACK} Port={node_ports[name]} {resources}\n"
        for name, resources in NODES.items()
    )
    partitions = (f"PartitionName={name} {options}\n" for name, options in PARTITIONS.items())
    return "".join([render(kept), *nodes, *partitions, extra, "\n"])


def common_settings(directory: Path, plugins: Path, admin: str) -> Settings:
    """Return the settings that slurm.conf and slurmdbd.conf share."""
    return {
        "AuthInfo": f"socket={directory}/munge.sock",
        "PluginDir": plugins,
        "SlurmUser": admin,
        # Listen on the address of the host's name, not on every address. Without EnableIPv6, Slurm asks
        # glibc for IPv4 alone, and is refused whenever the machine has no address besides 127.0.0.1.
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny,EnableIPv6",
    }


def cluster_settings(directory: Path, port: int, admin: str, *, enforce_memory: bool) -> Settings:
    return {
        "ClusterName": "sandbox",
        "SlurmctldHost": f"{HOSTNAME}({LOOPBACK})",
        "SlurmctldPort": port,
        "SlurmctldPidFile": directory / "slurmctld.pid",
        "StateSaveLocation": directory / "state",
        "SlurmdUser": admin,
        "SlurmdPidFile": directory / "slurmd-%n.pid",
        "SlurmdSpoolDir": directory / "spool-%n",
        # The nodes have the resources they are said to have, whatever the hardware.
        "SlurmdParameters": "config_overrides",
        "GresTypes": "gpu",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "DefMemPerCPU": 256,
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/cgroup" if enforce_memory else "task/none",
        "PropagateResourceLimits": "NONE",
        "MailProg": "/bin/true",
        "MaxJobCount": 50000,
        # Start and end jobs without the delays that protect a large cluster.
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,sched_min_interval=10000,bf_interval=2",
        "KillWait": 2,
        # A node that was down takes jobs again as soon as it registers.
        "ReturnToService": 2,
    }


def accounting_settings(directory: Path, port: int) -> Settings:
    return {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": LOOPBACK,
        "AccountingStoragePort": port,
        # Not a password: the MUNGE socket to use towards slurmdbd.
        "AccountingStoragePass": directory / "munge.sock",
        "AccountingStorageTRES": "gres/gpu",
        "AccountingStoreFlags": "job_comment",
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobAcctGatherFrequency": 1,
    }


def slurmdbd_settings(directory: Path, port: int, database_port: int, password: str) -> Settings:
    return {
        "DbdHost": HOSTNAME,
        "DbdPort": port,
        "PidFile": directory / "slurmdbd.pid",
        "StorageType": "accounting_storage/mysql",
        "StorageHost": LOOPBACK,
        "StoragePort": database_port,
        "StorageLoc": "slurm",
        "StorageUser": "slurm",
        "StoragePass": password,
    }


def cgroup_conf(version: int | None) -> str:
    """Write the text of cgroup.conf for a private tree of that cgroup version, or for no tree."""
    if version is None:
        # slurmd always loads a plugin. The one for v2 fails without root; this one lies idle.
        return render({"CgroupPlugin": "cgroup/v1"})
    settings: Settings = {
        "CgroupPlugin": f"cgroup/v{version}",
        "ConstrainRAMSpace": "yes",
        "ConstrainSwapSpace": "yes",
    }
    if version == 2:
        # The host's systemd would create the scope for jobs outside the private tree.
        settings["IgnoreSystemd"] = "yes"
    return render(settings)


def cgroup_v2_script() -> str:
    """Return the shell lines that prepare a private v2 tree for slurmd, inside its namespaces."""
    return "\n".join(
        [
            # slurmd creates its scope in this slice, and expects the controllers to be there.
            f"mkdir {MOUNT}/system.slice",
            f"echo {ENABLE_CONTROLLERS} >{MOUNT}/system.slice/cgroup.subtree_control",
            # It looks for the slice next to the cgroup of process 1, which is outside the tree.
            # From 24.11 it compares any path but the root with the mounts of that process.
            "echo 0::/ >/run/init-cgroup",
            "mount --bind /run/init-cgroup /proc/1/cgroup",
        ]
    )
