"""`make soak`. It mounts file systems, so it runs as root under `unshare --mount`."""

import argparse
import collections
import os
import re
import sys
import time
from pathlib import Path

from tests.harness.servers import Servers
from tests.soak import checker, faults
from tests.soak.run import Soak
from tests.soak.services import ArcSite, SlurmRestSite
from tests.soak.site import GridEngineSite, SlurmSite

SITES = {site.name: site for site in (SlurmSite, GridEngineSite, SlurmRestSite, ArcSite)}
MUTANT = (sys.executable, "-P", str(Path(__file__).with_name("mutant.py")))


def one_seed(servers, sites, seed, options):
    began = time.monotonic()
    with Soak(servers, sites, seed) as soak:
        soak.run(jobs=options.jobs, each=options.each, seconds=options.minutes * 60, rate=options.rate)
        found = soak.check()
    jobs = soak.jobs
    reasons = collections.Counter(body["status"].get("reason") for body in jobs.bodies.values() if body)
    print(f"Seed {seed}: {len(jobs.plans)} jobs, {soak.met.total()} faults, {time.monotonic() - began:.0f} s")
    print(f"  Commands started: {sum(map(len, soak.ledger.starts.values()))}")
    exact = sum(not (plan.harmed_by or plan.cancelled or plan.deleted) for plan in jobs.plans.values())
    print(f"  Jobs that had to end exactly as the ledger says: {exact}")
    print(f"  Reasons: {dict(reasons.most_common())}\n  Faults: {dict(soak.met)}")
    print(f"  Edits, cancels and deletions: {jobs.meddling.total()}; rarest kind: {jobs.rarest_meddling()}")
    found += [("too rare", name) for name in soak.missing(options.each)]
    found += [("too few jobs", "")] * (len(jobs.plans) < options.jobs)
    for kind, evidence in found:
        print(f"  {kind}: {evidence}")
        for name in re.findall(r"'(j\d+)'", evidence)[:1]:
            print(*(f"      {line}" for line in soak.story(name)), sep="\n")
    return not found


def the_checker_can_fail(servers, slurm):
    with Soak(servers, [slurm], "mutant", MUTANT) as soak:
        name = soak.jobs.create(slurm, script="sleep 3; exit 3")
        faults.soon(
            lambda: (soak.jobs.bodies.get(name) or {}).get("status", {}).get("phase") == "Running", 60
        )
        faults.folder_purged(soak, slurm)
        # A twin that lands while its job is still followed may be cancelled before it starts.
        for seconds in (8, 20, 35):
            soak.lateness = (seconds, seconds)
            faults.submit_times_out_and_lands_late(soak, slurm)
        kinds = {kind for kind, _ in soak.check()}
    print(f"With the claim off, and a vanished job taken for a success, the checker reports: {sorted(kinds)}")
    return kinds >= {checker.TWICE, checker.FALSE_SUCCESS}


def main():
    parser = argparse.ArgumentParser(prog="soak")
    parser.add_argument("--seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--jobs", type=int, default=1700, help="the least for each seed")
    parser.add_argument("--each", type=int, default=4, help="how often each fault meets a job, for each seed")
    parser.add_argument("--minutes", type=float, default=30, help="the most for each seed")
    parser.add_argument("--rate", type=float, default=8, help="the most new jobs in a second")
    parser.add_argument("--sites", nargs="+", choices=SITES, default=["slurm", "sge"])
    options = parser.parse_args()
    with Servers() as servers:
        sites = {name: servers.enter_context(SITES[name](servers)) for name in options.sites}
        passed = [one_seed(servers, list(sites.values()), seed, options) for seed in options.seeds]
        if "slurm" in sites:
            passed.append(the_checker_can_fail(servers, sites["slurm"]))
    print("Passed" if all(passed) else "Failed", flush=True)
    # The servers are gone. With their clients' threads still alive, the interpreter's own exit can abort.
    os._exit(not all(passed))


if __name__ == "__main__":
    main()
