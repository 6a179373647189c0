"""Runs the real job script, with each shell in the place of /bin/sh."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jobferry.jobscript import job_files, records
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.plan.model import Alarm
from jobferry.transport.shell_source import load
from tests.harness.waiting import eventually
from tests.unit.builders import TOKEN

SHELLS = ["dash", "bash", *(["busybox"] if shutil.which("busybox") else [])]
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.text(
    "'\"\\$`(){}*~!#%,; \t\r\n\1\x7f"
)
COUNT_RUN = ["sh", "-c", "echo ran >>runs"]


class Attempt:
    def __init__(self, shell, argv, *, env=None, work_dir=None, **options):
        self.shell = shell
        self.root = Path(tempfile.mkdtemp(prefix="it's $a root ", dir=shell.parent))
        self.folder = AttemptFolder(JobFolder(f"{self.root}/jobs/lab/align-1"), TOKEN)
        self.path = Path(self.folder.path)
        for folder in (self.path, self.root / "hints", self.root / "spent"):
            folder.mkdir(parents=True)
        script = job_files.job_script(self.folder, hints=f"{self.root}/hints", job_id="$ID", **options)
        (self.path / "job.sh").write_text(script.replace("/bin/sh", str(shell)))
        setting = job_files.Setting(work_dir=work_dir or str(self.root), env=env or {}, computed_env={})
        command = setting.command(argv)
        (self.path / "command").write_bytes(command.encode())

    def start(self, native_id="7", **more):
        # A test run in the background inherits ignored signals, which no shell can trap.
        return subprocess.Popen(
            ["env", "--default-signal", self.shell, self.path / "job.sh"],
            env={"PATH": os.defpath, "HOME": str(self.root), "TMPDIR": str(self.root), "ID": native_id}
            | more,
        )

    def run(self, native_id="7"):
        return self.start(native_id).wait()

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    @property
    def record(self):
        return records.parse_traces(self.read("claim"), self.read("exit"), 0).record


@pytest.fixture(scope="module", params=SHELLS)
def shell(request, tmp_path_factory):
    link = tmp_path_factory.mktemp(request.param) / "sh"
    link.symlink_to(shutil.which(request.param))
    return link


def environment(attempt):
    assert attempt.run() == 0
    return dict(entry.split("=", 1) for entry in attempt.read("stdout").split("\0")[:-1])


@settings(max_examples=25)
@given(st.lists(TEXT, min_size=1, max_size=20))
@example(["", "$(id)", "`id`", "%j", "a,b", "'", "\\", "-n", "é\r\n\n", "\x81\x88\u2028😀", "x" * 100_000])
def test_arguments_and_variables_arrive_byte_for_byte(shell, texts):
    attempt = Attempt(shell, ["printf", r"%s\0", *texts])
    assert (attempt.run(), attempt.read("stdout").split("\0")[:-1]) == (0, texts)
    env = {f"V{number}": text for number, text in enumerate(texts)}
    assert environment(Attempt(shell, ["/usr/bin/env", "-0"], env=env)).items() >= env.items()


def test_variables_that_mean_something_to_a_shell_arrive_too(shell):
    listing = subprocess.run(
        ["bash", "-c", "true | true; compgen -v"], env={}, capture_output=True, text=True
    )
    more = [
        "FUNCNAME",
        "BASH_XTRACEFD",
        "BASH_COMPAT",
        "MAILCHECK",
        "PS1",
        "PS3",
        "OLDPWD",
        "CDPATH",
        "jf_place",
    ]
    env = dict.fromkeys([*listing.stdout.split(), *more], "a value")
    attempt = Attempt(shell, ["/usr/bin/env", "-0"], env=env)
    arrived = environment(attempt)
    assert [name for name in env if arrived.get(name) != "a value"] == []
    assert attempt.read("stderr") == ""


@pytest.mark.parametrize("name", ["k=1", "-l", "a b"])
@pytest.mark.parametrize("env", [{}, {"UID": "5"}])
def test_a_program_with_an_odd_name_is_the_one_that_runs(shell, tmp_path, name, env):
    (tmp_path / name).symlink_to(shutil.which("dash"))
    attempt = Attempt(shell, [name, "-c", "exit 3"], env={"PATH": str(tmp_path), **env})
    assert attempt.run() == 3


@pytest.mark.parametrize("code", [0, 3, 99, 127, 128, 130, 137, 143, 200, 255])
def test_an_exit_code_is_exact_and_no_signal(shell, code):
    attempt = Attempt(shell, ["sh", "-c", f"exit {code}"])
    assert attempt.run() == code
    assert (attempt.record.exit_code, attempt.record.signal, attempt.record.start_error) == (code, None, None)


def test_a_code_that_the_scheduler_would_act_on_is_only_in_the_record(shell):
    attempt = Attempt(shell, ["sh", "-c", "exit 99"], hidden_exit_codes=[99, 100])
    assert (attempt.run(), attempt.record.exit_code) == (1, 99)


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_a_signal_that_ends_the_command_is_named(shell, number):
    attempt = Attempt(shell, ["sh", "-c", f"ulimit -c 0; sleep 0.2; kill -{number.value} $$"])
    assert (attempt.run(), attempt.record.signal) == (128 + number, number.name)


def answering(number):
    return f"trap 'exit 42' {number.value}; true >\"$1\"; for _ in $(seq 200); do sleep 0.05; done"


def signalled(shell, tmp_path, lines, number):
    os.mkfifo(ready := tmp_path / "ready")
    attempt = Attempt(shell, ["dash", "-c", lines, "dash", str(ready)])
    process = attempt.start()
    ready.read_text()
    process.send_signal(number)
    assert process.wait() == attempt.record.exit_code
    return attempt.record


@pytest.mark.parametrize(
    ("number", "interrupts"),
    [
        (signal.SIGINT, "SIGINT"),
        (signal.SIGTERM, "SIGTERM"),
        *((one, None) for one in (signal.SIGUSR1, signal.SIGURG, signal.SIGTSTP, signal.SIGRTMAX)),
    ],
)
def test_a_signal_is_passed_on_and_the_commands_answer_is_awaited(shell, tmp_path, number, interrupts):
    record = signalled(shell, tmp_path, answering(number), number)
    assert (record.exit_code, record.signal, record.interrupted_by) == (42, None, interrupts)


def overtaken(script, ready, number):
    """Hold the script up after it has started the command, and let a signal reach it there."""
    os.mkfifo(ready)
    before, after = script.split("jf_child=$!")
    return f"{before}cat {ready}; kill -{number.value} $$; jf_child=$!{after}"


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_a_signal_that_comes_before_the_commands_pid_is_noted_is_passed_on(shell, tmp_path, number):
    ready = tmp_path / "ready"
    attempt = Attempt(shell, ["dash", "-c", answering(number), "dash", str(ready)])
    (attempt.path / "job.sh").write_text(overtaken(attempt.read("job.sh"), ready, number))
    assert (attempt.run(), attempt.record.exit_code) == (42, 42)


def test_a_pods_wrapper_passes_on_such_a_signal_too(shell, tmp_path):
    wrapper = load("jobferry.backends.pod", "wrapper.sh").replace("/dev/termination-log", f"{tmp_path}/log")
    script = overtaken(wrapper, ready := tmp_path / "ready", signal.SIGTERM)
    argv = ["dash", "-c", answering(signal.SIGTERM), "dash", ready]
    line = ["env", "--default-signal", shell, "-c", script, "jobferry", "", "echo $JOBFERRY_EXIT_CODE", *argv]
    ended = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (42, "42\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_command_that_dies_of_a_passed_on_signal_has_it_in_its_record(shell, tmp_path, number):
    record = signalled(shell, tmp_path, 'true >"$1"; exec sleep 10', number)
    assert (record.exit_code, record.signal) == (128 + number, number.name)


@pytest.mark.parametrize(("exported_only", "said"), [(True, "one|"), (False, "one|two")])
def test_the_logins_functions_reach_a_command_whatever_sh_is(shell, exported_only, said):
    attempt = Attempt(shell, ["bash", "-c", 'printf %s "$(my-first)|$(second)"'])
    profile = "a() { case $1 in +(o)) ;; esac; }; my-first() { echo one; }; second() { echo two; }"
    save = job_files.collect_functions(exported_only=exported_only)
    lines = f"shopt -s extglob\n{profile}\nexport -f a my-first\n{save}\njf_save_functions"
    subprocess.run(["bash", "-c", lines], cwd=attempt.path, env={"PATH": os.defpath}, check=True)
    assert (attempt.run(), attempt.read("stdout")) == (0, said)


def test_of_racing_twins_one_runs_the_command_and_the_others_write_nothing(shell):
    attempt = Attempt(shell, COUNT_RUN)
    twins = {str(number): attempt.start(str(number)) for number in range(12)}
    (winner,) = [native_id for native_id, twin in twins.items() if twin.wait() == 0]
    assert (attempt.root / "runs").read_text() == "ran\n"
    assert (attempt.read("claim"), attempt.record.exit_code) == (f"{winner}\n", 0)
    assert sorted(os.listdir(attempt.root / "hints")) == [f"{TOKEN}.end.{winner}", f"{TOKEN}.start.{winner}"]


@pytest.mark.parametrize("rerunnable", [False, True])
@pytest.mark.parametrize(
    "give_up",
    [
        lambda attempt: (attempt.path / "claim").write_text(f"{records.SEAL}\n"),
        lambda attempt: Path(attempt.folder.job.tombstone).touch(),
    ],
    ids=["seal", "tombstone"],
)
def test_a_latecomer_does_not_start(shell, give_up, rerunnable):
    attempt = Attempt(shell, COUNT_RUN, rerunnable=rerunnable)
    give_up(attempt)
    assert (attempt.run(), (attempt.root / "runs").exists()) == (255, False)


@pytest.mark.parametrize(("rerunnable", "second", "runs"), [(False, "7", 1), (True, "7", 2), (True, "8", 1)])
def test_only_a_job_that_asked_for_requeueing_runs_again(shell, rerunnable, second, runs):
    attempt = Attempt(shell, COUNT_RUN, rerunnable=rerunnable)
    assert (attempt.run(), attempt.run(second)) == (0, 0 if runs == 2 else 255)
    assert (attempt.root / "runs").read_text() == "ran\n" * runs


@pytest.mark.parametrize(
    ("argv", "options", "code", "words"),
    [
        (["true"], {"work_dir": "/no/such folder"}, 255, "/no/such folder"),
        (["no-such-program"], {}, 127, "no-such-program"),
        (["/etc/passwd"], {}, 127, "/etc/passwd"),
        (["absent\rcode 0"], {}, 127, "absent"),
        (["absent"], {"env": {"jf_errors": "elsewhere"}}, 127, "absent"),
    ],
)
def test_a_command_that_cannot_start_says_why(shell, argv, options, code, words):
    attempt = Attempt(shell, argv, **options)
    assert (attempt.run(), attempt.record.exit_code) == (code, code)
    assert words in attempt.record.start_error


@pytest.mark.parametrize(
    ("work_dir", "below_home"), [("~", ""), ("~/jobs", "jobs"), ("jobs/lab", "jobs/lab")]
)
def test_a_relative_working_folder_starts_at_home(shell, work_dir, below_home):
    attempt = Attempt(shell, ["/usr/bin/env", "-0"], work_dir=work_dir)
    assert Path(environment(attempt)["PWD"]) == attempt.root / below_home


def test_the_scratch_folder_goes_and_the_usage_is_recorded(shell):
    attempt = Attempt(shell, ["sh", "-c", 'cd "${JOBFERRY_SCRATCH:?}" && touch file && printf %s "$PWD"'])
    assert (attempt.run(), Path(attempt.read("stdout")).exists()) == (0, False)
    assert attempt.record.started <= attempt.record.finished
    assert attempt.record.cpu_seconds is not None


SLUID = "s8FKDR4MC0TS00"
SCOPE = "system.slice/slurmstepd.scope"


@pytest.mark.parametrize(
    ("membership", "sluid", "peak_file"),
    [
        ("4:memory:/slurm/uid_7/job_7/step_batch", "", "memory/slurm/uid_7/job_7/memory.max_usage_in_bytes"),
        (f"0::/{SCOPE}/job_7/step_batch/user/task_0", "", f"{SCOPE}/job_7/memory.peak"),
        (f"0::/{SCOPE}/{SLUID}/step_batch/user/task_0", SLUID, f"{SCOPE}/{SLUID}/memory.peak"),
        (f"0::/{SCOPE}/job_7/step_batch/user/task_0", SLUID, f"{SCOPE}/job_7/memory.peak"),
        ("0::/jobs/job.7", "", "jobs/job.7/memory.peak"),
        (f"0::/{SCOPE}/job_77/step_batch", "", None),
        (f"0::/{SCOPE}/{SLUID}/step_batch", "", None),
        ("0::/", "", None),
    ],
    ids=["v1", "v2", "26.05", "CgroupJobIdPaths", "no steps", "another id", "another SLUID", "none"],
)
def test_the_peak_of_memory_is_that_of_the_jobs_own_cgroup(shell, tmp_path, membership, sluid, peak_file):
    """Files stand for the kernel's. Every cgroup has a peak, and only the job's is 4096."""
    _, controller, path = membership.split(":")
    folder = tmp_path / controller
    for name in path.split("/"):
        (folder := folder / name).mkdir(exist_ok=True)
        for file in ("memory.peak", "memory.max_usage_in_bytes"):
            (folder / file).write_text("1\n")
    if peak_file:
        (tmp_path / peak_file).write_text("4096\n")
    (tmp_path / "membership").write_text(f"5:cpu:/job_7\n{membership}\n")
    attempt = Attempt(shell, ["true"])
    script = attempt.read("job.sh").replace("/sys/fs/cgroup", str(tmp_path))
    (attempt.path / "job.sh").write_text(script.replace("/proc/self/cgroup", f"{tmp_path}/membership"))
    assert attempt.start(SLURM_JOB_SLUID=sluid).wait() == 0
    assert attempt.record.max_memory == (4096 if peak_file else None)


@pytest.mark.parametrize("ends_strays", [True, False])
def test_what_the_command_leaves_behind_is_ended_only_where_a_scheduler_needs_that(shell, ends_strays):
    attempt = Attempt(shell, ["sh", "-c", "sleep 0.1; sleep 60 & echo $!"], ends_strays=ends_strays)
    # The outer shell stands for the scheduler's process, which is in the same group and must live.
    line = ["/bin/sh", "-c", '"$@" && echo lived', "sh", shell, attempt.path / "job.sh"]
    said = subprocess.check_output(line, env={"PATH": os.defpath, "ID": "7"}, start_new_session=True)
    stray = int(attempt.read("stdout"))
    assert (said, attempt.record.exit_code) == (b"lived\n", 0)
    if ends_strays:
        eventually(lambda: has_ended(stray))
    else:
        assert not has_ended(stray)
        os.kill(stray, signal.SIGKILL)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_record_waits_for_a_full_disk(shell):
    """A link to /dev/full stands for the disk, and the wait mends it."""
    attempt = Attempt(shell, ["sh", "-c", "exit 3"])
    (attempt.path / "exit.new").symlink_to("/dev/full")
    script = attempt.read("job.sh")
    (attempt.path / "job.sh").write_text(script.replace("sleep 5", "rm exit.new"))
    assert (attempt.run(), attempt.record.exit_code) == (3, 3)


def test_a_container_gets_the_same_variables_under_both_runtimes_prefixes(shell):
    attempt, env = Attempt(shell, ["true"]), {"TEXT": "$(id) 'a'", "PATH": "/opt/bin"}
    setting = job_files.Setting(work_dir=str(attempt.root), env=env, computed_env={}, container=["env"])
    (attempt.path / "command").write_text(setting.command(["-0"]))
    found = environment(attempt)
    for prefix in ("APPTAINERENV_", "SINGULARITYENV_"):
        assert {name: found[prefix + name] for name in env} == env
    assert found["PATH"] != env["PATH"]


def test_a_command_does_not_start_without_a_scratch_folder(shell):
    attempt = Attempt(shell, COUNT_RUN)
    (attempt.path / "job.sh").write_text(attempt.read("job.sh").replace("mktemp", "false"))
    assert (attempt.run(), (attempt.root / "runs").exists()) == (255, False)
    assert "cannot make a scratch folder" in attempt.record.start_error


def test_removing_the_scratch_folder_leaves_a_linked_file_as_it_was(shell):
    lines = 'touch kept; chmod 444 kept; ln kept "$JOBFERRY_SCRATCH"; ln kept "$JOBFERRY_NODE_CACHE"'
    attempt = Attempt(shell, ["sh", "-c", lines])
    assert attempt.start(JOBFERRY_NODE_DIR=str(attempt.root)).wait() == 0
    kept = (attempt.root / "kept").stat()
    assert (kept.st_mode & 0o777, kept.st_nlink) == (0o444, 1)


@pytest.mark.parametrize(
    ("line", "killed"),
    [
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.0. Some of the step tasks", True),
        ("slurmstepd: error: Detected 2 oom-kill event(s) in StepId=7.1. Some of your processes", True),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=77.0. Some of the step tasks", False),
    ],
)
def test_a_step_that_ran_out_of_memory_is_recorded(shell, line, killed):
    attempt = Attempt(shell, ["sh", "-c", 'echo "$0" >&2', line])
    assert (attempt.start(SLURM_JOB_ID="7").wait(), attempt.record.out_of_memory) == (0, killed)


CHECKPOINTING = """
import os, signal, sys
signal.signal(signal.Signals[sys.argv[1]], lambda *_: os.write(1, b"saved\\n") and os._exit(0))
open("ready", "w").close()
signal.alarm(20)
signal.pause()
"""


@pytest.mark.parametrize("name", ["USR1", "INT", "TERM"])
@pytest.mark.parametrize(
    ("script", "said"),
    [
        ('"$@"; echo after', "saved\nafter\n"),
        ("trap 'echo tidied' EXIT; \"$@\"; echo after", "saved\nafter\ntidied\n"),
        ('exec "$@"', "saved\n"),
        ("trap 'echo own; kill -KILL $!; exit' NAME\n\"$@\" & wait", "own\n"),
        ("true >ready; exec sleep 20", ""),
    ],
    ids=["child", "exit trap", "exec", "own trap", "no handler"],
)
def test_a_warning_reaches_the_topmost_handler(shell, name, script, said):
    """The timer's sleep is replaced by a gate, which the command opens once it has its handler."""
    argv = ["bash", "-c", script.replace("NAME", name), "bash", sys.executable, "-c", CHECKPOINTING]
    attempt = Attempt(shell, [*argv, f"SIG{name}"], alarm=Alarm(1, name, "Script"))
    os.mkfifo(attempt.root / "ready")
    gated = attempt.read("job.sh").replace('sleep "$jf_warn_after"', 'cat "$HOME/ready"')
    (attempt.path / "job.sh").write_text(gated)
    assert attempt.run() == (0 if said else 128 + signal.Signals[f"SIG{name}"])
    assert (attempt.read("stdout"), attempt.record.warned) == (said, True)
