"""Slurm in a virtual machine, where workRoot is on real NFS and cgroup v2 limits memory.

A client hides a new file only after it has looked for it in vain, so the tests make it look first.
"""

import asyncio
from shlex import quote

import pytest

from jobferry.api import units
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.jobscript.reading import FileReader
from jobferry.jobscript.site import Site
from jobferry.transport.shell import Shell
from tests.harness.waiting import eventually
from tests.servers import vm_slurm
from tests.targets.slurm import SlurmTarget
from tests.unit.builders import TOKEN

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("vm")]
PATIENCE = 240
# Emulated programs are slow, and a record must get the time that it has by default.
SETTINGS = {"pollInterval": "5s", "minPollInterval": "2s", "accountingDelay": None}
HOMES = "/home/"


@pytest.fixture(scope="module")
def site(servers):
    with vm_slurm.running(servers.directory, "trixie") as login:
        yield SlurmTarget(login, SETTINGS)


def seen_by(client, path):
    return path.replace(HOMES, f"/mnt/{client}/", 1)


def held(site, namespace, **spec):
    """A job that waits in the queue, its status, and its own folder."""
    job = site.job(namespace, **site.held, **spec)
    status = job.until(lambda status: status.get("nativeId"), PATIENCE)
    return job, status, status["attempt"]["placement"]["folder"]


def test_a_new_file_stays_hidden_from_another_client(site):
    folder = site.folder()
    file = f"{folder}/file"
    look = f"if [ -e {file} ]; then echo seen; else echo hidden; fi"
    script = f"ls {folder}; {look}; touch {seen_by('n1', file)}; sleep 5; {look}; ls {folder}; {look}"
    assert site.login.sh(script).split() == ["hidden", "hidden", "file", "seen"]
    mounts = site.login.sh("srun grep ' /home ' /proc/mounts; grep ' /home ' /proc/mounts")
    assert [word for word in mounts.split(",") if word.startswith("vers=")] == ["vers=4.1", "vers=4.2"]


def test_hints_and_a_hidden_record_end_a_job_without_a_regular_poll(namespace, site):
    site.backend(namespace, pollInterval="1h")
    # As a poll does while the command runs.
    look = 'for own in ../jf*/; do own=$(realpath "$own"); [ -e "/mnt/login/${own#/home/}/exit" ]; done'
    job = site.job(namespace, script=f"echo hello; {look}; exit 3")
    assert job.outcome(PATIENCE) == ("Error", 3)
    assert job.status["logTail"] == "hello\n"


def test_each_task_of_an_array_has_its_own_result(namespace, site):
    site.backend(namespace)
    job = site.job(
        namespace, script="echo $JOBFERRY_INDEX; [ $JOBFERRY_INDEX != 1 ] || exit 3", array={"count": 3}
    )
    assert job.outcome(PATIENCE) == ("Error", 3)
    assert (job.status["tasks"]["failedIndexes"], site.outputs(job)) == ("1", ["0", "1", "2"])


def test_packed_tasks_on_two_clients_start_once_though_a_worker_is_killed(namespace, site):
    shims, ledger = site.shims(), site.folder()
    site.backend(namespace, setup=shims.setup)
    # The second allocation goes to the other node.
    apart = """
        case $* in *--array*) ;; *) exec "$real" "$@" ;; esac
        id=$("$real" --hold "$@") && echo "$id" && scontrol update "job=${id}_1" partition=second
        exec scontrol release "$id"
    """
    shims.inject("sbatch", apart)
    script = f"""
        mktemp {ledger}/$JOBFERRY_INDEX.$SLURMD_NODENAME.XXX >/dev/null
        until ls {ledger} | grep -q '[.]n1[.]' && ls {ledger} | grep -q '[.]n2[.]'; do sleep 1; done
        worker=$(awk '/^PPid/ {{ print $2 }}' /proc/$PPID/status)
        [ $JOBFERRY_INDEX != 6 ] || kill -s KILL $worker $PPID $$"""
    job = site.job(namespace, script=script, array={"count": 12, "pack": {"allocations": 2}})
    assert (job.outcome(2 * PATIENCE)[0], job.status["tasks"]["failedIndexes"]) == ("Lost", "6")
    assert sorted(int(name.partition(".")[0]) for name in site.login.sh(f"ls {ledger}").split()) == [
        *range(12)
    ]


def test_of_twins_on_two_clients_one_runs_the_command(namespace, site):
    shims, ledger = site.shims(), site.folder()
    site.backend(namespace, setup=shims.setup)
    twins = f"""
        [ -e job.sh ] || exec "$real" "$@"
        first=$("$real" --hold "$@") second=$("$real" --hold --partition=second "$@")
        for node in n1 n2; do [ -e "/mnt/$node/${{PWD#{HOMES}}}/claim" ]; done
        scontrol release "$first,$second"
        while [ "$(squeue --noheader --states=PENDING --jobs="$first,$second")" ]; do sleep 1; done
        echo "$first"
        exit
    """
    shims.inject("sbatch", twins)
    job = site.job(namespace, script=f"mktemp {ledger}/$SLURM_JOB_ID.XXX")
    assert job.outcome(PATIENCE) == ("Completed", 0)
    eventually(lambda: not site.login.sh("squeue --noheader"), patience=PATIENCE, pause=2)
    status = job.status
    assert [name.partition(".")[0] for name in site.login.sh(f"ls {ledger}").split()] == [status["nativeId"]]
    said = site.login.sh(f"cat {status['attempt']['placement']['folder']}/jf*/scheduler.*")
    assert said.count("this job does nothing") == 1


