"""`make soak`. It mounts file systems, so it runs as root under `unshare --mount`."""

import argparse
import collections
import os
import sys
import time
from pathlib import Path

from tests.harness.servers import Servers
from tests.soak import checker, faults, scenarios
from tests.soak.checker import Finding
from tests.soak.plans import Planned
from tests.soak.run import Soak
from tests.soak.services import ArcSite, SlurmRestSite
from tests.soak.site import GridEngineSite, SlurmSite

SITES = {site.name: site for site in (SlurmSite, GridEngineSite, SlurmRestSite, ArcSite)}
MUTANT = (sys.executable, "-P", str(Path(__file__).with_name("mutant.py")))


def one_seed(servers, sites, seed, options):
    began = time.monotonic()
    with Soak(servers, sites, seed) as soak:
        if soak.has_files:
            scenarios.play_all(soak, sites[0])
        soak.run(
            jobs=options.jobs,
            each=options.each,
            seconds=options.minutes * 60,
            rate=options.rate,
            with_files=options.files,
        )
        found = soak.check()
    jobs = soak.jobs
    reasons = collections.Counter(body["status"].get("reason") for body in jobs.bodies.values() if body)
    print(f"Seed {seed}: {len(jobs.plans)} jobs, {soak.met.total()} faults, {time.monotonic() - began:.0f} s")
    print(f"  Commands started: {sum(map(len, soak.ledger.starts.values()))}")
    exact = sum(not (plan.harmed_by or plan.cancelled or plan.deleted) for plan in jobs.plans.values())
    print(f"  Jobs that had to end exactly as the ledger says: {exact}")
    succeeded = {shown.name for shown in jobs.history if shown.status["phase"] == "Succeeded"}
    readers, writers = (
        sum(bool(getattr(jobs.plans[name], what)) for name in succeeded) for what in ("upstream", "delivers")
    )
    print(f"  Successes with inputs: {readers}; with outputs: {writers}; jobs restored: {jobs.restored}")
    backends = collections.Counter(name for plan in jobs.plans.values() for name in plan.backends)
    pooled, expiring = (
        sum(map(test, jobs.plans.values()))
        for test in (lambda plan: plan.backend.endswith("-pool"), lambda plan: plan.ttl is not None)
    )
    print(f"  Jobs by backend: {dict(backends)}; through a pool: {pooled}; with a TTL: {expiring}")
    print(f"  Packed arrays: {sum(bool(plan.pack) for plan in jobs.plans.values())}")
    if soak.pods:
        pods = soak.pods.pods.values()
        endings = collections.Counter(pod.result[1] for pod in pods if pod.result)
        deleted = sum(pod.deleted for pod in pods)
        print(f"  Pods on the virtual node: {len(pods)}, of which {deleted} were deleted: {dict(endings)}")
        found += [Finding("no pod has succeeded", None, "")] * (not endings["Completed"])
    print(f"  Reasons: {dict(reasons.most_common())}\n  Faults: {dict(soak.met)}")
    print(f"  Edits, cancels and deletions: {jobs.meddling.total()}; rarest kind: {jobs.rarest_meddling()}")
    found += [Finding("too rare", None, name) for name in soak.missing(options.each)]
    found += [Finding("too few jobs", None, "")] * (len(jobs.plans) < options.jobs)
    for kind, name, evidence in found:
        print(f"  {kind}: {name or ''} {evidence}")
        if name:
            print(*(f"      {line}" for line in soak.story(name)), sep="\n")
    return not found


def the_checker_can_fail(servers, slurm):
    with Soak(servers, [slurm], "mutant", MUTANT) as soak:
        expected = scenarios.play_all(soak, slurm)
        assert faults.soon(lambda: not soak.jobs.live(), 240), soak.jobs.live()
        (name,) = soak.jobs.create_all(Planned(slurm.name, pause="sleep 3", codes=(3,)))
        faults.soon(lambda: soak.jobs.status(name).get("phase") == "Running", 60)
        faults.folder_purged(soak, slurm)
        before = set(soak.jobs.plans)
        # A twin that lands while its job is still followed may be cancelled before it starts.
        for seconds in (8, 20, 35):
            soak.lateness = (seconds, seconds)
            faults.submit_times_out_and_lands_late(soak, slurm)
        found = {(kind, name) for kind, name, _ in soak.check()}
    twins = {(checker.TWICE, name) for name in soak.jobs.plans.keys() - before}
    missed = {*expected, (checker.FALSE_SUCCESS, name)} - found | (set() if twins & found else twins)
    print(f"With each mechanism broken, the checker reports: {sorted({kind for kind, _ in found})}")
    print(f"  It has missed: {sorted(missed) or 'nothing'}")
    return not missed


def main():
    parser = argparse.ArgumentParser(prog="soak")
    parser.add_argument("--seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--jobs", type=int, default=1700, help="the least for each seed")
    parser.add_argument("--each", type=int, default=4, help="how often each fault meets a job, for each seed")
    parser.add_argument("--minutes", type=float, default=30, help="the most for each seed")
    parser.add_argument("--rate", type=float, default=8, help="the most new jobs in a second")
    parser.add_argument("--files", type=float, default=0.14, help="the share of new work that has files")
    parser.add_argument("--sites", nargs="+", choices=SITES, default=["slurm", "sge"])
    parser.add_argument("--no-mutant", action="store_true", help="leave out the test of the checker")
    options = parser.parse_args()
    with Servers() as servers:
        sites = {name: servers.enter_context(SITES[name](servers)) for name in options.sites}
        passed = [one_seed(servers, list(sites.values()), seed, options) for seed in options.seeds]
        if "slurm" in sites and not options.no_mutant:
            passed.append(the_checker_can_fail(servers, sites["slurm"]))
    print("Passed" if all(passed) else "Failed", flush=True)
    # The servers are gone. With their clients' threads still alive, the interpreter's own exit can abort.
    os._exit(not all(passed))


if __name__ == "__main__":
    main()
