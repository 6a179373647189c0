"""A script does under jobferry what it does under sbatch or qsub, but for the differences in the manual."""

import contextlib
import fnmatch
import re
from pathlib import Path

import pytest

from jobferry.conversion.manifest import convert
from tests.conformance.systems import System
from tests.differential.sites import Site
from tests.harness.waiting import eventually

SCRIPTS = Path(__file__).parent / "scripts"
MANUAL = Path(__file__).parents[2] / "docs/guides/scripts.md"
SLURM, SGE = [System("slurm", "24.11"), System("slurm", "22.05")], [System("sge")]
# These differ between any two jobs, so only their presence is compared.
OF_ONE_JOB = re.compile(
    r"SLURM_(JOB_?ID|ARRAY_JOB_ID|TASK_PID|JOB_(START|END)_TIME)|SSH_(CLIENT|CONNECTION)"
    r"|JOB_ID|SGE_JOB_SPOOL_DIR|TMP(DIR)?|PE_HOSTFILE"
)


def on(systems, *more):
    """Make the cases of a test. `make test` has only those on the first release of Slurm."""
    return [
        pytest.param(
            system,
            *more,
            id="-".join([str(system), *(path.name for path in more)]),
            marks=[
                pytest.mark.xdist_group(f"differential-{system}"),
                *([] if system == SLURM[0] else [pytest.mark.full]),
            ],
        )
        for system in systems
    ]


def cases(systems, pattern):
    return [case for path in sorted(SCRIPTS.glob(pattern)) for case in on(systems, path)]


@pytest.fixture(scope="module")
def sites():
    """The one site that runs, with its system. It gives way when a test needs another."""
    with contextlib.ExitStack() as stack:
        yield stack, {}


@pytest.fixture
def site(system, sites, servers):
    stack, running = sites
    if system not in running:
        stack.close()
        running.clear()
        running[system] = stack.enter_context(Site.start(system))
    return running[system]


@pytest.fixture
def namespace(site, namespace):
    site.target.backend(namespace).shows("Ready")
    yield namespace
    namespace.clear()
    eventually(lambda: not namespace.statuses())


def documented_variables():
    """The names and patterns that the manual's table of differences has in its column of variables."""
    table = MANUAL.read_text().partition("## What differs")[2].partition("\n## ")[0]
    cells = [line.split("|")[-2] for line in table.splitlines() if line.startswith("| ")]
    return re.findall(r"`([A-Za-z_*]+)`", " ".join(cells))


def differences(expected, found, extra):
    """The variables that differ, with both values, less those that the manual names."""
    allowed = documented_variables()
    pairs = {key: (expected.get(key), found.get(key)) for key in {*expected, *found}}
    return {
        name: (one, other)
        for (_, name), (one, other) in sorted(pairs.items())
        if one != other
        and not (one is None and name in extra)
        and not (one and other and OF_ONE_JOB.fullmatch(name))
        and not any(fnmatch.fnmatchcase(name, pattern) for pattern in allowed)
    }


@pytest.mark.parametrize(("system", "path"), [*cases(SLURM, "*.sbatch"), *cases(SGE, "*.sge")])
def test_the_files_the_variables_and_the_allocation_are_the_same(namespace, site, path):
    results = site.three_ways(namespace, path)
    expected = results.pop("by hand")
    print(expected.files)
    assert not any("not found" in text for text in expected.files.values())
    for way, found in results.items():
        assert (way, found.files) == (way, expected.files)
        assert (way, differences(expected.variables, found.variables, site.extra)) == (way, {})


@pytest.mark.parametrize("system", on([*SLURM, *SGE]))
def test_a_prologue_can_load_a_module_for_a_command(namespace, site):
    site.target.backend(namespace, "loading", prologue="module load demo/1.0")
    job = site.target.job(namespace, backend="loading", command=["printenv", "TOOL"])
    assert (job.outcome(), site.target.output(job)) == (("Completed", 0), "demo\n")