def test_a_node_heeds_a_tombstone_that_was_hidden_from_it(namespace, site):
    site.backend(namespace)
    ledger = site.folder()
    job, status, folder = held(site, namespace, script=f"touch {ledger}/ran")
    tombstone = f"{site.home}/.jobferry/spent/{folder.rpartition('/')[2]}"
    on_node = seen_by("n1", tombstone)
    hide = f"ls {on_node.rpartition('/')[0]}; [ ! -e {on_node} ] && touch {tombstone} && [ ! -e {on_node} ]"
    site.login.sh(f"{hide} && scontrol release {status['nativeId']}")
    eventually(lambda: not site.is_live(status), patience=PATIENCE, pause=2)
    assert site.login.sh(f"ls {ledger}") == ""
    # It has a claim and no record, so a plain deletion would wait out the accountingDelay.
    job.patch(annotations={"jobferry.dev/orphan": "true"})
    job.delete()


def test_files_pass_between_a_login_node_that_stages_and_the_job(namespace, site):
    work = site.folder()
    site.backend(namespace, stageOn="Login")
    namespace.config_map("words", {"word": "pear"})
    site.login.sh(f"mkdir -p {work}/in {work}/out/a; [ ! -e {seen_by('n1', work)}/in/word ]")
    look = f"for name in top out/a/deep; do [ -e {seen_by('login', work)}/$name ]; done"
    job = site.job(
        namespace,
        workingDir=work,
        script=f"{look}; cat in/word >top && cp top out/a/deep",
        inputs=[{"path": "in/word", "configMapKeyRef": {"name": "words", "key": "word"}}],
        outputs=[
            {"path": "top", "result": "top"},
            {"path": "out/*/deep", "result": "deep", "optional": True},
        ],
    )
    assert job.outcome(PATIENCE) == ("Completed", 0)
    assert job.status["results"] == {"top": "pear", "deep": "pear"}


class AfterLines:
    """A transport that runs the test's lines first, in the same session, so that nothing expires between."""

    def __init__(self, login, lines):
        self._login, self._lines = login, lines

    async def run(self, command, stdin):
        script = f"{{ {self._lines}; }} >/dev/null && printf %s {quote(stdin.decode())} | {command}"
        return (await asyncio.to_thread(self._login.sh, script)).encode()


def hiding(path, making):
    """Shell lines in which a node makes the path, which the login node then does not see."""
    folder, _, name = path.rpartition("/")
    on_node = f"(cd {seen_by('n1', folder)} && {making.format(name)})"
    return f"mkdir -p {folder} && ls {folder} && [ ! -e {path} ] && {on_node} && [ ! -e {path} ]"


def test_a_poll_sees_the_folder_that_a_task_has_just_made(site):
    root = site.folder()
    task = AttemptFolder(JobFolder(f"{root}/jobs/lab/align"), TOKEN.task(1))
    lines = hiding(task.path, "mkdir {0} && echo 7_1 >{0}/claim")
    shared = Site(Shell(AfterLines(site.login, lines)), root, "uid")
    shared.root = root
    assert asyncio.run(shared.read([task]))[task.token].holder == "7_1"


def test_logs_and_cp_read_what_a_node_has_just_written(site):
    folder = site.folder()

    def read_after(lines):
        piece = asyncio.run(
            FileReader(Shell(AfterLines(site.login, lines))).piece(folder, ["out", "file"], 0)
        )
        return piece and (piece.size, piece.data)

    file = f"{folder}/out/file"
    assert read_after(hiding(file, "echo one >{}")) == (4, b"one\n")
    # The longer a file has stayed the same, the longer a client trusts the size that it knows.
    growing = f"for _ in $(seq 10); do ls -l {file}; sleep 1; done; echo two >>{seen_by('n1', file)}"
    assert read_after(growing) == (8, b"one\ntwo\n")


def check_memory(namespace, site):
    site.backend(namespace)
    fill = "dd if=/dev/zero of=/dev/null count=1 bs={}M".format
    # srun's step has a cgroup beside the script's, and the peak is that of both.
    within = site.job(namespace, script=f"srun {fill(60)}", resources={"memory": "128Mi"})
    beyond = site.job(namespace, script=f"exec {fill(200)}", resources={"memory": "64Mi"})
    assert within.outcome(PATIENCE) == ("Completed", 0)
    assert 60 <= units.mebibytes(within.status["usage"]["maxMemory"]) <= 128
    assert beyond.outcome(PATIENCE) == ("OOMKilled", 137)
    assert 60 <= units.mebibytes(beyond.status["usage"]["maxMemory"]) <= 65
    script = f"[ $JOBFERRY_INDEX != 1 ] || exec {fill(200)}"
    packed = site.job(namespace, script=script, resources={"memory": "64Mi"}, array={"count": 3, "pack": {}})
    assert (packed.outcome(PATIENCE), packed.status["tasks"]["failedIndexes"]) == (("OOMKilled", 137), "1")


def test_memory_is_limited_and_measured(namespace, site):
    check_memory(namespace, site)


def test_memory_is_limited_and_measured_where_a_sluid_names_the_cgroup(servers, namespace):
    with vm_slurm.running(servers.directory, "sid") as login:
        assert "/job_" not in login.sh("srun cat /proc/self/cgroup")
        check_memory(namespace, SlurmTarget(login, SETTINGS))
