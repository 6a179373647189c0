import shlex
import subprocess
from dataclasses import replace

import pytest

from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.lsf import Lsf
from jobferry.backends.scheduler.lsf.flavour import Flavour
from jobferry.errors import Refusal
from jobferry.plan.builder import make_plan
from tests.unit.builders import TOKEN, backend_spec, job

IBM = Flavour(product="lsf", release=(10, 1, 0, 13), unit="MB")
IBM_IN_GB = Flavour(product="lsf", release=(10, 1, 0, 13), unit="GB")
IBM_WITHOUT_UNIT = Flavour(product="lsf", release=(10, 1, 0, 13))
PER_SLOT = Flavour(product="lsf", release=(10, 1, 0, 13), unit="MB", reserves_per_slot=True)
OLD = Flavour(product="lsf", release=(9, 1, 3))
OLD_IN_GB = Flavour(product="lsf", release=(9, 1, 3), unit="GB")
VOLCLAVA = Flavour(product="volclava", release=(2, 2))


def command(spec, flavour=IBM, **backend):
    driver = Lsf(backend_spec(type="lsf", **backend))
    driver.flavour = flavour
    return driver.submit_command(make_plan(job(**spec), driver.spec, Lsf.capabilities), "name")


def options(spec, flavour=IBM, **backend):
    words = shlex.split(command(spec, flavour, **backend))
    return [word for word in words[words.index("scheduler.%J.out") + 1 : -2] if word != "-rn"]


def resources(*native_args, **values):
    return {"resources": values, "nativeArgs": list(native_args)}


def test_only_ibms_bsub_gets_a_folder_and_a_ban_on_reruns():
    assert command({}) == 'jf_lsf bsub -cwd "$PWD" -J name -o scheduler.%J.out -rn /bin/sh job.sh'
    assert command({}, VOLCLAVA) == "jf_lsf bsub -J name -o scheduler.%J.out /bin/sh job.sh"
    assert "-rn" not in command(resources("-r"))


@pytest.mark.parametrize(
    ("spec", "flavour", "expected"),
    [
        ({"queue": "gpu", "account": "a'b;$c"}, IBM, """-q gpu -P "a'b;$c\""""),
        ({"timeLimit": "1s"}, IBM, "-W 1"),
        ({"timeLimit": "1d30s"}, IBM, "-W 1441"),
        (resources(cpu="100m"), IBM, "-n 1"),
        (resources(cpu="1500m"), IBM, "-n 2 -R span[hosts=1]"),
        (resources(cpu=2, nodes=3, tasksPerNode=4), IBM, "-n 24 -R span[ptile=8]"),
        (resources(memory="1536Mi"), IBM, "-M 1536 -R rusage[mem=1536]"),
        (resources(memory="2Gi"), IBM_IN_GB, "-M 2 -R rusage[mem=2]"),
        (resources(memory="1536Mi"), IBM_IN_GB, "-M 1536MB -R rusage[mem=1536MB]"),
        (resources(memory="1Gi"), IBM_WITHOUT_UNIT, "-M 1024MB -R rusage[mem=1024MB]"),
        (resources(memory="1Gi"), OLD, "-M 1048576 -R rusage[mem=1024]"),
        (resources(memory="1536Mi"), OLD_IN_GB, "-M 2 -R rusage[mem=1.5]"),
        (resources(memory="1Gi"), VOLCLAVA, "-M 1024 -R rusage[mem=1024]"),
        (resources(memory="1Gi", cpu=4), PER_SLOT, "-n 4 -M 1024 -R span[hosts=1] -R rusage[mem=256]"),
        (resources(memory="1Gi", nodes=2), IBM, "-n 2 -M 2048 -R span[ptile=1] -R rusage[mem=1024]"),
        (resources(disk="2Gi"), IBM, "-R rusage[tmp=2048]"),
        (resources(gpu=2, gpuModel="TeslaV100"), IBM, "-gpu num=2:gmodel=TeslaV100"),
        (resources(gpu=2), OLD, "-R rusage[ngpus_shared=2]"),
        (resources(gpu=0), IBM, ""),
        (resources("-qlong", "-We", "5", "-x"), IBM, "-q long -We 5 -x"),
        (resources("-R", "span[ptile=2]", cpu=4), IBM, "-n 4 -R span[ptile=2]"),
        (
            resources("-R", "linux", "-R", "select[ut<0.5]", cpu=2, memory="1Gi", disk="1Gi"),
            VOLCLAVA,
            "-n 2 -M 1024 -R 'select[(linux) && (ut<0.5)] span[hosts=1] rusage[mem=1024:tmp=1024]'",
        ),
    ],
)
def test_fields_become_options(spec, flavour, expected):
    assert options(spec, flavour) == shlex.split(expected)


@pytest.mark.parametrize(
    ("request_", "memory"), [("PerCPU", ["-M", "256", "-R", "rusage[mem=256]"]), ("None", [])]
)
def test_memory_request_says_what_the_site_expects(request_, memory):
    found = options(resources(cpu=4, memory="1Gi"), memoryRequest=request_)
    assert found == ["-n", "4", *memory[:2], "-R", "span[hosts=1]", *memory[2:]]


