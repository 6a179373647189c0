"""Runs in the peers' environment: `peer_hyperqueue.py COUNT SLOTS` prints the seconds that the tasks took.

The server and its worker are running before the time begins, and the tasks get no files for their streams.
"""

import sys
import time

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

if __name__ == "__main__":
    count, slots = map(int, sys.argv[1:])
    with LocalCluster(worker_config=WorkerConfig(cores=slots)) as cluster:
        client, job = cluster.client(), Job()
        for _ in range(count):
            job.program(["true"], stdout=None, stderr=None)
        began = time.time()
        client.wait_for_jobs([client.submit(job)])
        print(time.time() - began)
