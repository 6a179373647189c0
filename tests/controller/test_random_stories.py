"""The promises hold through seeded random edits, deletions, outages and restarts."""

import random

import pytest

STEPS = 22
# Each attempt writes to a log of its own, so the ledger tells them apart.
NOTE_THE_ATTEMPT = "log=$(readlink /proc/$$/fd/1); echo $log >>~/ledger"


class Story:
    def __init__(self, world, operator, namespace, seed):
        self.world, self.namespace, self.chance = world, namespace, random.Random(seed)
        self.sites = {name: world.slurm(name) for name in ("site", "spare")}
        self.backends = {name: site.backend(namespace, name) for name, site in self.sites.items()}
        pool = {"members": list(self.sites), "overflowAfter": "20s"}
        namespace.backend({"type": "pool", "pool": pool}, "pool").shows("Ready")
        self.operators = [operator, world.operator()] if seed % 3 == 0 else [operator]
        self.jobs, self.codes = {}, {}

    def step(self):
        name = self.chance.choice("abc")
        if name not in self.jobs or not self.jobs[name].get():
            self.create(name)
        elif self.chance.random() < 0.5:
            self.change(self.jobs[name])
        else:
            self.disturb(self.chance.choice(list(self.sites)))
        self.world.sleep(self.chance.choice([0.001, 0.02, 0.1, 1, 3, 25]))

    def script(self, name):
        self.codes[name] = self.chance.choice([0, 3])
        return f"{NOTE_THE_ATTEMPT}; exit {self.codes[name]} # {self.chance.random()}"

    def create(self, name):
        choice = self.chance.choice
        spec = {
            "backend": choice(["site", "pool"]),
            "script": self.script(name),
            "array": choice([None, {"count": 2, "parallelism": choice([1, 2])}]),
            "retry": choice([None, [{"exitCodes": [3], "limit": 1, "backoff": "5s"}]]),
        }
        self.jobs[name] = self.namespace.job(spec, name)

    def change(self, job):
        what = self.chance.choice(["edit", "edit", "suspend", "delete", "orphan", "force"])
        print(job.name, what)
        if what == "edit":
            job.patch({"script": self.script(job.name)})
        elif what == "suspend":
            job.patch({"suspend": not job.get()["spec"].get("suspend")})
        else:
            job.patch(annotations={"jobferry.dev/orphan": "true"} if what == "orphan" else {})
            job.delete()
            job.patch(**({"finalizers": None} if what == "force" else {}))

    def disturb(self, name):
        site = self.sites[name]
        what = self.chance.choice(["edit", "outage", "full", "slow", "lost", "restart"])
        print(name, what)
        if what == "edit":
            self.backends[name].patch({"maxJobs": self.chance.randint(2, 9)})
        elif what == "outage":
            site.reachable = not site.reachable
        elif what == "full":
            site.full = not site.full
        elif what == "slow":
            site.submit_time = self.chance.choice([0, 5, 9])
        elif what == "lost":
            site.inject_once("sbatch", self.chance.choice(["kill -9 0", 'answer "$@"; kill -9 0']))
        else:
            self.chance.choice(self.operators).start()


@pytest.mark.parametrize("seed", range(6))
def test_each_attempt_starts_once_each_result_is_true_and_everything_can_be_deleted(
    world, operator, namespace, seed
):
    story = Story(world, operator, namespace, seed)
    for _ in range(STEPS):
        story.step()
    for site in story.sites.values():
        site.reachable, site.full, site.submit_time = True, False, 0
    for name, job in story.jobs.items():
        if (body := job.get()) and "deletionTimestamp" not in body["metadata"]:
            job.patch({"suspend": False})
            assert job.outcome(patience=900) == (("Error", 3) if story.codes[name] else ("Completed", 0))
            job.delete()
    world.wait(lambda: not namespace.statuses(), what=namespace.statuses, patience=900)
    starts = [line for site in story.sites.values() for line in site.ledger()]
    assert len(starts) == len(set(starts)) > 0
    for backend in story.backends.values():
        backend.delete()
        backend.gone()