def test_a_field_outranks_only_the_part_of_a_directive_that_it_contradicts():
    script = '#!/bin/sh\n#BSUB -J mine\n#BSUB -R "select[avx] rusage[mem=9,licence=1]"\n#BSUB -M 9\ntrue'
    assert options({"script": script, **resources(memory="1Gi")}) == shlex.split(
        "-M 1024 -R select[avx] -R rusage[licence=1] -R rusage[mem=1024]"
    )


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        *((resources(flag), "would block") for flag in ("-K", "-I", "-Is")),
        (resources("-outdir", "x"), "streams"),
        (resources("-J", "a[1-5]"), "more than once"),
        (resources("-Ja[1-5]"), "more than once"),
        (resources("-cwd", "/tmp/%J"), "spec.workingDir"),
        (resources("-pack", "jobs"), "spec.command"),
        (resources("-V"), "no job would be submitted"),
        (resources("-H", "hostname"), "neither an option"),
        (resources("-q"), "needs a value"),
        (resources("-n4", cpu=2), "contradicts spec.resources.cpu"),
        (resources("-R", "rusage[mem=1]", memory="1Gi"), "contradicts spec.resources.memory"),
        (resources("-R", "2*{rusage[mem=1]} + 1*{linux}", memory="1Gi"), "contradicts spec.resources.memory"),
    ],
)
def test_an_option_that_breaks_a_promise_or_contradicts_a_field_is_refused(spec, words):
    with pytest.raises(Refusal, match=words):
        command(spec)


def test_bkill_never_gets_the_id_that_means_every_job():
    driver = Lsf(backend_spec(type="lsf"))
    assert driver.cancel_command(["0", "0[1]", "7", "80[2]"]) == "jf_lsf bkill 7 '80[2]'"
    assert driver.cancel_command(["00"]) == ":"


@pytest.fixture
def history(tmp_path):
    """Runs the steps for some ids among stand-ins for LSF's commands, and gives their calls."""

    def run(ids, **programs):
        for name, body in programs.items():
            (tmp_path / name).write_text(f'#!/bin/sh\necho $LSB_NTRIES {name} "$@" >>calls\n{body}\n')
            (tmp_path / name).chmod(0o755)
        driver = Lsf(backend_spec(type="lsf"))
        handles = [Handle(token=TOKEN, namespace="lab", name="align", native_id=one) for one in ids]
        script = "\n".join([driver.prelude, *driver.history_steps(handles).values()])
        (tmp_path / "calls").touch()
        env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        done = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env, capture_output=True, check=False)
        return done.returncode, (tmp_path / "calls").read_text().splitlines()

    return run


def test_bacct_is_asked_only_about_what_bhist_lacks(history):
    calls = history(["7", "17", "70"], bhist="echo 'Job <17>, User <a>'", bacct="")[1]
    assert calls == ["1 bhist -l -n 5 7 17 70", "1 bacct -l 7 70"]


def test_the_history_takes_three_calls_for_any_number_of_jobs(history):
    calls = history([*map(str, range(1, 3000)), None, None], bhist="exit 255", bacct="")[1]
    assert [call.split()[1] for call in calls] == ["bhist", "bacct", "bhist"]


def test_a_site_has_no_history_only_if_it_lacks_both_commands(history):
    assert history(["7"])[0] == 127
    assert history(["7"], bhist="exit 255")[0] == 255


def test_an_id_that_a_job_forged_in_its_claim_reaches_no_shell(history):
    assert history(["7; bacct", "8"], bhist="echo 'Job <8>, User <a>'", bacct="")[1] == ["1 bhist -l -n 5 8"]


def test_an_array_counts_from_one_and_each_element_has_its_own_output():
    driver = Lsf(backend_spec(type="lsf"))
    plan = replace(make_plan(job(), driver.spec, Lsf.capabilities), array_size=3)
    assert "-J 'name[1-3]' -o scheduler.%J.%I.out " in driver.submit_command(plan, "name")


@pytest.mark.parametrize(("index", "expected"), [("10", "7[10]"), ("0", "")])
def test_an_array_that_became_a_plain_job_has_no_id_to_claim_with(index, expected):
    env = {"LSB_JOBID": "7", "LSB_JOBINDEX": index}
    said = subprocess.check_output(["/bin/sh", "-c", f'printf %s "{Lsf.arrays.job_id}"'], env=env, text=True)
    assert said == expected


def test_the_history_is_asked_about_single_elements(history, tmp_path):
    (tmp_path / "72").touch()
    calls = history(["7[1]", "7[2]"], bhist="echo 'Job <7[1]>, User <a>'", bacct="")[1]
    assert calls == ["1 bhist -l -n 5 7[1] 7[2]", "1 bacct -l 7[2]"]


def test_tasks_without_an_id_are_looked_for_by_their_batch():
    handles = [Handle(token=TOKEN.task(n), namespace="lab", name="align") for n in (3, 4)]
    assert Lsf(backend_spec(type="lsf")).history_steps(handles)["names"].endswith(f"-J '*{TOKEN}*'")