@pytest.mark.parametrize("system", on([*SLURM, *SGE]))
def test_a_script_that_lacks_its_submit_folder_is_told_so(namespace, site):
    variable = {"slurm": "SLURM_SUBMIT_DIR", "sge": "SGE_O_WORKDIR"}[site.type]
    script = f'#!/bin/bash\ncd "${variable}" && cat input.txt'
    without, given = (
        site.target.job(namespace, script=script, **more) for more in ({}, {"workingDir": site.folder()})
    )
    assert (without.outcome(), given.outcome()) == (("Error", 1), ("Completed", 0))
    assert "spec.workingDir" in without.status["message"]


@pytest.mark.parametrize("system", on(SLURM))
def test_singleton_waits_for_a_namesake_however_that_was_submitted(namespace, site):
    folder, (gate, release) = site.folder(), site.target.gate()
    script = "#!/bin/sh\n#SBATCH -J chain -d singleton\necho start >>order; {}; echo end >>order\n"
    site.submit(script.format(gate), "first", folder)
    jobs = [site.target.job(namespace, script=script.format("sleep 1"), workingDir=folder) for _ in range(2)]
    for job in jobs:
        job.until(lambda status: "Dependency" in status["message"])
    release()
    assert [job.outcome() for job in jobs] == [("Completed", 0)] * 2
    assert site.login.read(f"{folder}/order").split() == ["start", "end"] * 3


@pytest.mark.parametrize("system", on(SLURM))
@pytest.mark.parametrize("how", ["#SBATCH --export=NONE", "#SBATCH --export=OTHER=1", "by the site"])
def test_a_jobs_own_variables_reach_its_steps_where_nothing_else_does(namespace, site, how):
    site.target.backend(namespace, "strict", setup="export SBATCH_EXPORT=NONE")
    job = site.target.job(
        namespace,
        backend="site" if how.startswith("#") else "strict",
        script=f"#!/bin/sh\n#{how.removeprefix('#')}\nexport LOCAL=1\n"
        "srun /bin/sh -c 'echo $OWN $CELL $JOBFERRY_INDEX $LOCAL'",
        env=[{"name": "OWN", "value": "a,b=c"}],
        array={"items": [{"CELL": "x"}]},
    )
    assert (job.outcome(), site.target.outputs(job)) == (("Completed", 0), ["a,b=c x 0"])


@pytest.mark.parametrize("system", on(SLURM))
def test_fields_alone_give_srun_one_task_with_its_cpus_on_a_whole_node_too(namespace, site):
    step = "scontrol -o show step $SLURM_JOB_ID.$SLURM_STEP_ID | grep -o ' CPUs=[0-9]*'"
    job = site.target.job(
        namespace,
        command=["srun", "sh", "-c", step],
        resources={"cpu": 4},
        queue="spare",
        nativeArgs=["--exclusive"],
    )
    assert (job.outcome(), site.target.output(job)) == (("Completed", 0), " CPUs=4\n")


@pytest.mark.parametrize("system", on(SGE))
def test_a_hold_by_name_is_refused_and_converts_to_a_dependency(namespace, site):
    folder, (gate, release) = site.folder(), site.target.gate()
    scripts = [
        f"#!/bin/sh\n#$ -N First_1\n{gate}; touch staged\n",
        "#!/bin/sh\n#$ -hold_jid First_1\nls staged\n",
    ]
    pasted = site.target.job(namespace, script=scripts[1])
    assert (pasted.outcome(), "spec.dependsOn" in pasted.status["message"]) == (("Rejected", 255), True)
    manifests = [convert(text, name="second.sge", backend="site", kind=None)[0] for text in scripts]
    jobs = [namespace.job(one["spec"] | {"workingDir": folder}, one["metadata"]["name"]) for one in manifests]
    jobs[1].shows(reason="WaitingForDependency")
    release()
    assert [job.outcome() for job in jobs] == [("Completed", 0)] * 2
