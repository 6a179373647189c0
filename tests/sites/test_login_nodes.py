"""Several login nodes, a forced command, and what a waiting backend leaves running."""

import asyncio
import contextlib
from pathlib import Path

import psutil
import pytest

from jobferry.errors import BackendError
from jobferry.jobscript.site import HintPace
from jobferry.sandbox.directories import write_file
from jobferry.sandbox.sshd import Sshd
from jobferry.transport import ssh
from jobferry.transport.restraint import LoginPacer, Restraint
from tests.harness.cluster import BRISK
from tests.harness.link import Link
from tests.harness.waiting import eventually
from tests.servers.sites import new_key


def with_alternates(first, *others):
    for other in others:
        write_file(other.directory / "authorized_keys", (first.directory / "authorized_keys").read_text())
    return {
        "host": first.host,
        "port": first.port,
        "user": first.user,
        "secretName": "key",
        "alternateHosts": [f"{one.host}:{one.port}" for one in others],
        "knownHosts": "".join(one.known_hosts for one in (first, *others)),
    }


def kill(node):
    """As a crash does: the server and all that its sessions run, at once."""
    (server,) = (
        one.pid
        for one in psutil.net_connections("tcp")
        if one.laddr.port == node.port and one.status == psutil.CONN_LISTEN
    )
    for process in (psutil.Process(server), *psutil.Process(server).children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    node.daemon.stop()


def test_the_next_node_is_tried_and_then_kept(login_node):
    first, second, third = login_node(), login_node(), login_node()
    link = Link(with_alternates(first, second, third), {"key": first.secret}, workRoot=f"{first.home}/root")
    link.run(link.backend.inspect())
    first.daemon.stop()
    assert link.works()
    first.daemon.start()
    assert link.works()
    assert [node.connections for node in (first, second, third)] == [1, 2, 0]
    for node in (first, second, third):
        node.daemon.stop()
    reason, message = link.failure()
    assert (reason, message.count("Cannot connect to")) == ("Unreachable", 3)


def test_a_refused_key_is_not_shown_to_another_node(login_node):
    first, second = login_node(), login_node()
    link = Link(
        with_alternates(first, second), {"key": {"ssh-privatekey": new_key().export_private_key().decode()}}
    )
    assert (link.failure()[0], second.connections) == ("AuthenticationFailed", 0)


def test_a_node_that_lacks_the_folder_is_left_again(login_node):
    first = login_node()
    second = login_node(hidden=[first.home])
    link, after_a_restart = (
        Link(with_alternates(first, second), {"key": first.secret}, workRoot=f"{first.home}/root")
        for _ in "ab"
    )
    assert link.run(link.backend.inspect()).problem is None
    first.daemon.stop()
    assert ["does not see the workRoot" in one.failure()[1] for one in (link, after_a_restart)] == [
        True,
        True,
    ]


def test_an_alternate_that_refuses_the_key_does_not_keep_the_first_node_out(login_node, monkeypatch):
    monkeypatch.setattr(ssh, "LOGIN_PAUSES", (0,))
    first, second = login_node(), login_node()
    link = Link(with_alternates(first, second), {"key": first.secret})
    write_file(second.directory / "authorized_keys", "")
    first.daemon.stop()
    assert link.failure()[0] == "AuthenticationFailed"
    first.daemon.start()
    assert link.works()


@pytest.mark.parametrize(
    ("conf", "option", "said"),
    [
        ("", 'restrict,command="echo Not allowed: $SSH_ORIGINAL_COMMAND; exit 1" ', "Not allowed"),
        ("ForceCommand internal-sftp", "", "sftp connections only"),
        ("ForceCommand /bin/true", "", "nothing"),
    ],
)
def test_a_forced_command_is_recognised(login_node, conf, option, said):
    node = login_node(conf)
    keys = node.directory / "authorized_keys"
    keys.write_text(option + keys.read_text())
    reason, message = Link(node.ssh(), {"key": node.secret}).failure()
    assert (reason, said in message) == ("ForcedCommand", True), message


def test_an_account_hangs_up_when_it_is_idle(login_node, monkeypatch):
    node = login_node()
    link = Link(node.ssh(), {"key": node.secret}, restraint=Restraint(LoginPacer()))
    monkeypatch.setattr(ssh, "IDLE_SECONDS", 0)

    async def work():
        said = await asyncio.gather(link.sh("true"), link.sh("sleep 0.3; echo whole"))
        await asyncio.sleep(0.01)
        return said[1], link.transport.is_connected, await link.sh("echo again")

    assert (link.run(work()), node.connections) == (("whole\n", False, "again\n"), 2)


def test_an_account_cannot_get_the_shared_address_banned_by_changing_its_key(login_node):
    node = login_node()
    link = Link(node.ssh(), {}, restraint=Restraint(LoginPacer()))
    for _ in range(6):
        link.secrets["key"] = {"ssh-privatekey": new_key().export_private_key().decode()}
        reason, message = link.failure()
    assert (reason, "After 3 failed logins" in message, node.connections) == ("AuthenticationFailed", True, 3)


def test_the_wait_for_hints_starts_no_process_and_ends_with_its_link(login_node):
    node = login_node()
    link = Link(node.ssh(), {"key": node.secret})

    def waiters():
        processes = psutil.process_iter(["cmdline"])
        return [one for one in processes if str(node.home) in " ".join(one.info["cmdline"] or [])]

    def faults_of_children(process):
        """It rises with each child that has ended."""
        return int(Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[8])

    async def work():
        await link.backend.inspect()
        wait = asyncio.create_task(link.backend._site.await_hints(HintPace(0.01, 10**6, 0)))
        (waiter,) = await asyncio.to_thread(eventually, lambda: len(waiters()) == 1 and waiters())

        def looks(count):
            start = waiter.io_counters().write_count
            eventually(lambda: waiter.io_counters().write_count > start + count)
            return faults_of_children(waiter)

        counts = [await asyncio.to_thread(looks, 20) for _ in range(2)]
        await link.transport.close()
        with pytest.raises(BackendError):
            await wait
        return counts

    first, second = link.run(work())
    assert first == second
    eventually(lambda: not waiters())


@pytest.mark.full
def test_a_burst_goes_on_through_another_node_and_each_job_runs_once(servers, namespace, slurm):
    with (
        Sshd(servers.directory, env=slurm.slurm.env) as first,
        Sshd(servers.directory, env=slurm.slurm.env) as second,
    ):
        folder, shims = slurm.folder(), slurm.shims()
        # The node dies after Slurm has taken the tenth job, and before its receipt is written.
        shims.inject(
            "sbatch",
            f"""[ ! -e job.sh ] || [ -e {folder}/stuck ] || {{
                echo >>{folder}/count
                [ "$(wc -l <{folder}/count)" != 10 ] || {{ "$real" "$@"; touch {folder}/stuck; sleep 600; }}
            }}""",
        )
        namespace.secret("key", {"ssh-privatekey": first.private_key})
        site = {"ssh": with_alternates(first, second), "setup": shims.setup, "workRoot": f"{folder}/root"}
        namespace.backend({"type": "slurm", **site, **BRISK})
        spec = {"backend": "site", "script": f"echo $JOBFERRY_NAME$JOBFERRY_INDEX >>{folder}/ledger"}
        jobs = [namespace.job(spec, f"job-{number}") for number in range(30)]
        jobs.append(namespace.job(spec | {"array": {"count": 10}}, "array"))
        eventually(lambda: slurm.login.exists(f"{folder}/stuck"))
        kill(first)
        assert {job.outcome() for job in jobs} == {("Completed", 0)}
        names = [*(job.name for job in jobs[:-1]), *(f"array{index}" for index in range(10))]
        assert sorted(slurm.login.read(f"{folder}/ledger").split()) == sorted(names)
        namespace.clear()
        eventually(lambda: not namespace.statuses())


def test_the_key_of_a_deleted_secret_still_cancels_after_an_edit_of_the_backend(
    namespace, operator, login_node
):
    node = login_node()
    spec = {"type": "shell", "ssh": node.ssh(user=None, credentials="PerNamespace"), **BRISK}
    backend = namespace.cluster_backend(spec)
    namespace.secret("key", node.secret | {"username": node.user})
    job = namespace.job({"backend": backend.name, "command": ["sleep", "600"]})
    job.shows(phase="Running")
    namespace.kubectl("delete", "secret", "key")
    backend.patch({"maxJobs": 9})
    backend.until(lambda status: status["observedGeneration"] == 2)
    job.patch({"cancel": True})
    assert job.outcome()[0] == "Cancelled"
