"""One seeded run: jobs, a lane of faults for each site and one for Kubernetes, and then the check."""

import collections
import contextlib
import itertools
import random
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from jobferry.sandbox.directories import make_directory, write_file
from tests.harness.operator import PROGRAM, Operator
from tests.soak import checker, faults, file_checker, node_pods, store
from tests.soak.checker import Finding
from tests.soak.cluster import Kubernetes
from tests.soak.ledger import Ledger
from tests.soak.workload import Workload

DRAIN_SECONDS = 300


def _enough(fault, each):
    return min(each, faults.MOST_LOSSES) if fault == faults.CLUSTER_LOST else each


class Soak(contextlib.ExitStack):
    accounting_delay = 15
    lateness = (-2, 15)
    """The range by which a late submission misses accountingDelay."""

    def __init__(self, servers, sites, seed, program=PROGRAM):
        super().__init__()
        self.sites, self._program, self._name = sites, program, f"seed-{seed}"
        self._servers, self.pods = servers, None
        self.random, self.met = random.Random(seed), collections.Counter()
        self.folder = servers.directory / self._name
        self.quiet_after = 0
        self.long_outages = False
        self.kubernetes = None
        self._over, self._each = threading.Event(), 1
        # The scenarios use the first site, and lose a cluster, which only a site with folders outlives.
        self.has_files = sites[0].has_files and all(site.has_folders for site in sites)
        self._on_control = {
            name: fault
            for name, fault in faults.ON_CONTROL.items()
            if self.has_files or fault not in (faults.cluster_lost, faults.store_refuses_uploads)
        }

    def __enter__(self):
        ledger = write_file(make_directory(self.folder) / "ledger", "", 0o666)
        self.store = self.enter_context(store.serving(ledger))
        self.callback(lambda: self.kubernetes.close())
        self.build_cluster()
        self.operator, self.twin = (
            Operator(self.folder / "kubeconfig", self.folder / f"{name}.log") for name in ("first", "twin")
        )
        self.callback(self.operator.kill)
        self.callback(self.twin.kill)
        self.jobs = Workload(
            self.kubernetes.namespace, self.sites, ledger, self.store.url, random.Random(self.random.random())
        )
        self.callback(setattr, self.jobs, "closed", True)
        if self.has_files:
            self.pods = node_pods.NodePods(self, self._servers, random.Random(self.random.random()))
        self.start(self.operator)
        for backend in self.add_backends():
            backend.shows("Ready")
        return self

    def build_cluster(self):
        """Start a new cluster, in place of any that there is."""
        if self.kubernetes:
            self.kubernetes.close()
        self.kubernetes = Kubernetes(self._name, self.folder, self.store)
        self.kubernetes.__enter__()

    def add_backends(self):
        pace = {
            "pollInterval": "2s",
            "minPollInterval": "500ms",
            "accountingDelay": f"{self.accounting_delay}s",
        }
        backends = self.kubernetes.add_backends(self.sites, **pace)
        return [*backends, self.pods.add_backend(**pace)] if self.pods else backends

    def start(self, operator):
        """It gives up on an API server that is too slow as it starts. A Deployment would start it again."""
        try:
            operator.start(*node_pods.FLAGS, program=self._program)
        except AssertionError as error:
            if "The API server did not answer" not in str(error):
                raise
            operator.start(*node_pods.FLAGS, program=self._program)

    def run(self, *, jobs, each, seconds, rate, with_files):
        """Until there have been that many jobs and each fault has met one that often, or the time is up."""
        lanes = [
            (self._faults, self._on_control),
            *((self._faults, site.faults, site) for site in self.sites),
        ]
        lanes += [
            (self._repeat, len(self.sites) / rate, self.jobs.top_up, site, with_files) for site in self.sites
        ]
        lanes += [
            (self._repeat, 1.5, self.jobs.meddle),
            (self._repeat, 7, self.jobs.change_setting),
            *((self._repeat, 20, site.tidy) for site in self.sites),
        ]
        lanes += [(self._repeat, 4, self.pods.step)] if self.pods else []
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
        tables = self._on_control, *(site.faults for site in self.sites)
        counts = {name: self.met[name] for table in tables for name in table}
        counts["an edit, cancel or deletion in some state"] = self.jobs.rarest_meddling()
        return [name for name, count in counts.items() if count < _enough(name, each)]

    def check(self):
        def queued():
            return [f"{site.name}: {line}" for site in self.sites for line in site.queue()]

        def live_pods():
            return self.pods and (self.pods.refresh() or self.pods.live())

        deadline, turns = time.monotonic() + DRAIN_SECONDS, itertools.count(1)
        while (
            live_pods() or self.jobs.live() or queued() or time.monotonic() < self.quiet_after
        ) and time.monotonic() < deadline:
            time.sleep(2)
            # A run that has lost the copy of its ConfigMap waits for the original to have its value again.
            if self.random.random() < 0.3:
                self.jobs.change_setting()
            if next(turns) % 10 == 0:
                for site in self.sites:
                    site.tidy()
        self.jobs.refresh()
        for site in self.sites:
            names = map(faults.job_in, site.ended_by_itself())
            self.jobs.harm(names, "ended by the scheduler")
        self.ledger = Ledger(self.jobs.ledger.read_text())
        plans, results = self.jobs.plans, self.jobs.history
        final = {name: self.jobs.status(name) for name in plans}
        roots = [site.work_root for site in self.sites if site.has_folders]
        logs = (operator.output() for operator in (self.operator, self.twin))
        return [
            *checker.findings(self.ledger, plans, results),
            *(self.pods.findings() if self.pods else ()),
            *file_checker.findings(self.ledger, plans, results, final, roots),
            *(
                Finding("stuck", name, f"{plans[name]}: {self.jobs.bodies.get(name)}")
                for name in self.jobs.live()
            ),
            *(Finding("left in a scheduler", None, line) for line in queued()),
            *(
                Finding("crash", None, log[log.index("Traceback") :][:3000])
                for log in logs
                if "Traceback" in log
            ),
        ]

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
            for name in sorted(names, key=self._has_met_enough):
                if self._over.is_set():
                    return
                if name in faults.HARMFUL and self.met[name] > self._each:
                    continue
                if name == faults.CLUSTER_LOST and self._has_met_enough(name):
                    continue
                met = table[name](self, *site)
                self.met[name] += met
                if not site:
                    assert self.operator.running, self.operator.output()[-2000:]
                pause = self.random.uniform(0, 2) if site else self.random.uniform(3, 12)
                # Once all have been met, the jobs get more of the machine.
                self._over.wait(pause * 5 if all(map(self._has_met_enough, table)) else pause)

    def _has_met_enough(self, name):
        return self.met[name] >= _enough(name, self._each)

    def _repeat(self, pause, action, *arguments):
        while not self._over.is_set():
            action(*arguments)
            self._over.wait(pause)
