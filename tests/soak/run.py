"""One seeded run: jobs, a lane of faults for each site and one for Kubernetes, and then the check."""

import collections
import contextlib
import itertools
import random
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from tests.harness.operator import PROGRAM, Operator
from tests.harness.relay import Relay
from tests.soak import checker, faults
from tests.soak.workload import Workload

DRAIN_SECONDS = 300


class Soak(contextlib.ExitStack):
    accounting_delay = 15
    lateness = (-2, 15)
    """The range by which a late submission misses accountingDelay."""

    def __init__(self, servers, sites, seed, program=PROGRAM):
        super().__init__()
        self.cluster, self.sites, self._program = servers.cluster(), sites, program
        self.random, self.met = random.Random(seed), collections.Counter()
        self.folder = servers.directory / f"seed-{seed}"
        self.quiet_after = 0
        self.long_outages = False
        self._over = threading.Event()

    def __enter__(self):
        self.folder.mkdir()
        (self.folder / "ledger").touch()
        (self.folder / "ledger").chmod(0o666)
        plane, namespace = self.cluster.control_plane, self.cluster.namespace()
        self.api_relay = self.enter_context(Relay(plane.port))
        kubeconfig = self.folder / "kubeconfig"
        kubeconfig.write_text(
            plane.kubeconfig.read_text().replace(f":{plane.port}", f":{self.api_relay.port}")
        )
        self.operator, self.twin = (
            Operator(kubeconfig, self.folder / f"{name}.log") for name in ("first", "twin")
        )
        self.callback(self.operator.kill)
        self.callback(self.twin.kill)
        self.jobs = Workload(
            namespace, self.sites, self.folder / "ledger", random.Random(self.random.random())
        )
        self.start(self.operator)
        for site in self.sites:
            pace = {
                "pollInterval": "2s",
                "minPollInterval": "500ms",
                "accountingDelay": f"{self.accounting_delay}s",
            }
            site.backend(namespace, **pace).shows("Ready")
        return self

    def start(self, operator):
        """It gives up on an API server that is too slow as it starts. A Deployment would start it again."""
        options = f"--namespace={self.jobs.namespace.name}"
        try:
            operator.start(options, program=self._program)
        except AssertionError as error:
            if "The API server did not answer" not in str(error):
                raise
            operator.start(options, program=self._program)

    def run(self, *, jobs, each, seconds, rate):
        """Until there have been that many jobs and each fault has met one that often, or the time is up."""
        lanes = [
            (self._faults, faults.ON_CONTROL),
            *((self._faults, site.faults, site) for site in self.sites),
        ]
        lanes += [(self._repeat, len(self.sites) / rate, self.jobs.top_up, site) for site in self.sites]
        lanes += [
            (self._repeat, 1.5, self.jobs.meddle),
            *((self._repeat, 20, site.tidy) for site in self.sites),
        ]
        deadline, self._each, self.long_outages = time.monotonic() + seconds, each, each > 1
        with ThreadPoolExecutor(len(lanes)) as pool:
            futures = [pool.submit(*lane) for lane in lanes]
            try:
                while (len(self.jobs.plans) < jobs or self.missing(each)) and time.monotonic() < deadline:
                    for failed in wait(futures, 2, FIRST_EXCEPTION).done:
                        failed.result()
            finally:
                self._over.set()

    def missing(self, each):
        tables = faults.ON_CONTROL, *(site.faults for site in self.sites)
        counts = {name: self.met[name] for table in tables for name in table}
        counts["an edit, cancel or deletion in some state"] = self.jobs.rarest_meddling()
        return [name for name, count in counts.items() if count < each]

    def check(self):
        def queued():
            return [f"{site.name}: {line}" for site in self.sites for line in site.queue()]

        deadline, turns = time.monotonic() + DRAIN_SECONDS, itertools.count(1)
        while (
            self.jobs.live() or queued() or time.monotonic() < self.quiet_after
        ) and time.monotonic() < deadline:
            time.sleep(2)
            if next(turns) % 10 == 0:
                self.sites[-1].tidy()
        self.jobs.refresh()
        for site in self.sites:
            names = (name.rpartition("-")[2] for name in site.ended_by_itself())
            self.jobs.harm(names, "ended by the scheduler")
        self.ledger = checker.Ledger(self.jobs.ledger.read_text())
        live = [f"{name}: {(self.jobs.bodies.get(name) or {}).get('status')}" for name in self.jobs.live()]
        found = list(checker.findings(self.ledger, self.jobs.plans, self.jobs.history, live, queued()))
        logs = (operator.output() for operator in (self.operator, self.twin))
        return found + [("crash", log[log.index("Traceback") :][:3000]) for log in logs if "Traceback" in log]

    def story(self, name):
        """What the ledger and the operators' logs say of a job."""
        texts = self.jobs.ledger.read_text(), self.operator.output(), self.twin.output()
        return [
            line for text in texts for line in text.splitlines() if f" {name} " in line or f"/{name}:" in line
        ]

    def _faults(self, table, *site):
        while not self._over.is_set():
            names = self.random.sample(list(table), len(table))
            # Those that are behind go first.
            for name in sorted(names, key=lambda name: self.met[name] >= self._each):
                if self._over.is_set():
                    return
                if name in faults.HARMFUL and self.met[name] > self._each:
                    continue
                met = table[name](self, *site)
                self.met[name] += met
                if not site:
                    assert self.operator.running, self.operator.output()[-2000:]
                pause = self.random.uniform(0, 2) if site else self.random.uniform(3, 12)
                # Once all have been met, the jobs get more of the machine.
                self._over.wait(pause if any(self.met[name] < self._each for name in table) else pause * 5)

    def _repeat(self, pause, action, *arguments):
        while not self._over.is_set():
            action(*arguments)
            self._over.wait(pause)
