"""Reads the partitions and their limits, from sinfo, scontrol and the partitions' own QOS."""

import re
from collections import defaultdict
from collections.abc import Iterable

from jobferry.api import units
from jobferry.api.backend import QueueLimits
from jobferry.backends.scheduler.driver import MOST_QUEUES, duration_of

SINFO_FORMAT = "%R|%c|%m|%G|"
QOS_FORMAT = "Name,MaxWall,MaxTRES"

_NODES = re.compile(r"^([^|\s]+)\|([0-9]{1,9})\+?\|([0-9]{1,12})\+?\|([^|\n]*)\|", re.MULTILINE)
_QOS = re.compile(r"^([^|\s]+)\|([^|\n]*)\|([^|\n]*)$", re.MULTILINE)
_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,(]+)*?:([0-9]{1,9})(?=[(,]|$)")


def parse(scontrol: str, sinfo: str, sacctmgr: str) -> list[QueueLimits]:
    nodes: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
    for name, cpus, memory, gres in _NODES.findall(sinfo):
        nodes[name].append((int(cpus), int(memory), sum(map(int, _GPUS.findall(gres)))))
    qos = {name: _pairs(tres, ",") | {"wall": wall} for name, wall, tres in _QOS.findall(sacctmgr)}
    partitions = (_pairs(line, " ") for line in scontrol.splitlines() if line.startswith("PartitionName="))
    return [_limits(one, nodes[one["PartitionName"]], qos.get(one.get("QoS", ""), {})) for one in partitions][
        :MOST_QUEUES
    ]


def _limits(partition: dict[str, str], nodes: list[tuple[int, int, int]], qos: dict[str, str]) -> QueueLimits:
    """Take the lowest of what a partition, its QOS and its largest nodes allow."""
    cpus, memory, gpus = map(max, zip(*nodes, strict=True)) if nodes else (None, None, None)
    times = filter(None, map(duration_of, (partition.get("MaxTime", ""), qos.get("wall", ""))))
    # A node with RealMemory=1 is one whose memory Slurm does not hand out.
    mebibytes = _least([memory if memory != 1 else None, partition.get("MaxMemPerNode")])
    return QueueLimits(
        name=partition["PartitionName"][:60],
        default=partition.get("Default") == "YES" or None,
        closed=partition.get("State", "UP") != "UP" or None,
        time_limit=min(times, key=units.seconds, default=None),
        nodes=_least([partition.get("MaxNodes"), partition.get("TotalNodes"), qos.get("node")]),
        cpus=_least([partition.get("TotalCPUs"), qos.get("cpu")]),
        cpus_per_node=_least([cpus, partition.get("MaxCPUsPerNode")]),
        memory_per_node=units.format_mebibytes(mebibytes) if mebibytes else None,
        gpus_per_node=gpus,
    )


def _pairs(text: str, separator: str) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in text.split(separator))}


def _least(values: Iterable[str | int | None]) -> int | None:
    """Return the lowest of the values that are numbers above 0."""
    return min((int(str(one)) for one in values if re.fullmatch("[1-9][0-9]{0,11}", str(one))), default=None)
