"""A user who makes jobs, edits, cancels and deletes them, and watches every status."""

import collections
import contextlib
import itertools
import threading
import time

from kubernetes import client, watch
from urllib3.exceptions import HTTPError

from tests.harness.cluster import GROUP, Job
from tests.soak import plans
from tests.soak.checker import Shown
from tests.soak.cluster import PODS

STATES = ("Pending", "Queued", "Running", "Finished")
ACTIONS = ("edited", "cancelled", "deleted")
MOST_LIVE = 140
_FROM_GIT = {"kustomize.toolkit.fluxcd.io/name": "soak"}
# Seeds share a scheduler and its accounting, so no name comes twice.
_NUMBERS = itertools.count()


def patiently(request, *arguments):
    """The API server may be restarting. A create whose answer was lost counts as done."""
    for _ in range(600):
        try:
            return request(*arguments)
        except client.ApiException as error:
            if error.status == 409:
                return None
            if error.status in (400, 422):
                raise
        except HTTPError:
            pass
        time.sleep(0.3)
    return request(*arguments)


class Workload:
    def __init__(self, namespace, sites, ledger, store_url, random):
        self.namespace, self.ledger, self._store_url = namespace, ledger, store_url
        self._sites, self._random = sites, random
        self.plans = {}
        self.bodies = {}
        """Each job as a watch last showed it, or None once it has gone."""
        self.history = []
        """Every result that a status has shown."""
        self.meddling = collections.Counter()
        self.harms = []
        """The time, the name and the victims of each destructive fault."""
        self.restored = 0
        """How many jobs have been made again in a new cluster."""
        self.closed = False
        self.writing, self._noting = threading.RLock(), threading.Lock()
        self._shown, self._applied, self._setting = set(), set(), "old"
        self.change_setting()
        threading.Thread(target=self._watch, args=[namespace], daemon=True).start()

    def live(self, site=None):
        return [
            name
            for name, plan in list(self.plans.items())
            if site in (None, plan.site) and not self.is_settled(name)
        ]

    def status(self, name):
        """Empty unless it describes the present spec."""
        body = self.bodies.get(name)
        current = body and body["status"]["observedGeneration"] == body["metadata"]["generation"]
        return body["status"] if current else {}

    def is_settled(self, name):
        if self.plans[name].deleted or not self.bodies.get(name):
            return self.bodies.get(name, True) is None
        return "exitCode" in self.status(name) or self._waits_in_vain(name)

    def _waits_in_vain(self, name):
        """True if it rightly waits for files that nothing is going to make."""
        upstream = self.plans[name].upstream
        if not upstream or self.status(name).get("reason") != "WaitingForDependency":
            return False
        gone = self.bodies.get(upstream, True) is None or self.status(upstream).get("expired")
        return bool(gone or self._waits_in_vain(upstream))

    def harm(self, names, fault):
        names = [*names]
        self.harms.append((time.monotonic(), fault, names))
        for name in names:
            if name in self.plans:
                self.plans[name].harmed_by.add(fault)

    def top_up(self, site, with_files):
        if len(self.live(site.name)) < MOST_LIVE // len(self._sites):
            with self.writing:
                self.create_all(*plans.pipeline(site, self._random, with_files))

    def create(self, site):
        with self.writing:
            return self.create_all(plans.single(site, self._random))[0]

    def create_all(self, *pipeline):
        """Make jobs, each of which reads the one before it, and return their names."""
        with self.writing:
            names = [f"j{next(_NUMBERS)}" for _ in pipeline]
            for upstream, name, plan in zip([None, *names], names, pipeline, strict=False):
                plan.upstream, self.plans[name] = upstream, plan
            # The last comes first, or a short TTL could remove a job before its reader exists.
            for name in reversed(names):
                self._apply(name, self.plans[name].spec(self.ledger, self._store_url))
        return names

    def _apply(self, name, spec):
        labels = _FROM_GIT if self.plans[name].from_git else {}
        patiently(lambda: self.namespace.job(spec, name, labels=labels))
        self._applied.add(name)

    def change_setting(self):
        """Edit the ConfigMap that arrays and jobs with retries read, to the other of two values."""
        with self.writing:
            self._setting = "old" if self._setting == "new" else "new"
            patiently(self.namespace.config_map, plans.SETTINGS, {"value": self._setting})

    def meddle(self):
        """The pair of an action and a state that has been tried least, of those that some job allows."""
        with self.writing:
            by_state = collections.defaultdict(list)
            for name, plan in list(self.plans.items())[-2 * MOST_LIVE :]:
                if (body := self.bodies.get(name)) and not (plan.cancelled or plan.deleted):
                    state = (
                        "Finished" if "exitCode" in body["status"] else body["status"].get("phase", "Pending")
                    )
                    # A job that another reads has more ways to go wrong.
                    by_state[state] += [name] * (4 if plan.role in ("root", "middle") else 1)
            if pairs := [(action, state) for action in ACTIONS for state in STATES if by_state[state]]:
                action, state = min(pairs, key=self.meddling.__getitem__)
                self.meddling[action, state] += 1
                self._meddle_with(self._random.choice(by_state[state]), action)

    def _meddle_with(self, name, action):
        plan = self.plans[name]
        if action == "deleted":
            self.delete(name)
        elif action == "cancelled":
            plan.cancelled = True
            patiently(self.job(name).patch, {"cancel": True})
        elif plan.tasks > 1 or plan.role == "root" or self._random.random() < 0.5:
            self.edit(name)
        else:
            plan.edits += 1
            patiently(self.job(name).patch, {"timeLimit": f"{60 + plan.edits}m"})

    def job(self, name):
        return Job(self.namespace, "batchjobs", name)

    def edit(self, name):
        self.plans[name].version += 1
        patiently(self.job(name).patch, self.plans[name].work(self._store_url))

    def delete(self, name):
        self.plans[name].deleted = True
        patiently(self.job(name).delete)

    def rarest_meddling(self):
        return min(self.meddling[action, state] for action in ACTIONS for state in STATES)

    def move(self, rebuild):
        """Make the jobs again with no status, in the namespace that `rebuild` gives. No operator may run.

        A job that has been a pod is left out, since it is documented to run again.
        """
        with self.writing:
            self.refresh()
            with self._noting:
                self.namespace, self._applied, old = None, set(), self.bodies
                self.bodies = {name: None for name, body in old.items() if not self._comes_back(name, body)}
            self.namespace = rebuild()
            self.change_setting()
            threading.Thread(target=self._watch, args=[self.namespace], daemon=True).start()
            for name in sorted(old.keys() - self.bodies.keys(), reverse=True):
                self._apply(name, old[name]["spec"])
                self.restored += 1

    def _comes_back(self, name, body):
        return body and "deletionTimestamp" not in body["metadata"] and PODS not in self.plans[name].backends

    def refresh(self):
        return patiently(self._list, self.namespace)

    def _list(self, namespace):
        # A job with a short TTL can come and go while the watch is cut off.
        before = set(self.bodies) | self._applied
        answer = namespace.cluster.custom.list_namespaced_custom_object(*GROUP, namespace.name, "batchjobs")
        for name in before - {body["metadata"]["name"] for body in answer["items"]}:
            self._note(namespace, name, None)
        for body in answer["items"]:
            self._note(namespace, body["metadata"]["name"], body)
        return answer["metadata"]["resourceVersion"]

    def _watch(self, namespace):
        listing = namespace.cluster.custom.list_namespaced_custom_object
        while namespace is self.namespace and not self.closed:
            with contextlib.suppress(client.ApiException, HTTPError):
                where, since = (*GROUP, namespace.name, "batchjobs"), self._list(namespace)
                for event in watch.Watch().stream(
                    listing, *where, resource_version=since, timeout_seconds=600
                ):
                    name = event["object"]["metadata"]["name"]
                    self._note(namespace, name, event["object"])
                    if event["type"] == "DELETED":
                        self._note(namespace, name, None)
            time.sleep(0.5)

    def _note(self, namespace, name, body):
        # A pod's job is checked through its pod.
        if name not in self.plans:
            return
        with self._noting:
            known = self.bodies.get(name)
            if namespace is not self.namespace or (known and body and _version(body) < _version(known)):
                return
            self.bodies[name] = body
            if body is None:
                return
            metadata, status = body["metadata"], self.status(name)
            if place := (body["status"].get("attempt") or body["status"].get("array") or {}).get("placement"):
                self.plans[name].backends.add(place["name"])
            if "exitCode" in status and (key := (metadata["uid"], _version(body))) not in self._shown:
                self._shown.add(key)
                version = int(body["spec"]["env"][0]["value"])
                stopped = bool(body["spec"].get("cancel") or "deletionTimestamp" in metadata)
                self.history.append(Shown(name, version, status, stopped, self.ledger.stat().st_size))


def _version(body):
    return int(body["metadata"]["resourceVersion"])
