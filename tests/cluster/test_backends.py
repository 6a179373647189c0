"""A backend that is missing or broken makes its jobs wait and say why, until it is mended."""

import asyncssh
import pytest

from jobferry.sandbox.sshd import Sshd
from tests.harness.cluster import BRISK
from tests.harness.login import Login
from tests.harness.waiting import eventually
from tests.servers.sites import path_without_slurm
from tests.targets.slurm import SlurmTarget

TRUE = {"command": ["true"]}


@pytest.fixture
def own_login(servers, slurm, namespace):
    """The shared Slurm, behind an sshd that a test may stop."""
    with Sshd(servers.directory, env=slurm.slurm.env, extra_conf="LogLevel VERBOSE") as sshd:
        target = SlurmTarget(Login.of(sshd))
        target.sshd = sshd
        yield target
        namespace.clear()
        eventually(lambda: not namespace.statuses())


def test_a_wrong_key_is_tried_once_and_a_new_one_at_once(namespace, own_login, operator):
    wrong = asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()
    namespace.secret("later", {"other": "x"})
    backend = own_login.backend(namespace, ssh={"secretName": "later"}, pollInterval="1h")
    job = own_login.job(namespace, **TRUE)
    assert "ssh-privatekey" in backend.shows("MissingReference")["message"]
    namespace.secret("later", {"ssh-privatekey": "s3cr3t"})
    backend.shows("InvalidCredentials")
    namespace.secret("later", {"ssh-privatekey": wrong})
    backend.shows("AuthenticationFailed")
    job.until(lambda status: "AuthenticationFailed" in status["message"])
    assert job.status["reason"] == "BackendNotReady"

    namespace.secret("later", {"ssh-privatekey": own_login.login.private_key.replace("\n", "\r\n")})
    assert job.outcome() == ("Completed", 0)
    assert own_login.sshd.daemon.log.read_text().count("Failed publickey") == 1
    shown = operator.output() + namespace.kubectl("get", "bj,bb,events", "-o", "yaml")
    for secret in ("s3cr3t", wrong.splitlines()[3], own_login.login.private_key.splitlines()[3]):
        assert secret not in shown


def test_a_host_with_another_key_gets_no_login(namespace, own_login):
    ssh = own_login.login.ssh
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    logins = own_login.sshd.daemon.log.read_text().count("Accepted publickey")
    backend = own_login.backend(namespace, ssh={"knownHosts": f"{ssh['knownHosts'].split()[0]} {other}"})
    backend.shows("HostKeyMismatch")
    backend.patch({"ssh": {"knownHosts": f"another.invalid {ssh['knownHosts'].split(maxsplit=1)[1]}"}})
    backend.shows("HostKeyMismatch")
    assert own_login.sshd.daemon.log.read_text().count("Accepted publickey") == logins
    backend.patch({"ssh": {"knownHosts": f"# saved on Windows\r\n{ssh['knownHosts'].strip()}\r\n"}})
    backend.shows("Ready")


def test_a_host_that_is_down_changes_no_job_and_delays_no_other_backend(namespace, slurm, own_login):
    gate = f"{slurm.folder()}/gate"
    backend = own_login.backend(namespace)
    namespace.secret("other-key", {"ssh-privatekey": slurm.login.private_key})
    namespace.backend({"type": "slurm", **slurm.spec(ssh={"secretName": "other-key"})}, "other")
    running = own_login.job(namespace, script=f"until [ -e {gate} ]; do sleep 0.2; done; exit 3")
    before = running.shows(phase="Running")

    own_login.sshd.daemon.stop()
    backend.shows("Unreachable")
    waiting = own_login.job(namespace, **TRUE)
    assert "Unreachable" in waiting.shows(reason="BackendNotReady")["message"]
    slurm.login.sh(f"touch {gate}")
    assert slurm.job(namespace, backend="other", **TRUE).outcome() == ("Completed", 0)
    running.is_still(before)

    own_login.sshd.daemon.start()
    assert running.outcome() == ("Error", 3)
    assert waiting.outcome() == ("Completed", 0)


def test_all_jobs_share_one_connection(namespace, own_login):
    logins = own_login.sshd.daemon.log.read_text().count("Accepted publickey")
    own_login.backend(namespace)
    jobs = [own_login.job(namespace, **TRUE) for _ in range(15)]
    assert {job.outcome() for job in jobs} == {("Completed", 0)}
    assert own_login.sshd.daemon.log.read_text().count("Accepted publickey") == logins + 1


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"setup": "module load slurm"}, "SetupFailed", "module: command not found"),
        ({"setup": "echo goodbye; exit"}, "ShellFailed", "goodbye"),
        ({"workRoot": "/proc/jobferry"}, "WorkRootUnusable", "/proc/jobferry"),
    ],
)
def test_the_ready_condition_names_the_cause(namespace, slurm, spec, reason, words):
    ready = slurm.backend(namespace, **spec).shows(reason)
    assert ready["status"] == "False"
    assert words in ready["message"]


def test_a_login_without_the_scheduler_says_so(servers, namespace, slurm):
    setup = f"PATH={path_without_slurm(servers.directory)}"
    ready = slurm.backend(namespace, setup=setup).shows("SchedulerNotFound")
    assert ready["status"] == "False"
    assert "spec.setup" in ready["message"]


def test_an_odd_work_root_and_a_talkative_setup_work(namespace, slurm):
    root = f"{slurm.folder()}/it's a $(root) é"
    slurm.backend(namespace, workRoot=root, setup="echo 'Welcome!'\r\nset -eux\r\nexport SITE=one\r\n")
    job = slurm.job(namespace, script='echo "$SITE $PWD"')
    assert job.outcome() == ("Completed", 0)
    assert job.status["workDir"].startswith(root)
    assert slurm.output(job) == f"one {job.status['workDir']}\n"


def test_local_commands_take_the_operators_consent(namespace, operator, slurm):
    spec = {"type": "slurm", "workRoot": f"{slurm.folder()}/local", **BRISK}
    backend = namespace.cluster_backend(spec)
    job = namespace.job({"backend": backend.name, "command": ["sh", "-c", "exit 3"]})
    backend.shows("LocalNotAllowed")
    assert "--allow-local" in job.until(lambda status: "LocalNotAllowed" in status["message"])["message"]
    operator.start("--allow-local", env=slurm.slurm.env)
    assert job.outcome() == ("Error", 3)
    job.delete()
    job.gone()


def test_a_backend_that_is_deleted_with_its_jobs_still_cancels_them(namespace, slurm):
    backend = slurm.backend(namespace)
    job = slurm.job(namespace, command=["sleep", "600"], deletionPolicy="Delete")
    running = job.shows(phase="Running")
    namespace.kubectl("delete", "secret/key", "bb/site", f"bj/{job.name}", "--wait=false")
    job.gone()
    backend.gone()
    assert not slurm.is_live(running)
    eventually(lambda: not slurm.login.exists(running["workDir"]))
