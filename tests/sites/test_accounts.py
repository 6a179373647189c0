"""Whole jobs, on login nodes that differ in what follows the login."""

import asyncio
from dataclasses import replace

import asyncssh
import pytest

from jobferry.jobscript.site import FAST
from jobferry.sandbox.directories import unused_directory, write_file
from tests.harness.link import Link

SCRIPT = 'echo "it\'s \\\\ ! $PWD"; exit 3'
RC_FILES = {"tcsh": ".cshrc", "zsh": ".zshenv", "fish": ".config/fish/config.fish", "dash": ".profile"}


async def whole_job(link):
    assert (await link.backend.inspect()).problem is None
    handle = await link.submit(SCRIPT)
    while not any(hint.observation is None for hint in await link.backend.hints()):
        pass
    result = await link.result(handle)
    assert await link.backend.remove([handle.folder]) == {}
    return result, handle.folder


@pytest.mark.parametrize("shell", RC_FILES)
def test_a_job_runs_whatever_the_login_shell_says_and_without_sftp(servers, login_node, extras, shell):
    """The node with dash has no bash at all, so the profile and the job's script run under dash too."""
    banner = write_file(
        unused_directory(servers.directory, "banner") / "text", b"Acc\xe8s r\xe9serv\xe9\n" * 50
    )
    node = login_node(
        f"Banner {banner}",
        shell="/bin/dash" if shell == "dash" else extras.program(shell),
        hidden=["/bin/bash"] if shell == "dash" else [],
        env={"LD_LIBRARY_PATH": extras.env["LD_LIBRARY_PATH"]},
    )
    assert "sftp" not in (node.directory / "sshd_config").read_text()
    rc = node.home / RC_FILES[shell]
    rc.parent.mkdir(parents=True, exist_ok=True)
    write_file(rc, "echo Welcome; printf 'no newline'; touch ~/greeted\n")
    link = Link(
        node.ssh(),
        {"key": node.secret},
        workRoot="~/my  work/it's here",
        setup='echo "${BASH_VERSION:+bash}" >~/ran-by',
    )
    result, folder = link.run(whole_job(link))
    assert folder.startswith(f"{node.home}/my  work/it's here/")
    assert result == (3, f"it's \\ ! {folder}/run-1\n")
    assert (node.home / "greeted").exists()
    assert (node.home / "ran-by").read_text() == ("\n" if shell == "dash" else "bash\n")


@pytest.mark.parametrize("limit", [1, 2, 10])
def test_hints_polls_submissions_and_reads_share_the_sessions_of_one_connection(login_node, limit):
    node = login_node(f"MaxSessions {limit}")
    link = Link(node.ssh(), {"key": node.secret}, shell={"cpu": 8})
    ended = set()

    async def watch():
        while len(ended) < 4:
            ended.update(hint.token for hint in await link.backend.hints() if hint.observation is None)

    async def one(number):
        return await link.result(await link.submit(f"echo {number}; exit {number}"))

    async def together():
        await link.backend.inspect()
        return (await asyncio.gather(watch(), *map(one, range(4))))[1:]

    assert link.run(together()) == [(number, f"{number}\n") for number in range(4)]
    assert node.connections == 1


@pytest.mark.parametrize(("limit", "plentiful"), [(1, False), (10, True)])
def test_a_session_is_spent_on_waiting_only_where_there_are_plenty(login_node, limit, plentiful):
    node = login_node(f"MaxSessions {limit}")
    link = Link(node.ssh(), {"key": node.secret})
    assert link.run(link.transport.can_idle()) is plentiful


def test_the_only_session_is_neither_spent_on_waiting_nor_lost_with_a_reader(login_node, monkeypatch):
    monkeypatch.setattr("jobferry.backends.scheduler.backend.FAST", replace(FAST, looks=1000))
    node = login_node("MaxSessions 1")
    link = Link(node.ssh(), {"key": node.secret})

    async def idle_and_abandon():
        await link.backend.inspect()
        assert await link.backend.hints() == []
        abandoned = asyncio.create_task(link.sh("touch begun; sleep 0.5"))
        while not (node.home / "begun").exists():
            await asyncio.sleep(0.02)
        abandoned.cancel()
        return await link.sh("echo next")

    assert link.run(idle_and_abandon()) == "next\n"
    assert node.connections == 1


def test_a_command_that_ends_before_it_is_fed_breaks_no_link(login_node, monkeypatch):
    create = asyncssh.SSHClientConnection.create_process

    async def late(*arguments, **more):
        process = await create(*arguments, **more)
        await process.wait_closed()
        return process

    monkeypatch.setattr(asyncssh.SSHClientConnection, "create_process", late)
    node = login_node()
    link = Link(node.ssh(), {"key": node.secret})
    assert link.run(link.transport.can_idle())


def test_a_seal_in_a_purged_folder_does_not_say_that_nothing_started(login_node):
    node = login_node()
    link = Link(node.ssh(), {"key": node.secret})

    async def story():
        await link.backend.inspect()
        handle = await link.submit("true")
        await link.result(handle)
        await link.sh(f"rm -r {handle.folder}")
        return await link.backend.stop([replace(handle, native_id="7")], even_if_started=False)

    assert link.run(story()) == set()
