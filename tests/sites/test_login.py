"""`jobferry login` against sshds that ask for a code, a password or a push, through PAM."""

import asyncio
import contextlib
import json

import pytest

from jobferry.client.interface import Client
from jobferry.errors import BackendError
from jobferry.sandbox.directories import unused_directory, write_file
from jobferry.transport import shell, ssh
from jobferry.transport.restraint import LoginPacer, Restraint
from jobferry.transport.sealing import Unsealer, seal
from tests.harness.cli import Cli
from tests.harness.cluster import BRISK, Backend
from tests.harness.link import Link
from tests.harness.relay import Relay
from tests.harness.waiting import eventually
from tests.servers.second_factor import TotpNode
from tests.servers.sites import PASSWORD

MAY_LOG_IN = {
    "apiGroups": ["jobferry.dev"],
    "resources": ["backendlogins"],
    "verbs": ["get", "create", "delete"],
}
UNIX = "auth required pam_unix.so nodelay"


@pytest.fixture
def totp_node(servers, extras):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(TotpNode(servers.directory, extras, **options))


class Person:
    def __init__(self, *answers):
        self.answers, self.heard = list(answers), []

    def tell(self, text):
        self.heard.append(text.strip())

    async def ask(self, address, prompts):
        self.heard += [prompt.text.strip() for prompt in prompts]
        return [self.answers.pop(0) for _ in prompts]


def logged_in(link, person):
    async def work():
        await link.transport.log_in(person)
        return await link.sh("echo hello") == "hello\n"

    return link.run(work())


def through(relay, node, **fields):
    return node.ssh(
        port=relay.port, knownHosts=node.known_hosts.replace(str(node.port), str(relay.port), 1), **fields
    )


def test_a_code_is_passed_on_for_a_jump_host_and_for_the_login_node(totp_node):
    hop, node = totp_node(), totp_node(methods="keyboard-interactive", before=UNIX)
    link = Link(node.ssh(None, jumpHosts=[hop.ssh()]), {"key": hop.secret})
    assert (link.failure()[0], hop.connections) == ("LoginRequired", 0)
    person = Person(hop.code(), PASSWORD, node.code())
    assert logged_in(link, person)
    assert [text.split()[0] for text in person.heard] == ["One-time", "Password:", "One-time"]
    assert (link.failure()[0], hop.connections, node.connections) == ("LoginRequired", 1, 1)


def test_the_secret_gives_the_password_and_the_person_only_the_code(totp_node):
    node = totp_node(methods="keyboard-interactive", before=UNIX)
    assert logged_in(Link(node.ssh(), {"key": {"password": PASSWORD}}), Person(node.code()))


def test_a_host_with_only_the_password_method_is_asked_once(login_node):
    node = login_node("AuthenticationMethods password")
    link = Link(node.ssh(None), {})
    with pytest.raises(BackendError, match="refused the answers"):
        logged_in(link, Person("wrong", PASSWORD))
    assert logged_in(link, Person(PASSWORD))
    assert (node.count("Failed password"), node.connections) == (1, 2)


def test_a_wrong_code_is_not_followed_by_another_method(totp_node):
    node = totp_node(methods="keyboard-interactive password")
    person = Person("000000", "unused")
    with pytest.raises(BackendError, match="refused the answers"):
        logged_in(Link(node.ssh(None), {}), person)
    assert (person.answers, node.wrong_answers, node.count("Failed password")) == (["unused"], 1, 0)


def test_a_push_that_asks_for_nothing_is_waited_for_and_not_repeated(login_node):
    pam = "auth required pam_exec.so /bin/sleep 2.5\nauth required pam_permit.so"
    node = login_node(
        "AuthenticationMethods publickey,keyboard-interactive", "KbdInteractiveAuthentication yes", pam=pam
    )
    link = Link(node.ssh(), {"key": node.secret})
    assert logged_in(link, Person())
    assert (link.failure()[0], node.connections) == ("LoginRequired", 1)


def test_a_menu_is_shown_with_its_prompt(servers, totp_node):
    menu = write_file(unused_directory(servers.directory, "push") / "menu", " 1. Push\n 2. Call\n")
    node = totp_node(before=f"auth required pam_echo.so file={menu}")
    person = Person(node.code())
    assert logged_in(Link(node.ssh(), {"key": node.secret}), person)
    assert "1. Push 2. Call One-time password" in " ".join(" ".join(person.heard).split())


def test_neither_a_hang_nor_idleness_costs_the_login(totp_node, monkeypatch):
    node = totp_node()
    link = Link(node.ssh(), {"key": node.secret}, restraint=Restraint(LoginPacer()))
    monkeypatch.setattr(ssh, "IDLE_SECONDS", 0)

    async def work():
        await link.transport.log_in(Person(node.code()))
        with monkeypatch.context() as patch, pytest.raises(BackendError, match="did not answer"):  # noqa: PT012
            patch.setattr(shell, "TIMEOUT", 0.2)
            await link.sh("sleep 2")
        await asyncio.sleep(0.01)
        return await link.sh("echo hello")

    assert (link.run(work()), node.connections) == ("hello\n", 1)


def test_answers_open_only_for_their_key_and_their_question():
    ours, other = Unsealer(), Unsealer()
    sealed = seal(["pässword", ""], ours.public_key, "first")
    assert (ours.answers(sealed, "first"), b"ssword" in sealed) == (["pässword", ""], False)
    spoiled = [
        (other, sealed, "first"),
        (ours, sealed, "second"),
        (ours, sealed[:-1], "first"),
        (ours, b"", "first"),
    ]
    assert [key.answers(data, question) for key, data, question in spoiled] == [None] * 4


