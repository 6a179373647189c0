import subprocess

import pytest

from jobferry.api.attempt import Attempt
from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.pbs import Pbs
from jobferry.errors import Refusal
from jobferry.plan.builder import make_plan
from jobferry.transport.shell import Reply
from tests.unit.builders import PLACE, TOKEN, backend_spec, job
from tests.unit.pbs_family import command, resources

ALWAYS = ["-f", "-o", "scheduler.$$.out", "-N", "name", "-j", "oe"]
START = ["--", "/bin/sh", "-c", 'exec /bin/sh "$PBS_O_WORKDIR/job.sh"']
PBS = Pbs(backend_spec(type="pbs"))


def options(spec, backend=None):
    program, _, *words = command(Pbs, spec, backend)
    assert program == "jf_qsub"
    assert (words[: len(ALWAYS)], words[-len(START) :]) == (ALWAYS, START)
    return words[len(ALWAYS) : -len(START)]


def handle(native_id):
    return Handle(token=TOKEN, namespace="lab", name="align", folder="/r/align", native_id=native_id)


@pytest.mark.parametrize(
    ("spec", "backend", "expected"),
    [
        ({}, {}, ""),
        ({"queue": "gpu", "account": "a'b;c"}, {}, "-q gpu -A a'b;c"),
        ({"timeLimit": "1d30s"}, {}, "-l walltime=24:00:30"),
        (resources(cpu="1500m", memory="1G", gpu=2), {}, "-l select=1:ncpus=2:mem=954mb:ngpus=2"),
        (
            resources(nodes=2, tasksPerNode=4, cpu=2),
            {},
            "-l select=2:ncpus=8:mpiprocs=4:ompthreads=2 -l place=scatter",
        ),
        (resources("-l place=excl", nodes=2), {}, "-l select=2 -l place=excl"),
        (resources(cpu=4, memory="1Gi"), {"memoryRequest": "PerCPU"}, "-l select=1:ncpus=4 -l pmem=256mb"),
        (resources(memory="1Gi"), {"memoryRequest": "None"}, ""),
        (resources("-l mem=2gb", cpu=2), {}, "-l ncpus=2 -l mem=2gb"),
        (resources("-lselect=2:ncpus=4"), {"parallelQueue": "mpi"}, "-q mpi -l select=2:ncpus=4"),
        (resources("-l select=1:ncpus=4"), {"defaults": resources(memory="1Gi")}, "-l select=1:ncpus=4"),
        (
            {"script": "#PBS -N mine\n#PBS -l walltime=1:00,ncpus=2\ntrue", "timeLimit": "1h"},
            {},
            "-l walltime=01:00:00 -l ncpus=2",
        ),
    ],
)
def test_fields_become_options(spec, backend, expected):
    assert options(spec, backend) == ["-r", "n", *expected.split()]


def test_a_job_is_rerun_only_if_it_asks():
    assert options(resources("-r y")) == ["-r", "y"]


@pytest.mark.parametrize(
    "argument",
    [
        *["-J 1-3", "-I", "-hI", "-z", "-W array_indices_submitted=1-2", "-u bob", "-q main@other"],
        *["-W block=true", "-W umask=22,Block=true", "-W Job_Name=x", "--version", "--", "other.sh", "-l"],
    ],
)
def test_options_that_would_break_a_promise_are_refused(argument):
    with pytest.raises(Refusal, match=r"spec\.nativeArgs"):
        options(resources(argument))


def test_an_option_may_not_contradict_a_field():
    with pytest.raises(Refusal, match=r"contradicts spec\.resources\.memory"):
        options(resources("-l select=1:ncpus=2", memory="1Gi"))


def test_the_history_of_200_jobs_takes_one_qstat():
    steps = PBS.history_steps([handle(f"{number}.head") for number in range(200)])
    assert "\n".join(steps.values()).count("qstat") == 1


def test_an_id_that_a_job_made_up_reaches_no_command():
    assert PBS.history_steps([handle("-Q"), handle("7.head@elsewhere")]) == {}


def test_a_job_with_no_id_is_looked_for_among_the_latest():
    assert list(PBS.history_steps([handle(None), handle(None)])) == ["qstat latest"]


def test_qdel_gets_one_id_at_a_time_and_a_failure_stops_no_other():
    script = f'qdel() {{ echo "$*"; return 153; }}\n{PBS.cancel_command(["7.head", "8[1].head"])}'
    done = subprocess.run(["/bin/sh", "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout == "7.head\n8[1].head\n"


@pytest.mark.parametrize("spec", [{}, resources("-r n"), resources("-r y")])
def test_an_array_is_always_rerunnable_and_each_element_has_its_own_output(spec):
    words = command(Pbs, spec, array_size=3)
    assert words[3] == "scheduler.$$.out-^array_index^"
    assert words[1 + len(ALWAYS) : -len(START)] == ["-J", "0-2", "-r", "y"]


def test_the_usual_lines_of_an_old_script_do_not_reach_qsub():
    spec = {"script": "#PBS -S /bin/bash\n#PBS -koe -R oe -j oe -o log\ntrue"}
    assert options(spec) == ["-r", "n"]
    assert make_plan(job(**spec), PBS.spec, Pbs.capabilities).script.interpreter == ["/bin/bash"]


def test_a_retry_raises_the_memory_in_a_select_of_one_kind_of_chunk():
    def plan(select):
        spec = job(script=f"#PBS -l select={select}\ntrue", retry=[{"limit": 1, "memoryFactor": 2}])
        return make_plan(spec, PBS.spec, Pbs.capabilities)

    first = plan("2:vmem=9gb:mem=2gb:ncpus=4")
    assert first.asked_memory == "2Gi"
    second = first.for_attempt(Attempt(number=2, token=TOKEN, placement=PLACE, memory="4Gi"))
    assert "-r n -l select=2:vmem=9gb:mem=4096mb:ncpus=4 --" in PBS.submit_command(second, "name")
    with pytest.raises(Refusal, match="needs a size"):
        plan("1:mem=2gb+1:mem=8gb")


@pytest.mark.parametrize(("version", "wide"), [("14.1.2", False), ("18.1.4", True), ("2022.1.3", True)])
def test_a_release_whose_wide_form_is_a_table_is_asked_without_it(version, wide):
    driver = Pbs(PBS.spec)
    driver.parse_probe({"version": Reply(0, f"pbs_version = {version}\n")})
    listing, history = driver.listing_steps()["qstat"], driver.history_steps([handle("7.head"), handle(None)])
    found = [
        " -u " in listing,
        *(" -w " in line for line in (listing, history["qstat 0"], history["qstat latest"])),
    ]
    assert found == [wide] * 4
