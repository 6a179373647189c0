"""Reads the queues and their limits from `qstat -Q -f`."""

import re

from jobferry.api.backend import QueueLimits
from jobferry.backends.scheduler.driver import MOST_QUEUES, duration_of
from jobferry.backends.scheduler.pbs_family import records

STEPS = {"queues": "timeout 10 qstat -Q -f", "server": "timeout 10 qstat -B -f"}


def parse(queues: str, server: str) -> list[QueueLimits]:
    default = re.search(r"^ +default_queue = (\S+)", server, re.MULTILINE)
    found = []
    for record in records.read(queues, heading="Queue: ", once="queue_type")[:MOST_QUEUES]:
        values, name = record.values, record.heading.removeprefix("Queue: ")[:60]
        if record.heading and record.whole:
            found.append(
                QueueLimits(
                    name=name,
                    default=bool(default and default[1] == name) or None,
                    closed="False" in (values.get("enabled"), values.get("started")) or None,
                    time_limit=duration_of(values.get("resources_max.walltime", "")),
                    nodes=records.number(values.get("resources_max.nodect")),
                    cpus=records.number(values.get("resources_max.ncpus")),
                )
            )
    return found