@pytest.mark.full
def test_jobs_run_behind_a_code_and_through_the_loss_of_the_link(
    namespace, operator, slurm, totp_node, tmp_path
):
    node = totp_node(env=slurm.slurm.env)
    reader, cli = (
        Cli.of_account(namespace, tmp_path),
        Cli.of_account(namespace, tmp_path, "bob", [MAY_LOG_IN]),
    )
    namespace.secret("key", node.secret)
    with Relay(node.port) as relay:
        backend = namespace.backend({"type": "slurm", "ssh": through(relay, node), **BRISK})
        assert "jobferry login" in backend.shows("OneTimePasswordRequired")["message"]
        script = "echo $JOBFERRY_NAME >>~/ledger; until [ -e ~/gate ]; do sleep 0.2; done; exit {}"
        jobs = [
            namespace.job({"backend": "site", "script": script.format(code)}, f"job-{code}")
            for code in range(3)
        ]

        assert "jobferry-login" in reader.refusal("login", "site", input="")
        assert "refused the answers" in cli("login", "site", input="975310\n975310\n", code=1).stderr
        assert "got no answer" in cli("login", "site", input="", code=1).stderr
        codes = [node.code()]
        assert "One-time password" in cli("login", "site", input=f"{codes[0]}\n").stderr
        assert "connected already" in cli("login", "site", input="").stderr
        for job in jobs:
            job.shows(phase="Running")
        assert "forbidden" in cli.refusal("logs", jobs[0].name)
        logins = relay.accepted
        backend.patch({"maxJobs": 50})
        assert backend.until(lambda status: status["conditions"][0]["reason"] == "Ready")["interactiveLogin"]

        relay.cut()
        backend.shows("LoginRequired")
        assert (
            operator.metric(
                f'jobferry_backend_ready{{backend="site",backend_namespace="{namespace.name}",reason="LoginRequired"'
            )
            == 0
        )
        write_file(node.home / "gate", "")
        late = namespace.job({"backend": "site", "script": script.format(0)}, "late")
        operator.start()
        operator.await_polls(namespace, 3)
        assert "jobferry login" in late.shows(reason="BackendNotReady")["message"]
        assert (relay.accepted, {job.status["phase"] for job in jobs}) == (logins, {"Running"})

        codes.append(node.code())
        cli("login", "site", input=f"{codes[1]}\n")
        assert [job.outcome() for job in (*jobs, late)] == [
            ("Completed", 0),
            ("Error", 1),
            ("Error", 2),
            ("Completed", 0),
        ]
        assert sorted((node.home / "ledger").read_text().split()) == ["job-0", "job-1", "job-2", "late"]
        assert node.wrong_answers == 1
        shown = operator.output() + namespace.kubectl("get", "jobferry,events,secrets", "-o", "yaml")
        assert [code for code in ("975310", *codes) if f"{code}" in shown.replace('"', " ").split()] == []
        namespace.clear()
        eventually(lambda: not namespace.statuses() and not backend.get())


@pytest.mark.full
def test_each_team_logs_in_for_itself_and_a_shared_login_is_the_admins(
    cluster, namespace, operator, totp_node, monkeypatch
):
    node = totp_node()
    monkeypatch.setenv("KUBECONFIG", str(cluster.control_plane.kubeconfig))
    own = namespace.cluster_backend(
        {"type": "shell", "ssh": node.ssh(user=None, credentials="PerNamespace"), **BRISK}
    )
    namespace.secret("key", node.secret | {"username": f"{node.user}\n"})
    one = namespace.cluster_backend({"type": "shell", "ssh": node.ssh(None), **BRISK})
    one.shows("LoginRequired")
    assert "give --namespace default" in Cli(cluster.control_plane.kubeconfig).refusal(
        "login", one.name, "-n", namespace.name
    )

    with Client(namespace.name) as team, Client("default") as admin:
        assert team.login(own.name, lambda prompt, echo: node.code())
        assert namespace.job({"backend": own.name, "command": ["true"]}).outcome() == ("Completed", 0)
        account = Backend(namespace, "backendaccounts", own.name)
        account.until(lambda status: status.get("interactiveLogin"))
        operator.start()
        account.shows("LoginRequired")
        own.until(lambda status: status["accounts"].get("notReady") == {"LoginRequired": 1})
        assert node.connections == 1
        assert team.login(own.name, lambda prompt, echo: node.code())
        with pytest.raises(Exception, match="needs a secretName"):
            admin.login(one.name, lambda prompt, echo: node.code())
    namespace.clear()
    eventually(lambda: not namespace.statuses(), what=lambda: json.dumps(namespace.statuses()))


def test_a_login_lets_the_deletion_of_a_backend_and_its_job_finish(namespace, operator, totp_node, tmp_path):
    node, cli = totp_node(), Cli.of_account(namespace, tmp_path, "bob", [MAY_LOG_IN])
    namespace.secret("key", node.secret)
    with Relay(node.port) as relay:
        backend = namespace.backend({"type": "shell", "ssh": through(relay, node), **BRISK})
        backend.shows("OneTimePasswordRequired")
        cli("login", "site", input=f"{node.code()}\n")
        job = namespace.job({"backend": "site", "command": ["sleep", "600"]})
        job.shows(phase="Running")
        relay.cut()
        backend.shows("LoginRequired")
        backend.delete()
        job.delete()
        eventually(lambda: any(event.reason == "CancelWaits" for event in job.events()))
        cli("login", "site", input=f"{node.code()}\n")
        job.gone()
        backend.gone()
