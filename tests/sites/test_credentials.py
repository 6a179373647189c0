"""Each kind of credential against a real sshd, whose log tells how often a wrong one was tried."""

import asyncio
import base64
import time

import asyncssh
import pytest

from jobferry.errors import BackendError
from jobferry.sandbox.directories import unused_directory, write_file
from jobferry.transport import ssh
from jobferry.transport.prompts import wants_one_time_password, wants_password
from tests.harness.link import Link
from tests.harness.waiting import eventually
from tests.servers.sites import PASSWORD, new_key

KEY = "ssh-privatekey"
UNIX = "auth required pam_unix.so nodelay"
DIALOGUE = "KbdInteractiveAuthentication yes"


def private(key, *more, **options):
    return key.export_private_key("openssh", *more, **options).decode()


def certified(authority, user, **dates):
    key = new_key()
    certificate = authority.generate_user_certificate(key, "test", principals=[user], **dates)
    return {KEY: private(key), "certificate": certificate.export_certificate().decode()}


@pytest.fixture
def trusting(servers, login_node):
    """A node that takes the certificates of its `authority`."""
    authority = new_key()
    path = write_file(unused_directory(servers.directory, "ca") / "ca.pub", authority.export_public_key())
    node = login_node(f"TrustedUserCAKeys {path}")
    node.authority = authority
    return node


def test_a_passphrase_opens_the_key(login_node):
    node = login_node()
    locked = private(
        asyncssh.import_private_key(node.private_key), "pass phrase", rounds=2, ignore_few_rounds=True
    )
    link = Link(node.ssh(), {"key": {KEY: locked}})
    assert link.failure() == (
        "InvalidCredentials",
        f"{KEY} in Secret key is locked, and the Secret has no key passphrase",
    )
    link.secrets["key"]["passphrase"] = "s3cr3t"
    trouble, message = link.failure()
    assert (trouble, "passphrase opens" in message, "s3cr3t" in message) == (
        "InvalidCredentials",
        True,
        False,
    )
    assert node.connections == 0
    link.secrets["key"]["passphrase"] = "pass phrase\n"
    assert link.works()

    head, *body, foot = locked.splitlines()
    slow = base64.b64decode("".join(body)).replace(b"\0\0\0\2\0\0\0\1", b"\0\0\7\xd0\0\0\0\1")
    link.secrets["key"][KEY] = f"{head}\n{base64.b64encode(slow).decode()}\n{foot}\n"
    assert "more than 1000 rounds" in link.failure()[1]


def test_a_certificate_that_cannot_work_is_not_tried(trusting):
    now, good = int(time.time()), certified(trusting.authority, trusting.user)
    expired = certified(trusting.authority, trusting.user, valid_after=0, valid_before=86400)
    link = Link(trusting.ssh(), {"key": expired})
    assert link.failure() == (
        "CertificateExpired",
        "The certificate in Secret key expired at 1970-01-02T00:00:00Z",
    )
    for secret, words in (
        (certified(trusting.authority, trusting.user, valid_after=now + 3600), "is not valid before"),
        (good | trusting.secret, "was not issued for its ssh-privatekey"),
        (good | {"certificate": new_key().export_public_key().decode()}, "not an OpenSSH user certificate"),
        (good | {"certificate": "\xff"}, "not an OpenSSH user certificate"),
    ):
        link.secrets["key"] = secret
        trouble, message = link.failure()
        assert (trouble, words in message) == ("InvalidCredentials", True), message
    assert trusting.connections == 0

    link.secrets["key"] = certified(trusting.authority, "someone-else")
    assert "with the certificate in Secret key" in link.failure()[1]
    link.secrets["key"] = good
    assert link.works()
    assert (trusting.count("Failed publickey"), trusting.count("Accepted publickey.*-CERT")) == (1, 1)


def test_a_connection_outlives_its_certificate_and_the_next_takes_the_new_one(trusting, monkeypatch):
    now = time.time()
    link = Link(
        trusting.ssh(), {"key": certified(trusting.authority, trusting.user, valid_before=int(now) + 3600)}
    )

    async def across_the_expiry():
        await link.sh("true")
        monkeypatch.setattr(time, "time", lambda: now + 3601)
        return await link.sh("echo still")

    assert link.run(across_the_expiry()) == "still\n"
    assert link.failure()[0] == "CertificateExpired"
    assert not link.run(link.transport.changed())
    link.secrets["key"] = certified(trusting.authority, trusting.user)
    assert link.run(link.transport.changed())
    assert link.works()
    assert trusting.connections == 2


def test_a_rotated_key_is_used_without_a_try_of_the_old_one(login_node):
    node, key = login_node(), new_key()
    link = Link(node.ssh(), {"key": node.secret})
    assert link.works()
    write_file(node.directory / "authorized_keys", key.export_public_key())
    link.secrets["key"] = {KEY: private(key)}
    assert link.works()
    assert (node.count("Accepted publickey"), node.count("Failed")) == (2, 0)


