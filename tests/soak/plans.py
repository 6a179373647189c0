"""What each job of the soak is meant to do, and the spec that follows from that."""

from dataclasses import dataclass, field

from tests.soak import ledger
from tests.soak.cluster import PODS

CODES = [0] * 8 + [1, 3, 42, 99, 100, 137, 255]
SETTINGS = "settings"
_RETRY = {"reasons": ["Preempted", "NodeLost"], "exitCodes": [42], "limit": 1, "backoff": "1s"}


@dataclass
class Planned:
    site: str
    backend: str = ""
    """By default, the site's own."""
    queue: str | None = None
    tasks: int = 1
    parallelism: int | None = None
    pack: dict | None = None
    codes: tuple = (0,)
    """The version, the index and the attempt choose among these."""
    pause: str = ":"
    retries: bool = False
    """It has a rule that retries the code 42 once."""
    upstream: str | None = None
    """The job whose files it reads."""
    role: str | None = None
    """A root delivers each version to a URL of its own, a leaf all to one URL, and a middle nothing."""
    update_policy: str = "Wait"
    deletion_policy: str | None = None
    ttl: int | None = None
    from_git: bool = False

    version: int = 1
    edits: int = 0
    """Of its time limit. Each tries again what has failed."""
    cancelled: bool = False
    deleted: bool = False
    backends: set = field(default_factory=set)
    """Those that its status has shown."""
    harmed_by: set = field(default_factory=set)
    """The faults that could rightly have changed its result."""

    @property
    def delivers(self):
        return self.role == "leaf" or (self.role == "root" and self.tasks == 1)

    @property
    def has_result(self):
        return bool(self.role) and self.tasks == 1

    def work(self, store_url):
        """The fields that depend on its version."""
        env = [{"name": "VERSION", "value": str(self.version)}]
        env += [{"name": "READS", "value": "1"}] * bool(self.upstream)
        setting = {"name": "SETTING", "valueFrom": {"configMapKeyRef": {"name": SETTINGS, "key": "value"}}}
        env += [setting] * (self.tasks > 1 or self.retries)
        place = self.version if self.role == "root" else "$(JOBFERRY_INDEX)" if self.tasks > 1 else "latest"
        outputs = [{"path": "out", "url": f"{store_url}/$(JOBFERRY_NAME)/{place}/out"}] * self.delivers
        return {"env": env, "outputs": outputs + [{"path": "out", "result": "out"}] * self.has_result or None}

    def spec(self, ledger_path, store_url):
        codes = " ".join(map(str, self.codes))
        script = ledger.SCRIPT.format(
            ledger=ledger_path, pause=self.pause, codes=codes, no_space=ledger.NO_SPACE
        )
        return self.work(store_url) | {
            "backend": self.backend or self.site,
            "script": script,
            "queue": self.queue,
            "array": {"count": self.tasks, "parallelism": self.parallelism, "pack": self.pack}
            if self.tasks > 1
            else None,
            "retry": [_RETRY] if self.retries else None,
            "inputs": [{"path": "in", "fromJob": self.upstream}] if self.upstream else None,
            "updatePolicy": self.update_policy,
            "deletionPolicy": self.deletion_policy,
            "ttlSecondsAfterFinished": self.ttl,
        }


def single(site, pick, **fields):
    """A job at random."""
    plan = Planned(
        site.name,
        codes=tuple(pick.choices(CODES, k=4)),
        pause=f"sleep {pick.choice([0, 0, 1, 2, 5])}",
        update_policy=pick.choice(["Wait", "Replace"]),
        deletion_policy=pick.choice([None, "Delete"]),
        ttl=pick.choice([0, 20]) if pick.random() < 0.08 else None,
        from_git=pick.random() < 0.5,
    )
    if (kind := pick.random()) < 0.04:
        plan.tasks, plan.parallelism = 4, pick.choice([None, 2])
    elif kind > 0.92 and site.has_folders and not fields:
        plan.tasks, plan.pack = 12, {"allocations": pick.choice([1, 2]), "slots": 3}
    plan.retries = 0.04 <= kind < 0.15
    vars(plan).update(fields)
    plan.queue = None if plan.backend else pick.choice(site.queues)
    return plan


def pipeline(site, pick, share):
    """Jobs at random, each to read the one before it. `share` is the chance that they have files."""
    kind, pool = pick.random() / share, f"{site.name}-pool"
    if not site.has_files or kind > 1:
        return [single(site, pick)]
    if kind > 0.5:
        return [single(site, pick, role="leaf", backend=PODS if kind > 0.93 else pool)]
    # Only one file can be fetched over HTTP, so any other upstream job is read through its folder.
    one, likely = {"tasks": 1}, {"codes": (0, 0, 0, 0, 0, pick.choice(CODES))}
    if kind > 0.32:
        root, leaf = pick.choice([(pool, ""), ("", pool), (pool, pool), (PODS, ""), ("", PODS)])
        return [
            single(site, pick, role="root", backend=root, **one, **likely),
            single(site, pick, role="leaf", backend=leaf),
        ]
    root = {"tasks": 3, "retries": False} if pick.random() < 0.3 else one
    middle = [single(site, pick, role="middle", **one, **likely)] * (pick.random() < 0.5)
    return [single(site, pick, role="root", **root, **likely), *middle, single(site, pick, role="leaf")]