@pytest.mark.parametrize(
    ("conf", "pam", "failed"),
    [
        ("AuthenticationMethods password", None, "Failed password"),
        ("AuthenticationMethods publickey,password", None, "Failed password"),
        (f"AuthenticationMethods any\n{DIALOGUE}", UNIX, "Failed (password|keyboard-interactive)"),
    ],
    ids=["plain", "after-the-key", "through-pam"],
)
def test_a_wrong_password_is_sent_once_and_a_new_one_at_once(login_node, conf, pam, failed):
    node = login_node(conf, pam=pam)
    key = node.secret if "publickey" in conf else {}
    link = Link(node.ssh(), {"key": key | {"password": "s3cr3t"}})
    ((trouble, message),) = {link.failure() for _ in range(5)}
    assert (trouble, "password in Secret key" in message, "s3cr3t" in message) == (
        "AuthenticationFailed",
        True,
        False,
    )
    link.secrets["key"] = key | {"password": f"{PASSWORD}\n"}
    assert link.works()
    assert (node.count(failed), node.connections) == (1, 2)


def test_a_host_that_takes_only_passwords_is_said_to(login_node):
    node = login_node("AuthenticationMethods keyboard-interactive", DIALOGUE, pam=UNIX)
    trouble, message = Link(node.ssh(), {"key": node.secret}).failure()
    assert (trouble, message.endswith('cannot answer: "Password:"')) == ("AuthenticationFailed", True)


@pytest.mark.parametrize("conf", ["", "MaxAuthTries 1"])
def test_a_wrong_key_is_tried_three_times_in_the_first_hour_however_many_ask(login_node, conf, monkeypatch):
    node = login_node(conf)
    link = Link(node.ssh(), {"key": {KEY: private(new_key())}})
    clock = type("Clock", (), {"now": 0, "monotonic": lambda self: self.now})()
    monkeypatch.setattr(ssh, "time", clock)

    async def an_hour():
        errors = []
        for clock.now in range(0, 3600, 30):
            errors += await asyncio.gather(*(link.sh("true") for _ in range(20)), return_exceptions=True)
        return {error.reason if isinstance(error, BackendError) else error for error in errors}

    assert link.run(an_hour()) == {"AuthenticationFailed"}
    assert (node.count("Failed publickey"), node.connections) == (3, 3)
    write_file(
        node.directory / "authorized_keys",
        asyncssh.import_private_key(link.secrets["key"][KEY]).export_public_key(),
    )
    clock.now = 4300
    assert link.works()


@pytest.mark.parametrize(
    ("methods", "first", "secret"),
    [
        ("publickey,keyboard-interactive", "", [KEY]),
        ("publickey,keyboard-interactive", "", [KEY, "password"]),
        ("any", "", ["password"]),
        ("any", UNIX, ["password"]),
    ],
    ids=["after-the-key", "with-a-password-at-hand", "alone", "after-the-password"],
)
def test_a_one_time_password_is_recognised_and_never_answered(
    servers, login_node, extras, methods, first, secret
):
    folder = unused_directory(servers.directory, "oath")
    oath = f"auth required {extras.find('**/pam_oath.so')} usersfile={folder}/users"
    node = login_node(
        f"AuthenticationMethods {methods}",
        DIALOGUE,
        pam=f"{first}\n{oath}",
        libraries=extras.env["LD_LIBRARY_PATH"],
    )
    write_file(folder / "users", f"HOTP {node.user} - 00\n", 0o600)
    held = node.secret | {"password": PASSWORD}
    link = Link(node.ssh(), {"key": {name: held[name] for name in secret}})
    ((trouble, message),) = {link.failure() for _ in range(3)}
    assert (trouble, "One-time password (OATH)" in message) == ("OneTimePasswordRequired", True), message
    eventually(lambda: node.count(r"Connection (closed|reset) by authenticating"))
    assert (node.connections, node.count("Failed|Authentication failure")) == (1, 0)


@pytest.mark.parametrize(
    ("prompt", "kind"),
    [
        ("Password: ", "password"),
        ("LDAP Password:", "password"),
        ("Password for token@CODE.EXAMPLE.ORG: ", "password"),
        ("Password for pin: ", "password"),
        ("pin@otp.example.org's password: ", "password"),
        ("Verification code: ", "one-time"),
        ("Password + OTP: ", "one-time"),
        ("OTP Password: ", "one-time"),
        ("One-time password (OATH) for `pin': ", "one-time"),
        ("Passcode or option (1-1): ", "one-time"),
        ("Enter PASSCODE: ", "one-time"),
        ("TACC Token Code:", "one-time"),
        ("First Factor: ", "one-time"),
        ("YubiKey for `pin': ", "one-time"),
        ("New password: ", "other"),
        ("Current Password: ", "other"),
        ("Password followed by the six digits: ", "other"),
        ("Accept the terms? ", "other"),
    ],
)
def test_only_a_plain_prompt_gets_the_password(prompt, kind):
    answers = wants_password(prompt, "pin"), wants_one_time_password(prompt, "pin")
    assert answers == (kind == "password", kind == "one-time")
